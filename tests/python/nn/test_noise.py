"""Random activations and alpha dropout, by their distributions."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import nn, static

NORMAL = np.random.default_rng(0).normal(size=(200, 50, 4)).astype("float32")


def trained_and_tested(function, array):
    """The result and the gradient of its weighted sum, and the result in a test clone."""
    x = static.data("x", [-1, *array.shape[1:]])
    x.stop_gradient = False
    y = function(x)
    test, executor = static.default_main_program().clone(for_test=True), static.Executor()
    gradient = static.gradients((y * paddle.to_tensor([1.0, 2, 3, 4])).sum(), x)[0]
    executor.run(static.default_startup_program())
    results = executor.run(feed={"x": array}, fetch_list=[y, gradient])
    return *results, *executor.run(test, {"x": array}, [y])


@pytest.mark.parametrize("kind", [nn.AlphaDropout, nn.FeatureAlphaDropout])
def test_alpha_dropout_keeps_the_moments(kind):
    y, gradient, tested = trained_and_tested(kind(0.3), NORMAL)
    dropped = gradient == 0
    np.testing.assert_allclose([y.mean(), y.std(), dropped.mean()], [0, 1, 0.3], atol=0.03)
    assert np.ptp(y[dropped]) == 0
    assert (dropped == dropped[..., :1]).all() == (kind is nn.FeatureAlphaDropout)
    np.testing.assert_array_equal(tested, NORMAL)


def test_rrelu_draws_slopes():
    y, gradient, tested = trained_and_tested(nn.RReLU(0.1, 0.5), NORMAL)
    np.testing.assert_allclose(gradient, y / NORMAL * [1, 2, 3, 4], 1e-5)
    quantiles = np.quantile((y / NORMAL)[NORMAL < 0], [0, 0.25, 0.5, 1])
    np.testing.assert_allclose(quantiles, [0.1, 0.2, 0.3, 0.5], atol=0.01)
    np.testing.assert_allclose(tested, np.maximum(NORMAL, 0.3 * NORMAL), 1e-6)


@pytest.mark.parametrize("hard", [False, True])
def test_gumbel_softmax_draws_by_the_probabilities(hard):
    shares = np.float32([0.1, 0.2, 0.3, 0.4])
    logits = np.tile(np.log(shares), (20000, 1))
    y, gradient, _ = trained_and_tested(lambda x: F.gumbel_softmax(x, 0.5, hard), logits)
    np.testing.assert_allclose(np.bincount(y.argmax(1)) / len(y), shares, atol=0.015)
    np.testing.assert_allclose(y.sum(1), 1, 1e-5)
    if hard:
        assert set(y.ravel()) == {0, 1}
        assert abs(gradient).mean() > 0.05
    else:
        weights = np.arange(1, 5)
        np.testing.assert_allclose(gradient, 2 * y * (weights - (y @ weights)[:, None]), atol=1e-5)
