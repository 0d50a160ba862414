"""LBFGS and its closure. nn/test_against_paddle.py holds its steps against Paddle's."""

import numpy as np
import pytest

import oarlock as paddle
from oarlock import nn
from oarlock._trace import step as steps

pytestmark = pytest.mark.usefixtures("values")


def problem(objective, start, **settings):
    x = paddle.create_parameter(
        [len(start)], "float64", default_initializer=nn.initializer.Assign(np.float64(start))
    )
    settings = {"line_search_fn": "strong_wolfe"} | settings
    optimizer = paddle.optimizer.LBFGS(parameters=[x], **settings)

    def closure():
        optimizer.clear_grad()
        loss = objective(x)
        loss.backward()
        return loss

    return x, optimizer, closure


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


@pytest.mark.parametrize("prepare", [lambda f: f, paddle.jit.to_static], ids=["plain", "traced"])
def test_it_finds_the_minimum_of_rosenbrocks_function(prepare):
    x, optimizer, closure = problem(rosenbrock, [-1.2, 1], max_iter=100)
    with paddle.no_grad():
        assert float(optimizer.step(prepare(closure))) == pytest.approx(24.2)
    np.testing.assert_allclose(x.numpy(), 1, atol=1e-4)


def test_the_search_backs_out_of_where_the_loss_is_nan():
    x, optimizer, closure = problem(lambda x: (x - x.log()).sum(), [3], learning_rate=50)
    optimizer.step(closure)
    np.testing.assert_allclose(x.numpy(), 1, atol=1e-3)


def test_a_closure_that_is_defined_in_a_loop_is_traced_once_and_follows_its_data():
    net, traces = nn.Linear(3, 1), []
    optimizer = paddle.optimizer.LBFGS(line_search_fn="strong_wolfe", parameters=net.parameters())
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, 3)).astype("float32")
    for repeats in 3, 1:
        y = rng.normal(size=(20, 1)).astype("float32")
        for _ in range(repeats):

            def closure():
                traces.append(1)
                optimizer.clear_grad()
                loss = nn.functional.mse_loss(net(x), y)  # noqa: B023
                loss.backward()
                return loss

            optimizer.step(closure)
        expected = np.linalg.lstsq(np.hstack([x, x[:, :1] * 0 + 1]), y, rcond=None)[0]
        np.testing.assert_allclose(net.weight.numpy(), expected[:3], atol=1e-3)
    assert len(traces) == 2


def test_closures_over_other_arrays_share_one_program():
    x, optimizer, _ = problem(None, [0, 0])

    def fit(target):
        def closure():
            optimizer.clear_grad()
            loss = (x - target).square().sum()
            loss.backward()
            return loss

        optimizer.step(closure)
        np.testing.assert_allclose(x.numpy(), target, atol=1e-4)
        return set(steps._recent)

    first, second = paddle.to_tensor(np.float64([1, 2])), paddle.to_tensor(np.float64([5, -3]))
    assert fit(first) == fit(second)


def test_a_saved_state_resumes_with_the_same_bits(tmp_path):
    x, optimizer, closure = problem(rosenbrock, [-1.2, 1, 0], max_iter=4)
    optimizer.step(closure)
    paddle.save(optimizer.state_dict(), tmp_path / "state.pdopt")
    state = paddle.load(tmp_path / "state.pdopt")
    y, resumed, other = problem(rosenbrock, x.numpy(), max_iter=4)
    resumed.set_state_dict(state)
    optimizer.step(closure)
    resumed.step(other)
    np.testing.assert_array_equal(x.numpy(), y.numpy())
    with pytest.raises(ValueError, match="for 3 weights, not 2"):
        problem(rosenbrock, [0, 0])[1].set_state_dict(state)


def test_misuse():
    x, optimizer, closure = problem(lambda x: x.sqrt().sum(), [-1])
    with pytest.raises(RuntimeError, match=r"call loss\.backward"):
        optimizer.step(lambda: x.sum())
    with pytest.raises(TypeError, match="must return a loss"):
        optimizer.step(lambda: x.sum().backward())
    with pytest.raises(FloatingPointError, match="not finite after 0 iterations"):
        optimizer.step(closure)
    with pytest.raises(RuntimeError, match=r"outside jit\.to_static"):
        paddle.jit.to_static(lambda: optimizer.step(closure))()
    with pytest.raises(NotImplementedError, match=r"use step\(closure\)"):
        paddle.jit.to_static(lambda: optimizer.minimize(x.sum()))()
    with pytest.raises(NotImplementedError, match="weight_decay"):
        problem(rosenbrock, [0], weight_decay=0.1)
    with pytest.raises(ValueError, match="'strong_wolfe' or None"):
        problem(rosenbrock, [0], line_search_fn="armijo")
