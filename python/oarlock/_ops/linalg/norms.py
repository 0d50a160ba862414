"""Norms, and the measures of a matrix that follow from its singular values."""

from __future__ import annotations

import math
from collections.abc import Sequence

from oarlock._graph import dtypes
from oarlock._graph.build import as_list, as_type_of, axis_of, call, variable
from oarlock._graph.errors import fail
from oarlock._graph.variable import Operand, Variable
from oarlock._ops.linalg.arguments import longer_side, matrices, squares
from oarlock._ops.linalg.decompositions import eigvalsh, svdvals
from oarlock._ops.linalg.systems import inv
from oarlock._ops.math import where
from oarlock._ops.reductions import Axes

_ORDERS = ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)


def _check_order(function: str, p: float | str) -> None:
    if p not in _ORDERS:
        fail(ValueError, f"{function}: a matrix norm must be one of {list(_ORDERS)}, not {p!r}")


def vector_norm(
    x: Variable, p: float = 2.0, axis: Axes = None, keepdim: bool = False, name: str | None = None
) -> Variable:
    return call("vector_norm", x, p=float(p), axes=as_list(axis), keepdim=bool(keepdim))


def matrix_norm(
    x: Variable,
    p: float | str = "fro",
    axis: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    name: str | None = None,
) -> Variable:
    axes = [axis_of("matrix_norm", a, matrices("matrix_norm", x).ndim) for a in as_list(axis)]
    if len(axes) != 2 or axes[0] == axes[1]:
        fail(ValueError, f"matrix_norm: it takes two different axes, not {axis}")
    _check_order("matrix_norm", p)
    if p == "fro":
        return vector_norm(x, 2, axes, keepdim)
    if isinstance(p, str) or abs(p) == 2:
        s = svdvals(x.transpose([a for a in range(x.ndim) if a not in axes] + axes))
        found = s.sum(-1) if p == "nuc" else s[..., 0 if p == 2 else -1]
        return found.unsqueeze(sorted(axes)) if keepdim else found
    sums = vector_norm(x, 1, axes[0 if abs(p) == 1 else 1], keepdim=True)
    return sums.max(axes, keepdim) if p > 0 else sums.min(axes, keepdim)


def norm(
    x: Variable,
    p: float | str | None = None,
    axis: Axes = None,
    keepdim: bool = False,
    *,
    name: str | None = None,
) -> Variable:
    """A matrix norm if two axes are given, and else the vector norm of the elements."""
    axes = [axis_of("norm", a, max(variable("norm", x).ndim, 1)) for a in as_list(axis)]
    if len(axes) > 2:
        fail(ValueError, f"norm: it takes at most two axes, not {axis}; use vector_norm")
    if p is None or p == "fro":
        return vector_norm(x, 2, axes, keepdim)
    if isinstance(p, str) or len(axes) == 2:
        _check_order("norm", p)
        return matrix_norm(x, p, axes or range(x.ndim), keepdim)
    return vector_norm(x, p, axes, keepdim)


def cond(x: Variable, p: float | str | None = None, name: str | None = None) -> Variable:
    """The condition number in the norm `p`, which is the spectral norm by default."""
    if p is None or p in (2, -2):
        s = svdvals(matrices("cond", x))
        return s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    _check_order("cond", p)
    return matrix_norm(squares("cond", x), p) * matrix_norm(inv(x), p)


def matrix_rank(
    x: Variable,
    tol: Operand | None = None,
    hermitian: bool = False,
    atol: Operand | None = None,
    rtol: Operand | None = None,
    name: str | None = None,
) -> Variable:
    """Counts the singular values above `tol`, or above both `atol` and `rtol` times the largest.

    Without a positive tolerance, `rtol` is the type's epsilon times the length of the longer side.
    """
    matrices("matrix_rank", x)
    if tol is not None and (atol is not None or rtol is not None):
        fail(ValueError, "matrix_rank: it takes either tol, or atol and rtol")
    s = abs(eigvalsh(x)).sort(descending=True) if hermitian else svdvals(x)
    if tol is not None:
        return (s > as_type_of(x, tol).unsqueeze(-1)).sum(-1)
    absolute = as_type_of(x, 0 if atol is None else atol)
    if rtol is None:
        rtol = where(absolute > 0, 0, longer_side(x) * dtypes.finfo(x.dtype).eps)
    relative = as_type_of(x, rtol).unsqueeze(-1) * s[..., :1]
    return (s > relative.maximum(absolute.unsqueeze(-1))).sum(-1)
