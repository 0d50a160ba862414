"""Linear systems.

A singular matrix, or one that is not positive definite, makes the run raise ValueError.
"""

from __future__ import annotations

from oarlock._graph.build import call, variable
from oarlock._graph.variable import Variable
from oarlock._ops.linalg.arguments import identity_like, matrices, squares


def solve(x: Variable, y: Variable, left: bool = True, name: str | None = None) -> Variable:
    """Solves `x @ a = y` for `a`, or `a @ x = y` if `left` is False.

    `y` is taken as vectors if it has one axis, or if its shape could be that of `x` without the
    last axis.
    """
    pairs = zip(matrices("solve", x).shape, variable("solve", y).shape, strict=False)
    system = x if left else x.mT
    if y.ndim == 1 or (y.ndim == x.ndim - 1 and all(a == b or min(a, b) < 0 for a, b in pairs)):
        return call("solve", system, y.unsqueeze(-1)).squeeze(-1)
    return call("solve", system, y) if left else call("solve", system, matrices("solve", y).mT).mT


def inv(x: Variable, name: str | None = None) -> Variable:
    return call("solve", x, identity_like(matrices("inv", x)))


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
    return call("cholesky", matrices("cholesky", x).mT).mT if upper else call("cholesky", x)


def cholesky_solve(
    x: Variable, y: Variable, upper: bool = False, name: str | None = None
) -> Variable:
    """Solves for the right side `x`, given the Cholesky factor `y` of the matrix."""
    return triangular_solve(y, triangular_solve(y, x, upper, upper), upper, not upper)


def cholesky_inverse(x: Variable, upper: bool = False, name: str | None = None) -> Variable:
    """The inverse of the matrix whose Cholesky factor is `x`."""
    return cholesky_solve(identity_like(squares("cholesky_inverse", x)), x, upper)
