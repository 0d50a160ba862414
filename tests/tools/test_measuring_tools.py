import json
import subprocess
import sys
from pathlib import Path

import pytest

from measuring.cli import SUBCOMMANDS
from measuring.common.worker import Worker, WorkerError
from measuring.peers.comparison import Measurement, summarize
from measuring.workloads.definitions import WORKLOADS, Workload

ROOT = Path(__file__).resolve().parents[2]
PEERS_PYTHON = ROOT / ".venv-peers/bin/python"
BRIEFLY = ("--seconds", "0", "--rounds", "1")


def measure(*args, python=sys.executable):
    command = [python, ROOT / "tools/measure", *args]
    return subprocess.run(command, capture_output=True, text=True, timeout=1200)


def tool(subcommand, *args):
    return measure(subcommand, *BRIEFLY, *args)


def table_lines(result):
    return [line for line in result.stdout.splitlines() if line.startswith("|")]


@pytest.fixture
def bare_python(tmp_path):
    """An interpreter that has no packages."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    return tmp_path / "bin/python"


def test_the_help_lists_every_subcommand_without_a_build(bare_python):
    result = measure("--help", python=bare_python)
    assert (result.returncode, result.stderr) == (0, "")
    assert all(f"\n    {name}" in result.stdout for name in SUBCOMMANDS)


@pytest.mark.parametrize("name", SUBCOMMANDS)
def test_each_subcommand_has_help_and_all_that_measure_can_record(name):
    result = measure(name, "--help")
    assert result.stdout.startswith(f"usage: tools/measure {name} "), result.stderr
    assert ("--record" in result.stdout) == (name != "pages")


@pytest.mark.parametrize("args", [(), ("absent",), ("peers", "--variant", "two words")])
def test_a_wrong_command_line_gets_the_usage(args):
    result = measure(*args)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("usage: tools/measure")


def test_the_load_tables():
    result = tool(
        "load",
        "--only",
        "long-runs",
        "kills",
        "out-of-memory",
        "--runs=20",
        "--kills=1",
        "--points=1",
    )
    assert result.returncode == 0, result.stderr
    for title in ("Predictions, allocated", "Checkpoints lost", "making a predictor"):
        assert title in result.stdout


def test_missing_peers_are_named_and_left_out(bare_python):
    result = tool("peers", "--workloads", "mlp", "--peers-python", bare_python)
    assert result.returncode == 0, result.stderr
    assert "torch is not installed" in result.stderr and "jax is not installed" in result.stderr
    header, _, row = table_lines(result)
    assert "Oarlock" in header and "JAX" not in header
    assert row.startswith("| mlp ")


@pytest.mark.skipif(not PEERS_PYTHON.exists(), reason="run tools/setup_peers first")
@pytest.mark.parametrize("name", [name for name in WORKLOADS if name != "resnet18"])
def test_the_peers_compute_the_same_models(name):
    """ResNet-18 would take minutes; test_workloads.py holds it to PyTorch's first loss."""
    peers = ["torch", "jax", "paddle"] if name == "lstm" else ["torch", "jax"]
    result = tool("peers", "--workloads", name, "--peers", *peers, "--json")
    assert result.returncode == 0, result.stderr
    assert "failed" not in result.stderr
    measured = json.loads(result.stdout)["workloads"][name]
    assert measured["losses_agree"] and "jax" in measured["sides"]


def test_ratios_are_the_others_time_over_ours():
    times = {"oarlock": 2, "oarlock-1": 3, "torch": 20, "jax": 8}
    sides = {key: Measurement(1.0, 7, ms) for key, ms in times.items()}
    workload = Workload({}, {}, flops=100_000_000)
    summary = summarize(sides, workload, peak_gflops=200)
    del summary["sides"]
    assert summary == {
        "speedup_over_torch": 10,
        "speedup_over_fastest": 4,
        "speedup_over_one_thread": 1.5,
        "percent_of_peak": 25,
        "first_step_extra_ms": 5,
        "losses_agree": True,
    }
    for loss in (1.001, float("nan")):
        assert not summarize(sides | {"jax": Measurement(loss, 7, 8)}, workload, 1)["losses_agree"]


def test_a_worker_that_fails_gives_its_reason():
    with pytest.raises(WorkerError, match="No module named 'absent'"):
        Worker(sys.executable, "workloads.one_op_side", package="absent")


def test_the_executor_is_measured_without_paddle(bare_python):
    result = tool("executor", "--ops", "100", "200", "--peers-python", bare_python)
    assert result.returncode == 0, result.stderr
    assert "Paddle is not installed" in result.stderr
    for title in ("8 towers", "a chain", "one small op", "Compile time", "Vanishing"):
        assert title in result.stdout


@pytest.mark.parametrize("name", ["peers", "executor"])
@pytest.mark.parametrize(
    "args", [("--rounds", "0"), ("--seconds", "nan"), ("--peers-python", "absent/python")]
)
def test_bad_arguments(name, args):
    result = tool(name, *args)
    assert result.returncode == 2
    assert args[0] in result.stderr.splitlines()[-1]


def test_the_onnx_runtime_back_end_is_measured_both_ways():
    result = tool("onnxruntime", "--image-size", "32")
    assert result.returncode == 0, result.stderr
    rows = [line.split("|")[1].strip() for line in result.stdout.splitlines()[-2:]]
    assert rows == ["shared", "copied"]
