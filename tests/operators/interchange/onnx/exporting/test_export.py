"""What an exported file holds, and when there is none."""

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import nn, static
from operators.interchange.onnx.exporting.exported import Exported, native, save
from support import noise, parameter


def sizes(value):
    return [size.dim_param or size.dim_value for size in value.type.tensor_type.shape.dim]


def test_names_and_dynamic_sizes(tmp_path):
    x = static.data("größe", [-1, -1, 3])
    unused = static.data("unused", [1], "bool")
    y = x @ parameter(noise(3, 2), name="weight")
    native.startup()
    exported = Exported(tmp_path, [x, unused], [y, x, y])
    graph = exported.model.graph
    assert [value.name for value in graph.input] == ["größe", "unused"]
    assert [value.name for value in graph.output] == [y.name, "größe_1", f"{y.name}_1"]
    assert sizes(graph.input[0]) == ["größe_dim0", "größe_dim1", 3]
    assert [tensor.name for tensor in graph.initializer] == ["weight"]
    for shape in [(2, 5), (1, 1), (0, 4)]:
        exported.check(größe=noise(*shape, 3), unused=np.array([True]))


def test_an_image_model_is_onnx_layers_and_nothing_else(tmp_path):
    x = static.data("x", [-1, 3, -1, -1])
    network = nn.Sequential(
        nn.Conv2D(3, 8, 3, stride=2, padding=1),
        nn.BatchNorm2D(8),
        nn.ReLU6(),
        nn.MaxPool2D(3, 2, ceil_mode=True),
        nn.Conv2D(8, 8, 3, padding="SAME", groups=8),
        nn.Hardswish(),
        nn.Upsample(scale_factor=2),
        nn.Conv2D(8, 4, 1),
        nn.PReLU(4),
        nn.Conv2DTranspose(4, 4, 2, stride=2),
        nn.AvgPool2D(2),
        nn.AdaptiveAvgPool2D(1),
    )
    y = network(x)
    native.startup()
    exported = Exported(tmp_path, [x], [y], static.default_main_program().clone(for_test=True))
    expected = "Conv BatchNormalization Clip MaxPool Conv HardSigmoid Mul Resize Conv PRelu "
    expected += "ConvTranspose AveragePool GlobalAveragePool"
    assert exported.node_types == expected.split()
    for shape in [(1, 3, 16, 16), (2, 3, 21, 10)]:
        exported.check(x=noise(*shape))


def test_channels_last_layers_transpose_only_at_the_ends(tmp_path):
    x = static.data("x", [-1, 8, 8, 3])
    order = {"data_format": "NHWC"}
    y = nn.MaxPool2D(2, **order)(nn.Conv2D(4, 4, 3, **order)(nn.Conv2D(3, 4, 3, **order)(x)))
    native.startup()
    exported = Exported(tmp_path, [x], [y])
    assert exported.node_types == ["Transpose", "Conv", "Conv", "MaxPool", "Transpose"]
    exported.check(x=noise(2, 8, 8, 3))


def test_a_broadcast_constant_is_not_written_out(tmp_path):
    x = static.data("x", [1000, 1000])
    exported = Exported(tmp_path, [x], [x + paddle.ones([1000, 1000])])
    assert exported.model.ByteSize() < 1000


def test_a_broadcast_to_nothing(tmp_path):
    x = static.data("x", [2, 1])
    Exported(tmp_path, [x], [-(x + 1).broadcast_to([2, 0])]).check(x=noise(2, 1))


@pytest.mark.parametrize("padding", [None, 0])
def test_an_id_out_of_range_is_an_error(padding, tmp_path):
    ids = static.data("ids", [-1], "int64")
    rows = F.embedding(ids, parameter(noise(4, 2)), padding)
    native.startup()
    exported = Exported(tmp_path, [ids], [rows])
    exported.check(ids=np.array([3, 0]))
    for bad in (-1, 4):
        with pytest.raises(InvalidArgument, match="index out of range"):
            exported(ids=np.array([0, bad]))


def test_one_error_names_every_op_that_cannot_be_expressed(tmp_path):
    x = static.data("x", [2, 2])
    factor = static.nn.cond(x.sum() > 0, lambda: paddle.linalg.cholesky(x), lambda: x)
    saved = save(tmp_path, [x], [factor, paddle.linalg.solve(x, x)])
    target = tmp_path / "model.onnx"
    target.write_text("before")
    with pytest.raises(NotImplementedError) as raised:
        paddle.onnx.export(saved, target)
    first, *details = str(raised.value).splitlines()
    assert first.endswith("cannot express these ops: cholesky, solve.")
    assert len(details) == 2 and all("test_export.py:" in line for line in details)
    assert target.read_text() == "before"


def test_state_that_outlives_a_run_is_refused(tmp_path):
    x = static.data("x", [])
    runs = static.create_global_var([], 0, "float32", name="runs")
    y = x + paddle.assign(runs + 1, runs)
    native.startup()
    with pytest.raises(NotImplementedError, match="assign: it changes 'runs'"):
        Exported(tmp_path, [x], [y])


def test_the_gradient_of_a_loop_is_refused(tmp_path):
    xs = static.data("xs", [-1, 2])
    xs.stop_gradient = False
    rnn = static.nn.StaticRNN()
    with rnn.step():
        rnn.step_output(paddle.tanh(rnn.step_input(xs)))
    with pytest.raises(NotImplementedError, match="these ops: recurrent_grad"):
        Exported(tmp_path, [xs], static.gradients([rnn().sum()], [xs]))


def test_bad_paths(tmp_path):
    x = static.data("x", [1])
    saved = save(tmp_path, [x], [-x])
    static.save(static.default_main_program(), str(tmp_path / "training"))
    with pytest.raises(FileNotFoundError, match="absent"):
        paddle.onnx.export(tmp_path / "absent", tmp_path / "model.onnx")
    with pytest.raises(ValueError, match="checkpoint"):
        paddle.onnx.export(tmp_path / "training.oarckpt", tmp_path / "model.onnx")
    with pytest.raises(ValueError, match="needs a file name"):
        paddle.onnx.export(saved, f"{tmp_path}/")
    assert not (tmp_path / "model.onnx").exists()
