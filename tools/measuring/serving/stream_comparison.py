"""Times streams of requests whose shapes change, in Oarlock, ONNX Runtime and OpenVINO.

In each round the engines take turns. Each starts a new process, loads the model, runs one warm-up
request, and then serves the stream. Oarlock and ONNX Runtime (ORT) then serve its first 32 requests
again. A time is the mean of the requests in milliseconds, and every figure is the median of the
rounds. The second table has the time of loading and the warm-up, and the resident memory.

Outputs are checked against ONNX Runtime's. They may differ by a stream's tolerance, or as much as
ONNX Runtime's own do with its optimisations off. The command fails if Oarlock's differ by more. A
peer gets "-" if it is missing, fails or differs. The models are downloaded and exported once, into
build/onnx-models.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from measuring.common import environment, timing
from measuring.common.environment import note
from measuring.common.table import Cell, Table, columns
from measuring.common.worker import WorkerError
from measuring.serving import llama_bench, segments, stream_side
from measuring.serving.engines import ENGINES, UNOPTIMIZED
from measuring.serving.onnx_comparison import cached_file
from measuring.serving.stream_requests import STREAMS, Stream
from measuring.serving.stream_side import Figures

OURS, REFERENCE = "oarlock", "onnxruntime"
# A peer may differ by this many times Oarlock's bound. Its check only shows that it does the work.
PEER_SLACK = 3


class Result(NamedTuple):
    """What the engines did with one stream on one number of threads."""

    title: str
    threads: int
    figures: dict[str, Figures]  # By engine, without the peers that were left out.
    difference: float | None  # Of Oarlock's outputs from ONNX Runtime's.
    own_difference: float | None  # The same for ONNX Runtime without its optimisations.
    remarks: list[str]


def difference(outputs: Path, expected: Path) -> float:
    """The largest error in any output, as a share of that output's largest element.

    It is infinite if shapes differ or an error is NaN. Only the outputs that both files have are
    compared, since not every engine repeats the stream.
    """
    largest = 0.0
    for ours, theirs in zip(*map(stream_side.read_outputs, (outputs, expected)), strict=False):
        if ours.shape != theirs.shape:
            return math.inf
        error = float(np.abs(ours - theirs).max(initial=0) / (np.abs(theirs).max(initial=0) or 1))
        largest = max(largest, math.inf if math.isnan(error) else error)
    return largest


def _serve(python: str, engine: str, model: Path, threads: int, folder: Path) -> Figures:
    """Serves the folder's requests in a new process. Its outputs are named after the engine."""
    options = {
        "engine": engine,
        "model": str(model),
        "threads": threads,
        "again": engine in (OURS, REFERENCE),
        "requests": str(folder / "requests.npz"),
        "outputs": str(folder / engine),
        "figures": str(folder / "figures.json"),
    }
    command = [python, "-m", stream_side.__name__, json.dumps(options)]
    variables = os.environ | {"PYTHONPATH": environment.python_path()}
    done = subprocess.run(command, env=variables, capture_output=True, text=True, errors="replace")
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n")[2]
        raise WorkerError(reason or f"exit status {done.returncode}")
    return Figures(*json.loads((folder / "figures.json").read_text()))


def _medians(rounds: list[Figures]) -> Figures:
    medians: list[Any] = [
        None if None in values else statistics.median(values)
        for values in zip(*rounds, strict=True)
    ]
    return Figures(*medians)


def _bound(stream: Stream, own_difference: float | None) -> float:
    """An infinite difference, as of shapes, would excuse anything."""
    return max(
        stream.tolerance, own_difference if own_difference and own_difference < math.inf else 0
    )


def measure(
    stream: Stream,
    model: Path,
    threads: int,
    pythons: dict[str, str],
    args: argparse.Namespace,
    own_difference: float | None,
) -> Result:
    """`pythons` has the interpreter of each engine. Without `own_difference`, it measures that."""
    rounds: dict[str, list[Figures]] = {engine: [] for engine in pythons}
    differences, remarks = [], []

    def leave_out(engine: str, verb: str, reason: object) -> None:
        del rounds[engine]
        remarks.append(f"{ENGINES[engine].title} {verb} on '{stream.title}'.")
        note(f"{remarks[-1]} It is left out: {reason}")

    with tempfile.TemporaryDirectory() as name:
        folder, requests = Path(name), stream.requests()
        kept = requests[: 1 + args.requests] if args.requests else requests
        stream_side.save_requests(folder / "requests.npz", kept)
        for _ in range(args.rounds):
            for engine in list(rounds):
                try:
                    rounds[engine].append(_serve(pythons[engine], engine, model, threads, folder))
                except WorkerError as error:
                    if engine == OURS:
                        raise WorkerError(f"Oarlock fails on '{stream.title}': {error}") from None
                    leave_out(engine, "fails", error)
            if stream.cuts:
                continue
            if REFERENCE in rounds and own_difference is None:
                _serve(pythons[REFERENCE], UNOPTIMIZED, model, max(args.threads), folder)
                own_difference = difference(folder / UNOPTIMIZED, folder / REFERENCE)
            for engine in rounds.keys() - {REFERENCE} if REFERENCE in rounds else ():
                share = difference(folder / engine, folder / REFERENCE)
                if engine == OURS:
                    differences.append(share)
                elif share > PEER_SLACK * _bound(stream, own_difference):
                    leave_out(engine, "gives other outputs", f"they differ by {share:.0e}")
    if stream.cuts and {OURS, REFERENCE} <= rounds.keys():
        differences.append(segments.largest_difference(model, kept[-1], stream.cuts))
    if OURS in rounds and not differences:
        remarks.append(f"Without ONNX Runtime, the outputs of '{stream.title}' were not checked.")
    figures = {engine: _medians(each) for engine, each in rounds.items()}
    return Result(
        stream.title, threads, figures, max(differences, default=None), own_difference, remarks
    )


