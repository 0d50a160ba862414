"""Testing and comparing floats, and short formulas on them."""

from __future__ import annotations

import math

import numpy as np

from oarlock._graph import dtypes
from oarlock._graph.build import call, convert, promote, variable
from oarlock._graph.errors import fail
from oarlock._graph.variable import Operand, Variable
from oarlock._ops.math import clip, where

__all__ = [
    "allclose",
    "angle",
    "conj",
    "copysign",
    "deg2rad",
    "equal_all",
    "fmax",
    "fmin",
    "frac",
    "heaviside",
    "hypot",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "isneginf",
    "isposinf",
    "isreal",
    "ldexp",
    "lerp",
    "logaddexp",
    "logit",
    "nan_to_num",
    "rad2deg",
    "signbit",
    "sinc",
    "stanh",
]


def _float(function: str, x: Variable) -> Variable:
    return x if dtypes.is_float(variable(function, x).dtype) else convert(x, "float64")


def isnan(x: Variable, name: str | None = None) -> Variable:
    return variable("isnan", x) != x


def isinf(x: Variable, name: str | None = None) -> Variable:
    return _float("isinf", x).abs() == math.inf


def isfinite(x: Variable, name: str | None = None) -> Variable:
    return _float("isfinite", x).abs() < math.inf


def isclose(
    x: Variable,
    y: Variable,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
    name: str | None = None,
) -> Variable:
    """Whether `|x - y| <= atol + rtol |y|`. An infinity is close only to itself."""
    x, y = _float("isclose", x), _float("isclose", y)
    close = (x == y) | (((x - y).abs() <= y.abs() * rtol + atol) & isfinite(y))
    return close | (isnan(x) & isnan(y)) if equal_nan else close


def allclose(
    x: Variable,
    y: Variable,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
    name: str | None = None,
) -> Variable:
    return isclose(x, y, rtol, atol, equal_nan).all()


def equal_all(x: Variable, y: Variable, name: str | None = None) -> Variable:
    """Whether the shapes and all elements are the same."""
    if variable("equal_all", x).ndim != variable("equal_all", y).ndim:
        return promote(False, program_from=[x])[0]
    a, b = x.flatten(), y.flatten()
    same = a[: b.numel()] == b[: a.numel()]
    return same.all() & (call("shape", x) == call("shape", y)).all()


def nan_to_num(
    x: Variable,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
    name: str | None = None,
) -> Variable:
    """By default an infinity becomes the finite number nearest to it."""
    if not dtypes.is_float(variable("nan_to_num", x).dtype):
        return call("assign", x)
    largest = dtypes.finfo(x.dtype).max
    result = where(x == math.inf, largest if posinf is None else posinf, x)
    result = where(x == -math.inf, -largest if neginf is None else neginf, result)
    return where(isnan(x), nan, result)


def lerp(x: Variable, y: Variable, weight: Operand, name: str | None = None) -> Variable:
    """Interpolates from the nearer end, so that the weights 0 and 1 give `x` and `y` exactly."""
    x, y, weight = promote(variable("lerp", x), y, weight)
    return where(weight.abs() < 0.5, x + weight * (y - x), y - (1 - weight) * (y - x))


def logit(x: Variable, eps: float | None = None, name: str | None = None) -> Variable:
    p = clip(x, eps, 1 - eps) if eps else variable("logit", x)
    return (p / (1 - p)).log()


def logaddexp(x: Variable, y: Variable, name: str | None = None) -> Variable:
    """`log(exp(x) + exp(y))`, shifted by the maximum so that it cannot overflow.

    No gradient passes through the shift, so the gradient is smooth where `x` equals `y`.
    """
    top = variable("logaddexp", x).maximum(y).detach()
    shift = where(isfinite(top), top, 0)
    empty = top == -math.inf  # There, the derivative of the logarithm would give NaN.
    a, b = where(empty, 0, x - shift), where(empty, 0, y - shift)
    return where(empty, top, shift + (a.maximum(b).expm1() + a.minimum(b).exp()).log1p())


