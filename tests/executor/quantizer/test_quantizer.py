"""`inference.quantize`, held against the float model, NumPy and ONNX Runtime."""

import os
from pathlib import Path

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import inference, nn, static
from operators.interchange.onnx.importing.graphs import in_onnxruntime, op_types, parse, write
from support import assert_close, assert_same_bytes, noise, parameter

X = noise(3, 5, 64)
IMAGES = noise(2, 16, 9, 7)
IDS = np.array([[1, 7, 99], [0, 3, 7]])


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(inference._quantize, "_TIMING_SECONDS", 1e-9)


def weight(*shape, seed=1):
    return parameter(noise(*shape, seed=seed) / 8)


def save(build, example):
    x = static.data("x", [-1, *example.shape[1:]], example.dtype)
    y = build(x)
    static.Executor().run(static.default_startup_program())
    static.save_inference_model("float", [x], y)
    return "float.oarmodel"


def serve(path, x):
    return inference.create_predictor(inference.Config(path)).run([x])[0]


def relative_error(y, exact):
    return np.linalg.norm(y - exact) / np.linalg.norm(exact)


def ops_of(path):
    with static.scope_guard(static.Scope()):
        return op_types(static.load_inference_model(path)[0])


def transposes(x):
    return paddle.matmul(x.transpose([0, 2, 1]), weight(100, 64), True, True)


def in_branches(x):
    first, second = weight(64, 64), weight(64, 64, seed=2)
    return static.nn.cond(x.sum() > 0, lambda: x @ first, lambda: x @ second)


def in_while(x):
    w = weight(64, 128)
    state = [paddle.zeros([], "int64"), x]
    return static.nn.while_loop(lambda i, _: i < 2, lambda i, h: [i + 1, (h @ w)[..., 64:]], state)[
        1
    ]


def convolutions(x):
    y = F.conv2d(x, weight(32, 16, 3, 3), padding=1)
    y = F.batch_norm(y, weight(32), weight(32).abs() + 1, weight(32) + 1, weight(32, seed=2))
    return F.conv2d(F.relu(y), weight(64, 16, 3, 3), weight(64), stride=2, padding=1, groups=2)


def channels_last(x):
    y = x.flatten(2).transpose([0, 2, 1])
    return F.conv1d(y, weight(64, 16, 5), weight(64), padding=2, data_format="NLC")


def tied(ids):
    table = weight(100, 64)
    return F.embedding(ids, table, padding_idx=0) @ table.T


# What builds the model, its input, its layers, and an op that its int8 form must have.
MODELS = {
    "linear": (lambda x: nn.Linear(64, 100)(x), X, 1, "integer_matmul"),
    "transposes": (transposes, X, 1, "integer_matmul"),
    "left": (lambda x: weight(100, 64) @ x.transpose([0, 2, 1]), X, 1, "dequantize_blocks"),
    "einsum": (lambda x: paddle.einsum("bti,oi->bo", x, weight(99, 64)), X, 1, "dequantize_blocks"),
    "lstm": (lambda x: nn.LSTM(64, 32)(x)[0], X, 2, "integer_matmul"),
    "gru": (lambda x: nn.GRU(64, 32, direction="bidirect")(x)[0], X, 4, "integer_matmul"),
    "cond": (in_branches, X, 2, "integer_matmul"),
    "while": (in_while, X, 1, "integer_matmul"),
    "convolutions": (convolutions, IMAGES, 2, "integer_conv"),
    "channels_last": (channels_last, IMAGES, 1, "integer_conv"),
    "transposed": (lambda x: nn.Conv2DTranspose(16, 64, 3)(x), IMAGES, 1, "dequantize_blocks"),
    "tied": (tied, IDS, 2, "integer_matmul"),
}


@pytest.mark.parametrize("name", MODELS)
def test_each_kind_of_layer_is_quantised_and_exported(name):
    build, x, layers, op = MODELS[name]
    source = save(build, x)
    exact = serve(source, x)
    for dtype, inputs, most in [("int4", None, 0.15), ("int8", None, 0.03), ("int8", [[x]], 0.03)]:
        report = inference.quantize(source, "small.oarmodel", dtype, inputs)
        assert (report.quantized_layers, report.sensitive_layers) == (layers, 0)
        assert (op if dtype == "int8" else "dequantize_blocks") in ops_of("small.oarmodel")
        y = serve("small.oarmodel", x)
        assert 0 < relative_error(y, exact) < most
        # A row does not depend on its batch, unless a branch does.
        if name != "cond":
            assert_same_bytes(serve("small.oarmodel", x[1:]), y[1:])
        paddle.onnx.export("small.oarmodel", "small.onnx")
        assert relative_error(in_onnxruntime("small.onnx", {"x": x})[0], y) < most / 4
    assert list(report.errors.values()) == pytest.approx([relative_error(y, exact)], rel=1e-3)


@pytest.mark.parametrize("stored", ["float16", "bfloat16"])
@pytest.mark.parametrize(("dtype", "most"), [("int8", 0.03), ("int4", 0.15)])
def test_a_model_in_16_bits_is_quantised(stored, dtype, most):
    def build(x):
        w = paddle.assign(noise(64, 100) / 8).astype(stored)
        return (x.astype(stored) @ w).astype("float32")

    source = save(build, X)
    assert inference.quantize(source, "small.oarmodel", dtype, [[X]]).quantized_layers == 1
    assert 0 < relative_error(serve("small.oarmodel", X), serve(source, X)) < most


