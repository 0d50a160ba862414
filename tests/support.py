"""Short ways to build, run and compare, for the Python tests."""

import functools
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import oarlock as paddle
from gpu import PLACE
from oarlock import static

TESTS = Path(__file__).parent


def has_onnxruntime_back_end():
    cache = TESTS.parent / "build/release/CMakeCache.txt"
    return "ONNXRUNTIME_INCLUDE_DIR-NOTFOUND" not in cache.read_text()


@functools.cache
def executor(threads, place=PLACE):
    return static.Executor(place, num_threads=threads)


class Runner:
    """Runs programs, by default the main one, under one strategy.

    (y,) = run([y], x=[1, 2, 3])
    """

    def __init__(self, fused=True, sequential=False, threads=2, memory=None):
        """`memory` is a policy of recomputation, or a budget in bytes."""
        self.fused, self.sequential, self.threads, self.memory = fused, sequential, threads, memory
        self.executor = executor(threads)
        self.strategy = static.BuildStrategy()
        self.strategy.enable_fusion = fused
        self.strategy.force_sequential_run = sequential
        if isinstance(memory, str):
            self.strategy.recompute = memory
        else:
            self.strategy.memory_budget = memory

    def compiled(self, program=None):
        return static.CompiledProgram(program or static.default_main_program(), self.strategy)

    def __call__(self, fetches=(), program=None, /, **feed):
        return self.executor.run(self.compiled(program), feed, fetches)

    def explain(self, fetches=(), program=None, /, **feed):
        return self.executor.explain(self.compiled(program), feed, fetches)

    def startup(self):
        self([], static.default_startup_program())

    def on(self, threads):
        return Runner(self.fused, self.sequential, threads, self.memory)

    def under(self, memory):
        return Runner(self.fused, self.sequential, self.threads, memory)

    def __repr__(self):
        return (
            f"Runner(fused={self.fused}, sequential={self.sequential}, threads={self.threads}, "
            f"memory={self.memory!r})"
        )


def variable(name, shape, dtype="float32"):
    """Data that takes a gradient."""
    x = static.data(name, shape, dtype)
    x.stop_gradient = False
    return x


def parameter(value, dtype="float32", name=None):
    first = paddle.nn.initializer.Assign(value)
    return paddle.create_parameter(np.shape(value), dtype, name, default_initializer=first)


def noise(*shape, seed=0, dtype="float32"):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def state():
    """A copy of every value in the global scope."""
    scope = static.global_scope()
    return {name: np.array(scope.find_var(name)) for name in sorted(scope.local_var_names())}


def seeded_scope(seed=0):
    """A new scope that draws the same numbers as every other one from here."""
    scope = static.Scope()
    with static.scope_guard(scope):
        paddle.seed(seed)
    return scope


def scope_with(values):
    scope = seeded_scope()
    for name, value in values.items():
        scope.var(name).set(value)
    return scope


def _pairs(actual, expected):
    if not isinstance(expected, dict):
        actual, expected = dict(enumerate(actual)), dict(enumerate(expected))
    assert actual.keys() == expected.keys()
    return [(key, np.asarray(actual[key]), np.asarray(expected[key])) for key in expected]


def assert_same_bytes(actual, expected, context=""):
    """For two lists or two dicts of arrays."""
    for key, a, b in _pairs(actual, expected):
        assert (a.dtype, a.shape) == (b.dtype, b.shape), f"{key} {context}"
        same = a.tobytes() == b.tobytes()
        assert same, f"{key} differs in {np.sum(a != b)} of {a.size} elements {context}"


def assert_close(actual, expected, tolerance=1e-5, context=""):
    """For two lists or two dicts. `tolerance` is a share of an array's largest element, or of 1."""
    for key, a, b in _pairs(actual, expected):
        assert a.shape == b.shape, f"{key} {context}"
        limit = tolerance * np.abs(b).max(initial=1)
        np.testing.assert_allclose(a, b, 0, limit, equal_nan=False, err_msg=f"{key} {context}")


def walk(instructions):
    """The instructions of a plan, with those of its loops."""
    for instruction in instructions:
        yield instruction
        yield from walk(instruction.body)


def python(script, *arguments, **environment):
    """Runs a script, which may import from the tests, in a new process. Returns what it printed."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": f"{TESTS}:{TESTS.parent}/tools"} | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
