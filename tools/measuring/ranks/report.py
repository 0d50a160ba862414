"""Times two ranks of one thread against one: on this machine, and across rate-limited links.

The links are between network namespaces, which takes root. Times are median milliseconds.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import nullcontext

from measuring.common import environment, timing
from measuring.common.table import Cell, Column, Table, columns
from measuring.ranks.network import two_machines
from measuring.workloads.definitions import WORKLOADS

LOCAL = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "2"]

# The column of each time that rank.py reports.
TITLES = {
    "alone": "One rank alone",
    "synchronised": "Two in step",
    "together": "Two together",
    "exchange": "Exchange alone",
    "latency": "Of one number",
}


def measure(megabits: int | None, args: argparse.Namespace) -> dict[str, float]:
    script = [sys.executable, "-m", "measuring.ranks.rank", args.workload]
    with nullcontext(LOCAL) if megabits is None else two_machines(megabits) as mpirun:
        command = [*mpirun, *script, str(args.seconds), str(args.rounds)]
        output = subprocess.check_output(command, cwd=environment.TOOLS, text=True)
    times: dict[str, float] = json.loads(output.splitlines()[-1])
    return times


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--workload", choices=WORKLOADS, default="gpt")
    add("--megabits", nargs="*", type=timing.count, default=[1000, 200], help="default: 1000 200")
    timing.add_arguments(parser, seconds=8)


def run(args: argparse.Namespace) -> Iterator[Table]:
    rows: list[list[Cell]] = []
    for megabits in [None, *args.megabits]:
        try:
            times = measure(megabits, args)
        except (OSError, subprocess.CalledProcessError) as error:
            sys.exit(f"{error}\nIt needs Open MPI; links also need root and iproute2.")
        hidden = 1 - (times["together"] - times["synchronised"]) / times["exchange"]
        rows.append(
            [
                "shared memory" if megabits is None else f"{megabits:,} Mbit/s",
                *(times[mode] for mode in TITLES),
                None if megabits is None else 100 * hidden,
                2 * times["alone"] / times["together"],
            ]
        )
    header = [
        *columns("Link", *TITLES.values()),
        Column("Hidden", "%", ".0f"),
        Column("Throughput", "x"),
    ]
    yield Table("ranks", header, rows, f"The gradients have {times['bytes'] / 1e6:.2f} MB.")
