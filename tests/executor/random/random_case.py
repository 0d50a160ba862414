"""Training a random program from the same start, again and again.

OARLOCK_TEST_SEEDS=5000 runs that many seeds, and OARLOCK_TEST_SEEDS=123:124 just one.
"""

import os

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


def use_isa(isa):
    try:
        paddle.set_flags({"FLAGS_cpu_isa": isa})
    except ValueError as reason:
        pytest.skip(str(reason))
    assert paddle._core.active_isa() == isa
