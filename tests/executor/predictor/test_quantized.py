"""Quantise-dequantise pairs in the native back end: what runs, and its results."""

import re

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

import oarlock as paddle
from oarlock import inference, profiler, static
from operators.interchange.onnx.importing.graphs import parse, write
from support import assert_close, noise


def codes(dtype, *shape):
    info = ml_dtypes.iinfo(dtype)
    return np.random.default_rng(shape).integers(info.min, info.max + 1, shape).astype(dtype)


def scales(*shape):
    return np.random.default_rng(shape).uniform(0.001, 0.004, shape).astype("float32")


def served(path, x):
    """The one result, and the words in the profile of its run."""
    predictor = inference.create_predictor(inference.Config(path))
    with profiler.Profiler() as profile:
        (result,) = predictor.run([x])
    return result, set(re.findall(r"\w+", str(profile)))


def in_onnxruntime(path, x):
    """As the file is written, since its integer kernels saturate on a CPU without VNNI."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options).run(None, {"x": x})[0]


def model(folder, nodes, x, result="float", **weights):
    kind = {"float32": "float"}.get(x.dtype.name, x.dtype.name)
    port = f"{kind}[{', '.join(['N', *map(str, x.shape[1:])])}] x"
    graph = parse(f"g ({port}) => ({result}[] y) {{ {nodes} }}", 21, **weights)
    return write(folder, graph)


STEP = np.float32(0.02)
WEIGHTS = {
    "s": STEP, "z": np.uint8(131), "t": np.float32(0.031), "u": np.uint8(77), "low": np.uint8(0),
    "k": codes("int8", 8, 8, 3, 3), "m": codes("int8", 16, 8), "n": codes("int8", 8, 16),
    "ws": scales(8),
    "wz": np.zeros(8, "int8"), "b": codes("int16", 8).astype("int32"), "bs": STEP * scales(8),
    "other": scales(8) / 70, "floats": noise(8), "rows": np.array([-1, 16]), "deep": scales(16),
    "zero": np.float32(0), "one": np.float32(1), "eight": np.float32(8),
}  # fmt: skip
START = """q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z)
    kernel = DequantizeLinear<axis = 0>(k, ws, wz) bias = DequantizeLinear<axis = 0>(b, bs)
    columns = DequantizeLinear<axis = 1>(m, ws, wz) lines = DequantizeLinear<axis = 0>(n, ws, wz)
    by_depth = DequantizeLinear<axis = 0>(m, deep)
    foreign = DequantizeLinear<axis = 0>(b, other) """
CONV = "c = Conv<pads = [1, 1, 1, 1]>(d, kernel, bias) "
END, LOW = " y = QuantizeLinear(r, t, u)", " y = QuantizeLinear(r, t, low)"
SAME = " y = QuantizeLinear(r, s, z)"
BYTES = "convolve_bytes"
# The nodes, an op that must run, and ops that must not.
LAYERS = [
    (CONV + "r = Identity(c)" + END, BYTES, "conv"),
    (CONV + "r = Relu(c)" + LOW, BYTES, "conv relu"),
    (CONV + "r = Relu(c)" + END, "relu", "conv"),
    (CONV + "r = Clip(c, zero, eight)" + LOW, BYTES, "conv clip"),
    (CONV + "r = Clip(c, zero, one)" + LOW, "clip", "conv"),
    (CONV + "a = Add(c, d) r = Relu(a)" + END, BYTES, "conv"),
    (CONV + "r = Sigmoid(c)" + END, BYTES, "conv"),
    ("r = Conv<strides = [2, 2]>(d, kernel, floats)" + END, BYTES, "conv"),
    ("r = Conv(d, kernel, foreign)" + END, BYTES, "conv"),
    ("r = Conv(x, kernel, bias)" + END, "conv", BYTES),
    ("p = MatMul(d, columns) r = Add(p, bias)" + END, BYTES, "matmul"),
    ("f = Reshape(d, rows) r = Gemm<transB = 1>(f, lines, bias)" + END, BYTES, "matmul"),
    ("w = Transpose(lines) r = MatMul(d, w)" + END, BYTES, "matmul"),
    ("w = Transpose<perm = [0, 1, 3, 2]>(d) r = MatMul(d, w)" + END, "integer_matmul", "matmul"),
    ("r = MatMul(d, by_depth)" + END, "matmul", BYTES),
    ("f = Transpose(d) r = Reshape(f, rows)" + SAME, "quantize", "dequantize"),
    ("r = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(d)" + SAME, "max_pool", "dequantize"),
    ("r = Concat<axis = 1>(d, x)" + SAME, "quantize", "dequantize"),
    ("r = Identity(d)" + END, "quantize", ""),
]


@pytest.mark.parametrize(("nodes", "runs", "gone"), LAYERS)
def test_pairs_become_ops_on_codes(nodes, runs, gone, tmp_path):
    x = noise(2, 8, 5, 16)
    path = model(tmp_path, START + nodes, x, "uint8", **WEIGHTS)
    result, words = served(path, x)
    assert runs in words
    assert not words & set(gone.split())
    errors = abs(result.astype("int32") - in_onnxruntime(path, x))
    assert errors.max() <= 1
    assert errors.mean() < 0.01


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int4", "uint4"])
@pytest.mark.parametrize(
    ("axis", "block", "each"),
    [(1, 0, []), (1, 0, [50]), (0, 0, [70]), (0, 32, [3, 50]), (1, 16, [70, 4]), (0, 7, [10, 50])],
)
@pytest.mark.parametrize("use", ["MatMul(x, w)", "Gather(w, x)"])
def test_weights_alone_are_quantised(dtype, axis, block, each, use, tmp_path):
    x = noise(3, 70) if "MatMul" in use else np.array([[0, 69], [-1, 5]])
    nodes = f"w = DequantizeLinear<axis = {axis}, block_size = {block}>(q, s, z) y = {use}"
    path = model(tmp_path, nodes, x, q=codes(dtype, 70, 50), s=scales(*each), z=codes(dtype, *each))
    expected = in_onnxruntime(path, x)
    assert_close(served(path, x)[0], expected)
    assert static.load_inference_model(path)[0].all_parameters() == []

    paddle.onnx.export(path, tmp_path / "again.onnx")
    assert_close(in_onnxruntime(tmp_path / "again.onnx", x), expected)
    again = onnx.load(tmp_path / "again.onnx").graph
    assert max(len(tensor.raw_data) for tensor in again.initializer) < 2 * 70 * 50
    if "4" in dtype and block == 32 and "MatMul" in use:
        assert [node.op_type for node in again.node] == ["MatMulNBits"]


@pytest.mark.parametrize("op", ["MatMulInteger", "ConvInteger"])
def test_sums_of_the_largest_codes_do_not_saturate(op, tmp_path):
    is_conv = op == "ConvInteger"
    x = np.full([2, 512, 3, 3] if is_conv else [2, 4608], 255, "uint8")
    w = np.full([40, 512, 3, 3] if is_conv else [4608, 40], -128, "int8")
    result, _ = served(model(tmp_path, f"y = {op}(x, w)", x, "int32", w=w), x)
    assert result.ravel().tolist() == [255 * -128 * 4608] * 80


def test_a_dynamic_layer_has_onnxruntimes_bits_and_trains_only_its_bias(tmp_path):
    nodes = """q, s, z = DynamicQuantizeLinear(x) p = MatMulInteger(q, w, z)
        f = Cast<to = 1>(p) both = Mul(s, ws) r = Mul(f, both) y = Add(r, b)"""
    x = noise(5, 70)
    path = model(tmp_path, nodes, x, w=codes("int8", 70, 50) // 2, ws=scales(50), b=noise(50))
    np.testing.assert_array_equal(served(path, x)[0], in_onnxruntime(path, x))
    assert served(path, x[:0])[0].shape == (0, 50)
    assert [each.name for each in static.load_inference_model(path)[0].all_parameters()] == ["b"]


@pytest.mark.parametrize(
    ("nodes", "error", "words"),
    [
        ("y = Neg(nibbles)", NotImplementedError, "this op on int4"),
        ("y = DequantizeLinear(nibbles, s, bytes)", TypeError, "the type of its codes"),
        ("y = QuantizeLinear(x, three)", ValueError, r"have the shape \[4\], not \[3\]"),
        ("y = QuantizeLinear<block_size = -1>(x, s)", ValueError, "cannot have -1 elements"),
        ("y = QuantizeLinear<output_dtype = 2>(x, s, bytes)", TypeError, "zero point is int8"),
    ],
)
def test_bad_nodes_are_refused(nodes, error, words, tmp_path):
    weights = {"nibbles": codes("int4", 4), "bytes": codes("int8", 4), "three": scales(3)}
    with pytest.raises(error, match=words):
        static.load_inference_model(model(tmp_path, nodes, noise(2, 4), s=STEP, **weights))
