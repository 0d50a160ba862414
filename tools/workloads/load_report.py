"""The command line and the tables of tools/measure_load.py."""

import argparse
import functools
import statistics
import sys

from workloads import crowding, endurance, growth, machine, starvation, timing
from workloads.definitions import WORKLOADS
from workloads.forks import Child
from workloads.table import markdown, number
from workloads.worker import WorkerError


def _megabytes(size: float) -> str:
    return f"{size / 1e6:,.2f} MB"


def memory(args: argparse.Namespace) -> str:
    shapes = args.runs // 10
    title = f"Memory in {args.runs:,} runs of {shapes:,} shapes"
    rows = [[title, "After a fifth", "After half", "At the end"]]
    for name, sizes in (
        ("Training steps", endurance.training_sizes),
        ("Predictions", endurance.prediction_sizes),
    ):
        work = functools.partial(sizes, max(args.runs, 5), shapes)
        measured = Child(work, limit_seconds=60 + args.runs // 20).result()
        rows += [[f"{name}, {kind}", *map(_megabytes, each)] for kind, each in measured.items()]
    return markdown(rows)


def kills(args: argparse.Namespace) -> str:
    header = ["Kills during a save", "With the new file unfinished", "Checkpoints lost"]
    return markdown([header, [str(count) for count in endurance.kill_saves(args.kills)]])


def starving(args: argparse.Namespace) -> str:
    rows = [["Out of memory in", "MemoryError, then works", "Had enough", "Anything else"]]
    for name in starvation.TRIALS:
        outcomes = starvation.starve(name, args.points)
        good = [str(outcomes.pop(end, 0)) for end in (starvation.REFUSED, starvation.DONE)]
        bad = "; ".join(f"{count} x {end}" for end, count in outcomes.items())
        rows.append([name.replace("_", " "), *good, bad or "0"])
    return markdown(rows)


def crowds(args: argparse.Namespace) -> str:
    rows = []
    for name in args.workloads:
        alone, ratios = zip(
            *(crowding.shares(name, args.seconds) for _ in range(args.rounds)), strict=True
        )
        middle = [statistics.median(each[crowd] for each in ratios) for crowd in ratios[0]]
        rows.append([name, number(statistics.median(alone), " ms"), *(f"{x:.2f}x" for x in middle)])
    return markdown([["A step, over its fair share", "Alone", *ratios[0]], *rows])


def idle(_: argparse.Namespace) -> str:
    workers, nanoseconds, wakings = crowding.idle_workers(8, seconds=2)
    header = ["Idle workers", "CPU time in 2 s", "Wake-ups"]
    return markdown([header, [str(workers), f"{nanoseconds:,} ns", str(wakings)]])


def growing(args: argparse.Namespace) -> str:
    rows = [[f"At {growth.FACTOR} times the", "Building", "Compiling", "A step", "Peak memory"]]
    for way in args.ways:
        small, large = (growth.costs(way, n, args.rounds) for n in (1, growth.FACTOR))
        rows.append([way, *(f"{b / a:.1f}x" for a, b in zip(small, large, strict=True))])
    return markdown(rows)


MEASUREMENTS = {f.__name__: f for f in (memory, kills, starving, crowds, idle, growing)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Measures long runs, kills, a lack of memory, crowded cores and growth."
    )
    add = parser.add_argument
    add("--only", nargs="+", choices=MEASUREMENTS, default=list(MEASUREMENTS))
    add("--runs", type=timing.count, default=100_000, help="for memory; default: 100000")
    add("--kills", type=timing.count, default=200, help="default: 200")
    add("--points", type=timing.count, default=100, help="the caps on each call; default: 100")
    add("--workloads", nargs="+", choices=WORKLOADS, default=["mlp", "lstm", "cell", "tinyrnn"])
    add("--ways", nargs="+", choices=growth.WAYS, default=list(growth.WAYS), help="of growing")
    add("--seconds", type=timing.duration, default=0.5, help="for each try; default: 0.5")
    add("--rounds", type=timing.count, default=3, help="the tries of each timing; default: 3")
    args = parser.parse_args()
    print(f"On {machine.describe()}.", flush=True)
    for name in args.only:
        try:
            print(f"\n{MEASUREMENTS[name](args)}", flush=True)
        except (WorkerError, ChildProcessError) as error:
            sys.exit(f"{name} failed: {error}")
