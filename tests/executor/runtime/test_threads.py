"""Threads change no result, and live in peace with the process around them."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import profiler, static
from support import Runner, assert_close, assert_same_bytes, noise, python, state

both_ways = pytest.mark.parametrize("fused", [False, True], ids=["unfused", "fused"])


@both_ways
def test_r1_random_branches(fused):
    ones = paddle.ones([200, 200])
    branches = [F.dropout(ones) if i % 2 else paddle.uniform([200, 200]) for i in range(8)]

    def two_runs(run, fetches):
        paddle.seed(7)
        return run(fetches) + run(fetches)

    expected = two_runs(Runner(fused, True, 1), branches)
    assert len({array.tobytes() for array in expected}) == 16
    for run in (Runner(fused, order, n) for order in (False, True) for n in (1, 2, 8)):
        assert_same_bytes(two_runs(run, branches), expected, run)
        assert_same_bytes(two_runs(run, branches[5]), expected[5::8], run)


def test_r3_training_gives_the_same_weights(run):
    x = static.nn.embedding(static.data("ids", [32, 64], "int64"), [50, 48])
    logits = static.nn.fc(static.nn.fc(x, 24, activation="tanh"), 10)
    paddle.optimizer.Adam(0.01).minimize(F.cross_entropy(logits, static.data("y", [32], "int64")))

    def train(threads):
        rng, runner = np.random.default_rng(0), run.on(threads)
        paddle.seed(0)
        runner.startup()
        for _ in range(50):
            runner(ids=rng.integers(0, 50, (32, 64)), y=rng.integers(0, 10, 32))
        return state()

    expected = train(1)
    for threads in (2, 3, 7, 16):
        assert_same_bytes(train(threads), expected, threads)


def test_r8_a_forked_child_can_run(run):
    script = """
        import signal
        from support import *

        run = Runner(*(word == "True" for word in sys.argv[1:]), threads=4)
        x = static.data("x", [300, 300])
        y = paddle.tanh(x @ x).sum(0)
        expected = run([y], x=noise(300, 300))
        child = os.fork()
        signal.alarm(60)
        assert_same_bytes(run([y], x=noise(300, 300)), expected)
        if child:
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert python(script, run.fused, run.sequential, TSAN_OPTIONS="die_after_fork=0") == "0"


@pytest.mark.parametrize("shared", [True, False], ids=["one executor", "one each"])
def test_python_threads_get_their_own_answers(run, shared):
    x = static.data("x", [-1, 96])
    y, program = paddle.tanh(x.T @ x).sum(0), run.compiled()
    feeds = [{"x": noise(10 + i % 7 * 30, 96, seed=i)} for i in range(40)]

    def work(_):
        executor = run.executor if shared else static.Executor(num_threads=2)
        return [executor.run(program, feed, [y])[0] for feed in feeds]

    with ThreadPoolExecutor(4) as pool:
        for results in pool.map(work, range(4)):
            assert_same_bytes(results, work(None))


def test_python_threads_that_share_an_executor_lose_no_update(run):
    count = static.create_global_var([50_000], 0, "float32", True)
    paddle.increment(count)
    run.startup()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: run(), range(200)))
    assert np.all(count.get_value() == 200)


def test_a_run_leaves_the_callers_float_mode_as_it_was(run):
    x, ids = static.data("x", [-1, 2]), static.data("ids", [1], "int64")
    fetches = [F.embedding(ids, x.T @ x)]
    small = np.full((400_000, 2), 1e-20, "float32")
    assert not run(fetches, x=small, ids=[0])[0].view("int32").any()
    assert (small[:1] * small[:1]).view("int32").all()
    with pytest.raises(IndexError):
        run(fetches, x=small, ids=[-5])
    assert (small[:1] * small[:1]).view("int32").all()


def test_the_number_of_threads():
    paddle.set_flags({"FLAGS_num_threads": 0})
    assert 1 <= static.Executor().num_threads <= len(os.sched_getaffinity(0))
    paddle.set_flags({"FLAGS_num_threads": 3})
    assert static.Executor().num_threads == 3
    assert static.Executor(num_threads=5).num_threads == 5
    assert 64 <= static.Executor(num_threads=1024).num_threads <= max(64, os.cpu_count())
    for threads in (0, -1, 10**6):
        with pytest.raises(ValueError, match="threads"):
            static.Executor(num_threads=threads)


