"""Gradients of gradients."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import static
from support import assert_close, noise, parameter, variable

IDS = np.array([2, 0, 2])


def overwritten(x, w):
    y = paddle.sin(x)
    paddle.assign(y * y @ w, y)
    return y * x


FUNCTIONS = {
    "elementary": lambda x, w: paddle.exp(x / 3) * paddle.log(w * w + 1) + paddle.sqrt(x * x + 1),
    "products": lambda x, w: paddle.tanh(paddle.matmul(F.sigmoid(x @ w), x, transpose_y=True)),
    "softmax": lambda x, w: F.softmax(x @ w) * F.log_softmax(x, 0),
    "cross_entropy": lambda x, w: F.cross_entropy(x @ w, paddle.to_tensor(IDS)),
    "layer_norm": lambda x, w: F.layer_norm(x, [3], w[0], w[1]) ** 3,
    "reductions": lambda x, w: x.logsumexp(0) * w.max(1) * (x * w).mean() / (2 + x.sum() ** 2),
    "views": lambda x, w: paddle.concat([x[::2].T, *paddle.split(w, [1, 2], 1)], 1)[1:] ** 3,
    "embedding": lambda x, w: F.embedding(paddle.to_tensor(IDS), w) ** 2 * x,
    "kinks": lambda x, w: F.relu(x) ** 2 * abs(w) + paddle.maximum(x, w) ** 3,
    "overwritten": overwritten,
    "cond": lambda x, w: sum(
        static.nn.cond(x.sum() * sign > 0, lambda: overwritten(x, w), lambda: x**3 * w)
        for sign in (1, -1)
    ),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_second_gradients_match_finite_differences(run, name):
    inputs = [variable("x", [-1, 3], "float64"), variable("w", [3, 3], "float64")]
    first = static.gradients(paddle.sin(FUNCTIONS[name](*inputs)), inputs)
    size = sum((gradient * gradient).sum() for gradient in first)
    feed = {x.name: noise(3, 3, seed=i, dtype="float64") for i, x in enumerate(inputs)}
    step = noise(3, 3, seed=5, dtype="float64") * 1e-6
    for x, second in zip(feed, run(static.gradients(size, inputs), **feed), strict=True):
        above, below = (run([size], **feed | {x: feed[x] + d})[0] for d in (step, -step))
        assert np.sum(second * step) == pytest.approx((above - below) / 2, rel=1e-5), x


def test_any_order(run):
    x = variable("x", [])
    derivatives = [static.nn.cond(x > 0, lambda: x**4, lambda: paddle.sin(x))]
    for _ in range(3):
        derivatives += static.gradients(derivatives[-1], x)
    assert_close(run(derivatives, x=2), [16, 32, 48, 48])
    assert_close(run(derivatives, x=0), [0, 1, 0, -1])


def test_a_gradient_penalty_is_minimized(run):
    x = variable("x", [16, 3])
    critic = paddle.tanh(x @ parameter(noise(3, 8) / 3)) @ parameter(noise(8, 1))
    (slope,) = static.gradients(critic, x)
    penalty = ((paddle.sqrt((slope * slope).sum(1)) - 1) ** 2).mean()
    paddle.optimizer.Adam(0.02).minimize(penalty)
    run.startup()
    losses = [run([penalty], x=noise(16, 3))[0] for _ in range(150)]
    assert losses[-1] < losses[0] / 50


def scan(x):
    rnn = static.nn.StaticRNN()
    with rnn.step():
        rnn.step_output(paddle.tanh(rnn.step_input(x)))
    return rnn()


LOOPS = {
    "rnn": scan,
    "while": lambda x: static.nn.while_loop(lambda s: s.sum() < 8, lambda s: s * s, [x])[0],
    "rnn in cond": lambda x: static.nn.cond(x.sum() > 0, lambda: scan(x), lambda: x),
}


@pytest.mark.parametrize("loop", LOOPS)
def test_second_gradients_pass_through_a_loop(run, loop):
    x, at = variable("x", [3], "float64"), np.array([1.1, 1.2, 1.5])
    (second,) = run(static.gradients(static.gradients(LOOPS[loop](x), x), x), x=at)
    # The while loop squares twice, and each of the others is tanh.
    expected = 12 * at**2 if loop == "while" else -2 * np.tanh(at) / np.cosh(at) ** 2
    assert_close([second], [expected], 1e-12)
