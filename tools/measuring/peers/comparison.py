"""Times whole training steps in Oarlock and in each installed peer, in turns.

Each side runs in a process of its own. Times are median milliseconds, and a ratio above 1 means
that Oarlock is faster. It fails, after the table, if the sides of a workload differ in their first
loss.
"""

import argparse
import json
import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from typing import Any

import oarlock
from measuring.common import environment, machine, timing
from measuring.common.environment import note
from measuring.common.table import Cell, Column, Table
from measuring.common.worker import Worker, WorkerError
from measuring.workloads.definitions import WORKLOADS, Workload, describe


@dataclass(frozen=True)
class Side:
    title: str
    package: str
    options: dict[str, Any] = field(default_factory=dict)


OURS = {
    "oarlock": Side("Oarlock", "oarlock"),
    "oarlock-1": Side("Oarlock, 1 thread", "oarlock", {"threads": 1}),
}
PEERS = {
    "torch": Side("PyTorch eager", "torch"),
    "torch-compile": Side("torch.compile", "torch", {"compiled": True}),
    "jax": Side("JAX", "jax"),
    "paddle": Side("Paddle", "paddle"),
}
SIDES = OURS | PEERS
DISTRIBUTIONS = {"paddle": "paddlepaddle"}

# torch.compile unrolls a loop written in Python, and then takes minutes to hours.
COMPILED = ("mlp", "lstm", "cnn", "gpt", "resnet18")


@dataclass(frozen=True)
class Measurement:
    first_loss: float
    first_ms: float
    median_ms: float


def side_module(package: str) -> str:
    """The module that has the workloads in this framework."""
    return "workloads.oarlock_side" if package == "oarlock" else f"peers.{package}_side"


def measure(name: str, peers: list[str], args: argparse.Namespace) -> dict[str, Measurement]:
    """Returns the measurement of each side. A peer that cannot take its first step is left out."""
    with ExitStack() as stack:
        workers = {}
        for key in (*OURS, *peers):
            side = SIDES[key]
            python = sys.executable if key in OURS else args.peers_python
            try:
                workers[key] = Worker(python, side_module(side.package), name=name, **side.options)
            except WorkerError as error:
                if key in OURS:
                    raise
                note(f"{name}: {side.title} failed, and is left out: {error}")
            else:
                stack.callback(workers[key].close)
        samplers = {key: worker.sample for key, worker in workers.items()}
        medians = timing.interleave(samplers, args.seconds, args.rounds)
    return {
        key: Measurement(worker.first_loss, worker.first_ms, medians[key])
        for key, worker in workers.items()
    }


def summarize(
    sides: dict[str, Measurement], workload: Workload, peak_gflops: float
) -> dict[str, Any]:
    """Each speed-up is the other's time over Oarlock's, or None if there is no other."""
    ours = sides["oarlock"]
    speedups = {key: side.median_ms / ours.median_ms for key, side in sides.items()}
    gflops = workload.flops / ours.median_ms / 1e6
    return {
        "sides": {key: asdict(side) for key, side in sides.items()},
        "speedup_over_torch": speedups.get("torch"),
        "speedup_over_fastest": min((speedups[key] for key in sides if key in PEERS), default=None),
        "speedup_over_one_thread": speedups["oarlock-1"],
        "percent_of_peak": 100 * gflops / peak_gflops if gflops else None,
        "first_step_extra_ms": ours.first_ms - ours.median_ms,
        "losses_agree": all(
            math.isclose(side.first_loss, ours.first_loss, rel_tol=workload.tolerance)
            for side in sides.values()
        ),
    }


def list_versions(versions: dict[str, str]) -> str:
    names = {"oarlock": "Oarlock", "torch": "PyTorch", "jax": "JAX", "paddle": "Paddle"}
    return ", ".join(f"{names[package]} {version}" for package, version in versions.items()) + "."


def tabulate(report: dict[str, Any]) -> Table:
    results = report["workloads"]
    ran = {key for result in results.values() for key in result["sides"]}
    peers = [key for key in PEERS if key in ran]
    fastest = PEERS[peers[0]].title if len(peers) == 1 else "fastest"
    figures = {
        "speedup_over_torch": Column("vs eager", "x"),
        "speedup_over_fastest": Column(f"vs {fastest}", "x"),
        "percent_of_peak": Column("Of peak", "%"),
        "first_step_extra_ms": Column("First step adds", " ms"),
        "speedup_over_one_thread": Column("vs 1 thread", "x"),
    }
    if "torch" not in peers or len(peers) == 1:
        del figures["speedup_over_torch"]
    shown = ["oarlock", *peers]
    rows: list[list[Cell]] = []
    for name, result in results.items():
        times = [result["sides"].get(key, {}).get("median_ms") for key in shown]
        rows.append([name, *times, *(result[key] for key in figures)])
    header = [Column("Workload"), *(Column(SIDES[key].title) for key in shown), *figures.values()]
    peak = f"The measured FMA peak was {report['peak_gflops']:.0f} GFLOP/s."
    return Table("training", header, rows, f"{list_versions(report['versions'])} {peak}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = describe(WORKLOADS)
    add = parser.add_argument
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), metavar="NAME")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="default: all")
    add("--compile-all", action="store_true", help="run torch.compile on the long loops too")
    add("--json", action="store_true", help="print every figure as JSON")
    timing.add_arguments(parser, seconds=3)
    environment.add_arguments(parser)


def installed_versions(peers: list[str], python: str) -> dict[str, str]:
    """The version of Oarlock and of each peer that is installed, by package."""
    versions = {"oarlock": oarlock.__version__}
    for package in dict.fromkeys(PEERS[key].package for key in peers):
        if version := environment.installed_version(python, DISTRIBUTIONS.get(package, package)):
            versions[package] = version
        else:
            note(f"{package} is not installed, and is left out; see tools/setup_peers.")
    return versions


def run(args: argparse.Namespace) -> Iterator[Table]:
    versions = installed_versions(args.peers, args.peers_python)
    peers = [key for key, side in PEERS.items() if key in args.peers and side.package in versions]
    peak = machine.peak_gflops()
    measured = {}
    for name in dict.fromkeys(args.workloads):
        note(f"{name}: {WORKLOADS[name].__doc__}")
        compiles = args.compile_all or name in COMPILED
        try:
            measured[name] = measure(
                name, [key for key in peers if compiles or key != "torch-compile"], args
            )
        except WorkerError as error:
            sys.exit(f"{name} failed: {error}")
    peak = max(peak, machine.peak_gflops())

    results = {name: summarize(sides, WORKLOADS[name](), peak) for name, sides in measured.items()}
    report = {
        "machine": machine.describe(),
        "peak_gflops": peak,
        "versions": versions,
        "workloads": results,
    }
    if args.json:
        print(json.dumps(report, indent=2))
    yield tabulate(report)
    differing = [name for name, result in results.items() if not result["losses_agree"]]
    for name in differing:
        losses = ", ".join(f"{key} {side.first_loss:.8g}" for key, side in measured[name].items())
        note(f"{name}: the first losses differ, so the sides are not the same model: {losses}")
    if differing:
        sys.exit(1)
