"""The special functions against SciPy, and the samplers against their exact distributions."""

import math

import numpy as np
import pytest

import oarlock as paddle
from oarlock import static
from operators.harness import Function, run
from python.distribution.peers import answers, evaluate

POINTS = """
sizes = np.concatenate([np.geomspace(1e-300, 1, 20), np.linspace(0.01, 40, 200), [300, 700]])
line = np.concatenate([sizes, -sizes, [0]])
wide = np.concatenate([line, [1e5, -1e300, np.inf, -np.inf, np.nan]])
right = np.concatenate([np.geomspace(1e-6, 1e8, 150), [0, np.inf, np.nan]])
both = np.concatenate([right, np.linspace(-20.93, -0.07, 37)])
a = np.concatenate([np.geomspace(1e-12, 1, 25), np.geomspace(1.01, 3e4, 50)])[:, None]
near = abs(a + np.linspace(-6, 8, 29) * np.sqrt(a))
x = np.concatenate([np.geomspace(1e-9, 600, 60) + 0 * a, [1.999, 2, 2.1] + 0 * a, near], 1)
edges = np.array([0, 1.5, np.inf, -1, np.nan])
"""
# Ours, SciPy's, and the arguments.
FUNCTIONS = [
    *((getattr(paddle, name), f"{name}(line)", "line,") for name in ("i0", "i1")),
    *((getattr(paddle, name), f"{name}(wide)", "wide,") for name in ("i0e", "i1e")),
    (paddle.gammaln, "gammaln(right)", "right,"),
    (lambda x: paddle.multigammaln(x, 4), "multigammaln(a + 4, 4)", "a + 4,"),
    *((lambda x, n=n: paddle.polygamma(x, n), f"polygamma({n}, both)", "both,") for n in (1, 2, 5)),
    (lambda x: paddle.polygamma(x, 0), "digamma(a)", "a,"),
    (lambda x: paddle.polygamma(x, 25), "polygamma(25, right)", "right,"),
    *(
        (getattr(paddle, name), f"{name}({arguments})", arguments)
        for name in ("gammainc", "gammaincc")
        for arguments in ("a, x", "edges[:, None], edges")
    ),
]


@pytest.fixture(scope="module")
def scipy():
    return answers("scipy", "from scipy.special import *" + POINTS, [row[1] for row in FUNCTIONS])


@pytest.mark.parametrize(("ours", "theirs", "arguments"), FUNCTIONS, ids=[f[1] for f in FUNCTIONS])
def test_values_agree_with_scipy(scipy, ours, theirs, arguments):
    # Far out in a tail, the incomplete gamma function is the exponential of a large number.
    rtol = 2e-11 if "gammainc" in theirs else 1e-13
    np.testing.assert_allclose(run(ours, *evaluate(POINTS, arguments)), scipy[theirs], rtol, 1e-300)


def test_float32_is_rounded_once_and_the_limits_are_right():
    x = np.array([0.5, -3, 91, 100, np.inf], "float32")
    found = run(paddle.i0, x)
    assert found.dtype == np.float32
    np.testing.assert_array_equal(found, [*np.i0(x[:3].astype(float)).astype(x.dtype), *x[[4, 4]]])
    assert np.isfinite(run(paddle.i1, np.array(-713.0)))
    assert run(lambda x: paddle.polygamma(x, 1), np.array(-2.0)) == np.inf
    assert np.isnan(run(lambda x: paddle.polygamma(x, 2), np.array(-2.0)))


LINE = np.array([-25, -19.9, -0.7, 0, 0.3, 5.2, 20.1, 60])
SHAPES, LIMITS = np.array([1e-4, 0.3, 2, 2.5, 9, 40, 40]), np.array([0.2, 3, 1, 2.5, 4, 35, 50])


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        *((function, [LINE]) for function in (paddle.i0, paddle.i1)),
        *((function, [LINE + 0.01]) for function in (paddle.i0e, paddle.i1e)),
        (lambda x: paddle.polygamma(x, 2), [LINE + 0.25]),
        (lambda x: paddle.multigammaln(x, 2), [SHAPES + 1]),
        (paddle.gammaincc, [SHAPES, LIMITS]),
    ],
)
def test_gradients_agree_with_differences(function, arguments):
    both = Function(function, arguments, gradient=True)
    weights, step = [np.ones_like(arguments[0])], 1e-6
    for index, found in enumerate(both(*arguments, weights=weights)[1:]):
        above, below = (
            both(*(x + shift * (i == index) for i, x in enumerate(arguments)), weights=weights)[0]
            for shift in (step, -step)
        )
        np.testing.assert_allclose(found, (above - below) / (2 * step), 1e-6, 1e-9)


