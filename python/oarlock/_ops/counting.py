"""Finding equal elements, and counting them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from oarlock._graph import dtypes
from oarlock._graph.build import axis_of, call, constant, convert, promote, size_of, sizes, variable
from oarlock._graph.errors import count, fail
from oarlock._graph.variable import Variable
from oarlock._ops.creation import linspace, zeros
from oarlock._ops.math import where
from oarlock._ops.search import searchsorted

__all__ = [
    "histogram",
    "histogram_bin_edges",
    "histogramdd",
    "isin",
    "mode",
    "unique",
    "unique_consecutive",
]


def _slices(function: str, x: Variable, axis: int | None) -> tuple[Variable, int, Variable]:
    """The tensor and the axis to choose along, and a matrix with a row for each slice."""
    if axis is None:
        x, axis = variable(function, x).flatten(), 0
    axis = axis_of(function, axis, variable(function, x).ndim)
    return x, axis, x.detach().moveaxis(axis, 0).unsqueeze(-1).flatten(1)


def _runs(rows: Variable) -> tuple[Variable, Variable, Variable]:
    """Where each run of equal rows starts, the run that each row is in, and the runs' lengths."""
    total = call("shape", rows)[:1]
    is_start = (rows != rows.roll(1, 0)).any(1) | (call("iota", total) == 0)
    starts = call("nonzero", is_start).flatten()
    return starts, is_start.cumsum() - 1, starts.diff(append=total)


def _chosen(function: str, values: Variable, dtype: DTypeLike, *extras: Variable | None) -> Any:
    dtype = dtypes.index_type(function, dtype)
    wanted = [convert(extra, dtype) for extra in extras if extra is not None]
    return (values, *wanted) if wanted else values


def unique(
    x: Variable,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: DTypeLike = "int64",
    sorted: bool = True,
    name: str | None = None,
) -> Any:
    """The distinct elements, or slices along the axis, in order whatever `sorted` says.

    The result's size depends on data, so each new count needs a new plan.
    """
    x, axis, rows = _slices("unique", x, axis)
    if rows.shape[1] < 0:
        fail(ValueError, f"unique: all sizes of {x} but that of axis {axis} must be known")
    keys = convert(rows, "int32") if rows.dtype == "bool" else rows
    order = call("iota", call("shape", rows)[:1])
    for column in reversed(range(rows.shape[1])):  # Stable sorts, the most significant last.
        order = order[keys[:, column][order].argsort()]
    starts, run_of, lengths = _runs(rows[order])
    firsts = order[starts]
    return _chosen(
        "unique",
        x.index_select(firsts, axis),
        dtype,
        firsts if return_index else None,
        order.scatter(order, run_of) if return_inverse else None,
        lengths if return_counts else None,
    )


