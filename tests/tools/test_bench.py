import json
import re
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import oarlock as paddle
import oarlock.nn.functional as F
from measuring.common.environment import ROOT
from oarlock import static

BENCH = Path(sysconfig.get_path("scripts")) / "oarlock-bench"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds a classifier as net.oarckpt and net.oarmodel, and five layers as deep.oarckpt."""
    folder = tmp_path_factory.mktemp("bench")
    program, startup = static.Program(), static.Program()
    with static.program_guard(program, startup), static.scope_guard(static.Scope()):
        x, y = static.data("x", [-1, 12], "float32"), static.data("y", [-1], "int64")
        logits = static.nn.fc(static.nn.fc(x, 16, activation="relu"), 3)
        paddle.optimizer.Adam().minimize(F.cross_entropy(logits, y))
        static.Executor().run(startup)
        static.save(program, folder / "net")
        static.save_inference_model(folder / "net", [x], [logits])
    program, startup = static.Program(), static.Program()
    with static.program_guard(program, startup), static.scope_guard(static.Scope()):
        x = static.data("x", [256, 32], "float32")
        for _ in range(5):
            x = F.gelu(static.nn.fc(x, 32))
        paddle.optimizer.SGD().minimize(x.mean())
        static.Executor().run(startup)
        static.save(program, folder / "deep")
    (folder / "notes.txt").write_text("This is not a model.\n")
    (folder / "cut.oarmodel").write_bytes((folder / "net.oarmodel").read_bytes()[:-20])
    return folder


def bench(folder, *args):
    command = [BENCH, "--runs=3", *args]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)


def report(folder, *args):
    result = bench(folder, "--json", *args)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def test_a_checkpoint_is_trained_and_left_as_it_was(folder):
    before = (folder / "net.oarckpt").read_bytes()
    figures = report(folder, "--model=net.oarckpt", "--shapes=x:8x12,y:8")
    assert (figures["kind"], figures["runs"]) == ("training", 3)
    assert figures["shapes"] == {"x": [8, 12], "y": [8]}
    assert figures["first_ms"] > 0 and 0 < figures["median_ms"] <= figures["p99_ms"]
    assert 0 < figures["peak_bytes"] < figures["peak_rss_bytes"]
    assert (folder / "net.oarckpt").read_bytes() == before


@pytest.mark.parametrize("model", ["net", "net.oarmodel"])
def test_an_inference_model_with_unknown_sizes_left_at_one(folder, model):
    figures = report(folder, "--model", model)
    assert (figures["kind"], figures["shapes"]) == ("inference", {"x": [1, 12]})


@pytest.mark.parametrize("shapes", ["x:5x12,y:5", "x=5,12;y=5", "x:[5, 12] y:[5]"])
def test_ways_to_write_shapes(folder, shapes):
    figures = report(folder, "--model=net.oarckpt", "--shapes", shapes)
    assert figures["shapes"] == {"x": [5, 12], "y": [5]}


X, Y = np.ones((5, 12), "float32"), np.arange(5) % 3


def test_inputs_come_from_a_safetensors_file(folder, tmp_path):
    flags = ["--model=net.oarckpt", f"--inputs={tmp_path / 'inputs'}"]
    save_file({"y": Y, "x": X}, tmp_path / "inputs")
    assert report(folder, *flags)["shapes"] == {"x": [5, 12], "y": [5]}
    save_file({"y": Y + 75, "x": X}, tmp_path / "inputs")
    assert "cross_entropy" in bench(folder, *flags).stderr


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"X": X, "y": Y}, "--inputs lacks 'x'; it has X, y, and the model's inputs are x, y"),
        ({"x": X, "y": Y, "z": Y}, "--inputs has 'z', but the model's inputs are x, y"),
        ({"x": X, "y": Y.astype("int32")}, "'y' must be int64[-1], but in --inputs it is int32[5]"),
        ({"x": X[:, :7].copy(), "y": Y}, "'x' must be float32[-1, 12]"),
        ({"x": X.astype("uint32"), "y": Y}, "'x' has the unsupported type U32"),
    ],
)
def test_inputs_that_do_not_fit(folder, tmp_path, inputs, message):
    save_file(inputs, tmp_path / "inputs")
    result = bench(folder, "--model=net.oarckpt", f"--inputs={tmp_path / 'inputs'}")
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr


def test_threads_and_scheduler(folder):
    figures = report(folder, "--model=net", "--threads=3", "--force_sequential_run")
    assert (figures["threads"], figures["force_sequential_run"]) == (3, True)


def test_recompute_and_its_default(folder, monkeypatch):
    off = report(folder, "--model=deep.oarckpt")
    assert (off["recompute"], off["memory_budget"]) == ("off", None)
    echo = report(folder, "--model=deep.oarckpt", "--recompute=echo", "--explain")
    assert echo["recompute"] == "echo" and echo["peak_bytes"] < off["peak_bytes"]
    assert "Recomputed" in echo["plan"] and "test_bench.py:" in echo["plan"]
    monkeypatch.setenv("FLAGS_backward_do_mirror", "1")
    assert report(folder, "--model=deep.oarckpt")["recompute"] == "mirror"
    assert report(folder, "--model=deep.oarckpt", "--recompute=off")["recompute"] == "off"


def test_the_budget_that_a_refusal_names_is_kept(folder):
    refusal = bench(folder, "--model=deep.oarckpt", "--memory_budget=0")
    assert (refusal.returncode, refusal.stdout) == (1, "")
    smallest = int(re.search(r"smallest budget .* is (\d+) bytes", refusal.stderr)[1])
    figures = report(folder, "--model=deep.oarckpt", f"--memory_budget={smallest}")
    assert figures["recompute"] == "auto"
    assert figures["peak_bytes"] == figures["memory_budget"] == smallest


def test_the_plain_report(folder):
    result = bench(folder, "--model=net")
    assert result.returncode == 0
    for title in ("first run", "median", "99th percentile", "peak memory"):
        assert title in result.stdout


def test_the_profile_names_source_lines_and_the_trace_is_json(folder, tmp_path):
    trace = tmp_path / "trace.json"
    profile = report(folder, "--model=net.oarckpt", "--profile", f"--trace={trace}")["profile"]
    assert "test_bench.py:" in profile and "GFLOP/s" in profile
    assert json.loads(trace.read_text())["traceEvents"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "--model is needed"),
        (["net"], "'net' is not a flag"),
        (["--model=absent"], "no model at"),
        (["--model=notes.txt"], "notes.txt"),
        (["--model=cut.oarmodel"], "cut.oarmodel"),
        (["--model=net", "--shapes=z:4"], "'z'"),
        (["--model=net", "--shapes=x:4x7"], "'x'"),
        (["--model=net", "--shapes=x:-4x12"], "--shapes must look like"),
        (["--model=net", "--shapes=4x12"], "--shapes must look like"),
        (["--model=net", "--inputs=absent"], "absent"),
        (["--model=net", "--inputs=notes.txt"], "takes a safetensors file"),
        (["--model=net", "--inputs=cut.oarmodel"], "cut short"),
        (["--model=net", "--inputs=notes.txt", "--shapes=x:4x12"], "cannot be used with --shapes"),
        (["--model=net", "--threads=-1"], "thread"),
        (["--model=net", "--runs=-1"], "--runs"),
        (["--model=net", "--colour"], "colour"),
        (["--model=net", "--recompute=all"], "off, mirror, echo, auto"),
        (["--model=net", "--memory_budget=-1"], "memory_budget"),
        (["--model=net", "--memory_budget=1GB"], "memory_budget"),
        (["--model=net", "--trace=absent/trace.json"], "cannot write"),
        (["--model=net.oarckpt", "--shapes=x:64x12,y:64", "--int_limit=9"], "cross_entropy"),
    ],
)
def test_bad_arguments(folder, args, message):
    result = bench(folder, *args)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr


def run_built(name, *args):
    command = [ROOT / "build/release/tools" / name, *args]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize(
    ("name", "flag"),
    [("oarlock-bench", "-model"), ("product-bench", "-sizes"), ("gpu-check", "-programs")],
)
def test_every_executable_takes_flags_and_nothing_else(name, flag):
    listed = run_built(name, "--helpshort").stdout
    assert flag in listed and "logtostderr" not in listed
    result = run_built(name, "64")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith(f"{name}: '64' is not a flag")


def test_the_sizes_of_products():
    result = run_built("product-bench", "--sizes=8x64x32")
    assert re.fullmatch(r"M x N x K, .*\n +8 x +64 x +32 .* of peak\n", result.stdout), (
        result.stderr
    )
    for sizes in ("", "8x64", "8x64x0", "8x64x32x2", "8,64,32"):
        result = run_built("product-bench", f"--sizes={sizes}")
        assert (result.returncode, result.stdout) == (1, "")
        assert "--sizes" in result.stderr


def test_the_log_goes_to_glog(folder):
    def log(*flags):
        result = bench(folder, "--model=deep.oarckpt", *flags)
        assert result.returncode == 0, result.stderr
        return result.stderr

    assert log() == ""
    assert "made a plan" in log("--v=1") and "pass Fuse" not in log("--v=1")
    assert "pass Fuse took" in log("--v=2")
