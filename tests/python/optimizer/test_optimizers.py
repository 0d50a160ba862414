"""Optimizers, regularizers, clipping and averages, against NumPy."""

import numpy as np
import pytest

import oarlock as paddle
from oarlock import static
from oarlock.nn._clip import ClipGradByGlobalNorm, ClipGradByNorm, ClipGradByValue
from oarlock.optimizer import SGD, Adagrad, Adam, AdamW, Lamb, Momentum
from oarlock.regularizer import L1Decay, L2Decay
from operators.cases import training as rules
from support import Runner, assert_close, assert_same_bytes, noise, state


def weight(name, value=(3.0, -4.0), **attr):
    first = paddle.nn.initializer.Assign(value)
    return paddle.create_parameter(
        [len(value)], "float64", attr=paddle.ParamAttr(name, first, **attr)
    )


def half_squares(*weights):
    """A loss whose gradients are the weights themselves."""
    return paddle.add_n([w.square().sum() / 2 for w in weights])


def after_a_step(optimizer, *weights):
    optimizer.minimize(half_squares(*weights))
    Runner().startup()
    Runner()()
    return [w.get_value() for w in weights]


@pytest.mark.parametrize(
    ("kind", "rule", "states", "shared", "own"),
    [
        ("Momentum", rules.momentum, [0], {"momentum": 0.7}, {}),
        ("Momentum", rules.momentum, [0], {"use_nesterov": True}, {}),
        ("Adam", rules.amsgrad, [0, 0, 0], {"beta2": 0.5}, {"amsgrad": True}),
        ("AdamW", rules.adamw, [0, 0], {"weight_decay": 0.3, "epsilon": 0.1}, {}),
        ("Adamax", rules.adamax, [0, 0], {"beta1": 0.5, "epsilon": 0.1}, {}),
        ("NAdam", rules.nadam, [0, 0], {"beta1": 0.99, "epsilon": 0.1, "momentum_decay": 3}, {}),
        ("NAdam", rules.nadam, [0, 0], {"momentum_decay": 0}, {}),
        ("NAdam", rules.nadam, [0, 0], {"beta1": 0}, {}),
        ("RAdam", rules.radam, [0, 0], {"beta2": 0.9, "epsilon": 0.1}, {}),
        ("RAdam", rules.radam, [0, 0], {"beta2": 0.6}, {}),
        ("Adagrad", rules.adagrad, [2], {"epsilon": 0.1}, {"initial_accumulator_value": 2}),
        ("Adadelta", rules.adadelta, [0, 0], {"rho": 0.8, "epsilon": 0.1}, {}),
        ("RMSProp", rules.rmsprop, [0, 0], {"rho": 0.8, "epsilon": 0.1}, {}),
        ("RMSProp", rules.rmsprop, [0, 0, 0], {"momentum": 0.5}, {"centered": True}),
        ("Lamb", rules.lamb, [0, 0], {}, {}),
        ("Lamb", rules.lamb, [0, 0], {"lamb_weight_decay": 0}, {}),
        ("Lamb", rules.lamb, [0, 0], {"lamb_weight_decay": 0, "always_adapt": True}, {}),
    ],
)
def test_steps(run, kind, rule, states, shared, own):
    value = np.zeros(19)
    w = weight("w", value)
    loss = half_squares(w - static.data("x", [19], "float64"))
    getattr(paddle.optimizer, kind)(0.05, **shared, **own).minimize(loss)
    run.startup()
    for step in range(1, 8):
        x = noise(19, seed=step, dtype="float64")
        run(x=x)
        value, *states = rule(value, value - x, *states, rate=0.05, step=step, **shared)
        assert_close([w.get_value()], [value], 1e-12, step)


def test_a_parameters_attr_overrides_the_optimizer():
    weights = [
        weight("plain"),
        weight("slow", learning_rate=0.5),
        weight("l1", (3, 0, -4), regularizer=L1Decay(2)),
        weight("spared", regularizer=L2Decay(0)),
    ]
    moved = after_a_step(SGD(0.1, weight_decay=L2Decay(1)), *weights)
    assert_close(moved, [[2.4, -3.2], [2.7, -3.6], [2.5, 0, -3.4], [2.7, -3.6]])


def test_an_attr_follows_its_parameter_into_another_program():
    w = weight("w", learning_rate=0.5)
    with static.program_guard(static.Program()):
        assert_close(after_a_step(SGD(1.0), w), [[1.5, -2]])


