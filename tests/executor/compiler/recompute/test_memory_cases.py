"""Cases M1 to M6."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from executor.compiler.recompute.trial import (
    POLICIES,
    SETTINGS,
    SMALLEST,
    Trial,
    flops,
    gradients,
    is_cut,
    kept_bytes,
    repeated,
    scan,
    types,
    weight,
)
from oarlock import static
from support import assert_close, assert_same_bytes, noise, parameter


@pytest.mark.parametrize("forced", [False, True], ids=["free", "forced"])
def test_m1_backward_sees_the_mask_of_its_own_run(run, forced):
    x, w = static.data("x", [64, 64]), parameter(np.ones((64, 64)))
    if forced:
        with static.force_mirroring(True):
            y = F.dropout(x) * w
    else:
        y = F.dropout(x) * w
    trial = Trial(run, [y, gradients(y.sum())[1]], x=np.ones((64, 64), "float32"))
    masks = set()
    for setting in ["off", *SETTINGS] * 2:
        forward, dw = trial.runner(setting)(trial.fetches, **trial.feed)
        assert set(forward.flat) == {0, 2}
        assert_same_bytes([dw], [forward], f"under {setting}")
        masks.add(forward.tobytes())
    assert len(masks) == 10


def test_m1_in_a_loop_that_is_run_again(run):
    x, w = static.data("x", [67, 4, 64]), parameter(np.ones((67, 4, 64)))
    rnn = static.nn.StaticRNN()
    with rnn.step(), static.force_mirroring(True):
        rnn.step_output(F.dropout(rnn.step_input(x)) * rnn.step_input(w))
    trial = Trial(run, [rnn(), gradients(rnn().sum())[1]], x=np.ones((67, 4, 64), "float32"))
    assert "dropout" in repeated(trial.plan("auto"))
    for setting in ["off", *SETTINGS]:
        outcome = trial.outcome(setting)
        assert len({step.tobytes() for step in outcome[0]}) == 67
        assert_same_bytes([outcome[1]], [outcome[0]], f"under {setting}")


def test_m2_the_running_statistics_move_once(run):
    norm = paddle.nn.BatchNorm1D(1, momentum=0.9)
    with static.force_mirroring(True):
        y = norm(static.data("x", [2, 1]))
    loss = (y * y * y).sum()
    paddle.optimizer.SGD(0.1).minimize(loss)
    trial = Trial(run, [loss], x=[[1], [3]])
    for setting in ["off", *SETTINGS]:
        assert "batch_norm_training" in repeated(trial.plan(setting))
        after = trial.outcome(setting)
        assert_close([after[norm._mean.name], after[norm._variance.name]], [[0.2], [1]], 1e-6)


def resnet_block(x):
    def half(y):
        return paddle.nn.BatchNorm2D(8)(paddle.nn.Conv2D(8, 8, 3, padding=1)(y))

    return F.relu(half(F.relu(half(x))) + x)


def two_transposes(x):
    y = paddle.tanh(x @ weight(16, 16)).transpose([0, 2, 3, 1]).transpose([3, 1, 0, 2])
    return y.reshape([-1, 16]) @ weight(16, 16)


def norm_relu_dropout(x):
    for _ in range(2):
        x = F.dropout(F.relu(paddle.nn.BatchNorm2D(8)(x)))
    return x


@pytest.mark.parametrize("model", [resnet_block, two_transposes, norm_relu_dropout])
def test_m3_no_setting_raises_the_peak(run, model):
    loss = model(static.data("x", [4, 8, 16, 16])).square().mean()
    paddle.optimizer.Momentum(0.1).minimize(loss)
    trial = Trial(run, [loss], x=noise(4, 8, 16, 16))
    for threads in (1, 2):
        off, echo, auto = (trial.plan(p, threads).peak_bytes for p in ("off", "echo", "auto"))
        assert max(echo, auto) <= off
    budgets = [*trial.budgets(4), off, 10 * off]
    peaks = [trial.plan(budget).peak_bytes for budget in budgets]
    assert peaks == sorted(peaks) and peaks[-1] <= off
    assert all(peak <= budget for peak, budget in zip(peaks, budgets, strict=True))
    trial.assert_same_bytes([*POLICIES, *budgets])


def test_m4_two_tensors_are_not_kept_to_drop_one(run):
    x = static.data("x", [256, 64])
    for layer in range(3):
        x = paddle.tanh(x @ weight(64, 64, seed=layer) + x @ weight(64, 64, seed=9 + layer))
    trial = Trial(run, gradients((x @ weight(64, 16)).sum()), x=noise(256, 64))
    echo, mirror = trial.plan("echo"), trial.plan("mirror")
    assert (echo.recomputed, repeated(echo), types(echo.kept)) == ([], set(), {"tanh"})
    assert types(mirror.recomputed) == {"add", "tanh"}
    assert kept_bytes(mirror) == 2 * kept_bytes(echo) == 6 * 256 * 64 * 4
    trial.assert_same_bytes(POLICIES)


@pytest.mark.parametrize(
    ("in_a_loop", "heads"), [(False, 1), (True, 1), (True, 4)], ids=["unrolled", "loop", "heads"]
)
def test_m5_a_shared_tensor_counts_once(run, in_a_loop, heads):
    """Additive attention, with a score for each of the heads."""
    steps, width = 24, 128
    x, w = static.data("x", [steps, width]), weight(width, heads)
    shared = x * weight(width)

    def attend(h, vector):
        return (paddle.tanh(shared + (h + vector)) @ w).sum(1) @ x / steps

    h = paddle.zeros([width])
    if in_a_loop:
        _, h = scan(attend, x, h)
    else:
        for t in range(steps):
            h = attend(h, x[t])
    trial = Trial(run, gradients(h.square().sum()), x=noise(steps, width))
    trial.assert_same_bytes(["mirror", "echo"])
    off, echo = trial.plan("off", threads=1), trial.plan("echo", threads=1)
    one = steps * width * 4
    if run.fused and heads > 1:
        # The gradient of w is one product over all steps, so only segments can shrink it.
        assert trial.smallest() <= off.peak_bytes - steps * one / 2
        return
    assert sum(a.bytes for a in off.kept if a.op.type == "tanh") == steps * one
    assert sum(a.bytes for a in echo.recomputed if a.op.type == "tanh") == steps * one
    assert "tanh" not in types(echo.kept) and kept_bytes(echo) <= 4 * one
    assert echo.peak_bytes <= off.peak_bytes - steps * one / 2


def lstm_cell(x, h, c, w):
    i, f, g, o = paddle.split(paddle.concat([x, h], 1) @ w, 4, 1)
    c = F.sigmoid(f) * c + F.sigmoid(i) * paddle.tanh(g)
    return F.sigmoid(o) * paddle.tanh(c), c


@pytest.mark.parametrize("forced", [False, True], ids=["free", "forced"])
def test_m6_a_cell_state_is_recomputed_from_its_own_step(run, forced):
    x, w = static.data("x", [-1, 8, 16]), weight(32, 64)
    rnn = static.nn.StaticRNN()
    with rnn.step():
        h, c = (rnn.memory(shape=[-1, 16], batch_ref=x) for _ in range(2))
        if forced:
            with static.force_mirroring(True):
                hidden, cell = lstm_cell(rnn.step_input(x), h, c, w)
        else:
            hidden, cell = lstm_cell(rnn.step_input(x), h, c, w)
        rnn.update_memory(h, hidden)
        rnn.update_memory(c, cell)
    fetches = gradients(rnn.final(h).sum())
    short, long = (Trial(run, fetches, x=noise(steps, 8, 16)) for steps in (40, 400))
    for policy in ("mirror", "echo"):
        plan = long.plan(policy)
        assert {"multiply", "tanh"} <= repeated(plan)
        assert sum(a.bytes for a in plan.kept if a.op.type == "recurrent") >= 400 * 8 * 16 * 4
        assert flops(plan) <= 10.1 * flops(short.plan(policy))
    short.assert_same_bytes(POLICIES)
    if not forced:
        assert is_cut(short.plan(SMALLEST), 40)
        assert flops(short.plan(SMALLEST)) < 3 * flops(short.plan("off"))
        short.assert_close([SMALLEST])


def test_m6_echo_does_not_chain_through_an_unrolled_lstm(run):
    x, w = static.data("x", [12, 64, 32]), weight(64, 128)
    h = c = x[0]
    for t in range(12):
        h, c = lstm_cell(x[t], h, c, w)
    ops = len(static.default_main_program().global_block().ops)
    trial = Trial(run, gradients(h.sum()), x=noise(12, 64, 32))
    trial.assert_same_bytes(["echo"])
    plan, chain = trial.plan("echo"), set()
    for instruction in plan.instructions:
        chain |= {op.id for op in instruction.ops if op.role == "recompute"}
        if any(op.role == "backward" for op in instruction.ops):
            assert not chain or max(chain) - min(chain) < ops / 2
            chain = set()