def unique_consecutive(
    x: Variable,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> Any:
    """The first of each run of equal elements, or of equal slices along the axis."""
    x, axis, rows = _slices("unique_consecutive", x, axis)
    starts, run_of, lengths = _runs(rows)
    return _chosen(
        "unique_consecutive",
        x.index_select(starts, axis),
        dtype,
        run_of if return_inverse else None,
        lengths if return_counts else None,
    )


def _occurrences(ordered: Variable, x: Variable) -> Variable:
    return searchsorted(ordered, x, right=True) - searchsorted(ordered, x)


def isin(
    x: Variable,
    test_x: Variable,
    assume_unique: bool = False,
    invert: bool = False,
    name: str | None = None,
) -> Variable:
    x, test_x = promote(variable("isin", x), variable("isin", test_x))
    counts = call("reshape", _occurrences(test_x.flatten().sort(), x.flatten()), call("shape", x))
    found = (counts > 0) & ~x.isnan()
    return ~found if invert else found


def mode(
    x: Variable, axis: int = -1, keepdim: bool = False, name: str | None = None
) -> tuple[Variable, Variable]:
    """The most frequent value, or the least of several, and its last position."""
    if variable("mode", x).ndim == 0:
        return x.clone(), constant(0, "int64", [x])
    axis = axis_of("mode", axis, x.ndim)
    rows = x.detach().moveaxis(axis, -1)
    ordered, order = rows.topk(size_of(rows, -1), largest=False)
    counts = _occurrences(ordered, ordered)
    last = counts.argmax(-1, keepdim=True) + counts.max(-1, keepdim=True) - 1
    positions = order.take_along_axis(last, -1).moveaxis(-1, axis)
    values = x.take_along_axis(positions, axis)
    return (values, positions) if keepdim else (values.squeeze(axis), positions.squeeze(axis))


def _range(
    function: str, x: Variable, low: float, high: float, margin: float
) -> tuple[Variable, Variable]:
    """Two zeros mean the range of the data. An empty range is widened by the margin."""
    if high < low:
        fail(ValueError, f"{function}: min, {low}, is above max, {high}")
    first, last = (x.min(), x.max()) if low == high == 0 else promote(x, low, high)[1:]
    widening = convert(first == last, x.dtype) * margin
    return first - widening, last + widening


def _samples(function: str, x: Variable) -> Variable:
    flat = variable(function, x).detach().flatten()
    return flat if dtypes.is_float(x.dtype) else convert(flat, "float64")


def histogram(
    input: Variable,
    bins: int = 100,
    min: float = 0.0,
    max: float = 0.0,
    weight: Variable | None = None,
    density: bool = False,
    name: str | None = None,
) -> Variable:
    """Counts the elements in equal bins from `min` to `max`, by default the range of the data."""
    x, bins = _samples("histogram", input), count("histogram", "bins", bins)
    low, high = _range("histogram", x, min, max, 1)
    is_inside = (x >= low) & (x <= high)
    places = convert(where(is_inside, (x - low) * bins / (high - low), 0), "int64")
    if weight is None:
        terms = convert(is_inside, "int64")
    else:
        terms = where(is_inside, convert(variable("histogram", weight), "float32").flatten(), 0)
    totals = call(
        "scatter_add",
        zeros(sizes("histogram", [bins], [x]), terms.dtype),
        places.clip(max=bins - 1),
        terms,
    )
    if not density:
        return totals
    totals = convert(totals, "float32")
    return totals / (totals.sum() * convert((high - low) / bins, "float32"))


def histogram_bin_edges(
    input: Variable, bins: int = 100, min: float = 0.0, max: float = 0.0, name: str | None = None
) -> Variable:
    low, high = _range("histogram_bin_edges", _samples("histogram_bin_edges", input), min, max, 0.5)
    return linspace(low, high, count("histogram_bin_edges", "bins", bins) + 1)


def _edges(column: Variable, bins: int | Variable, bounds: Sequence[float]) -> Variable:
    if isinstance(bins, Variable):
        return convert(bins, column.dtype)
    low, high = _range("histogramdd", column, bounds[0], bounds[1], 0.5)
    return linspace(low, high, count("histogramdd", "bins", bins) + 1, column.dtype)


def histogramdd(
    x: Variable,
    bins: int | Sequence[int] | Sequence[Variable] = 10,
    ranges: Sequence[float] | None = None,
    density: bool = False,
    weights: Variable | None = None,
    name: str | None = None,
) -> tuple[Variable, list[Variable]]:
    """Counts points, whose coordinates are on the last axis, in a grid. Also returns its edges.

    `bins` has a number or the edges for each coordinate, and `ranges` is [min, max, min, max, ...].
    """
    if variable("histogramdd", x).ndim < 2 or (rank := x.shape[-1]) < 1:
        fail(ValueError, f"histogramdd: it takes points with a known number of coordinates: {x}")
    per_axis: Sequence[int | Variable] = [bins] * rank if isinstance(bins, int) else list(bins)
    bounds = [0.0] * (2 * rank) if ranges is None else ranges
    if (len(per_axis), len(bounds)) != (rank, 2 * rank):
        fail(ValueError, f"histogramdd: bins needs {rank} items, and ranges {2 * rank}")
    points = _samples("histogramdd", x).reshape([-1, rank])
    terms = call("ones_like", points[:, 0]) if weights is None else weights.flatten()
    cells, volumes, edges = constant(0, "int64", [x]), constant(1, points.dtype, [x]), []
    for axis, given in enumerate(per_axis):
        column = points[:, axis]
        ends = _edges(column, given, bounds[2 * axis : 2 * axis + 2])
        size = size_of(ends, 0) - 1
        # A point on the last edge belongs to the last bin.
        cells = cells * size + searchsorted(ends[1:-1], column, right=True)
        terms = where((column >= ends[0]) & (column <= ends[-1]), terms, 0)
        volumes = volumes.unsqueeze(-1) * (ends[1:] - ends[:-1])
        edges.append(ends)
    empty = call("zeros_like", volumes)
    totals = call("scatter_add", empty.flatten(), cells, convert(terms, points.dtype))
    totals = totals.view_as(volumes)
    return totals / totals.sum() / volumes if density else totals, edges
