"""What scripts for Paddle take for granted: other paths to names, and lenient feeds and fetches."""

import importlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oarlock as paddle
from oarlock import nn, static

X = np.arange(6, dtype="float32").reshape(2, 3)


def run(fetch_list, program=None, **feed):
    return static.Executor().run(program, feed, fetch_list)


def test_other_paths_reach_the_same_names():
    from oarlock.tensor.manipulation import concat

    from oarlock.framework import ParamAttr

    assert (ParamAttr, concat) == (paddle.ParamAttr, paddle.concat)
    assert importlib.import_module("oarlock.tensor.math").add_ is paddle.add_
    assert paddle.tensor.creation.to_tensor is paddle.to_tensor
    assert_array_equal(run(paddle.tensor(X))[0], X)
    with pytest.raises(AttributeError, match="Did you mean 'unique'"):
        paddle.tensor.search.uniq  # noqa: B018


def test_questions_about_types(values):
    limits = paddle.finfo(paddle.float32)
    assert (limits.max, limits.eps, limits.bits) == ((2 - 2**-23) * 2.0**127, 2**-23, 32)
    assert (paddle.iinfo("int32").min, paddle.iinfo(paddle.uint8).max) == (-(2**31), 255)
    x = paddle.to_tensor(X)
    assert isinstance(x.dtype, paddle.dtype) and isinstance(paddle.long, paddle.dtype)
    assert not isinstance("x", paddle.dtype)
    assert x.is_floating_point() and paddle.is_integer(x.long()) and not paddle.is_complex(x)
    assert (paddle.rank(x), x.element_size(), x.to("int32").dtype) == (2, 4, "int32")
    assert paddle.broadcast_shape([-1, 1, 3, -1], [5, -1, 1]) == [-1, 5, 3, -1]


def test_questions_about_the_build():
    assert not (paddle.is_compiled_with_xpu() or paddle.device.is_compiled_with_rocm())
    assert (paddle.get_cudnn_version() is not None) == paddle.is_compiled_with_cuda()
    version = paddle.version
    assert f"{version.major}.{version.minor}.{version.patch}" == paddle.__version__


def test_print_options(values):
    with np.printoptions():
        paddle.set_printoptions(precision=2)
        assert str(paddle.to_tensor([paddle.pi])) == "[3.14]"


def test_random_values_like_a_tensor():
    x = static.data("x", [-1, 50], "float64")
    found = run(
        [paddle.rand_like(x), paddle.randn_like(x), paddle.randint_like(x, 2, 5)],
        x=np.zeros((200, 50)),
    )
    assert {(each.shape, each.dtype.name) for each in found} == {((200, 50), "float64")}
    assert_allclose([each.mean() for each in found], [0.5, 0, 3], atol=0.05)
    assert_allclose([each.var() for each in found], [1 / 12, 1, 2 / 3], 0.1)


def test_to_tensor_of_lists_that_hold_variables():
    x = static.data("x", [-1, 3])
    size = paddle.shape(x)[0]
    found = run([paddle.to_tensor([size, 7]), paddle.to_tensor([[size, 0.5], (1, 2)])], x=X)
    assert [each.tolist() for each in found] == [[2, 7], [[2, 0.5], [1, 2]]]
    assert [each.dtype for each in found] == ["int64", "float32"]


def test_an_input_is_declared_again():
    first = static.data("x", [-1, 3]) + 1
    second = static.data("x", [None, 3]) + 2
    assert_array_equal(run([first, second], x=X), [X + 1, X + 2])
    third = static.data("x", [2], "int64") + 3
    assert run(third, x=[1, 2])[0].tolist() == [4, 5]
    with pytest.raises(ValueError, match="x@replaced"):
        run(first, x=[1, 2])


def test_an_input_that_trains_cannot_change_its_shape():
    paddle.optimizer.SGD(0.1).minimize(nn.Linear(3, 1)(static.data("x", [-1, 3])).mean())
    with pytest.raises(ValueError, match="build in a new Program"):
        static.data("x", [-1, 4])


