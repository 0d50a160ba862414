"""The Kullback-Leibler divergences that have a closed form."""

from __future__ import annotations

import math

from oarlock import tensor as ops
from oarlock._graph.errors import fail
from oarlock.distribution._base import Tensor, kl_divergence, register_kl, sum_last, xlogy
from oarlock.distribution._derived import Independent, LogNormal
from oarlock.distribution._discrete import (
    Bernoulli,
    Binomial,
    Categorical,
    ContinuousBernoulli,
    Geometric,
    Poisson,
    expectation,
    likely_counts,
)
from oarlock.distribution._gamma import Beta, Dirichlet, Exponential, Gamma, log_beta
from oarlock.distribution._location_scale import Cauchy, Laplace, Normal, Uniform
from oarlock.distribution._multivariate import MultivariateNormal, log_diagonal, squared_solution


@register_kl(Bernoulli, Bernoulli)
@register_kl(ContinuousBernoulli, ContinuousBernoulli)
@register_kl(Exponential, Exponential)
@register_kl(Geometric, Geometric)
def _at_the_mean(p: Bernoulli, q: Bernoulli) -> Tensor:
    """Their log densities are linear in the value, so the mean of one is its value at the mean."""
    mean = p.mean
    return p.log_prob(mean) - q.log_prob(mean)


@register_kl(Poisson, Poisson)
def _poisson(p: Poisson, q: Poisson) -> Tensor:
    return xlogy(p.rate, p.rate) - xlogy(p.rate, q.rate) + q.rate - p.rate


@register_kl(Binomial, Binomial)
def _binomial(p: Binomial, q: Binomial) -> Tensor:
    """A sum over the counts, since the numbers of trials may differ."""
    n, a, m, b = ops.broadcast_tensors(
        [ops.cast(x, "float64") for x in (*p._parameters(), *q._parameters())]
    )
    first, second = Binomial(n, a), Binomial(m, b)
    k = likely_counts(first.mean, first.variance)
    log_p = first.log_prob(k)
    total = expectation(log_p, ops.subtract(log_p, second.log_prob(k)), 0)
    return p._cast(ops.where((n > m) & (a > 0), math.inf, total))


@register_kl(Categorical, Categorical)
def _categorical(p: Categorical, q: Categorical) -> Tensor:
    """It keeps the last axis, with size 1, as Paddle's does."""
    log_p = p._log_probs()
    return ops.unsqueeze(expectation(log_p, ops.subtract(log_p, q._log_probs()), -1), -1)


@register_kl(Normal, Normal)
def _normal(p: Normal, q: Normal) -> Tensor:
    ratio = p.scale / q.scale
    return (ratio * ratio + ops.square((p.loc - q.loc) / q.scale) - 1) / 2 - ops.log(ratio)


@register_kl(LogNormal, LogNormal)
def _log_normal(p: LogNormal, q: LogNormal) -> Tensor:
    return kl_divergence(p._base, q._base)


@register_kl(Uniform, Uniform)
def _uniform(p: Uniform, q: Uniform) -> Tensor:
    return ops.where((q.low <= p.low) & (p.high <= q.high), q.entropy() - p.entropy(), math.inf)


@register_kl(Laplace, Laplace)
def _laplace(p: Laplace, q: Laplace) -> Tensor:
    ratio, gap = p.scale / q.scale, ops.abs(p.loc - q.loc)
    return ratio * ops.exp(-gap / p.scale) + gap / q.scale - ops.log(ratio) - 1


@register_kl(Cauchy, Cauchy)
def _cauchy(p: Cauchy, q: Cauchy) -> Tensor:
    gaps = ops.square(p.scale - q.scale) + ops.square(p.loc - q.loc)
    return ops.log1p(gaps / (4 * p.scale * q.scale))


@register_kl(Gamma, Gamma)
def _gamma(p: Gamma, q: Gamma) -> Tensor:
    (a, rate), (b, other_rate) = p._parameters(), q._parameters()
    ratio = other_rate / rate
    shapes = (a - b) * ops.digamma(a) - ops.lgamma(a) + ops.lgamma(b)
    return shapes - b * ops.log(ratio) + a * (ratio - 1)


@register_kl(Dirichlet, Dirichlet)
def _dirichlet(p: Dirichlet, q: Dirichlet) -> Tensor:
    a, b = p.concentration, q.concentration
    return log_beta(b) - log_beta(a) + ops.sum((a - b) * p._mean_log(), -1)


@register_kl(Beta, Beta)
def _beta(p: Beta, q: Beta) -> Tensor:
    return _dirichlet(p._dirichlet(), q._dirichlet())


@register_kl(MultivariateNormal, MultivariateNormal)
def _multivariate_normal(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    a, b = p.scale_tril, q.scale_tril
    squares = squared_solution(b, a) + squared_solution(b, ops.unsqueeze(p.mean - q.mean, -1))
    return squares / 2 + ops.sum(log_diagonal(b) - log_diagonal(a) - 0.5, -1)


@register_kl(Independent, Independent)
def _independent(p: Independent, q: Independent) -> Tensor:
    if p._rank != q._rank:
        fail(ValueError, f"kl_divergence: one reinterprets {p._rank} axes, and the other {q._rank}")
    kept = isinstance(p._base, Categorical)
    return sum_last(kl_divergence(p._base, q._base), p._rank + kept)
