"""The families that shift and stretch one standard distribution."""

from __future__ import annotations

import math

import numpy as np

from oarlock import tensor as ops
from oarlock._graph.dtypes import finfo
from oarlock._graph.errors import fail
from oarlock.distribution._base import Distribution, SampleShape, Tensor, repeated, units
from oarlock.distribution._gamma import log_gamma_variate

LOG_2PI = math.log(2 * math.pi)


class _LocationScale(Distribution):
    """A subclass describes its member with location 0 and scale 1."""

    loc: Tensor
    scale: Tensor
    _MEAN = 0.0
    _VARIANCE: float
    _ENTROPY: float

    def __init__(self, loc: Tensor, scale: Tensor, name: str | None = None) -> None:
        self._keep(loc=loc, scale=scale)

    def _log_density(self, z: Tensor) -> Tensor:
        return self._lacks("log_prob")

    def _cdf(self, z: Tensor) -> Tensor:
        return self._lacks("cdf")

    def _icdf(self, p: Tensor) -> Tensor:
        return self._lacks("icdf")

    def _noise(self, like: Tensor) -> Tensor:
        return self._icdf(units(like))

    def _placement(self) -> list[Tensor]:
        return self._parameters()[-2:]

    def _standardized(self, value: Tensor) -> Tensor:
        loc, scale = self._placement()
        return (self._cast(value) - loc) / scale

    @property
    def mean(self) -> Tensor:
        loc, scale = self._placement()
        return loc + scale * self._MEAN if self._MEAN else loc

    @property
    def variance(self) -> Tensor:
        return ops.square(self._placement()[1]) * self._VARIANCE

    def rsample(self, shape: SampleShape = ()) -> Tensor:
        loc, scale = self._placement()
        return loc + scale * self._noise(repeated(loc, shape))

    def entropy(self) -> Tensor:
        return ops.log(self._placement()[1]) + self._ENTROPY

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_density(self._standardized(value)) - ops.log(self._placement()[1])

    def cdf(self, value: Tensor) -> Tensor:
        return self._cdf(self._standardized(value))

    def icdf(self, value: Tensor) -> Tensor:
        loc, scale = self._placement()
        return loc + scale * self._icdf(self._cast(value))


class Normal(_LocationScale):
    _VARIANCE, _ENTROPY = 1.0, (1 + LOG_2PI) / 2

    def _log_density(self, z: Tensor) -> Tensor:
        return -(z * z + LOG_2PI) / 2

    def _cdf(self, z: Tensor) -> Tensor:
        return (1 + ops.erf(z / math.sqrt(2))) / 2

    def _icdf(self, p: Tensor) -> Tensor:
        return ops.erfinv(2 * p - 1) * math.sqrt(2)

    def _noise(self, like: Tensor) -> Tensor:
        return ops.randn_like(like)

    def sample(self, shape: SampleShape = (), seed: int = 0) -> Tensor:
        """With a seed other than 0, it is the same in every run."""
        return _seeded(self, shape, seed) if seed else super().sample(shape)


def _seeded(family: _LocationScale, shape: SampleShape, seed: int) -> Tensor:
    size = ops.shape(repeated(family._placement()[0], shape))
    step = finfo(str(family.dtype)).eps
    return family.icdf(ops.uniform(size, family.dtype, step / 2, 1.0, seed)).detach()


class Uniform(_LocationScale):
    """From `low` up to, but not including, `high`."""

    low: Tensor
    high: Tensor
    _MEAN, _VARIANCE, _ENTROPY = 0.5, 1 / 12, 0.0

    def __init__(self, low: Tensor, high: Tensor, name: str | None = None) -> None:
        self._keep(low=low, high=high)

    def _placement(self) -> list[Tensor]:
        low, high = self._parameters()
        return [low, high - low]

    def _log_density(self, z: Tensor) -> Tensor:
        # Rounding can put a sample on the upper bound.
        return ops.log(ops.cast((z >= 0) & (z <= 1), z.dtype))

    def _cdf(self, z: Tensor) -> Tensor:
        return ops.clip(z, 0, 1)

    def _icdf(self, p: Tensor) -> Tensor:
        return p

    def sample(self, shape: SampleShape = (), seed: int = 0) -> Tensor:
        """With a seed other than 0, it is the same in every run."""
        return _seeded(self, shape, seed) if seed else super().sample(shape)


