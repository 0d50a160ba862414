"""Checks and small matrices that the functions of this package share."""

from __future__ import annotations

from oarlock._graph import dtypes
from oarlock._graph.build import as_type_of, size_of, variable
from oarlock._graph.errors import fail
from oarlock._graph.variable import Variable
from oarlock._ops.creation import eye


def matrices(function: str, x: Variable) -> Variable:
    if variable(function, x).ndim < 2:
        fail(ValueError, f"{function}: it takes matrices, not {x}")
    return x


def floats(function: str, x: Variable) -> Variable:
    if not dtypes.is_float(variable(function, x).dtype):
        fail(TypeError, f"{function}: it takes float32 or float64, not {x}")
    return x


def squares(function: str, x: Variable) -> Variable:
    if differ(*floats(function, matrices(function, x)).shape[-2:]):
        fail(ValueError, f"{function}: it takes square matrices, not {x}")
    return x


def differ(a: int, b: int) -> bool:
    """Whether two sizes are known to differ."""
    return a != b and min(a, b) >= 0


def known_sides(function: str, x: Variable) -> tuple[int, int]:
    m, n = matrices(function, x).shape[-2:]
    if min(m, n) < 0:
        fail(ValueError, f"{function}: the last two sizes of {x} must be known")
    return m, n


def longer_side(x: Variable) -> Variable:
    """In the type of `x`."""
    return as_type_of(x, size_of(x, -2)).maximum(as_type_of(x, size_of(x, -1)))


def identity_like(x: Variable) -> Variable:
    """One matrix, with the sides of those of `x`."""
    return eye(size_of(x, -2), size_of(x, -1), dtype=x.dtype)
