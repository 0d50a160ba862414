"""Other paths to names, the attributes of layers, and what Paddle cannot run on a CPU."""

import importlib
from operator import attrgetter

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import nn, static
from support import noise


@pytest.mark.parametrize(
    ("path", "member"),
    [
        ("layer", nn.Layer),
        ("layer.layers", nn.Layer),
        ("layer.conv", nn.Conv2D),
        ("layer.rnn", nn.LSTM),
        ("loss", nn.CrossEntropyLoss),
        ("functional.loss", F.log_loss),
    ],
)
def test_a_path(path, member):
    module = importlib.import_module(f"oarlock.nn.{path}")
    assert getattr(module, member.__name__) is member
    assert module is attrgetter(path)(nn)
    with pytest.raises(AttributeError, match="Oarlock does not have"):
        _ = module.Nothing


def test_settings_are_attributes(values):
    loss, x = nn.L1Loss(), np.float32([1, 3])
    assert (loss.reduction, nn.MaxPool2D(3, 2).stride, loss(x, 0 * x)) == ("mean", 2, 2)
    loss.reduction = "sum"
    assert loss(x, 0 * x) == 4


def test_a_dict_of_parameters():
    a, b = nn.Linear(2, 2).parameters()
    table = nn.ParameterDict({"a": a})
    table["b"] = b
    assert list(nn.Sequential(table).state_dict()) == ["0.a", "0.b"]
    del table["a"]
    assert (list(table), table["b"].name) == (["b"], b.name)


def test_rms_norm(values):
    x, layer = noise(2, 3, 4), nn.RMSNorm([3, 4], 0.1, nn.initializer.Constant(2))
    expected = 2 * x / np.sqrt((x * x).mean((1, 2), keepdims=True) + 0.1)
    np.testing.assert_allclose(layer(x), expected, 1e-5)


def test_an_array_is_overwritten_in_place(values):
    x = paddle.to_tensor([-1.0, 2.0])
    F.relu_(x)
    assert x.tolist() == [0, 2]


def test_points_far_outside_read_zeros(values):
    grid = np.float32([[[[np.inf, 0], [0, -1e30], [0, 0]]]])
    assert F.grid_sample(np.ones((1, 1, 2, 2), "float32"), grid).ravel().tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.interpolate(x, scale_factor=1.1, mode="bilinear"),
        lambda x: F.interpolate(x, scale_factor=[1.3, 0.7]),
        lambda x: F.unfold(x, 2, 2, 1),
        lambda x: F.pixel_unshuffle(x, 2),
        lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_mask=True), 2),
        lambda x: F.grid_sample(x, F.affine_grid(x[:, 0, :2, :3], paddle.shape(x))),
    ],
)
def test_images_of_unknown_size(function):
    for shape in (2, 3, 4, 6), (1, 3, 10, 12):
        with static.program_guard(static.Program()):
            results = [
                function(static.data("a", shape)),
                function(static.data("b", [-1, 3, -1, -1])),
            ]
            feed = dict.fromkeys("ab", noise(*shape))
            np.testing.assert_allclose(*static.Executor().run(feed=feed, fetch_list=results), 1e-5)


def test_functions_that_make_their_parameters():
    ids, x = static.data("ids", [-1, 1], "int64"), static.data("x", [-1, 2, 3, 3, 3])
    rows = static.nn.sparse_embedding(ids, [5, 3], padding_idx=0, param_attr="table")
    forms = static.nn.bilinear_tensor_product(rows, rows[:, :2], 4, param_attr="forms")
    sums = static.nn.conv3d(x, 1, 3, param_attr=nn.initializer.Constant(1), act="relu")
    executor, feed = static.Executor(), {"ids": np.array([[4], [0]]), "x": noise(2, 2, 3, 3, 3)}
    executor.run(static.default_startup_program())
    rows, forms, sums, table, w = executor.run(
        feed=feed, fetch_list=[rows, forms, sums, "table", "forms"]
    )
    np.testing.assert_array_equal(rows, [table[4], [0, 0, 0]])
    np.testing.assert_allclose(forms, np.einsum("ni,kij,nj->nk", rows, w, rows[:, :2]), atol=1e-6)
    np.testing.assert_allclose(sums.ravel(), feed["x"].reshape(2, -1).sum(1).clip(0), atol=1e-5)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: F.pixel_shuffle(x, 2), "number of channels, 3, cannot be divided by 4"),
        (lambda x: F.channel_shuffle(x, 0), "groups must be above 0"),
        (lambda x: F.unfold(x, 5), "larger than the padded image"),
        (lambda x: F.unfold(x, 2, 0), "strides must be"),
        (lambda x: F.fold(x[0], 4, 2), "has 9 patches"),
        (lambda x: F.grid_sample(x, x), "a last size of 2"),
        (lambda x: F.grid_sample(x, x[..., :2], "bicubic"), "'bilinear' or 'nearest'"),
        (lambda x: F.affine_grid(x[0], [3, 1, 2, 2]), "theta must have the shape"),
        (lambda x: F.max_unpool2d(x, x.astype("int64"), 2, output_size=[8, 20]), "output_size"),
        (lambda x: F.soft_margin_loss(x, x[..., :1]), "must have the same shape"),
        (lambda x: F.maxout(x, 2), "does not divide"),
    ],
)
def test_bad_arguments(function, message):
    with pytest.raises(ValueError, match=message):
        function(static.data("x", [-1, 3, 4, 4]))
