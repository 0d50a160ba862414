"""Generated machine code against the precompiled steps, byte for byte."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from executor.random.random_case import seeds, use_isa
from oarlock import static
from support import Runner, assert_same_bytes, noise, variable, walk


@pytest.fixture(params=["avx512", "avx2"])
def isa(request):
    use_isa(request.param)


def generated(fetches, **feed):
    return [i.kernel for i in walk(Runner().explain(fetches, **feed).instructions) if i.code_bytes]


def assert_same_without_code(fetches, **feed):
    results = Runner()(fetches, **feed)
    paddle.set_flags({"FLAGS_jit": False})
    assert not generated(fetches, **feed)
    assert_same_bytes(results, Runner()(fetches, **feed))
    paddle.set_flags({"FLAGS_jit": True})
    return results


def solved(a, b):
    a = paddle.tanh(a)
    square = a.T @ a + paddle.eye(a.shape[1], dtype=a.dtype)
    return paddle.linalg.solve(square, b.T).T + paddle.linalg.cholesky(square)[-1]


def looked_up(a, table):
    return F.embedding((paddle.sigmoid(a[:, 0]) * 6.9).cast("int64"), table)


# Each takes two values of [rows, columns], a square matrix and a table, and gives such a value.
STEPS = [
    lambda a, b, w, table: a + b,
    lambda a, b, w, table: a - b * 0.5,
    lambda a, b, w, table: paddle.tanh(a * b),
    lambda a, b, w, table: a / (2 + b * b),
    lambda a, b, w, table: -paddle.sin(a) + paddle.cos(b),
    lambda a, b, w, table: paddle.where((a < b) & ~(a == 0.5), a, 0.5 * b),
    lambda a, b, w, table: paddle.clip(a, -1, 1) * paddle.sigmoid(b),
    lambda a, b, w, table: paddle.log(1 + a.abs()) + paddle.erf(b) * paddle.atan(a),
    lambda a, b, w, table: paddle.sqrt(1 + a * a) ** paddle.tanh(b) - b % 0.75,
    lambda a, b, w, table: a[::-1, ::-1] * (b > 0).cast(a.dtype),
    lambda a, b, w, table: paddle.concat([a[:, -1:], b[:, :-1]], axis=1),
    lambda a, b, w, table: static.setitem(a, (slice(None), slice(0, 1)), b[:, -1:]),
    lambda a, b, w, table: paddle.tanh(a @ w + b @ w.T),
    lambda a, b, w, table: paddle.tanh((a @ b.T) @ a),
    lambda a, b, w, table: a - b.mean(1, keepdim=True) + b.max(0),
    lambda a, b, w, table: F.softmax(a) + b.sum() / 64,
    lambda a, b, w, table: a.cast("float32").cast("float64").cast(a.dtype) * (-b * b).exp(),
    lambda a, b, w, table: looked_up(a, table) * b,
    lambda a, b, w, table: static.nn.cond(a[0, 0] > b[-1, -1], lambda: a * b, lambda: a - 1),
    lambda a, b, w, table: solved(a[:, :3], b[:, :3]).sum(1, keepdim=True) * 0.1 + a,
]


def random_inputs(seed, **shapes):
    dtype = ["float32", "float64"][seed % 2]
    feed = {name: noise(*shape, seed=seed, dtype=dtype) for name, shape in shapes.items()}
    return feed, [variable(name, shape, dtype) for name, shape in shapes.items()]


def extend(values, rng, w, table, count):
    for _ in range(count):
        a, b = (values[i] for i in rng.integers(len(values), size=2))
        values.append(STEPS[rng.integers(len(STEPS))](a, b, w, table))


def with_gradients(results, inputs):
    found = static.gradients([paddle.sin(result) for result in results], inputs)
    return [*results, *(gradient for gradient in found if gradient is not None)]


@pytest.mark.parametrize("seed", seeds(40))
def test_random_loops(isa, seed):
    rng = np.random.default_rng(seed)
    rows, n = int(rng.choice([1, 1, 2, 3])), int(rng.choice([1, 2, 3, 4, 5, 8, 9, 17, 33]))
    rows = 1 if n > 9 else rows
    feed, inputs = random_inputs(seed, x=[n, rows, 9], first=[rows, n], w=[n, n], table=[7, n])
    x, first, w, table = inputs
    rnn = static.nn.StaticRNN(reverse=seed % 3 == 0)
    with rnn.step():
        memories = [rnn.memory(first * scale) for scale in range(1, rng.integers(2, 5))]
        count, flag = rnn.memory(paddle.zeros([], "int64")), rnn.memory(first > 0)
        values = [*memories, rnn.step_input(x.transpose([2, 1, 0]))]
        values.append(paddle.where(flag, values[0], (count * count % 5).cast(x.dtype)))
        extend(values, rng, w, table, 5)
        for memory in memories:
            rnn.update_memory(memory, values[rng.integers(len(values))])
        rnn.update_memory(count, count + 1)
        rnn.update_memory(flag, values[-1] < values[-2])
        rnn.output(values[-1], memories[0])
    results = with_gradients([*rnn(), *map(rnn.final, memories)], inputs)
    results += [rnn.final(count), rnn.final(flag)]
    assert n > 17 or "recurrent" in generated(results, **feed)
    assert_same_without_code(results, **feed)


@pytest.mark.parametrize("seed", seeds(20))
def test_random_while_loops(isa, seed):
    rng = np.random.default_rng(seed)
    rows, n, trips = (int(rng.choice(each)) for each in ([1, 2], [1, 3, 8], [0, 1, 16, 17, 60]))
    feed, inputs = random_inputs(seed, x=[60, rows, n], first=[rows, n], w=[n, n], table=[7, n])
    x, first, w, table = inputs

    def body(t, a, b):
        # Every seventh angle is too large for generated code.
        values = [a, b, paddle.sin(x[t] + (t % 7 == seed % 14).cast(x.dtype) * 1e13)]
        extend(values, np.random.default_rng(seed), w, table, 3)
        return t + 1, paddle.tanh(values[-1] + values[2]), a

    last = static.nn.while_loop(lambda t, a, b: t < trips, body, [0, first, first * 2])
    results = [last[0], *with_gradients(last[1:], inputs)]
    assert "while" in generated(results, **feed)
    assert assert_same_without_code(results, **feed)[0] == trips
    assert_same_without_code(last, **feed)


@pytest.mark.parametrize("seed", seeds(20))
def test_random_fused_groups(isa, seed):
    rng = np.random.default_rng(seed)
    rows, n = int(rng.choice([1, 5, 70])), int(rng.choice([1, 3, 16, 21, 64, 115]))
    feed, inputs = random_inputs(seed, x=[rows, n], y=[rows, n], w=[n, n], table=[7, n])
    values = [inputs[0] * inputs[1] + 1, inputs[1]]
    extend(values, rng, *inputs[2:], 12)
    results = [*with_gradients(values[-3:], inputs), values[0] < values[-1]]
    assert generated(results, **feed)
    assert_same_without_code(results, **feed)


def recurrence(step, first, x):
    rnn = static.nn.StaticRNN()
    with rnn.step():
        h = rnn.memory(first)
        new = step(h, rnn.step_input(x))
        rnn.update_memory(h, new)
        rnn.output(new)
    return rnn()


def test_huge_angles_are_left_to_the_precompiled_step(isa):
    x = static.data("x", [-1], "float64")
    y = recurrence(lambda h, x: paddle.sin(x + 0 * h), paddle.zeros([], "float64"), x)
    angles = np.where(np.arange(5000) % 700 == 41, 1e200, np.arange(5000.0))
    assert "recurrent" in generated([y], x=angles)
    np.testing.assert_allclose(assert_same_without_code([y], x=angles)[0], np.sin(angles), 1e-14)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda h, x: h + F.embedding((h[0] + x).cast("int64"), paddle.zeros([4, 1])), "range"),
        (lambda h, x: 0 * paddle.linalg.cholesky(h + 2 - x), "not positive definite"),
    ],
)
def test_a_failure_names_its_step(step, message):
    x = static.data("x", [-1])
    y = recurrence(step, paddle.zeros([1, 1]), x)
    values = np.where(np.arange(500) == 412, 9, 1).astype("float32")
    assert "recurrent" in generated([y], x=values)
    with pytest.raises((IndexError, ValueError), match=rf"(?s){message}.*step 412"):
        Runner()([y], x=values)


def test_the_gradient_that_a_loop_carries_is_flushed(isa):
    x = variable("x", [300])
    y = recurrence(lambda h, x: h * 0.5 + x, paddle.zeros([]), x)
    (dx,) = assert_same_without_code(static.gradients(y[-1], x), x=np.ones(300, "float32"))
    assert np.count_nonzero(dx) == 127


SCRIPT = """
import numpy as np, oarlock as paddle
from oarlock import static
x = static.data("x", [-1])
y, executor, feed = paddle.tanh(x * 3 + 1), static.Executor(), {"x": np.zeros(99, "float32")}
def run():
    assert np.allclose(executor.run(feed=feed, fetch_list=[y]), np.tanh(1))
    return "generated code" in str(executor.explain(feed=feed, fetch_list=[y]))
"""


def run_script(ending, **flags):
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT + ending], env=os.environ | flags, capture_output=True
    )
    if done.returncode == 77:
        pytest.skip("this kernel cannot forbid executable memory")
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def test_no_memory_is_writable_and_executable_and_a_forked_child_runs_the_code():
    run_script("""
import os
assert run() and " rwx" not in open("/proc/self/maps").read()
if os.fork() == 0:
    os._exit(0 if run() else 1)
assert os.wait()[1] == 0
""")


def test_a_host_that_forbids_executable_memory_gets_the_precompiled_steps():
    run_script("""
import ctypes, sys
PR_SET_MDWE, REFUSE_EXEC_GAIN = 65, 1
if ctypes.CDLL(None).prctl(PR_SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0) != 0:
    sys.exit(77)
assert not run()
""")


def test_perf_is_told_the_names_on_request():
    pid = run_script("import os; run(); print(os.getpid())", FLAGS_jit_perf_map="1")
    table = Path(f"/tmp/perf-{int(pid)}.map")
    text = table.read_text()
    table.unlink()
    assert text.endswith(" oarlock fused multiply add tanh\n")
