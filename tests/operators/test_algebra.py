"""einsum, linear systems, running products and sampling, beyond what their declared cases check."""

import numpy as np
import pytest

import oarlock as paddle
from oarlock import linalg, static
from operators.cases.algebra import order, positive, regular
from operators.harness import Function, assert_close, ints, run
from support import Runner, assert_same_bytes, parameter, state


def random_einsum(rng):
    """An equation and the shapes of its operands. Some sizes are 1, and broadcast."""
    sizes = {
        letter: rng.choice([0, 1, 2, 3, 4], p=[0.03, 0.12, 0.35, 0.3, 0.2]) for letter in "abcAB"
    }
    batch = [2, 3]
    terms, shapes = [], []
    for _ in range(rng.integers(1, 5)):
        own = {letter: 1 if rng.random() < 0.1 else size for letter, size in sizes.items()}
        term = [str(letter) for letter in rng.choice(list(sizes), rng.integers(0, 4))]
        shape = [own[letter] for letter in term]
        if rng.random() < 0.3:
            place = rng.integers(len(term) + 1)
            term.insert(place, "...")
            shape[place:place] = [rng.choice([1, size]) for size in batch[rng.integers(3) :]]
        terms.append("".join(term))
        shapes.append(shape)
    equation = ", ".join(terms)
    if rng.random() < 0.7:
        output = [letter for letter in sizes if letter in equation and rng.random() < 0.5]
        equation += "->" + "".join(rng.permutation(output + ["..."] * ("..." in equation)))
    return equation, shapes


@pytest.mark.parametrize("seed", range(200))
def test_a_random_einsum(seed):
    rng = np.random.default_rng(seed)
    equation, shapes = random_einsum(rng)
    arrays = [rng.normal(size=shape) for shape in shapes]
    expected = np.einsum(equation, *arrays)
    weight = rng.normal(size=expected.shape)
    function = Function(
        lambda *xs: paddle.einsum(equation, *xs), arrays, known=seed % 2 == 0, gradient=True
    )
    found, *gradients = function(*arrays, weights=[weight], fusion=seed % 3 > 0)
    assert_close(found, expected, (equation, shapes), atol=1e-12)
    # It is linear in each operand, so a gradient tells the value at any other operand.
    for i, gradient in enumerate(gradients):
        other = rng.normal(size=shapes[i])
        value = np.einsum(equation, *arrays[:i], other, *arrays[i + 1 :])
        assert np.sum(gradient * other) == pytest.approx(np.sum(value * weight)), (equation, shapes)


def test_einsum_is_one_product():
    with static.program_guard(static.Program()):
        y = paddle.einsum("bqhd,bkhd->bhqk", *(static.data(name, [2, 9, 3, 8]) for name in "qk"))
        plan = Runner().explain([y], **dict.fromkeys("qk", np.ones((2, 9, 3, 8), "float32")))
    assert (
        sum(step.flops for step in plan.instructions if "product" in step.kernel)
        == 2 * 2 * 3 * 9 * 9 * 8
    )


SECOND_ORDER = {
    "erf": paddle.erf,
    "log1p": lambda x: x.square().log1p() + x.asinh() + x.sinh() * x.atan2(x.T),
    "cumsum": lambda x: x.cumsum(0),
    "cumprod": lambda x: x.cumprod(1),
    "prod": lambda x: x.prod(0),
    "std": lambda x: x.std(1),
    "norm": lambda x: x.norm(),
    "sort": lambda x: x.sort(0),
    "index": lambda x: x[[0, 0, 2], 1:] * x[x > 0].sum(),
    "scatter": lambda x: x.scatter(paddle.to_tensor([1, 1]), x[::2].sin()),
    "einsum": lambda x: paddle.einsum("ii,ij,jk", x, x, x),
    "solve": lambda x: linalg.solve(regular(x), x * 10),
    "cholesky": lambda x: linalg.cholesky(positive(x)),
}


@pytest.mark.parametrize("name", SECOND_ORDER)
def test_gradients_of_gradients(name):
    def slope(x):
        return static.gradients((SECOND_ORDER[name](x) ** 3).sum(), x)[0]

    x, weight, direction = np.random.default_rng(0).uniform(-1, 1, (3, 3, 3))
    function = Function(slope, [x], known=False, gradient=True)
    high, low = (function(x + step * direction, weights=[weight])[0] for step in (1e-6, -1e-6))
    found = np.sum(function(x, weights=[weight])[1] * direction)
    assert found == pytest.approx(np.sum((high - low) * weight) / 2e-6, rel=1e-5)