def test_int8_product_is_that_of_rounded_rows_and_columns():
    w = noise(64, 64, seed=1)
    x = np.stack([*X[0], np.zeros(64), np.full(64, 3)]).astype("float32")
    inference.quantize(save(lambda x: x @ parameter(w), x), "small.oarmodel")
    scales, low = np.abs(w).max(0) / 127, x.min(1, keepdims=True)
    steps = np.maximum(np.ptp(x, axis=1, keepdims=True) / 255, 1e-30)
    expected = (low + np.rint((x - low) / steps) * steps) @ (np.rint(w / scales) * scales)
    assert_close(serve("small.oarmodel", x), expected, 1e-4)


@pytest.mark.parametrize(("dtype", "share"), [("int8", 0.27), ("int4", 0.18)])
def test_tied_weights_are_stored_once(dtype, share):
    def build(ids):
        table = weight(1000, 256)
        return F.embedding(ids, table) @ table.T

    report = inference.quantize(save(build, IDS), "small.oarmodel", dtype)
    assert report.source_bytes == os.path.getsize("float.oarmodel")
    assert report.target_bytes == os.path.getsize("small.oarmodel") < share * report.source_bytes
    assert (report.source_ms, report.errors) == (None, {})


def test_calibration_fixes_ranges_and_leaves_sensitive_layers_in_float():
    def build(x):
        # The second layer ignores the channel whose size takes all of its input's range.
        ignoring = noise(32, 17, 3, 3)
        ignoring[:, 0] = 0
        y = F.conv2d(x, weight(16, 16, 3, 3))
        return F.conv2d(paddle.concat([1e4 * y[:, :1], y], 1), parameter(ignoring))

    source = save(build, IMAGES)
    report = inference.quantize(source, "small.oarmodel", inputs=({"x": x[None]} for x in IMAGES))
    assert (report.quantized_layers, report.sensitive_layers) == (1, 1)
    assert max(report.errors.values()) < 0.03 and report.source_ms > 0 and report.target_ms > 0
    ops = ops_of("small.oarmodel")
    assert (ops.count("conv"), ops.count("integer_conv"), ops.count("max")) == (1, 1, 0)


def test_onnx_keeps_its_ports_and_metadata(tmp_path):
    text = """g (float[T, 2, 64] x, float[1] unused) => (float[T, 1, 2, 64] y) {
        y = GRU<hidden_size = 64>(x, w, r) }"""
    model = parse(text, w=noise(1, 192, 64) / 8, r=noise(1, 192, 64, seed=1) / 8)
    model.doc_string = "A gated cell"
    feed = {"x": noise(4, 2, 64), "unused": noise(1)}
    source = write(tmp_path, model)
    assert inference.quantize(source, "small.onnx", inputs=[feed]).quantized_layers == 4
    assert relative_error(*(in_onnxruntime(m, feed)[0] for m in ("small.onnx", source))) < 0.03
    predictor = inference.create_predictor(inference.Config("small.onnx"))
    assert (predictor.get_input_names(), predictor.get_output_names()) == (list(feed), ["y"])
    assert predictor.get_modelmeta().description == "A gated cell"


@pytest.mark.skipif("OARLOCK_TEST_DATA" not in os.environ, reason="OARLOCK_TEST_DATA is not set")
def test_paddles_model():
    source = Path(os.environ["OARLOCK_TEST_DATA"], "paddle/mtcnn_rnet")
    report = inference.quantize(source, "small.oarmodel", inputs=[[noise(4, 3, 24, 24)]])
    assert report.target_bytes < 0.4 * report.source_bytes
    assert 0 < max(report.errors.values()) < 0.1


def test_the_source_is_never_replaced(tmp_path):
    model = parse("g (float[N, 64] x) => (float[N, 64] y) { y = MatMul(x, w) }", w=noise(64, 64))
    (tmp_path / "folder").mkdir()
    source = write(tmp_path / "folder", model, save_as_external_data=True, location="w.oarmodel")
    os.symlink(source, "soft.onnx")
    os.symlink(source, "folder/soft.onnx")
    os.link(source, "hard.onnx")
    before = {file: file.read_bytes() for file in source.parent.iterdir()}
    for spelling, target in [
        (source, "folder/model.onnx"),
        (source, "missing/../folder/model.onnx"),
        (source, "soft.onnx"),
        (source, "hard.onnx"),
        (source, "folder/w.oarmodel"),
        ("folder/soft.onnx", source),
        ("folder/model", source),
    ]:
        with pytest.raises(ValueError, match="is the model itself, or a part of it"):
            inference.quantize(spelling, target)
    assert {file: file.read_bytes() for file in source.parent.iterdir()} == before
    inference.quantize(source, "own/small.oarmodel")
    with pytest.raises(ValueError, match="is the model itself"):
        inference.quantize("own", "own/small.oarmodel")


def test_refusals_write_nothing():
    source = save(lambda x: x @ weight(64, 64), X)
    for error, message, arguments in [
        (ValueError, "'int8' or 'int4'", {"dtype": "int2"}),
        (ValueError, "holds no feed", {"inputs": []}),
        (TypeError, "must yield feeds", {"inputs": {"x": X}}),
        (ValueError, "was not given 'x'", {"inputs": [{"y": X}]}),
        (ValueError, "has 2 arrays", {"inputs": [[X, X]]}),
        (TypeError, "must be float32", {"inputs": [[X.astype("float64")]]}),
    ]:
        with pytest.raises(error, match=message):
            inference.quantize(source, "small.oarmodel", **arguments)
    with pytest.raises(ValueError, match="must end in"):
        inference.quantize(source, "float")
    assert os.listdir() == [source]
    inference.quantize(source, "small.oarmodel")
    with pytest.raises(ValueError, match="nothing to quantise"):
        inference.quantize("small.oarmodel", "smaller.oarmodel")
