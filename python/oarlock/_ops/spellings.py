"""The second names that Paddle gives to its functions, mostly PyTorch's and NumPy's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock._graph import dtypes
from oarlock._graph.build import ShapeLike, Size, axis_of, call, size_of, variable
from oarlock._graph.errors import fail, one_of
from oarlock._graph.variable import Operand, Variable
from oarlock._ops import gather, manipulation, math, matrices, rearrange

__all__ = [
    "argwhere",
    "cat",
    "clamp",
    "concatenate",
    "div",
    "eq",
    "ge",
    "ger",
    "greater",
    "gt",
    "le",
    "less",
    "lt",
    "matrix_transpose",
    "msort",
    "mul",
    "narrow",
    "ne",
    "negative",
    "permute",
    "positive",
    "ravel",
    "reverse",
    "scatter_add",
    "scatter_reduce",
    "sgn",
    "softmax",
    "sub",
    "swapdims",
    "take_along_dim",
    "true_divide",
    "view",
    "view_as",
]

cat = concatenate = manipulation.concat
clamp = math.clip
eq, ne = math.equal, math.not_equal
ge, le = math.greater_equal, math.less_equal
gt = greater = math.greater_than
lt = less = math.less_than
ger = matrices.outer
mul = math.multiply
negative = math.neg
reverse = rearrange.flip
sgn = math.sign
swapdims = rearrange.swapaxes
take_along_dim = gather.take_along_axis
true_divide = math.divide


def listed(items: Sequence[Any]) -> Any:
    """Reads integers that are given one by one, or as one list or vector."""
    if len(items) == 1 and (isinstance(items[0], Sequence) or getattr(items[0], "ndim", 0) > 0):
        return items[0]
    return list(items)


def sub(x: Operand, y: Operand, name: str | None = None, *, alpha: float = 1) -> Variable:
    return math.subtract(x, y if alpha == 1 else y * alpha)


def div(
    x: Operand, y: Operand, name: str | None = None, *, rounding_mode: str | None = None
) -> Variable:
    if rounding_mode is None:
        return math.divide(x, y)
    floor = math.floor_divide(x, y)
    if one_of("div", "rounding_mode", rounding_mode, "floor", "trunc") == "floor":
        return floor
    if dtypes.is_float(floor.dtype):
        return math.divide(x, y).trunc()
    return math.where((floor < 0) & (math.remainder(x, y) != 0), floor + 1, floor)


def positive(x: Variable, name: str | None = None) -> Variable:
    return variable("positive", x)


def permute(input: Variable, *order: Any, dims: Sequence[int] | None = None) -> Variable:
    return manipulation.transpose(input, listed(order) if dims is None else dims)


def view(x: Variable, *shape: Size | ShapeLike, name: str | None = None) -> Variable:
    """The same as `reshape`: the result shares no memory that a write could reach."""
    if len(shape) == 1 and isinstance(shape[0], str):
        fail(NotImplementedError, "view: it cannot read the bytes as another type")
    return manipulation.reshape(x, listed(shape))


def view_as(x: Variable, other: Variable, name: str | None = None) -> Variable:
    return manipulation.reshape(x, call("shape", other))


def ravel(input: Variable) -> Variable:
    return manipulation.flatten(input)


def matrix_transpose(x: Variable, name: str | None = None) -> Variable:
    return variable("matrix_transpose", x).mT


def narrow(input: Variable, dim: int, start: Size, length: int) -> Variable:
    dim = axis_of("narrow", dim, variable("narrow", input).ndim)
    size = size_of(input, dim)
    first = (
        start + (start < 0) * size
        if isinstance(start, int)
        else start + (start < 0).astype(start.dtype) * size
    )
    if length < 0 or (
        isinstance(first, int) and isinstance(size, int) and not 0 <= first <= size - length
    ):
        fail(ValueError, f"narrow: axis {dim} of {input} has no {length} elements from {start} on")
    return manipulation.slice_axis(input, dim, first, first + length)


def argwhere(input: Variable) -> Variable:
    return call("nonzero", input)


def msort(input: Variable) -> Variable:
    return variable("msort", input).sort(0)


def softmax(input: Variable, dim: int | None = None, dtype: str | None = None) -> Variable:
    """Without `dim`, it is along axis 0 for ranks 0, 1 and 3, and else along axis 1."""
    if dim is None:
        dim = 0 if variable("softmax", input).ndim in (0, 1, 3) else 1
    return call("softmax", input if dtype is None else math.cast(input, dtype), axis=dim)


def scatter_add(input: Variable, dim: int, index: Variable, src: Variable) -> Variable:
    return scatter_reduce(input, dim, index, src, "sum")


def scatter_reduce(
    input: Variable,
    dim: int,
    index: Variable,
    src: Variable,
    reduce: str,
    *,
    include_self: bool = True,
) -> Variable:
    one_of("scatter_reduce", "reduce", reduce, "sum", "prod", "mean", "amax", "amin")
    reduce = {"sum": "add", "prod": "multiply"}.get(reduce, reduce)
    return gather.put_along_axis(input, index, src, dim, reduce, include_self, broadcast=False)