@pytest.mark.parametrize(
    ("clip", "a", "b"),
    [
        (ClipGradByGlobalNorm(6.5), [1.5, -2], [6]),
        (ClipGradByNorm(6), [3, -4], [6]),
        (ClipGradByValue(3.5), [3, -3.5], [3.5]),
        (ClipGradByValue(2, -1), [2, -1], [2]),
    ],
)
def test_clipping_comes_before_decay_and_spares_who_asks(clip, a, b):
    weights = [weight("a"), weight("b", [12]), weight("free", [100], need_clip=False)]
    # A decay of 1 at a rate of 1 cancels the weight, and leaves minus the gradient.
    moved = after_a_step(SGD(1.0, weight_decay=1, grad_clip=clip), *weights)
    assert_close([-w for w in moved], [a, b, [100]])


def test_groups_have_their_own_settings():
    a, b, c, left_out = (weight(name) for name in "abcd")
    groups = [
        {"params": [a]},
        {"params": b, "learning_rate": 0.5, "weight_decay": 1.0, "grad_clip": None},
        {"params": [c], "use_nesterov": True},
    ]
    optimizer = Momentum(0.1, 0.5, groups, grad_clip=ClipGradByGlobalNorm(2.5))
    moved = after_a_step(optimizer, a, b, c, left_out)
    assert_close(moved, [np.array([3, -4]) * kept for kept in (0.95, 0.9, 0.925, 1)])


def test_adamw_decays_and_scales_whom_it_is_told_to():
    weights = weight("w"), weight("bias"), weight("slow")
    optimizer = AdamW(
        0.1,
        weight_decay=2,
        apply_decay_param_fun=lambda name: name != "bias",
        lr_ratio=lambda p: 0.5 if p.name == "slow" else 1,
    )
    assert_close(after_a_step(optimizer, *weights), [[2.3, -3.1], [2.9, -3.9], [2.65, -3.55]])


def test_lamb_spares_whom_it_is_told_to():
    optimizer = Lamb(0.1, 1.0, exclude_from_weight_decay_fn=lambda p: p.name == "bias")
    moved = after_a_step(optimizer, weight("w", [3]), weight("bias", [3]))
    assert_close(moved, [[2.7], [2.9]])


def test_momentum_rescales_before_it_decays():
    optimizer = Momentum(0.1, rescale_grad=0.5, weight_decay=1.5)
    assert_close(after_a_step(optimizer, weight("w")), [[2.4, -3.2]])


def test_gradients_may_be_changed_between_the_halves(run):
    w, optimizer = weight("w"), SGD(0.1)
    pairs = optimizer.backward(half_squares(w))
    ops = optimizer.apply_gradients([(p, g * 2) for p, g in pairs] + [(weight("v"), None)])
    assert [op.type for op in ops] == ["sgd"]
    run.startup()
    run()
    assert_close([w.get_value()], [[2.4, -3.2]])


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (lambda: SGD("fast"), TypeError, "learning rate must be a number"),
        (lambda: SGD(float("nan")), ValueError, "learning rate"),
        (lambda: SGD(grad_clip=1.0), TypeError, "grad_clip"),
        (lambda: Adam(beta2=1.0), ValueError, "beta2"),
        (lambda: Adagrad(0.1, epsilon=-1), ValueError, "epsilon"),
        (lambda: AdamW(weight_decay=L2Decay(1)), TypeError, "weight_decay"),
        (lambda: AdamW(use_lowprecision_moment=True), NotImplementedError, "lowprecision"),
        (lambda: AdamW(apply_decay_param_fun=["w"]), TypeError, "must be a function"),
        (lambda: SGD(parameters=[{"params": ["w"], "beta1": 0}]), ValueError, "beta1"),
        (lambda: SGD(parameters=[{"params": ["w"]}] * 2), ValueError, "'w' is in two groups"),
        (lambda: paddle.ParamAttr(regularizer=0.1), TypeError, "L2Decay"),
        (lambda: ClipGradByValue(-1), ValueError, "above max"),
    ],
)
def test_mistakes(mistake, kind, message):
    with pytest.raises(kind, match=message):
        mistake()


@pytest.mark.parametrize("ramp", [False, True])
def test_moving_average(run, ramp):
    w, other = weight("w"), weight("other", do_model_average=False)
    SGD(0.25).minimize(half_squares(w, other))
    average = static.ExponentialMovingAverage(0.3, static.data("t", [1]) if ramp else None)
    average.update()
    run.startup()
    with average.apply(run.executor):
        assert w.get_value().tolist() == [3, -4]
    expected = 0
    for t in range(5):
        run(**({"t": [t]} if ramp else {}))
        decay = min(0.3, (1 + t) / (10 + t)) if ramp else 0.3
        expected = decay * expected + (1 - decay) * w.get_value()
    before = static.default_main_program().state_dict()
    with pytest.raises(KeyError), average.apply(run.executor):
        inside = state()
        raise KeyError
    assert_close([inside["w"], inside["other"]], [expected / (1 - decay**5), before["other"]])
    assert_same_bytes(static.default_main_program().state_dict(), before)
