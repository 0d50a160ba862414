"""What every policy and budget promises, on random programs."""

import re

import numpy as np
import pytest

from executor.random.random_case import Case, both_ways, seeds, use_isa
from support import Runner, assert_close, assert_same_bytes, walk


@pytest.fixture(scope="module", params=seeds(24), ids="seed{}".format)
def case(request):
    seed = request.param
    return Case(seed, stretch=(1, 1, 2, 11)[seed % 4], forced=0.4 if seed % 3 == 0 else 0)


def runner(fused, threads=2, sequential=False, recompute="off", budget=None):
    run = Runner(fused, sequential, threads)
    run.strategy.recompute, run.strategy.memory_budget = recompute, budget
    return run


def plan_of(case, run):
    return run.explain(case.outputs, case.program.main, **case.program.feed)


def choice(plan):
    """What a plan does, apart from how it uses threads."""
    return [
        (i.kernel, i.steps, [(op.id, op.role) for op in i.ops]) for i in walk(plan.instructions)
    ]


def budgets(case, fused):
    """From the smallest that can be met to the plain plan's peak; none if it has no bound."""
    with pytest.raises(ValueError, match="memory_budget") as refusal:
        plan_of(case, runner(fused, budget=0))
    if "depends on data" in str(refusal.value):
        return []
    smallest, plain = map(int, re.search(r"is (\d+) bytes; .* (\d+)", str(refusal.value)).groups())
    with pytest.raises(ValueError, match=f"is {smallest} bytes"):
        plan_of(case, runner(fused, threads=7, budget=smallest - 1))
    return sorted({smallest, *np.geomspace(smallest, plain, 4)[1:].round().astype(int)})


@both_ways
def test_no_policy_changes_a_byte(case, fused):
    unforced = Case(case.program.seed, stretch=case.program.stretch)
    expected = unforced.train(runner(fused))
    for policy in ("off", "mirror", "echo", "auto"):
        for threads, sequential in [(1, True), (3, False)]:
            run = runner(fused, threads, sequential, policy)
            assert_same_bytes(case.train(run), expected, (case.program, policy, run))


@both_ways
def test_echo_and_auto_never_raise_the_peak(case, fused):
    for policy in ("echo", "auto"):
        plans = {n: plan_of(case, runner(fused, n, recompute=policy)) for n in (1, 2, 7)}
        for threads, plan in plans.items():
            assert choice(plan) == choice(plans[1]), (case.program, policy, threads)
            if not case.program.forced:
                plain = plan_of(case, runner(fused, threads))
                assert plan.peak_bytes <= plain.peak_bytes, (case.program, policy, threads)


@both_ways
def test_a_budget_is_kept(case, fused):
    expected = case.train(runner(fused))
    peaks = {1: [], 3: []}
    for budget in budgets(case, fused):
        context = (case.program, budget)
        runs = [runner(fused, threads, threads == 1, budget=budget) for threads in peaks]
        plans = [plan_of(case, run) for run in runs]
        for run, plan in zip(runs, plans, strict=True):
            assert max(peaks[run.threads], default=0) <= plan.peak_bytes <= budget, context
            peaks[run.threads].append(plan.peak_bytes)
        assert choice(plans[1]) == choice(plans[0]), context
        results = case.train(runs[0])
        assert_same_bytes(case.train(runs[1]), results, context)
        if any(i.segment_steps for i in plans[0].instructions):
            assert_close(results, expected, min(case.tolerance, 1e-5), context)
        else:
            assert_same_bytes(results, expected, context)


def test_vector_widths_give_the_same_peaks(case):
    """So a budget cuts a loop in the same places, and the bytes are the same."""

    def figures(isa):
        use_isa(isa)
        return plan_of(case, runner(True)).peak_bytes, budgets(case, True)

    assert figures("avx512") == figures("avx2"), case.program
