"""The gamma distribution, and those that are drawn by means of it."""

from __future__ import annotations

import math

from oarlock import tensor as ops
from oarlock._graph.dtypes import finfo
from oarlock._ops import special
from oarlock._trace.dispatch import taking_arrays
from oarlock.distribution._base import SampleShape, Tensor, repeated, units, xlog1my, xlogy
from oarlock.distribution._exponential_family import ExponentialFamily

log_gamma_variate = taking_arrays(special.log_of_gamma_variate)


def log_beta(concentration: Tensor) -> Tensor:
    """Of the multivariate beta function, over the last axis."""
    return ops.sum(ops.lgamma(concentration), -1) - ops.lgamma(ops.sum(concentration, -1))


def outside(is_outside: Tensor, log_prob: Tensor) -> Tensor:
    return ops.where(is_outside, -math.inf, log_prob)


class _FromGamma(ExponentialFamily):
    """Its `sample` leaves out the implicit gradient, which costs more than the draw."""

    _IS_BELOW_ONE = False

    def _draw(self, shape: SampleShape, has_gradient: bool) -> Tensor:
        return self._lacks("sample")

    def _inside(self, x: Tensor) -> Tensor:
        """Keeps rounding from reaching a bound, where the density may be infinite."""
        limits = finfo(str(self.dtype))
        top = 1 - limits.eps / 2 if self._IS_BELOW_ONE else None
        return ops.clip(self._cast(x), limits.tiny, top)

    def sample(self, shape: SampleShape = ()) -> Tensor:
        return self._inside(self._draw(shape, False)).detach()

    def rsample(self, shape: SampleShape = ()) -> Tensor:
        return self._inside(self._draw(shape, True))


class Gamma(_FromGamma):
    concentration: Tensor
    rate: Tensor

    def __init__(self, concentration: Tensor, rate: Tensor) -> None:
        self._keep(concentration=concentration, rate=rate)

    @property
    def mean(self) -> Tensor:
        a, rate = self._parameters()
        return a / rate

    @property
    def variance(self) -> Tensor:
        a, rate = self._parameters()
        return a / (rate * rate)

    def _draw(self, shape: SampleShape, has_gradient: bool) -> Tensor:
        a, rate = self._parameters()
        log_z = log_gamma_variate(repeated(a, shape), has_gradient=has_gradient)
        return self._cast(ops.exp(log_z)) / rate

    def entropy(self) -> Tensor:
        a, rate = self._parameters()
        return a - ops.log(rate) + ops.lgamma(a) + (1 - a) * ops.digamma(a)

    def log_prob(self, value: Tensor) -> Tensor:
        (a, rate), x = self._parameters(), self._cast(value)
        return outside(x < 0, a * ops.log(rate) + xlogy(a - 1, x) - rate * x - ops.lgamma(a))

    def cdf(self, value: Tensor) -> Tensor:
        a, rate = self._parameters()
        return ops.gammainc(a, ops.clip(self._cast(value), 0) * rate)


class Chi2(Gamma):
    df: Tensor

    def __init__(self, df: Tensor) -> None:
        self._keep(df=df)

    def _parameters(self) -> list[Tensor]:
        (df,) = super()._parameters()
        return [df / 2, ops.full_like(df, 0.5)]

    concentration = property(lambda self: self._parameters()[0])
    rate = property(lambda self: self._parameters()[1])


class Exponential(ExponentialFamily):
    rate: Tensor

    def __init__(self, rate: Tensor) -> None:
        self._keep(rate=rate)

    @property
    def mean(self) -> Tensor:
        return ops.reciprocal(self.rate)

    @property
    def variance(self) -> Tensor:
        return ops.square(self.mean)

    def rsample(self, shape: SampleShape = ()) -> Tensor:
        return self.icdf(units(repeated(self.rate, shape)))

    def entropy(self) -> Tensor:
        return 1 - ops.log(self.rate)

    def log_prob(self, value: Tensor) -> Tensor:
        x = self._cast(value)
        return outside(x < 0, ops.log(self.rate) - self.rate * x)

    def cdf(self, value: Tensor) -> Tensor:
        return -ops.expm1(-self.rate * ops.clip(self._cast(value), 0))

    def icdf(self, value: Tensor) -> Tensor:
        return -ops.log1p(-self._cast(value)) / self.rate


class Dirichlet(_FromGamma):
    concentration: Tensor
    _IS_BELOW_ONE = True

    def __init__(self, concentration: Tensor) -> None:
        self._keep(1, concentration=concentration)

    @property
    def mean(self) -> Tensor:
        return self.concentration / ops.sum(self.concentration, -1, keepdim=True)

    @property
    def variance(self) -> Tensor:
        mean = self.mean
        return mean * (1 - mean) / (ops.sum(self.concentration, -1, keepdim=True) + 1)

    def _draw(self, shape: SampleShape, has_gradient: bool) -> Tensor:
        log_z = log_gamma_variate(repeated(self.concentration, shape), has_gradient=has_gradient)
        return ops.softmax(log_z, -1)

    def _mean_log(self) -> Tensor:
        a = self.concentration
        return ops.digamma(a) - ops.digamma(ops.sum(a, -1, keepdim=True))

    def entropy(self) -> Tensor:
        a = self.concentration
        return log_beta(a) - ops.sum((a - 1) * self._mean_log(), -1)

    def log_prob(self, value: Tensor) -> Tensor:
        a = self.concentration
        return ops.sum(xlogy(a - 1, self._cast(value)), -1) - log_beta(a)


class Beta(_FromGamma):
    alpha: Tensor
    beta: Tensor
    _IS_BELOW_ONE = True

    def __init__(self, alpha: Tensor, beta: Tensor) -> None:
        self._keep(alpha=alpha, beta=beta)

    def _dirichlet(self) -> Dirichlet:
        return Dirichlet(ops.stack(self._parameters(), -1))

    @property
    def mean(self) -> Tensor:
        return self._dirichlet().mean[..., 0]

    @property
    def variance(self) -> Tensor:
        return self._dirichlet().variance[..., 0]

    def _draw(self, shape: SampleShape, has_gradient: bool) -> Tensor:
        return self._dirichlet()._draw(shape, has_gradient)[..., 0]

    def entropy(self) -> Tensor:
        return self._dirichlet().entropy()

    def log_prob(self, value: Tensor) -> Tensor:
        (a, b), x = self._parameters(), self._cast(value)
        inside = xlogy(a - 1, x) + xlog1my(b - 1, x) - log_beta(ops.stack([a, b], -1))
        return outside((x < 0) | (x > 1), inside)
