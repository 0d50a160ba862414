"""Training steps on cores that other threads compete for, and the cost of idle workers."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from measuring.common import machine
from measuring.common.environment import TOOLS
from measuring.common.worker import Worker
from measuring.load import small_models
from oarlock import static

# Each prints a line once it is busy, and ends with its parent.
_NEIGHBOUR = """
import os, sys
parent, step = os.getppid(), lambda: sum(range(100_000))
if sys.argv[1:]:
    from measuring.workloads.oarlock_side import make_step
    step = make_step(sys.argv[1])
step()
print(flush=True)
while os.getppid() == parent:
    step()
"""


@contextmanager
def _neighbour(*workload: str) -> Iterator[None]:
    """A process that trains the workload on all cores, or else keeps one busy."""
    command = [sys.executable, "-c", _NEIGHBOUR, *workload]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=TOOLS) as process:
        try:
            if process.stdout is None or not process.stdout.readline():
                raise ChildProcessError("the neighbour did not start")
            yield
        finally:
            process.kill()


def slowdowns(name: str, seconds: float) -> tuple[float, dict[str, float]]:
    """The milliseconds of a step alone, and under each kind of load its time over its fair share.

    These are means, since a median would hide stalls. The fair share is the time that a step would
    take if all busy threads of all processes got the same part of the cores.
    """
    cores = machine.threads()

    def mean(worker: Worker) -> float:
        return statistics.mean(worker.sample(seconds))

    def start(threads: int) -> closing[Worker]:
        return closing(Worker(sys.executable, "workloads.oarlock_side", name=name, threads=threads))

    times = {}
    with start(cores) as worker:
        alone = mean(worker)
        for factor in (2, 64):
            with start(factor * cores) as oversubscribed:
                times[f"{factor} threads a core"] = mean(oversubscribed)
        for title, busy in (("One core busy", 1), ("All cores busy", cores)):
            with ExitStack() as stack:
                for _ in range(busy):
                    stack.enter_context(_neighbour())
                times[title] = mean(worker) * cores / (cores + busy)
        with _neighbour(name):
            times["Beside a second trainer"] = mean(worker) / 2
        alone = min(alone, mean(worker))
    return alone, {title: ms / alone for title, ms in times.items()}


def _tasks() -> set[Path]:
    return set(Path("/proc/self/task").iterdir())


def _wait_until(done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 10
    while not done() and time.monotonic() < deadline:
        time.sleep(0.05)


def idle_workers(threads: int, seconds: float) -> tuple[int, int, int]:
    """Counts the pool's workers after a step, and their CPU nanoseconds and wake-ups when idle."""
    model = small_models.plain(256)
    executor = static.Executor(num_threads=threads)
    model.train(executor, model.batch(1, 1024))
    workers = [task for task in _tasks() if (task / "comm").read_text() == "oarlock\n"]

    def used() -> tuple[int, int]:
        rows = [(task / "schedstat").read_text().split() for task in workers]
        return sum(int(row[0]) for row in rows), sum(int(row[2]) for row in rows)

    def asleep() -> bool:
        return all("\nState:\tS" in (task / "status").read_text() for task in workers)

    time.sleep(0.05)
    _wait_until(asleep)
    before = used()
    time.sleep(seconds)
    after = used()
    return len(workers), after[0] - before[0], after[1] - before[1]
