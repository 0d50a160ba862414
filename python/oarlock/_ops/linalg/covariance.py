"""Covariances and principal components."""

from __future__ import annotations

from oarlock._graph.build import as_type_of, call, constant, size_of, variable
from oarlock._graph.errors import count, fail
from oarlock._graph.variable import Variable
from oarlock._ops.linalg.arguments import differ, floats, matrices
from oarlock._ops.linalg.decompositions import qr, svd
from oarlock._ops.math import where
from oarlock._ops.matrices import diagonal
from oarlock._ops.random import randn


def _observations(function: str, x: Variable, rowvar: bool) -> Variable:
    """With a row for each variable."""
    if floats(function, x).ndim == 0:
        fail(ValueError, f"{function}: it takes a vector or matrices, not {x}")
    if x.ndim == 1:
        return x.unsqueeze(0)
    return x if rowvar or x.shape[:-1] == (1,) else x.mT


def _weights(name: str, given: Variable, rows: Variable) -> Variable:
    if variable("cov", given).ndim != 1 or differ(given.shape[0], rows.shape[-1]):
        fail(ValueError, f"cov: {name} must have one number for each observation, not {given}")
    weights = given.astype(rows.dtype)
    valid, kind = weights >= 0, "numbers"
    if name == "fweights":
        valid, kind = valid & (weights == weights.floor()), "whole numbers"
    zeros = call(
        "check_index",
        valid.astype("int64") - 1,
        constant(1, "int64", [weights]),
        reason=f"the {name} of cov must be {kind} of at least 0",
    )
    return weights + zeros.astype(rows.dtype)


def _without_unit_sides(x: Variable) -> Variable:
    return x.squeeze([-2, -1]) if x.shape[-1] == 1 else x


def cov(
    x: Variable,
    rowvar: bool = True,
    ddof: bool = True,
    fweights: Variable | None = None,
    aweights: Variable | None = None,
    name: str | None = None,
) -> Variable:
    """`fweights` counts how often each observation occurred, and `aweights` is its importance."""
    rows = _observations("cov", x, rowvar)
    if fweights is None and aweights is None:
        weighted = centred = rows - rows.mean(-1, keepdim=True)
        freedom = as_type_of(x, size_of(rows, -1)) - int(ddof)
    else:
        one = as_type_of(x, 1)
        importance = one if aweights is None else _weights("aweights", aweights, rows)
        weights = importance * (one if fweights is None else _weights("fweights", fweights, rows))
        total = weights.sum()
        centred = rows - (rows * weights).sum(-1, keepdim=True) / total
        weighted = centred * weights
        freedom = total - int(ddof) * (weights * importance).sum() / total
    return _without_unit_sides(centred @ weighted.mT / freedom.clip(0))


def corrcoef(x: Variable, rowvar: bool = True, name: str | None = None) -> Variable:
    rows = _observations("corrcoef", x, rowvar)
    centred = rows - rows.mean(-1, keepdim=True)
    products = centred @ centred.mT
    lengths = diagonal(products, 0, -2, -1).sqrt()
    found = products / lengths.unsqueeze(-1) / lengths.unsqueeze(-2)
    return _without_unit_sides(where(abs(found) > 1, found.sign(), found))


def svd_lowrank(
    x: Variable,
    q: int | None = None,
    niter: int = 2,
    M: Variable | None = None,
    name: str | None = None,
) -> tuple[Variable, Variable, Variable]:
    """U, the values and V for about the `q` largest singular values of `x - M`; by default 6.

    It projects on `q` random directions, and improves them by `niter` subspace iterations.
    """
    known = [
        side for side in floats("svd_lowrank", matrices("svd_lowrank", x)).shape[-2:] if side >= 0
    ]
    q = min([6, *known]) if q is None else count("svd_lowrank", "q", q, 0)
    if any(q > side for side in known):
        fail(ValueError, f"svd_lowrank: q is {q}, which is more than a side of {x}")
    a = x if M is None else x - M
    basis = qr(a @ randn([size_of(a, -1), q], x.dtype))[0]
    for _ in range(count("svd_lowrank", "niter", niter, 0)):
        basis = qr(a @ qr(a.mT @ basis)[0])[0]
    u, s, vh = svd(basis.mT @ a)
    return basis @ u, s, vh.mT


def pca_lowrank(
    x: Variable, q: int | None = None, center: bool = True, niter: int = 2, name: str | None = None
) -> tuple[Variable, Variable, Variable]:
    """`svd_lowrank` of observations in rows, less their mean. V has the principal directions."""
    matrices("pca_lowrank", x)
    return svd_lowrank(x, q, niter, x.mean(-2, keepdim=True) if center else None)