class Laplace(_LocationScale):
    _VARIANCE, _ENTROPY = 2.0, 1 + math.log(2)

    def _log_density(self, z: Tensor) -> Tensor:
        return -abs(z) - math.log(2)

    def _cdf(self, z: Tensor) -> Tensor:
        tail = ops.exp(ops.where(z < 0, z, -z)) / 2
        return ops.where(z < 0, tail, 1 - tail)

    def _icdf(self, p: Tensor) -> Tensor:
        z = ops.log(2 * ops.where(p < 0.5, p, 1 - p))
        return ops.where(p < 0.5, z, -z)


class Gumbel(_LocationScale):
    _MEAN, _VARIANCE, _ENTROPY = np.euler_gamma, math.pi**2 / 6, 1 + np.euler_gamma

    def _log_density(self, z: Tensor) -> Tensor:
        return -z - ops.exp(-z)

    def _cdf(self, z: Tensor) -> Tensor:
        return ops.exp(-ops.exp(-z))

    def _icdf(self, p: Tensor) -> Tensor:
        return -ops.log(-ops.log(p))


class Cauchy(_LocationScale):
    _ENTROPY = math.log(4 * math.pi)

    @property
    def mean(self) -> Tensor:
        fail(ValueError, "Cauchy: the distribution has no mean")

    @property
    def variance(self) -> Tensor:
        fail(ValueError, "Cauchy: the distribution has no variance")

    def _log_density(self, z: Tensor) -> Tensor:
        return -ops.log1p(z * z) - math.log(math.pi)

    def _cdf(self, z: Tensor) -> Tensor:
        return ops.atan(z) / math.pi + 0.5

    def _icdf(self, p: Tensor) -> Tensor:
        return ops.tan((p - 0.5) * math.pi)

    def sample(self, shape: SampleShape = (), name: str | None = None) -> Tensor:
        return super().sample(shape)

    def rsample(self, shape: SampleShape = (), name: str | None = None) -> Tensor:
        return super().rsample(shape)


class StudentT(_LocationScale):
    df: Tensor

    def __init__(self, df: Tensor, loc: Tensor, scale: Tensor, name: str | None = None) -> None:
        self._keep(df=df, loc=loc, scale=scale)

    @property
    def mean(self) -> Tensor:
        df, loc, _ = self._parameters()
        return ops.where(df > 1, loc, math.nan)

    @property
    def variance(self) -> Tensor:
        df, _, scale = self._parameters()
        finite = scale * scale * df / ops.where(df > 2, df - 2, 1)
        return ops.where(df > 1, ops.where(df > 2, finite, math.inf), math.nan)

    def _log_normalizer(self) -> Tensor:
        half = ops.cast(self.df, "float64") / 2  # The terms cancel for many degrees of freedom.
        ratio = ops.lgamma(half) - ops.lgamma(half + 0.5)
        return self._cast(ratio + (ops.log(half) + LOG_2PI) / 2)

    def _log_density(self, z: Tensor) -> Tensor:
        df = self._parameters()[0]
        return -(df + 1) / 2 * ops.log1p(z * z / df) - self._log_normalizer()

    def _noise(self, like: Tensor) -> Tensor:
        half = self._parameters()[0] / 2 + ops.zeros_like(like)
        log_precision = self._cast(log_gamma_variate(half, has_gradient=True)) - ops.log(half)
        return ops.randn_like(like) * ops.exp(-log_precision / 2)

    def entropy(self) -> Tensor:
        df, _, scale = self._parameters()
        half = ops.cast(df, "float64") / 2
        spread = (half + 0.5) * (ops.digamma(half + 0.5) - ops.digamma(half))
        return self._cast(spread) + self._log_normalizer() + ops.log(scale)
