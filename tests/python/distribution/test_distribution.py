"""The families and transforms against Paddle and SciPy, and their samples against their moments."""

import numpy as np
import pytest

import oarlock as paddle
from oarlock import distribution as D
from oarlock import static
from operators.harness import Function
from python.distribution.peers import answers, evaluate

SETUP = """
t = lambda *x: paddle.to_tensor(np.array(x, "float64"))
index = lambda *x: paddle.to_tensor(np.array(x, "int64"))
loc, a, b = t(-1, 0.5, 2), t(0.4, 1, 6), t(2, 0.7, 3)
p, q, k = t(0.1, 0.5, 0.8), t(0.6, 0.3, 0.4995), t(0, 1, 4)
rows, shares = t([0.5, 1, 2], [3, 0.2, 1]), t([0.2, 0.3, 0.5], [0.6, 0.3, 0.1])
tril = t([1, 0, 0], [0.6, 0.8, 0], [-0.48, 0.6, 0.64])
matrix = t([2, 0.5, 0], [0.5, 1, -0.3], [0, -0.3, 3])
"""
USUAL = "mean variance entropy()"
# A distribution, another for the divergence, and the members that Paddle can answer.
FAMILIES = [
    ("Normal(loc, a)", "Normal(p, b)", f"{USUAL} log_prob(rows) probs(p)"),
    ("LogNormal(loc, p)", "LogNormal(p, b)", f"{USUAL} log_prob(rows)"),
    ("Uniform(loc, a + 2)", "", "entropy() log_prob(t(2.2)) probs(k+0.1)"),
    ("Laplace(loc, a)", "Laplace(p, b)", f"{USUAL} stddev log_prob(rows) cdf(p) icdf(p)"),
    ("Gumbel(loc, a)", "", f"{USUAL} log_prob(rows) cdf(p)"),
    ("Cauchy(loc, a)", "Cauchy(p, b)", "entropy() log_prob(rows) cdf(p)"),
    ("StudentT(a + 7, loc, b)", "", f"{USUAL} log_prob(rows)"),
    ("Gamma(a, b)", "Gamma(b, p)", f"{USUAL} log_prob(rows)"),
    ("Chi2(a)", "", f"{USUAL} log_prob(rows)"),
    ("Exponential(a)", "Exponential(b)", f"{USUAL} log_prob(rows) cdf(p) icdf(p)"),
    ("Beta(a, b)", "Beta(b, p)", f"{USUAL} log_prob(shares)"),
    ("Dirichlet(rows)", "Dirichlet(shares)", f"{USUAL} log_prob(shares)"),
    ("Bernoulli(p)", "Bernoulli(q)", f"{USUAL} log_prob(t(0,1,1)) cdf(t(-1,0,1))"),
    ("ContinuousBernoulli(q)", "ContinuousBernoulli(p)", "mean variance log_prob(p)"),
    ("Geometric(p)", "", f"{USUAL} pmf(k) log_pmf(2) cdf(k)"),
    ("Poisson(a)", "Poisson(b)", f"{USUAL} log_prob(k)"),
    ("Binomial(index(5, 5, 5), p)", "Binomial(index(5, 5, 5), q)", f"{USUAL} log_prob(k)"),
    ("Multinomial(5, shares)", "", f"{USUAL} log_prob(k)"),
    ("Categorical(rows)", "Categorical(shares)", "entropy()"),
    ("MultivariateNormal(rows, matrix)", "MultivariateNormal(shares, scale_tril=tril)", USUAL),
    ("MultivariateNormal(loc, precision_matrix=matrix)", "", f"{USUAL} log_prob(rows)"),
    ("Independent(D.Normal(rows, shares), 1)", "", f"{USUAL} log_prob(p)"),
    ("LKJCholesky(3, t(2.5)[0])", "", "log_prob(tril)"),
    (
        "TransformedDistribution(D.Normal(loc, p), [D.AffineTransform(p, q), D.TanhTransform()])",
        "",
        "log_prob(shares)",
    ),
]
TRANSFORMS = [
    "ExpTransform()",
    "SigmoidTransform()",
    "TanhTransform()",
    "AffineTransform(loc, -a)",
    "PowerTransform(b)",
    "StickBreakingTransform()",
    "ReshapeTransform((2, 3), (6,))",
    "IndependentTransform(D.ExpTransform(), 1)",
    "ChainTransform([D.AffineTransform(loc, a), D.SigmoidTransform()])",
    "StackTransform([D.ExpTransform(), D.TanhTransform()])",
]
SAME = [
    *(f"D.{first}.{member}" for first, _, members in FAMILIES for member in members.split()),
    *(f"D.kl_divergence(D.{first}, D.{second})" for first, second, _ in FAMILIES if second),
    *(f"D.{first}.sample([4, 2]).shape" for first, _, _ in FAMILIES),
    *(f"D.{each}.forward(rows)" for each in (*TRANSFORMS, "SoftmaxTransform()", "AbsTransform()")),
    *(
        f"D.{each}.forward_log_det_jacobian(rows)"
        for each in TRANSFORMS
        if not each.startswith("Affine")
    ),
    "D.AffineTransform(loc, -a).forward_log_det_jacobian(p)",
    *(f"D.{each}.forward_shape((2, 3))" for each in TRANSFORMS),
]
# Where Paddle lacks the member, or means something else by it.
OTHER = {
    "D.Normal(loc, a).cdf(p)": "stats.norm(loc, a).cdf(p)",
    "D.Normal(loc, a).icdf(p)": "stats.norm(loc, a).ppf(p)",
    "D.Uniform(loc, a).variance[:2]": "stats.uniform(loc, a - loc).var()[:2]",
    "D.Uniform(0, 2).kl_divergence(D.Uniform(loc, 5))": "[np.log(3), np.inf, np.inf]",
    "D.Gamma(a, b).cdf(p)": "stats.gamma(a, scale=1 / b).cdf(p)",
    "D.Poisson(t(0, 900)).entropy()": "[0, stats.entropy(stats.poisson(900).pmf(range(2000)))]",
    "D.Geometric(p).kl_divergence(D.Geometric(q))": "stats.entropy("
    "*(stats.geom(x.numpy()).pmf(np.arange(1, 500)[:, None]) for x in (p, q)))",
    "D.ContinuousBernoulli(q).cdf(p)": "(q.logit() * p).expm1() / q.logit().expm1()",
    "D.ContinuousBernoulli(q).icdf(D.ContinuousBernoulli(q).cdf(p))": "p",
    "D.ContinuousBernoulli(p).entropy()[2]": "stats.truncexpon(np.log(4), 0, 1 / np.log(4))"
    ".entropy()",
    "D.Categorical(shares.log()).probs(index(2, 0))": "D.Categorical(shares).probs(index(2, 0))",
    "D.Categorical(p.log()).probs(index([2], [0]))": "D.Categorical(p).probs(index([2], [0]))",
    "D.Categorical(shares.log()).probs(index([2], [0]))": "[[0.5], [0.6]]",
    **{f"D.{each}.inverse(D.{each}.forward(rows))": "rows" for each in TRANSFORMS},
}


