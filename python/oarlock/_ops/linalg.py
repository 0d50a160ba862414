"""Linear systems and norms. Matrices are the last two axes, and the axes before them broadcast.

A singular matrix, or one that is not positive definite, makes the run raise ValueError.
"""

from __future__ import annotations

import math

from oarlock._graph.build import as_list, axis_of, call, size_of, variable
from oarlock._graph.errors import fail
from oarlock._graph.variable import Variable
from oarlock._ops.creation import eye
from oarlock._ops.matrices import cross, matmul
from oarlock._ops.reductions import Axes

__all__ = [
    "cholesky",
    "cholesky_solve",
    "cross",
    "inv",
    "matmul",
    "norm",
    "solve",
    "triangular_solve",
    "vector_norm",
]


def _matrices(function: str, x: Variable) -> Variable:
    if variable(function, x).ndim < 2:
        fail(ValueError, f"{function}: it takes matrices, not {x}")
    return x


def solve(x: Variable, y: Variable, left: bool = True, name: str | None = None) -> Variable:
    """Solves `x @ a = y` for `a`, or `a @ x = y` if `left` is False.

    `y` is taken as vectors if it has one axis, or if its shape could be that of `x` without the
    last axis.
    """
    pairs = zip(_matrices("solve", x).shape, variable("solve", y).shape, strict=False)
    system = x if left else x.mT
    if y.ndim == 1 or (y.ndim == x.ndim - 1 and all(a == b or min(a, b) < 0 for a, b in pairs)):
        return call("solve", system, y.unsqueeze(-1)).squeeze(-1)
    return call("solve", system, y) if left else call("solve", system, _matrices("solve", y).mT).mT


def inv(x: Variable, name: str | None = None) -> Variable:
    return call("solve", x, eye(size_of(_matrices("inv", x), -1), dtype=x.dtype))


def triangular_solve(
    x: Variable,
    y: Variable,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
    name: str | None = None,
) -> Variable:
    return call(
        "triangular_solve",
        x,
        y,
        upper=bool(upper),
        transpose=bool(transpose),
        unitriangular=bool(unitriangular),
    )


def cholesky(x: Variable, upper: bool = False, name: str | None = None) -> Variable:
    """It reads only the triangle that it returns. The gradient is symmetric."""
    return call("cholesky", _matrices("cholesky", x).mT).mT if upper else call("cholesky", x)


def cholesky_solve(
    x: Variable, y: Variable, upper: bool = False, name: str | None = None
) -> Variable:
    """Solves for the right side `x`, given the Cholesky factor `y` of the matrix."""
    return triangular_solve(y, triangular_solve(y, x, upper, upper), upper, not upper)


def vector_norm(
    x: Variable, p: float = 2.0, axis: Axes = None, keepdim: bool = False, name: str | None = None
) -> Variable:
    return call("vector_norm", x, p=float(p), axes=as_list(axis), keepdim=bool(keepdim))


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
    if isinstance(p, str) or (len(axes) == 2 and abs(p) not in (1, math.inf)):
        fail(NotImplementedError, f"norm: the matrix norm {p!r} is not supported")
    if len(axes) < 2:
        return vector_norm(x, p, axes, keepdim)
    sums = vector_norm(x, 1, axes[0 if abs(p) == 1 else 1], keepdim=True)
    return sums.max(axes, keepdim) if p > 0 else sums.min(axes, keepdim)
