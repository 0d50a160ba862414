"""Promotion, Python's operators, indexing and the functions that only Python composes."""

import operator

import numpy as np
import pytest

import oarlock as paddle
from oarlock import static
from python.building import assert_same, value_of

BLOCK = np.arange(60, dtype="float32").reshape(3, 4, 5)


@pytest.mark.parametrize(
    ("dtype", "build", "expected"),
    [
        ("float32", lambda x: x + 1, "float32"),
        ("float32", lambda x: np.float64(2) * x, "float32"),
        ("float32", lambda x: x + x.astype("float64"), "float64"),
        ("float64", lambda x: x * 0.1, "float64"),
        ("int32", lambda x: x + 1, "int32"),
        ("int32", lambda x: x + True, "int32"),
        ("int32", lambda x: x.sum(), "int64"),
        ("int32", lambda x: x.sum(dtype="float64"), "float64"),
        ("int64", lambda x: x * 0.5, "float32"),
        ("int64", lambda x: x / x, "float32"),
        ("int64", lambda x: x**2, "int64"),
        ("int64", lambda x: 2**x, "int64"),
        ("int64", lambda x: x**0.5, "float32"),
        ("int64", paddle.exp, "float32"),
        ("int64", lambda x: x.clip(0.5, 1.5), "float32"),
        ("int64", lambda x: x.clip(max=1), "int64"),
        ("int64", lambda x: x.scale(1.5), "int64"),
        ("int64", lambda x: x < 0.5, "bool"),
        ("bool", lambda x: x * 2, "int64"),
        ("bool", lambda x: x * 2.0, "float32"),
        ("bool", lambda x: paddle.where(x, 1.0, 0), "float32"),
        ("bool", lambda x: ~x & x | True, "bool"),
    ],
)
def test_promotion(dtype, build, expected):
    y = build(static.data("x", [2], dtype))
    assert y.dtype == value_of(y, x=np.ones(2, dtype)).dtype == expected


def test_a_number_is_not_rounded_to_float32_beside_float64():
    assert value_of(static.data("x", [], "float64") * 0.1, x=1.0) == 0.1


@pytest.mark.parametrize(
    "name",
    ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "le", "gt", "ge", "eq", "ne"],
)
@pytest.mark.parametrize("other", [2, np.float32(2), np.array([4, 2, 1], "float32")], ids=repr)
def test_operators_from_either_side(name, other):
    apply, array = getattr(operator, name), np.array([1, 2, 4], "float32")
    x = static.data("x", [3])
    assert_same(value_of(apply(x, other), x=array), apply(array, other))
    assert_same(value_of(apply(other, x), x=array), apply(other, array))


@pytest.mark.parametrize("shape", [BLOCK.shape, [-1, -1, -1]], ids=str)
@pytest.mark.parametrize(
    "key",
    [
        *np.s_[1, -1, np.int64(2), ..., None, :, ::-1, 5:, -(10**30) : 10**30, (), :: 2**63 - 1],
        np.s_[1, 2, -5],
        np.s_[..., 0],
        np.s_[None, 1:, ..., None, ::2],
        np.s_[:, -1, 3:0:-2],
        np.s_[:-9:-1, 9::-3],
    ],
    ids=str,
)
def test_indexing(key, shape):
    assert_same(value_of(static.data("x", shape)[key], x=BLOCK), BLOCK[key])


def test_every_small_slice():
    x, array = static.data("x", [-1]), np.arange(4, dtype="float32")
    x.stop_gradient = False
    bounds = [None, -5, -4, -1, 0, 2, 4, 5]
    keys = [slice(a, b, step) for a in bounds for b in bounds for step in (1, 3, -1, -2)]
    parts = [x[key] for key in keys]
    (gradient,) = static.gradients(parts, x)
    *found, counts = static.Executor().run(feed={"x": array}, fetch_list=[*parts, gradient])
    assert [part.tolist() for part in found] == [array[key].tolist() for key in keys]
    assert counts.tolist() == [sum(i in array[key] for key in keys) for i in array]


@pytest.mark.parametrize("position", [0, 2, -1, -3])
def test_indexing_by_a_variable(position):
    x, i = static.data("x", [-1, 4, 5]), static.data("i", [], "int32")
    for build in (lambda x, i: x[i], lambda x, i: x[1, :, i], lambda x, i: x[i:, :i]):
        assert_same(value_of(build(x, i), x=BLOCK, i=position), build(BLOCK, position))


