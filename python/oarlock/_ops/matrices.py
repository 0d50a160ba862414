"""Matrix products, diagonals and triangles."""

from __future__ import annotations

import string
from collections.abc import Sequence
from typing import Any

from oarlock._graph.build import (
    as_list,
    as_type_of,
    axis_of,
    call,
    convert,
    integer,
    promote,
    size_of,
    variable,
)
from oarlock._graph.errors import fail
from oarlock._graph.variable import Operand, Variable
from oarlock._ops.creation import arange, zeros

__all__ = [
    "addmm",
    "bmm",
    "cross",
    "diag",
    "diagonal",
    "dot",
    "einsum",
    "inner",
    "matmul",
    "mm",
    "mv",
    "outer",
    "tensordot",
    "trace",
    "tril",
    "triu",
]


def matmul(
    x: Operand,
    y: Operand,
    transpose_x: bool = False,
    transpose_y: bool = False,
    name: str | None = None,
) -> Variable:
    a, b = (x, y) if isinstance(x, Variable) and isinstance(y, Variable) else promote(x, y)
    return call("matmul", a, b, transpose_x=bool(transpose_x), transpose_y=bool(transpose_y))


def bmm(x: Variable, y: Variable, name: str | None = None) -> Variable:
    if variable("bmm", x).ndim != 3 or variable("bmm", y).ndim != 3:
        fail(ValueError, f"bmm: it takes two batches of matrices, not {x} and {y}")
    return matmul(x, y)


def einsum(equation: str, *operands: Variable) -> Variable:
    """Operands are multiplied from left to right, so their order decides the cost."""
    return call("einsum", *operands, equation=equation)


def mm(input: Variable, mat2: Variable, name: str | None = None) -> Variable:
    return matmul(input, mat2)


def mv(x: Variable, vec: Variable, name: str | None = None) -> Variable:
    if (variable("mv", x).ndim, variable("mv", vec).ndim) != (2, 1):
        fail(ValueError, f"mv: it takes a matrix and a vector, not {x} and {vec}")
    return matmul(x, vec)


def addmm(
    input: Variable,
    x: Variable,
    y: Variable,
    beta: float = 1.0,
    alpha: float = 1.0,
    name: str | None = None,
) -> Variable:
    return variable("addmm", input) * beta + matmul(x, y) * alpha


def dot(x: Variable, y: Variable, name: str | None = None) -> Variable:
    """The dot product of two vectors, or of each pair of rows of two matrices."""
    shapes = zip(variable("dot", x).shape, variable("dot", y).shape, strict=False)
    if x.ndim != y.ndim or x.ndim > 2 or any(a != b and min(a, b) >= 0 for a, b in shapes):
        fail(ValueError, f"dot: it takes two vectors or matrices of one shape, not {x} and {y}")
    products = x * y
    return convert(products.sum(-1), products.dtype)


def outer(x: Variable, y: Variable, name: str | None = None) -> Variable:
    return variable("outer", x).flatten().unsqueeze(1) * variable("outer", y).flatten()


def tensordot(
    x: Variable, y: Variable, axes: int | Sequence[Any] = 2, name: str | None = None
) -> Variable:
    """Sums the products over `axes`.

    A number n means the last n axes of `x` and the first n of `y`. One list names the same axes of
    both, and two lists name those of each.
    """
    if not isinstance(axes, Sequence):
        if integer("tensordot", axes) < 0:
            fail(ValueError, f"tensordot: axes cannot be {axes}")
        axes = [range(-axes, 0), range(axes)]
    nested = any(isinstance(item, Sequence) for item in axes)
    mine, theirs = (as_list(axes[0]), as_list(axes[-1])) if nested else (list(axes), list(axes))
    left = list(string.ascii_lowercase[: variable("tensordot", x).ndim])
    right = list(string.ascii_uppercase[: variable("tensordot", y).ndim])
    mine, theirs = (
        [axis_of("tensordot", a, x.ndim) for a in mine],
        [axis_of("tensordot", a, y.ndim) for a in theirs],
    )
    if not len(mine) == len(theirs) == len(set(mine)) == len(set(theirs)):
        fail(ValueError, f"tensordot: {axes} must name as many different axes of each operand")
    for a, b in zip(mine, theirs, strict=True):
        right[b] = left[a]
    kept = [letter for letter in left + right if (letter in left) != (letter in right)]
    return einsum(f"{''.join(left)},{''.join(right)}->{''.join(kept)}", x, y)


def inner(x: Variable, y: Variable, name: str | None = None) -> Variable:
    if variable("inner", x).ndim == 0 or variable("inner", y).ndim == 0:
        return x * y
    return tensordot(x, y, [-1])


def cross(x: Variable, y: Variable, axis: int | None = 9, name: str | None = None) -> Variable:
    """The cross product. The default axis, which Paddle writes as 9, is the first of size 3."""
    shape = variable("cross", x).shape
    if axis is None or axis == 9:
        axis = shape.index(3) if 3 in shape else 0
    if variable("cross", y).ndim != x.ndim or {
        v.shape[axis_of("cross", axis, x.ndim)] for v in (x, y)
    } != {3}:
        fail(ValueError, f"cross: axis {axis} must have size 3 in both {x} and {y}")
    return (x * y.roll(-1, axis) - x.roll(-1, axis) * y).roll(-1, axis)


def tril(x: Variable, diagonal: int = 0, name: str | None = None) -> Variable:
    return call("tril", x, diagonal=diagonal)


def triu(x: Variable, diagonal: int = 0, name: str | None = None) -> Variable:
    return call("triu", x, diagonal=diagonal)


def diagonal(
    x: Variable, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None
) -> Variable:
    return call("diagonal", x, offset=offset, axis1=axis1, axis2=axis2)


def trace(
    x: Variable, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None
) -> Variable:
    return convert(diagonal(x, offset, axis1, axis2).sum(-1), x.dtype)


def diag(
    x: Variable, offset: int = 0, padding_value: float = 0, name: str | None = None
) -> Variable:
    """A matrix's diagonal, or the matrix that has this vector as its diagonal."""
    if variable("diag", x).ndim == 2:
        return diagonal(x, offset)
    if x.ndim > 2:
        fail(ValueError, f"diag: it takes a vector or a matrix, not {x}")
    parts = [zeros([abs(integer("diag", offset))], x.dtype), x.flatten()]
    row = call("concat", *(parts if offset > 0 else parts[::-1]))
    places = arange(size_of(row, 0))
    return call("where", places - places.unsqueeze(1) == offset, row, as_type_of(x, padding_value))
