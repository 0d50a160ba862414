"""Distributions of counts and categories, and the continuous Bernoulli."""

from __future__ import annotations

import math

from oarlock import tensor as ops
from oarlock._graph.errors import fail
from oarlock.distribution._base import (
    Distribution,
    SampleShape,
    Tensor,
    repeated,
    units,
    xlog1my,
    xlogy,
)
from oarlock.distribution._exponential_family import ExponentialFamily
from oarlock.distribution._gamma import outside
from oarlock.nn import functional


def _log_odds(p: Tensor) -> Tensor:
    return ops.log(p) - ops.log1p(-p)


def likely_counts(mean: Tensor, variance: Tensor) -> Tensor:
    """Along a new first axis, the counts around the mean that hold all but 1e-17 of the mass."""
    reach = ops.ceil(ops.sqrt(ops.max(variance.detach())) * 9 + 24)
    offsets = ops.cast(ops.arange(ops.cast(2 * reach + 1, "int64")), mean.dtype)
    first = ops.clip(ops.floor(mean.detach()) - reach, 0)
    return first + ops.reshape(offsets, [-1] + [1] * mean.ndim)


def expectation(log_p: Tensor, x: Tensor, axis: int) -> Tensor:
    """The sum of `p * x`, where `x` may be infinite if `p` is 0."""
    return ops.sum(ops.exp(log_p) * ops.where(log_p == -math.inf, 0, x), axis)


def _summed_entropy(family: Binomial | Poisson) -> Tensor:
    wide = type(family)(*(ops.cast(x, "float64") for x in family._parameters()))
    log_p = wide.log_prob(likely_counts(wide.mean, wide.variance))
    return family._cast(-expectation(log_p, log_p, 0))


class Bernoulli(ExponentialFamily):
    probs: Tensor

    def __init__(self, probs: Tensor, name: str | None = None) -> None:
        self._keep(probs=probs)

    @property
    def logits(self) -> Tensor:
        return _log_odds(self.probs)

    @property
    def mean(self) -> Tensor:
        return self._parameters()[0]

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, shape: SampleShape = ()) -> Tensor:
        return ops.bernoulli(repeated(self.probs, shape))

    def rsample(self, shape: SampleShape = (), temperature: float = 1.0) -> Tensor:
        """The logit of a relaxed sample. Its sigmoid tends to a sample as the temperature falls."""
        return (self.logits + _log_odds(units(repeated(self.probs, shape)))) / temperature

    def entropy(self) -> Tensor:
        return -self.log_prob(self.probs)

    def log_prob(self, value: Tensor) -> Tensor:
        x = self._cast(value)
        return xlogy(x, self.probs) + xlog1my(1 - x, self.probs)

    def cdf(self, value: Tensor) -> Tensor:
        x = self._cast(value)
        return ops.where(x < 0, 0, ops.where(x < 1, 1 - self.probs, 1))


class Geometric(Distribution):
    """The number of failures before the first success."""

    probs: Tensor

    def __init__(self, probs: Tensor) -> None:
        self._keep(probs=probs)

    @property
    def mean(self) -> Tensor:
        return (1 - self.probs) / self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    def rsample(self, shape: SampleShape = ()) -> Tensor:
        return ops.floor(ops.log(units(repeated(self.probs, shape))) / ops.log1p(-self.probs))

    def entropy(self) -> Tensor:
        return -self.log_prob(self.mean)

    def log_prob(self, value: Tensor) -> Tensor:
        k = self._cast(value)
        return outside(k < 0, xlog1my(k, self.probs) + ops.log(self.probs))

    def log_pmf(self, k: Tensor) -> Tensor:
        return self.log_prob(k)

    def pmf(self, k: Tensor) -> Tensor:
        return self.prob(k)

    def cdf(self, k: Tensor) -> Tensor:
        return -ops.expm1(xlog1my(ops.clip(ops.floor(self._cast(k)) + 1, 0), self.probs))


class Poisson(Distribution):
    rate: Tensor

    def __init__(self, rate: Tensor) -> None:
        self._keep(rate=rate)

    @property
    def mean(self) -> Tensor:
        return self._parameters()[0]

    @property
    def variance(self) -> Tensor:
        return self.mean

    def sample(self, shape: SampleShape = ()) -> Tensor:
        return ops.poisson(repeated(self.rate, shape))

    def entropy(self) -> Tensor:
        return _summed_entropy(self)

    def log_prob(self, value: Tensor) -> Tensor:
        k = self._cast(value)
        return outside(k < 0, xlogy(k, self.rate) - self.rate - ops.lgamma(ops.abs(k) + 1))


class Binomial(Distribution):
    total_count: Tensor
    probs: Tensor

    def __init__(self, total_count: Tensor, probs: Tensor) -> None:
        self._keep(total_count=total_count, probs=probs)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, shape: SampleShape = ()) -> Tensor:
        n, p = self._parameters()
        return self._cast(ops.binomial(n, repeated(p, shape)))

    def entropy(self) -> Tensor:
        return _summed_entropy(self)

    def log_prob(self, value: Tensor) -> Tensor:
        (n, p), given = self._parameters(), self._cast(value)
        is_outside = (given < 0) | (given > n)
        k = ops.where(is_outside, 0, given)
        ways = ops.lgamma(n + 1) - ops.lgamma(k + 1) - ops.lgamma(n - k + 1)
        return outside(is_outside, ways + xlogy(k, p) + xlog1my(n - k, p))


