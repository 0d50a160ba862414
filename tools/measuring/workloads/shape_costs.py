"""Measures what shapes that change cost Oarlock: in training, in long loops and in memory.

training  trains on sentences of 100 lengths, in a new random order for each epoch. Times are mean
          milliseconds for a step. The ratios are over that of the later epochs.
scaling   times programs whose arithmetic is linear in a count N, at N and 10N, on one thread. Times
          are milliseconds. A program that fails or takes over a minute gets "-", and fails the
          command.
memory    sends a predictor requests that all differ in shape.

Each round runs in a new process, and times are the medians of the rounds.
"""

import argparse
import itertools
import math
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import oarlock as paddle
import oarlock.nn.functional as F
from measuring.common import timing
from measuring.common.environment import note
from measuring.common.resident import allocated_bytes, status_bytes
from measuring.common.table import Cell, Column, Table, columns
from measuring.load.child_process import Child
from measuring.workloads.linear_programs import PROGRAMS, Job
from oarlock import inference, nn, static
from oarlock.static import Variable

WORDS = 2_000
TAGS = 16
WIDTH = 128
BATCH = 16
SHORTEST = 5

FACTOR = 10
SCALING_LIMIT_SECONDS = 60
LONG_LIMIT_SECONDS = 3600

REQUEST_WIDTH = 16
LARGEST_REQUEST = (16, 100, 100)  # The batch size, the queries and the keys.
MEMORY_POINTS = (0.01, 0.1, 0.25, 0.5, 1)  # Shares of the requests.


def _milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1e3 * (time.perf_counter() - start)


def _medians(work: Callable[[], list[float]], rounds: int, limit_seconds: int) -> list[float]:
    """Calls `work` in a new process for each round, and gives the median of each figure."""
    figures = [Child(work, limit_seconds).result() for _ in range(rounds)]
    return [statistics.median(each) for each in zip(*figures, strict=True)]


def _bilstm(x: Variable) -> Variable:
    states: Variable = nn.LSTM(WIDTH, WIDTH, direction="bidirect")(x)[0]
    return states


def _transformer(x: Variable) -> Variable:
    layer = nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, dropout=0)
    states: Variable = nn.TransformerEncoder(layer, 2)(x)
    return states


ENCODERS = {"BiLSTM": _bilstm, "Transformer": _transformer}


def _train(encoder: Callable[[Variable], Variable], lengths: int, epochs: int) -> list[float]:
    """The mean time of a step in the first epoch, in the later ones, and straight after itself."""
    program, startup = static.Program(), static.Program()
    with static.program_guard(program, startup):
        words, tags = (static.data(name, [BATCH, -1], "int64") for name in ("words", "tags"))
        states = encoder(nn.Embedding(WORDS, WIDTH)(words))
        loss = F.cross_entropy(nn.Linear(states.shape[-1], TAGS)(states), tags)
        paddle.optimizer.Adam().minimize(loss)
    executor, rng = static.Executor(), np.random.default_rng(0)
    executor.run(startup)

    def step(length: int) -> float:
        ids = rng.integers(WORDS, size=(BATCH, length))
        feed = {"words": ids, "tags": ids % TAGS}
        return _milliseconds(lambda: executor.run(program, feed, [loss]))

    def order() -> list[int]:
        return [SHORTEST + int(extra) for extra in rng.permutation(lengths)]

    step(SHORTEST - 1)  # Training on one shape pays for a first step too.
    first, *later = (statistics.mean(map(step, order())) for _ in range(epochs))
    repeated = [(step(length), step(length))[1] for length in order()]
    return [first, statistics.mean(later), statistics.mean(repeated)]


def training(args: argparse.Namespace) -> Iterator[Table]:
    rows: list[list[Cell]] = []
    for title, encoder in ENCODERS.items():
        work = partial(_train, encoder, args.lengths, args.epochs)
        first, later, repeated = _medians(work, args.rounds, LONG_LIMIT_SECONDS)
        overall = (first + (args.epochs - 1) * later) / args.epochs
        rows.append([title, first, later, first / later, overall / later, repeated])
    header = [Column("Model"), *columns("First epoch", "Later epochs", unit=" ms")]
    header += columns("First over later", f"All {args.epochs} over later", unit="x", spec=".2f")
    yield Table("shapes-training", [*header, Column("Same length twice", " ms")], rows)


def _time_runs(build: Callable[[], Job], seconds: float) -> list[float]:
    """The time of the first run, which compiles, and the median of the later ones."""
    run = partial(build().run, static.Executor(num_threads=1))
    return [_milliseconds(run), statistics.median(timing.sample(run, seconds))]


