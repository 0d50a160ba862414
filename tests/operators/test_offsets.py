"""Reading and writing rows at offsets that are data, against NumPy and finite differences."""

import itertools
import logging

import numpy as np
import pytest

import oarlock as paddle
from measuring.workloads.linear_programs import PROGRAMS
from oarlock import static
from support import Runner, assert_close, assert_same_bytes, noise, variable, walk


@pytest.mark.parametrize("step", [1, 2, -1, -3])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_slice_with_fed_bounds_is_numpys_with_its_gradient(run, axis, step):
    x, values = variable("x", [5, 5, 2]), noise(5, 5, 2)
    start, stop = (static.data(name, [], "int64") for name in ("start", "stop"))
    before = (slice(None),) * axis
    y = x[(*before, slice(start, stop, step))]
    (dx,) = static.gradients((y * y).sum() / 2, x)
    for first, last in itertools.product([-9, -5, -2, 0, 1, 4, 5, 8], repeat=2):
        key = (*before, slice(first, last, step))
        gradient = np.zeros_like(values)
        gradient[key] = values[key]
        assert_same_bytes(run([y, dx], x=values, start=first, stop=last), [values[key], gradient])


def test_a_new_offset_needs_no_new_plan(caplog):
    x, i = static.data("x", [50, 3]), static.data("i", [], "int64")
    y, values, run = x[i : i + 2] * 2, noise(50, 3), Runner()
    with caplog.at_level(logging.DEBUG, "oarlock"):
        for at in range(48):
            assert_same_bytes(run([y], x=values, i=at), [values[at : at + 2] * 2])
    assert caplog.text.count("made a plan") == 2


KEYS = {
    "row": lambda t: t,
    "column": lambda t: (slice(None), t),
    "pair": lambda t: slice(t, t + 2),
    "element": lambda t: (t, -1),
    "block": lambda t: (slice(t, t + 2), slice(1, 5, 2)),
    "strided": lambda t: (t, slice(None, None, -2)),
}


def looped(kind, count, body, state):
    if kind == "while":
        loop = static.nn.while_loop(
            lambda t, _: t < count, lambda t, s: (t + 1, body(t, s)), [0, state]
        )
        return loop[1]
    if kind == "rnn":
        times, rnn = paddle.arange(count), static.nn.StaticRNN()
        with rnn.step():
            old = rnn.memory(state)
            rnn.update_memory(old, body(rnn.step_input(times), old))
        return rnn.final(old)
    for t in range(count):
        state = body(t, state)
    return state


@pytest.mark.parametrize("kind", ["while", "rnn", "unrolled"])
@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
def test_a_loop_that_reads_what_it_has_written(run, kind, key):
    """The state is large enough for a `while` to keep old rows in place of copies."""

    def model(table, first, xp, loop):
        def body(t, out):
            out[key(t + 1)] = xp.tanh(out[key(t)] * table[key(t)])
            out[key(t)] = out[key(t)] * 0.5
            return out

        return loop(12, body, first * 1)

    feed = {name: noise(20, 16, seed=seed, dtype="float64") for seed, name in enumerate("ab")}
    inputs = [variable(name, [20, 16], "float64") for name in feed]
    out = model(*inputs, paddle, lambda *rest: looped(kind, *rest))
    loss = (out * out).sum()
    # The second gradient reads the same history again.
    found, *gradients = run([out, *(static.gradients(loss, x)[0] for x in inputs)], **feed)

    def in_numpy(a, b):
        return model(a, b, np, lambda *rest: looped("unrolled", *rest))

    assert_close([found], [in_numpy(**feed)], 1e-12)
    direction = noise(20, 16, seed=7, dtype="float64")
    for name, gradient in zip(feed, gradients, strict=True):
        up, down = (in_numpy(**feed | {name: feed[name] + h * direction}) for h in (1e-6, -1e-6))
        assert (gradient * direction).sum() == pytest.approx((up**2 - down**2).sum() / 2e-6, 1e-6)


def test_the_last_batch_of_a_while_loop_may_be_shorter(run):
    x, values = variable("x", [10, 2]), noise(10, 2)

    def body(i, total):
        return i + 4, total + x[i : i + 4].mean()

    total = static.nn.while_loop(lambda i, _: i < 10, body, [0, paddle.zeros([])])[1]
    found = run([total, *static.gradients(total, x)], x=values)
    weights = np.repeat([1 / 8] * 8 + [1 / 4] * 2, 2).reshape(10, 2)
    assert_close(found, [(values * weights).sum(), weights])


