"""What recomputation saves and costs: the measurements of tools/measure_memory.py.

A planned peak is `explain(...).peak_bytes` on a new executor, and the time to plan is that call's.
Each side then runs in two processes of its own. The first measures its resident peak: the rise of
VmHWM over one step, from a state in which weights, optimizer state and compiled code exist and no
step's memory is held. `workloads.resident` has the details. The second has the allocator's default
settings, and is timed in turns with the workload's other sides.
"""

import argparse
import json
import math
import sys
import time
from contextlib import ExitStack, closing
from dataclasses import asdict
from typing import Any, NamedTuple

from oarlock import static
from workloads import environment, machine, oarlock_side, resident, timing
from workloads.comparison import installed_versions, note
from workloads.definitions import MEMORY_WORKLOADS
from workloads.memory_report import PEERS, TARGETS, Plan, Run, judge, render
from workloads.worker import Worker, WorkerError


class Side(NamedTuple):
    python: str
    package: str
    options: dict[str, Any]  # Of its `make_step`.

    def start(self, name: str, variables: dict[str, str] | None = None) -> Worker:
        return Worker(self.python, f"{self.package}_side", variables, name=name, **self.options)


def plan(training: oarlock_side.Training, scope: static.Scope, strategy: dict[str, Any]) -> Plan:
    """Raises ValueError if the strategy has a budget that cannot be met."""
    executor, program = static.Executor(), training.compiled(strategy)
    start = time.perf_counter()
    explanation = executor.explain(program, training.feed, [training.loss], scope=scope)
    planning_ms = 1e3 * (time.perf_counter() - start)
    return Plan(explanation.peak_bytes, explanation.lower_bound_bytes, planning_ms)


def run(name: str, sides: dict[str, Side], args: argparse.Namespace) -> dict[str, Run]:
    """A peer that cannot take its first steps is left out."""
    peaks, workers = {}, {}
    with ExitStack() as stack:
        for key, side in sides.items():
            try:
                with closing(side.start(name, resident.ENVIRONMENT)) as worker:
                    peaks[key] = worker.resident_peak()
                workers[key] = stack.enter_context(closing(side.start(name)))
            except WorkerError as error:
                if side.package == "oarlock":
                    raise
                note(f"{name}: {key} failed, and is left out: {error}")
        samplers = {key: worker.sample for key, worker in workers.items()}
        medians = timing.interleave(samplers, args.seconds, args.rounds)
    return {key: Run(workers[key].first_loss, peaks[key], ms) for key, ms in medians.items()}


def measure(name: str, peers: list[str], args: argparse.Namespace) -> dict[str, Any]:
    targets = [target for target in TARGETS if target.workload == name]
    training, scope = oarlock_side.build(name), static.Scope()
    static.Executor().run(training.startup, scope=scope)
    plans, refusals = {"baseline": plan(training, scope, {})}, {}
    sides = {"baseline": Side(sys.executable, "oarlock", {})}
    for target in targets:
        strategy = target.strategy(plans["baseline"].peak_bytes)
        try:
            plans[target.setting] = plan(training, scope, strategy)
        except ValueError as error:
            refusals[target.setting] = str(error)
        else:
            sides[target.setting] = Side(sys.executable, "oarlock", {"strategy": strategy})
    for peer in peers:
        sides[peer] = Side(args.peers_python, peer, {})
        sides[f"{peer}-checkpointed"] = Side(args.peers_python, peer, {"checkpointed": True})

    runs = run(name, sides, args)
    loss, tolerance = runs["baseline"].first_loss, MEMORY_WORKLOADS[name]().tolerance
    return {
        "plans": {key: asdict(value) for key, value in plans.items()},
        "refusals": refusals,
        "runs": {key: asdict(value) for key, value in runs.items()},
        "rows": [judge(target, plans, runs) for target in targets],
        "losses_agree": all(
            math.isclose(side.first_loss, loss, rel_tol=tolerance) for side in runs.values()
        ),
    }


def parse_arguments() -> argparse.Namespace:
    names = list(MEMORY_WORKLOADS)
    parser = argparse.ArgumentParser(
        description="Measures the memory that recomputation saves and the time that it costs,\n"
        "beside checkpointing in each installed peer.",
        epilog="workloads:\n" + "\n".join(f"  {k:10} {MEMORY_WORKLOADS[k].__doc__}" for k in names),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--workloads", nargs="+", choices=names, default=names, metavar="NAME")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="default: all")
    add("--json", action="store_true", help="print every figure as JSON")
    timing.add_arguments(parser, seconds=5)
    environment.add_arguments(parser)
    return parser.parse_args()


def main() -> None:
    """Exits with status 1, after the report, if the sides of a workload differ in their loss."""
    args = parse_arguments()
    versions = installed_versions(args.peers, args.peers_python)
    peers = [peer for peer in PEERS if peer in versions]
    results = {}
    for name in dict.fromkeys(args.workloads):
        note(f"{name}: {MEMORY_WORKLOADS[name].__doc__}")
        try:
            results[name] = measure(name, peers, args)
        except WorkerError as error:
            sys.exit(f"{name} failed: {error}")

    report = {"machine": machine.describe(), "versions": versions, "workloads": results}
    print(json.dumps(report, indent=2) if args.json else render(report))
    differing = [name for name, result in results.items() if not result["losses_agree"]]
    for name in differing:
        runs = results[name]["runs"]
        losses = ", ".join(f"{key} {side['first_loss']:.8g}" for key, side in runs.items())
        note(f"{name}: the first losses differ, so the sides are not the same model: {losses}")
    sys.exit(1 if differing else 0)
