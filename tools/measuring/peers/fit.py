"""Times one script, which trains LeNet with Model.fit, under Oarlock and under Paddle.

The data are random images in files of Fashion-MNIST's format and size, which each framework reads
with its own data set and Normalize. In each round, each side trains for an epoch and evaluates, in
a process of its own. A time is the median of the rounds, and that of `fit` includes tracing and
compiling. Both sides start from the same weights, and it fails if their first losses differ.
"""

import argparse
import gzip
import json
import math
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from measuring.common import environment, timing
from measuring.common.table import Column, Table, columns

SCRIPT = Path(__file__).with_name("fit_script.py")
TEST_SHARE = 6  # There are this many training images for each test image.
BLOCK = 100  # Paddle reads only files with a multiple of this many images.
PARTS = {"fit": "fit", "evaluate": "evaluate", "process": "Whole script"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--images", type=timing.count, default=60_000, help="to train on; default: 60000")
    add("--batch", type=timing.count, default=64, help="default: 64")
    add("--rounds", type=timing.count, default=3, help="default: 3")
    environment.add_arguments(parser)


def _write_data(folder: Path, name: str, count: int) -> None:
    """Each class has a bright row of its own, so that there is something to learn."""
    rng = np.random.default_rng(count)
    labels = rng.integers(0, 10, count, "uint8")
    images = rng.integers(0, 128, (count, 28, 28), "uint8")
    images[np.arange(count), 4 + 2 * labels] += 100
    for kind, array in (("images", images), ("labels", labels)):
        header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
        (folder / f"{name}-{kind}.gz").write_bytes(gzip.compress(header + array.tobytes(), 1))


def _run_side(python: str, framework: str, folder: Path, batch: int) -> dict[str, float]:
    start = time.perf_counter()
    command = [python, str(SCRIPT), framework, str(batch)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise ValueError(f"the script failed under {framework}: {done.stderr.strip()[-500:]}")
    report: dict[str, float] = json.loads(done.stdout.splitlines()[-1])
    return report | {"process": time.perf_counter() - start}


def run(args: argparse.Namespace) -> Iterator[Table]:
    if args.images % BLOCK:
        raise ValueError(f"--images must be a multiple of {BLOCK}")
    version = environment.installed_version(args.peers_python, "paddlepaddle")
    if version is None:
        raise ValueError(f"{args.peers_python} has no Paddle; see tools/setup_peers")
    sides = {"oarlock": sys.executable, "paddle": args.peers_python}
    reports: dict[str, list[dict[str, float]]] = {name: [] for name in sides}
    with tempfile.TemporaryDirectory() as folder:
        _write_data(Path(folder), "train", args.images)
        _write_data(Path(folder), "test", math.ceil(args.images / TEST_SHARE / BLOCK) * BLOCK)
        for turn in range(args.rounds):
            for name, python in sides.items():
                environment.note(f"round {turn + 1}: {name}")
                reports[name].append(_run_side(python, name, Path(folder), args.batch))
    ours, theirs = (
        {key: statistics.median(each[key] for each in reports[name]) for key in reports[name][0]}
        for name in sides
    )
    yield Table(
        "fit",
        [Column("LeNet"), *columns("Oarlock", "Paddle", unit=" s"), Column("Speed-up", "x")],
        [[title, ours[key], theirs[key], theirs[key] / ours[key]] for key, title in PARTS.items()],
        f"One epoch of {args.images:,} images in batches of {args.batch}, with Paddle {version}.",
    )
    if not math.isclose(ours["first_loss"], theirs["first_loss"], rel_tol=1e-4):
        sys.exit(f"The first losses differ: {ours['first_loss']} and {theirs['first_loss']}.")
