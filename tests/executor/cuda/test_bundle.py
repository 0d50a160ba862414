"""The bundle of tools/gpu_check: it passes a sound GPU, and finds each fault that is planted."""

import os
import re
import subprocess
import sys

import pytest

from gpu import needs_gpu, needs_simulator
from measuring.common.environment import ROOT

pytestmark = [needs_gpu, pytest.mark.gpu]
CONVOLUTION = "--filter=conv:depthwise float32 edge"
POOLING = "--filter=max_pool ties"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a small bundle, and returns its exit status and what it printed."""
    folder = tmp_path_factory.mktemp("bundle")
    some = ["--operators", "tanh", "conv", "cond", "max_pool", "--workloads", "mlp"]
    pack = [sys.executable, "-m", "bench.gpu_bundle", folder / "bundle.tar.gz", *some]
    subprocess.run(
        pack, check=True, env={"PYTHONPATH": f"{ROOT}/tools:{ROOT}/tests", "PATH": "/usr/bin"}
    )
    subprocess.run(["tar", "xzf", "bundle.tar.gz"], check=True, cwd=folder)

    def call(*flags, **settings):
        planted = {f"SIMULATED_GPU_{key}": value for key, value in settings.items()}
        command = [folder / "gpu_check/run", "--seconds=0", *flags]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | planted)
        return done.returncode, done.stdout + done.stderr

    return call


def test_a_sound_gpu_passes(run):
    status, printed = run()
    assert status == 0 and printed.endswith("Findings: 0\n"), printed
    assert re.findall(r"== (\w+)", printed) == ["workloads", "times", "operators", "threads"]
    assert "mlp on the GPU, TF32 off: " in printed and "mlp on 1 of " in printed


@needs_simulator
@pytest.mark.parametrize(
    ("fault", "chosen", "finding"),
    [
        ("frozen", "--parts=workloads", r"mlp: in run 1, the change of '.*' is off by 100%"),
        ("zeros", "--parts=workloads", r"mlp: in run 1, .* is 0, not 2\.3"),
        ("replay", "--parts=workloads", "mlp: in run 2, "),
        ("ties", POOLING, r"in run 1, element \d+ of float32\[2, 4, 8, 8\]"),
        ("infinity", POOLING, r"in run 2, .* is -3\.4.*, not -inf"),
        ("nan", POOLING, "in run 3, .* is 0, not -?nan"),
    ],
)
def test_a_wrong_result_is_found(run, fault, chosen, finding):
    status, printed = run(chosen, FAULT=fault)
    assert status == 1 and re.search(finding, printed.partition("Summary")[2]), printed


@needs_simulator
def test_a_slow_kernel_is_a_finding(run):
    status, printed = run(CONVOLUTION, ALGORITHMS="0")
    assert status == 1 and "edge values: a convolution uses a slow kernel" in printed, printed


@needs_simulator
@pytest.mark.parametrize(
    ("fault", "finding"), [("sticky", "cuStreamSynchronize failed"), ("crash", "process ended")]
)
def test_a_new_process_goes_on_after_a_fatal_error(run, fault, finding):
    status, printed = run(f"{CONVOLUTION},tanh float32 edge", "--jobs=1", FAULT=fault)
    assert status == 1 and finding in printed, printed
    assert "operators: 1 of 2 passed" in printed, printed


@needs_simulator
def test_without_a_gpu_the_cpu_is_still_timed(run):
    status, printed = run(COUNT="0")
    assert status == 1 and "there is no GPU" in printed, printed
    assert "workloads: not run" in printed and "threads: 1 of 1 passed" in printed


@pytest.mark.parametrize(
    ("flag", "message"), [("--filter=absent", "nothing to run"), ("--parts=all", "not all")]
)
def test_choosing_nothing_is_no_pass(run, flag, message):
    status, printed = run(flag)
    assert status == 1 and message in printed
