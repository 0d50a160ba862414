"""The distributions of initial values."""

import math

import numpy as np
import pytest

import oarlock as paddle
from oarlock import nn
from oarlock.nn import initializer
from support import Runner


def first_value(default, shape, dtype="float32"):
    parameter = paddle.create_parameter(shape, dtype, default_initializer=default)
    Runner().startup()
    return parameter.get_value()


@pytest.mark.parametrize(
    ("default", "shape", "deviation", "limit"),
    [
        (initializer.KaimingNormal(), [50, 800], 0.2, None),
        (initializer.KaimingNormal(fan_in=8), [50, 800], 0.5, None),
        (initializer.KaimingNormal(mode="fan_out"), [8, 200, 5, 5], 0.1, None),
        (initializer.KaimingUniform(None, 1, "leaky_relu"), [400, 4, 5, 5], 0.1, 0.03**0.5),
    ],
)
def test_kaiming(default, shape, deviation, limit):
    value = first_value(default, shape)
    assert value.std() == pytest.approx(deviation, 0.02)
    if limit is None:
        assert abs(value).max() > 3 * deviation
    else:
        assert abs(value).max() == pytest.approx(limit, 0.01)


@pytest.mark.parametrize("bounds", [(0, 1, -2, 2), (0, 0.02, -2, 2), (1, 2, 9, math.inf)])
def test_truncated_normal_has_the_right_distribution(bounds):
    mean, std, low, high = bounds
    value = np.sort(first_value(initializer.TruncatedNormal(*bounds), [20000], "float64"))
    below = np.array([math.erf((x - mean) / std / math.sqrt(2)) for x in (low, *value, high)])
    shares = (below[1:-1] - below[0]) / (below[-1] - below[0])
    assert low < value[0] and value[-1] < high
    assert abs(shares - np.linspace(0, 1, len(value))).max() < 0.015


@pytest.mark.parametrize("shape", [[40, 40], [30, 7], [3, 2, 4], [1, 1]])
def test_orthogonal(shape):
    matrix = first_value(initializer.Orthogonal(2), shape).reshape(shape[0], -1)
    np.testing.assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2, 1e-5)


def test_calling_one_replaces_a_first_value():
    layer = nn.Linear(2, 2)
    initializer.Constant(3)(layer.weight)
    Runner().startup()
    assert (layer.weight.get_value() == 3).all()


def test_a_global_initializer_replaces_only_the_defaults(values):
    initializer.set_global_initializer(initializer.Constant(2), initializer.Constant(3))
    try:
        layers = [nn.Linear(1, 1), nn.Linear(1, 1, initializer.Constant(5))]
    finally:
        initializer.set_global_initializer(None)
    layers.append(nn.LayerNorm(1))
    assert [x.item() for layer in layers for x in layer.parameters()] == [2, 3, 5, 3, 1, 0]
