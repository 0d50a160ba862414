"""Under a budget, long loops are cut into segments."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from executor.compiler.recompute.trial import (
    SMALLEST,
    Trial,
    flops,
    gradients,
    is_cut,
    scan,
    step_named,
    tower,
    weight,
)
from oarlock import static
from oarlock.static.nn import cond
from support import Runner, assert_close, assert_same_bytes, noise, parameter, state, variable

BATCH, WIDTH = 8, 16


def cell(activation=F.gelu, seed=0):
    w = weight(WIDTH, WIDTH, seed=seed)
    return lambda h, row: paddle.tanh(activation(h @ w + row))


def zeros():
    return paddle.zeros([BATCH, WIDTH])


def sequence():
    return static.data("x", [-1, BATCH, WIDTH])


def total(step, x, **options):
    """A sum over all steps that stacks nothing, so that every step shows in the gradient."""
    rnn = static.nn.StaticRNN(**options)
    with rnn.step():
        h, so_far = rnn.memory(zeros()), rnn.memory(zeros())
        new = step(h, rnn.step_input(x))
        rnn.update_memory(h, new)
        rnn.update_memory(so_far, so_far + new * new)
    return rnn.final(so_far).sum()


@pytest.mark.parametrize("reverse", [False, True], ids=["forward", "reversed"])
@pytest.mark.parametrize("steps", [16, 37, 131])
def test_against_numpy(either, steps, reverse):
    w = weight(WIDTH, WIDTH)
    loss = total(lambda h, row: paddle.tanh(h @ w + row), sequence(), reverse=reverse)
    x = noise(steps, BATCH, WIDTH)
    trial = Trial(either, gradients(loss), x=x)

    w, states = trial.start[w.name].astype("float64"), [np.zeros((BATCH, WIDTH))]
    for row in x[::-1] if reverse else x:
        states.append(np.tanh(states[-1] @ w + row))
    dh = dw = 0
    for before, h in zip(states[-2::-1], states[:0:-1], strict=True):
        dz = (dh + 2 * h) * (1 - h * h)
        dh, dw = dz @ w.T, dw + before.T @ dz

    assert is_cut(trial.plan(SMALLEST), steps)
    for budget in trial.budgets(3):
        assert trial.plan(budget).peak_bytes <= budget
        outcome = trial.outcome(budget)
        assert_close([outcome[0], outcome[1]], [np.square(states).sum(), dw], context=budget)


def with_dropout(x):
    return gradients(total(cell(lambda y: F.dropout(F.relu(y))), x, reverse=True))


def with_noise(x):
    step = cell()
    return gradients(total(lambda h, row: step(h * paddle.rand([WIDTH]), row), x))


def with_lengths(x, reverse=False):
    lengths = paddle.assign(np.array([0, 1, 7, 8, 9, 30, 52, 53]))
    return gradients(total(cell(F.dropout), x, sequence_length=lengths, reverse=reverse))


def reversed_with_lengths(x):
    return with_lengths(x, reverse=True)


def with_outputs_fetched(x):
    first, step = parameter(noise(BATCH, WIDTH)), cell()
    out, last = scan(lambda h, row: step(tower(h, 3), row), x, first, reverse=True)
    return [out, last, *gradients(out.square().sum() + last.sum())]


def two_loops(x):
    below, _ = scan(cell(), x, zeros())
    return gradients(total(cell(F.dropout, seed=1), below[:29], reverse=True))


def nested_loops(x):
    inner = cell(F.dropout)
    return gradients(total(lambda h, row: scan(inner, paddle.stack([row, h, -row]), h)[1], x))


def with_a_branch(x):
    step = cell()

    def choose(h, row):
        return cond(row.sum() > 0, lambda: F.dropout(step(h, row)), lambda: paddle.sin(h + row))

    return gradients(total(choose, x))


def with_integer_and_bool_states(x):
    step, rnn = cell(), static.nn.StaticRNN(steps=paddle.shape(x)[0])
    with rnn.step():
        h, mask, t = (rnn.memory(v) for v in (zeros(), x[0] > 0, paddle.zeros([], "int64")))
        new = paddle.where(mask, step(h, x[t]), h + x[t])
        for memory, value in [(h, new), (mask, new > 0), (t, t + 1)]:
            rnn.update_memory(memory, value)
        rnn.step_output(new.sum())
    return [rnn.final(mask), rnn.final(t), *gradients(rnn().sum())]


def with_two_gradients(x):
    w = weight(WIDTH, WIDTH)
    loss = total(lambda h, row: paddle.tanh(F.gelu(h @ w + row)), x)
    return [*static.gradients(loss, w), *static.gradients(paddle.log(loss), w)]


@pytest.mark.parametrize(
    "model",
    [
        with_dropout,
        with_noise,
        with_lengths,
        reversed_with_lengths,
        with_outputs_fetched,
        two_loops,
        nested_loops,
        with_a_branch,
        with_integer_and_bool_states,
        with_two_gradients,
    ],
)
def test_a_cut_loop_agrees_with_the_whole_one(either, model):
    trial = Trial(either, model(sequence()), x=noise(53, BATCH, WIDTH))
    plan = trial.plan(SMALLEST)
    assert is_cut(plan, 53) and plan.peak_bytes <= trial.smallest()
    trial.assert_close([SMALLEST])


def test_a_loop_without_a_state(either):
    x, w, rnn = sequence(), weight(WIDTH, WIDTH), static.nn.StaticRNN()
    with rnn.step():
        rnn.step_output(F.gelu(F.dropout(F.relu(rnn.step_input(x) @ w)) @ w).sum())
    trial = Trial(either, gradients(rnn().sum()), x=noise(53, BATCH, WIDTH))
    assert trial.smallest() < trial.plan("off", threads=1).peak_bytes / 4
    trial.assert_close([SMALLEST])


def test_a_loop_of_scalars(either):
    x, w = variable("x", [1009]), parameter(0.5)
    _, last = scan(lambda h, row: F.dropout(h * w, 0.1) + paddle.sin(h + row), x, w, reverse=True)
    trial = Trial(either, gradients(last), x=noise(1009))
    assert is_cut(trial.plan(SMALLEST), 1009)
    trial.assert_close([SMALLEST])


def test_a_forward_loop_does_not_hoist_all_of_its_steps_at_once():
    up, down = weight(WIDTH, 256), weight(256, WIDTH)
    loss = total(lambda h, row: paddle.tanh(F.dropout(F.relu(row @ up)) @ down + h), sequence())
    trial = Trial(Runner(), [loss], x=noise(211, BATCH, WIDTH))
    assert trial.smallest() < 211 * BATCH * 256 * 4 / 10
    trial.assert_close([SMALLEST])


@pytest.mark.parametrize("shape", [(0, BATCH, WIDTH), (1, BATCH, WIDTH), (40, 0, WIDTH)], ids=str)
def test_loops_with_nothing_to_cut(either, shape):
    x = static.data("x", shape)
    out, last = scan(cell(F.relu), x, paddle.ones(shape[1:]))
    Trial(either, [out, *gradients(out.sum() + last.sum())], x=noise(*shape)).assert_same_bytes()


def wide_trial(run):
    """Large enough for threads to share the rows of its loops."""
    x, w = static.data("x", [-1, 96, 64]), weight(64, 64)
    out, _ = scan(lambda h, row: paddle.tanh(F.dropout(h @ w + row)), x, x[0])
    return Trial(run, gradients(out[-1].sum() + out[20].sum()), x=noise(41, 96, 64)), out


def test_threads_and_schedulers_change_no_byte():
    trial, _ = wide_trial(Runner())
    most_threads = 1
    for budget in (trial.smallest(), trial.smallest() * 6 // 5):
        trial.run = Runner(sequential=True)
        expected = trial.outcome(budget, threads=1)
        trial.run = Runner()
        for threads in (2, 5):
            plan = trial.plan(budget, threads)
            assert plan.peak_bytes <= budget
            assert_same_bytes(trial.outcome(budget, threads), expected, f"{budget}, {threads}")
            most_threads = max(most_threads, plan.threads if is_cut(plan, 41) else 1)
    assert most_threads > 1


@pytest.mark.parametrize("extra", ["nothing", "dropout", "lengths"])
def test_the_smallest_budget_grows_slower_than_the_root_of_the_length(either, extra):
    lengths = static.data("n", [BATCH], "int64") if extra == "lengths" else None
    step = cell(F.dropout if extra == "dropout" else F.gelu)
    fetches = gradients(total(step, sequence(), sequence_length=lengths))
    feed = {"n": np.arange(BATCH) * 100} if extra == "lengths" else {}
    short, long = (
        Trial(either, fetches, x=np.zeros((steps, BATCH, WIDTH), "float32"), **feed).smallest()
        for steps in (1024, 64 * 1024)
    )
    assert long < 4 * short


@pytest.mark.parametrize("reverse", [False, True], ids=["forward", "reversed"])
def test_a_bad_index_names_its_step_and_changes_no_weight(either, reverse):
    ids, table, step = static.data("ids", [-1, BATCH], "int64"), weight(50, WIDTH), cell()
    loss = total(lambda h, row: step(h, F.embedding(row, table)), ids, reverse=reverse)
    paddle.optimizer.Adam().minimize(loss)
    good = np.arange(131 * BATCH).reshape(131, BATCH) % 50
    trial = Trial(either, [loss], ids=good)
    assert is_cut(trial.plan(SMALLEST), 131)
    for time in (0, 77, 130):
        bad = good.copy()
        bad[time, 3] = 50
        with pytest.raises(IndexError, match=r"(?s)embedding: .*50.*test_segments.py") as error:
            trial.runner(SMALLEST)([loss], ids=bad)
        assert step_named(error.value) == time
        assert_same_bytes(state(), trial.start)


@pytest.mark.parametrize("reverse", [False, True], ids=["forward", "reversed"])
@pytest.mark.parametrize("concat", [False, True], ids=["two products", "concat"])
@pytest.mark.parametrize("steps", [128, 131])
def test_segments_multiply_a_small_table_and_not_its_rows(steps, concat, reverse):
    letters, wide = 3, 256
    w = weight(wide + WIDTH, WIDTH)

    def step(h, row):
        gates = paddle.concat([row, h], 1) @ w if concat else row @ w[:wide] + h @ w[wide:]
        return paddle.tanh(F.gelu(gates))

    rows = F.embedding(static.data("ids", [steps, BATCH], "int64"), weight(letters, wide))
    ids = np.random.default_rng(0).integers(letters, size=(steps, BATCH))
    trial = Trial(Runner(), gradients(total(step, rows, reverse=reverse)), ids=ids)
    budget = trial.plan("off", threads=1).peak_bytes * 2 // 3
    plan = trial.plan(budget)
    assert is_cut(plan, steps)
    # Without the rules, forward, the replay and two gradients would each take one such product.
    assert flops(plan) < 2 * steps * BATCH * wide * WIDTH
    trial.assert_close([budget, SMALLEST])


@pytest.mark.parametrize("loops", [1, 2])
def test_rows_of_a_small_table_and_their_gradient_are_fetched(either, loops):
    steps, letters = 67, 3
    table = weight(letters, 1)  # Narrow, so that the fetches take less memory than the states.
    rows = F.embedding(static.data("ids", [steps, BATCH], "int64"), table)
    loss = sum(total(cell(seed=i), rows, reverse=i == 1) for i in range(loops))
    fetches = [rows, *static.gradients([loss], [table, rows])]
    ids = np.random.default_rng(0).integers(letters, size=(steps, BATCH))
    trial = Trial(either, fetches, ids=ids)
    assert is_cut(trial.plan(SMALLEST), steps)
    trial.assert_close(trial.budgets(3))
