"""Arithmetic, comparisons, reductions and products."""

import functools

import numpy as np

import oarlock as paddle
from oarlock._graph import build as _build
from operators.harness import ANY, FLOATS, NUMBERS, Case, op

# Sizes on both sides of one and two vectors, and one that is shared among threads.
ONE = [[shape] for shape in [(3, 17), (), (2, 0, 3), (1,), (7,), (16,), (2, 3, 33), (130, 65)]]
TWO = [
    [(3, 17), (3, 17)],
    [(), ()],
    [(31,), ()],
    [(), (2, 9)],
    [(0, 2), (1, 2)],
    [(5, 1), (33,)],
    [(2, 1, 15), (3, 1)],
    [(2, 3, 4, 5), (3, 1, 5)],
    [(130, 65), (65,)],
]
POSITIVE = (0.2, 3)


def unary(name, build, numpy, dtypes=FLOATS, **options):
    return Case(name, build, numpy, ONE, dtypes, elementwise=True, **options)


def binary(name, build, numpy, dtypes=NUMBERS, **options):
    return Case(name, build, numpy, TWO, dtypes, elementwise=True, **options)


def cast(x, dtype):
    """NaN, and a float that is out of range, give the lowest int32 or int64."""
    if x.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
        wide = np.iinfo("int64" if dtype == "int64" else "int32")
        x = np.where(np.abs(x) < -float(wide.min), x, wide.min).astype(wide.dtype)
    return x.astype(dtype)


def integer_power(x, y):
    """A negative power rounds toward zero."""
    return np.where((y < 0) & (np.abs(x) != 1), 0, x ** np.where(y < 0, y % 2, y)).astype(x.dtype)


def keeping_zeros(function):
    return lambda gradient, x: np.where(gradient == 0, 0, function(gradient, x))


