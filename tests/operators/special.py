"""References for the special functions, by series and iteration in np.longdouble."""

import math

import numpy as np

ONE = np.longdouble(1)
PI = 4 * np.arctan(ONE)
# The Bernoulli numbers B2, B4, ..., B14, by their index.
BERNOULLI = {
    2: ONE / 6,
    4: -ONE / 30,
    6: ONE / 42,
    8: -ONE / 30,
    10: ONE * 5 / 66,
    12: -ONE * 691 / 2730,
    14: ONE * 7 / 6,
}
# The recurrences move an argument up by this much, to where the asymptotic series are exact.
SHIFT = 24


def lgamma(x):
    z = np.abs(x) + SHIFT
    series = sum(b / (n * (n - 1)) * (1 / z) ** (n - 1) for n, b in BERNOULLI.items())
    shifted = (z - 0.5) * np.log(z) - z + np.log(2 * PI) / 2 + series
    direct = shifted - sum(np.log(np.abs(x) + k) for k in range(SHIFT))
    sine = np.sin(PI * np.where(x < 0, x - np.round(x), 0.5))
    return np.where(x < 0, np.log(PI / np.abs(x * sine)) - direct, direct)


def digamma(x):
    a = np.where(x < 0, 1 - x, x)
    z = a + SHIFT
    series = sum(b / n * (1 / z) ** n for n, b in BERNOULLI.items())
    direct = np.log(z) - 0.5 / z - series - sum(1 / (a + k) for k in range(1, SHIFT)) - 1 / a
    tangent = np.tan(PI * np.where(x < 0, x - np.round(x), 0.25))
    return np.where(x < 0, direct - PI / tangent, direct)


def erfinv(y):
    """By Newton's method on erf, or on the logarithm of erfc where erf is too flat."""
    a = np.abs(y)
    near, rest = np.minimum(a, 0.9), 1 - np.maximum(a, 0.9)
    x, tail = near, np.sqrt(-np.log(rest))
    for _ in range(7):
        series = sum((-x * x) ** n / (ONE * math.factorial(n) * (2 * n + 1)) for n in range(30))
        x = x - (x * series - near * np.sqrt(PI) / 2) * np.exp(x * x)
        # erfc(t) = exp(-t^2) / (sqrt(pi) * fraction), with Laplace's continued fraction.
        fraction = tail
        for n in range(300, 0, -1):
            fraction = tail + n / 2 / fraction
        tail = tail - (tail * tail + np.log(np.sqrt(PI) * fraction * rest)) / (2 * fraction)
    return np.copysign(np.where(a < 0.9, x, tail), y)
