"""Turning class numbers and lengths into rows."""

from __future__ import annotations

from numpy.typing import DTypeLike

from oarlock._graph import dtypes
from oarlock._graph.build import Size, call, sizes, variable
from oarlock._graph.variable import Variable

__all__ = ["label_smooth", "one_hot", "sequence_mask"]


def one_hot(x: Variable, num_classes: Size = -1, name: str | None = None) -> Variable:
    """float32, with a new last axis. By default that is just long enough for the greatest class."""
    if not isinstance(num_classes, Variable) and num_classes == -1:
        num_classes = variable("one_hot", x).max() + 1
    return call("one_hot", x, sizes("one_hot", [num_classes], [x]))


def sequence_mask(
    x: Variable, maxlen: Size | None = None, dtype: DTypeLike = "int64", name: str | None = None
) -> Variable:
    """For each length, that many ones and then zeros: `maxlen` in all, by default the greatest."""
    if maxlen is None:
        maxlen = variable("sequence_mask", x).max()
    width = sizes("sequence_mask", [maxlen], [x])
    return call("sequence_mask", x, width, dtype=dtypes.resolve(dtype))


def label_smooth(
    label: Variable,
    prior_dist: Variable | None = None,
    epsilon: float = 0.1,
    name: str | None = None,
) -> Variable:
    """Mixes in a fraction `epsilon` of `prior_dist`, by default uniform on the last axis."""
    prior = [] if prior_dist is None else [prior_dist]
    return call("label_smooth", label, *prior, epsilon=epsilon)
