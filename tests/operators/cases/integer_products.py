"""Exact products of bytes."""

import functools
import itertools

import numpy as np

from operators.harness import Case, op

RNG = np.random.default_rng(0)


def codes(dtype, *shape, rng=RNG):
    limits = np.iinfo(dtype)
    return np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))


def integer_matmul(a, b, a_zero, b_zero):
    return np.asarray((a.astype("int64") - a_zero) @ (b.astype("int64") - b_zero), "int32")


def integer_conv(
    x, w, x_zero, w_zero, strides=(1, 1), dilations=(1, 1), padding=(0,) * 4, groups=1
):
    x = np.pad(x.astype("float64") - x_zero, [(0, 0), padding[:2], padding[2:], (0, 0)])
    w = w.astype("float64") - w_zero.reshape(-1, 1, 1, 1)
    span = [(size - 1) * step + 1 for size, step in zip(w.shape[2:], dilations, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, span, (1, 2))
    windows = windows[:, :: strides[0], :: strides[1], :, :: dilations[0], :: dilations[1]]
    parts = zip(np.split(windows, groups, 3), np.split(w, groups), strict=True)
    sums = [np.tensordot(pixels, filters, [(3, 4, 5), (1, 2, 3)]) for pixels, filters in parts]
    return np.concatenate(sums, -1).astype("int32")


def operands(*shapes):
    """With each pair of signs."""
    return [
        [codes(signs[i % 2], *shape) for i, shape in enumerate(shapes)]
        for signs in itertools.product(["uint8", "int8"], repeat=2)
    ]


def case(name, numpy, inputs, label="", **attrs):
    build, numpy = op(name, **attrs), functools.partial(numpy, **attrs)
    return Case(name, build, numpy, inputs, ["float32"], gradient=False, edges=False, label=label)


CASES = [
    case(
        "integer_matmul",
        integer_matmul,
        [
            *operands((7, 13), (13, 19), (), (19,)),
            operands((2, 3, 5), (5, 4), (2, 3, 1), ())[0],
            operands((2, 1, 3, 5), (3, 5, 4), (), (4,))[1],
            operands((5,), (2, 5, 4), (), ())[2],
            operands((3, 5), (5,), (), ())[3],
        ],
    ),
    case(
        "integer_conv",
        integer_conv,
        operands((2, 6, 5, 3), (5, 3, 3, 2), (), (5,)),
        strides=[2, 1],
        padding=[1, 0, 2, 1],
    ),
    case(
        "integer_conv",
        integer_conv,
        [
            operands((1, 6, 7, 4), (4, 1, 3, 3), (), (4,))[1],
            operands((1, 6, 7, 8), (12, 2, 2, 3), (), ())[2],
        ],
        "groups",
        dilations=[1, 2],
        padding=[1, 1, 1, 1],
        groups=4,
    ),
]