def test_a_slice_in_a_step_must_be_whole(run):
    x = static.data("x", [5, 2])
    y = looped("rnn", 5, lambda t, h: h + x[t : t + 2].sum(0), paddle.zeros([2]))
    with pytest.raises(ValueError, match="a slice must lie within its axis, in step 4"):
        run([y], x=noise(5, 2))


@pytest.mark.parametrize("name", [name for name in PROGRAMS if name != "masked_layers"])
def test_the_arithmetic_and_the_memory_grow_with_the_count(name):
    def cost(count):
        job = PROGRAMS[name].build(count, PROGRAMS[name].has_gradient)
        run = Runner(threads=1)
        with paddle.profiler.Profiler() as profile:
            job.run(run.executor)
        plan = run.explain(job.fetches, job.program, **job.feed)
        flops = sum(row.flops for row in profile.rows if not row.instruction.steps)
        return np.array([flops + 1, plan.peak_bytes, len(list(walk(plan.instructions)))])

    assert (cost(800) < 5 * cost(200)).all()


@pytest.mark.parametrize("kind", ["while", "rnn"])
def test_reads_around_a_write_to_a_large_state(run, kind):
    x, values = variable("x", [40, 32], "float64"), noise(40, 32, dtype="float64")

    def body(t, a):
        b = static.setitem(a, t, paddle.tanh(a[t + 1]))
        return static.setitem(b, t + 2, b[t // 2 * 2] * a[t])

    def reference(a):
        for t in range(6):
            old = a[t].copy()
            a[t] = np.tanh(a[t + 1])
            a[t + 2] = a[t // 2 * 2] * old
        return (a * a).sum()

    last = looped(kind, 6, body, x)
    loss = (last * last).sum()
    found, dx = run([loss, *static.gradients(loss, x)], x=values)
    direction = noise(40, 32, seed=1, dtype="float64")
    expected = reference(values + 1e-30j * direction)
    assert [found, (dx * direction).sum()] == pytest.approx([expected.real, expected.imag * 1e30])


def test_a_loop_variable_that_never_changes_is_no_state(run):
    x, values = variable("x", [-1, 3]), noise(9, 3)
    _, same, total = static.nn.while_loop(
        lambda t, a, s: t < 4,
        lambda t, a, s: (t + 1, a, s + a[t : t + 2].sum()),
        [0, x, paddle.zeros([])],
    )
    (loop,) = (op for op in static.default_main_program().global_block().ops if op.type == "while")
    assert x.name not in loop.input_arg_names
    uses = np.array([2, 3, 3, 3, 2, 1, 1, 1, 1], "float32")[:, None].repeat(3, 1)
    results = run([same, *static.gradients(total + same.sum(), x)], x=values)
    assert_same_bytes(results, [values, uses])


@pytest.mark.parametrize("kind", ["while", "rnn"])
def test_the_gradient_of_rows_that_branches_read(run, kind):
    x, values = variable("x", [40, 32]), noise(40, 32)

    def body(t, h):
        return h + static.nn.case(
            [(t % 3 == 0, lambda: x[t] * 2 + x[t + 1]), (t % 3 == 1, lambda: x[-t] * 5)],
            lambda: h * 0,
        )

    gradients = static.gradients(looped(kind, 6, body, paddle.zeros([32])).sum(), x)
    expected = np.zeros_like(values)
    expected[[0, 1, 3, 4, -1, -4]] = np.array([2, 1, 2, 1, 5, 5])[:, None]
    assert_close(run(gradients, x=values), [expected])


@pytest.mark.parametrize("size", [3, 300])
@pytest.mark.parametrize(("case", "expected"), [("stop", 4), ("result", 1), ("stop inside", 1)])
def test_an_unchanged_loop_variable_has_a_gradient_of_its_own(run, size, case, expected):
    x = variable("x", [size])

    def body(i, h, a):
        if case == "stop inside":
            a.stop_gradient = True
        return i + 1, h * a, a

    _, h, a = static.nn.while_loop(lambda i, h, a: i < 3, body, [0, x, x])
    a.stop_gradient = case == "stop"
    gradients = static.gradients(h.sum() + a.sum(), a if case == "result" else x)
    assert_close(run(gradients, x=np.ones(size, "float32")), [np.full(size, expected)])
