"""append_backward and gradients."""

import numpy as np
import pytest

import oarlock as paddle
from oarlock import static
from support import assert_close, noise, parameter, variable


def test_gradients_of_several_uses_and_targets_add_up(run):
    x = variable("x", [2])
    y = x * x
    gradients = static.gradients([y + x, y.sum(), y, y], [x, y])
    assert_close(run(gradients, x=[1, 2]), [[9, 17], [4, 4]], 0)


def test_a_target_may_be_its_own_input(run):
    x = variable("x", [-1])
    assert_close(run(static.gradients(x, x), x=[5, 6]), [[1, 1]], 0)


def test_target_gradients_weigh_the_targets(run):
    x, weights = variable("x", [-1]), static.data("weights", [-1])
    gradients = static.gradients([x * x, x * 3], x, [weights, None])
    assert_close(run(gradients, x=[1, 2], weights=[10, 100]), [[23, 403]], 0)


@pytest.mark.parametrize("how", ["stop_gradient", "detach", "no_grad_set", "by name"])
def test_no_gradient_passes_a_stop(run, how):
    x = variable("x", [])
    square = (x * x).detach() if how == "detach" else x * x
    square.stop_gradient |= how == "stop_gradient"
    stops = {"no_grad_set": {square}, "by name": [square.name]}.get(how)
    assert run(static.gradients(square * x, x, no_grad_set=stops), x=3) == [9]
    if stops:
        assert run(static.gradients(square * x, x), x=3) == [27]


def test_a_stop_inside_a_step_block(run):
    x = variable("x", [])
    rnn = static.nn.StaticRNN(steps=3)
    with rnn.step():
        h = rnn.memory(x)
        rnn.update_memory(h, h.detach() * x)
    assert run(static.gradients(rnn.final(h), x), x=2) == [8]


def test_there_is_none_for_what_has_no_gradient():
    x, unused, data = variable("x", []), variable("unused", []), static.data("data", [])
    rounded = variable("rounded", [])
    y = x * data * rounded.astype("int64").astype("float32")
    found = static.gradients(y, [x, unused, data, rounded])
    assert [gradient is None for gradient in found] == [False, True, True, True]


def test_append_backward_pairs_the_trainable_parameters(run):
    a, b, frozen, _ = (parameter(i + 2.0, name=name) for i, name in enumerate("abcd"))
    frozen.trainable = False
    loss = a * b * frozen
    pairs = static.append_backward(loss)
    assert [(w.name, dw.name) for w, dw in pairs] == [("a", "a@GRAD"), ("b", "b@GRAD")]
    for options in ({"parameter_list": ["b"]}, {"no_grad_set": {a}}):
        pairs += static.append_backward(loss, **options)
    run.startup()
    assert run([dw for _, dw in pairs]) == [12, 8, 8, 8]
    roles = [op.role for op in static.default_main_program().global_block().ops]
    assert roles == ["forward"] * 2 + ["backward"] * (len(roles) - 2)


def test_gradients_see_the_values_that_were_overwritten(run):
    x = variable("x", [])
    y = x * 1
    for _ in range(3):
        paddle.assign(y * y, y)
    for _ in range(2):
        assert run([y, *static.gradients(y, x)], x=2) == [256, 1024]


def test_a_parameter_may_be_overwritten_after_its_use(run):
    w = parameter(3.0)
    loss = w * w
    paddle.assign(paddle.zeros([]), w)
    gradients = static.gradients(loss, w)
    run.startup()
    assert run([*gradients, w]) == [6, 0]


def test_a_step_sees_an_outer_value_that_is_overwritten_later(run):
    x = variable("x", [])
    factor = x * 1
    rnn = static.nn.StaticRNN(steps=2)
    with rnn.step():
        h = rnn.memory(x)
        rnn.update_memory(h, h * factor)
    paddle.assign(factor * 10, factor)
    for _ in range(2):
        assert run(static.gradients(rnn.final(h) + factor, x), x=2) == [22]


def test_two_losses_may_each_train(run):
    w = parameter(3.0)
    first, second = w * w, w * w * w
    paddle.optimizer.SGD(0.5).minimize(first)
    paddle.optimizer.SGD(1).minimize(second)
    run.startup()
    assert run([w]) == [3 - 3 - 27]


def test_higher_orders(run):
    x = variable("x", [-1], "float64")
    derivatives = [paddle.sin(x) * x]
    for _ in range(3):
        derivatives += static.gradients(derivatives[-1], x)
    v = noise(5, dtype="float64")
    sin, cos = np.sin(v), np.cos(v)
    expected = [v * sin, sin + v * cos, 2 * cos - v * sin, -3 * sin - v * cos]
    assert_close(run(derivatives, x=v), expected, 1e-13)


def test_a_gradient_penalty_matches_finite_differences(run):
    x, w = variable("x", [-1, 3], "float64"), variable("w", [3, 4], "float64")
    hidden = paddle.nn.functional.layer_norm(paddle.tanh(x @ w), 4)
    score = paddle.nn.functional.softmax(paddle.concat([hidden, x], 1))[:, 1:3].mean()
    penalty = (static.gradients(score, x)[0] ** 2).sum()
    xs, ws, direction = (
        noise(*s, seed=i, dtype="float64") for i, s in enumerate([(5, 3), (3, 4), (3, 4)])
    )
    (dw,) = run(static.gradients(penalty, w), x=xs, w=ws)
    high, low = (run([penalty], x=xs, w=ws + step * direction)[0] for step in (1e-6, -1e-6))
    assert (dw * direction).sum() == pytest.approx((high - low) / 2e-6, rel=1e-6)


def test_the_second_order_of_a_loop(run):
    x = variable("x", [])
    rnn = static.nn.StaticRNN(steps=2)
    with rnn.step():
        h = rnn.memory(x)
        rnn.update_memory(h, h * h)
    (dx,) = static.gradients(rnn.final(h), x)
    assert run([dx, *static.gradients(dx, x)], x=3) == [4 * 3**3, 12 * 3**2]


def test_mistakes():
    x = variable("x", [2])
    with pytest.raises(ValueError, match="must have one element"):
        static.append_backward(x * 2)
    with pytest.raises(TypeError, match="not floating point"):
        static.gradients(x.argmax(), x)
    with pytest.raises(ValueError, match=r"is not float32\[2\]"):
        static.gradients(x * 2, x, paddle.ones([3]))
    with pytest.raises(ValueError, match="2 targets but 1"):
        static.gradients([x, x], x, [x])
    with static.program_guard(static.Program()):
        other = variable("other", [2])
    with pytest.raises(ValueError, match="another program"):
        static.gradients(x * 2, other)
