"""Bessel functions, the relatives of the gamma function, and samplers that need them.

All compute in float64 with a fixed number of ordinary ops, so they can be differentiated to any
order and batched. Both sides of a `where` are computed. Each side is given a harmless argument
where it is not chosen, so that no NaN reaches a gradient.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock._graph import dtypes
from oarlock._graph.build import call, constant, convert, integer, promote, variable
from oarlock._graph.errors import fail
from oarlock._graph.variable import Variable
from oarlock._ops.math import where
from oarlock._ops.random import rand_like, randn_like

__all__ = [
    "binomial",
    "gammainc",
    "gammaincc",
    "gammaln",
    "i0",
    "i0e",
    "i1",
    "i1e",
    "multigammaln",
    "poisson",
    "polygamma",
    "standard_gamma",
]

# B2, B4, ..., B16.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)


def _in_float64(function: str, compute: Callable[..., Variable], *inputs: Variable) -> Variable:
    given = promote(*(variable(function, x) for x in inputs))
    floats = [x.dtype for x in given if dtypes.is_float(x.dtype)]
    result = compute(*(convert(x, "float64") for x in inputs))
    return convert(result, floats[0] if floats else dtypes.get_default_dtype())


def _polynomial(x: Variable, coefficients: Sequence[float]) -> Variable:
    """Horner's rule. The constant term comes first."""
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in coefficients[-3::-1]:
        total = total * x + coefficient
    return total


def _row(numbers: Any, near: Variable) -> Variable:
    return constant(np.asarray(numbers, "float64"), "float64", [near])


def _bessel(x: Variable, order: int, *, is_scaled: bool) -> Variable:
    """The power series up to 20, and the asymptotic one beyond. Each omits less than 1e-17."""
    is_small = x.abs() <= 20
    near, far = where(is_small, x, 0), where(is_small, 20, x.abs())
    powers = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(36)]
    low = _polynomial(near * near / 4, powers)
    ratios = [((2 * k - 1) ** 2 - 4 * order**2) / (8 * k) for k in range(1, 28)]
    high = _polynomial(1 / far, [1, *np.cumprod(ratios).tolist()])
    high = high * far.rsqrt() / math.sqrt(2 * math.pi)
    if is_scaled:
        low = low * (-near.abs()).exp()
    else:
        root = (far / 2).exp()  # exp(far) overflows before the result does.
        high = where(far == math.inf, math.inf, high * root * root)
    if order == 1:
        low, high = low * near / 2, where(x < 0, -high, high)
    return where(is_small, low, high)


def i0(x: Variable, name: str | None = None) -> Variable:
    """The modified Bessel function of the first kind, of order 0."""
    return _in_float64("i0", lambda x: _bessel(x, 0, is_scaled=False), x)


def i0e(x: Variable, name: str | None = None) -> Variable:
    """`i0(x) * exp(-|x|)`."""
    return _in_float64("i0e", lambda x: _bessel(x, 0, is_scaled=True), x)


def i1(x: Variable, name: str | None = None) -> Variable:
    """The modified Bessel function of the first kind, of order 1."""
    return _in_float64("i1", lambda x: _bessel(x, 1, is_scaled=False), x)


def i1e(x: Variable, name: str | None = None) -> Variable:
    """`i1(x) * exp(-|x|)`."""
    return _in_float64("i1e", lambda x: _bessel(x, 1, is_scaled=True), x)


def gammaln(x: Variable, name: str | None = None) -> Variable:
    return variable("gammaln", x).lgamma()


def multigammaln(x: Variable, p: int, name: str | None = None) -> Variable:
    """The logarithm of the gamma function of dimension `p`."""
    if integer("multigammaln", p) < 1:
        fail(ValueError, f"multigammaln: p must be at least 1, not {p}")

    def compute(x: Variable) -> Variable:
        terms = (x.unsqueeze(-1) - _row(np.arange(p) / 2, x)).lgamma()
        return terms.sum(-1) + p * (p - 1) / 4 * math.log(math.pi)

    return _in_float64("multigammaln", compute, x)


