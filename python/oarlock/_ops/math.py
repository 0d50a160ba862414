"""Arithmetic, comparisons and logic, element by element. `name` is a hint, and has no effect."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Protocol, overload

import numpy as np
from numpy.typing import DTypeLike

from oarlock._graph import dtypes
from oarlock._graph.build import as_list, call, convert, integer, promote, variable
from oarlock._graph.errors import fail, unsupported
from oarlock._graph.variable import Operand, Variable

__all__ = [
    "abs",
    "acos",
    "acosh",
    "add",
    "add_n",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "cast",
    "ceil",
    "clip",
    "cos",
    "cosh",
    "digamma",
    "divide",
    "equal",
    "erf",
    "erfinv",
    "exp",
    "expm1",
    "floor",
    "floor_divide",
    "floor_mod",
    "greater_equal",
    "greater_than",
    "less_equal",
    "less_than",
    "lgamma",
    "log",
    "log1p",
    "log2",
    "log10",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "mod",
    "multiply",
    "neg",
    "not_equal",
    "pow",
    "reciprocal",
    "remainder",
    "round",
    "rsqrt",
    "scale",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "subtract",
    "tan",
    "tanh",
    "trunc",
    "where",
]


class _Unary(Protocol):
    def __call__(self, x: Variable, name: str | None = None) -> Variable: ...


class _Binary(Protocol):
    def __call__(self, x: Operand, y: Operand, name: str | None = None) -> Variable: ...


def _floating(function: str, x: Variable) -> Variable:
    """Casts an integer variable to the default float type."""
    is_integer = "int" in variable(function, x).dtype
    return convert(x, dtypes.get_default_dtype()) if is_integer else x


def _unary(op: str, *, floats: bool = True) -> _Unary:
    def function(x: Variable, name: str | None = None) -> Variable:
        return call(op, _floating(op, x) if floats else x)

    function.__name__ = function.__qualname__ = op
    return function


def _rounding(op: str) -> _Unary:
    def function(x: Variable, name: str | None = None) -> Variable:
        return call("assign" if "int" in variable(op, x).dtype else op, x)

    function.__name__ = function.__qualname__ = op
    return function


def _binary(op: str, *, swap: bool = False) -> _Binary:
    def function(x: Operand, y: Operand, name: str | None = None) -> Variable:
        return call(op, *(promote(y, x) if swap else promote(x, y)))

    function.__name__ = function.__qualname__ = op
    return function


neg = _unary("negate", floats=False)
abs = _unary("abs", floats=False)
exp = _unary("exp")
log = _unary("log")
sqrt = _unary("sqrt")
sin = _unary("sin")
cos = _unary("cos")
tanh = _unary("tanh")
sigmoid = _unary("sigmoid")
erf = _unary("erf")
erfinv = _unary("erfinv")
lgamma = _unary("lgamma")
digamma = _unary("digamma")
expm1 = _unary("expm1")
log1p = _unary("log1p")
log2 = _unary("log2")
log10 = _unary("log10")
tan = _unary("tan")
asin = _unary("asin")
acos = _unary("acos")
atan = _unary("atan")
sinh = _unary("sinh")
cosh = _unary("cosh")
asinh = _unary("asinh")
acosh = _unary("acosh")
atanh = _unary("atanh")
sign = _unary("sign", floats=False)
floor = _rounding("floor")
ceil = _rounding("ceil")

add = _binary("add")
subtract = _binary("subtract")
multiply = _binary("multiply")
floor_divide = _binary("floor_divide")
remainder = mod = floor_mod = _binary("remainder")
maximum = _binary("maximum")
minimum = _binary("minimum")
equal = _binary("equal")
not_equal = _binary("not_equal")
less_than = _binary("less")
less_equal = _binary("less_equal")
greater_than = _binary("less", swap=True)
greater_equal = _binary("less_equal", swap=True)


def divide(x: Operand, y: Operand, name: str | None = None) -> Variable:
    a, b = promote(x, y)
    if a.dtype == b.dtype:
        a, b = _floating("divide", a), _floating("divide", b)
    return call("divide", a, b)


def pow(x: Operand, y: Operand, name: str | None = None) -> Variable:
    if isinstance(x, Variable) and isinstance(y, int | float | np.number) and float(y) == y:
        whole = isinstance(y, int | np.integer)
        return call("pow", x if whole else _floating("pow", x), exponent=float(y))
    return call("power", *promote(x, y))


def trunc(input: Variable, name: str | None = None) -> Variable:
    return _rounding("trunc")(input)


def round(x: Variable, decimals: int = 0, name: str | None = None) -> Variable:
    """Rounds to the nearest integer, and a tie to the even one."""
    if integer("round", decimals) == 0 or ("int" in variable("round", x).dtype and decimals > 0):
        return _rounding("round")(x)
    wide, unit = x if dtypes.is_float(x.dtype) else convert(x, "float64"), 10.0**decimals
    return convert(
        round(wide * unit) / unit
        if decimals > 0
        else round(wide / 10.0**-decimals) * 10.0**-decimals,
        x.dtype,
    )


def atan2(x: Operand, y: Operand, name: str | None = None) -> Variable:
    """The angle of the point whose ordinate is `x` and whose abscissa is `y`."""
    return call("atan2", *(_floating("atan2", side) for side in promote(x, y)))


def reciprocal(x: Variable, name: str | None = None) -> Variable:
    return pow(variable("reciprocal", x), -1.0)


def square(x: Variable, name: str | None = None) -> Variable:
    return call("pow", x, exponent=2)


def rsqrt(x: Variable, name: str | None = None) -> Variable:
    return pow(variable("rsqrt", x), -0.5)


def scale(
    x: Variable,
    scale: Operand = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    act: None = None,
    name: str | None = None,
) -> Variable:
    unsupported("scale", act=act is not None)
    whole = all(isinstance(term, int | float) and term % 1 == 0 for term in (scale, bias))
    if variable("scale", x).dtype in ("int32", "int64") and whole:
        wide, scale, bias = x, int(scale), int(bias)
    else:
        wide = x if dtypes.is_float(x.dtype) else convert(x, "float64")
    if bias == 0:
        return convert(wide * scale, x.dtype)
    return convert(wide * scale + bias if bias_after_scale else (wide + bias) * scale, x.dtype)


def add_n(inputs: Variable | Sequence[Variable], name: str | None = None) -> Variable:
    terms: list[Variable] = as_list(inputs)
    if not terms:
        fail(ValueError, "add_n: there is nothing to add")
    return functools.reduce(add, terms) if len(terms) > 1 else call("assign", terms[0])


def clip(
    x: Variable, min: Operand | None = None, max: Operand | None = None, name: str | None = None
) -> Variable:
    if isinstance(min, int | float) and isinstance(max, int | float) and min > max:
        fail(ValueError, f"clip: min, {min}, is above max, {max}")
    if dtypes.is_float(variable("clip", x).dtype) or x.dtype == "bool":
        lowest, highest = -np.inf, np.inf
    else:
        lowest, highest = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    return call(
        "clip", *promote(x, lowest if min is None else min, highest if max is None else max)
    )


def cast(x: Variable, dtype: DTypeLike) -> Variable:
    return call("cast", x, dtype=dtypes.resolve(dtype))


@overload
def where(condition: Variable) -> tuple[Variable, ...]: ...
@overload
def where(condition: Variable, x: Operand, y: Operand, name: str | None = None) -> Variable: ...
def where(
    condition: Variable, x: Operand | None = None, y: Operand | None = None, name: str | None = None
) -> Any:
    """With the condition alone, it is `nonzero(condition, as_tuple=True)`."""
    if x is None and y is None:
        return variable("where", condition).nonzero(as_tuple=True)
    if x is None or y is None:
        fail(ValueError, "where: give both x and y, or neither")
    return call("where", condition, *promote(x, y, program_from=[condition]))


def _logical(op: str, *operands: Variable) -> Variable:
    return call(op, *(convert(variable(op, x), "bool") for x in operands))


def logical_and(x: Variable, y: Variable, name: str | None = None) -> Variable:
    return _logical("logical_and", x, y)


def logical_or(x: Variable, y: Variable, name: str | None = None) -> Variable:
    return _logical("logical_or", x, y)


def logical_xor(x: Variable, y: Variable, name: str | None = None) -> Variable:
    return _logical("not_equal", x, y)


def logical_not(x: Variable, name: str | None = None) -> Variable:
    return _logical("logical_not", x)
