"""What StaticRNN computes, forward and backward."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import static
from support import assert_close, assert_same_bytes, noise, parameter, variable, walk


def scan(cell, x, first, **options):
    """The states of `cell(state, row)` over time, and the last one."""
    rnn = static.nn.StaticRNN(**options)
    with rnn.step():
        previous = rnn.memory(first)
        state = cell(previous, None if x is None else rnn.step_input(x))
        rnn.update_memory(previous, state)
        rnn.step_output(state)
    return rnn(), rnn.final(previous)


def test_an_inner_loop_as_long_as_the_batch_is_not_taken_for_it(run):
    """If it were, the ids would seem to have no batch axis, and their padding would be read."""
    table = noise(5, 2)

    def cell(h, ids):
        x = F.embedding(ids, paddle.to_tensor(table))
        return h + paddle.func.vmap(lambda column: column * x.sum(1), 1, 1)(x)

    ids, lengths = static.data("ids", [3, 2], "int64"), static.data("lengths", [2], "int64")
    _, last = scan(cell, ids, paddle.zeros([2, 2]), sequence_length=lengths)
    terms = table * table.sum(1, keepdims=True)
    results = run([last], ids=[[0, 1], [2, 99], [3, -7]], lengths=[3, 1])
    assert_close(results, [np.stack([terms[[0, 2, 3]].sum(0), terms[1]])])


def test_a_step_takes_a_gradient_and_is_differentiated(run):
    """Gradient descent on `rate * h ** 2 / 2`, which multiplies h by `1 - rate`."""
    first, rates = variable("first", []), variable("rates", [3])
    _, last = scan(lambda h, rate: h - static.gradients(rate * h * h / 2, h)[0], rates, first)
    results = run([last, *static.gradients(last, [first, rates])], first=2, rates=[0.5, -1, -2])
    assert [result.tolist() for result in results] == [6, 3, [-12, -3, -2]]


@pytest.mark.parametrize(("added", "gradient"), [(0, 18), (1, 21)])
def test_l1_an_outer_value_gathers_the_gradient_of_every_step(run, added, gradient):
    w = parameter(2.0)
    y = w * static.data("x", [])
    out, _ = scan(lambda h, _: h + y, None, paddle.zeros([]), steps=3)
    (dw,) = static.gradients(out.sum() + y if added else out.sum(), w)
    run.startup()
    assert_close(run([out, dw], x=3.0), [[6, 12, 18], gradient], 0)


def test_l2_reverse_keeps_the_order_of_the_inputs(run):
    x = variable("x", [-1])
    out, last = scan(paddle.add, x, paddle.zeros([]), reverse=True)
    fetches = [out, last, *static.gradients(out.sum(), x)]
    assert_close(run(fetches, x=[1, 2, 3]), [[6, 5, 3], 6, [1, 2, 3]], 0)


@pytest.mark.parametrize("padding", [99, np.nan, np.inf])
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_l2_reverse_starts_at_the_length(run, padding, dtype):
    x, lengths = variable("x", [-1, 1]), static.data("lengths", [1], dtype)
    out, last = scan(paddle.add, x, paddle.zeros([1]), reverse=True, sequence_length=lengths)
    results = run(
        [out, last, *static.gradients(out.sum(), x)], x=[[1], [2], [padding]], lengths=[2]
    )
    assert_close(results, [[[3], [2], [0]], [3], [[1], [2], [0]]], 0)


@pytest.mark.parametrize("first_needs_gradient", [True, False])
def test_l3_gradients_pass_through_the_memory(run, first_needs_gradient):
    x, first = variable("x", [3]), static.data("first", [])
    first.stop_gradient = not first_needs_gradient
    out, _ = scan(lambda h, row: 0.5 * h + row, x, first)
    dx, dfirst = static.gradients(out.sum(), [x, first])
    feed = {"x": [1, 1, 1], "first": 4}
    assert_close(run([out, dx], **feed), [[3, 2.5, 2.25], [1.75, 1.5, 1]], 0)
    assert run([dfirst], **feed) == [0.875] if first_needs_gradient else dfirst is None


@pytest.mark.parametrize("reference", ["sequence", "row", "computed"])
def test_l3_a_filled_memory_follows_time_and_batch(run, reference):
    x = variable("x", [-1, -1, 2])
    rnn = static.nn.StaticRNN()
    with rnn.step():
        row = rnn.step_input(x)
        batch_ref = {"sequence": x, "row": row, "computed": row * 2}[reference]
        h = rnn.memory(shape=[-1, 2], batch_ref=batch_ref, init_value=0.5)
        rnn.update_memory(h, h + row)
        rnn.step_output(h + row)
    (dx,) = static.gradients(rnn().sum(), x)
    for steps, batch in [(3, 4), (3, 1), (5, 7), (1, 4), (0, 2), (2, 0), (3, 4)]:
        value = noise(steps, batch, 2)
        counts = np.broadcast_to(np.arange(steps, 0, -1).reshape(-1, 1, 1), value.shape)
        assert_close(run([rnn(), dx], x=value), [0.5 + value.cumsum(0), counts])


def test_l4_each_step_has_its_own_mask_and_backward_sees_it(run):
    x = variable("x", [8, 1024])
    rnn = static.nn.StaticRNN()
    with rnn.step():
        rnn.step_output(F.dropout(rnn.step_input(x), 0.5))
    out, dx = run([rnn(), *static.gradients(rnn().sum(), x)], x=np.ones((8, 1024), "float32"))
    assert len({row.tobytes() for row in out}) == 8
    assert set(out.flat) == {0, 2}
    assert_array_equal(dx, out)


def test_each_step_of_nested_loops_draws_other_numbers(run):
    outer = static.nn.StaticRNN(steps=3)
    with outer.step():
        inner = static.nn.StaticRNN(steps=4)
        with inner.step():
            inner.step_output(paddle.rand([8]))
        outer.step_output(inner())
    (drawn,) = run([outer()])
    assert len({row.tobytes() for row in drawn.reshape(12, 8)}) == 12


def test_l6_the_plan_does_not_grow_with_the_steps(run):
    x, w = static.data("x", [-1, 4, 8]), parameter(noise(16, 8))
    out, _ = scan(
        lambda h, row: paddle.tanh(paddle.concat([row, h], 1) @ w), x, paddle.zeros([4, 8])
    )
    paddle.optimizer.SGD(0.1).minimize(out.mean())
    plans = [run.explain(x=np.zeros((steps, 4, 8), "float32")) for steps in (10, 10_000)]
    short, long = (list(walk(plan.instructions)) for plan in plans)
    assert len(short) == len(long)
    assert max(instruction.steps for instruction in long) == 10_000


def test_several_inputs_memories_and_outputs(run):
    x, y = variable("x", [-1]), variable("y", [-1])
    rnn = static.nn.StaticRNN()
    with rnn.step():
        a, b = rnn.memory(paddle.zeros([])), rnn.memory(paddle.ones([]))
        count = rnn.memory(paddle.zeros([], "int64"))
        rnn.update_memory(a, b + rnn.step_input(x))
        rnn.update_memory(b, a * rnn.step_input(y))
        rnn.update_memory(count, count + 1)
        rnn.output(a, b, count)
    fetches = [*rnn(), rnn.final(a), rnn.final(b), rnn.final(count)]
    results = run(fetches + static.gradients(rnn.final(a), [x, y]), x=[1, 2, 3], y=[4, 5, 6])
    assert_close(results, [[0, 2, 2], [1, 0, 10], [0, 1, 2], 13, 12, 3, [5, 0, 1], [0, 2, 0]], 0)


@pytest.mark.parametrize("steps", [0, 1, 2, 5])
def test_memories_may_only_change_places(run, steps):
    firsts = [variable(name, [2]) for name in "abc"]
    rnn = static.nn.StaticRNN(steps=steps)
    with rnn.step():
        states = [rnn.memory(first) for first in firsts]
        for i, state in enumerate(states):
            rnn.update_memory(state, states[(i + 1) % 3])
    finals = [rnn.final(state) for state in states]
    gradients = static.gradients(finals[0] + 2 * finals[1] + 3 * finals[2], firsts)
    values = noise(3, 2)
    expected = [*np.roll(values, -steps, 0), *np.roll([[1, 1], [2, 2], [3, 3]], steps, 0)]
    assert_close(run(finals + gradients, **dict(zip("abc", values, strict=True))), expected, 0)


def test_an_output_may_be_an_input_an_outer_value_a_constant_or_a_repeat(run):
    x, outer = variable("x", [3, 2]), variable("outer", [2])
    rnn = static.nn.StaticRNN()
    with rnn.step():
        row = rnn.step_input(x)
        rnn.output(row, outer, paddle.ones([]), row, outer * 2)
    gradients = static.gradients(paddle.add_n([out.sum() for out in rnn()]), [x, outer])
    value = noise(3, 2)
    expected = [value, [[1, 2]] * 3, [1] * 3, value, [[2, 4]] * 3, [[2, 2]] * 3, [9, 9]]
    assert_close(run(rnn() + gradients, x=value, outer=[1, 2]), expected, 0)


def test_without_steps_the_final_is_the_first_state(run):
    x, first, w = variable("x", [-1, 2]), variable("first", [2]), variable("w", [2, 2])
    out, last = scan(lambda h, row: paddle.tanh(h @ w + row @ w), x, first)
    fetches = [out, last, *static.gradients(out.sum() + last.sum(), [x, first, w])]
    run(fetches, x=noise(4, 2), first=[1, 2], w=noise(2, 2))
    results = run(fetches, x=noise(0, 2), first=[1, 2], w=noise(2, 2))
    assert_close(results, [noise(0, 2), [1, 2], noise(0, 2), [1, 1], np.zeros((2, 2))], 0)


def test_steps_may_be_fed(run):
    w = variable("w", [])
    out, last = scan(lambda h, _: h * w, None, paddle.ones([]), steps=static.data("n", [], "int64"))
    fetches = [out, last, *static.gradients(last, w)]
    for n in (3, 0, 5, 3):
        expected = [2.0 ** np.arange(1, n + 1), 2**n, n * 2.0 ** (n - 1)]
        assert_close(run(fetches, w=2, n=n), expected, 0)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_ragged_batch_is_its_rows_run_alone(run, reverse):
    ids, lengths = static.data("ids", [-1, -1], "int64"), static.data("lengths", [-1], "int64")
    table, w, first = parameter(noise(9, 3)), parameter(noise(3, 3)), variable("first", [-1, 3])

    def model(**options):
        cell = lambda h, row: paddle.tanh(h @ w + F.embedding(row, table))  # noqa: E731
        out, last = scan(cell, ids, first, reverse=reverse, **options)
        return [out, last, *static.gradients((out * out).sum() + last.sum(), [first, table, w])]

    ragged, alone = model(sequence_length=lengths), model()
    run.startup()
    sizes, firsts = [4, 1, 0, 3], noise(4, 3)
    tokens = np.random.default_rng(0).integers(0, 9, (4, 4))
    tokens[1:, 1] = tokens[:, 2] = tokens[3:, 3] = -1  # Padding need not be a valid index.
    rows = [run(alone, ids=tokens[:n, [i]], first=firsts[[i]]) for i, n in enumerate(sizes)]
    outs, lasts, dfirsts, dtables, dws = zip(*rows, strict=True)
    padded = [np.pad(out, [(0, 4 - len(out)), (0, 0), (0, 0)]) for out in outs]
    expected = [np.hstack(padded), np.vstack(lasts), np.vstack(dfirsts), sum(dtables), sum(dws)]
    assert_close(run(ragged, ids=tokens, lengths=sizes, first=firsts), expected)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_loop_inside_another_is_the_flat_loop(run, reverse):
    x, w, first = variable("x", [-1, -1, 2]), variable("w", [2, 2]), variable("first", [2])

    def cell(h, row):
        return paddle.tanh(h @ w + row)

    _, nested = scan(
        lambda h, rows: scan(cell, rows, h, reverse=reverse)[1], x, first, reverse=reverse
    )
    _, flat = scan(cell, x.reshape([-1, 2]), first, reverse=reverse)
    actual, expected = (
        run(
            [y, *static.gradients(y.sum(), [x, w, first])],
            x=noise(3, 4, 2),
            w=noise(2, 2),
            first=[1, 2],
        )
        for y in (nested, flat)
    )
    assert_close(actual, expected)


def test_a_step_may_write_outer_variables(run):
    x = variable("x", [3])
    calls, product = static.create_global_var([], 0, "int64", True), paddle.ones([])
    rnn = static.nn.StaticRNN()
    with rnn.step():
        paddle.increment(calls)
        rnn.step_output(product * 1)
        paddle.assign(product * rnn.step_input(x), product)
    fetches = [rnn(), product, *static.gradients(product, x), calls]
    run.startup()
    for total in (3, 6):
        assert_close(run(fetches, x=[2, 3, 4]), [[1, 2, 6], 24, [12, 8, 6], total], 0)


def test_a_first_state_may_be_written_inside_the_step(run):
    x = static.data("x", [-1, -1])
    rnn = static.nn.StaticRNN()
    with rnn.step():
        row = rnn.step_input(x)
        h = rnn.memory(paddle.ones_like(row) * 2)
        rnn.update_memory(h, h * row)
    assert_close(run([rnn.final(h)], x=[[1, 2], [3, 4]]), [[6, 16]], 0)


def test_parameters_made_in_a_step_are_shared_by_all_steps(run):
    x = static.data("x", [5, 4, 3])
    out, _ = scan(
        lambda h, row: static.nn.fc(h + row, 3, activation="tanh"), x, paddle.zeros([4, 3])
    )
    loss = F.mse_loss(out, paddle.full_like(out, 0.5))
    _, pairs = paddle.optimizer.Adam(0.05).minimize(loss)
    assert [w.shape for w, _ in pairs] == [(3, 3), (3,)]
    run.startup()
    losses = [run([loss], x=noise(5, 4, 3))[0] for _ in range(60)]
    assert losses[-1] < losses[0] / 20


def test_threads_that_share_the_rows_give_the_same_bytes(run):
    x, w = variable("x", [20, 37, 64]), variable("w", [128, 64])
    cell = lambda h, row: F.dropout(paddle.tanh(paddle.concat([row, h], 1) @ w), 0.1)  # noqa: E731
    out, _ = scan(cell, x, paddle.zeros([37, 64]))
    fetches = [out, *static.gradients((out * out).sum(), [x, w])]

    def results(threads):
        paddle.seed(1)
        return run.on(threads)(fetches, x=noise(20, 37, 64), w=noise(128, 64) / 11)

    for threads in (2, 3, 7):
        assert_same_bytes(results(threads), results(1))


def test_a_first_state_written_in_the_step_keeps_its_meaning(run):
    x = variable("x", [])
    rnn = static.nn.StaticRNN(steps=2)
    with rnn.step():
        factor = paddle.ones([])
        first, stopped = x * factor, x * 10
        stopped.stop_gradient = True
        paddle.increment(factor)
        for h in map(rnn.memory, [first, factor, stopped, paddle.rand([])]):
            rnn.update_memory(h, h)
            rnn.step_output(h)
    *results, drawn = run([*static.gradients(rnn(), x), *rnn()], x=3)
    assert_close(results, [2, [3, 3], [2, 2], [30, 30]], 0)
    assert 0 < drawn[0] == drawn[1] < 1


def test_a_memory_that_is_overwritten_is_still_held_past_its_length(run):
    first = variable("first", [2])
    rnn = static.nn.StaticRNN(steps=3, sequence_length=paddle.to_tensor([1, 3]))
    with rnn.step():
        h = rnn.memory(first)
        rnn.update_memory(h, paddle.assign(h * 2, h))
    fetches = [rnn.final(h), *static.gradients(rnn.final(h), first)]
    assert_close(run(fetches, first=[1, 10]), [[2, 80], [2, 8]], 0)