def _zeta(x: Variable, n: int) -> Variable:
    """The sum of `n! / (x + k)^(n + 1)` over k >= 0: 12 terms, and Euler-Maclaurin for the rest."""
    # With the factorial inside the power, neither overflows before the result does.
    root = math.exp(math.lgamma(n + 1) / (n + 1))
    first = ((root / (x.unsqueeze(-1) + _row(np.arange(12), x))) ** (n + 1)).sum(-1)
    inverse = 1 / (x + 12)
    series = [b * math.comb(n + 2 * k - 1, 2 * k) for k, b in enumerate(_BERNOULLI, 1)]
    rest = _polynomial(inverse * inverse, [1, *series]) / n + inverse / 2
    return first + (root * inverse) ** n * root * rest


def polygamma(x: Variable, n: int, name: str | None = None) -> Variable:
    """Derivative `n` of `digamma`. At a negative pole it is NaN if the two limits differ."""
    if integer("polygamma", n) < 0:
        fail(ValueError, f"polygamma: n cannot be negative, but it is {n}")
    if n == 0:
        return variable("polygamma", x).digamma()

    def compute(x: Variable) -> Variable:
        # Below 0, the sum over k >= 0 is that over all integers, less that over k < 0.
        sign = 1 if n % 2 else -1
        is_negative = x < 0
        left = where(is_negative, x, -0.5)
        direct = _zeta(where(is_negative, 1 - x, x.abs()), n)
        both_ways = _zeta(left.ceil() - left, n) + sign * _zeta(left - left.floor(), n)
        return where(is_negative, both_ways - direct, sign * direct)

    return _in_float64("polygamma", compute, x)


def _log_density(a: Variable, x: Variable, log_x: Variable) -> Variable:
    """`log(x^a exp(-x) / gamma(a))`. For large `a`, Stirling's series avoids the cancellation."""
    is_near_peak = (a > 10) & ((x - a).abs() < 0.75 * a)
    large = where(is_near_peak, a, 10)
    excess = where(is_near_peak, x - a, 0) / large
    series = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]
    at_peak = (large / (2 * math.pi)).log() / 2 - _polynomial(1 / (large * large), series) / large
    return where(
        is_near_peak, at_peak + large * (excess.log1p() - excess), a * log_x - x - a.lgamma()
    )


def _tails_by_series(a: Variable, x: Variable, log_x: Variable) -> tuple[Variable, Variable]:
    """Integrates the power series of `exp(-t)` term by term. It is for x < 2."""
    total = x * 0
    for k in range(24, 0, -1):
        total = (total + 1 / (a + k)) * x * (-1 / k)
    # 1 + a would round a tiny a away. These are Euler's constant, and zeta(k) / k.
    taylor = [0, -np.euler_gamma, math.pi**2 / 12, -0.40068563438653143, math.pi**4 / 360]
    is_tiny = a < 2e-4
    log_factorial = where(is_tiny, _polynomial(where(is_tiny, a, 0), taylor), (1 + a).lgamma())
    exponent = a * log_x - log_factorial
    first = exponent.exp()
    return first * (1 + a * total), -exponent.expm1() - first * a * total


def _tails_by_quadrature(a: Variable, x: Variable) -> tuple[Variable, Variable]:
    """Integrates from `x` away from the peak at `a`, over u = log(t / x). It is for x >= 2.

    The integrand falls from 1, and is below exp(-40) at `end`. So one Gauss-Legendre rule serves
    any `a`, where a series or a continued fraction would take about sqrt(a) terms.
    """
    is_upper = x >= a
    reach = (80 / x).sqrt() + 40 / x
    end = where(is_upper, reach.log1p(), reach).minimum(40 / (x - a).abs()).detach()
    nodes, weights = np.polynomial.legendre.leggauss(48)
    u = where(is_upper, end, -end).unsqueeze(-1) * _row((nodes + 1) / 2, x)
    integrand = ((a - x).unsqueeze(-1) * u - x.unsqueeze(-1) * (u.expm1() - u)).exp()
    tail = (integrand * _row(weights / 2, x)).sum(-1) * end * _log_density(a, x, x.log()).exp()
    return where(is_upper, 1 - tail, tail), where(is_upper, tail, 1 - tail)


