"""Measures how Oarlock behaves under load. It needs Linux and glibc.

long-runs      the memory of a process over many runs and shapes
kills          whether a checkpoint survives SIGKILL during a save
out-of-memory  how calls end under many limits on the address space
contention     a step's time over its fair share, on cores that are busy
idle           the CPU time of workers that have nothing to do
scaling        each cost at ten times the size, over that at the first
"""

import argparse
import functools
import statistics
from collections.abc import Iterator

from measuring.common import timing
from measuring.common.table import Cell, Column, Table, columns
from measuring.load import contention, endurance, out_of_memory, scaling
from measuring.load.child_process import Child
from measuring.workloads.definitions import WORKLOADS


def _long_runs(args: argparse.Namespace) -> Table:
    shapes = args.runs // 10
    rows: list[list[Cell]] = []
    for name, sizes in (
        ("Training steps", endurance.training_sizes),
        ("Predictions", endurance.prediction_sizes),
    ):
        work = functools.partial(sizes, max(args.runs, 5), shapes)
        measured = Child(work, limit_seconds=60 + args.runs // 20).result()
        rows += [[f"{name}, {kind}", *(n / 1e6 for n in each)] for kind, each in measured.items()]
    moments = columns("After a fifth", "After half", "At the end", unit=" MB", spec=",.2f")
    notes = f"There were {args.runs:,} runs of {shapes:,} shapes."
    return Table("long-runs", [Column("Memory"), *moments], rows, notes)


def _kills(args: argparse.Namespace) -> Table:
    header = columns("Kills during a save", "With the new file unfinished", "Checkpoints lost")
    return Table("kills", header, [endurance.kill_saves(args.kills)])


def _out_of_memory(args: argparse.Namespace) -> Table:
    rows: list[list[Cell]] = []
    for name in out_of_memory.TRIALS:
        outcomes = out_of_memory.outcomes_under_limits(name, args.points)
        good = [outcomes.pop(each, 0) for each in (out_of_memory.REFUSED, out_of_memory.DONE)]
        bad = "; ".join(f"{count} x {outcome}" for outcome, count in outcomes.items())
        rows.append([name, *good, bad or 0])
    header = columns("Out of memory in", "`MemoryError`, then works", "Had enough", "Anything else")
    return Table("out-of-memory", header, rows)


def _contention(args: argparse.Namespace) -> Table:
    rows: list[list[Cell]] = []
    for name in args.workloads:
        tries = [contention.slowdowns(name, args.seconds) for _ in range(args.rounds)]
        alone, ratios = zip(*tries, strict=True)
        medians = [statistics.median(each[load] for each in ratios) for load in ratios[0]]
        rows.append([name, statistics.median(alone), *medians])
    loads = columns(*ratios[0], unit="x", spec=".2f")
    return Table("contention", [Column("Workload"), Column("Alone", " ms"), *loads], rows)


def _idle(_: argparse.Namespace) -> Table:
    header = [Column("Idle workers"), Column("CPU time in 2 s", " ns"), Column("Wake-ups")]
    return Table("idle", header, [contention.idle_workers(8, seconds=2)])


def _scaling(args: argparse.Namespace) -> Table:
    rows: list[list[Cell]] = []
    for name in args.dimensions:
        small, large = (scaling.costs(name, scale, args.rounds) for scale in (1, scaling.FACTOR))
        title, start, _ = scaling.DIMENSIONS[name]
        rows.append([title, start, *(b / a for a, b in zip(small, large, strict=True))])
    costs = columns("Building", "Compiling", "A step", "Peak memory", unit="x", spec=".1f")
    return Table("scaling", [*columns(f"{scaling.FACTOR} times the", "From"), *costs], rows)


MEASUREMENTS = {
    "long-runs": _long_runs,
    "kills": _kills,
    "out-of-memory": _out_of_memory,
    "contention": _contention,
    "idle": _idle,
    "scaling": _scaling,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, dimensions = parser.add_argument, list(scaling.DIMENSIONS)
    add("--only", nargs="+", choices=MEASUREMENTS, default=list(MEASUREMENTS))
    add("--runs", type=timing.count, default=100_000, help="for long-runs; default: 100000")
    add("--kills", type=timing.count, default=200, help="default: 200")
    add("--points", type=timing.count, default=100, help="the limits on each call; default: 100")
    add("--workloads", nargs="+", choices=WORKLOADS, default=["mlp", "lstm", "cell", "tinyrnn"])
    add("--dimensions", nargs="+", choices=dimensions, default=dimensions, help="for scaling")
    add("--seconds", type=timing.duration, default=0.5, help="for each try; default: 0.5")
    add("--rounds", type=timing.count, default=3, help="the tries of each timing; default: 3")


def run(args: argparse.Namespace) -> Iterator[Table]:
    for name in args.only:
        table = MEASUREMENTS[name](args)
        yield table
        # The last column of these counts faults.
        if name in ("kills", "out-of-memory") and any(row[-1] for row in table.rows):
            raise ValueError(f"'{name}' found a fault")
