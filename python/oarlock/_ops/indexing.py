"""`x[key]` and `x[key] = value`.

The rules are NumPy's, with Paddle's one exception: integers are applied first, so an integer does
not keep two arrays apart, and does not move an array's axes to the front.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from oarlock._build import as_type_of, call, constant, convert, integer, variable
from oarlock._errors import fail
from oarlock._manipulation import END, clamped, slice_axis
from oarlock._variable import Operand, Variable

_Item: TypeAlias = int | slice | Variable | None


def _item(x: Variable, given: Any) -> _Item:
    """Lists, arrays and bools become variables."""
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


def _span(item: _Item) -> int:
    """How many axes it indexes."""
    return item.ndim if isinstance(item, Variable) and _is_mask(item) else int(item is not None)


def _is_whole(item: _Item) -> bool:
    return isinstance(item, slice) and all(b is None for b in (item.start, item.stop, item.step))


def _items(x: Variable, key: Any) -> list[_Item]:
    """With the ellipsis written out."""
    given = list(key) if isinstance(key, tuple) else [key]
    dots = [i for i, part in enumerate(given) if part is Ellipsis]
    items = [_item(x, part) for part in given if part is not Ellipsis]
    spare = x.ndim - sum(map(_span, items))
    if spare < 0 or len(dots) > 1:
        fail(IndexError, f"there are too many indices for {x}")
    if dots:
        items[dots[0] : dots[0]] = [slice(None)] * spare
    return items


def _sliced(x: Variable, axis: int, part: slice) -> Variable:
    if _is_whole(part):
        return x
    step = 1 if part.step is None else integer("slice", part.step)
    first, last = (0, END) if step > 0 else (END, -END)
    start = first if part.start is None else part.start
    return slice_axis(x, axis, start, last if part.stop is None else part.stop, step)


def _select(x: Variable, items: Sequence[_Item]) -> Variable:
    """Applies each item but the arrays, and then those all at once."""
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
                first = -1  # The arrays are not side by side.
            arrays.append(item)
            indexed += range(axis, axis + _span(item))
            axis += _span(item)
    if first < 0:
        x = x.transpose([*indexed, *(a for a in range(x.ndim) if a not in indexed)])
    return call("index", x, *arrays, axis=max(first, 0)) if arrays else x


def getitem(x: Variable, key: Any) -> Variable:
    result = _select(x, _items(x, key))
    return call("assign", x) if result is x else result


def _within_rank(value: Variable, rank: int) -> Variable:
    """A value may have more axes than its place, if those have size 1."""
    extra = list(range(value.ndim - rank))
    return call("squeeze", value, axes=extra) if extra else value


def _put(x: Variable, axis: int, indices: Sequence[Variable], value: Variable) -> Variable:
    """For indices that stand side by side, from `axis` on."""
    after = x.ndim - axis - sum(map(_span, indices))
    rank = axis + max(1 if _is_mask(index) else index.ndim for index in indices) + after
    return call("index_put", x, _within_rank(value, rank), *indices, axis=axis)


def setitem(x: Variable, index: Any, value: Operand) -> Variable:
    """A copy of `x` with `value` at `index`. Where a position is named twice, the last one wins."""
    items = _items(variable("setitem", x), index)
    value = as_type_of(x, value)
    used = [i for i, item in enumerate(items) if not _is_whole(item)]
    run = items[used[0] : used[-1] + 1] if used else []
    indices = [item for item in run if isinstance(item, Variable)]
    if run and len(indices) == len(run):
        return _put(x, used[0], indices, value)
    # Any other key is applied to the numbers of the elements, which tells where to write.
    flat, shape = x.flatten(), call("shape", x)
    places = _select(call("reshape", call("iota", call("shape", flat)), shape), items)
    values = call("expand_as", _within_rank(value, places.ndim), places)
    return call("reshape", call("scatter", flat, places, values), shape)
