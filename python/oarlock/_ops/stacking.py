"""NumPy's ways to stack and split, which choose the axis by the rank."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock._graph.build import Size, as_list, axis_of, call, integer, size_of, variable
from oarlock._graph.errors import count, fail
from oarlock._graph.variable import Variable
from oarlock._ops.creation import to_tensor
from oarlock._ops.manipulation import END, concat, slice_axis, stack
from oarlock._ops.rearrange import meshgrid

__all__ = [
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "cartesian_prod",
    "column_stack",
    "dsplit",
    "dstack",
    "hsplit",
    "hstack",
    "row_stack",
    "tensor_split",
    "vsplit",
    "vstack",
]

# For each least rank, the axes to add to a tensor of each lower rank.
_NEW_AXES = {1: [[0]], 2: [[0, 1], [0]], 3: [[0, 1, 2], [0, 2], [2]]}


def _at_least(rank: int, inputs: Any) -> list[Variable]:
    tensors = [x if isinstance(x, Variable) else to_tensor(x) for x in as_list(inputs)]
    return [
        call("unsqueeze", x, axes=_NEW_AXES[rank][x.ndim]) if x.ndim < rank else x for x in tensors
    ]


def _one_or_all(rank: int, inputs: Sequence[Any]) -> Any:
    if len(inputs) == 1 and isinstance(inputs[0], list | tuple):
        inputs = inputs[0] if any(isinstance(x, Variable) for x in inputs[0]) else inputs
    results = _at_least(rank, inputs)
    return results[0] if len(results) == 1 else results


def atleast_1d(*inputs: Variable, name: str | None = None) -> Any:
    return _one_or_all(1, inputs)


def atleast_2d(*inputs: Variable, name: str | None = None) -> Any:
    return _one_or_all(2, inputs)


def atleast_3d(*inputs: Variable, name: str | None = None) -> Any:
    return _one_or_all(3, inputs)


def hstack(x: Sequence[Variable], name: str | None = None) -> Variable:
    parts = _at_least(1, x)
    return concat(parts, 0 if parts and parts[0].ndim == 1 else 1)


def vstack(x: Sequence[Variable], name: str | None = None) -> Variable:
    return concat(_at_least(2, x), 0)


row_stack = vstack


def dstack(x: Sequence[Variable], name: str | None = None) -> Variable:
    return concat(_at_least(3, x), 2)


def column_stack(x: Sequence[Variable], name: str | None = None) -> Variable:
    return concat([part.unsqueeze(1) if part.ndim == 1 else part for part in _at_least(1, x)], 1)


def cartesian_prod(x: Sequence[Variable], name: str | None = None) -> Variable:
    """A row for each way to take one element from each vector."""
    columns = [grid.flatten() for grid in meshgrid(x)]
    return columns[0] if len(columns) == 1 else stack(columns, 1)


def tensor_split(
    x: Variable, num_or_indices: int | Sequence[int], axis: int = 0, name: str | None = None
) -> list[Variable]:
    """Splits at these positions, or into this many parts, of which the first may be one longer."""
    axis = axis_of("tensor_split", axis, variable("tensor_split", x).ndim)
    cuts: list[Size]
    if isinstance(num_or_indices, int | np.integer):
        parts, size = count("tensor_split", "the number of parts", num_or_indices), size_of(x, axis)
        longer = size % parts
        least = Variable.minimum if isinstance(longer, Variable) else min
        cuts = [size // parts * i + least(longer, i) for i in range(1, parts)]
    else:
        cuts = [integer("tensor_split", cut) for cut in as_list(num_or_indices)]
    return [slice_axis(x, axis, *ends) for ends in itertools.pairwise([0, *cuts, END])]


def _with_rank(function: str, x: Variable, least: int) -> Variable:
    if variable(function, x).ndim < least:
        fail(ValueError, f"{function}: it needs a rank of at least {least}, not {x}")
    return x


def hsplit(
    x: Variable, num_or_indices: int | Sequence[int], name: str | None = None
) -> list[Variable]:
    return tensor_split(_with_rank("hsplit", x, 1), num_or_indices, min(x.ndim - 1, 1))


def vsplit(
    x: Variable, num_or_indices: int | Sequence[int], name: str | None = None
) -> list[Variable]:
    return tensor_split(_with_rank("vsplit", x, 2), num_or_indices, 0)


def dsplit(
    x: Variable, num_or_indices: int | Sequence[int], name: str | None = None
) -> list[Variable]:
    return tensor_split(_with_rank("dsplit", x, 3), num_or_indices, 2)
