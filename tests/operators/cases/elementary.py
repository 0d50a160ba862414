"""The error function, rounding, and the functions that are written with other elementary ones."""

import math

import numpy as np

import oarlock as paddle
from operators.harness import FLOATS, NUMBERS, Case

SHAPES = [[(3, 17)], [()], [(0, 2)]]


def erf(x):
    return np.vectorize(math.erf, [x.dtype])(x)


def unary(name, numpy=None, dtypes=FLOATS, **options):
    numpy = numpy or getattr(np, name)
    return Case(name, getattr(paddle, name), numpy, SHAPES, dtypes, elementwise=True, **options)


CASES = [
    unary("erf", erf),
    *(unary(name, gradient=False) for name in ("floor", "ceil", "trunc", "round")),
    unary("sign", dtypes=NUMBERS, gradient=False),
    *(unary(name) for name in ("expm1", "sinh", "cosh")),
    *(unary(name, domain=(0.2, 3)) for name in ("log1p", "log2", "log10")),
    unary("tan", domain=(-1.3, 1.3)),
    unary("atan", np.arctan),
    unary("asin", np.arcsin, domain=(-0.9, 0.9)),
    unary("acos", np.arccos, domain=(-0.9, 0.9)),
    unary("asinh", np.arcsinh),
    unary("acosh", np.arccosh, domain=(1.1, 4)),
    unary("atanh", np.arctanh, domain=(-0.9, 0.9)),
    Case("atan2", paddle.atan2, np.arctan2, [[(3, 17), (17,)], [(), ()]], elementwise=True),
]
