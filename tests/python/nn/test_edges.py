"""Activations and losses where a careless formula overflows, cancels or has a corner."""

from functools import partial

import numpy as np
import pytest

import oarlock.nn.functional as F
from oarlock import static
from support import Runner, variable

run = Runner()


def with_slope(function, x, *others):
    arrays = [np.asarray(array, "float32") for array in (x, *others)]
    inputs = [variable(f"x{i}", array.shape) for i, array in enumerate(arrays)]
    y = function(*inputs)
    feed = {x.name: array for x, array in zip(inputs, arrays, strict=True)}
    return run([y, *static.gradients(y, inputs[0])], **feed)


HUGE = np.array([200, 1e15, 1e30, 3e38])
LIKE_RELU = [F.gelu, partial(F.gelu, approximate=True), F.silu, F.mish, F.softplus, F.hardswish]


@pytest.mark.parametrize("function", LIKE_RELU)
def test_far_from_zero_it_is_relu(function):
    y, slope = with_slope(function, [HUGE, -HUGE])
    np.testing.assert_allclose(y, [HUGE, 0 * HUGE], 1e-6, 1e-30)
    np.testing.assert_allclose(slope, [[1] * 4, [0] * 4], 1e-6, 1e-30)


@pytest.mark.parametrize(
    ("function", "x", "y", "slope"),
    [
        (F.elu, [1e30, -1e30, -1e-20], [1e30, -1, -1e-20], [1, 0, 1]),
        (F.log_sigmoid, [-1e30, 0, 40], [-1e30, -np.log(2), -np.exp(-40)], [1, 0.5, np.exp(-40)]),
        (F.softplus, [0, -40], [np.log(2), np.exp(-40)], [0.5, np.exp(-40)]),
        (F.softsign, [0, 1e6], [0, 1 - 1e-6], [1, 1e-12]),
        (F.relu6, [0, 6], [0, 6], [0, 0]),
        (F.leaky_relu, [0], [0], [1]),
        (F.hardshrink, [0.5], [0.5], [1]),
        (F.normalize, [[0, 0]], [[0, 0]], [[1e12, 1e12]]),
    ],
)
def test_small_results_and_corners(function, x, y, slope):
    np.testing.assert_allclose(with_slope(function, x), [y, slope], 1e-5)


def test_approximate_gelu_computes_its_gate_again_in_backward():
    x, w = variable("x", [256, 128]), variable("w", [128, 128])
    loss = (F.gelu(x @ w, approximate=True) @ w).square().sum()
    feed = {"x": np.ones((256, 128), "float32"), "w": np.ones((128, 128), "float32")}
    plan = run.explain([loss, *static.gradients(loss, x)], **feed)
    ops = [(op.type, op.role) for instruction in plan.instructions for op in instruction.ops]
    assert ("sigmoid", "backward") in ops


def test_binary_losses_at_certainty():
    y, slope = with_slope(partial(F.binary_cross_entropy, reduction="none"), [0, 1, 0], [0, 1, 1])
    np.testing.assert_allclose([y, slope], [[0, 0, 100], [0, 0, -1e12]], 1e-6)


def test_logistic_loss_of_extreme_logits():
    loss = partial(F.binary_cross_entropy_with_logits, reduction="none")
    y, slope = with_slope(loss, [1e30, -1e30, 40, 0, 0], [0, 1, 1, 1, 0.25])
    np.testing.assert_allclose(y, [1e30, 1e30, np.exp(-40), np.log(2), np.log(2)], 1e-5)
    np.testing.assert_allclose(slope, [1, -1, -np.exp(-40), -0.5, 0.25], 1e-5)


def test_divergence_ignores_a_class_without_probability():
    y, slope = with_slope(partial(F.kl_div, reduction="sum"), [-np.inf, -1], [0, 1])
    assert (y, slope.tolist()) == (1, [0, -1])


def test_cosine_similarity_of_a_zero_vector():
    y, slope = with_slope(F.cosine_similarity, [[0, 0]], [[3, 4]])
    assert y == 0 and np.isfinite(slope).all()


def test_a_weighted_mean_of_ignored_rows_is_zero():
    labels = static.data("labels", [2], "int64")
    loss = F.cross_entropy(variable("x", [2, 3]), labels, variable("w", [3]))
    assert run([loss], x=np.ones((2, 3), "float32"), labels=[-100, -100], w=[1, 2, 3]) == [0]


def test_softmax_with_cross_entropy_keeps_the_axis():
    x, labels = variable("x", [2, 2]), static.data("labels", [2, 1], "int64")
    fetches = F.softmax_with_cross_entropy(x, labels, return_softmax=True)
    loss, shares = run(fetches, x=np.log([[1, 3], [1, 1]], dtype="float32"), labels=[[1], [0]])
    np.testing.assert_allclose(loss, -np.log([[0.75], [0.5]]), 1e-6)
    np.testing.assert_allclose(shares, [[0.25, 0.75], [0.5, 0.5]], 1e-6)


def test_widths_that_the_data_decides():
    ids = static.data("ids", [-1], "int64")
    hot, mask = run([F.one_hot(ids), F.sequence_mask(ids)], ids=[2, 0])
    assert (hot.tolist(), mask.tolist()) == ([[0, 0, 1], [1, 0, 0]], [[1, 1], [0, 0]])
    with pytest.raises(IndexError, match="label 2 is out of range for size 2"):
        run([F.one_hot(ids, 2)], ids=[2, 0])


@pytest.mark.parametrize(("data_format", "pixels"), [("NCHW", (2, 3)), ("NHWC", (1, 2))])
def test_dropout2d_drops_whole_channels(data_format, pixels):
    y = F.dropout2d(variable("x", [6] * 4), data_format=data_format)
    (y,) = run([y], x=np.ones([6] * 4, "float32"))
    assert (y.min(pixels) == y.max(pixels)).all() and set(y.flat) == {0, 2}
