import pytest

from oarlock.examples.simulator import NOISE, TIMES, TRUTH


def test_it_finds_the_constants(example):
    example.run()
    for name, truth in TRUTH.items():
        assert example.figure(name) == pytest.approx(truth, rel=0.05)
    assert example.figure("root mean square error") == pytest.approx(NOISE, rel=0.1)
    assert len(example.drawn("circle")) == len(TIMES) and len(example.drawn("polyline")) == 2


def test_the_seed_decides_the_result(example):
    first, again, other = (example.run("--steps", 20, "--seed", seed) for seed in (1, 1, 2))
    assert first == again != other