@pytest.fixture(scope="module")
def peer():
    imports = "import paddle; from paddle import distribution as D; from scipy import stats\n"
    setup = imports + "paddle.set_default_dtype('float64')" + SETUP
    return answers("paddlepaddle", setup, [*SAME, *dict.fromkeys(OTHER.values())])


def ours(expression):
    return evaluate(SETUP, expression, paddle=paddle, D=D)


def test_values_agree_with_the_peers(peer, values):
    wrong = []
    for expression in (*SAME, *OTHER):
        found, expected = np.asarray(ours(expression)), peer[OTHER.get(expression, expression)]
        # Paddle rounds some of its constants to float32.
        if found.shape != expected.shape or not np.allclose(found, expected, 1e-6, 1e-7):
            wrong.append(f"{expression}: {found} != {expected}")
    assert not wrong, "\n".join(wrong)


COUNT = 5000


def assert_mean(samples, expected):
    error = np.asarray(samples).std(0) / np.sqrt(len(samples))
    np.testing.assert_array_less(abs(np.asarray(samples).mean(0) - expected), 4.5 * error + 1e-12)


@pytest.mark.parametrize("family", [first for first, _, members in FAMILIES if "mean" in members])
def test_samples_have_the_moments(values, family):
    paddle.seed(5)
    each = ours(f"D.{family}")
    samples = each.sample([COUNT])
    assert_mean(samples, each.mean)
    assert_mean((samples - each.mean) ** 2, each.variance)