class Categorical(Distribution):
    """The probabilities are the softmax of `logits` over the last axis, in every method."""

    logits: Tensor

    def __init__(self, logits: Tensor, name: str | None = None) -> None:
        self._keep(1, logits=logits)
        self._event_shape = ()

    def _log_probs(self) -> Tensor:
        return functional.log_softmax(self.logits, -1)

    def sample(self, shape: SampleShape = ()) -> Tensor:
        weights = repeated(ops.softmax(self.logits, -1), shape)
        return ops.multinomial(weights, 1, replacement=True)[..., 0]

    def entropy(self) -> Tensor:
        log_p = self._log_probs()
        return -expectation(log_p, log_p, -1)

    def log_prob(self, value: Tensor) -> Tensor:
        """A value with one axis, or as many as `logits`, lists categories to look up in each row.

        That is Paddle's rule. A value of any other rank has one category for each row.
        """
        log_p = self._log_probs()
        index = ops.cast(value, "int64") if ops.is_tensor(value) else ops.to_tensor(value, "int64")
        is_list = index.ndim in (1, log_p.ndim)
        index = index if is_list else ops.unsqueeze(index, -1)
        rows = ops.zeros_like(log_p[..., :1], "int64") + ops.zeros_like(index[..., :1])
        found = ops.take_along_axis(log_p + self._cast(rows), index + rows, -1)
        return found if is_list else found[..., 0]


class Multinomial(Distribution):
    """How many of `total_count` draws fall in each category. `probs` need not sum to 1."""

    probs: Tensor

    def __init__(self, total_count: int, probs: Tensor) -> None:
        if not isinstance(total_count, int) or total_count < 1:
            fail(ValueError, f"Multinomial: total_count must be an int above 0, not {total_count}")
        self.total_count = total_count
        self._keep(1, probs=probs)

    def _shares(self) -> Tensor:
        return self.probs / ops.sum(self.probs, -1, keepdim=True)

    @property
    def mean(self) -> Tensor:
        return self._shares() * self.total_count

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self._shares())

    def sample(self, shape: SampleShape = ()) -> Tensor:
        weights = repeated(self.probs, shape).detach()
        drawn = ops.multinomial(weights, self.total_count, replacement=True)
        ones = ops.ones_like(drawn, self.dtype)
        return ops.put_along_axis(ops.zeros_like(weights), drawn, ones, -1, "add", broadcast=False)

    def entropy(self) -> Tensor:
        n, p = self.total_count, ops.cast(self._shares(), "float64")
        each = Binomial(n, p)
        k = likely_counts(each.mean, each.variance)
        terms = expectation(each.log_prob(k), ops.lgamma(k + 1), 0) - n * xlogy(p, p)
        return self._cast(ops.sum(terms, -1) - math.lgamma(n + 1))

    def log_prob(self, value: Tensor) -> Tensor:
        k = self._cast(value)
        terms = xlogy(k, self._shares()) - ops.lgamma(k + 1)
        return ops.lgamma(ops.sum(k, -1) + 1) + ops.sum(terms, -1)


class ContinuousBernoulli(Distribution):
    """A density on [0, 1] in proportion to `probs^x (1 - probs)^(1 - x)`.

    The formulas cancel near `probs` = 0.5. They are computed in float64, and between `lims` they
    give way to their Taylor series.
    """

    probs: Tensor

    def __init__(self, probs: Tensor, lims: tuple[float, float] = (0.499, 0.501)) -> None:
        self._keep(probs=probs)
        self.lims = lims

    def _slope(self) -> tuple[Tensor, Tensor, Tensor]:
        """That of the log density; whether it is near 0; and the slope with 1 in those places."""
        p = ops.clip(ops.cast(self.probs, "float64"), 2.0**-53, 1 - 2.0**-53)
        is_flat, t = (p > self.lims[0]) & (p < self.lims[1]), _log_odds(p)
        return t, is_flat, ops.where(is_flat, 1, t)

    @property
    def mean(self) -> Tensor:
        t, is_flat, s = self._slope()
        return self._cast(ops.where(is_flat, 0.5 + t / 12 - t**3 / 720, -1 / ops.expm1(-s) - 1 / s))

    @property
    def variance(self) -> Tensor:
        t, is_flat, s = self._slope()
        exact = 1 / (s * s) - 0.25 / ops.square(ops.sinh(s / 2))
        return self._cast(ops.where(is_flat, 1 / 12 - t * t / 240 + t**4 / 6048, exact))

    def rsample(self, shape: SampleShape = ()) -> Tensor:
        return self.icdf(units(repeated(self.probs, shape)))

    def entropy(self) -> Tensor:
        return -self.log_prob(self.mean)

    def log_prob(self, value: Tensor) -> Tensor:
        (t, is_flat, s), x = self._slope(), ops.cast(self._cast(value), "float64")
        log_area = ops.where(is_flat, t / 2 + t * t / 24 - t**4 / 2880, ops.log(ops.expm1(s) / s))
        return self._cast(outside((x < 0) | (x > 1), t * x - log_area))

    def cdf(self, value: Tensor) -> Tensor:
        (t, is_flat, s), x = self._slope(), ops.cast(ops.clip(self._cast(value), 0, 1), "float64")
        series = x + t * x * (x - 1) * (0.5 + t * (2 * x - 1) / 12 + t * t * x * (x - 1) / 24)
        return self._cast(ops.where(is_flat, series, ops.expm1(s * x) / ops.expm1(s)))

    def icdf(self, value: Tensor) -> Tensor:
        (t, is_flat, s), u = self._slope(), ops.cast(self._cast(value), "float64")
        spread = u * (1 - u)
        series = u + t * spread * (0.5 + t * (1 - 2 * u) / 6 + t * t * (1 - 6 * spread) / 24)
        return self._cast(ops.where(is_flat, series, ops.log1p(u * ops.expm1(s)) / s))