def test_a_vector_is_fed_to_a_column():
    label, row = static.data("label", [-1, 1], "int64"), static.data("row", [-1, 3])
    for fed in (np.array([4, 5]), [4, 5], [[4], [5]]):
        assert run(label + 1, label=fed)[0].tolist() == [[5], [6]]
    with pytest.raises(ValueError, match=r"must be float32\[-1, 3\]"):
        run(row + 1, row=X[0])


def test_gradients_are_fetched_by_name_after_the_update_was_built():
    x, layer = static.data("x", [-1, 3]), nn.Linear(3, 1, bias_attr=False)
    x.stop_gradient = False
    h = layer(x)
    paddle.optimizer.SGD(0.01).minimize((h * h).sum())
    run([], static.default_startup_program())
    for program in (static.default_main_program().clone(), None, None):
        weight = layer.weight.numpy()
        found = run(["x@GRAD", h.grad_name, layer.weight.grad_name], program, x=X)
        dh = 2 * X @ weight
        for got, wanted in zip(found, [dh @ weight.T, dh, X.T @ dh], strict=True):
            assert_allclose(got, wanted, 1e-5)
        assert_allclose(layer.weight.numpy(), weight - 0.01 * X.T @ dh, 1e-4)


def test_gradients_are_fetched_by_name_with_their_weights():
    x, fixed = static.data("x", [2, 3]), static.data("fixed", [2, 3])
    x.stop_gradient = False
    h, aside = x * fixed, x + 1
    static.gradients(h * 3, x, fixed)
    assert_array_equal(run(["x@GRAD", h.grad_name], x=X, fixed=X), [3 * X * X, 3 * X])
    with pytest.raises(ValueError, match="stop_gradient set"):
        run("fixed@GRAD", x=X, fixed=X)
    with pytest.raises(ValueError, match="depends on it"):
        run(aside.grad_name, x=X, fixed=X)


def test_numbers_and_other_integer_types_in_bitwise_operators():
    a, b = np.array([-7, 300], "int32"), np.array([5, 2**40])
    x, y = static.data("x", [2], "int32"), static.data("y", [2], "int64")
    found = run([x & 6, 1 | x, x ^ y], x=a, y=b)
    for got, wanted in zip(found, [a & 6, 1 | a, a ^ b], strict=True):
        assert_array_equal(got, wanted, strict=True)


def test_edges_where_the_plain_formula_fails(values):
    x = np.array([-np.inf, -np.inf, -2000, 1000, np.inf, 0])
    assert_allclose(paddle.logcumsumexp(x), np.logaddexp.accumulate(x))
    big = np.array([3e30, 3e-30, 0, np.inf], "float32")
    assert_allclose(paddle.hypot(big, big), np.hypot(big, big), 1e-6)
    assert paddle.quantile(x, [0, 1]).tolist() == [-np.inf, np.inf]
    assert np.isnan(paddle.nanquantile(np.full(3, np.nan), 0.5))
    assert paddle.unique(np.array([True, False, True])).tolist() == [False, True]
    assert paddle.isin(x, x[:0]).tolist() == [False] * 6


@pytest.mark.parametrize(
    ("kind", "pattern", "mistake"),
    [
        (TypeError, "bitwise_and: it takes integers", lambda x: x & x),
        (ValueError, "quantile: q must be", lambda x: x.quantile(2)),
        (ValueError, "unique: all sizes", lambda x: x.unique(axis=1)),
        (ValueError, "histogram: min", lambda x: x.histogram(3, 2, 1)),
        (ValueError, "cdist: .*one length", lambda x: x.cdist(x[:, :2])),
        (ValueError, "crop: .*outside", lambda x: paddle.crop(x, [1, 3], [0, 1])),
        (ValueError, "dsplit: .*rank", lambda x: x.dsplit(2)),
        (ValueError, "narrow: ", lambda x: x.narrow(1, 2, 2)),
        (ValueError, "broadcast_shape: ", lambda x: paddle.broadcast_shape([2], [3])),
        (NotImplementedError, "view: ", lambda x: x.view("int32")),
        (TypeError, "uint32", lambda x: x.to("uint32")),
    ],
)
def test_mistakes(kind, pattern, mistake):
    with pytest.raises(kind, match=pattern):
        mistake(static.data("x", [-1, 3]))
