"""What ten times the work costs, along each dimension in which a job can grow.

Times are CPU times of one thread, so that other processes hardly change them.
"""

import itertools
import time
from collections.abc import Callable
from typing import NamedTuple

from measuring.common.resident import status_bytes
from measuring.load.child_process import Child
from measuring.load.small_models import Model, plain, recurrent
from oarlock import static

FACTOR = 10


class Dimension(NamedTuple):
    title: str
    start: str  # Its size at a scale of 1.
    build: Callable[[int], tuple[Model, int, int]]  # From a scale to a model, steps and batch size.


DIMENSIONS = {
    "layers": Dimension("layers", "200", lambda n: (plain(8, layers=200 * n), 1, 4)),
    "step-layers": Dimension(
        "layers in a step block", "200", lambda n: (recurrent(8, layers=200 * n), 3, 4)
    ),
    "states": Dimension("states of a loop", "300", lambda n: (recurrent(8, states=300 * n), 3, 4)),
    "steps": Dimension("steps", "2,000", lambda n: (recurrent(64), 2000 * n, 32)),
    "batch": Dimension("batch", "2,000", lambda n: (recurrent(64), 32, 2000 * n)),
    "weights": Dimension("weights", "4 million", lambda n: (plain(round(2000 * n**0.5)), 1, 32)),
}


class Costs(NamedTuple):
    build_ms: float  # With backward, the optimizer and the startup program.
    compile_ms: float
    step_ms: float
    peak_bytes: float  # Resident, above that of the process before the model.


def _measure(dimension: str, scale: int) -> Costs:
    before, marks = status_bytes("VmRSS"), [time.thread_time()]
    model, steps, rows = DIMENSIONS[dimension].build(scale)
    batch = model.batch(steps, rows)
    marks.append(time.thread_time())
    # For several threads, since such a plan takes more work.
    static.Executor(num_threads=2).explain(
        model.program, {"x": batch}, [model.loss], scope=model.scope
    )
    marks.append(time.thread_time())
    executor = static.Executor(num_threads=1)
    for _ in range(4):
        model.train(executor, batch)
        marks.append(time.thread_time())
    build, plan, *runs = (1e3 * (end - start) for start, end in itertools.pairwise(marks))
    return Costs(build, plan, min(runs), status_bytes("VmHWM") - before)


def costs(dimension: str, scale: int, rounds: int) -> Costs:
    """The least of each cost over `rounds` tries, each in a new process."""
    tries = [
        Child(lambda: _measure(dimension, scale), limit_seconds=3600).result()
        for _ in range(rounds)
    ]
    return Costs(*map(min, zip(*tries, strict=True)))