def _scaling_cells(name: str, count: int, backward: bool, args: argparse.Namespace) -> list[Cell]:
    """For a warm run and then for the first: the times at both counts, and their ratio."""
    times = []
    for size in (count, FACTOR * count):
        work = partial(_time_runs, partial(PROGRAMS[name].build, size, backward), args.seconds)
        times.append(_medians(work, args.rounds, SCALING_LIMIT_SECONDS))
    first, warm = ([small, large, large / small] for small, large in zip(*times, strict=True))
    return [*warm, *first]


def scaling(args: argparse.Namespace) -> Iterator[Table]:
    rows: list[list[Cell]] = []
    failures = []
    for name, backward in itertools.product(args.programs, (False, True)):
        program = PROGRAMS[name]
        if backward and not program.has_gradient:
            continue
        count, passes = args.count or program.size, "with backward" if backward else "forward"
        try:
            cells = _scaling_cells(name, count, backward, args)
        except ChildProcessError as error:
            failures.append(f"{name} ({passes})")
            note(f"{failures[-1]} failed or took too long: {error}")
            cells = [None] * 6
        rows.append([program.title, passes, count, *cells])
    header = columns("Program", "Passes", "N")
    for run in ("Warm", "First"):
        header += [*columns(f"{run} at N", f"{run} at {FACTOR}N"), Column(f"{run} ratio", "x")]
    yield Table("shapes-scaling", header, rows)
    if failures:
        sys.exit(f"These programs did not finish: {', '.join(failures)}.")


def _save_attention(path: Path) -> None:
    program, startup = static.Program(), static.Program()
    with static.program_guard(program, startup):
        queries, keys = (static.data(name, [-1, -1, REQUEST_WIDTH]) for name in ("queries", "keys"))
        attended = nn.MultiHeadAttention(REQUEST_WIDTH, 2)(queries, keys, keys)
        output = nn.LayerNorm(REQUEST_WIDTH)(queries + attended)
    static.Executor(num_threads=1).run(startup)
    static.save_inference_model(path, [queries, keys], [output])


def _serve(points: list[int]) -> list[list[int]]:
    """The resident and the allocated bytes after each of these numbers of requests."""
    with tempfile.TemporaryDirectory() as folder:
        _save_attention(Path(folder, "model"))
        predictor = inference.create_predictor(inference.Config(Path(folder, "model")))

    def request(batch: int, *lengths: int) -> None:
        predictor.run([np.ones((batch, length, REQUEST_WIDTH), "float32") for length in lengths])

    order = np.random.default_rng(0).permutation(math.prod(LARGEST_REQUEST))
    shapes = 1 + np.stack(np.unravel_index(order, LARGEST_REQUEST), axis=1)
    sizes = []
    for start, end in itertools.pairwise([0, *points]):
        for index in range(start, end):
            request(*shapes[index % len(shapes)])
        # The arena keeps its largest size and a predictor its last output, so this levels both.
        request(*LARGEST_REQUEST)
        sizes.append([status_bytes("VmRSS"), allocated_bytes()])
    return sizes


def memory(args: argparse.Namespace) -> Iterator[Table]:
    points = sorted({0, *(round(share * args.requests) for share in MEMORY_POINTS)})
    sizes = Child(partial(_serve, points), LONG_LIMIT_SECONDS).result()
    rows: list[list[Cell]] = [
        [point, resident / 1e6, (resident - sizes[0][0]) / 1e6, (allocated - sizes[0][1]) / 1e6]
        for point, (resident, allocated) in zip(points, sizes, strict=True)
    ]
    header = columns("Resident", "Resident growth", "Allocated growth", unit=" MB", spec=".1f")
    yield Table("shapes-memory", [Column("Requests"), *header], rows)


MEASUREMENTS = {f.__name__: f for f in (training, scaling, memory)}


def _epochs(text: str) -> int:
    if int(text) < 2:
        raise argparse.ArgumentTypeError(f"it must be at least 2, not {text}")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--only", nargs="+", choices=MEASUREMENTS, default=list(MEASUREMENTS))
    add("--rounds", type=timing.count, default=3, help="of training and scaling; default: 3")
    add("--lengths", type=timing.count, default=100, help="of sentences; default: 100")
    add("--epochs", type=_epochs, default=10, help="default: 10")
    add("--programs", nargs="+", choices=PROGRAMS, default=list(PROGRAMS), help="to scale")
    add("--count", type=timing.count, metavar="N", help="default: 10 to 500, by the program")
    add("--seconds", type=timing.duration, default=0.1, help="of a round's warm runs; default: 0.1")
    add("--requests", type=timing.count, default=100_000, help="to the predictor; default: 100000")


def run(args: argparse.Namespace) -> Iterator[Table]:
    for name in args.only:
        yield from MEASUREMENTS[name](args)