def _tail(a: Variable, x: Variable, log_x: Variable, side: int) -> Variable:
    """The lower (0) or upper (1) regularized incomplete gamma function, for finite a, x > 0."""
    is_small = x < 2
    low = _tails_by_series(a, where(is_small, x, 1), where(is_small, log_x, 0))
    return where(is_small, low[side], _tails_by_quadrature(a, where(is_small, 2, x))[side])


def _incomplete_gamma(a: Variable, x: Variable, side: int) -> Variable:
    is_empty, is_full = (x == 0) | (a == math.inf), (a == 0) | (x == math.inf)
    is_valid = (a >= 0) & (x >= 0) & ~(is_empty & is_full)
    is_usual = is_valid & ~is_empty & ~is_full
    # At x = 0 the slope is 1 for the exponential distribution. Any other is taken as 0.
    rise = where((x == 0) & (a == 1), -x if side else x, 0)
    a, x = where(is_usual, a, 1), where(is_usual, x, 1)
    limit = where(is_valid, convert(is_empty if side else is_full, "float64"), math.nan)
    return where(is_usual, _tail(a, x, x.log(), side), limit + rise)


def gammainc(x: Variable, y: Variable, name: str | None = None) -> Variable:
    """The probability that a gamma variate of shape `x` is below `y`. NaN if either is negative."""
    return _in_float64("gammainc", lambda a, x: _incomplete_gamma(a, x, 0), x, y)


def gammaincc(x: Variable, y: Variable, name: str | None = None) -> Variable:
    """`1 - gammainc(x, y)`, without the cancellation."""
    return _in_float64("gammaincc", lambda a, x: _incomplete_gamma(a, x, 1), x, y)


# Sampling by rejection draws all of its candidates at once, along a new last axis. There are so
# many that the chance of rejecting them all is about 2^-53, the step of a uniform number.


def _repeated(x: Variable, count: int) -> Variable:
    return x.unsqueeze(-1) + _row(np.zeros(count), x)


def _first_accepted(candidates: Variable, is_accepted: Variable) -> Variable:
    first = convert(is_accepted, "float64").argmax(-1, keepdim=True)
    positions = constant(np.arange(candidates.shape[-1]), "int64", [first])
    return where(positions == first, candidates, 0).sum(-1)


def log_of_gamma_variate(x: Variable, *, has_gradient: bool) -> Variable:
    """By Marsaglia and Tsang (2000), in float64. A small shape gives variates that would underflow.

    The gradient is implicit: the variate moves with its shape so as to keep its quantile.
    """
    shape = convert(x, "float64")
    a = shape.detach()
    d = _repeated(where(a < 1, a + 1, a), 12) - 1 / 3
    normal = randn_like(d)
    log_cube = 3 * (normal / (9 * d).sqrt()).log1p()  # NaN is rejected below.
    is_accepted = rand_like(d).log() < normal * normal / 2 + d * (log_cube - log_cube.expm1())
    log_z = _first_accepted(d.log() + log_cube, is_accepted)
    log_z = log_z + where(a < 1, (1 - rand_like(a)).log() / a, 0)
    if has_gradient:
        # Halley's step towards the old quantile. It is 0, and has the right first two derivatives.
        z = log_z.exp()
        quantile = _tail(shape, z, log_z, 0)
        step = (quantile.detach() - quantile) * (-_log_density(shape, z, log_z)).exp()
        log_z = log_z + step - (a - z) / 2 * step * step
    return where(a == math.inf, a, where(a >= 0, log_z, math.nan))


def standard_gamma(x: Variable, name: str | None = None) -> Variable:
    """Gamma variates of shape `x` and scale 1, or NaN where `x` is negative."""
    return _in_float64(
        "standard_gamma", lambda a: log_of_gamma_variate(a, has_gradient=False).exp(), x
    )