@pytest.mark.parametrize("family", ["Cauchy(loc, a)", "Uniform(loc, a + 2)", "Normal(loc, a)"])
def test_samples_have_uniform_quantiles(values, family):
    paddle.seed(6)
    each = ours(f"D.{family}")
    draws = [each.sample([COUNT])]
    if "Cauchy" not in family:
        draws.append(each.sample([COUNT], seed=3))
        np.testing.assert_array_equal(draws[1], each.sample([COUNT], seed=3))
    for samples in draws:
        gaps = np.sort(each.cdf(samples), 0) - np.linspace(0, 1, COUNT)[:, None]
        assert abs(gaps).max() < 2.1 / np.sqrt(COUNT)


def test_categories_correlations_and_relaxed_samples(values):
    paddle.seed(7)
    assert_mean(np.eye(3)[ours("D.Categorical(shares.log())").sample([COUNT])], ours("shares"))
    assert_mean(ours("D.Bernoulli(p)").rsample([COUNT], 0.5) > 0, ours("p"))
    factors = np.asarray(D.LKJCholesky(4, np.array(1.5)).sample([COUNT]))
    # Each correlation has the variance 1 / (2 concentration + dim - 1).
    assert_mean((factors @ factors.swapaxes(1, 2)) ** 2, np.where(np.eye(4), 1, 1 / 6))


@pytest.mark.parametrize(
    "family",
    [
        lambda a: D.Gamma(a, 2.0),
        lambda a: D.Beta(a, 1.5),
        lambda a: D.LogNormal(a / 9, a / 99),
    ],
)
def test_gradients_of_samples_average_to_that_of_the_mean(family):
    paddle.seed(8)
    a = static.data("a", [-1, 4], "float64")
    a.stop_gradient = False
    each = family(a)
    assert each.batch_shape == (-1, 4)
    slopes = [static.gradients(y.sum(), a)[0] for y in (each.rsample(), each.mean)]
    feed = {"a": np.tile([0.02, 0.7, 3, 40], (2000, 1))}
    found, expected = static.Executor().run(feed=feed, fetch_list=slopes)
    assert_mean(found, expected[0])


def test_a_gamma_sample_keeps_its_quantile_to_second_order():
    a = static.data("a", [5], "float64")
    a.stop_gradient = False
    (first,) = static.gradients(paddle.gammainc(a, D.Gamma(a, 1.0).rsample()).sum(), a)
    (second,) = static.gradients(first.sum(), a)
    feed = {"a": np.array([0.3, 1, 2, 8, 50])}
    np.testing.assert_allclose(static.Executor().run(None, feed, [first, second]), 0, atol=1e-11)


@pytest.mark.parametrize("family", [first for first, _, _ in FAMILIES if "index" not in first])
def test_a_program_with_unknown_sizes_gives_the_same_densities(family):
    names = evaluate(SETUP, "dict(globals())", paddle=paddle, D=D)
    fed = {}
    for name in ("loc", "a", "b", "p", "q", "rows", "shares"):
        fed[name] = static.Executor().run(fetch_list=[names[name]])[0]
    known = eval(f"D.{family}", names)
    names |= {name: static.data(name, [-1, *x.shape[1:]], x.dtype) for name, x in fed.items()}
    unknown = eval(f"D.{family}", names)
    samples = unknown.sample([2, 5])
    found = static.Executor().run(None, fed, [each.log_prob(samples) for each in (known, unknown)])
    assert np.isfinite(found).all()
    np.testing.assert_allclose(*found, 1e-12)


