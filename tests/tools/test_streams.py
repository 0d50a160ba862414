"""tools/measure streams, with tiny models in place of the pretrained ones."""

import math
import subprocess
import sys
from argparse import Namespace

import numpy as np
import onnx
import pytest

from measuring import cli
from measuring.common.environment import ROOT, installed_version
from measuring.serving import segments, stream_comparison, stream_side
from measuring.serving.engines import import_engine
from measuring.serving.stream_requests import STREAMS
from operators.interchange.onnx.importing.graphs import parse

PEERS_PYTHON = ROOT / ".venv-peers/bin/python"

ENCODER = """g (int64[B, N] input_ids) => (float[B, N] y) {{
    x = Cast<to = 1>(input_ids)
    y = {}(x)
}}"""
# Its cache grows by one row in each run, and its result is the cache's size.
DECODER = """g (float[1, 12, P, 64] "past_key_values.0.key")
        => (int64 size, float[1, 12, T, 64] "present.0.key") {
    "present.0.key" = Concat<axis = 2>("past_key_values.0.key", row)
    size = Size("present.0.key")
}"""


@pytest.fixture
def streams(tmp_path, monkeypatch, capsys):
    """Runs the command on a model, and returns the rows of both tables, by the columns' titles."""

    def run(model, *args):
        onnx.save(model, tmp_path / "model.onnx")
        monkeypatch.setattr(stream_comparison, "cached_file", lambda *_: tmp_path / "model.onnx")
        cli.main(["streams", "--streams", "minilm", "--requests=3", "--rounds=1", *map(str, args)])
        tables = [part for part in capsys.readouterr().out.split("\n\n") if part.startswith("|")]
        rows = []
        for table in tables:
            titles, _, *lines = (
                [cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()
            )
            rows.append([dict(zip(titles, line, strict=True)) for line in lines])
        return rows

    return run


def test_both_tables_have_a_row_for_each_thread_count_and_a_dash_for_a_missing_peer(
    streams, tmp_path
):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    bare = tmp_path / "bare/bin/python"
    speed, start = streams(parse(ENCODER.format("Sqrt")), "--peers-python", bare)
    for rows in (speed, start):
        assert [row["Threads"] for row in rows] == ["1", "2"]
        assert all((cell == "-") == ("OpenVINO" in title) for title, cell in rows[0].items())
    assert float(speed[0]["Difference"]) < 1e-6
    assert float(speed[0]["ORT's own"]) == 0


def test_openvino_is_timed(streams):
    if not PEERS_PYTHON.exists() or not installed_version(PEERS_PYTHON, "openvino"):
        pytest.skip("run tools/setup_peers first")
    (speed,), _ = streams(parse(ENCODER.format("Sqrt")), "--threads=2")
    assert float(speed["OpenVINO"]) > 0


def test_a_peer_that_cannot_load_the_model_is_left_out(streams):
    """ONNX Runtime lacks the Add of opsets before 7."""
    model = parse(ENCODER.replace("{}(x)", "Add(x, x)").format(), opset=6)
    (speed,), _ = streams(model, "--threads=1", "--engines", "oarlock", "onnxruntime")
    assert speed["ONNX Runtime"] == speed["Difference"] == "-" != speed["Oarlock"]


def test_other_outputs_than_onnx_runtimes_fail_the_command(streams):
    model = parse(ENCODER.format("RandomUniformLike<seed = 1.0>"))
    with pytest.raises(SystemExit, match="outputs differ from ONNX Runtime's on 'MiniLM"):
        streams(model, "--threads=1", "--engines", "oarlock", "onnxruntime")


def test_a_token_gets_the_cache_of_the_request_before_it(tmp_path):
    row = np.ones((1, 12, 1, 64), "float32")
    onnx.save(parse(DECODER, row=row), tmp_path / "model.onnx")
    session = import_engine("oarlock")(str(tmp_path / "model.onnx"), 1)
    with open(tmp_path / "outputs", "wb") as saved:
        stream_side.mean_ms(session, STREAMS["distilgpt2"].requests()[:4], saved)
    sizes = list(stream_side.read_outputs(tmp_path / "outputs"))
    assert sizes == [row.size * rows for rows in (1, 1, 2, 3)]  # The warm-up, a prompt, two tokens.


@pytest.mark.parametrize(
    ("outputs", "expected", "share"),
    [
        ([1, 3], [1, 4], 0.25),
        ([], [], 0),
        ([0], [0], 0),
        ([1], [1, 1], math.inf),
        ([math.nan], [1], math.inf),
    ],
)
def test_the_difference_is_a_share_of_the_scale(tmp_path, outputs, expected, share):
    np.save(tmp_path / "outputs", outputs)
    np.save(tmp_path / "expected", expected)
    files = tmp_path / "outputs.npy", tmp_path / "expected.npy"
    assert stream_comparison.difference(*files) == share


@pytest.mark.parametrize("name", [name for name in STREAMS if name != "detector"])
def test_no_shape_comes_twice(name):
    shapes = [tuple(x.shape for x in request.values()) for request in STREAMS[name].requests()]
    assert len(set(shapes)) == len(shapes) > (2 if "kokoro" in name else 12)


def test_segments_start_from_onnxruntimes_values(tmp_path):
    text = "g (float[N] x) => (float[N] y) { e = Erf(x) t = Mul(e, huge) y = Sin(t) }"
    onnx.save(parse(text, huge=np.float32(1e7)), file := tmp_path / "model.onnx")
    request = {"x": np.linspace(0, 2, 999, dtype="float32")}
    assert segments.largest_difference(file, request, []) > 0.1
    assert 0 < segments.largest_difference(file, request, ["Sin"]) < 1e-5


def test_llama_cpp_gets_a_sentence(tmp_path, monkeypatch):
    program = tmp_path / "llama-bench"
    program.write_text('#!/bin/sh\necho "[{\\"avg_ts\\": ${4}00}]"')  # By its threads.
    program.chmod(0o755)
    monkeypatch.setattr(stream_comparison, "cached_file", lambda *_: tmp_path / "model.gguf")
    args = Namespace(llama_bench=program, threads=[1, 2], rounds=1, peers_python="")
    remark = stream_comparison.llama_remark(STREAMS["smollm2_int4"], args)
    assert "10 ms (100 a second) with `-t 1` and 5 ms (200 a second) with `-t 2`" in remark
