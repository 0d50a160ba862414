"""Cumulative sums, and the reductions that are composed of simpler ones."""

from __future__ import annotations

import math

from numpy.typing import DTypeLike

from oarlock._graph import dtypes
from oarlock._graph.build import as_list, axis_of, call, convert, integer, variable
from oarlock._graph.errors import fail
from oarlock._graph.variable import Operand, Variable
from oarlock._ops import math as _math
from oarlock._ops import reductions
from oarlock._ops.reductions import Axes

__all__ = [
    "all",
    "amax",
    "amin",
    "any",
    "count_nonzero",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "cumulative_trapezoid",
    "diff",
    "logcumsumexp",
    "nanmean",
    "nansum",
    "prod",
    "reduce_as",
    "std",
    "trapezoid",
    "var",
]

amax = reductions.max
amin = reductions.min


def _typed(function: str, x: Variable, dtype: DTypeLike | None) -> Variable:
    variable(function, x)
    return x if dtype is None else convert(x, dtypes.resolve(dtype))


def _running(op: str, x: Variable, axis: int | None) -> Variable:
    if axis is not None and x.ndim > 0:
        return call(op, x, axis=axis)
    running = call(op, x.flatten(), axis=axis or 0)
    return running if axis is None else running.reshape([])


def cumsum(
    x: Variable, axis: int | None = None, dtype: DTypeLike | None = None, name: str | None = None
) -> Variable:
    """The cumulative sum, over all elements if there is no axis.

    Integers are summed as int64, unless `dtype` is given.
    """
    return _typed("cumsum", _running("cumsum", _typed("cumsum", x, dtype), axis), dtype)


def cumprod(
    x: Variable, dim: int | None = None, dtype: DTypeLike | None = None, name: str | None = None
) -> Variable:
    return _running("cumprod", _typed("cumprod", x, dtype), dim)


def diff(
    x: Variable,
    n: int = 1,
    axis: int = -1,
    prepend: Variable | None = None,
    append: Variable | None = None,
    name: str | None = None,
) -> Variable:
    before = (slice(None),) * axis_of("diff", axis, variable("diff", x).ndim)
    if integer("diff", n) < 1:
        fail(ValueError, f"diff: n must be at least 1, not {n}")
    x = call("concat", *(part for part in (prepend, x, append) if part is not None), axis=axis)
    for _ in range(n):
        later, earlier = x[(*before, slice(1, None))], x[(*before, slice(-1))]
        x = later != earlier if x.dtype == "bool" else later - earlier
    return x


