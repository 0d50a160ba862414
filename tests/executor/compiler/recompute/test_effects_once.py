"""Recomputation repeats no outside effect and no update, and a run still commits whole or not."""

import re
import signal

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from executor.compiler.recompute.trial import (
    POLICIES,
    SETTINGS,
    SMALLEST,
    Trial,
    gradients,
    is_cut,
    repeated,
    scan,
    step_named,
    tower,
    weight,
)
from oarlock import static
from support import Runner, assert_close, assert_same_bytes, noise, scope_with, state


def output(shape):
    return static.default_main_program().current_block().create_var(None, shape, "float32")


def counter():
    return static.create_global_var([], 0, "float32", True)


def apply(where, step, x):
    if where == "root":
        return step(step(step(x[0], x[1]), x[2]), x[3])
    if where == "step":
        return scan(step, x, x[0])[1]
    return scan(lambda h, row: scan(step, paddle.stack([row, h]), h)[1], x, x[0])[1]


@pytest.mark.parametrize(("where", "calls"), [("root", 3), ("step", 23), ("nested", 46)])
def test_print_and_py_func(either, capsys, where, calls):
    """Backward needs what the function returned, which differs from call to call."""
    x, w, log = static.data("x", [23, 16, 32]), weight(32, 32), []

    def draw(y):
        log.append("forward")
        return y * np.float32(1 + len(log) / 64)

    def back(dy):
        log.append("backward")
        return dy

    def step(h, row):
        z = F.gelu(h @ w + row)
        with static.force_mirroring(True):
            out = output([16, 32])
            z = static.py_func(draw, z, out, back, [z, out])
            return paddle.sin(static.Print(z, message="here", summarize=1))

    trial = Trial(either, gradients(apply(where, step, x).sum()), x=noise(23, 16, 32))
    assert where != "step" or is_cut(trial.plan(SMALLEST), 23)
    outcomes = []
    for setting in ["off", *SETTINGS]:
        log.clear()
        outcomes.append(trial.outcome(setting))
        assert log == ["forward"] * calls + ["backward"] * calls, setting
        assert len(re.findall("message: here", capsys.readouterr().out)) == 2 * calls, setting
        assert_close(outcomes[-1], outcomes[0], context=setting)


@pytest.mark.parametrize(("where", "calls"), [("root", 3), ("step", 23)])
def test_counters_and_running_statistics(either, where, calls):
    x, w, count = static.data("x", [23, 16, 32]), weight(32, 32), counter()
    norm = paddle.nn.BatchNorm1D(32)

    def step(h, row):
        with static.force_mirroring(True):
            paddle.increment(count)
            z = norm(h @ w + row) * (count / 32)
        return paddle.sin(F.gelu(z))

    trial = Trial(either, gradients(apply(where, step, x).sum()), x=noise(23, 16, 32))
    with static.scope_guard(scope_with(trial.start)):
        either([trial.fetches[0]], **trial.feed)
        expected = state()
    assert expected[count.name] == calls
    for setting in ["off", *SETTINGS]:
        assert "batch_norm_training" in repeated(trial.plan(setting))
        after = trial.outcome(setting)
        assert_same_bytes({name: after[name] for name in expected}, expected, setting)
    trial.assert_close(SETTINGS)


