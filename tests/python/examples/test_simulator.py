import re

import pytest

from oarlock.examples.simulator import NOISE, TIMES, TRUTH


def test_it_finds_the_constants(example):
    example.run()
    for name, truth in TRUTH.items():
        assert example.figure(name) == pytest.approx(truth, rel=0.05)
        error = float(re.search(rf"{name}: \S+ \+- (\S+)", example.output)[1])
        assert abs(example.figure(name) - truth) < 3 * error < 0.15 * truth
    assert example.figure("root mean square error") == pytest.approx(NOISE, rel=0.1)
    assert {"readings", "first guess", "fit"} <= {text.text for text in example.drawn("text")}
    assert len(example.drawn("use")) >= len(TIMES)  # Each reading is a marker.


def test_the_seed_decides_the_result(example):
    first, again, other = (example.run("--steps", 20, "--seed", seed) for seed in (1, 1, 2))
    assert first == again != other
