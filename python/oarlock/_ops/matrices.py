"""Matrix products, diagonals and triangles."""

from __future__ import annotations

import string
from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from oarlock._graph import dtypes
from oarlock._graph.build import (
    Size,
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
from oarlock._graph.errors import count, fail
from oarlock._graph.variable import Operand, Variable
from oarlock._ops.creation import arange, ones, zeros

__all__ = [
    "addmm",
    "baddbmm",
    "block_diag",
    "bmm",
    "cross",
    "diag",
    "diag_embed",
    "diagflat",
    "diagonal",
    "dot",
    "einsum",
    "inner",
    "kron",
    "matmul",
    "mm",
    "mv",
    "outer",
    "tensordot",
    "trace",
    "tril",
    "tril_indices",
    "triu",
    "triu_indices",
    "vander",
    "vecdot",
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


def baddbmm(
    input: Variable,
    x: Variable,
    y: Variable,
    beta: float = 1.0,
    alpha: float = 1.0,
    name: str | None = None,
) -> Variable:
    return variable("baddbmm", input) * beta + bmm(x, y) * alpha


def vecdot(x: Variable, y: Variable, axis: int = -1, name: str | None = None) -> Variable:
    return (variable("vecdot", x) * y).sum(axis)


def kron(x: Variable, y: Variable, name: str | None = None) -> Variable:
    rank = max(variable("kron", x).ndim, variable("kron", y).ndim)
    x, y = (each.unsqueeze([0] * (rank - each.ndim)) for each in (x, y))
    products = x.unsqueeze(range(1, 2 * rank, 2)) * y.unsqueeze(range(0, 2 * rank, 2))
    for axis in range(rank):
        products = products.flatten(axis, axis + 1)
    return products


def diagflat(x: Variable, offset: int = 0, name: str | None = None) -> Variable:
    return diag(variable("diagflat", x).flatten(), offset)


def diag_embed(input: Variable, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Variable:
    """Makes the last axis the diagonal of matrices, whose axes are `dim1` and `dim2`."""
    if variable("diag_embed", input).ndim == 0:
        fail(ValueError, f"diag_embed: it needs at least one axis, not {input}")
    padding = zeros([*(size_of(input, a) for a in range(input.ndim - 1)), abs(offset)], input.dtype)
    rows = call("concat", *([padding, input] if offset > 0 else [input, padding]), axis=-1)
    places = call("iota", call("shape", rows)[-1:])
    is_on_it = places - places.unsqueeze(1) == offset
    matrices = call("where", is_on_it, rows.unsqueeze(-2), as_type_of(input, 0))
    return matrices.moveaxis([-2, -1], [dim1, dim2])


def block_diag(inputs: Sequence[Variable], name: str | None = None) -> Variable:
    blocks = [variable("block_diag", x) for x in as_list(inputs)]
    if not blocks or any(x.ndim > 2 for x in blocks):
        fail(ValueError, f"block_diag: it takes one or more matrices or vectors, not {blocks}")
    blocks = [x.unsqueeze([0] * (2 - x.ndim)) for x in blocks]
    widths = [size_of(x, 1) for x in blocks]

    def band(index: int, x: Variable) -> Variable:
        left, right = (
            zeros([size_of(x, 0), sum(side)], x.dtype)
            for side in (widths[:index], widths[index + 1 :])
        )
        return call("concat", left, x, right, axis=1)

    return call("concat", *(band(index, x) for index, x in enumerate(blocks)))


def vander(
    x: Variable, n: int | None = None, increasing: bool = False, name: str | None = None
) -> Variable:
    if variable("vander", x).ndim != 1:
        fail(ValueError, f"vander: it takes a vector, not {x}")
    is_first = arange(size_of(x, 0) if n is None else count("vander", "n", n, 0)) == 0
    powers = call("where", is_first, as_type_of(x, 1), x.unsqueeze(1)).cumprod(1)
    return powers if increasing else powers.flip(1)


def _triangle(op: str, rows: Size, columns: Size, offset: int, dtype: DTypeLike) -> Variable:
    places = call("nonzero", call(op, ones([rows, columns], "int32"), diagonal=offset))
    return convert(places.T, dtypes.index_type(f"{op}_indices", dtype))


def tril_indices(
    row: Size, col: Size | None, offset: int = 0, dtype: DTypeLike = "int64"
) -> Variable:
    """The rows of the lower triangle's elements, above their columns."""
    return _triangle("tril", row, row if col is None else col, offset, dtype)


def triu_indices(
    row: Size, col: Size | None = None, offset: int = 0, dtype: DTypeLike = "int64"
) -> Variable:
    """The rows of the upper triangle's elements, above their columns."""
    return _triangle("triu", row, row if col is None else col, offset, dtype)
