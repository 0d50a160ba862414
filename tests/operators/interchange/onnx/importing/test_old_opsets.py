"""Opsets before 7, which ONNX Runtime does not run: each node against its modern spelling."""

import re

import numpy as np
import pytest

from oarlock import static
from operators.interchange.onnx.importing.graphs import in_onnxruntime, parse, run, write
from support import assert_close, noise

WEIGHTS = {"c": abs(noise(3)), "rows": noise(2, 3), "w": noise(3, 3), "r": noise(1, 4, 4)}
WEIGHTS |= {"u": noise(1, 4, 4, seed=1), "last": [1], "ends": [2], "flat": [2, -1]}
WEIGHTS |= {"thrice": 3, "lengths": np.float32([1, 3]), "sections": [1, 3]}
LOOP = """y = Loop(thrice, "", x) <body = b (int64 i, bool go, float[2, 3, 4] s)
    => (bool more, float[2, 3, 4] t) { more = Identity(go) t = Add(s, x) }>"""
PAIRS = [
    (1, "y = Relu<consumed_inputs = [0]>(x)", "y = Relu(x)"),
    (1, "y = Concat(x, x)", "y = Concat<axis = 1>(x, x)"),
    (1, "y = Reshape<shape = [0, -1]>(x)", "y = Reshape(x, flat)"),
    (1, "z, y = Split<axis = 2>(x, lengths)", "z, y = Split<axis = 2>(x, sections)"),
    (1, LOOP, LOOP),
    (1, "y = Selu(x)", "y = Selu<alpha = 1.6732, gamma = 1.0507>(x)"),
    (1, "y = Clip<max = 0.0>(x)", "z = Sub(x, x) y = Min(x, z)"),
    (
        3,
        "y = RNN<output_sequence = 1, hidden_size = 4>(x, u, r)",
        "y = RNN<hidden_size = 4>(x, u, r)",
    ),
    *(
        (
            6,
            f"t = {op}<broadcast = 1, axis = {axis}>(x, {other}) y = Cast<to = 1>(t)",
            f"v = Unsqueeze({other}, {axes}) t = {op}(x, v) y = Cast<to = 1>(t)",
        )
        for op in ("Add", "Sub", "Mul", "Div", "Less", "Greater")
        for axis, other, axes in ((1, "c", "last"), (0, "rows", "ends"))
    ),
    (6, "y = PRelu(x, c)", "v = Unsqueeze(c, last) y = PRelu(x, v)"),
    (6, "y = Gemm<broadcast = 1>(rows, w, c)", "y = Gemm(rows, w, c)"),
    (6, "y = Dropout<is_test = 1>(x)", "y = Identity(x)"),
    (
        6,
        "y = BatchNormalization<is_test = 1>(x, c, c, c, c)",
        "y = BatchNormalization(x, c, c, c, c)",
    ),
]


def model(folder, nodes, opset):
    rank = 4 if "RNN" in nodes else 2 if re.search("Gemm|Reshape", nodes) else 3
    text = f"g (float[2, 3, 4] x) => (float[{', '.join('?' * rank)}] y) {{ {nodes} }}"
    return write(folder, parse(text, opset, **WEIGHTS))


def outputs(path, x):
    program, _, fetches = static.load_inference_model(path)
    return run(fetches, program, x=x)


@pytest.mark.parametrize(("opset", "old", "modern"), PAIRS)
def test_an_old_node_gives_what_its_successor_does(tmp_path, opset, old, modern):
    x = noise(2, 3, 4)
    expected = in_onnxruntime(model(tmp_path, modern, 18), {"x": x})
    assert_close(outputs(model(tmp_path, old, opset), x), expected)


def test_an_old_dropout_trains_by_default(tmp_path):
    (y,) = outputs(model(tmp_path, "y = Dropout(x)", 6), np.ones((2, 3, 4), "float32"))
    assert set(y.flat) == {0, 2}
