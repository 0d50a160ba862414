"""The in-place forms, on each kind of tensor. test_against_paddle.py has their values."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oarlock as paddle
from oarlock import nn, static

X = np.arange(6, dtype="float32").reshape(2, 3)


def test_earlier_ops_keep_the_old_value_and_gradients_pass_through_both():
    x = static.data("x", [-1, 3])
    x.stop_gradient = False
    h = x * 2
    square = h * h
    total = paddle.zeros([2, 3])
    assert h.add_(x).scale_(2) is h and total.add_(h) is total
    (gradient,) = static.gradients(square + total, x)
    found = static.Executor().run(feed={"x": X}, fetch_list=[square, h, total, gradient])
    assert_array_equal(found, [4 * X * X, 6 * X, 6 * X, 8 * X + 6])


def test_a_change_under_no_grad_is_hidden_from_the_gradient():
    x = static.data("x", [2, 3])
    x.stop_gradient = False
    h = x * 2
    with paddle.no_grad():
        h.clip_(max=3)
    found = static.Executor().run(feed={"x": X}, fetch_list=[h, *static.gradients(h * h, x)])
    assert_array_equal(found, [np.minimum(2 * X, 3), 4 * np.minimum(2 * X, 3)])


def test_an_input_keeps_its_name_and_the_fed_array_is_unchanged():
    x, fed = static.data("x", [-1, 3]), X.copy()
    x.add_(1)
    assert_array_equal(static.Executor().run(feed={x.name: fed}, fetch_list=x)[0], X + 1)
    assert_array_equal(fed, X)


def test_augmented_assignment_makes_a_new_variable():
    x = alias = static.data("x", [2, 3]) * 1
    x += 1
    assert_array_equal(static.Executor().run(feed={"x": X}, fetch_list=[alias, x]), [X, X + 1])


@pytest.mark.parametrize("taken", [False, True])
def test_a_branch_changes_a_variable_from_outside_only_if_it_is_taken(taken):
    h = static.data("x", [2, 3]) * 1
    static.nn.cond(static.data("c", [], "bool"), lambda: h.add_(1) * 1, lambda: h * 1)
    (found,) = static.Executor().run(feed={"x": X, "c": taken}, fetch_list=h)
    assert_array_equal(found, X + taken)


def test_a_static_program_changes_a_parameter_once_and_a_counter_in_each_run():
    layer = nn.Linear(3, 2)
    layer.weight.fill_(2).scale_(3)
    counter = static.create_global_var([1], 0, "float32").add_(1)
    y, executor = layer(static.data("x", [2, 3])), static.Executor()
    executor.run(static.default_startup_program())
    layer.bias.add_(1)
    for count in (1, 2):
        found = executor.run(feed={"x": X}, fetch_list=[y, counter])
        assert_array_equal(found[0], X @ np.full((3, 2), 6) + 1)
        assert found[1] == count


def test_a_value_changes_in_its_own_memory(values):
    x = paddle.to_tensor(X)
    assert x.add_(1).multiply_(x) is x and paddle.sqrt_(x) is x
    x[0].zero_()
    assert x.unsqueeze_(0).reshape_([1, 3, 2]) is x
    assert_array_equal(x, [[[0, 0], [0, 4], [5, 6]]])


def test_a_parameter_changes_at_once(values):
    layer = nn.Linear(3, 2)
    assert layer.weight.copy_(X.T).scale_(2) is layer.weight
    layer.bias.fill_(1)
    assert_array_equal(layer(X), 2 * X @ X.T + 1)


def test_a_trace_updates_parameters_and_captured_values_in_each_call(values):
    layer, total = nn.Linear(3, 1, bias_attr=False), paddle.zeros([])
    layer.weight.fill_(1)

    @paddle.jit.to_static
    def step(x):
        loss = layer(x).square_().mean()
        loss.backward()
        with paddle.no_grad():
            layer.weight.subtract_(layer.weight.grad.scale_(0.01))
            total.add_(loss)
        layer.weight.clear_grad()

    weight, losses = np.ones((3, 1)), 0
    for _ in range(3):
        step(X)
        losses += ((X @ weight) ** 2).mean()
        weight -= 0.01 * X.T @ X @ weight
    assert_allclose(layer.weight.numpy(), weight, 1e-5)
    assert_allclose(total, losses, 1e-5)


@pytest.mark.parametrize(
    ("form", "arguments", "mean", "std"),
    [
        ("uniform_", (2, 8), 5, 3**0.5),
        ("normal_", (1, 2), 1, 2),
        ("bernoulli_", (0.2,), 0.2, 0.4),
        ("exponential_", (2,), 0.5, 0.5),
        ("log_normal_", (0, 0.5), 1.133, 0.604),
    ],
)
def test_random_fills(form, arguments, mean, std, values):
    x = paddle.zeros([20000])
    first = getattr(x, form)(*arguments).numpy()
    assert_allclose([first.mean(), first.std()], [mean, std], 0.06)
    assert not np.array_equal(first, getattr(x, form)(*arguments))


@pytest.mark.parametrize(
    ("kind", "pattern", "mistake"),
    [
        (ValueError, "add_: the result has the shape", lambda x: x[0].add_(x)),
        (TypeError, "divide_: the result is float32", lambda x: x.long().divide_(2)),
        (TypeError, "cast_: .*NumPy array", lambda x: x.cast_("int32")),
        (TypeError, "t_: .*use the result of t", lambda x: x.t_()),
        (TypeError, "flatten_: .*NumPy array", lambda x: x[:, :2].flatten_()),
        (ValueError, "flatten_: .*fixed", lambda x: nn.Linear(2, 2).weight.flatten_()),
        (TypeError, "zero_: it takes a Variable", lambda x: paddle.zero_(3)),
    ],
)
def test_mistakes(kind, pattern, mistake, values):
    x = paddle.to_tensor(X)
    with pytest.raises(kind, match=pattern):
        mistake(x)
    assert_array_equal(x, X)


START = """
import numpy as np, oarlock as paddle
layer = paddle.nn.Linear(2, 1)
layer.weight.fill_(1).scale_(2)
layer.bias.copy_(np.ones(1, "float32"))
x = np.ones((1, 2), "float32")
"""
ENDS = {
    "values": """
h = layer(paddle.to_tensor(x))
layer.weight.zero_()
h.add_(1).squeeze_(0)
assert h.tolist() == [6] and layer(x).tolist() == [[1]]
assert h.unsqueeze_(0).add_(1).tolist() == [[7]] and h.ndim == 2
layer.weight.copy_(paddle.ones([2, 1]))
assert layer(x).tolist() == [[3]]
""",
    "copy": """
layer.weight.add_(paddle.ones([2, 1]))
assert layer(x).tolist() == [[7]] == layer(x).tolist()
""",
    "static": """
y, executor = layer(paddle.static.data("x", [1, 2])), paddle.static.Executor()
executor.run(paddle.static.default_startup_program())
assert [executor.run(feed={"x": x}, fetch_list=y)[0].item() for _ in range(2)] == [5, 5]
""",
}


@pytest.mark.parametrize("end", ENDS)
def test_a_parameter_is_changed_before_the_script_has_shown_its_kind(end):
    done = subprocess.run([sys.executable, "-c", START + ENDS[end]], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
