"""Estimates from the plans' costs how each workload would use many threads. It times nothing.

Each workload is planned for that many threads, and one step runs under the profiler, which counts
the tasks that each instruction makes. An instruction can use the least of its width, its tasks and
its share of the threads. Serial is the share of the estimated time on one thread that is in
instructions which use one thread. The bound is the speed-up if each used its threads perfectly, one
after another, and paid 2 microseconds to start them. It leaves out memory, caches and all work
outside the plan.
"""

import argparse
from collections.abc import Iterator
from typing import NamedTuple

from measuring.common import environment, timing
from measuring.common.table import Cell, Table, columns
from measuring.workloads import oarlock_side
from measuring.workloads.definitions import WORKLOADS
from oarlock import profiler

_START_NANOSECONDS = 2000


class Work(NamedTuple):
    """What one instruction does in a step."""

    kernel: str
    nanoseconds: float
    threads: int
    starts: int  # How often it starts threads of its own.


def work_of(name: str, threads: int) -> list[Work]:
    step = oarlock_side.make_step(name, threads)
    step()
    with profiler.Profiler() as profile:
        step()
    rows = {row.position: row for row in profile.rows if row.calls}
    nested = {position.rpartition(".")[0] for position in rows}
    works = []
    for position, row in rows.items():
        if position in nested:
            continue
        shares = 1
        while position := position.rpartition(".")[0]:
            shares *= rows[position].instruction.row_shares if position in rows else 1
        own = max(min(row.tasks, -(-row.instruction.width // shares), threads // shares), 1)
        nanoseconds = row.instruction.nanoseconds * row.calls
        works.append(Work(row.instruction.kernel, nanoseconds, shares * own, row.calls * (own > 1)))
    return works


def serial_share(works: list[Work]) -> float:
    return sum(w.nanoseconds for w in works if w.threads == 1) / sum(w.nanoseconds for w in works)


def speedup_bound(works: list[Work]) -> float:
    together = sum(w.nanoseconds / w.threads + _START_NANOSECONDS * w.starts for w in works)
    return sum(w.nanoseconds for w in works) / together


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), metavar="NAME")
    add("--threads", nargs="+", type=timing.count, default=[16, 64], help="default: 16 64")
    environment.add_arguments(parser)


def run(args: argparse.Namespace) -> Iterator[Table]:
    header = columns("Workload")
    for threads in args.threads:
        header += columns(f"Serial on {threads}", unit="%", spec=".1f")
        header += columns(f"Bound on {threads}", unit="x", spec=".1f")
    rows: list[list[Cell]] = []
    for name in args.workloads:
        rows.append([f"`{name}`"])
        for threads in args.threads:
            works = work_of(name, threads)
            rows[-1] += [100 * serial_share(works), speedup_bound(works)]
    yield Table("many-cores", header, rows)