def llama_remark(stream: Stream, args: argparse.Namespace) -> str:
    """A sentence with llama.cpp's speed on the stream's model."""
    model = cached_file(stream.gguf, args.peers_python, ".gguf")
    speeds = []
    for threads in args.threads:
        speed = llama_bench.tokens_per_second(args.llama_bench, model, threads, args.rounds)
        speeds.append(f"{1e3 / speed:.3g} ms ({speed:.0f} a second) with `-t {threads}`")
    return f"For '{stream.title}', a token of llama.cpp in Q4_0 takes {' and '.join(speeds)}."


def _cells(result: Result, field: str, unit: float = 1) -> list[Cell]:
    """One figure of each engine."""
    found = (result.figures.get(engine) for engine in ENGINES)
    return [getattr(figures, field) / unit if figures else None for figures in found]


def _speedup(result: Result, field: str) -> float | None:
    if not {OURS, REFERENCE} <= result.figures.keys():
        return None
    return float(getattr(result.figures[REFERENCE], field) / getattr(result.figures[OURS], field))


def speed_table(results: list[Result], notes: str) -> Table:
    header = columns("Stream", "Threads", *(engine.title for engine in ENGINES.values()))
    header += columns("vs ORT on arrival", "vs ORT again", unit="x", spec=".2f")
    header += columns("Difference", "ORT's own", spec=".0e")
    rows: list[list[Cell]] = [
        [
            *(each.title, each.threads, *_cells(each, "first_ms")),
            *(_speedup(each, "first_ms"), _speedup(each, "again_ms")),
            *(each.difference, each.own_difference),
        ]
        for each in results
    ]
    return Table("streams", header, rows, notes)


def start_table(results: list[Result]) -> Table:
    titles = ["ORT" if name == REFERENCE else engine.title for name, engine in ENGINES.items()]
    header = columns("Stream", "Threads")
    for figure, unit in (("Start", " ms"), ("Peak", " MB"), ("End", " MB")):
        header += columns(*(f"{figure}: {title}" for title in titles), unit=unit)
    rows: list[list[Cell]] = [
        [
            *(each.title, each.threads, *_cells(each, "start_ms")),
            *(*_cells(each, "peak_bytes", 1e6), *_cells(each, "end_bytes", 1e6)),
        ]
        for each in results
    ]
    return Table("streams-start", header, rows)


def _find_engines(args: argparse.Namespace) -> tuple[dict[str, str], list[str]]:
    """The interpreter of each chosen engine that is installed, and a sentence for each peer."""
    pythons, versions = {}, []
    for engine in (name for name in ENGINES if name in args.engines):
        if engine == OURS:
            pythons[engine] = sys.executable
            continue
        for python in (sys.executable, args.peers_python):
            if version := environment.installed_version(python, engine):
                pythons[engine] = python
                versions.append(f"{ENGINES[engine].title} {version}.")
                break
        else:
            note(f"{engine} is not installed, and is left out; see tools/setup_peers.")
    return pythons, versions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--streams", nargs="+", choices=STREAMS, default=list(STREAMS))
    add("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    add("--threads", nargs="+", type=timing.count, default=[1, 2], help="default: 1 2")
    add("--rounds", type=timing.count, default=3, help="default: 3")
    add("--requests", type=timing.count, help="cut each stream short after this many")
    add(
        "--llama-bench",
        metavar="PATH",
        help="llama.cpp's benchmark; without it, llama.cpp is left out",
    )
    environment.add_arguments(parser)


def run(args: argparse.Namespace) -> Iterator[Table]:
    pythons, versions = _find_engines(args)
    streams = [STREAMS[name] for name in args.streams]
    models = [cached_file(stream.model, args.peers_python) for stream in streams]
    results, wrong = [], []
    for stream, model in zip(streams, models, strict=True):
        note(f"Timing {stream.title}")
        own = None
        for threads in args.threads:
            results.append(measure(stream, model, threads, pythons, args, own))
            own = results[-1].own_difference
        bound = _bound(stream, own)
        if any((each.difference or 0) > bound for each in results[-len(args.threads) :]):
            wrong.append(f"'{stream.title}' by more than {bound:.2g} of their scale")
        if stream.gguf and args.llama_bench:
            results[-1].remarks.append(llama_remark(stream, args))
    remarks = dict.fromkeys(remark for result in results for remark in result.remarks)
    yield speed_table(results, " ".join([*versions, *remarks]))
    yield start_table(results)
    if wrong:
        sys.exit(f"Oarlock's outputs differ from ONNX Runtime's on {', and on '.join(wrong)}.")
