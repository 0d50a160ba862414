"""Where the tests' executors run, as OARLOCK_TEST_GPU says.

Unset, on the CPU. With "real", on the machine's GPU. With "simulated", on the one that
executor/cuda/simulator plays on the host. `tools/test --cuda` sets it.
"""

import ctypes
import os
import re
from pathlib import Path

import pytest

import oarlock as paddle

SIMULATOR = Path(__file__).parents[1] / "build/release/tests/libsimulated_gpu.so"
KIND = os.environ.get("OARLOCK_TEST_GPU")
assert KIND in (None, "real", "simulated"), f"OARLOCK_TEST_GPU cannot be {KIND}"
if KIND == "simulated":
    os.environ["OARLOCK_CUDA_SHIM"] = str(SIMULATOR)

PLACE = paddle.CUDAPlace(0) if KIND else paddle.CPUPlace()

# The CPU's tests that are also run there. Those of Ctrl-C start more work than a simulator can end.
SHARED_TESTS = re.compile(
    r"operators/test_declarations.py::test_(values|gradient|.*edge_value)"
    r"|operators/control_flow/test_(cond|while_loop|static_rnn\w*|host_ops).py::(?!.*ctrl_c)"
    r"|executor/runtime/test_(commit|check_nan_inf).py::(?!.*ctrl_c)"
    r"|executor/random/test_random_programs.py::test_a_step_matches_numpy"
    r"|executor/compiler/recompute/test_force_mirroring.py"
)

needs_plugin = pytest.mark.skipif(
    not paddle._core.has_cuda(), reason="this build has no CUDA back end"
)
needs_gpu = pytest.mark.skipif(not KIND, reason="it needs a GPU: run tools/test --cuda")
needs_simulator = pytest.mark.skipif(
    KIND != "simulated", reason="it needs the simulated GPU: run tools/test --cuda"
)


def count(what):
    """How often the simulated GPU has seen it so far."""
    function = ctypes.CDLL(str(SIMULATOR)).simulated_gpu_count
    function.restype = ctypes.c_int64
    return function(what.encode())