@pytest.mark.parametrize(
    "expression",
    [
        "D.Poisson(x).entropy()",
        "D.Gamma(x * 2, x).log_prob(p)",
        "D.Binomial(6, x).entropy() + D.kl_divergence(D.Binomial(4, x), D.Binomial(6, x * x))",
        "D.Multinomial(5, x).entropy()",
        "D.ContinuousBernoulli(x).entropy() + D.ContinuousBernoulli(x).icdf(p)",
        "D.Categorical(x + t(0, -np.inf, 0)).entropy()",
        "D.StudentT(x, x, x).log_prob(p)",
        "D.LKJCholesky(3, x).log_prob(tril)",
        "D.MultivariateNormal(x, precision_matrix=matrix + x.diag()).log_prob(p)",
    ],
)
def test_gradients_agree_with_differences(expression):
    def build(x):
        return evaluate(SETUP, expression, paddle=paddle, D=D, x=x).sum()

    x, one = np.array([0.2, 0.5, 0.9]), [np.ones(())]
    both = Function(build, [x], gradient=True)
    rises = [both(x + h, weights=one)[0] - both(x - h, weights=one)[0] for h in np.eye(3) * 1e-6]
    np.testing.assert_allclose(both(x, weights=one)[1], np.array(rises) / 2e-6, 1e-6, 1e-7)


def test_a_traced_step_fits_a_posterior(values):
    paddle.seed(9)
    loc, scale = (
        paddle.create_parameter(
            [1], "float32", default_initializer=paddle.nn.initializer.Constant(1)
        )
        for _ in range(2)
    )
    guess, prior = D.Normal(loc, scale), D.Normal(0.0, 1.0)
    optimizer = paddle.optimizer.SGD(0.03, parameters=[loc, scale])

    @paddle.jit.to_static
    def step(seen):
        likelihood = D.Normal(guess.rsample([256]), 1.0).log_prob(seen).sum(-1).mean()
        (D.kl_divergence(guess, prior).sum() - likelihood).backward()
        optimizer.step()
        optimizer.clear_grad()

    for _ in range(100):
        step(np.array([1, 2, 5], "float32"))
    np.testing.assert_allclose([guess.mean, guess.stddev], [[2], [0.5]], atol=0.06)


class Waiting(D.ExponentialFamily):
    def __init__(self, rate):
        super().__init__(rate.shape)
        self.rate = rate

    _natural_parameters = property(lambda self: (-self.rate,))
    _mean_carrier_measure = 0

    def _log_normalizer(self, x):
        return -paddle.log(-x)


def test_a_new_family_gets_its_entropy_and_divergence(values):
    a, b = ours("a, b")
    np.testing.assert_allclose(Waiting(a).entropy(), 1 - np.log(a), atol=1e-12)
    np.testing.assert_allclose(D.kl_divergence(Waiting(a), Waiting(b)), np.log(a / b) + b / a - 1)

    class Special(Waiting):
        pass

    D.register_kl(Special, D.Distribution)(lambda p, q: p.rate)
    assert Special(a).kl_divergence(Waiting(b)) is a


@pytest.mark.parametrize(
    ("expression", "error", "message"),
    [
        ("D.Normal(0.0, -1.0)", ValueError, "scale cannot be negative"),
        ("D.Bernoulli([0.5, 1.5])", ValueError, "probs cannot be above 1"),
        ("D.Normal(loc, t(1, 2))", ValueError, "do not broadcast"),
        ("D.Dirichlet(1.0)", ValueError, "needs at least one axis"),
        ("D.MultivariateNormal(loc)", ValueError, "exactly one of"),
        ("D.MultivariateNormal(loc, -matrix).entropy()", ValueError, "positive definite"),
        ("D.Cauchy(loc, a).mean", ValueError, "has no mean"),
        ("D.Poisson(a).rsample()", NotImplementedError, "Poisson has no rsample"),
        ("D.kl_divergence(D.Poisson(a), D.Chi2(a))", NotImplementedError, "Poisson and Chi2"),
        ("D.AbsTransform()(D.Normal(loc, a)).log_prob(p)", NotImplementedError, "one to one"),
    ],
)
def test_bad_input_is_refused(values, expression, error, message):
    with pytest.raises(error, match=message):
        ours(expression)
