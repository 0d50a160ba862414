"""Writes to persistables keep their order, and a run commits whole or not at all."""

import signal

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import static
from support import assert_close, assert_same_bytes, noise, parameter, state


def counter(shape=()):
    return static.create_global_var(shape, 0, "float32", True)


@pytest.mark.parametrize("shape", [[], [100_000]])
def test_r2_writes_and_reads_keep_their_order(run, shape):
    v = counter(shape)
    paddle.increment(v, 100)
    r = paddle.assign(v)
    paddle.increment(v, 1)
    run.startup()
    assert_close(run([r, v]), [np.full(shape, 100), np.full(shape, 101)], 0)
    for _ in range(9):
        run()
    assert np.all(v.get_value() == 1010)


def test_persistables_may_swap_and_take_views_of_themselves(run):
    values = [noise(70, 70, seed=seed) for seed in range(5)]
    a, b, c, d, e = variables = [parameter(value) for value in values]
    old = paddle.assign(a)
    paddle.assign(b, a)
    paddle.assign(old, b)
    paddle.assign(c.T + c[::-1], c)
    paddle.assign(d - d[0], d)
    paddle.assign(e @ e, e)
    run.startup()
    run()
    a, b, c, d, e = values
    assert_close([v.get_value() for v in variables], [b, a, c.T + c[::-1], d - d[0], e @ e])


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_a_failure_undoes_earlier_writes(run, in_a_loop):
    ids, table = static.data("ids", [2, 1], "int64"), parameter(noise(5, 3))
    paddle.increment(counter())
    paddle.assign(paddle.ones([4]), counter([4]))
    paddle.optimizer.Adam().minimize(F.dropout(table).sum())
    if in_a_loop:
        rnn, steps = static.nn.StaticRNN(), counter()
        with rnn.step():
            paddle.increment(steps)
            rnn.step_output(F.embedding(rnn.step_input(ids), table))
    rows = rnn() if in_a_loop else F.embedding(ids, table)
    run.startup()
    for _ in range(2):
        before = state()
        with pytest.raises(IndexError, match="5"):
            run([rows], ids=[[0], [5]])
        assert_same_bytes({name: state()[name] for name in before}, before)
        run([rows], ids=[[0], [4]])
    assert state()["global_var_0"] == 2


@pytest.fixture
def ctrl_c():
    """Does what Ctrl-C does, once the process has computed for a while."""
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    yield lambda: signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, previous)


def long_loop(x, w):
    rnn = static.nn.StaticRNN(steps=paddle.shape(x)[0] ** 3)
    with rnn.step():
        h = rnn.memory(x[:32])
        rnn.update_memory(h, paddle.tanh(h @ w))
    return rnn.final(h)


def long_scalar_loop(x, w):
    rnn = static.nn.StaticRNN(steps=paddle.shape(x)[0] ** 3)
    with rnn.step():
        h = rnn.memory(w[0, 0])
        rnn.update_memory(h, paddle.sin(h) + 1)
    return rnn.final(h)


def long_chain(x, w):
    for _ in range(1000):
        x = x @ w
    return x


@pytest.mark.parametrize("work", [long_loop, long_scalar_loop, long_chain])
def test_ctrl_c_stops_a_run_and_changes_nothing(run, ctrl_c, work):
    runs, w = counter(), parameter(np.eye(256))
    paddle.increment(runs)
    y = work(static.data("x", [-1, 256]), w).sum()
    paddle.assign(-w, w)
    run.startup()
    before, large = state(), np.ones((8000, 256), "float32")
    run.explain([y], x=large)  # Plans it, so that the signal comes during the run.
    with pytest.raises(KeyboardInterrupt):
        ctrl_c()
        run([y], x=large)
    assert_same_bytes(state(), before)
    assert np.isfinite(run([y], x=large[:2])[0])
    assert runs.get_value() == 1
