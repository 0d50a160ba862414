"""Sorting and searching. NaN comes after every number, and every sort is stable."""

from __future__ import annotations

from oarlock._graph.build import (
    Size,
    axis_of,
    call,
    call_many,
    convert,
    integer,
    scalar_size,
    size_of,
    sizes,
    variable,
)
from oarlock._graph.errors import fail, unsupported
from oarlock._graph.variable import Variable
from oarlock._ops.creation import zeros

__all__ = [
    "argsort",
    "bincount",
    "bucketize",
    "kthvalue",
    "median",
    "nonzero",
    "searchsorted",
    "sort",
    "topk",
]


def topk(
    x: Variable,
    k: Size,
    axis: int | None = None,
    largest: bool = True,
    sorted: bool = True,
    name: str | None = None,
) -> tuple[Variable, Variable]:
    """The values and their positions. They are in order, whatever `sorted` says."""
    rows = x if variable("topk", x).ndim > 0 else x.flatten()
    axis = -1 if axis is None else axis
    values, positions = call_many(
        "topk", [rows, scalar_size("topk", k, [x])], axis=axis, largest=bool(largest)
    )
    return (values, positions) if x.ndim > 0 else (values.reshape([]), positions.reshape([]))


def _sorted(function: str, x: Variable, axis: int, descending: bool) -> tuple[Variable, Variable]:
    axis = axis_of(function, axis, max(variable(function, x).ndim, 1))
    return topk(x, size_of(x, axis) if x.ndim > 0 else 1, axis, descending)


def sort(
    x: Variable,
    axis: int = -1,
    descending: bool = False,
    stable: bool = False,
    name: str | None = None,
) -> Variable:
    return _sorted("sort", x, axis, descending)[0]


def argsort(
    x: Variable,
    axis: int = -1,
    descending: bool = False,
    stable: bool = False,
    name: str | None = None,
) -> Variable:
    return _sorted("argsort", x, axis, descending)[1]


def searchsorted(
    sorted_sequence: Variable,
    values: Variable,
    out_int32: bool = False,
    right: bool = False,
    name: str | None = None,
) -> Variable:
    places = call("searchsorted", sorted_sequence, values, right=bool(right))
    return convert(places, "int32" if out_int32 else "int64")


def bucketize(
    x: Variable,
    sorted_sequence: Variable,
    out_int32: bool = False,
    right: bool = False,
    name: str | None = None,
) -> Variable:
    return searchsorted(sorted_sequence, x, out_int32, right)


def nonzero(x: Variable, as_tuple: bool = False) -> Variable | tuple[Variable, ...]:
    """The result's size depends on data, so each new count needs a new plan."""
    found = call("nonzero", x)
    return tuple(found[:, axis] for axis in range(x.ndim)) if as_tuple else found


def _ranked(function: str, x: Variable, axis: int, skipped: Size, count: Size) -> Variable:
    """The positions of `count` elements along the axis, after the `skipped` smallest."""
    swap = list(range(x.ndim))
    swap[axis], swap[-1] = swap[-1], swap[axis]
    ranks = sizes(function, [skipped, count], [x])
    return call("arg_select", x.transpose(swap), ranks).transpose(swap)


def kthvalue(
    x: Variable, k: int, axis: int | None = None, keepdim: bool = False, name: str | None = None
) -> tuple[Variable, Variable]:
    """The k-th smallest value, counted from 1, and its position."""
    if integer("kthvalue", k) < 1:
        fail(ValueError, f"kthvalue: k must be at least 1, not {k}")
    axis = axis_of("kthvalue", -1 if axis is None else axis, variable("kthvalue", x).ndim)
    positions = _ranked("kthvalue", x, axis, k - 1, 1)
    values = call("take_along_axis", x, positions, axis=axis)
    return (values, positions) if keepdim else (values.squeeze(axis), positions.squeeze(axis))


def median(
    x: Variable,
    axis: int | None = None,
    keepdim: bool = False,
    mode: str = "avg",
    name: str | None = None,
) -> Variable:
    """For an even count, it is the mean of the middle two. Any NaN makes the result NaN."""
    unsupported("median", mode=mode != "avg")
    if axis is None:
        return median(variable("median", x).flatten(), 0).reshape([1] * x.ndim * bool(keepdim))
    axis = axis_of("median", axis, variable("median", x).ndim)
    count = size_of(x, axis)
    greatest = call("argmax", x, axis=axis)  # It finds a NaN, if there is one.
    central = _ranked("median", x, axis, (count - 1) // 2, 2 - count % 2)
    chosen = call("take_along_axis", x, call("concat", central, greatest, axis=axis), axis=axis)
    chosen = convert(chosen, "float64" if x.dtype == "float64" else "float32")
    low, high, last = (chosen[(*[slice(None)] * axis, i)] for i in (0, -2, -1))
    middle = call("where", last.isnan(), last, low / 2 + high / 2)
    return middle.unsqueeze(axis) if keepdim else middle


def bincount(
    x: Variable, weights: Variable | None = None, minlength: int = 0, name: str | None = None
) -> Variable:
    """The result's size depends on the largest element, so each new one needs a new plan."""
    if variable("bincount", x).ndim != 1 or "int" not in x.dtype:
        fail(TypeError, f"bincount: it takes a vector of integers, not {x}")
    x = convert(x, "int64")
    size = call("concat", call("reduce_max", x) + 1, sizes("bincount", [minlength], [x])).max()
    terms = call("ones_like", x) if weights is None else weights
    # Only a negative element can be out of range. If there is none, the check gives 0.
    least = call("check_index", call("reduce_min", x).clip(max=0), size, inclusive=True)
    return call("scatter_add", zeros([size + least[0]], terms.dtype), x, terms)
