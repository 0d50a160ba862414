"""Training a random program from the same start, again and again.

OARLOCK_TEST_SEEDS=5000 runs that many seeds, and OARLOCK_TEST_SEEDS=123:124 just one.
"""

import os

import numpy as np
import pytest

import oarlock as paddle
from executor.random.random_program import RandomProgram
from oarlock import static
from support import Runner, scope_with, state

TOLERANCE = {"float32": 5e-4, "float64": 1e-10}
both_ways = pytest.mark.parametrize("fused", [False, True], ids=["unfused", "fused"])


def seeds(count):
    return range(*map(int, os.environ.get("OARLOCK_TEST_SEEDS", str(count)).split(":")))


class Case:
    def __init__(self, seed, dtype=None, **options):
        self.program = program = RandomProgram(seed, dtype, **options)
        self.tolerance = TOLERANCE[program.dtype]
        self.outputs = [program.loss, *program.gradients.values()]
        self.everything = [*program.expected, *program.gradients.values()]
        with static.scope_guard(static.Scope()):
            Runner(fused=False, threads=1)([], program.startup)
            self.first = state() | program.first_values

    def train(self, run, fetches=None, steps=2, moved=None):
        """The fetches of each step, by step and name, and the persistables at the end, by name."""
        program, moved = self.program, moved or {}
        fetches = self.outputs if fetches is None else fetches
        feed = {name: moved.get(name, value) for name, value in program.feed.items()}
        first = {name: moved.get(name, value) for name, value in self.first.items()}
        results = {}
        with static.scope_guard(scope_with(first)):
            paddle.seed(program.seed)
            for step in range(steps):
                values = run(fetches, program.main, **feed)
                results |= {(step, name): v for name, v in zip(fetches, values, strict=True)}
            return results | state()

    def check_gradients(self, run):
        """Against a finite difference of the loss, along one random direction."""
        program = self.program
        rng = np.random.default_rng(program.seed)
        point = {name: (program.feed | self.first)[name] for name in program.inputs}
        direction = {name: rng.standard_normal(value.shape) for name, value in point.items()}
        results = self.train(run, steps=1)
        terms = [np.sum(results[0, dx] * direction[x]) for x, dx in program.gradients.items()]

        def loss(distance):
            moved = {name: np.asarray(point[name] + distance * direction[name]) for name in point}
            return self.train(run, steps=1, moved=moved)[0, program.loss]

        # A step may cross a kink, which a shorter one is unlikely to do as well.
        slopes = ((loss(step) - loss(-step)) / (2 * step) for step in (1e-6, 1e-7, 1e-8, 1e-9))
        expected = pytest.approx(sum(terms), abs=1e-5 * (1 + np.abs(terms).sum()))
        assert any(slope == expected for slope in slopes), program


def use_isa(isa):
    try:
        paddle.set_flags({"FLAGS_cpu_isa": isa})
    except ValueError as reason:
        pytest.skip(str(reason))
    assert paddle._core.active_isa() == isa