@both_ways
def test_branches_that_run_side_by_side_keep_their_memory_apart(fused):
    x, weights = static.data("x", [4, 128]), noise(8, 128, 128) / 8
    towers, expected = [x] * 8, [noise(4, 128)] * 8
    variables = [paddle.to_tensor(w) for w in weights]
    for _ in range(8):
        towers = [paddle.tanh(h @ w) for h, w in zip(towers, variables, strict=True)]
        expected = [np.tanh(h @ w) for h, w in zip(expected, weights, strict=True)]
    in_order = Runner(fused, True, 1)(towers, x=noise(4, 128))
    assert_close(in_order, expected, 1e-4)
    for _ in range(30):
        assert_same_bytes(Runner(fused, False, 3)(towers, x=noise(4, 128)), in_order)


def test_a_loop_with_few_rows_is_cut_by_columns_too():
    x = static.data("x", [6, 3, 700])
    rnn = static.nn.StaticRNN()
    with rnn.step():
        h = rnn.memory(shape=[-1, 700], batch_ref=x)
        gates = [static.nn.fc(h + rnn.step_input(x), 700, activation="tanh") for _ in range(2)]
        rnn.update_memory(h, gates[0] * gates[1])
    loss = rnn.final(h).square().sum()
    fetches = [loss, *(gradient for _, gradient in static.append_backward(loss))]
    feed = {"x": noise(6, 3, 700)}
    Runner().startup()
    expected = Runner(threads=1)(fetches, **feed)
    for run in (Runner(True, order, n) for order in (False, True) for n in (6, 13, 64)):
        with profiler.Profiler() as profile:
            assert_same_bytes(run(fetches, **feed), expected, run)
        assert max(row.instruction.row_shares for row in profile.rows) == 3
        assert max(row.tasks for row in profile.rows if "." in row.position) > 1


def test_an_instruction_is_as_wide_as_its_work():
    xs = {f"x{rows}": noise(rows, 128) for rows in (1, 100, 10_000)}
    w = static.data("w", [128, 128])
    fetches = [static.data(name, x.shape) @ w for name, x in xs.items()]
    plan = Runner(threads=32).explain(fetches, w=noise(128, 128), **xs)
    small, middle, large = sorted(each.width for each in plan.instructions)
    assert small == 1 < middle < large == 32


@pytest.mark.parametrize("stride", [1, 2])
def test_a_filters_gradient_is_the_same_on_many_threads(stride):
    x = static.data("x", [8, 70, 24, 24])
    loss = paddle.nn.Conv2D(70, 100, 3, stride, 1)(x).square().mean()
    gradients = [gradient for _, gradient in static.append_backward(loss)]
    Runner().startup()
    results = [Runner(threads=n)(gradients, x=noise(8, 70, 24, 24)) for n in (1, 24, 64)]
    for result in results[1:]:
        assert_same_bytes(result, results[0])


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two CPUs")
def test_a_worker_runs_on_the_cpus_of_the_thread_that_it_helps():
    python("""
        import os
        from pathlib import Path
        import oarlock as paddle

        paddle.enable_static()
        y = paddle.uniform([500, 500]) @ paddle.uniform([500, 500])
        cpus = os.sched_getaffinity(0)
        for allowed in [{min(cpus)}, cpus, {max(cpus)}]:
            os.sched_setaffinity(0, allowed)
            paddle.static.Executor(num_threads=2).run(fetch_list=[y])
            tasks = Path("/proc/self/task").iterdir()
            (worker,) = [task for task in tasks if (task / "comm").read_text() == "oarlock\\n"]
            assert os.sched_getaffinity(int(worker.name)) == allowed
    """)


def test_a_py_func_has_the_users_signal_mask_on_any_thread():
    masks = {}

    def note(*_):
        masks[threading.get_ident()] = signal.pthread_sigmask(signal.SIG_BLOCK, [])

    x, towers = static.data("x", [1, 64]), []
    for weight in noise(4, 64, 64) / 8:  # Serial loops, which the scheduler runs side by side.
        w, rnn = paddle.to_tensor(weight), static.nn.StaticRNN(steps=5000)
        with rnn.step():
            h = rnn.memory(init=x)
            rnn.update_memory(h, paddle.tanh(h @ w + x))
        towers.append(rnn.final(h))
        static.py_func(note, towers[-1], None)
    run = Runner(threads=4)
    note()
    for _ in range(2000):
        run(towers, x=noise(1, 64))
        if len(masks) > 1:
            break
    assert len(masks) > 1, "no worker made a call"
    assert all(mask == masks[threading.get_ident()] for mask in masks.values())
