"""int8, int16, float16 and bfloat16 in exported files."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import inference, static
from operators.interchange.onnx.exporting.exported import Exported, native, predictor, save
from support import assert_same_bytes, noise, parameter

STORED = ["int8", "int16", "float16", "bfloat16"]


@pytest.mark.parametrize("dtype", STORED)
def test_moves_arithmetic_and_casts_give_the_same_bytes_in_onnxruntime(dtype, tmp_path):
    x, ids = static.data("x", [-1, 4], dtype), static.data("ids", [2], "int64")
    outputs = [
        *(x, x.T, x[1:], x[ids], x.flip(0), x.expand([2, -1, 4]), paddle.concat([x, x])),
        *(F.pad(x, [1, 0, 0, 2]), x.tile([2, 1]), paddle.scatter(x, ids, x[:2]), x.tril()),
        *(x * x, x.max(0), x.argmax(1), x < 3, paddle.where(x > 0, x, -x), x.sort()),
        *(x.astype(other) for other in ("bool", "int64", "float64", *STORED)),
        paddle.zeros_like(x),
    ]
    feed = {"x": (noise(3, 4) * 40).astype(dtype), "ids": np.array([2, 0])}
    served = predictor(save(tmp_path, [x, ids], outputs))
    assert_same_bytes(served.run(feed), native(outputs, **feed))


@pytest.mark.parametrize("dtype", STORED)
def test_a_weight_keeps_its_type_through_export_and_import(dtype, tmp_path):
    x = static.data("x", [-1, 30])
    w = static.create_global_var([30, 20], 0, dtype, name="w")
    w.set_value(value := (noise(30, 20) * 40).astype(dtype))
    exported = Exported(tmp_path, [x], [x @ w.astype("float32")])
    exported.check(x=noise(2, 30))
    (stored,) = (each for each in exported.model.graph.initializer if each.name == "w")
    assert stored.data_type == helper.np_dtype_to_tensor_dtype(value.dtype)
    assert stored.raw_data == value.tobytes()


def test_a_float16_program_has_float16_inputs_and_outputs(tmp_path):
    x = static.data("x", [-1, 3], "float16")
    y = F.softmax(x @ parameter(noise(3, 2), "float16"))
    native.startup()
    paddle.onnx.export(save(tmp_path, [x], [y]), path := tmp_path / "model.onnx")
    value = noise(4, 3, dtype="float16")
    session = onnxruntime.InferenceSession(path)
    (theirs,), (ours,) = session.run(None, {"x": value}), native([y], x=value)
    (again,) = inference.create_predictor(inference.Config(path)).run([value])
    assert (theirs.dtype, again.dtype) == ("float16", "float32")
    np.testing.assert_allclose([theirs, again], [ours, ours], 2e-3)
