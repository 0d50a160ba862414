"""Known answers of the generator, and the distributions built on it."""

import math

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import static
from oarlock._graph import build as _build
from operators.cases.random import WORD, philox
from operators.harness import FLOATS, TUNED, run

COUNT = 200_000
# Counter, key and result, as Random123 publishes them.
KNOWN_ANSWERS = [
    ((0, 0, 0, 0), (0, 0), (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
    ((WORD,) * 4, (WORD,) * 2, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
    (
        (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
        (0xA4093822, 0x299F31D0),
        (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
    ),
]


def joined(words):
    return np.array(words, "<u4").view("<i8")


@pytest.mark.parametrize(("counter", "key", "answer"), KNOWN_ANSWERS)
def test_known_answers(counter, key, answer):
    assert philox(counter, key) == answer
    low, high = joined(counter)
    state = np.array([joined(key)[0], low])
    derived = run(lambda state: _build.call("random_key", state, stream=~int(high)), state)
    assert derived == joined(answer)[0]


@pytest.mark.parametrize("isa", [*TUNED, "reference"])
def test_the_first_numbers_of_key_zero(isa):
    def build(key):
        return _build.call("random_unit", key, paddle.to_tensor([64]))

    found = run(build, np.array(0), isa=isa)
    assert (found[:4] * 2**24).tolist() == [word >> 8 for word in KNOWN_ANSWERS[0][2]]


def sample(build, runs=1):
    main = static.Program()
    with static.program_guard(main, static.Program()), static.scope_guard(static.Scope()):
        paddle.seed(1)
        outputs, executor = build(), static.Executor()
        return [y for _ in range(runs) for y in executor.run(main, fetch_list=outputs)]


def assert_follows(values, cdf):
    """Kolmogorov and Smirnov's test, at a level of 0.001."""
    distance = np.abs(cdf(np.sort(values)) - (np.arange(values.size) + 0.5) / values.size).max()
    assert distance * math.sqrt(values.size) < 1.95


@pytest.mark.parametrize("dtype", FLOATS)
def test_uniform(dtype):
    (values,) = sample(lambda: paddle.uniform([COUNT], dtype, -2, 6))
    assert values.dtype == dtype
    assert_follows(values, lambda x: (x + 2) / 8)


def test_uniform_never_reaches_its_upper_bound():
    (values,) = sample(lambda: paddle.uniform([COUNT], "float32", 2**20, 2**20 + 1))
    assert (values.min(), values.max()) == (2**20, 2**20 + 0.875)


@pytest.mark.parametrize("dtype", FLOATS)
def test_normal(dtype):
    (values,) = sample(lambda: paddle.randn([COUNT], dtype))
    assert_follows(values, np.vectorize(lambda x: (1 + math.erf(x / math.sqrt(2))) / 2))
    assert 4 < np.abs(values).max() < 6


def test_ops_runs_and_neighbours_are_uncorrelated():
    draws = sample(lambda: [paddle.rand([COUNT]), paddle.rand([COUNT]), paddle.randn([COUNT])], 2)
    draws += [np.roll(draws[0], shift) for shift in (1, 4, 16)]
    assert np.abs(np.corrcoef(draws) - np.eye(len(draws))).max() < 4.5 / math.sqrt(COUNT)


@pytest.mark.parametrize("p", [0, 0.1, 0.5, 1])
def test_dropout_keeps_its_share(p):
    (values,) = sample(lambda: F.dropout(paddle.ones([COUNT]), p))
    assert np.mean(values == 0) == pytest.approx(p, abs=4 * math.sqrt(p * (1 - p) / COUNT))
    np.testing.assert_allclose(values[values != 0] * (1 - p), 1, 1e-6)
