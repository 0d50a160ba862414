"""Changing shapes, and taking and joining parts."""

from __future__ import annotations

import builtins
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock._build import (
    ShapeLike,
    Size,
    as_list,
    axis_of,
    call,
    call_many,
    convert,
    integer,
    size_of,
    sizes,
    variable,
)
from oarlock._errors import fail
from oarlock._variable import Variable

__all__ = [
    "broadcast_to",
    "concat",
    "flatten",
    "reshape",
    "shape",
    "slice",
    "split",
    "squeeze",
    "stack",
    "transpose",
    "unsqueeze",
]

_END = 2**63 - 1


def _product(items: Sequence[Size]) -> Size:
    known: Size = math.prod(size for size in items if not isinstance(size, Variable))
    for size in items:
        if isinstance(size, Variable):
            known = size * known
    return known


def shape(input: Variable) -> Variable:
    """The sizes of a run, as an int64 vector."""
    return call("shape", input)


def reshape(x: Variable, shape: ShapeLike, name: str | None = None) -> Variable:
    """One size may be -1, for what is left. A 0 copies the size of that axis of `x`."""
    variable("reshape", x)
    if isinstance(shape, Variable):
        return call("reshape", x, sizes("reshape", shape))
    target = [s if isinstance(s, Variable) else integer("reshape", s) for s in as_list(shape)]
    numbers = {axis: size for axis, size in enumerate(target) if not isinstance(size, Variable)}
    copied = [
        axis for axis, size in numbers.items() if size == 0 and axis < x.ndim and 0 not in x.shape
    ]
    free = [axis for axis, size in numbers.items() if size == -1]
    # The copied sizes cancel, so what is left may be known even where they are not.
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
        "reshape", x, sizes("flatten", [*old[:start], _product(old[start:stop]), *old[stop:]], [x])
    )


def transpose(x: Variable, perm: Sequence[int], name: str | None = None) -> Variable:
    return call("transpose", x, perm=as_list(perm))


def broadcast_to(x: Variable, shape: ShapeLike, name: str | None = None) -> Variable:
    """A -1 keeps the size that `x` has there."""
    rank = variable("broadcast_to", x).ndim
    if not isinstance(shape, Variable):
        shape = [
            size_of(x, axis)
            if not isinstance(size, Variable) and size == -1 and axis >= 0
            else size
            for axis, size in enumerate(shape, rank - len(shape))
        ]
    return call("broadcast_to", x, sizes("broadcast_to", shape, [x]))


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
    """Into so many equal parts, or into sections of which one may be -1."""
    if isinstance(num_or_sections, int | np.integer | Variable):
        return call_many("split", [x], axis=axis, count=integer("split", num_or_sections))
    return call_many("split", [x], axis=axis, count=0, sections=as_list(num_or_sections))


def _clamp(position: int) -> int:
    return max(-_END, min(integer("slice", position), _END))


def _slice(x: Variable, axis: int, start: Size, stop: Size, step: int = 1) -> Variable:
    bounds = [b if isinstance(b, Variable) else _clamp(b) for b in (start, stop)]
    return call("slice", x, sizes("slice", bounds, [x]), axis=axis, step=_clamp(step))


def slice(input: Variable, axes: Sequence[int], starts: ShapeLike, ends: ShapeLike) -> Variable:
    """Bounds may count from the end, and are clamped."""
    if not len(axes) == len(starts) == len(ends):
        fail(ValueError, "slice: axes, starts and ends must have the same length")
    for axis, start, end in zip(axes, starts, ends, strict=True):
        input = _slice(variable("slice", input), axis, start, end)
    return input


def _pick(x: Variable, axis: int, position: Size) -> Variable:
    if not isinstance(position, Variable):
        return call("select", x, axis=axis, index=_clamp(position))
    if position.ndim > 0 or "int" not in position.dtype:
        fail(NotImplementedError, f"an index must be one integer, not {position}")
    size = sizes("index", [size_of(x, axis)], [x]).reshape([])
    position = convert(position, "int64")
    # One that is out of range stays as it is, for the error to name.
    position += convert((-size <= position) & (position < 0), "int64") * size
    rows = x.transpose([axis, *(a for a in range(x.ndim) if a != axis)])
    return call("gather", rows, call("check_index", position, size))


def index(x: Variable, key: Any) -> Variable:
    """`x[key]`, for integers, slices, None and an ellipsis."""
    items = list(key) if isinstance(key, tuple) else [key]
    dots = [i for i, item in enumerate(items) if item is Ellipsis]
    spare = x.ndim - sum(item is not None and item is not Ellipsis for item in items)
    if spare < 0 or len(dots) > 1:
        fail(IndexError, f"there are too many indices for {x}")
    if dots:
        items[dots[0] : dots[0] + 1] = [builtins.slice(None)] * spare
    result, axis = x, 0
    for item in items:
        if item is None:
            result = unsqueeze(result, axis)
        elif isinstance(item, builtins.slice):
            step = 1 if item.step is None else integer("slice", item.step)
            first, last = (0, _END) if step > 0 else (_END, -_END)
            if item.start is not None or item.stop is not None or step != 1:
                start = first if item.start is None else item.start
                result = _slice(result, axis, start, last if item.stop is None else item.stop, step)
        elif isinstance(item, bool) or not (
            isinstance(item, Variable) or hasattr(item, "__index__")
        ):
            fail(NotImplementedError, f"indexing by {type(item).__name__} is not supported")
        else:
            result = _pick(
                result, axis, item if isinstance(item, Variable) else integer("index", item)
            )
            continue
        axis += 1
    return call("assign", x) if result is x else result
