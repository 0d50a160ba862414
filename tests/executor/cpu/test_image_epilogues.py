"""Elementwise work fused onto convolutions, max pooling and their gradients."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from executor.random.random_case import seeds
from oarlock import static
from support import Runner, assert_close, assert_same_bytes, noise, variable

ACTIVATIONS = [F.relu, paddle.tanh, F.leaky_relu, F.silu]


def random_network(rng, x, w, b):
    """The outputs of its layers."""

    def activation(x):
        return ACTIVATIONS[rng.integers(len(ACTIVATIONS))](x)

    window = rng.integers(1, 5, 2)
    stride, padding = rng.integers(1, 6, 2), rng.integers(0, window // 2 + 1)
    steps = [
        activation,
        lambda x: F.conv2d(x, w, b, padding=1, groups=x.shape[1] // w.shape[1]),
        activation,
        lambda x: F.max_pool2d(
            x, window.tolist(), stride.tolist(), padding.tolist(), ceil_mode=rng.random() < 0.5
        ),
        activation,
    ]
    layers = [x]
    for step in steps:
        layers.append(step(layers[-1]))
    return layers


@pytest.mark.parametrize("seed", seeds(40))
def test_fusion_changes_no_value(seed):
    rng = np.random.default_rng(seed)
    channels, depthwise = int(rng.choice([1, 3, 8, 24, 70])), rng.random() < 0.2
    shapes = {
        "x": [int(rng.integers(1, 4)), channels, *rng.integers(4, 20, 2).tolist()],
        "w": [channels, 1 if depthwise else channels, 3, 3],
        "b": [channels],
    }
    dtype = ["float32", "float64"][seed % 2]
    feed = {name: noise(*shape, seed=seed, dtype=dtype) / 4 for name, shape in shapes.items()}
    inputs = [variable(name, shape, dtype) for name, shape in shapes.items()]
    layers = random_network(rng, *inputs)
    gradients = static.gradients(paddle.sin(layers[-1]), inputs + layers[1:])
    results, inner = [layers[-1], *gradients[:3]], layers[1:] + gradients[3:]
    fused = Runner()(results, **feed)
    assert_same_bytes(fused, Runner(threads=3)(results + inner, **feed)[:4])
    assert_close(fused, Runner(fused=False)(results, **feed), 1e-4)


def test_a_convolution_a_pooling_and_their_gradients_take_epilogues():
    feed = {"x": noise(2, 9, 9, 8), "w": noise(8, 8, 3, 3)}
    x, w = (variable(name, value.shape) for name, value in feed.items())
    h = paddle.tanh(F.conv2d(paddle.exp(x), w, padding=1, data_format="NHWC"))
    y = paddle.tanh(F.max_pool2d(h, 2, data_format="NHWC"))
    plan = Runner().explain([y, *static.gradients(y, x)], **feed)
    fused = {i.kernel for i in plan.instructions if i.kernel.endswith("+epilogue")}
    assert len(fused) == 4, str(plan)