def prod(
    x: Variable,
    axis: Axes = None,
    keepdim: bool = False,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Variable:
    return call("prod", _typed("prod", x, dtype), axes=as_list(axis), keepdim=bool(keepdim))


def count_nonzero(
    x: Variable, axis: Axes = None, keepdim: bool = False, name: str | None = None
) -> Variable:
    return _typed("count_nonzero", x, "bool").sum(axis, keepdim=keepdim)


def any(x: Variable, axis: Axes = None, keepdim: bool = False, name: str | None = None) -> Variable:
    return count_nonzero(_typed("any", x, "bool"), axis, keepdim) > 0


def all(x: Variable, axis: Axes = None, keepdim: bool = False, name: str | None = None) -> Variable:
    return count_nonzero(~_typed("all", x, "bool"), axis, keepdim) == 0


def var(
    x: Variable,
    axis: Axes = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    correction: float = 1,
) -> Variable:
    """It divides by the count less `correction`. `unbiased` sets that to 1 or 0."""
    if unbiased is not None and correction != 1:
        fail(ValueError, "var: give unbiased or correction, not both")
    correction = correction if unbiased is None else bool(unbiased)
    return call("var", x, axes=as_list(axis), keepdim=bool(keepdim), correction=float(correction))


def std(
    x: Variable,
    axis: Axes = None,
    unbiased: bool = True,
    keepdim: bool = False,
    name: str | None = None,
) -> Variable:
    """The standard deviation. Where it is 0, its gradient is 0 and not NaN."""
    return call(
        "std", x, axes=as_list(axis), keepdim=bool(keepdim), correction=float(bool(unbiased))
    )


def nansum(
    x: Variable,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
) -> Variable:
    return _math.where(variable("nansum", x).isnan(), 0, x).sum(axis, dtype, keepdim)


def nanmean(
    x: Variable, axis: Axes = None, keepdim: bool = False, name: str | None = None
) -> Variable:
    total = nansum(x, axis, keepdim=keepdim)
    return total / convert(count_nonzero(~x.isnan(), axis, keepdim), total.dtype)


# An axis of unknown size is taken to be no longer than this.
_LONGEST_AXIS = 2**32


def _positions_of_records(x: Variable, axis: int, *, largest: bool) -> Variable:
    """For each element, the position of the last extreme up to it. NaN is the most extreme.

    Each round doubles the span that an element has seen.
    """
    steps = call("iota", call("shape", x)[axis : axis + 1])
    best, places = x.detach(), steps.unsqueeze([-1] * (x.ndim - 1 - axis)).expand_as(x)
    length = _LONGEST_AXIS if x.shape[axis] < 0 else x.shape[axis]
    for doubling in range(max(length - 1, 0).bit_length()):
        earlier = (steps - 2**doubling).maximum(0)
        rival = best.index_select(earlier, axis)
        stays = (best >= rival if largest else best <= rival) | best.isnan()
        best = _math.where(stays, best, rival)
        places = _math.where(stays, places, places.index_select(earlier, axis))
    return places


def _along(function: str, x: Variable, axis: int | None) -> tuple[Variable, int]:
    rows = x.flatten() if variable(function, x).ndim == 0 or axis is None else x
    return rows, axis_of(function, axis or 0, rows.ndim)


def _records(
    function: str, x: Variable, axis: int | None, dtype: DTypeLike
) -> tuple[Variable, Variable]:
    rows, along = _along(function, x, axis)
    places = _positions_of_records(rows, along, largest=function == "cummax")
    values = rows.take_along_axis(places, along)
    places = convert(places, dtypes.index_type(function, dtype))
    is_scalar = x.ndim == 0 and axis is not None
    return (values.reshape([]), places.reshape([])) if is_scalar else (values, places)


def cummax(
    x: Variable, axis: int | None = None, dtype: DTypeLike = "int64", name: str | None = None
) -> tuple[Variable, Variable]:
    """The greatest element so far, and its last position."""
    return _records("cummax", x, axis, dtype)


def cummin(
    x: Variable, axis: int | None = None, dtype: DTypeLike = "int64", name: str | None = None
) -> tuple[Variable, Variable]:
    """The least element so far, and its last position."""
    return _records("cummin", x, axis, dtype)


def logcumsumexp(
    x: Variable, axis: int | None = None, dtype: DTypeLike | None = None, name: str | None = None
) -> Variable:
    """Each sum is shifted by the maximum so far, so it can neither overflow nor vanish."""
    rows, along = _along("logcumsumexp", _typed("logcumsumexp", x, dtype), axis)
    if not dtypes.is_float(rows.dtype):
        fail(TypeError, f"logcumsumexp: it takes floats, not {x}")
    shift = cummax(rows.detach(), along)[0].nan_to_num()
    rescaling = (shift.roll(1, along) - shift).minimum(0).exp()
    sums = call("scan", (rows - shift).exp(), rescaling, axis=along)
    result = _math.where(sums == 0, -math.inf, _math.where(sums == 0, 1, sums).log() + shift)
    return result.reshape([]) if x.ndim == 0 and axis is not None else result


def _trapezoids(
    function: str, y: Variable, x: Variable | None, dx: Operand | None, axis: int
) -> Variable:
    if x is not None and dx is not None:
        fail(ValueError, f"{function}: give x or dx, not both")
    axis = axis_of(function, axis, variable(function, y).ndim)
    widths = 1.0 if dx is None else dx
    if x is not None:
        is_shared = variable(function, x).ndim == 1
        widths = diff(
            x.unsqueeze([-1] * (y.ndim - 1 - axis)) if is_shared else x, axis=axis - y.ndim
        )
    before = (slice(None),) * axis
    return (y[(*before, slice(1, None))] + y[(*before, slice(-1))]) * widths / 2


def trapezoid(
    y: Variable,
    x: Variable | None = None,
    dx: Operand | None = None,
    axis: int = -1,
    name: str | None = None,
) -> Variable:
    return _trapezoids("trapezoid", y, x, dx, axis).sum(axis)


def cumulative_trapezoid(
    y: Variable,
    x: Variable | None = None,
    dx: Operand | None = None,
    axis: int = -1,
    name: str | None = None,
) -> Variable:
    return cumsum(_trapezoids("cumulative_trapezoid", y, x, dx, axis), axis)


def reduce_as(x: Variable, target: Variable, name: str | None = None) -> Variable:
    """Sums over the axes along which `target` would be broadcast to the shape of `x`."""
    added = variable("reduce_as", x).ndim - variable("reduce_as", target).ndim
    pairs = zip(x.shape[added:], target.shape, strict=False)
    if added < 0 or [(a, b) for a, b in pairs if b not in (1, a) and -1 not in (a, b)]:
        fail(ValueError, f"reduce_as: {target} cannot be broadcast to {x}")
    spread = [axis for axis, size in enumerate(target.shape, added) if size == 1]
    axes = [*range(added), *spread]
    return (x.sum(axes) if axes else x).view_as(target)
