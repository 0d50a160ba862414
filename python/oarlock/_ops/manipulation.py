"""Changing shapes, slicing, splitting and concatenating."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from oarlock._graph.build import (
    ShapeLike,
    Size,
    as_list,
    axis_of,
    call,
    call_many,
    constant,
    integer,
    scalar_size,
    size_of,
    sizes,
    variable,
)
from oarlock._graph.errors import fail
from oarlock._graph.variable import Variable

__all__ = [
    "broadcast_shape",
    "broadcast_shapes",
    "broadcast_to",
    "concat",
    "flatten",
    "is_empty",
    "numel",
    "rank",
    "reshape",
    "shape",
    "slice",
    "split",
    "squeeze",
    "stack",
    "transpose",
    "unsqueeze",
]

END = 2**63 - 1


def _multiply_sizes(items: Sequence[Size]) -> Size:
    known: Size = math.prod(size for size in items if not isinstance(size, Variable))
    for size in items:
        if isinstance(size, Variable):
            known = size * known
    return known


def shape(input: Variable) -> Variable:
    """The sizes of `x` at run time, as an int64 vector."""
    return call("shape", input)


def numel(x: Variable, name: str | None = None) -> Variable:
    """The number of elements at run time, as a 0-d int64."""
    count = _multiply_sizes([size_of(x, axis) for axis in range(variable("numel", x).ndim)])
    return scalar_size("numel", count, [x])


def reshape(x: Variable, shape: ShapeLike, name: str | None = None) -> Variable:
    """One size may be -1, and is then inferred. A 0 copies the size of that axis of `x`."""
    variable("reshape", x)
    if isinstance(shape, Variable):
        return call("reshape", x, sizes("reshape", shape))
    target = [s if isinstance(s, Variable) else integer("reshape", s) for s in as_list(shape)]
    numbers = {axis: size for axis, size in enumerate(target) if not isinstance(size, Variable)}
    copied = [
        axis for axis, size in numbers.items() if size == 0 and axis < x.ndim and 0 not in x.shape
    ]
    free = [axis for axis, size in numbers.items() if size == -1]
    # Copied sizes are on both sides and cancel, so the -1 can be inferred even if they are unknown.
    rest = [size for axis, size in enumerate(x.shape) if axis not in copied]
    fixed = math.prod(size for axis, size in numbers.items() if axis not in copied + free)
    if (
        len(free) == 1
        and len(numbers) == len(target)
        and min(rest, default=0) >= 0
        and fixed > 0
        and math.prod(rest) % fixed == 0
    ):
        target[free[0]] = math.prod(rest) // fixed
    for axis in copied:
        target[axis] = size_of(x, axis)
    return call("reshape", x, sizes("reshape", target, [x]))


def flatten(
    x: Variable, start_axis: int = 0, stop_axis: int = -1, name: str | None = None
) -> Variable:
    rank = max(variable("flatten", x).ndim, 1)
    start, stop = axis_of("flatten", start_axis, rank), axis_of("flatten", stop_axis, rank) + 1
    if start >= stop:
        fail(ValueError, f"flatten: start_axis {start_axis} lies after stop_axis {stop_axis}")
    old = [size_of(x, axis) for axis in range(x.ndim)]
    return call(
        "reshape",
        x,
        sizes("flatten", [*old[:start], _multiply_sizes(old[start:stop]), *old[stop:]], [x]),
    )


def transpose(x: Variable, perm: Sequence[int], name: str | None = None) -> Variable:
    return call("transpose", x, perm=as_list(perm))


def broadcast_to(x: Variable, shape: ShapeLike, name: str | None = None) -> Variable:
    """A -1 keeps the size that `x` has there."""
    rank = variable("broadcast_to", x).ndim
    if isinstance(shape, Variable) or any(isinstance(size, Variable) for size in shape):
        return call("expand", x, sizes("broadcast_to", shape, [x]))
    target = [
        size_of(x, axis) if size == -1 and axis >= 0 else size
        for axis, size in enumerate(shape, rank - len(shape))
    ]
    return call("broadcast_to", x, sizes("broadcast_to", target, [x]))


def squeeze(
    x: Variable, axis: int | Sequence[int] | None = None, name: str | None = None
) -> Variable:
    """Drops those of the axes, by default all, that have size 1.

    A named axis whose size is not yet known must turn out to have size 1.
    """
    rank = variable("squeeze", x).ndim
    named = {axis_of("squeeze", a, max(rank, 1)) for a in as_list(axis)}
    axes = [
        a
        for a, size in enumerate(x.shape)
        if (size in (1, -1) and a in named) or (size == 1 and not named)
    ]
    return call("squeeze", x, axes=axes)


def unsqueeze(x: Variable, axis: int | Sequence[int], name: str | None = None) -> Variable:
    """Adds the axes one after another."""
    added = [False] * variable("unsqueeze", x).ndim
    for position in as_list(axis):
        added.insert(axis_of("unsqueeze", position, len(added) + 1), True)
    return call("unsqueeze", x, axes=[a for a, is_new in enumerate(added) if is_new])


def concat(x: Sequence[Variable], axis: int = 0, name: str | None = None) -> Variable:
    return call("concat", *as_list(x), axis=axis)


def stack(x: Sequence[Variable], axis: int = 0, name: str | None = None) -> Variable:
    return call("stack", *as_list(x), axis=axis)


def split(
    x: Variable, num_or_sections: int | Sequence[int], axis: int = 0, name: str | None = None
) -> list[Variable]:
    """Splits into equal parts, or into sections of given sizes, of which one may be -1."""
    if isinstance(num_or_sections, int | np.integer | Variable):
        return call_many("split", [x], axis=axis, count=integer("split", num_or_sections))
    return call_many("split", [x], axis=axis, count=0, sections=as_list(num_or_sections))


def clamped(position: int) -> int:
    """Clamps an index to the range of int64. No axis is so long that this changes its meaning."""
    return max(-END, min(integer("slice", position), END))


def slice_axis(x: Variable, axis: int, start: Size, stop: Size, step: int = 1) -> Variable:
    bounds = [b if isinstance(b, Variable) else clamped(b) for b in (start, stop)]
    return call("slice", x, sizes("slice", bounds, [x]), axis=axis, step=clamped(step))


def slice(input: Variable, axes: Sequence[int], starts: ShapeLike, ends: ShapeLike) -> Variable:
    """Bounds may count from the end, and are clamped."""
    if not len(axes) == len(starts) == len(ends):
        fail(ValueError, "slice: axes, starts and ends must have the same length")
    for axis, start, end in zip(axes, starts, ends, strict=True):
        input = slice_axis(variable("slice", input), axis, start, end)
    return input


def rank(input: Variable) -> Variable:
    return constant(variable("rank", input).ndim, "int64", [input])


def is_empty(x: Variable, name: str | None = None) -> Variable:
    return numel(x) == 0


def broadcast_shapes(*shapes: Sequence[int]) -> list[int]:
    """The shape that these broadcast to. A size of -1 is unknown."""
    result = []
    for column in itertools.zip_longest(*(reversed(each) for each in shapes), fillvalue=1):
        known = {integer("broadcast_shape", size) for size in column} - {1, -1}
        if len(known) > 1:
            fail(ValueError, f"broadcast_shape: {list(map(list, shapes))} do not broadcast")
        result.append(known.pop() if known else min(column))
    return result[::-1]


def broadcast_shape(x_shape: Sequence[int], y_shape: Sequence[int]) -> list[int]:
    return broadcast_shapes(x_shape, y_shape)
