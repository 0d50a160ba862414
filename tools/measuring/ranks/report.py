"""Times two ranks of one thread against one: on this machine, and across rate-limited links.

The links are between network namespaces, which takes root.
"""

import argparse
import json
import subprocess
import sys
from contextlib import nullcontext

from workloads import environment, machine, timing
from workloads.definitions import WORKLOADS
from workloads.network import two_machines
from workloads.table import markdown, number

LOCAL = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "2"]


def measure(megabits: int | None, args: argparse.Namespace) -> dict[str, float]:
    script = [sys.executable, "-m", "workloads.ranks_side", args.workload]
    with nullcontext(LOCAL) if megabits is None else two_machines(megabits) as mpirun:
        command = [*mpirun, *script, str(args.seconds), str(args.rounds)]
        output = subprocess.check_output(command, cwd=environment.TOOLS, text=True)
    times: dict[str, float] = json.loads(output.splitlines()[-1])
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--workload", choices=WORKLOADS, default="gpt")
    add("--megabits", nargs="*", type=timing.count, default=[1000, 200], help="default: 1000 200")
    timing.add_arguments(parser, seconds=8)
    args = parser.parse_args()
    ways = ["alone", "in step", "together", "exchange", "latency"]
    rows = [["Link", *map(str.capitalize, ways), "Hidden", "Throughput"]]
    for megabits in [None, *args.megabits]:
        try:
            times = measure(megabits, args)
        except (OSError, subprocess.CalledProcessError) as error:
            sys.exit(f"{error}\nIt needs Open MPI; links also need root and iproute2.")
        hidden = 1 - (times["together"] - times["in step"]) / times["exchange"]
        rows.append(
            [
                "shared memory" if megabits is None else f"{megabits:,} Mbit/s",
                *(number(times[way]) for way in ways),
                "" if megabits is None else f"{hidden:.0%}",
                number(2 * times["alone"] / times["together"], "x"),
            ]
        )
    print(markdown(rows))
    print(f"\nMedian milliseconds, with {times['bytes'] / 1e6:.2f} MB of gradients.")
    print(f"{machine.describe()}.")
