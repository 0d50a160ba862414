"""The tensor functions that Python composes from operators, and the mistakes that they report."""

import inspect

import numpy as np
import pytest

import oarlock as paddle
from oarlock import linalg, static
from operators.harness import Function, as_list, assert_close, ints

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 2, 3, 4))
M, V = X[0], X[0, 0]
A = M @ M.T + np.eye(3)
L = np.linalg.cholesky(A)
ODD = np.array([1.5, np.nan, np.inf, -np.inf, 0])
WHOLE = np.array([[1, -2], [15, 25]], "int32")


def row(name, expected, *arrays, **options):
    """`paddle.<name>(*arrays, **options)` is `expected`."""
    function = getattr(linalg if name.startswith("linalg.") else paddle, name.split(".")[-1])
    return pytest.param(lambda *xs: function(*xs, **options), arrays, expected, id=name)


def custom(name, build, expected, *arrays):
    return pytest.param(build, arrays, expected, id=name)


ROWS = [
    row("gather", X[:, [2, 0]], X, ints([2], [0]), axis=1),
    row("gather", X[1], X, np.array(1, "int32")),
    row("index_select", X[..., [3, 3]], X, ints(3, -1), axis=-1),
    custom(
        "gather_nd",
        lambda x, i: x.gather_nd(i.reshape([2, 2])),
        X[[1, 0], [2, 1]],
        X,
        ints(1, 2, 0, 1),
    ),
    row("index_sample", M[[[0], [1], [2]], [[1], [0], [3]]], M, ints([1], [0], [3])),
    row("take_along_axis", M[:1, [3, 0]], M, ints([3, 0]), axis=1, broadcast=False),
    row(
        "put_along_axis",
        np.array([[M[0, 1], M[0, 0]], [0, 0]]),
        np.zeros((2, 2)),
        ints([1, 0]),
        M,
        axis=1,
        broadcast=False,
    ),
    row("put_along_axis", ints(3, 9), ints(1, 9), ints(0, 0), ints(4, 6), axis=0, reduce="mean"),
    row("scatter", ints(3, 1), ints(1, 1), ints(0, 0), ints(2, 3)),
    row("scatter", ints(5, 1), ints(1, 1), ints(0, 0), ints(2, 3), overwrite=False),
    custom(
        "scatter_nd",
        lambda u: paddle.scatter_nd(paddle.to_tensor([[2], [2]]), u, [3]),
        ints(0, 0, 5),
        ints(2, 3),
    ),
    custom("index_fill", lambda x, i: x.index_fill(i, 1, 0), M * [1, 0, 1, 1], M, ints(1)),
    row("masked_fill", np.where(V > 0, -np.inf, X), X, V > 0, value=-np.inf),
    row("masked_select", np.stack([V, V]).ravel(), V, np.ones((2, 1), bool)),
    row("nonzero", list(np.nonzero(X > 0)), X > 0, as_tuple=True),
    row("where", list(np.nonzero(M > 0)), M > 0),
    row(
        "topk", [np.sort(M)[:, :2], np.argsort(M)[:, :2]], M, np.array([2], "int32"), largest=False
    ),
    row("topk", [np.array(2.0), np.array(0)], np.array(2.0), k=1),
    row("sort", -np.sort(-X, 1), X, axis=-2, descending=True),
    row("argmin", X.argmin().astype("int32"), X, dtype="int32"),
    row("bucketize", np.searchsorted(np.sort(V), X).astype("int32"), X, np.sort(V), out_int32=True),
    row("kthvalue", [np.sort(X, 1)[:, 1], np.argsort(X, 1)[:, 1]], X, k=2, axis=1),
    row("median", np.median(X, 1, keepdims=True), X, axis=1, keepdim=True),
    row("median", np.array(8, "float32"), WHOLE),
    row("median", np.array(np.nan), ODD),
    row("bincount", ints(0, 2, 0, 1, 0), ints(1, 3, 1), minlength=5),
    row("bincount", np.bincount([1, 3, 1, 0], V), ints(1, 3, 1, 0), V),
    row("cumsum", X.cumsum(), X),
    row("cumsum", WHOLE.cumsum(0, "int32"), WHOLE, axis=0, dtype="int32"),
    row("cumprod", np.array(2.0), np.array(2.0), dim=-1),
    row("prod", X.prod(keepdims=True), X, keepdim=True),
    row("diff", np.diff(X, 2, 1), X, n=2, axis=1),
    row("all", (X > -1).all(1), X > -1, axis=1),
    row("all", np.array(True), np.ones(0, bool)),
    row("any", (X > 1).any((0, 2), keepdims=True), X > 1, axis=[0, 2], keepdim=True),
    row("count_nonzero", np.array(4), ODD),
    row("std", X.std(ddof=1), X),
    row("var", X.var(0), X, axis=0, unbiased=False),
    row("var", np.array(np.nan), np.ones(1)),
    row("nanmean", np.array(1.5), ODD[:2]),
    row("isnan", np.isnan(ODD), ODD),
    row("isinf", np.isinf(ODD), ODD),
    row("isfinite", np.isfinite(ODD), ODD),
    row("isfinite", np.isfinite(WHOLE), WHOLE),
    row("nan_to_num", np.nan_to_num(ODD, posinf=9), ODD, posinf=9),
    row("isclose", np.isclose(ODD[:, None] + 1e-9, ODD), ODD[:, None] + 1e-9, ODD),
    row("allclose", np.array(True), ODD, ODD, equal_nan=True),
    row("equal_all", np.array(True), X, X),
    row("equal_all", np.array(False), X, X[:1]),
    row("equal_all", np.array(False), X, M),
    row("logical_xor", (X > 0) ^ (V > 0), X > 0, V > 0),
    custom("xor", lambda a, b: a ^ b, (X > 0) ^ (V > 0), X > 0, V > 0),
    row("lerp", X + V * (Y - X), X, Y, V),
    row("logit", np.log([1 / 9, 1, 9]), np.array([0, 0.5, 1]), eps=0.1),
    row(
        "logaddexp",
        np.array([1e3 + np.log(2), -np.inf, np.inf]),
        *[np.array([1e3, -np.inf, np.inf])] * 2,
    ),
    row("reciprocal", 1 / X, X),
    row("round", X.round(2), X, decimals=2),
    row("round", WHOLE.round(-1), WHOLE, decimals=-1),
    row("floor", WHOLE, WHOLE),
    row("numel", np.array(24), X),
    row("clone", X, X),
    row("moveaxis", np.moveaxis(X, [0, -1], [1, 0]), X, source=[0, -1], destination=[1, 0]),
    row("t", M.T, M),
    row("unflatten", X.reshape(2, 3, 2, 2), X, axis=-1, shape=[2, -1]),
    row("expand", np.broadcast_to(M, (2, 3, 4)), M, shape=[2, -1, 4]),
    row("expand_as", np.broadcast_to(V, X.shape), V, X),
    custom("tile", lambda v, n: v.tile([n, 3]), np.tile(V, [2, 3]), V, np.array(2)),
    row("roll", np.roll(M, 5, 1), M, np.array(5), axis=1),
    row("repeat_interleave", M.repeat(2), M, repeats=2),
    row("chunk", np.split(X, 2, 2), X, chunks=2, axis=2),
    row("unstack", list(X.swapaxes(0, 1)), X, axis=1, num=3),
    custom("unbind", lambda x: x.reshape([3, 4]).unbind(), list(M), M),
    row("meshgrid", list(np.meshgrid(V, M[:, 0], indexing="ij")), V, M[:, 0]),
    row("meshgrid", list(np.meshgrid(V, M[:, 0])), V, M[:, 0], indexing="xy"),
    row(
        "strided_slice",
        X[:, 2:0:-1, ::3],
        X,
        axes=[1, 2],
        starts=[2, 0],
        ends=[0, 9],
        strides=[-1, 3],
    ),
    row("mm", M @ M.T, M, M.T),
    row("mv", M @ V, M, V),
    row("addmm", 2 * A + 3 * M @ M.T, A, M, M.T, beta=2, alpha=3),
    row("dot", (WHOLE * WHOLE).sum(1, "int32"), WHOLE, WHOLE),
    row("outer", np.outer(M, V), M, V),
    row("inner", np.inner(X, M), X, M),
    row("tensordot", np.tensordot(X, M), X, M),
    row("tensordot", np.tensordot(X, Y.T, [[0, 2], [2, 0]]), X, Y.T, axes=[[0, 2], [2, 0]]),
    custom(
        "cross",
        lambda a, b: a.reshape([3, 4]).cross(b.reshape([3, 4])),
        np.cross(M, Y[0], axis=0),
        M,
        Y[0],
    ),
    row("trace", np.trace(X, 1, 1, 2), X, offset=1, axis1=1, axis2=2),
    row("diag", np.diag(M, -1), M, offset=-1),
    row("diag", np.diag(V, -2), V, offset=-2),
    row("diag", ints([9, 1, 9], [9, 9, 2], [9, 9, 9]), ints(1, 2), offset=1, padding_value=9),
    row("eye", np.eye(2, 3, dtype="float32"), np.array(2), num_columns=3),
    row("linspace", np.linspace(0.1, 7, 6), np.array(0.1), stop=7, num=6, dtype="float64"),
    row("linspace", ints(0, 3, 6, 10), np.array(0), np.array(10), np.array(4), dtype="int64"),
    row("linspace", np.array([2], "float32"), np.array(2), stop=5, num=1),
    row("inverse", np.linalg.inv(A), A),
    row("linalg.solve", M.T @ np.linalg.inv(L), L, M.T, left=False),
    row(
        "linalg.solve",
        np.stack([np.linalg.solve(a, M[:, 0]) for a in (A, L)]),
        np.stack([A, L]),
        M[:, [0, 0]].T,
    ),
    row("linalg.cholesky", L.T, np.triu(A), upper=True),
    row("linalg.cholesky_solve", np.linalg.solve(A, M), M, L),
    row("linalg.cholesky_solve", np.linalg.solve(A, M), M, L.T, upper=True),
    row("norm", np.linalg.norm(X), X),
    row("norm", np.abs(M).sum(), M, p=1),
    row("norm", np.array(4.0), ODD, p=0),
    *(
        row("norm", np.linalg.norm(X, p, (2, 1), True), X, p=p, axis=[2, 1], keepdim=True)
        for p in ("fro", 1, -np.inf)
    ),
]


