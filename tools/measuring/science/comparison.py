"""Times scientific programs in Oarlock and in JAX, in turns.

Each program computes a loss and its gradients by all its parameters, in float64. Each side runs in
a process of its own. Times are median milliseconds without compiling, and a ratio above 1 means
that Oarlock is faster. It fails, after the table, if the sides differ in a loss or a gradient by
more than 1e-7 of its largest entry, or if one is not finite.
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

import oarlock
from measuring.common import environment, timing
from measuring.common.environment import note
from measuring.common.table import Cell, Column, Table, columns, number
from measuring.common.worker import Worker, WorkerError
from measuring.science.definitions import PROGRAMS, Results

TOLERANCE = 1e-7


class Suite(NamedTuple):
    name: str
    programs: Mapping[str, object]  # Their docstrings describe them.
    worker: Callable[[str], tuple[str, dict[str, Any]]]  # For a side, its module and its options.
    tolerance: float


_SCIENCE = Suite("science", PROGRAMS, lambda side: (f"science.{side}_side", {}), TOLERANCE)


class Measurement(NamedTuple):
    oarlock_ms: float
    jax_ms: float
    differences: list[str]
    first_ms: tuple[float, ...]  # Of each side.

    @property
    def ratio(self) -> float:
        return self.jax_ms / self.oarlock_ms


def differences(ours: Results, theirs: Results, tolerance: float = TOLERANCE) -> Iterator[str]:
    """Describes each result on which the sides disagree.

    An error is relative to the largest entry, since an entry near 0 may be all rounding.
    """
    for key, expected in theirs.items():
        actual, what = ours[key], "the loss" if key == "loss" else f"the gradient by {key}"
        if actual.shape != expected.shape:
            yield f"{what} has the shape {actual.shape} in Oarlock and {expected.shape} in JAX"
        elif not np.isfinite([actual, expected]).all():
            yield f"{what} is not finite"
        else:
            error, scale = np.abs(actual - expected).max(), np.abs(expected).max()
            if error > tolerance * scale:
                yield f"{what} differs by {error:.3g}, and its largest entry in JAX is {scale:.3g}"


def measure(name: str, args: argparse.Namespace, suite: Suite) -> Measurement:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        samplers, results, first_ms = {}, {}, []
        for side, python in (("oarlock", sys.executable), ("jax", args.peers_python)):
            file = f"{folder}/{side}.npz"
            module, options = suite.worker(side)
            try:
                worker = Worker(python, module, name=name, results_file=file, **options)
            except WorkerError as error:
                raise WorkerError(f"{name} failed on the {side} side: {error}") from error
            stack.callback(worker.close)
            first_ms.append(worker.first_ms)
            samplers[side] = worker.sample
            with np.load(file) as saved:
                results[side] = dict(saved)
        medians = timing.interleave(samplers, args.seconds, args.rounds)
    found = list(differences(results["oarlock"], results["jax"], suite.tolerance))
    return Measurement(medians["oarlock"], medians["jax"], found, tuple(first_ms))


def tabulate(title: str, measured: dict[str, Measurement], jax_version: str) -> Table:
    header = [Column("Program"), *columns("Oarlock ms", "JAX ms"), Column("Ratio", "x")]
    header += columns("First: Oarlock", "First: JAX", unit=" ms")
    rows: list[list[Cell]] = [
        [name, each.oarlock_ms, each.jax_ms, each.ratio, *each.first_ms]
        for name, each in measured.items()
    ]
    mean = statistics.geometric_mean(each.ratio for each in measured.values())
    notes = (
        f"Oarlock {oarlock.__version__}, JAX {jax_version}. A ratio is JAX's time over Oarlock's, "
        f"and their geometric mean is {number(mean)}x."
    )
    return Table(title, header, rows, notes)


def add_arguments(parser: argparse.ArgumentParser, suite: Suite = _SCIENCE) -> None:
    parser.epilog = "programs:\n" + "\n".join(
        f"  {k:16} {f.__doc__}" for k, f in suite.programs.items()
    )
    parser.add_argument(
        "--programs",
        nargs="+",
        choices=suite.programs,
        default=list(suite.programs),
        metavar="NAME",
    )
    timing.add_arguments(parser, seconds=0.6, rounds=3)
    environment.add_arguments(parser)


def run(args: argparse.Namespace, suite: Suite = _SCIENCE) -> Iterator[Table]:
    jax_version = environment.installed_version(args.peers_python, "jax")
    if jax_version is None:
        raise ValueError(f"JAX is not installed for {args.peers_python}; see tools/setup_peers")
    measured = {}
    for name in dict.fromkeys(args.programs):
        note(f"{name}: {suite.programs[name].__doc__}")
        measured[name] = measure(name, args, suite)
    yield tabulate(suite.name, measured, jax_version)
    failures = [f"{name}: {text}" for name, each in measured.items() for text in each.differences]
    if failures:
        sys.exit("\n".join(failures))
