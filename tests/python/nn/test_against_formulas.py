"""What Paddle cannot run on a CPU, or draws at random, against NumPy."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import nn, static
from support import noise


def log_softmax(x):
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


def test_margin_cross_entropy(values):
    cosines, labels, rows = np.tanh(noise(4, 5)), np.array([0, 4, 2, 2]), np.arange(4)
    logits = cosines.astype("float64")
    logits[rows, labels] = np.cos(1.1 * np.arccos(cosines[rows, labels]) + 0.3) - 0.2
    loss, shares = F.margin_cross_entropy(cosines, labels, 1.1, 0.3, 0.2, 8, None, True, None)
    np.testing.assert_allclose(shares, np.exp(log_softmax(8 * logits)), 1e-4)
    np.testing.assert_allclose(loss, -log_softmax(8 * logits)[rows, labels, None], 1e-4, 1e-6)


def test_an_adaptive_softmax(values):
    layer = nn.AdaptiveLogSoftmaxWithLoss(8, 9, [2, 5], div_value=2, head_bias=True)
    layer.head_bias.set_value(noise(4))
    weight, bias, *tails = (x.numpy() for x in layer.parameters())
    assert [x.shape for x in tails] == [(8, 4), (4, 3), (8, 2), (2, 4)]
    x, labels = noise(5, 8), np.array([1, 2, 4, 5, 8])
    head = log_softmax(x @ weight + bias)
    clusters = [log_softmax(x @ tails[2 * i] @ tails[2 * i + 1]) + head[:, [2 + i]] for i in (0, 1)]
    expected = np.hstack([head[:, :2], *clusters])
    np.testing.assert_allclose(layer.log_prob(x), expected, 1e-5)
    np.testing.assert_array_equal(layer.predict(x), expected.argmax(1))
    chosen, loss = layer(x, labels)
    np.testing.assert_allclose(chosen, expected[range(5), labels], 1e-5)
    np.testing.assert_allclose(loss, -expected[range(5), labels].mean(), 1e-5)
    with pytest.raises((ValueError, IndexError), match="label"):
        layer(x, labels + 1)
    with pytest.raises(ValueError, match="cutoffs must rise"):
        nn.AdaptiveLogSoftmaxWithLoss(8, 9, [5, 2])


@pytest.mark.parametrize(("function", "shape"), [("1d", (40, 50, 3)), ("3d", (40, 50, 1, 2, 2))])
def test_a_dropout_of_channels(values, function, shape):
    dropout = {"1d": F.dropout1d, "3d": F.dropout3d}[function]
    kept = dropout(np.ones(shape, "float32"), 0.75).numpy().reshape(40, 50, -1)
    assert set(kept.ravel()) == {0, 4}
    assert (kept == kept[..., :1]).all() and (kept != kept[:1]).any()
    assert kept.mean() == pytest.approx(1, abs=0.2)


def test_fractional_pooling_draws_its_windows_in_each_run(values):
    ramp = np.arange(11, dtype="float32").reshape(1, 1, 1, 11)
    pool = paddle.jit.to_static(lambda x: F.fractional_max_pool2d(x, [1, 7]))
    ends = np.array([pool(ramp).numpy().ravel() for _ in range(30)])
    assert set(np.diff(ends, prepend=-1).ravel()) == {1, 2}
    assert len(np.unique(ends, axis=0)) > 1


def test_a_decoder_of_the_users_own(values):
    class Countdown:
        def initialize(self, inits):
            return inits, inits, inits <= 0

        def step(self, time, inputs, states):
            return inputs * 10 + time, states, inputs - 1, inputs <= 1

    outputs, _, lengths = nn.dynamic_decode(Countdown(), np.array([3, 1]), return_length=True)
    assert (outputs.tolist(), lengths.tolist()) == ([[30, 21, 12], [10, 1, -8]], [3, 1])


def test_functions_that_make_their_parameters():
    feed = {"steps": noise(2, 5, 3), "volumes": noise(2, 1, 2, 3, 2), "matrix": noise(3, 4)}
    steps, volumes, matrix = (static.data(name, x.shape) for name, x in feed.items())
    fetches = [
        static.nn.row_conv(steps, 2, "ahead"),
        static.nn.conv3d_transpose(volumes, 1, [4, 6, 4], stride=2, param_attr="block"),
        static.nn.spectral_norm(matrix, power_iters=30),
    ]
    executor = static.Executor()
    executor.run(static.default_startup_program())
    mixed, spread, normed, ahead, block = executor.run(
        feed=feed, fetch_list=[*fetches, "ahead", "block"]
    )
    padded = np.pad(feed["steps"], [(0, 0), (0, 2), (0, 0)])
    expected = sum(padded[:, i : i + 5] * ahead[i] for i in range(3))
    np.testing.assert_allclose(mixed, expected, atol=1e-5)
    np.testing.assert_allclose(spread, np.kron(feed["volumes"], block), atol=1e-5)
    np.testing.assert_allclose(normed, feed["matrix"] / np.linalg.norm(feed["matrix"], 2), 1e-3)
    assert static.nn.py_func is static.py_func
