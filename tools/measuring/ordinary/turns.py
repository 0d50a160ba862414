"""Times a list of cases in Oarlock and in PyTorch, and sums up the ratios.

`python -m measuring.ordinary.turns MODULE FUNCTION SECONDS KEY...` is one side's turn. It makes a
step from each key, and prints a line of JSON with its time and the sizes of its first results.
"""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from measuring.common import environment, timing
from measuring.common.table import Cell, Column, Table, columns, number
from measuring.common.worker import WorkerError

# Results are compared by their mean magnitudes.
TOLERANCE = 2e-3


class Outcome(NamedTuple):
    oarlock_ms: float
    torch_ms: float
    agrees: bool

    @property
    def ratio(self) -> float:
        return self.torch_ms / self.oarlock_ms


def _turn(python: str, module: str, side: str, seconds: float, keys: list[int]) -> list[Any]:
    command = [python, "-m", __name__, module, f"{side}_step", str(seconds), *map(str, keys)]
    variables = os.environ | {"PYTHONPATH": environment.python_path()}
    done = subprocess.run(command, capture_output=True, text=True, env=variables)
    if done.returncode != 0:
        raise WorkerError(done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}")
    return [json.loads(line) for line in done.stdout.splitlines()]


def compare(module: str, names: Mapping[int, str], args: argparse.Namespace) -> dict[int, Outcome]:
    """Each side's time is the lowest of its rounds' medians. A case that fails is left out."""
    keys, turns = list(names), dict[str, list[Any]](oarlock=[], torch=[])
    for _ in range(args.rounds):
        for side, python in (("oarlock", sys.executable), ("torch", args.peers_python)):
            turns[side].append(_turn(python, module, side, args.seconds / args.rounds, keys))
    outcomes = {}
    for place, key in enumerate(keys):
        ours, theirs = ([turn[place] for turn in turns[side]] for side in turns)
        if error := ours[0].get("error") or theirs[0].get("error"):
            environment.note(f"{names[key]} failed: {error}")
            continue
        # Only one side may give the gradient of a step function, which is zero.
        pairs = zip(ours[0]["sizes"], theirs[0]["sizes"], strict=False)
        agrees = all(abs(a - b) <= TOLERANCE * abs(b) + 1e-6 for a, b in pairs)
        outcomes[key] = Outcome(min(t["ms"] for t in ours), min(t["ms"] for t in theirs), agrees)
    return outcomes


def slowest_first(name: str, outcomes: Mapping[str, Outcome], notes: str) -> Table:
    header = [Column("Case"), *columns("Oarlock ms", "PyTorch ms"), Column("Ratio", "x")]
    rows: list[list[Cell]] = [
        [case, each.oarlock_ms, each.torch_ms, each.ratio]
        for case, each in sorted(outcomes.items(), key=lambda item: item[1].ratio)
    ]
    return Table(name, header, rows, notes)


def summary(outcomes: Mapping[Any, Outcome], args: argparse.Namespace) -> str:
    mean = statistics.geometric_mean(each.ratio for each in outcomes.values())
    version = environment.installed_version(args.peers_python, "torch")
    return (
        f"PyTorch {version}. A ratio is PyTorch's time over Oarlock's, and the geometric mean of "
        f"all {len(outcomes)} is {number(mean)}x."
    )


def _results(module: str, function: str, seconds: str, *keys: str) -> Iterator[dict[str, Any]]:
    make_step = getattr(importlib.import_module(module), function)
    for key in keys:
        try:
            step = make_step(int(key))
            sizes = [float(np.abs(np.asarray(x, "float64")).mean()) for x in step()]
            yield {"sizes": sizes, "ms": statistics.median(timing.sample(step, float(seconds)))}
        except Exception as error:
            yield {"error": f"{function}: {error!r:.300}"}


if __name__ == "__main__":
    for result in _results(*sys.argv[1:]):
        print(json.dumps(result))
