"""`nn.utils`, and initializers that are called on a parameter, in each kind of script."""

import copy
import math
import subprocess
import sys

import numpy as np
import pytest

import oarlock as paddle
from oarlock import nn, static
from oarlock.nn import initializer, utils
from support import noise

X = noise(4, 3)


@pytest.mark.parametrize("first_line", ["", "paddle.ones([1]).numpy()"])
def test_before_and_after_a_process_has_chosen_values(first_line):
    script = f"""
import numpy as np
import oarlock as paddle
from oarlock import nn
{first_line}
a, b = nn.Linear(2, 2), nn.Linear(2, 2)
a.weight.set_value(np.ones((2, 2), "float32"))
nn.initializer.Constant(2.0)(a.weight)
early = a(paddle.ones([1, 2]))
nn.initializer.Constant(3.0)(a.weight)
b.weight.set_value(np.float32([[3, 4], [5, 12]]))
nn.utils.weight_norm(b)
nn.utils.spectral_norm(a, n_power_iterations=5)
print(early.numpy().tolist(), a.weight_orig.numpy().max(), b.weight_g.numpy().tolist())
nn.initializer.Uniform(5, 6)(b.bias)
print(5 < b.bias.numpy().min() < b.bias.numpy().max() < 6, end=" ")
print(round(float(a(paddle.ones([1, 2])).max()), 4))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["[[4.0, 4.0]] 3.0 [5.0, 13.0]", "True 1.0"], done.stderr


def test_an_initializer_draws_anew_and_takes_effect_in_a_trace(values):
    a, b = nn.Linear(3, 3), nn.Linear(3, 3)
    for layer in (a, b):
        initializer.Orthogonal()(layer.weight)
    np.testing.assert_allclose(a.weight.numpy() @ a.weight.numpy().T, np.eye(3), atol=1e-5)
    assert not np.allclose(a.weight.numpy(), b.weight.numpy())
    paddle.jit.to_static(lambda: initializer.Constant(7)(a.bias))()
    assert a.bias.numpy().tolist() == [7, 7, 7]


def test_weight_norm_comes_and_goes_in_a_static_program():
    layer = utils.weight_norm(nn.Linear(3, 2, initializer.Assign(X[:2].T)), dim=1)
    y = layer(static.data("x", [-1, 3]))
    test = static.default_main_program().clone(for_test=True)
    paddle.optimizer.SGD(0.5).minimize(y.square().mean())
    executor = static.Executor()
    executor.run(static.default_startup_program())
    np.testing.assert_allclose(executor.run(feed={"x": X}, fetch_list=[y])[0], X @ X[:2].T, 1e-5)
    (trained,) = executor.run(test, {"x": X}, [y])
    utils.remove_weight_norm(layer)
    assert set(layer.state_dict()) == {"weight", "bias"}
    np.testing.assert_allclose(X @ layer.weight.numpy() + layer.bias.numpy(), trained, 1e-4)
    with pytest.raises(ValueError, match="has no weight norm"):
        utils.remove_weight_norm(layer)


@pytest.mark.parametrize("norm", [utils.weight_norm, utils.spectral_norm])
def test_a_copy_of_a_normalised_layer_has_its_own_parameters(values, norm):
    layer = norm(nn.Linear(3, 2)).eval()
    before, twin = layer(X), copy.deepcopy(layer)
    initializer.Constant(1)(layer.parameters()[1])
    np.testing.assert_array_equal(twin(X), before)
    np.testing.assert_allclose(layer(X), X @ layer.weight.numpy(), 1e-5)
    with pytest.raises(ValueError, match="has no parameter 'weight'"):
        norm(layer)


def test_spectral_norm_converges_in_training_only(values):
    layer = utils.spectral_norm(nn.Conv1D(2, 3, 2, weight_attr=initializer.Assign(X.ravel())))
    x, u = noise(1, 2, 4), layer.weight_u.numpy()
    layer.eval()(x)
    np.testing.assert_array_equal(layer.weight_u.numpy(), u)
    for _ in range(40):
        layer.train()(x)
    assert np.linalg.norm(layer.weight.numpy().reshape(3, 4), 2) == pytest.approx(1, 1e-3)


def test_a_vector_of_parameters(values):
    layer, vector = nn.Linear(3, 2), np.arange(8, dtype="float32")
    utils.vector_to_parameters(vector, iter(layer.parameters()))
    assert layer.bias.numpy().tolist() == [6, 7]
    np.testing.assert_array_equal(utils.parameters_to_vector(layer.parameters()), vector)
    with pytest.raises(ValueError, match="needs 8 elements"):
        utils.vector_to_parameters(vector[1:], layer.parameters())


@pytest.mark.parametrize("order", [1, 2, math.inf])
def test_clipping_between_calls(values, order):
    layer = nn.Linear(3, 2)
    assert utils.clip_grad_norm_(layer.parameters(), 1) == 0
    backward = paddle.jit.to_static(lambda x: layer(x).square().sum().backward())

    def gradients():
        return np.concatenate([x.grad.ravel() for x in layer.parameters()])

    backward(X)
    before = gradients()
    norm = utils.clip_grad_norm_(layer.parameters(), 0.1, order, error_if_nonfinite=True)
    np.testing.assert_allclose(norm, np.linalg.norm(before, order), 1e-5)
    np.testing.assert_allclose(gradients(), before * (0.1 / norm), 1e-4)
    before = gradients()
    utils.clip_grad_value_(layer.parameters(), 0.01)
    np.testing.assert_array_equal(gradients(), before.clip(-0.01, 0.01))
    backward(X * np.nan)
    with pytest.raises(ValueError, match="not finite"):
        utils.clip_grad_norm_(layer.weight, 1, order, error_if_nonfinite=True)


def test_a_static_program_is_told_how_to_clip():
    with pytest.raises(RuntimeError, match="grad_clip"):
        utils.clip_grad_norm_(nn.Linear(3, 2).parameters(), 1)
