"""Cumulative sums, and the reductions that are composed of simpler ones."""

from __future__ import annotations

from numpy.typing import DTypeLike

from oarlock._graph import dtypes
from oarlock._graph.build import as_list, axis_of, call, convert, integer, variable
from oarlock._graph.errors import fail
from oarlock._graph.variable import Variable
from oarlock._ops import math as _math
from oarlock._ops import reductions
from oarlock._ops.reductions import Axes

__all__ = [
    "all",
    "amax",
    "amin",
    "any",
    "count_nonzero",
    "cumprod",
    "cumsum",
    "diff",
    "nanmean",
    "nansum",
    "prod",
    "std",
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
