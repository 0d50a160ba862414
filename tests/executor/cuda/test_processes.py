"""What a new process meets: a missing or broken GPU, the cache of kernels, and fork."""

import ctypes.util
import textwrap

import pytest

from gpu import KIND, SIMULATOR, needs_gpu, needs_plugin, needs_simulator
from measuring.workloads.definitions import ALL_WORKLOADS
from support import python

START = """
import os, numpy as np, oarlock as paddle
from oarlock import static
x = static.data("x", [-1, 1, 4, 4])
y = paddle.nn.functional.conv2d(x, x[:1, :, :3, :3], stride=2, padding=[0, 1, 2, 0]).sum()

def attempt(executor, batch=2):
    try:
        print(*executor.run(feed={"x": np.ones((batch, 1, 4, 4), "f")}, fetch_list=[y]), flush=True)
    except Exception as error:
        print(type(error).__name__, error, flush=True)

executor = static.Executor(paddle.CUDAPlace(0))
"""
RIGHT = "40.0"


def after_start(script="attempt(executor)", **environment):
    return python(START + textwrap.dedent(script), **environment)


@needs_plugin
@pytest.mark.skipif(bool(KIND or ctypes.util.find_library("cuda")), reason="there is a driver")
def test_without_a_driver():
    printed = after_start("attempt(executor); attempt(static.Executor())").splitlines()
    assert printed[0].startswith("RuntimeError the GPU needs an NVIDIA driver")
    assert printed[1] == RIGHT


@pytest.mark.gpu
@needs_simulator
class TestOnTheSimulator:
    @pytest.mark.parametrize(
        ("setting", "value", "message"),
        [
            ("DRIVER", 0, "needs an NVIDIA driver, and there is none"),
            ("DRIVER", 11080, "driver is too old: it supports CUDA 11.8"),
            ("COUNT", 0, "there is no GPU"),
            ("CUDNN", 8907, "needs cuDNN 9, but the library has the version number 8907"),
            ("ALGORITHMS", 0, RIGHT),
        ],
    )
    def test_a_machine(self, setting, value, message):
        assert message in after_start(**{f"SIMULATED_GPU_{setting}": str(value)})

    @pytest.mark.parametrize(
        ("setting", "value", "usable"),
        [("COUNT", 1, True), ("COUNT", 0, False), ("DRIVER", 0, False)],
    )
    def test_scripts_are_told_whether_the_gpu_can_be_used(self, setting, value, usable):
        script = "print(paddle.is_compiled_with_cuda())"
        assert after_start(script, **{f"SIMULATED_GPU_{setting}": str(value)}).strip() == str(
            usable
        )

    def test_a_gpu_that_is_not_there(self):
        assert "no GPU 3: the NVIDIA driver finds 1" in after_start(
            'attempt(static.Executor("gpu:3"))'
        )

    def test_the_executor_works_after_running_out_of_memory(self):
        script = "attempt(executor, 100_000); attempt(executor)"
        first, second = after_start(script, SIMULATED_GPU_BYTES="4000000").splitlines()
        assert first.startswith("MemoryError out of GPU memory") and "of 4000000 are free" in first
        assert second == RIGHT

    def test_without_cudnns_algorithms_our_kernels_give_the_gradients(self):
        script = """
            from executor.cuda.test_kernels import test_random_convolutions_and_pools as test
            from gpu import count
            for seed in range(8):
                test(seed)
            print(count("convolutions"))
        """
        assert python(script, SIMULATED_GPU_ALGORITHMS="0") == "0"

    def test_cudnn_gets_a_workspace_as_large_as_its_tensors(self):
        """The simulator's good algorithm needs that, which is 512 MiB here."""
        script = """
            import gpu
            images = x[:1, :, :1, :1].expand([64, 64, 128, 128])
            y = paddle.nn.functional.conv2d(images, images[:, :, :3, :3], padding=1).sum()
            attempt(executor)
            print(gpu.count("convolutions"))
        """
        assert after_start(script, SIMULATED_GPU_DRY="1").splitlines()[-1] == "1"

    def test_no_handle_is_destroyed_after_the_driver_has_gone(self):
        """The simulator aborts if one is."""
        script = """
            import ctypes, gpu
            y = y + (x[0, 0] @ x[1, 0]).sum()
            attempt(executor)
            ctypes.CDLL(str(gpu.SIMULATOR)).simulated_gpu_shut_down()
            del executor
            print(gpu.count("products"), gpu.count("convolutions"))
        """
        assert after_start(script).splitlines() == ["104.0", "1 1"]

    @pytest.mark.parametrize("package", ["cudnn", "cublas"])
    def test_libraries_are_found_in_pip_packages(self, package, tmp_path):
        folder = tmp_path / "nvidia" / package / "lib"
        folder.mkdir(parents=True)
        (folder / "libfrom_pip.so").symlink_to(SIMULATOR)
        assert after_start(OARLOCK_CUDA_SHIM="libfrom_pip.so", PYTHONPATH=str(tmp_path)) == RIGHT

    def test_the_cache_on_disk(self, tmp_path):
        def compilations(cache):
            script = "import gpu; attempt(executor); print(gpu.count('compilations'))"
            result, count = after_start(script, OARLOCK_CUDA_CACHE=str(cache)).split()
            assert result == RIGHT
            return int(count)

        everything = compilations(tmp_path)
        assert everything > 1 and compilations(tmp_path) == 0
        damaged = next(tmp_path.iterdir())
        damaged.write_bytes(damaged.read_bytes()[:-1] + b"!")
        assert compilations(tmp_path) == 1
        assert compilations(damaged / "not a folder") == everything

    def test_the_plug_in_drives_the_real_nvrtc(self, tmp_path):
        printed = after_start(SIMULATED_GPU_DRY="2", OARLOCK_CUDA_CACHE=str(tmp_path))
        assert "Error" not in printed
        cubins = [file.read_bytes() for file in tmp_path.iterdir()]
        assert cubins and all(b"\x7fELF" in cubin and b"sm_90" in cubin for cubin in cubins)

    def test_every_workload_is_issued(self):
        """Nothing runs, but their kernels reach the cache, and so compile_kernels.py."""
        script = """
            import sys, gpu
            from oarlock import static
            from measuring.workloads import oarlock_side
            for name in sys.argv[1:]:
                program, startup, feed, loss = oarlock_side.build(name)
                executor, scope = static.Executor(gpu.PLACE), static.Scope()
                static.Executor().run(startup, scope=scope)
                before = gpu.count("launches")
                executor.run(program, feed, [loss], scope=scope)
                print(gpu.count("launches") - before)
        """
        printed = python(script, *ALL_WORKLOADS, SIMULATED_GPU_DRY="1")
        assert [int(launches) > 0 for launches in printed.split()] == [True] * len(ALL_WORKLOADS)


@pytest.mark.gpu
@needs_gpu
def test_a_forked_child_is_refused_and_the_parent_goes_on():
    script = """
        attempt(executor)
        if os.fork() == 0:
            attempt(executor)
            attempt(static.Executor(paddle.CUDAPlace(0)))
            attempt(static.Executor())
            raise SystemExit
        assert os.wait()[1] == 0
        attempt(executor)
    """
    first, old, new, cpu, last = after_start(script).splitlines()
    assert first == cpu == last == RIGHT
    assert "cannot be used after fork" in old and "cannot be used after fork" in new
