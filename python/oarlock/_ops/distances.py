"""Distances between tensors, and between their rows."""

from __future__ import annotations

from oarlock._graph.build import axis_of, size_of, variable
from oarlock._graph.errors import fail, one_of
from oarlock._graph.variable import Variable
from oarlock._ops.linalg import vector_norm
from oarlock._ops.math import where
from oarlock._ops.matrices import triu_indices

__all__ = ["cdist", "dist", "pdist", "renorm"]

# Up to this many rows, Paddle's default subtracts them, which is slower but loses no precision.
_MOST_ROWS_TO_SUBTRACT = 25
_AS_NEEDED = "use_mm_for_euclid_dist_if_necessary"
_ALWAYS, _NEVER = "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"


def dist(x: Variable, y: Variable, p: float = 2, name: str | None = None) -> Variable:
    return vector_norm(variable("dist", x) - y, p)


def cdist(
    x: Variable,
    y: Variable,
    p: float = 2.0,
    compute_mode: str = _AS_NEEDED,
    name: str | None = None,
) -> Variable:
    """The distance from each row of `x` to each row of `y`. At 0 its gradient is 0."""
    one_of("cdist", "compute_mode", compute_mode, _AS_NEEDED, _ALWAYS, _NEVER)
    if min(variable("cdist", x).ndim, variable("cdist", y).ndim) < 2 or (
        x.shape[-1] != y.shape[-1] and min(x.shape[-1], y.shape[-1]) >= 0
    ):
        fail(ValueError, f"cdist: it takes matrices with rows of one length, not {x} and {y}")
    if p < 0:
        fail(ValueError, f"cdist: p must be at least 0, not {p}")
    is_small = all(0 <= each.shape[-2] <= _MOST_ROWS_TO_SUBTRACT for each in (x, y))
    if p != 2 or compute_mode == _NEVER or (compute_mode == _AS_NEEDED and is_small):
        return vector_norm(x.unsqueeze(-2) - y.unsqueeze(-3), p, -1)
    squares = x.square().sum(-1, keepdim=True) + y.square().sum(-1).unsqueeze(-2) - 2 * (x @ y.mT)
    return where(squares <= 0, 0, where(squares <= 0, 1, squares).sqrt())


def pdist(x: Variable, p: float = 2.0, name: str | None = None) -> Variable:
    """The distance of each pair of rows, in the order of the upper triangle."""
    if variable("pdist", x).ndim != 2:
        fail(ValueError, f"pdist: it takes a matrix, not {x}")
    pairs = triu_indices(size_of(x, 0), offset=1)
    return vector_norm(x[pairs[0]] - x[pairs[1]], p, -1)


def renorm(x: Variable, p: float, axis: int, max_norm: float) -> Variable:
    """Scales down each slice along the axis whose norm is above `max_norm`."""
    axis = axis_of("renorm", axis, variable("renorm", x).ndim)
    others = [a for a in range(x.ndim + 1) if a != axis]
    norms = vector_norm(x.unsqueeze(-1), p, others, keepdim=True).squeeze(-1)
    return x * where(norms > max_norm, max_norm / where(norms > max_norm, norms, 1), 1)
