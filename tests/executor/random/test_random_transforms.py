"""Random programs with `grad`, `jvp` and `vmap` around and inside their loops and branches.

Each program's own gradient passes through those, so derivatives go up to the third order.
"""

import re

import pytest

from executor.random.random_case import Case, both_ways, seeds
from support import Runner, assert_close, assert_same_bytes

DIFFERENCE_TOLERANCE = 1e-5


@pytest.fixture(scope="module", params=seeds(40), ids="seed{}".format)
def case(request):
    seed = request.param
    return Case(seed, "float64", stretch=(1, 4)[seed % 5 == 0], transforms=True)


@both_ways
def test_values_match_numpy(case, fused):
    program = case.program
    results = case.train(Runner(fused), case.everything, steps=1)
    expected = {(0, name): value for name, value in program.expected.items()}
    if program.has_dropout:
        expected = {(0, program.loss): results[0, program.loss]}  # Fails only for a NaN.
    assert_close({key: results[key] for key in expected}, expected, DIFFERENCE_TOLERANCE, program)


@both_ways
def test_gradients_match_finite_differences(case, fused):
    case.check_gradients(Runner(fused))


@both_ways
def test_threads_and_policies_change_no_byte(case, fused):
    expected = case.train(Runner(fused))
    policy = ("mirror", "echo", "auto")[case.program.seed % 3]
    for run in (Runner(fused, sequential=True, threads=1), Runner(fused, memory=policy)):
        assert_same_bytes(case.train(run), expected, (case.program, run))


def test_the_smallest_budget_is_kept(case):
    program, fused = case.program, case.program.seed % 2 == 0
    with pytest.raises(ValueError, match="memory_budget") as refusal:
        Runner(fused, memory=0).explain(case.outputs, program.main, **program.feed)
    if "depends on data" in str(refusal.value):
        return
    run = Runner(fused, memory=int(re.search(r"is (\d+) bytes", str(refusal.value))[1]))
    assert run.explain(case.outputs, program.main, **program.feed).peak_bytes <= run.memory
    assert_close(case.train(run), case.train(Runner(fused)), case.tolerance, program)
