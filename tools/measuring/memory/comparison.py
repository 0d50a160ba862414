"""Measures the memory that recomputation saves and the time that it costs, beside checkpointing
in each installed peer.

Sizes are MiB, without weights, optimizer state and inputs. A planned peak is
`explain(...).peak_bytes` on a new executor, and the planning time is that call's. Each side then
runs in two processes of its own. The first measures the peak resident memory of one step, as
tools/measuring/common/resident.py describes. The second has the allocator's default settings, and
is timed in turns with the other sides. It fails, after the tables, if the sides of a workload
differ in their first loss.
"""

import argparse
import json
import math
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict
from typing import Any, NamedTuple

from measuring.common import environment, machine, resident, timing
from measuring.common.environment import note
from measuring.common.table import Table
from measuring.common.worker import Worker, WorkerError
from measuring.memory.report import PEERS, TARGETS, Plan, Run, judge, shortfalls, tabulate
from measuring.peers.comparison import installed_versions, side_module
from measuring.workloads import oarlock_side
from measuring.workloads.definitions import MEMORY_WORKLOADS, describe
from oarlock import static


class Side(NamedTuple):
    python: str
    package: str
    options: dict[str, Any]  # The arguments of its `make_step`.

    def start(self, name: str, variables: dict[str, str] | None = None) -> Worker:
        return Worker(self.python, side_module(self.package), variables, name=name, **self.options)


def plan(training: oarlock_side.Training, scope: static.Scope, strategy: dict[str, Any]) -> Plan:
    """Raises ValueError if the strategy has a budget that cannot be met."""
    executor, program = static.Executor(), training.compiled(strategy)
    start = time.perf_counter()
    explanation = executor.explain(program, training.feed, [training.loss], scope=scope)
    planning_ms = 1e3 * (time.perf_counter() - start)
    return Plan(explanation.peak_bytes, explanation.lower_bound_bytes, planning_ms)


def run_sides(name: str, sides: dict[str, Side], args: argparse.Namespace) -> dict[str, Run]:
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

    runs = run_sides(name, sides, args)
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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    names = list(MEMORY_WORKLOADS)
    parser.epilog = describe(names)
    add = parser.add_argument
    add("--workloads", nargs="+", choices=names, default=names, metavar="NAME")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="default: all")
    add("--json", action="store_true", help="print every figure as JSON")
    timing.add_arguments(parser, seconds=5)
    environment.add_arguments(parser)


def run(args: argparse.Namespace) -> Iterator[Table]:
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
    if args.json:
        print(json.dumps(report, indent=2))
    yield from tabulate(report)
    for line in shortfalls(results):
        note(line)
    differing = [name for name, result in results.items() if not result["losses_agree"]]
    for name in differing:
        runs = results[name]["runs"]
        losses = ", ".join(f"{key} {side['first_loss']:.8g}" for key, side in runs.items())
        note(f"{name}: the first losses differ, so the sides are not the same model: {losses}")
    if differing:
        sys.exit(1)