@pytest.mark.parametrize(
    ("build", "declared", "shape"),
    [
        (lambda x: x.reshape([0, -1]), (-1, 20), (3, 20)),
        (lambda x: x.reshape([-1, 0, 5, 1]), (-1, 4, 5, 1), (3, 4, 5, 1)),
        (lambda x: x.reshape([paddle.shape(x)[0] * 2, 10]), (-1, 10), (6, 10)),
        (lambda x: x.reshape(paddle.shape(x)[::-1]), (5, 4, -1), (5, 4, 3)),
        (lambda x: x.flatten(), (-1,), (60,)),
        (lambda x: x.flatten(1), (-1, 20), (3, 20)),
        (lambda x: x.squeeze(1), (-1, 4, 5), (3, 4, 5)),
        (lambda x: x[:, None].squeeze(), (-1, 4, 5), (3, 4, 5)),
        (lambda x: x.unsqueeze([0, -1, 1]), (1, 1, -1, 4, 5, 1), (1, 1, 3, 4, 5, 1)),
        (lambda x: x.broadcast_to([1, -1, -1, 5]), (1, -1, 4, 5), (1, 3, 4, 5)),
        (lambda x: paddle.slice(x, [1, 2], [0, -9], [9, 9]), (-1, 4, 5), (3, 4, 5)),
    ],
)
def test_shapes(build, declared, shape):
    y = build(static.data("x", [None, 4, 5]))
    assert y.shape == declared
    assert_same(value_of(y, x=BLOCK), BLOCK.reshape(shape))


@pytest.mark.parametrize(
    ("build", "expected", "dtype"),
    [
        (lambda: paddle.arange(3), [0, 1, 2], "int64"),
        (lambda: paddle.arange(5, 0, -2, "int32"), [5, 3, 1], "int32"),
        (lambda: paddle.arange(0, 1, 0.25), [0, 0.25, 0.5, 0.75], "float32"),
        (lambda: paddle.arange(3, 1), [], "int64"),
        (lambda: paddle.arange(1, paddle.to_tensor(6), 2), [1, 3, 5], "int64"),
        (lambda: paddle.full([2], 3), [3, 3], "float32"),
        (lambda: paddle.full([], True), True, "bool"),
        (lambda: paddle.full([1], paddle.to_tensor([2]), "float64"), [2], "float64"),
        (lambda: paddle.ones_like(paddle.arange(2)), [1, 1], "int64"),
        (lambda: paddle.zeros_like(paddle.arange(2), np.dtype("float32")), [0, 0], "float32"),
        (lambda: paddle.to_tensor([1.5]), [1.5], "float32"),
        (lambda: paddle.to_tensor(np.array([0.1])), [0.1], "float64"),
        (lambda: paddle.assign([1, 2]), [1, 2], "int64"),
        (lambda: paddle.increment(paddle.to_tensor([1]), 2), [3], "int64"),
        (lambda: paddle.add_n([paddle.ones([1])] * 3), [3], "float32"),
        (lambda: paddle.scale(paddle.ones([1]), 2, 3), [5], "float32"),
        (lambda: paddle.scale(paddle.ones([1]), 2, 3, False), [8], "float32"),
        (lambda: paddle.scale(paddle.to_tensor([1, 3]), 1.5, 1), [2, 5], "int64"),
        (lambda: paddle.to_tensor([-1]) ** (2**53 + 1), [-1], "int64"),
        (lambda: paddle.ones([2, 3]).sum(np.array(1)), [3, 3], "float32"),
        (lambda: paddle.rsqrt(paddle.full([1], 4)), [0.5], "float32"),
        (lambda: paddle.argmax(paddle.to_tensor(BLOCK), None, True, "int32"), [[[59]]], "int32"),
    ],
)
def test_creating_and_composing(build, expected, dtype):
    assert_same(value_of(build()), np.array(expected, dtype))


def test_the_default_type():
    paddle.set_default_dtype("float64")
    try:
        made = [paddle.ones([1]), paddle.rand([1]), static.data("x", [1]), paddle.arange(2) / 2]
    finally:
        paddle.set_default_dtype("float32")
    assert {x.dtype for x in made} == {"float64"}


def test_stop_gradient_and_no_grad_set():
    x, y, frozen = (static.data(name, []) for name in ("x", "y", "frozen"))
    x.stop_gradient = y.stop_gradient = False
    dx, dy, dfrozen = static.gradients(x * x.detach() * y * frozen, [x, y, frozen], no_grad_set={y})
    assert dy is None and dfrozen is None
    assert value_of(dx, x=2.0, y=3.0, frozen=5.0) == 30


def test_a_gradient_of_a_gradient():
    x = static.data("x", [-1], "float64")
    x.stop_gradient = False
    (slope,) = static.gradients((x[::-1] ** 3).sum(), x)
    assert value_of(static.gradients(slope, x)[0], x=[1, 2]).tolist() == [6, 12]
