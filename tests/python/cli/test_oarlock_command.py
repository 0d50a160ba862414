import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from oarlock import inference
from oarlock._cli.bench_inputs import with_readable_inputs
from operators.interchange.onnx.importing.graphs import in_onnxruntime, parse, write
from support import assert_close, assert_same_bytes, noise

DENSE = "g (float[N, 3] x) => (float[N, 2] y) { p = MatMul(x, w) y = Relu(p) }"
X, W = noise(4, 3), noise(3, 2)


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write(tmp_path, parse(DENSE, w=W))


def oarlock(*arguments, **options):
    command = [Path(sys.executable).with_name("oarlock"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


def test_inspect_shows_ports_ops_and_sizes():
    done = oarlock("inspect", "model.onnx", "--picture", "graph.dot")
    assert (done.returncode, done.stderr) == (0, "")
    assert [" ".join(line.split()) for line in done.stdout.splitlines()] == [
        "format ONNX, opset 18",
        "inputs x: float32[N, 3]",
        "outputs y: float32[N, 2]",
        "ops 2 in all",
        "MatMul 1, Relu 1",
        "weights 1 tensors, 6 numbers, 24 bytes",
        "loaded as matmul 1, relu 1",
    ]
    assert Path("graph.dot").read_text().count("->") == 3


def test_inspect_shows_what_does_not_load_and_keeps_names_as_text(tmp_path):
    model = parse("g (float[2, 2] x) => (float y) { y = BitCast(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = 'a"];\x1b[2J&lt;\\'
    done = oarlock("inspect", write(tmp_path, model), "--picture", "graph.dot")
    assert done.returncode == 1 and "unsupported  BitCast 1" in done.stdout
    picture = Path("graph.dot").read_text()
    assert "\x1b" not in done.stdout + picture
    assert r'label="a\"];\\x1b[2J&amp;lt;\\\nfloat32[2, 2]"' in picture
    assert '"BitCast", color=red' in picture


@pytest.mark.skipif("OARLOCK_TEST_DATA" not in os.environ, reason="OARLOCK_TEST_DATA is not set")
def test_inspect_takes_the_models_of_paddle():
    folder = Path(os.environ["OARLOCK_TEST_DATA"], "paddle")
    assert "unsupported  gap 1" in oarlock("inspect", folder / "custom_op_gap").stdout
    done = oarlock("inspect", folder / "pir_ifelse")
    assert done.returncode == 0 and "Paddle's JSON" in done.stdout


def test_convert_goes_there_and_back():
    assert oarlock("convert", "model.onnx", "ours.oarmodel").returncode == 0
    assert oarlock("convert", "ours", "again.onnx").returncode == 0
    assert "Oarlock's inference model" in oarlock("inspect", "ours").stdout
    expected = [(X @ W).clip(0)]
    assert_close(inference.create_predictor(inference.Config("ours")).run([X]), expected)
    assert_close(in_onnxruntime("again.onnx", {"x": X}), expected)


def test_convert_replaces_an_export_but_not_the_file_that_a_prefix_means():
    assert oarlock("convert", "model", "model.oarmodel").returncode == 0
    for path in ("model", "."):
        assert "is the model itself" in oarlock("convert", path, "model.oarmodel").stderr
        assert oarlock("convert", path, "model.onnx").returncode == 0


def test_an_error_keeps_names_as_text(tmp_path):
    model = parse("g (float x) => (float y) { y = Relu(x) }")
    model.graph.node[0].input[0] = "\x1b[2J"
    assert r"'\x1b[2J' is read" in oarlock("convert", write(tmp_path, model), "m.oarmodel").stderr


def test_bench_is_the_benchmark_program():
    done = oarlock("bench", "model.onnx", "--shapes", "x:7x3", "--runs", "3", "--json")
    report = json.loads(done.stdout)
    assert (report["runs"], report["shapes"]) == (3, {"x": [7, 3]})
    assert "-as_predictor" in oarlock("bench", "--help").stdout


@pytest.mark.parametrize("flags", [["--inputs", "a=b.npz"], ["--inputs=a=b.npz"]])
def test_bench_takes_its_inputs_from_an_npz_file(flags, tmp_path):
    np.savez("a=b.npz", x=X)
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    done = oarlock("bench", "model.onnx", *flags, "--runs=3", "--json", env=environment)
    assert json.loads(done.stdout)["shapes"] == {"x": [4, 3]}
    assert sorted(os.listdir()) == ["a=b.npz", "model.onnx"]


@pytest.mark.parametrize("zip64", [False, True])
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_the_arrays_of_an_npz_file_reach_bench_unchanged(save, zip64, monkeypatch):
    arrays = {name: np.arange(3).astype(name) for name in ("bool", "uint8", "int32", "float64")}
    arrays |= {"past/0.键": X, "number": np.array(7), "empty": X[:0]}
    with monkeypatch.context() as patch:
        if zip64:
            patch.setattr(zipfile, "ZIP64_LIMIT", 1)
        save("inputs.npz", fortran=np.asfortranarray(X), swapped=X.astype(">f4"), **arrays)
    assert (b"PK\6\6" in Path("inputs.npz").read_bytes()) == zip64
    _, path = with_readable_inputs(["--inputs", "inputs.npz"])
    assert_same_bytes(load_file(path), arrays | {"fortran": X, "swapped": X})
    os.close(int(Path(path).name))


@pytest.mark.parametrize(
    ("arrays", "damage", "message"),
    [
        ({"y": X}, None, "--inputs lacks 'x'; it has y"),
        ({"x": X.astype("float64")}, None, "must be float32[-1, 3], but in --inputs it is float64"),
        ({"x": X.astype("uint32")}, None, "'x' in inputs.npz is uint32, which is not one of"),
        ({"x": np.array([{}], object)}, None, "cannot read 'x' in inputs.npz: Object arrays"),
        ({"x": X}, lambda whole: whole[:-30], "is not an .npz file, or it was cut short"),
        ({"x": X}, lambda whole: whole.replace(X.tobytes(), bytes(48)), "cannot read 'x'"),
    ],
)
def test_bad_inputs_of_bench_get_one_line(arrays, damage, message):
    np.savez(path := Path("inputs.npz"), **arrays)
    if damage is not None:
        path.write_bytes(damage(path.read_bytes()))
    done = oarlock("bench", "model.onnx", "--inputs", path)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and message in line


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bench", "model.onnx", "--inputs", "absent.npz"], "absent.npz"),
        (["inspect", "absent"], "there is no model at"),
        (["inspect", "model.onnx", "--picture", "graph.jpg"], "must end in .dot"),
        (["inspect", "model.onnx", "--picture", "graph.svg"], "needs Graphviz"),
        (["convert", "model.onnx", "model.onnx"], "is the model itself"),
        (["convert", "model", "model.onnx"], "is the model itself"),
        (["convert", ".", "model.onnx"], "is the model itself"),
        (["convert", "model.onnx", "model.pt"], "must end in .oarmodel or .onnx"),
    ],
)
def test_bad_input_gets_one_line(arguments, message):
    done = oarlock(*arguments, env=os.environ | {"PATH": ""})
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and line.startswith("oarlock: ") and message in line
    assert os.listdir() == ["model.onnx"]


def test_convert_quantises_and_reports(tmp_path):
    text = "g (float[N, 64] x) => (float[N, 256] y) { y = MatMul(x, w) }"
    source = write(tmp_path, parse(text, w=noise(64, 256)))
    np.savez("a.npz", x=noise(4, 64))
    save_file({"x": noise(2, 64, seed=1)}, "b.safetensors")
    done = oarlock(
        "convert", source, "small.onnx", "--quantize", "int8", "--inputs", "a.npz", "b.safetensors"
    )
    assert (done.returncode, done.stderr) == (0, "")
    rows = dict(line.split(maxsplit=1) for line in done.stdout.splitlines())
    assert list(rows) == ["layers", "size", "speed", "error"]
    assert f"to {os.path.getsize('small.onnx'):,} bytes" in rows["size"]
    feed = {"x": np.concatenate([noise(4, 64), noise(2, 64, seed=1)])}
    (y,), (exact,) = in_onnxruntime("small.onnx", feed), in_onnxruntime(source, feed)
    error = np.linalg.norm(y - exact) / np.linalg.norm(exact)
    assert float(rows["error"].removeprefix("y: ")[:-1]) == pytest.approx(100 * error, abs=0.02)
    for flags, message in [
        (["--inputs", "a.npz"], "--inputs goes with --quantize"),
        (["--quantize", "int4", "--inputs", "small.onnx"], "is not a safetensors file"),
    ]:
        done = oarlock("convert", source, "other.onnx", *flags)
        assert done.returncode == 1 and message in done.stderr
