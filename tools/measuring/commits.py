"""Times the working tree beside an earlier commit, in turns.

The commit is built once, in build/commits. Both sides run the working tree's workloads, so the
commit must have the API that those use. Each round starts a new process for each side, since where
a process's memory lies changes its speed by several percent. The two then take short turns, and
the side that goes first alternates.

Times are median milliseconds. The ratio is the working tree's time over the commit's, as the median
of the rounds' ratios. The true ratio is between "Low" and "High" with a confidence of 95%, so a
change is within the noise if those enclose 1. More rounds narrow them.

It fails, after the table, if the two sides differ in a first loss or in a model's output.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from measuring.common import builds, environment, machine, paired, timing
from measuring.common.environment import ROOT, note
from measuring.common.table import Cell, Column, Table, columns
from measuring.common.worker import Worker, WorkerError
from measuring.serving import onnx_comparison, paddle_comparison
from measuring.workloads.definitions import ALL_WORKLOADS, WORKLOADS, describe

_MODELS = [*paddle_comparison.MODELS, *onnx_comparison.MODELS]
_TURNS = 4  # For each side in a round.
_PAUSE_SECONDS = 0.02  # In this time the other side's idle threads go to sleep.


class Task(NamedTuple):
    """What both sides run: a training step, or a request to a model."""

    title: str
    module: str
    options: dict[str, Any]  # The arguments of the module's `make_step`.
    tolerance: float  # How far the results may differ, as a share of their largest element.
    output: Path | None = None  # Where a request saves its result. That of a step is its loss.


def _training_task(name: str, threads: int) -> Task:
    options = {"name": name, "threads": threads}
    return Task(name, "workloads.oarlock_side", options, ALL_WORKLOADS[name]().tolerance)


def _serving_task(name: str, args: argparse.Namespace, scratch: Path) -> Task:
    """An ONNX model gets the smallest of the batches that `tools/measure onnx` times."""
    scratch.mkdir()
    output = scratch / "output.npy"
    options = {"threads": args.threads, "output": str(output)}
    if paddle_model := paddle_comparison.MODELS.get(name):
        module, title = "serving.paddle_model_side", paddle_model.title
        files = [str(file) for file in paddle_comparison.files_of(paddle_model, args.data, scratch)]
        options |= {"package": "oarlock", "files": files, "shape": paddle_model.shape}
    else:
        model, inputs = onnx_comparison.MODELS[name], scratch / "inputs.npz"
        module, title = "serving.onnx_model_side", model.title
        file = onnx_comparison.file_of(name, args)
        np.savez(inputs, **onnx_comparison.inputs_for(model, min(model.batches), args.data))
        options |= {"engine": "oarlock", "file": str(file), "inputs": str(inputs)}
    return Task(title, module, options, onnx_comparison.TOLERANCE, output)


def _agree(first: Any, second: Any, tolerance: float) -> bool:
    limit = tolerance * np.abs(first).max()
    return np.shape(first) == np.shape(second) and bool(np.abs(first - second).max() <= limit)


def _round(task: Task, pythons: dict[str, str], seconds: float) -> tuple[dict[str, float], bool]:
    """Gives each side's median, and whether their results agree. The first side goes first."""
    with ExitStack() as stack:
        workers, results = {}, []
        for side, python in pythons.items():
            try:
                worker = Worker(python, task.module, **task.options)
            except WorkerError as error:
                raise WorkerError(f"{task.title} failed ({side}): {error}") from None
            workers[side] = stack.enter_context(closing(worker))
            results.append(np.load(task.output) if task.output else worker.first_loss)
        order = list(workers)
        times: dict[str, list[float]] = {side: [] for side in order}
        for _ in range(_TURNS):
            for side in order:
                time.sleep(_PAUSE_SECONDS)
                times[side] += workers[side].sample(seconds / _TURNS)
            order.reverse()
    medians = {side: statistics.median(each) for side, each in times.items()}
    return medians, _agree(results[0], results[1], task.tolerance)


def _compare(
    task: Task, pythons: dict[str, str], args: argparse.Namespace
) -> tuple[list[Cell], bool]:
    """Gives the task's row, and whether the results agreed. `pythons` has the commit first."""
    sides = list(pythons.items())
    rounds = [
        _round(task, dict(sides[::-1] if index % 2 else sides), args.seconds / args.rounds)
        for index in range(args.rounds)
    ]
    before, after = ([medians[side] for medians, _ in rounds] for side in pythons)
    ratio = paired.ratio(before, after)
    figures = [*map(statistics.median, (before, after)), ratio.median, ratio.low, ratio.high]
    return [task.title, *figures, ratio.verdict], all(agrees for _, agrees in rounds)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"{describe(ALL_WORKLOADS)}\n\nmodels:\n  {', '.join(_MODELS)}"
    add = parser.add_argument
    add("revision", help="a commit, as git names it: 1dc4831, main, HEAD~3")
    add(
        "--workloads",
        nargs="+",
        choices=ALL_WORKLOADS,
        metavar="NAME",
        help="training steps to time; default: those of `peers`, unless there are --models",
    )
    add("--models", nargs="+", choices=_MODELS, default=[], metavar="NAME", help="models to serve")
    add("--data", type=Path, help="for --models: the folder that `serving` and `onnx` take")
    add("--threads", type=timing.count, default=machine.threads(), help="default: all")
    timing.add_arguments(parser, seconds=4, rounds=12)
    environment.add_arguments(parser)


def run(args: argparse.Namespace) -> Iterator[Table]:
    commit = builds.resolve(ROOT, args.revision)
    if args.models and args.data is None:
        raise ValueError("--models needs --data")
    names = args.workloads or ([] if args.models else WORKLOADS)
    rows, differing = [], []
    with tempfile.TemporaryDirectory() as scratch:
        tasks = [_training_task(name, args.threads) for name in dict.fromkeys(names)]
        tasks += [
            _serving_task(name, args, Path(scratch, name)) for name in dict.fromkeys(args.models)
        ]
        pythons = {commit[:7]: builds.built(ROOT, commit), "Working tree": builds.set_up(ROOT)}
        for task in tasks:
            note(f"Timing {task.title}")
            row, agrees = _compare(task, pythons, args)
            rows.append(row)
            if not agrees:
                differing.append(task.title)
    ratios = columns("Ratio", "Low", "High", spec=".3f")
    header = [*columns("Workload", *pythons), *ratios, Column("The working tree is")]
    notes = f"Milliseconds on {args.threads} threads, in {args.rounds} rounds."
    yield Table("commits", header, rows, notes)
    if differing:
        raise ValueError(f"the two sides give different results for {', '.join(differing)}")
