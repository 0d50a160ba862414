"""Reductions that are one op each. Those that are made of them are in statistics.py."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from numpy.typing import DTypeLike

from oarlock._graph import dtypes
from oarlock._graph.build import as_list, axis_of, call, convert, variable
from oarlock._graph.variable import Variable
from oarlock._ops.math import cast

__all__ = ["argmax", "argmin", "logsumexp", "max", "mean", "min", "sum"]

Axes: TypeAlias = int | Sequence[int] | None


def _reduce(op: str, x: Variable, axis: Axes, keepdim: bool) -> Variable:
    return call(op, x, axes=as_list(axis), keepdim=bool(keepdim))


def sum(
    x: Variable,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
) -> Variable:
    """Integers and bools are summed as int64, unless `dtype` says otherwise."""
    if dtype is None:
        return _reduce("sum", x, axis, keepdim)
    return convert(_reduce("sum", cast(x, dtype), axis, keepdim), dtypes.resolve(dtype))


def mean(
    x: Variable, axis: Axes = None, keepdim: bool = False, name: str | None = None
) -> Variable:
    return _reduce("mean", x, axis, keepdim)


def max(x: Variable, axis: Axes = None, keepdim: bool = False, name: str | None = None) -> Variable:
    """Equal maxima share the gradient."""
    return _reduce("max", x, axis, keepdim)


def min(x: Variable, axis: Axes = None, keepdim: bool = False, name: str | None = None) -> Variable:
    """Equal minima share the gradient."""
    return _reduce("min", x, axis, keepdim)


def logsumexp(
    x: Variable, axis: Axes = None, keepdim: bool = False, name: str | None = None
) -> Variable:
    return _reduce("logsumexp", x, axis, keepdim)


def _position(op: str, x: Variable, axis: int | None, keepdim: bool, dtype: DTypeLike) -> Variable:
    dtype = dtypes.index_type(op, dtype)
    if variable(op, x).ndim == 0 or axis is None:
        axis_of(op, axis or 0, 1)
        found = call(op, x.flatten()).reshape([1] * x.ndim if keepdim else [])
    else:
        found = call(op, x, axis=axis)
        found = found if keepdim else call("squeeze", found, axes=[axis])
    return convert(found, dtype)


def argmax(
    x: Variable,
    axis: int | None = None,
    keepdim: bool = False,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> Variable:
    """The first position of the maximum. NaN counts as the greatest."""
    return _position("argmax", x, axis, keepdim, dtype)


def argmin(
    x: Variable,
    axis: int | None = None,
    keepdim: bool = False,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> Variable:
    """The first position of the minimum. NaN counts as the least."""
    return _position("argmin", x, axis, keepdim, dtype)