def test_the_exponential_distribution_has_its_slope_at_zero():
    point = [np.array(1.0), np.array(0.0)]
    assert Function(paddle.gammainc, point, gradient=True)(*point, weights=point[:1]) == [0, 0, 1]


def test_bad_arguments_are_refused():
    x = static.data("x", [2])
    with pytest.raises(ValueError, match="n cannot be negative"):
        paddle.polygamma(x, -1)
    with pytest.raises(ValueError, match="p must be at least 1"):
        paddle.multigammaln(x, 0)
    with pytest.raises((ValueError, IndexError), match="a probability is not between 0 and 1"):
        run(paddle.binomial, np.array([5]), np.array([1.5]))


COUNT = 20_000
# The Kolmogorov-Smirnov distance that a right sampler exceeds once in a thousand seeds.
LIMIT = 1.95 / math.sqrt(COUNT)
lgamma = np.vectorize(math.lgamma)


def distance_of_counts(drawn, log_p):
    seen = np.bincount(drawn.astype(int), minlength=len(log_p))
    return abs(np.cumsum(seen / len(drawn) - np.exp(log_p))).max()


@pytest.mark.parametrize("rate", [0.05, 3, 9.99, 10, 47, 20_000])
def test_poisson_has_its_distribution(values, rate):
    paddle.seed(1)
    k = np.arange(2 * rate + 60)
    drawn = paddle.poisson(np.full(COUNT, rate, "float32"))
    assert drawn.dtype == np.float32
    assert distance_of_counts(drawn, k * math.log(rate) - rate - lgamma(k + 1)) < LIMIT


@pytest.mark.parametrize(("n", "p"), [(1, 0.3), (19, 0.5), (20, 0.5), (900, 0.995), (5000, 0.7)])
def test_binomial_has_its_distribution(values, n, p):
    paddle.seed(2)
    k = np.arange(n + 1)
    drawn = paddle.binomial(np.array(n), np.full(COUNT, p))
    ways = math.lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
    assert drawn.dtype == np.int64
    assert distance_of_counts(drawn, ways + k * math.log(p) + (n - k) * math.log1p(-p)) < LIMIT


@pytest.mark.parametrize("shape", [0.05, 0.9, 1, 4.5, 1e6])
def test_standard_gamma_has_its_distribution(values, shape):
    paddle.seed(3)
    drawn = np.sort(paddle.standard_gamma(np.full(COUNT, float(shape))))[::20]
    quantiles = paddle.gammainc(np.array(float(shape)), drawn)
    assert abs(quantiles - np.arange(0, COUNT, 20) / COUNT).max() < LIMIT


def test_samplers_on_their_edges(values):
    given = np.array([0, -1, np.nan, np.inf])
    np.testing.assert_array_equal(paddle.poisson(given), [0, np.nan, np.nan, np.inf])
    np.testing.assert_array_equal(paddle.standard_gamma(given), [0, np.nan, np.nan, np.inf])
    drawn = paddle.binomial(np.array([0, 70, 70]), np.array([0.4, 0, 1]))
    np.testing.assert_array_equal(drawn, [0, 0, 70])


def test_each_step_of_a_loop_draws_anew_and_threads_change_nothing():
    rates = static.data("rates", [200, -1])
    rnn = static.nn.StaticRNN()
    with rnn.step():
        rate = paddle.standard_gamma(rnn.step_input(rates))
        rnn.step_output(paddle.binomial(paddle.poisson(rate), paddle.full([], 0.5)))
    counts, drawn = rnn(), []
    for threads in (1, 2):
        paddle.seed(4)
        feed = {"rates": np.full((200, 30), 40, "float32")}
        drawn += static.Executor(num_threads=threads).run(feed=feed, fetch_list=[counts])
    np.testing.assert_array_equal(*drawn)
    # A thinned gamma mixture of Poisson counts has the mean 20 and the variance 20 + 10.
    assert drawn[0].mean() == pytest.approx(20, abs=0.3)
    assert drawn[0].var(0).mean() == pytest.approx(30, abs=2)
