"""`x[key]` and `x[key] = value`.

The rules are NumPy's, with Paddle's one exception: integers are applied first. So two index arrays
with an integer between them count as adjacent, and an integer never moves an array's axes to the
front.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from oarlock._graph.build import (
    as_type_of,
    call,
    constant,
    convert,
    integer,
    size_of,
    sizes,
    variable,
)
from oarlock._graph.errors import fail
from oarlock._graph.variable import Operand, Variable
from oarlock._ops.manipulation import END, clamped, slice_axis

_Item: TypeAlias = int | slice | Variable | None


def _item(x: Variable, given: Any) -> _Item:
    """Normalises one item of an index. Lists, arrays and bools become variables."""
    if given is None or isinstance(given, slice | Variable):
        return given
    if isinstance(given, list | tuple) and any(isinstance(part, Variable) for part in given):
        parts = [p if isinstance(p, Variable) else constant(p, "int64", [x]) for p in given]
        return call("stack", *(convert(p, "int64") if p.dtype == "int32" else p for p in parts))
    if isinstance(given, int) and not isinstance(given, bool):
        return given
    try:
        array = np.asarray(given)
    except ValueError:
        fail(ValueError, f"index: the lists of {given!r} differ in length")
    if array.dtype.kind == "b":
        return constant(array, "bool", [x])
    if array.dtype.kind not in "iu" and array.size > 0:
        fail(TypeError, f"index: it takes integers, slices, masks, None and ..., not {given!r}")
    return int(array) if array.ndim == 0 else constant(array, "int64", [x])


def _is_mask(item: _Item) -> bool:
    return isinstance(item, Variable) and item.dtype == "bool"


def _axes_indexed(item: _Item) -> int:
    """Returns how many axes of the indexed variable this item consumes."""
    return item.ndim if isinstance(item, Variable) and _is_mask(item) else int(item is not None)


def _is_whole(item: _Item) -> bool:
    return isinstance(item, slice) and all(b is None for b in (item.start, item.stop, item.step))


def _items(x: Variable, key: Any) -> list[_Item]:
    """Normalises an index to a list of items, with its ellipsis expanded to slices."""
    given = list(key) if isinstance(key, tuple) else [key]
    ellipses = [i for i, part in enumerate(given) if part is Ellipsis]
    items = [_item(x, part) for part in given if part is not Ellipsis]
    remaining_axes = x.ndim - sum(map(_axes_indexed, items))
    if remaining_axes < 0 or len(ellipses) > 1:
        fail(IndexError, f"there are too many indices for {x}")
    if ellipses:
        items[ellipses[0] : ellipses[0]] = [slice(None)] * remaining_axes
    return items


def _sliced(x: Variable, axis: int, part: slice) -> Variable:
    if _is_whole(part):
        return x
    step = 1 if part.step is None else integer("slice", part.step)
    first, last = (0, END) if step > 0 else (END, -END)
    start = first if part.start is None else part.start
    return slice_axis(x, axis, start, last if part.stop is None else part.stop, step)


def _select(x: Variable, items: Sequence[_Item]) -> Variable:
    """Applies integers, slices and None one by one, and then all index arrays in one op."""
    arrays: list[Variable] = []
    indexed: list[int] = []  # The axes that the arrays go with.
    axis = first = 0
    for item in items:
        if item is None:
            x = call("unsqueeze", x, axes=[axis])
            axis += 1
        elif isinstance(item, slice):
            x = _sliced(x, axis, item)
            axis += 1
        elif isinstance(item, int):
            x = call("select", x, axis=axis, index=clamped(item))
        elif item.ndim == 0 and not _is_mask(item):
            x = call("index", x, item, axis=axis)
        else:
            if not arrays:
                first = axis
            elif axis != first + len(indexed):
                first = -1  # The arrays do not index consecutive axes.
            arrays.append(item)
            indexed += range(axis, axis + _axes_indexed(item))
            axis += _axes_indexed(item)
    if first < 0:
        x = x.transpose([*indexed, *(a for a in range(x.ndim) if a not in indexed)])
    return call("index", x, *arrays, axis=max(first, 0)) if arrays else x


def getitem(x: Variable, key: Any) -> Variable:
    result = _select(x, _items(x, key))
    return call("assign", x) if result is x else result


def _within_rank(value: Variable, rank: int) -> Variable:
    """Drops the leading axes of a value that has more axes than its target. They must be 1."""
    extra = list(range(value.ndim - rank))
    return call("squeeze", value, axes=extra) if extra else value


def _put(x: Variable, axis: int, indices: Sequence[Variable], value: Variable) -> Variable:
    """Writes `value` at index arrays that apply to consecutive axes, starting at `axis`."""
    after = x.ndim - axis - sum(map(_axes_indexed, indices))
    rank = axis + max(1 if _is_mask(index) else index.ndim for index in indices) + after
    return call("index_put", x, _within_rank(value, rank), *indices, axis=axis)


def _is_basic(item: _Item) -> bool:
    """Whether the item is an integer, a slice or a 0-d integer, which name no position twice."""
    if isinstance(item, Variable):
        return item.ndim == 0 and not _is_mask(item)
    return item is not None


def _put_basic(x: Variable, axis: int, items: Sequence[_Item], value: Variable) -> Variable:
    """Writes `value` at basic items for consecutive axes, at a cost that is that of `value`."""
    slices = sum(isinstance(item, slice) for item in items)
    indices = []
    for at, item in enumerate(items, axis):
        if isinstance(item, slice):
            slices -= 1
            positions = _sliced(call("iota", sizes("setitem", [size_of(x, at)], [x])), 0, item)
            indices.append(call("unsqueeze", positions, axes=list(range(1, slices + 1))))
        else:
            indices.append(item if isinstance(item, Variable) else constant(item, "int64", [x]))
    rank = x.ndim - sum(not isinstance(item, slice) for item in items)
    return call("index_put", x, _within_rank(value, rank), *indices, axis=axis, unique=True)


def _large_block(x: Variable, items: Sequence[_Item]) -> list[range] | None:
    """The range of each axis, if the key is fixed slices that cover a quarter of `x` or more."""
    ranges = []
    for size, item in itertools.zip_longest(x.shape, items, fillvalue=slice(None)):
        if not isinstance(item, slice) or not isinstance(size, int) or size < 0:
            return None
        if item.step not in (None, 1) or any(
            isinstance(b, Variable) for b in (item.start, item.stop)
        ):
            return None
        ranges.append(range(size)[item])
    return ranges if 4 * math.prod(map(len, ranges)) >= math.prod(x.shape) > 0 else None


def _put_block(x: Variable, block: Sequence[range], value: Variable) -> Variable:
    """Chooses between `x` and the padded value. Unlike a scatter, that fuses with what is near."""

    def padded(part: Variable) -> Variable:
        part = call("expand_as", part, _select(x, [slice(each.start, each.stop) for each in block]))
        for axis, (each, size) in enumerate(zip(block, x.shape, strict=True)):
            if len(each) < size:
                bounds = sizes("setitem", [each.start, each.stop, size], [x])
                part = call("unslice", part, bounds, axis=axis)
        return part

    return call(
        "where", padded(constant(True, "bool", [x])), padded(_within_rank(value, x.ndim)), x
    )


def setitem(x: Variable, index: Any, value: Operand) -> Variable:
    """A copy of `x` with `value` at `index`. Where a position is named twice, the last one wins."""
    items = _items(variable("setitem", x), index)
    value = as_type_of(x, value)
    if block := _large_block(x, items):
        return _put_block(x, block, value)
    used = [i for i, item in enumerate(items) if not _is_whole(item)]
    index_range = items[used[0] : used[-1] + 1] if used else []
    if index_range and all(map(_is_basic, index_range)):
        _select(x, items)  # It rejects an integer that is out of range.
        return _put_basic(x, used[0], index_range, value)
    indices = [item for item in index_range if isinstance(item, Variable)]
    if index_range and len(indices) == len(index_range):
        return _put(x, used[0], indices, value)
    # For any other key, indexing an array of flat positions gives the positions to write.
    flat, shape = x.flatten(), call("shape", x)
    positions = _select(call("reshape", call("iota", call("shape", flat)), shape), items)
    values = call("expand_as", _within_rank(value, positions.ndim), positions)
    return call("reshape", call("scatter", flat, positions, values), shape)