@pytest.mark.parametrize(("build", "arrays", "expected"), ROWS)
def test_a_function(build, arrays, expected):
    for known in (True, False):
        found = Function(build, arrays, known=known)(*arrays)
        for value, wanted in zip(found, as_list(expected), strict=True):
            assert_close(value, wanted, known)


def test_each_method_calls_the_function_of_its_name():
    called = {
        name: inspect.unwrap(member)
        for name, member in vars(static.Variable).items()
        if inspect.isfunction(member) and not name.startswith("_") and not name.endswith("_")
    }
    called = {name: each for name, each in called.items() if "method" not in each.__module__}
    assert called.pop("astype") is inspect.unwrap(paddle.cast)
    called.pop("dim")
    assert len(called) > 100
    functions = vars(paddle.linalg) | vars(paddle)
    assert called == {name: inspect.unwrap(functions[name]) for name in called}


MISTAKES = [
    (IndexError, "too many", lambda x, i: x[i, i, i]),
    (TypeError, "index: .*integers.*'x'", lambda x, i: x[x]),
    (ValueError, "index: .*broadcast", lambda x, i: x[i, [0, 1, 2]]),
    (ValueError, "index: .*differ in length", lambda x, i: x[[[0], [0, 1]]]),
    (ValueError, "index_put: .*broadcast", lambda x, i: x.__setitem__(i, x)),
    (TypeError, "gather: .*integers", lambda x, i: x.gather(i > 0)),
    (ValueError, "gather: axis 2", lambda x, i: x.gather(i, 2)),
    (ValueError, "gather: .*vector", lambda x, i: x.gather(i[None])),
    (TypeError, "masked_select: .*bool", lambda x, i: x.masked_select(i)),
    (ValueError, "take_along_axis: .*rank", lambda x, i: x.take_along_axis(i, 0)),
    (ValueError, "longer", lambda x, i: x[:1].take_along_axis(i[:, None], 1, False)),
    (ValueError, "reduce must be", lambda x, i: x.put_along_axis(i[:, None], 0, 0, "sum")),
    (ValueError, "topk: .*4 of 3", lambda x, i: x.topk(4)),
    (ValueError, "topk: .*-1", lambda x, i: x.topk(-1)),
    (ValueError, "tile: .*-2", lambda x, i: x.tile([-2])),
    (ValueError, "a count for each", lambda x, i: x.repeat_interleave(i, 0)),
    (ValueError, "roll: .*one shift", lambda x, i: x.roll(1, [0, 1])),
    (ValueError, "moveaxis", lambda x, i: x.moveaxis([0, 0], [0, 1])),
    (ValueError, "unstack", lambda x, i: x.unstack(num=2)),
    (ValueError, "tril: .*matrices", lambda x, i: i.tril()),
    (ValueError, "diagonal: .*differ", lambda x, i: x.diagonal(0, 1, -1)),
    (ValueError, "dot: ", lambda x, i: x.dot(x[:1])),
    (TypeError, "var: .*'i'", lambda x, i: i.var()),
    (ValueError, "einsum: .*one term for each", lambda x, i: paddle.einsum("ij,jk", x)),
    (ValueError, "einsum: .*'ijk' does not fit", lambda x, i: paddle.einsum("ijk", x)),
    (ValueError, "einsum: .*'...ijk' does not fit", lambda x, i: paddle.einsum("...ijk", x)),
    (ValueError, "einsum: .*sizes of 'j'", lambda x, i: paddle.einsum("ij,jk", x, x)),
    (ValueError, "einsum: .*sizes of 'i'", lambda x, i: paddle.einsum("ii", x)),
    (ValueError, "einsum: .*'k' is in no operand", lambda x, i: paddle.einsum("ij->k", x)),
    (ValueError, "einsum: .*twice", lambda x, i: paddle.einsum("ij->ii", x)),
    (ValueError, "einsum: .*only letters", lambda x, i: paddle.einsum("i..", x)),
    (ValueError, "solve: .*square", lambda x, i: linalg.solve(x, x)),
    (ValueError, "solve: .*right side", lambda x, i: linalg.solve(x[:3], x)),
    (ValueError, "cholesky: .*square", lambda x, i: x.cholesky()),
    (ValueError, "randint: low", lambda x, i: paddle.randint(3, 3)),
    (ValueError, "randint: int32", lambda x, i: paddle.randint(2**40, dtype="int32")),
    (ValueError, "multinomial: .*4 of 3", lambda x, i: x.multinomial(4)),
]


@pytest.mark.parametrize(("kind", "pattern", "mistake"), MISTAKES, ids=[m[1] for m in MISTAKES])
def test_a_mistake_is_reported_with_its_line(kind, pattern, mistake):
    with static.program_guard(static.Program()), pytest.raises(kind, match=pattern) as caught:
        mistake(static.data("x", [4, 3]), static.data("i", [2], "int64"))
    assert f"test_tensor_functions.py:{mistake.__code__.co_firstlineno}:" in str(caught.value)
