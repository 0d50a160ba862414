"""Random programs against NumPy, against finite differences, and against themselves."""

import random

import numpy as np
import pytest

import oarlock as paddle
from executor.random.random_case import Case, both_ways, seeds, use_isa
from executor.random.random_program import ADAM_EPSILON, RATE
from support import Runner, assert_close, assert_same_bytes


@pytest.fixture(scope="module", params=seeds(60), ids="seed{}".format)
def case(request):
    return Case(request.param)


@both_ways
def test_a_step_matches_numpy(case, fused):
    program = case.program
    results = case.train(Runner(fused), case.everything, steps=1)
    expected = {(0, name): value for name, value in program.expected.items()}
    if program.has_dropout:
        expected = {(0, program.loss): results[0, program.loss]}  # Fails only for a NaN.
    for name in program.trained:
        gradient = results[0, program.gradients[name]]
        if program.optimizer == "adam":
            gradient = gradient / (np.abs(gradient) + ADAM_EPSILON)
        expected[name] = case.first[name] - RATE * gradient
    assert_close({key: results[key] for key in expected}, expected, case.tolerance, program)


@both_ways
def test_threads_and_schedulers_give_the_same_bytes(case, fused):
    expected = case.train(Runner(fused, sequential=True, threads=1))
    for sequential, threads in [(False, 1), (False, 2), (True, 2), (False, 7), (True, 7)]:
        run = Runner(fused, sequential, threads)
        assert_same_bytes(case.train(run), expected, (case.program, run))


@both_ways
def test_the_fetch_list_changes_no_byte(case, fused):
    rng, run = random.Random(case.program.seed), Runner(fused)
    expected = case.train(run, case.everything)
    some = rng.choices(case.everything, k=3)
    for fetches in (case.outputs, [case.program.loss], some, some[:1], []):
        results = case.train(run, fetches)
        # The random state's counter stands still in a run that draws nothing.
        shared = [key for key in results if isinstance(key, tuple) or key in case.first]
        assert_same_bytes(
            {key: results[key] for key in shared},
            {key: expected[key] for key in shared},
            (case.program, fetches),
        )


@both_ways
def test_vector_widths_give_the_same_bytes(case, fused):
    use_isa("avx512")
    expected = case.train(Runner(fused))
    use_isa("avx2")
    assert_same_bytes(case.train(Runner(fused)), expected, case.program)


def test_generated_code_changes_no_byte(case):
    expected = case.train(Runner())
    paddle.set_flags({"FLAGS_jit": False})
    assert_same_bytes(case.train(Runner()), expected, case.program)


def test_fused_unfused_and_reference_kernels_agree(case):
    fused, unfused = case.train(Runner(fused=True)), case.train(Runner(fused=False))
    assert_close(fused, unfused, case.tolerance, (case.program, "fused against unfused"))
    paddle.set_flags({"FLAGS_cpu_isa": "reference"})
    for run in (Runner(fused=False), Runner(fused=True)):
        assert_close(case.train(run), unfused, case.tolerance, (case.program, "reference", run))


@both_ways
def test_gradients_match_finite_differences(case, fused):
    case = case if case.program.dtype == "float64" else Case(case.program.seed, "float64")
    case.check_gradients(Runner(fused))
