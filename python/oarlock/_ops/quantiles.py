"""Quantiles, with NaN either spreading or left out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock._graph import dtypes
from oarlock._graph.build import as_list, axis_of, call, constant, convert, size_of, variable
from oarlock._graph.errors import fail, number, one_of
from oarlock._graph.variable import Variable
from oarlock._ops.math import where
from oarlock._ops.reductions import Axes

__all__ = ["nanmedian", "nanquantile", "quantile"]


def _rows(function: str, x: Variable, axis: Axes) -> tuple[Variable, list[int]]:
    """Joins the axes into a last one. Also returns which they were."""
    rank = variable(function, x).ndim
    axes = sorted(axis_of(function, a, rank) for a in as_list(axis)) or list(range(rank))
    rows = x.moveaxis(axes, range(rank - len(axes), rank)).flatten(rank - len(axes))
    return rows if dtypes.is_float(x.dtype) else convert(rows, dtypes.get_default_dtype()), axes


def _fractions(function: str, q: Any, x: Variable) -> Variable:
    if isinstance(q, Variable):
        if q.ndim > 1:
            fail(ValueError, f"{function}: q must be a number or a vector, not {q}")
        return convert(q, "float64").flatten()
    if not as_list(q):
        fail(ValueError, f"{function}: q is empty")
    return constant([number(function, "q", each, 0, 1) for each in as_list(q)], "float64", [x])


def _quantile(
    function: str, x: Variable, q: Any, axis: Axes, keepdim: bool, method: str, *, skip_nan: bool
) -> Variable:
    one_of(function, "interpolation", method, "linear", "lower", "higher", "nearest", "midpoint")
    rows, axes = _rows(function, x, axis)
    fractions, ordered = _fractions(function, q, x), rows.sort()
    numbers = (~rows.isnan()).sum(-1, keepdim=True)
    places = fractions * convert((numbers - 1).maximum(0), "float64")
    if not skip_nan:  # A NaN is sorted last.
        places = where(numbers < size_of(rows, -1), -1, places)

    def at(whole: Variable) -> Variable:
        return ordered.take_along_axis(convert(whole, "int64"), -1)

    if method in ("linear", "midpoint"):
        weight = convert(places - places.floor(), rows.dtype) if method == "linear" else 0.5
        low, high = at(places.floor()), at(places.ceil())
        # Between two equal infinities, interpolation would give NaN.
        is_kept = (low == high) & low.isinf()
        found = where(is_kept, low, where(is_kept, 0, low).lerp(where(is_kept, 0, high), weight))
    else:
        found = at(call({"lower": "floor", "higher": "ceil", "nearest": "round"}[method], places))
    found = found.moveaxis(-1, 0)
    found = found.squeeze(0) if fractions.shape == (1,) else found
    extra = int(fractions.shape != (1,))
    return found.unsqueeze([a + extra for a in axes]) if keepdim else found


def quantile(
    x: Variable,
    q: float | Sequence[float] | Variable,
    axis: Axes = None,
    keepdim: bool = False,
    interpolation: str = "linear",
    name: str | None = None,
) -> Variable:
    """Several fractions in `q` give a new first axis. Any NaN makes the result NaN."""
    return _quantile("quantile", x, q, axis, keepdim, interpolation, skip_nan=False)


def nanquantile(
    x: Variable,
    q: float | Sequence[float] | Variable,
    axis: Axes = None,
    keepdim: bool = False,
    interpolation: str = "linear",
) -> Variable:
    return _quantile("nanquantile", x, q, axis, keepdim, interpolation, skip_nan=True)


def nanmedian(
    x: Variable,
    axis: Axes = None,
    keepdim: bool = False,
    mode: str = "avg",
    name: str | None = None,
) -> Any:
    """Of the middle two, "avg" takes the mean and "min" the lower.

    With "min" and one axis that is given as a number, it also returns the positions.
    """
    method = "midpoint" if one_of("nanmedian", "mode", mode, "avg", "min") == "avg" else "lower"
    middle = _quantile("nanmedian", x, 0.5, axis, keepdim, method, skip_nan=True)
    if mode == "avg":
        return middle
    middle = convert(middle, x.dtype)
    if not isinstance(axis, int):
        return middle
    return middle, (x == (middle if keepdim else middle.unsqueeze(axis))).astype("int32").argmax(
        axis, keepdim
    )
