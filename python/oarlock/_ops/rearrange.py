"""Moving, repeating and separating axes and elements."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from oarlock._graph.build import (
    ShapeLike,
    Size,
    as_list,
    axis_of,
    call,
    constant,
    integer,
    scalar_size,
    size_of,
    sizes,
    variable,
)
from oarlock._graph.errors import count, fail, unsupported
from oarlock._graph.variable import Variable
from oarlock._ops.manipulation import broadcast_to, slice_axis, split

__all__ = [
    "as_strided",
    "broadcast_tensors",
    "chunk",
    "combinations",
    "crop",
    "diagonal_scatter",
    "expand",
    "expand_as",
    "flip",
    "meshgrid",
    "moveaxis",
    "repeat_interleave",
    "roll",
    "rot90",
    "strided_slice",
    "swapaxes",
    "t",
    "tile",
    "unbind",
    "unflatten",
    "unfold",
    "unstack",
]


def moveaxis(
    x: Variable,
    source: int | Sequence[int],
    destination: int | Sequence[int],
    name: str | None = None,
) -> Variable:
    rank = variable("moveaxis", x).ndim
    old, new = (
        [axis_of("moveaxis", a, rank) for a in as_list(axes)] for axes in (source, destination)
    )
    if not len(old) == len(new) == len(set(old)) == len(set(new)):
        fail(ValueError, f"moveaxis: {source} and {destination} must name as many different axes")
    order = [axis for axis in range(rank) if axis not in old]
    for place, axis in sorted(zip(new, old, strict=True)):
        order.insert(place, axis)
    return x.transpose(order)


def swapaxes(x: Variable, axis1: int, axis2: int, name: str | None = None) -> Variable:
    order = list(range(variable("swapaxes", x).ndim))
    first, second = axis_of("swapaxes", axis1, x.ndim), axis_of("swapaxes", axis2, x.ndim)
    order[first], order[second] = second, first
    return x.transpose(order)


def t(input: Variable, name: str | None = None) -> Variable:
    if variable("t", input).ndim > 2:
        fail(ValueError, f"t: it takes at most two axes, not {input}; use transpose")
    return input.T


def unflatten(x: Variable, axis: int, shape: ShapeLike, name: str | None = None) -> Variable:
    axis = axis_of("unflatten", axis, variable("unflatten", x).ndim)
    old = [size_of(x, a) for a in range(x.ndim)]
    return call("reshape", x, sizes("unflatten", [*old[:axis], *shape, *old[axis + 1 :]], [x]))


def flip(x: Variable, axis: int | Sequence[int], name: str | None = None) -> Variable:
    return call("flip", x, axes=as_list(axis))


def roll(
    x: Variable,
    shifts: Size | Sequence[Size],
    axis: int | Sequence[int] | None = None,
    name: str | None = None,
) -> Variable:
    """Shifts cyclically. Without an axis, the elements are shifted as one flat vector."""
    if axis is None:
        return call("reshape", roll(variable("roll", x).flatten(), shifts, 0), call("shape", x))
    steps = list(shifts) if isinstance(shifts, Variable) and shifts.ndim > 0 else as_list(shifts)
    if len(steps) != len(as_list(axis)):
        fail(ValueError, f"roll: it takes one shift for each axis, not {shifts} for {axis}")
    for step, along in zip(steps, as_list(axis), strict=True):
        x = call("roll", x, scalar_size("roll", step, [x]), axis=along)
    return x


def expand(x: Variable, shape: ShapeLike, name: str | None = None) -> Variable:
    """A -1 keeps the size that `x` has there."""
    return broadcast_to(x, shape)


def expand_as(x: Variable, y: Variable, name: str | None = None) -> Variable:
    return call("expand_as", x, y)


def broadcast_tensors(input: Sequence[Variable], name: str | None = None) -> list[Variable]:
    tensors: list[Variable] = as_list(input)
    if not tensors:
        fail(ValueError, "broadcast_tensors: there is nothing to broadcast")
    widest = tensors[0]
    for x in tensors[1:]:
        widest = call("broadcast_with", widest, call("shape", x))
    return [expand_as(x, widest) for x in tensors]


def meshgrid(*args: Any, name: str | None = None, indexing: str | None = None) -> list[Variable]:
    """Takes vectors, or one list of them. `indexing` is "ij", the default, or "xy"."""
    vectors = as_list(args[0] if len(args) == 1 else args)
    if indexing not in (None, "ij", "xy") or any(variable("meshgrid", v).ndim > 1 for v in vectors):
        fail(ValueError, "meshgrid: it takes vectors, and the indexing 'ij' or 'xy'")
    count = len(vectors)
    grids = broadcast_tensors(
        [v.flatten().unsqueeze([-1] * (count - 1 - i)) for i, v in enumerate(vectors)]
    )
    return [swapaxes(grid, 0, 1) for grid in grids] if indexing == "xy" and count > 1 else grids


def tile(x: Variable, repeat_times: ShapeLike, name: str | None = None) -> Variable:
    return call("tile", x, sizes("tile", repeat_times, [x]))


def repeat_interleave(
    x: Variable,
    repeats: Size,
    axis: int | None = None,
    name: str | None = None,
    *,
    output_size: int | None = None,
) -> Variable:
    """`repeats` is one count, or a vector with a count for each position along the axis."""
    unsupported("repeat_interleave", output_size=output_size is not None)
    if not isinstance(repeats, Variable) or repeats.shape == (1,):
        repeats = scalar_size("repeat_interleave", repeats, [x])
    if axis is None:
        x, axis = variable("repeat_interleave", x).flatten(), 0
    return call("repeat_interleave", x, repeats, axis=axis)


def chunk(x: Variable, chunks: int, axis: int = 0, name: str | None = None) -> list[Variable]:
    return split(x, integer("chunk", chunks), axis)


def unstack(x: Variable, axis: int = 0, num: int | None = None) -> list[Variable]:
    """`num` is needed where the size of the axis is not known."""
    axis = axis_of("unstack", axis, variable("unstack", x).ndim)
    count = x.shape[axis] if num is None else num
    if count < 0 or x.shape[axis] not in (count, -1):
        fail(
            ValueError, f"unstack: axis {axis} of {x} must have a known size, and num must be that"
        )
    return [call("squeeze", part, axes=[axis]) for part in split(x, count, axis)] if count else []


def unbind(input: Variable, axis: int = 0) -> list[Variable]:
    return unstack(input, axis)


def strided_slice(
    x: Variable,
    axes: Sequence[int],
    starts: ShapeLike,
    ends: ShapeLike,
    strides: Sequence[int],
    name: str | None = None,
) -> Variable:
    if not len(axes) == len(starts) == len(ends) == len(strides):
        fail(ValueError, "strided_slice: axes, starts, ends and strides must have the same length")
    for axis, start, end, step in zip(axes, starts, ends, strides, strict=True):
        x = slice_axis(variable("strided_slice", x), axis, start, end, step)
    return x


def rot90(
    x: Variable, k: int = 1, axes: Sequence[int] = (0, 1), name: str | None = None
) -> Variable:
    """Turns `k` times from the first axis toward the second."""
    plane = [axis_of("rot90", axis, variable("rot90", x).ndim) for axis in axes]
    if len(plane) != 2 or plane[0] == plane[1]:
        fail(ValueError, f"rot90: it takes two different axes, not {axes}")
    turns = integer("rot90", k) % 4
    if turns % 2 == 0:
        return flip(x, plane) if turns else x.clone()
    return swapaxes(flip(x, plane[1 if turns == 1 else 0]), plane[0], plane[1])


def crop(
    x: Variable,
    shape: ShapeLike | None = None,
    offsets: ShapeLike | None = None,
    name: str | None = None,
) -> Variable:
    """The block of this shape that starts at the offsets. A size of -1 reaches to the end."""
    rank = variable("crop", x).ndim
    lengths: list[Size] = [-1] * rank if shape is None else list(shape)
    starts: list[Size] = [0] * rank if offsets is None else list(offsets)
    if not len(lengths) == len(starts) == rank:
        fail(ValueError, f"crop: it takes a size and an offset for each axis of {x}")
    for axis, (start, length) in enumerate(zip(starts, lengths, strict=True)):
        size = size_of(x, axis)
        if isinstance(start, Variable) or isinstance(length, Variable):
            first, span = (scalar_size("crop", each, [x]) for each in (start, length))
            # Unlike a slice, an index raises if the block reaches outside.
            span = call("where", span == -1, size - first, span)
            x = call("index", x, call("iota", span.flatten()) + first, axis=axis)
        elif start < 0 or length < -1 or 0 <= x.shape[axis] < start + max(length, 0):
            fail(ValueError, f"crop: the block {shape} at {offsets} lies outside {x}")
        else:
            x = slice_axis(x, axis, start, size if length == -1 else start + length)
    return x


def unfold(x: Variable, axis: int, size: int, step: int, name: str | None = None) -> Variable:
    """Windows of this size along the axis, `step` apart. Each lies along a new last axis."""
    axis = axis_of("unfold", axis, variable("unfold", x).ndim)
    if 0 <= x.shape[axis] < count("unfold", "size", size):
        fail(ValueError, f"unfold: a window of {size} does not fit along axis {axis} of {x}")
    windows = (size_of(x, axis) - size) // count("unfold", "step", step) + 1
    starts, within = (call("iota", sizes("unfold", [n], [x])) for n in (windows, size))
    places = starts.unsqueeze(1) * step + within
    return moveaxis(call("index", x, places, axis=axis), axis + 1, -1)


def as_strided(
    x: Variable,
    shape: Sequence[int],
    stride: Sequence[int],
    offset: int = 0,
    name: str | None = None,
) -> Variable:
    """A copy of the elements of the flat `x` from `offset` on, `stride` apart along each axis.

    As in Paddle, `offset` is in bytes and `stride` is in elements.
    """
    first, rest = divmod(count("as_strided", "offset", offset, 0), x.element_size())
    if rest or len(shape) != len(stride):
        fail(
            ValueError, "as_strided: it needs a stride for each size, and a whole element's offset"
        )
    places = constant(first, "int64", [x])
    for size, step in zip(shape, stride, strict=True):
        steps = call("iota", sizes("as_strided", [size], [x]))
        places = places.unsqueeze(-1) + steps * count("as_strided", "stride", step, 0)
    return call("index", x.flatten(), places, axis=0)


def combinations(
    x: Variable, r: int = 2, with_replacement: bool = False, name: str | None = None
) -> Variable:
    """A row for each choice of `r` elements of a vector, in the order of `itertools`."""
    if variable("combinations", x).ndim != 1 or x.shape[0] < 0:
        fail(ValueError, f"combinations: it takes a vector of known size, not {x}")
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    rows = list(choose(range(x.shape[0]), count("combinations", "r", r, 0)))
    if not (rows and r):
        return x.new_zeros([0, r] if r else [0])
    return call("index", x, constant(rows, "int64", [x]), axis=0)


def diagonal_scatter(
    x: Variable,
    y: Variable,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    name: str | None = None,
) -> Variable:
    """`x`, with `y` in place of what `diagonal` would give."""
    flat = variable("diagonal_scatter", x).flatten()
    numbered = call("iota", call("shape", flat)).view_as(x)
    places = numbered.diagonal(offset, axis1, axis2)
    if places.ndim != y.ndim or any(
        a != b and -1 not in (a, b) for a, b in zip(places.shape, y.shape, strict=True)
    ):
        fail(ValueError, f"diagonal_scatter: the diagonal is {list(places.shape)}, but y is {y}")
    return flat.scatter(places.flatten(), y.flatten()).view_as(x)
