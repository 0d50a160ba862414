"""The error function, rounding, and the functions that are written with other elementary ones."""

import math

import numpy as np

import oarlock as paddle
from operators import special
from operators.harness import FLOATS, NUMBERS, Case

SHAPES = [[(3, 17)], [()], [(0, 2)]]


def erf(x):
    return np.vectorize(math.erf, [x.dtype])(x)


def lgamma(x):
    # math.lgamma raises an error at a pole and where it overflows.
    is_infinite = (x == np.minimum(np.round(x), 0)) | (x.astype(float) > 2.55e305)
    finite = np.vectorize(math.lgamma, [x.dtype])(np.where(is_infinite, 1, x))
    return np.where(is_infinite, np.inf, finite)


def digamma(x):
    is_pole = (x < 0) & (x == np.round(x))
    return np.where(is_pole, np.nan, special.digamma(x.astype(np.longdouble))).astype(x.dtype)


def erfinv(x):
    return np.where(abs(x) == 1, x * np.inf, special.erfinv(x.astype(np.longdouble))).astype(
        x.dtype
    )


def unary(name, numpy=None, dtypes=FLOATS, **options):
    numpy = numpy or getattr(np, name)
    return Case(name, getattr(paddle, name), numpy, SHAPES, dtypes, elementwise=True, **options)


CASES = [
    unary("erf", erf),
    unary("erfinv", erfinv, domain=(-0.9, 0.9)),
    unary("lgamma", lgamma, domain=(0.2, 10)),
    unary("digamma", digamma, domain=(0.2, 10)),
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