ELEMENTWISE = [
    binary("add", paddle.add, np.add),
    binary("subtract", paddle.subtract, np.subtract),
    binary("multiply", paddle.multiply, np.multiply),
    binary("divide", paddle.divide, np.divide, FLOATS, domain=POSITIVE),
    binary("masked_multiply", op("masked_multiply"), keeping_zeros(np.multiply), FLOATS),
    binary(
        "multiply_gradients",
        op("multiply_gradients"),
        lambda a, b: np.where((a == 0) | (b == 0), 0, a * b),
        FLOATS,
    ),
    binary("masked_divide", op("masked_divide"), keeping_zeros(np.divide), FLOATS, domain=POSITIVE),
    unary("flush_subnormals", op("flush_subnormals"), np.copy),
    binary("floor_divide", paddle.floor_divide, np.floor_divide, gradient=False),
    binary("remainder", paddle.remainder, np.remainder),
    binary("maximum", paddle.maximum, np.maximum),
    binary("minimum", paddle.minimum, np.minimum),
    binary("power", paddle.pow, np.power, FLOATS, domain=POSITIVE),
    binary("power", paddle.pow, integer_power, NUMBERS[2:], gradient=False, label="integers"),
    binary("equal", paddle.equal, np.equal, ANY, gradient=False),
    binary("not_equal", paddle.not_equal, np.not_equal, ANY, gradient=False),
    binary("less", paddle.less_than, np.less, ANY, gradient=False),
    binary("less", paddle.greater_than, np.greater, gradient=False, label="swapped"),
    binary("less_equal", paddle.less_equal, np.less_equal, ANY, gradient=False),
    binary("less_equal", paddle.greater_equal, np.greater_equal, gradient=False, label="swapped"),
    binary("logical_and", paddle.logical_and, np.logical_and, ["bool"], gradient=False),
    binary("logical_or", paddle.logical_or, np.logical_or, ["bool"], gradient=False),
    unary("logical_not", paddle.logical_not, np.logical_not, ["bool"], gradient=False),
    binary("bitwise_and", op("bitwise_and"), np.bitwise_and, NUMBERS[2:], gradient=False),
    binary("bitwise_or", op("bitwise_or"), np.bitwise_or, NUMBERS[2:], gradient=False),
    binary("bitwise_xor", op("bitwise_xor"), np.bitwise_xor, NUMBERS[2:], gradient=False),
    binary("shift_left", op("shift_left"), np.left_shift, NUMBERS[2:], gradient=False),
    binary("shift_right", op("shift_right"), np.right_shift, NUMBERS[2:], gradient=False),
    unary("negate", paddle.neg, np.negative, NUMBERS),
    unary("abs", paddle.abs, np.abs, NUMBERS),
    unary("exp", paddle.exp, np.exp),
    unary("log", paddle.log, np.log, domain=POSITIVE),
    unary("sqrt", paddle.sqrt, np.sqrt, domain=POSITIVE),
    unary("sin", paddle.sin, np.sin),
    unary("cos", paddle.cos, np.cos),
    unary("tanh", paddle.tanh, np.tanh),
    unary("sigmoid", paddle.sigmoid, lambda x: 1 / (1 + np.exp(-x))),
    unary("relu", paddle.nn.functional.relu, lambda x: np.maximum(x, 0)),
    unary("copy", op("copy"), np.copy, ANY),
    *(
        unary("pow", lambda x, e=e: x**e, lambda x, e=e: x**e, NUMBERS, label=str(e))
        for e in (0, 1, 2, 3, 4)
    ),
    *(
        unary("pow", lambda x, e=e: x**e, numpy, domain=POSITIVE, label=str(e))
        for e, numpy in [
            (0.5, np.sqrt),
            (-0.5, lambda x: 1 / np.sqrt(x)),
            (-1, np.reciprocal),
            (1.75, lambda x: x**1.75),
        ]
    ),
    unary("cast", lambda x: x.cast("float64"), lambda x: cast(x, "float64"), ANY),
    *(
        unary(
            "cast",
            functools.partial(paddle.cast, dtype=dtype),
            functools.partial(cast, dtype=dtype),
            ANY,
            gradient=False,
            label=dtype,
        )
        for dtype in ("int32", "int64", "uint8", "bool")
    ),
    unary(
        "cast",
        lambda x: x.detach().cast("float32"),  # Too coarse for finite differences.
        lambda x: cast(x, "float32"),
        ANY,
        gradient=False,
        label="float32",
    ),
    unary(
        "narrow",
        lambda x: op("narrow")(x.detach()),  # Too coarse for finite differences.
        lambda x: x.astype("float16").astype("float32"),
        gradient=False,
    ),
    Case(
        "clip",
        paddle.clip,
        lambda x, low, high: np.minimum(np.maximum(x, low), high),
        [[(3, 17), (), ()], [(), (), ()], [(0, 2), (2,), ()], [(5, 33), (33,), (5, 1)]],
        NUMBERS,
        elementwise=True,
    ),
    Case(
        "where",
        paddle.where,
        np.where,
        [
            [np.arange(51).reshape(3, 17) % 3 == 0, (3, 17), (3, 17)],
            [np.array(True), (), ()],
            [np.array([[True], [False]]), (33,), ()],
            [np.arange(19) % 2 == 0, (), ()],
            [np.zeros((0, 1), bool), (3,), (1, 1)],
        ],
        ANY,
    ),
]


def logsumexp(x, axis=None, keepdims=False):
    top = np.max(x, axis, keepdims=True, initial=-np.inf)
    shift = np.where(np.isfinite(top), top, 0)
    kept = np.log(np.sum(np.exp(x - shift), axis, keepdims=True)) + shift
    return kept if keepdims else np.squeeze(kept, axis)


def total(x, axis, keepdims):
    return np.sum(x, axis, x.dtype if x.dtype.kind == "f" else "int64", keepdims=keepdims)


def mean(x, axis, keepdims):
    return total(x, axis, keepdims) / total(np.ones_like(x), axis, keepdims)