@pytest.mark.parametrize(
    ("build", "x", "expected"),
    [
        (paddle.prod, [2, 0, 3], [0, 6, 0]),
        (paddle.prod, [0, 0, 3], [0, 0, 0]),
        (lambda x: x.cumprod(0), [2, 0, 3], [1, 8, 0]),
        (
            lambda x: x[:1].put_along_axis(paddle.to_tensor([0, 0]), x[1:], 0, "mul"),
            [2, 0, 3],
            [0, 6, 0],
        ),
        (
            lambda x: x[:1].put_along_axis(paddle.to_tensor([0, 0]), x[1:], 0, "amax"),
            [3, 0, 3],
            [0.5, 0, 0.5],
        ),
        (paddle.norm, [0, 0], [0, 0]),
        (lambda x: x[0].logaddexp(x[1]), [5, 5], [0.5, 0.5]),
        (lambda x: x.log1p() + x.expm1() + x.asinh() + x.atanh() + x.sinh(), [0], [5]),
    ],
)
def test_gradients_at_zeros_and_ties(build, x, expected):
    x = np.array(x, "float64")
    _, gradient = Function(build, [x], gradient=True)(x, weights=[np.ones_like(run(build, x))])
    assert_close(gradient, np.array(expected, "float64"))


def test_long_rows_with_many_ties():
    x = np.random.default_rng(0).integers(0, 1000, 200_000).astype("float32")
    x[::977] = np.nan
    for descending in (False, True):
        expected = order(x, 0, descending)
        assert_close(run(lambda x, d=descending: x.argsort(descending=d), x), expected)
        assert_close(run(lambda x, d=descending: x.topk(500, largest=d)[1], x), expected[:500])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (linalg.inv, "matrix 1 of the batch is singular"),
        (lambda x: linalg.triangular_solve(x[1] * 0, x), "singular"),
        (lambda x: linalg.cholesky(x[1]), "cholesky: the matrix is not positive definite"),
        (lambda x: x[0, 0] * paddle.multinomial(-x[1, 0]).astype("float32"), "not negative"),
        (lambda x: x[0] * paddle.multinomial(x[0], 2).astype("float32"), "too few weights"),
        (lambda x: x * paddle.bernoulli(x), "not between 0 and 1"),
    ],
)
def test_bad_data_changes_no_weight(build, message):
    with (
        static.program_guard(static.Program(), static.Program()),
        static.scope_guard(static.Scope()),
    ):
        loss = build(parameter([[[1, 0], [0, 1]], [[1, 2], [2, 4]]])).sum()
        paddle.optimizer.SGD(1.0).minimize(loss)
        Runner().startup()
        before = state()
        with pytest.raises(ValueError, match=message) as caught:
            Runner()([loss])
        assert "test_algebra.py" in str(caught.value)
        assert_same_bytes({name: state()[name] for name in before}, before)


def test_samples_follow_their_distributions():
    count = 20_000
    weights = np.array([1, 0, 3, 4], "float32")

    def build(w):
        rows = w.expand([count, 4])
        return [
            paddle.multinomial(w, count, replacement=True),
            paddle.multinomial(rows, 3),
            paddle.bernoulli(rows / 4),
            paddle.randint(-1, 3, [count]),
            paddle.randperm(50),
        ]

    function = Function(build, [weights])
    with static.scope_guard(static.Scope()):
        (drawn, ordered, flags, numbers, permutation), again = function(weights), function(weights)
    for values, shares in [(drawn, weights / 8), (ordered[:, 0], weights / 8), (numbers + 1, 0.25)]:
        np.testing.assert_allclose(np.bincount(values) / count, shares, rtol=0.1)
    assert (np.sort(ordered) == ints(0, 2, 3)).all()
    np.testing.assert_allclose(flags.mean(0), weights / 4, rtol=0.1)
    assert sorted(permutation) == list(range(50))
    assert permutation.tolist() != again[-1].tolist()
