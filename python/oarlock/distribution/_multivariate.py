"""Distributions that are described by a Cholesky factor."""

from __future__ import annotations

import math

import numpy as np

from oarlock import linalg
from oarlock import tensor as ops
from oarlock._graph.errors import fail
from oarlock.distribution._base import (
    Distribution,
    SampleShape,
    Tensor,
    float_type,
    repeated,
    to_float,
)
from oarlock.distribution._gamma import Beta
from oarlock.distribution._location_scale import LOG_2PI


def log_diagonal(factor: Tensor) -> Tensor:
    return ops.log(ops.diagonal(factor, 0, -2, -1))


def squared_solution(factor: Tensor, columns: Tensor) -> Tensor:
    """The sum of the squares of `inverse(factor) @ columns`."""
    return ops.sum(ops.square(linalg.triangular_solve(factor, columns, upper=False)), [-2, -1])


def _gram(factor: Tensor) -> Tensor:
    return ops.matmul(factor, factor, transpose_y=True)


class MultivariateNormal(Distribution):
    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor = None,
        precision_matrix: Tensor = None,
        scale_tril: Tensor = None,
    ) -> None:
        forms = {"covariance": covariance_matrix, "precision": precision_matrix, "tril": scale_tril}
        given = [(form, matrix) for form, matrix in forms.items() if matrix is not None]
        if len(given) != 1:
            fail(
                ValueError,
                "MultivariateNormal: give exactly one of covariance_matrix, precision_matrix and "
                "scale_tril",
            )
        self._form, matrix = given[0]
        self.dtype = float_type(loc, matrix)
        self.loc, self._matrix = to_float(loc, self.dtype), to_float(matrix, self.dtype)
        shape = list(self._matrix.shape)
        if len(shape) < 2 or (shape[-1] != shape[-2] and min(shape[-2:]) >= 0):
            fail(ValueError, f"MultivariateNormal: it takes square matrices, not the shape {shape}")
        whole = ops.broadcast_shape(list(self.loc.shape), shape[:-1])
        super().__init__(whole[:-1], whole[-1:])

    @property
    def scale_tril(self) -> Tensor:
        if self._form == "tril":
            return ops.tril(self._matrix)
        if self._form == "covariance":
            return linalg.cholesky(self._matrix)
        # Factoring the reversed matrix gives U with U U' = precision, and the factor is inv(U').
        upper = ops.flip(linalg.cholesky(ops.flip(self._matrix, [-2, -1])), [-2, -1])
        identity = ops.diag_embed(ops.ones_like(upper[..., 0]))
        return linalg.triangular_solve(upper, identity, transpose=True)

    @property
    def covariance_matrix(self) -> Tensor:
        return self._matrix if self._form == "covariance" else _gram(self.scale_tril)

    @property
    def precision_matrix(self) -> Tensor:
        return self._matrix if self._form == "precision" else linalg.inv(self.covariance_matrix)

    @property
    def mean(self) -> Tensor:
        return self.loc + ops.zeros_like(self._matrix[..., 0])

    @property
    def variance(self) -> Tensor:
        return ops.diagonal(self.covariance_matrix, 0, -2, -1) + ops.zeros_like(self.loc)

    def rsample(self, shape: SampleShape = ()) -> Tensor:
        noise = ops.unsqueeze(ops.randn_like(repeated(self.mean, shape)), -1)
        return self.loc + ops.matmul(self.scale_tril, noise)[..., 0]

    def entropy(self) -> Tensor:
        terms = log_diagonal(self.scale_tril) + (1 + LOG_2PI) / 2
        return ops.sum(terms + ops.zeros_like(self.loc), -1)

    def log_prob(self, value: Tensor) -> Tensor:
        factor = self.scale_tril
        distance = squared_solution(factor, ops.unsqueeze(self._cast(value) - self.mean, -1))
        return -distance / 2 - ops.sum(log_diagonal(factor) + LOG_2PI / 2, -1)


class LKJCholesky(Distribution):
    """The Cholesky factor of a correlation matrix R, with a density as `det(R)^(concentration-1)`.

    Both values of `sample_method` name the same distribution, and both draw by the onion method.
    """

    concentration: Tensor

    def __init__(
        self, dim: int = 2, concentration: Tensor = 1.0, sample_method: str = "onion"
    ) -> None:
        if not isinstance(dim, int) or dim < 2:
            fail(ValueError, f"LKJCholesky: dim must be an int of at least 2, not {dim!r}")
        if sample_method not in ("onion", "cvine"):
            fail(ValueError, f"LKJCholesky: sample_method is onion or cvine, not {sample_method!r}")
        self._keep(concentration=concentration)
        self.dim, self.sample_method, self._event_shape = dim, sample_method, (dim, dim)

    def _rows(self) -> tuple[Tensor, Tensor]:
        """In each row after the first, the square of the diagonal has this beta distribution."""
        half = self._cast(np.arange(1, self.dim) / 2)
        return ops.unsqueeze(self.concentration, -1) + (self.dim - 1) / 2 - half, half

    def sample(self, sample_shape: SampleShape = ()) -> Tensor:
        squares = Beta(*self._rows()).sample(sample_shape)
        squares = ops.concat([ops.ones_like(squares[..., :1]), squares], -1)
        diagonal = ops.diag_embed(ops.sqrt(squares))
        directions = ops.tril(ops.randn_like(diagonal), -1)
        lengths = ops.clip(ops.sum(ops.square(directions), -1), 1e-30)
        return diagonal + directions * ops.unsqueeze(ops.sqrt((1 - squares) / lengths), -1)

    def log_prob(self, value: Tensor) -> Tensor:
        a, half = self._rows()
        log_volume = half * math.log(math.pi) + ops.lgamma(a) - ops.lgamma(a + half)
        return ops.sum(2 * (a - 1) * log_diagonal(self._cast(value))[..., 1:] - log_volume, -1)
