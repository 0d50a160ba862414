"""memory_budget: what it promises, when it is refused, and branches and while loops under it."""

import re

import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from executor.compiler.recompute.trial import (
    POLICIES,
    SMALLEST,
    Trial,
    flops,
    gradients,
    repeated,
    scan,
    tower,
    weight,
)
from oarlock import static
from oarlock.static.nn import cond, while_loop
from support import Runner, assert_same_bytes, noise, state


def test_the_error_names_the_smallest_budget_before_anything_runs(run, capsys):
    x = static.Print(static.data("x", [-1, 32]), summarize=0)
    loss = tower(x, 5, F.gelu).sum()
    paddle.optimizer.Adam().minimize(loss)
    trial = Trial(run, [loss], x=noise(256, 32))
    smallest = trial.smallest()
    with pytest.raises(ValueError, match=rf"{smallest - 1} bytes .* smallest .* {smallest} bytes"):
        run.under(smallest - 1)([loss], **trial.feed)
    with pytest.raises(ValueError, match="smallest budget"):
        run.under(smallest)([loss], x=noise(512, 32))
    assert capsys.readouterr().out == ""
    assert_same_bytes(state(), trial.start)
    assert trial.plan(smallest).peak_bytes == smallest
    trial.assert_same_bytes([smallest])


def test_more_room_never_costs_more_work_and_enough_costs_none(either):
    y = tower(static.data("x", [256, 32]), 8, F.gelu)
    trial = Trial(either, gradients(y.sum()), x=noise(256, 32))
    off = trial.plan("off", threads=1)
    plans = [trial.plan(budget, threads=1) for budget in [*trial.budgets(4), off.peak_bytes]]
    assert len({plan.peak_bytes for plan in plans}) >= 4
    assert flops(plans[0]) > 1.1 * flops(plans[3]) > 1.1 * flops(off)
    assert plans[-1].recomputed == []


def test_the_choice_does_not_depend_on_the_threads():
    y = tower(static.data("x", [1024, 64]), 5, F.gelu)
    trial = Trial(Runner(), gradients(y.sum()), x=noise(1024, 64))
    for setting in ["echo", "auto", *trial.budgets(3)]:
        one, *others = plans = [trial.plan(setting, threads) for threads in (1, 2, 5)]
        assert all(repr(plan.recomputed) == repr(one.recomputed) for plan in others), setting
        assert isinstance(setting, str) or max(plan.peak_bytes for plan in plans) <= setting


def branch(x):
    return cond(x.sum() > 0, lambda: tower(x, 6, F.gelu), lambda: F.dropout(x) * weight(16))


def branch_between_layers(x):
    y = tower(x, 3, F.gelu)
    return tower(cond(x.sum() > 0, lambda: F.dropout(y), lambda: paddle.sin(y)), 3, F.gelu)


def loop_in_a_branch(x):
    w = weight(16, 16)

    def loop():
        return scan(lambda h, row: paddle.tanh(F.gelu(h @ w + row)), x, x[0])[0]

    return cond(x.sum() > 0, loop, lambda: x)


BRANCHING = [branch, branch_between_layers, loop_in_a_branch]


@pytest.mark.parametrize("model", BRANCHING)
def test_branches_under_every_setting(either, model):
    fetches = gradients(model(static.data("x", [37, 8, 16])).square().sum())
    trial = Trial(either, fetches, x=noise(37, 8, 16) + 1)
    assert trial.plan(SMALLEST).peak_bytes <= trial.smallest()
    for shift in (1, -1):
        trial.feed = {"x": noise(37, 8, 16) + shift}
        trial.assert_same_bytes(POLICIES)
        (trial.assert_close if model is loop_in_a_branch else trial.assert_same_bytes)([SMALLEST])


@pytest.mark.parametrize("model", BRANCHING)
def test_a_budget_that_echo_meets_is_not_refused(either, model):
    fetches = gradients(model(static.data("x", [37, 8, 16])).square().sum())
    trial = Trial(either, fetches, x=noise(37, 8, 16))
    assert trial.smallest() <= trial.plan("echo", threads=1).peak_bytes


def repeat(body, x):
    n = static.data("n", [], "int64")
    return while_loop(lambda i, y: i < n, lambda i, y: [i + 1, body(y)], [0, x])[1]


def test_a_while_loop_under_every_policy(run):
    y = tower(static.data("x", [64, 16]), 2, F.gelu)
    y = repeat(lambda y: F.dropout(tower(y, 3, F.gelu)), y)
    trial = Trial(run, gradients(tower(y, 2, F.gelu).sum()), x=noise(64, 16), n=0)
    assert "gelu" in repeated(trial.plan("mirror"))
    for iterations in (0, 3):
        trial.feed["n"] = iterations
        trial.assert_same_bytes(POLICIES)


def test_a_while_loop_without_a_gradient_fits_a_budget(run):
    y = repeat(lambda y: F.dropout(paddle.sin(y)), static.data("x", [256, 16]))
    trial = Trial(run, gradients(tower(y.detach(), 4, F.gelu).sum()), x=noise(256, 16), n=3)
    assert trial.plan(SMALLEST).peak_bytes < trial.plan("off", threads=1).peak_bytes
    trial.assert_same_bytes()


def sized_by_python(x):
    out = static.default_main_program().current_block().create_var(None, [-1, 16], "float32")
    return static.py_func(lambda x: x[1:], x.detach(), out) * x[0]


def in_a_step(x):
    return scan(lambda h, row: repeat(paddle.sin, h + row), x, x[0])[1]


UNBOUNDED = {
    "a while loop's history": lambda x: repeat(paddle.sin, x),
    "the same in a branch": lambda x: cond(x.sum() > 0, lambda: repeat(paddle.sin, x), lambda: x),
    "the same in a step": in_a_step,
    "a loop that grows": lambda x: repeat(lambda y: paddle.concat([y, y]), x.detach()) * x[0],
    "a size that is fed": lambda x: paddle.ones([static.data("n", [], "int64"), 16]) * x[0],
    "a mask": lambda x: paddle.masked_select(x, x > 0),
    "a mask in a branch": lambda x: cond(x.sum() > 0, lambda: x[x > 0].sum(), lambda: x.sum()),
    "branches of two sizes": lambda x: cond(x.sum() > 0, lambda: x[:2], lambda: x),
    "a size from py_func": sized_by_python,
}


@pytest.mark.parametrize("name", UNBOUNDED)
def test_memory_that_depends_on_data_has_no_budget(either, capsys, name):
    x = static.Print(static.data("x", [8, 16]), summarize=0) @ weight(16, 16)
    loss = F.gelu(UNBOUNDED[name](x)).sum()
    paddle.optimizer.SGD().minimize(loss)
    feed = {"n": 2} if static.default_main_program().global_block().has_var("n") else {}
    trial = Trial(either, [loss], x=noise(8, 16), **feed)
    for attempt in (either.under(2**40), either.under(2**40).explain):
        with pytest.raises(ValueError, match="depends on data") as error:
            attempt([loss], **trial.feed)
        assert re.search(r"test_budgets.py:\d+", str(error.value))
    assert capsys.readouterr().out == ""
    assert_same_bytes(state(), trial.start)
    trial.assert_same_bytes(POLICIES)