BLOCKS = [[(3, 5, 37)], [(1, 1, 1)], [(2, 67, 3)], [(4, 1, 16)]]
EMPTY = [[(0, 2, 3)], [(2, 0, 3)]]


def reductions(name, numpy, dtypes, empty=()):
    build = getattr(paddle, name)
    for axis, keep, more in [(None, False, [[()], [(33,)]]), (-1, True, []), ((0, 2), False, [])]:
        yield Case(
            name,
            functools.partial(build, axis=axis, keepdim=keep),
            functools.partial(numpy, axis=axis, keepdims=keep),
            [*BLOCKS, *more, *empty],
            dtypes,
            label=str(axis),
        )


def folds(name, numpy):
    for begin, end in [(2, 3), (0, 2)]:
        yield Case(
            name,
            op(name, begin=begin, end=end),
            functools.partial(numpy, axis=tuple(range(begin, end)), keepdims=True),
            BLOCKS,
            NUMBERS,
            label=f"{begin}-{end}",
        )


REDUCTIONS = [
    *reductions("sum", total, ANY, EMPTY),
    *reductions("mean", mean, FLOATS),
    *reductions("max", np.max, NUMBERS),
    *reductions("min", np.min, NUMBERS),
    *reductions("logsumexp", logsumexp, FLOATS),
    *folds("reduce_sum", lambda x, **options: np.sum(x, dtype=x.dtype, **options)),
    *folds("reduce_max", np.max),
    *folds("reduce_min", np.min),
    Case("argmax", paddle.argmax, np.argmax, [*BLOCKS, [()]], ANY, gradient=False),
    Case(
        "argmax",
        lambda x: x.argmax(1),
        lambda x: x.argmax(1),
        [*BLOCKS, [(0, 2, 3)]],
        NUMBERS,
        gradient=False,
        label="axis",
    ),
    Case(
        "sum_to",
        lambda x, like: _build.call("sum_to", x, paddle.shape(like)),
        lambda x, like: x.sum((0, 2))[:, None] if like.ndim else x.sum(),
        [[(3, 5, 17), (5, 1)], [(4, 3), ()], [(0, 2, 3), (2, 1)], [(), ()]],
    ),
]

MATRICES = [[(7, 19), (19, 33)], [(1, 1), (1, 1)], [(2, 0), (0, 3)], [(0, 2), (2, 3)]]
PRODUCTS = [
    Case("product", op("product"), np.matmul, [*MATRICES, [(2, 3, 5, 4), (2, 3, 4, 17)]]),
    *(
        Case("masked_product", op("masked_product", gradient=i), np.matmul, MATRICES, label=str(i))
        for i in (0, 1, 2)
    ),
    Case(
        "matmul",
        paddle.matmul,
        np.matmul,
        [
            *MATRICES,
            [(5,), (5,)],
            [(5,), (2, 5, 3)],
            [(2, 3, 5), (5,)],
            [(2, 3, 5), (5, 17)],
            [(3, 5), (2, 5, 4)],
            [(2, 1, 3, 5), (4, 5, 2)],
            [(0, 3, 5), (1, 5, 2)],
        ],
    ),
    Case(
        "matmul",
        lambda a, b: paddle.matmul(a, b, True, True),
        lambda a, b: a.swapaxes(-1, -2) @ b.swapaxes(-1, -2),
        [[(19, 7), (33, 19)], [(2, 5, 3), (4, 5)], [(2, 5, 3), (2, 4, 5)]],
        label="transposed",
    ),
    Case(
        "matmul",
        paddle.matmul,
        np.matmul,
        [[(3, 5), (5, 17)], [(2, 3, 5), (5,)], [(2, 3, 0), (2, 0, 4)]],
        ["int32", "int64", "uint8"],
        gradient=False,
        label="integers",
    ),
]

CASES = ELEMENTWISE + REDUCTIONS + PRODUCTS
