"""Comparing Oarlock with its peers: the command line and the report of tools/compare_peers.py."""

import argparse
import json
import math
import sys
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from typing import Any

import oarlock
from workloads import environment, machine, timing
from workloads.definitions import WORKLOADS, Workload
from workloads.table import markdown, number
from workloads.worker import Worker, WorkerError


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


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def measure(name: str, peers: list[str], args: argparse.Namespace) -> dict[str, Measurement]:
    """By side. A peer that cannot take its first step is left out."""
    with ExitStack() as stack:
        workers = {}
        for key in (*OURS, *peers):
            side = SIDES[key]
            python = sys.executable if key in OURS else args.peers_python
            try:
                workers[key] = Worker(python, f"{side.package}_side", name=name, **side.options)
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


def render(report: dict[str, Any]) -> str:
    results = report["workloads"]
    ran = {key for result in results.values() for key in result["sides"]}
    shown = [key for key in ("oarlock", *PEERS) if key in ran]
    columns = {
        "speedup_over_torch": ("vs eager", "x"),
        "speedup_over_fastest": ("vs fastest", "x"),
        "percent_of_peak": ("Of peak", "%"),
        "first_step_extra_ms": ("First step adds", " ms"),
        "speedup_over_one_thread": ("vs 1 thread", "x"),
    }
    rows = [["Workload", *(SIDES[key].title for key in shown), *(t for t, _ in columns.values())]]
    for name, result in results.items():
        times = [number(result["sides"].get(key, {}).get("median_ms")) for key in shown]
        rows.append([name, *times, *(number(result[k], unit) for k, (_, unit) in columns.items())])
    versions = ", ".join(f"{package} {v}" for package, v in report["versions"].items())
    return (
        f"{markdown(rows)}\n\n"
        "Median milliseconds per training step. A ratio above 1 means that Oarlock is faster.\n"
        f"{report['machine']}; measured FMA peak {report['peak_gflops']:.0f} GFLOP/s.\n"
        f"{versions}."
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Times whole training steps in Oarlock and in each installed peer, in turns.",
        epilog="workloads:\n" + "\n".join(f"  {k:10} {f.__doc__}" for k, f in WORKLOADS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), metavar="NAME")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="default: all")
    add("--compile-all", action="store_true", help="run torch.compile on the long loops too")
    add("--json", action="store_true", help="print every figure as JSON")
    timing.add_arguments(parser, seconds=3)
    environment.add_arguments(parser)
    return parser.parse_args()


def installed_versions(peers: list[str], python: str) -> dict[str, str]:
    """By package, with Oarlock's."""
    versions = {"oarlock": oarlock.__version__}
    for package in dict.fromkeys(PEERS[key].package for key in peers):
        if version := environment.installed_version(python, DISTRIBUTIONS.get(package, package)):
            versions[package] = version
        else:
            note(f"{package} is not installed, and is left out; see tools/setup_peers.")
    return versions


def main() -> None:
    """Exits with status 1, after the report, if the sides of a workload differ in their loss."""
    args = parse_arguments()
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
    print(json.dumps(report, indent=2) if args.json else render(report))
    differing = [name for name, result in results.items() if not result["losses_agree"]]
    for name in differing:
        losses = ", ".join(f"{key} {side.first_loss:.8g}" for key, side in measured[name].items())
        note(f"{name}: the first losses differ, so the sides are not the same model: {losses}")
    sys.exit(1 if differing else 0)