# A count whose mean is below 10 is drawn by inversion, and has no chance to speak of above 47.
_LEAST_MEAN_FOR_REJECTION = 10
_SMALL_COUNTS = np.arange(1, 48)


def _count_by_inversion(log_first: Variable, ratios: Variable) -> Variable:
    """Takes the logarithm of the probability of 0, and p(k) / p(k - 1) for `_SMALL_COUNTS`."""
    excess = rand_like(log_first) * (-log_first).exp() - 1
    terms = ratios.cumprod(-1)
    is_beyond = (excess.unsqueeze(-1) >= terms.cumsum(-1) - terms) & (terms > 0)
    return convert(is_beyond, "float64").sum(-1)


def _count_by_rejection(
    a: Variable, b: Variable, centre: Variable, log_ratio: Callable[[Variable], Variable]
) -> Variable:
    """Hörmann's transformed rejection (1993). `log_ratio` is of the probability to the hat's."""
    u = rand_like(_repeated(centre.squeeze(-1), 32)) - 0.5
    margin = 0.5 - u.abs()
    k = ((2 * a / margin + b) * u + centre).floor()
    height = (rand_like(u) / (a / (margin * margin) + b)).log()
    return _first_accepted(k, (k >= 0) & (height < log_ratio(k)))


def _poisson(rate: Variable) -> Variable:
    mean = rate.unsqueeze(-1)
    small = _count_by_inversion(-rate, mean / _row(_SMALL_COUNTS, rate))
    b = 0.931 + 2.53 * mean.sqrt()
    log_hat = (mean * (1.1239 + 1.1328 / (b - 3.4))).log()
    large = _count_by_rejection(
        0.02483 * b - 0.059,
        b,
        mean + 0.43,
        lambda k: _log_density(k + 1, mean, mean.log()) - log_hat,
    )
    large = where(rate == math.inf, rate, large)
    return where(rate >= 0, where(rate < _LEAST_MEAN_FOR_REJECTION, small, large), math.nan)


def poisson(x: Variable, name: str | None = None) -> Variable:
    """Poisson counts of mean `x`, in the type of `x`, or NaN where it is negative."""
    return _in_float64("poisson", lambda rate: _poisson(rate.detach()), x)


def binomial(count: Variable, prob: Variable, name: str | None = None) -> Variable:
    """How many of `count` trials succeed, as int64."""
    trials, chance = (convert(variable("binomial", x).detach(), "float64") for x in (count, prob))
    trials, chance = trials.floor() + chance * 0, chance + trials * 0
    rarer = chance.minimum(1 - chance)
    n, p = trials.unsqueeze(-1), rarer.unsqueeze(-1)
    odds, counts = p / (1 - p), _row(_SMALL_COUNTS, p)
    small = _count_by_inversion(trials * (-rarer).log1p(), (n + 1 - counts).clip(0) / counts * odds)

    def log_weight(k: Variable) -> Variable:
        return k * odds.log() - (k + 1).lgamma() - (n - k + 1).lgamma()

    spread = (n * p * (1 - p)).sqrt()
    b = 1.15 + 2.53 * spread
    log_hat = log_weight(((n + 1) * p).floor()) + ((2.83 + 5.1 / b) * spread).log()
    large = _count_by_rejection(
        0.0248 * b + 0.01 * p - 0.0873, b, n * p + 0.5, lambda k: log_weight(k) - log_hat
    )
    rare = where(trials * rarer < _LEAST_MEAN_FOR_REJECTION, small, large)
    is_valid = (trials >= 0) & (trials < math.inf) & (rarer >= 0)
    drawn = convert(where(is_valid, where(chance > 0.5, trials - rare, rare), -1), "int64")
    return call(
        "check_index",
        drawn,
        constant(2**63 - 1, "int64", [drawn]),
        reason="binomial: a count is negative, or a probability is not between 0 and 1",
    )