def isposinf(x: Variable, name: str | None = None) -> Variable:
    return _float("isposinf", x) == math.inf


def isneginf(x: Variable, name: str | None = None) -> Variable:
    return _float("isneginf", x) == -math.inf


def signbit(x: Variable, name: str | None = None) -> Variable:
    """Whether it is negative or -0. It is False for any NaN."""
    x = _float("signbit", x).detach()
    return (x < 0) | (1 / x < 0)


def copysign(x: Variable, y: Operand, name: str | None = None) -> Variable:
    x, y = promote(variable("copysign", x), y)
    return where(signbit(y), -x.abs(), x.abs())


def fmax(x: Variable, y: Variable, name: str | None = None) -> Variable:
    """The greater of the two, or the one that is not NaN. A tie gives the gradient to `x`."""
    return where((variable("fmax", x) >= y) | isnan(y), x, y)


def fmin(x: Variable, y: Variable, name: str | None = None) -> Variable:
    """The less of the two, or the one that is not NaN. A tie gives the gradient to `x`."""
    return where((variable("fmin", x) <= y) | isnan(y), x, y)


def heaviside(x: Variable, y: Variable, name: str | None = None) -> Variable:
    """0 where `x` is negative, `y` where it is 0, and 1 where it is positive."""
    return where(variable("heaviside", x) == 0, y, convert(x > 0, x.dtype))


def hypot(x: Variable, y: Variable, name: str | None = None) -> Variable:
    """`sqrt(x^2 + y^2)`, scaled so that the squares cannot overflow. At 0 its gradient is 0."""
    x, y = promote(variable("hypot", x), y, 1.0)[:2]
    top = x.abs().maximum(y.abs()).detach()
    is_usual = (top > 0) & isfinite(top)
    unit = where(is_usual, top, 1)
    a, b = where(is_usual, x, 1) / unit, where(is_usual, y, 1) / unit
    return where(is_usual, unit * (a * a + b * b).sqrt(), top)


def ldexp(x: Variable, y: Variable, name: str | None = None) -> Variable:
    is_double = "float64" in (variable("ldexp", x).dtype, variable("ldexp", y).dtype)
    dtype = "float64" if is_double else dtypes.get_default_dtype()
    return convert(x, dtype) * 2 ** convert(y, dtype)


def frac(x: Variable, name: str | None = None) -> Variable:
    return variable("frac", x) - x.detach().trunc()


def deg2rad(x: Variable, name: str | None = None) -> Variable:
    return variable("deg2rad", x) * (math.pi / 180)


def rad2deg(x: Variable, name: str | None = None) -> Variable:
    return variable("rad2deg", x) * (180 / math.pi)


def sinc(x: Variable, name: str | None = None) -> Variable:
    angle = where(variable("sinc", x) == 0, 1, x) * math.pi
    return where(x == 0, 1, angle.sin() / angle)


def stanh(
    x: Variable, scale_a: float = 0.67, scale_b: float = 1.7159, name: str | None = None
) -> Variable:
    return (variable("stanh", x) * scale_a).tanh() * scale_b


def isreal(x: Variable, name: str | None = None) -> Variable:
    """True everywhere, since no type is complex."""
    return call("ones_like", convert(variable("isreal", x), "bool"))


def conj(x: Variable, name: str | None = None) -> Variable:
    """A copy, since no type is complex."""
    return call("assign", x)


def angle(x: Variable, name: str | None = None) -> Variable:
    """Pi where `x` is negative, and else 0. NaN stays NaN."""
    if not dtypes.is_float(variable("angle", x).dtype):
        fail(TypeError, f"angle: it takes floats, not {x}")
    return where(x.isnan(), x, convert(x < 0, x.dtype) * np.pi)