OPTIMIZERS = {
    "momentum": lambda: paddle.optimizer.Momentum(0.01, weight_decay=0.1),
    "adam": lambda: paddle.optimizer.Adam(paddle.optimizer.lr.StepDecay(0.01, 1)),
    "clipped": lambda: paddle.optimizer.AdamW(grad_clip=paddle.nn.ClipGradByGlobalNorm(0.1)),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_training_gives_the_same_bytes(run, name):
    y = tower(static.data("x", [96, 48]), 4, lambda z: F.dropout(F.gelu(z), 0.1))
    loss = y.square().mean()
    OPTIMIZERS[name]().minimize(loss)
    trial = Trial(run, [loss], x=noise(96, 48))

    def train(setting):
        with static.scope_guard(scope_with(trial.start)):
            for seed in range(3):
                trial.runner(setting)([loss], x=noise(96, 48, seed=seed))
            return state()

    expected = train("off")
    for setting in SETTINGS:
        assert_same_bytes(train(setting), expected, setting)


def first_update_precedes_backward(plan):
    roles = [{op.role for op in i.ops} for i in plan.instructions]
    last_backward = max(n for n, some in enumerate(roles) if "backward" in some)
    return any("update" in some for some in roles[:last_backward])


def test_a_budget_does_not_hold_all_gradients_at_once():
    loss = tower(static.data("x", [4, 128]), 8).sum()
    paddle.optimizer.SGD(0.1).minimize(loss)
    trial = Trial(Runner(), [loss], x=noise(4, 128))
    assert first_update_precedes_backward(trial.plan(SMALLEST))
    assert trial.smallest() < 4 * 128 * 128 * 4
    trial.assert_same_bytes([SMALLEST])


def test_recomputation_reads_the_weights_that_forward_read(run):
    """One is updated before the first layer is recomputed from it, and one is overwritten."""
    x, late, scaled = static.data("x", [4, 128]), weight(128, 128), weight(128, seed=1)
    y = x * weight(128, seed=2)
    with static.force_mirroring(True):
        y = paddle.sin(y @ late.detach()) * paddle.sin(scaled * y)
    paddle.assign(scaled * 2, scaled)
    loss = (tower(y, 4) @ late).square().sum()
    before = late.T[:2] * 1
    paddle.optimizer.SGD(0.1).minimize(loss)
    trial = Trial(run, [loss, before, late], x=noise(4, 128))
    assert first_update_precedes_backward(trial.plan(SMALLEST)) == run.fused
    assert_same_bytes([trial.outcome(SMALLEST)[1]], [trial.start[late.name].T[:2]])
    trial.assert_same_bytes()


@pytest.mark.parametrize("failing", ["an index", "the last gradient", "a fetch after the updates"])
def test_a_failure_changes_no_weight(run, failing):
    ids, armed = static.data("ids", [4], "int64"), []
    table = weight(5, 128)

    def back(dy):
        if armed:
            raise IndexError("no gradient")
        return dy

    if failing == "an index":
        with static.force_mirroring(True):
            x = F.embedding(ids, table)
    elif failing == "the last gradient":
        rows, out = table[:4], output([4, 128])
        x = static.py_func(np.copy, rows, out, back, [rows, out])
    else:
        x = table[:4]
    fetches = [tower(x, 5, F.gelu).sum()]
    paddle.optimizer.Adam().minimize(fetches[0])
    fetches.append(F.embedding(ids, table) if failing.startswith("a fetch") else ids + 1)
    trial = Trial(run, fetches, ids=[0, 1, 2, 3])
    armed.append(True)
    for setting in SETTINGS:
        with pytest.raises(IndexError):
            trial.runner(setting)(fetches, ids=[0, 1, 2, 5])
        assert_same_bytes(state(), trial.start, setting)
    armed.clear()
    trial.assert_same_bytes()


@pytest.mark.parametrize("setting", [*POLICIES[:2], SMALLEST])
def test_a_nan_is_blamed_on_its_op_and_step(either, setting):
    x, w = static.data("x", [23, 16, 32]), weight(32, 32)
    loss = scan(lambda h, row: F.gelu(h @ w) * paddle.log(row), x, x[0])[1].sum()
    paddle.optimizer.SGD().minimize(loss)
    paddle.set_flags({"FLAGS_check_nan_inf": True})
    values = np.full((23, 16, 32), 2, "float32")
    trial = Trial(either, [loss], x=values)
    trial.assert_close([setting])
    values[17, 3, 5] = -1
    with pytest.raises(RuntimeError, match=r"log: .* NaN") as error:
        trial.runner(setting)([loss], x=values)
    assert step_named(error.value) == 17
    assert_same_bytes(state(), trial.start)


def test_ctrl_c_stops_a_cut_loop_and_changes_nothing(either):
    x, w = static.data("x", [-1, 64]), weight(64, 64)
    rnn = static.nn.StaticRNN(steps=2**24)
    with rnn.step():
        h = rnn.memory(x)
        rnn.update_memory(h, paddle.tanh(h @ w))
    loss = rnn.final(h).sum()
    paddle.optimizer.SGD().minimize(loss)
    trial = Trial(either, [loss], x=noise(16, 64))
    assert trial.plan(2**22).peak_bytes <= 2**22  # Planned, so the signal comes during the run.
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
            trial.runner(2**22)([loss], **trial.feed)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert_same_bytes(state(), trial.start)
