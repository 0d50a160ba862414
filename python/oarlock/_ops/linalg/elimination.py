"""The LU factorization and determinants. Singular matrices have both."""

from __future__ import annotations

from oarlock._graph.build import call, size_of, variable
from oarlock._graph.errors import fail, one_of, unsupported
from oarlock._graph.variable import Variable
from oarlock._ops.creation import arange, zeros
from oarlock._ops.gather import take_along_axis
from oarlock._ops.linalg.arguments import differ, identity_like, known_sides, matrices, squares
from oarlock._ops.linalg.systems import triangular_solve
from oarlock._ops.manipulation import concat, stack
from oarlock._ops.math import where
from oarlock._ops.matrices import diagonal, tril, triu


def _factors(x: Variable) -> tuple[Variable, Variable, Variable]:
    """L and U in one matrix, the diagonal of U, and the row that each step exchanged with."""
    packed = call("lu", x, any_matrix=True)
    factors = packed[..., :-2]
    pivots = diagonal(factors, 0, -2, -1)
    return factors, pivots, packed[..., : size_of(pivots, -1), -2].astype("int64")


def det(x: Variable, name: str | None = None) -> Variable:
    return call("det", variable("det", x))


def slogdet(x: Variable, name: str | None = None) -> Variable:
    """The sign and the logarithm of the magnitude of the determinant, along a new first axis.

    A singular matrix gives 0 and minus infinity, and has no gradient.
    """
    _, pivots, exchanged = _factors(squares("slogdet", x))
    signs = where(exchanged == arange(size_of(x, -1)), pivots, -pivots).detach().sign()
    return stack([signs.prod(-1), abs(pivots).log().sum(-1)])


def lu(
    x: Variable, pivot: bool = True, get_infos: bool = False, name: str | None = None
) -> tuple[Variable, ...]:
    """L and U in one matrix, and for each step the row, from 1, that it exchanged its own with.

    `get_infos` adds the position, from 1, of the first zero on the diagonal of U, or else 0.
    """
    unsupported("lu", pivot=not pivot)
    factors, pivots, exchanged = _factors(matrices("lu", x))
    results = factors, (exchanged + 1).astype("int32")
    if not get_infos:
        return results
    regular = (pivots != 0).astype("int32").cumprod(-1).sum(-1)
    return *results, where(regular == size_of(pivots, -1), 0, regular + 1).astype("int32")


def _permutation(function: str, factors: Variable, pivots: Variable) -> Variable:
    """The matrix P, where A = P L U."""
    m, n = known_sides(function, factors)
    if "int" not in variable(function, pivots).dtype:
        fail(TypeError, f"{function}: the pivots must be integers, not {pivots}")
    if pivots.ndim == 0 or differ(pivots.shape[-1], min(m, n)):
        fail(ValueError, f"{function}: {factors} needs {min(m, n)} pivots, not {pivots}")
    rows, count = arange(m), min(m, n)
    if count == 0:
        return identity_like(rows.expand([m, m])).astype(factors.dtype)
    own = arange(count).unsqueeze(-1)
    other = call(
        "check_index",
        pivots.astype("int64").unsqueeze(-1) - 1,
        call("shape", rows)[0],
        reason="a pivot is not the number of a row, counted from 1",
    )
    # Each exchange is a permutation. Composing neighbours halves their number.
    steps = where(rows == own, other, where(rows == other, own, rows))
    while count > 1:
        paired = count - count % 2
        pairs = take_along_axis(steps[..., :paired:2, :], steps[..., 1:paired:2, :], -1)
        steps, count = concat([pairs, steps[..., paired:, :]], -2), count - paired // 2
    return (rows.unsqueeze(-1) == steps).astype(factors.dtype)


def lu_unpack(
    x: Variable,
    y: Variable,
    unpack_ludata: bool = True,
    unpack_pivots: bool = True,
    name: str | None = None,
) -> tuple[Variable, Variable, Variable]:
    """P, L and U from the results of `lu`. Those that are not asked for are empty."""
    k = min(known_sides("lu_unpack", x))
    p = _permutation("lu_unpack", x, y) if unpack_pivots else zeros([0], x.dtype)
    if not unpack_ludata:
        return p, zeros([0], x.dtype), zeros([0], x.dtype)
    return p, (tril(x, -1) + identity_like(x))[..., :k], triu(x)[..., :k, :]


def lu_solve(
    b: Variable, lu: Variable, pivots: Variable, trans: str = "N", name: str | None = None
) -> Variable:
    """Solves `A @ x = b`, or `A.mT @ x = b` unless `trans` is "N", given the results of `lu(A)`."""
    p = _permutation("lu_solve", squares("lu_solve", lu), pivots)
    matrices("lu_solve", b)
    if one_of("lu_solve", "trans", trans, "N", "T", "C") == "N":
        return triangular_solve(lu, triangular_solve(lu, p.mT @ b, False, unitriangular=True))
    return p @ triangular_solve(lu, triangular_solve(lu, b, transpose=True), False, True, True)
