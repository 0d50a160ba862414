"""Orthogonal decompositions and least squares. A matrix that is not finite gives NaN.

operators/math/decompositions/primitives.cc describes how each op packs its factors.
"""

from __future__ import annotations

from typing import Literal, overload

from oarlock._graph.build import as_type_of, call, size_of, variable
from oarlock._graph.errors import fail, one_of
from oarlock._graph.variable import Operand, Variable
from oarlock._ops.creation import zeros
from oarlock._ops.linalg.arguments import differ, identity_like, longer_side, matrices, squares
from oarlock._ops.linalg.systems import triangular_solve
from oarlock._ops.manipulation import concat
from oarlock._ops.matrices import tril, triu


def _completed(basis: Variable) -> Variable:
    """Extends orthonormal columns to a square.

    The new columns are not unique. Their derivative is the least that keeps them orthogonal to the
    given ones.
    """
    m, k = size_of(basis, -2), size_of(basis, -1)
    if basis.shape[-2] == basis.shape[-1] >= 0:
        return basis
    rest = call("qr", basis.detach(), complete=True)[..., :m, k:]
    return concat([basis, rest - basis @ (basis.mT @ rest)], -1)


@overload
def qr(x: Variable, mode: Literal["r"], name: str | None = None) -> Variable: ...
@overload
def qr(
    x: Variable, mode: Literal["reduced", "complete"] = "reduced", name: str | None = None
) -> tuple[Variable, Variable]: ...
def qr(
    x: Variable, mode: str = "reduced", name: str | None = None
) -> Variable | tuple[Variable, Variable]:
    """The signs are LAPACK's. The gradient needs the first columns of `x` to be independent."""
    one_of("qr", "mode", mode, "reduced", "complete", "r")
    m = size_of(matrices("qr", x), -2)
    packed = call("qr", x)
    q, r = packed[..., :m, :], packed[..., m:, :].mT
    if mode == "complete":
        return _completed(q), concat([r, call("zeros_like", x)[..., size_of(r, -2) :, :]], -2)
    return r if mode == "r" else (q, r)


def _symmetric(x: Variable) -> Variable:
    """From the lower triangle."""
    return tril(x) + tril(x, -1).mT


def eigh(x: Variable, UPLO: str = "L", name: str | None = None) -> tuple[Variable, Variable]:
    """The values in ascending order, and the vectors as columns, whose largest element is positive.

    It reads only the triangle `UPLO`. The gradient is symmetric.
    """
    squares("eigh", x)
    packed = call("eigh", x if one_of("eigh", "UPLO", UPLO, "L", "U") == "L" else x.mT)
    return packed[..., -1, :], packed[..., :-1, :]


def eigvalsh(x: Variable, UPLO: str = "L", name: str | None = None) -> Variable:
    return eigh(squares("eigvalsh", x), UPLO)[0]


def svd(
    x: Variable, full_matrices: bool = False, name: str | None = None
) -> tuple[Variable, Variable, Variable]:
    """U, the values in descending order, and V', in whose rows the largest element is positive."""
    m = size_of(matrices("svd", x), -2)
    packed = call("svd", x)
    u, v = packed[..., :m, :], packed[..., m:-1, :]
    if full_matrices:
        u, v = _completed(u), _completed(v)
    return u, packed[..., -1, :], v.mT


def svdvals(x: Variable, name: str | None = None) -> Variable:
    return call("svd", matrices("svdvals", x))[..., -1, :]


def _significant(s: Variable, rcond: Operand) -> Variable:
    # A NaN counts, so that it reaches the result.
    return ~(s <= as_type_of(s, rcond).unsqueeze(-1) * s[..., :1])


def pinv(
    x: Variable, rcond: Operand = 1e-15, hermitian: bool = False, name: str | None = None
) -> Variable:
    """Singular values of at most `rcond` times the largest count as 0."""
    a = _symmetric(squares("pinv", x)) if hermitian else matrices("pinv", x)
    return call("pinv", a, _significant(svdvals(a), rcond).unsqueeze(-2))


def lstsq(
    x: Variable,
    y: Variable,
    rcond: float | None = None,
    driver: str | None = None,
    name: str | None = None,
) -> tuple[Variable, Variable, Variable, Variable]:
    """The least-squares solution of least norm, the squared residuals, the rank and the singular
    values.

    Every driver solves by the SVD, and only chooses which results are empty, as in Paddle: "gelsy",
    the default, gives no residuals and no values, and "gels" no rank and no values. There are
    residuals only if `x` is tall, which it is taken to be if its height is unknown.
    """
    driver = one_of("lstsq", "driver", driver or "gelsy", "gels", "gelsy", "gelsd", "gelss")
    m, n = matrices("lstsq", x).shape[-2:]
    if differ(m, matrices("lstsq", y).shape[-2]):
        fail(ValueError, f"lstsq: {y} must have a row for each row of {x}")
    cutoff = longer_side(x) * (1e-7 if x.dtype == "float32" else 1e-15) if rcond is None else rcond
    s = svdvals(x)
    solution = pinv(x, cutoff) @ y
    rank = _significant(s, cutoff).sum(-1).astype("int32")
    empty = zeros([0], x.dtype)
    has_residuals = driver != "gelsy" and n >= 0 and (m > n or m < 0)
    return (
        solution,
        (x @ solution - y).square().sum(-2) if has_residuals else empty,
        empty.astype("int64") if driver == "gels" else rank,
        s if driver in ("gelsd", "gelss") else empty,
    )


def householder_product(x: Variable, tau: Variable, name: str | None = None) -> Variable:
    """The first columns of the product of the reflections `I - tau[i] v v'`.

    Each `v` has a 1 in place `i`, followed by the part of column `i` below the diagonal of `x`.
    """
    m, n = matrices("householder_product", x).shape[-2:]
    if variable("householder_product", tau).ndim != x.ndim - 1:
        fail(ValueError, f"householder_product: {tau} must have one axis fewer than {x}")
    if 0 <= m < n or 0 <= n < tau.shape[-1]:
        fail(ValueError, f"householder_product: it needs rows >= columns >= factors: {x} and {tau}")
    identity, factors = identity_like(x), tau.unsqueeze(-1)
    v = (tril(x, -1) + identity)[..., : size_of(tau, -1)]
    # All reflections at once are I - V T V', where T^-1 is diag(1 / tau) + triu(V' V, 1).
    top = v[..., : size_of(x, -1), :].mT
    return identity - v @ triangular_solve(
        factors * triu(v.mT @ v, 1), factors * top, unitriangular=True
    )


def ormqr(
    x: Variable,
    tau: Variable,
    y: Variable,
    left: bool = True,
    transpose: bool = False,
    name: str | None = None,
) -> Variable:
    """Multiplies `y` by `householder_product(x, tau)`."""
    q = householder_product(x, tau)
    q = q.mT if transpose else q
    return q @ matrices("ormqr", y) if left else matrices("ormqr", y) @ q
