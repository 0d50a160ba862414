"""Times the predictor at batch 1 beside Paddle Inference with oneDNN and ONNX Runtime, in turns.

ONNX Runtime runs both paddle2onnx's export and Oarlock's, with all of its optimisations. Times are
median milliseconds for a request, and a ratio above 1 means that Oarlock is faster.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

import oarlock
from measuring.common import environment, timing
from measuring.common.environment import note
from measuring.common.table import Cell, Column, Table, columns
from measuring.common.worker import Worker, WorkerError
from measuring.serving.paddle_files import program_in, with_seeded_weights


class Model(NamedTuple):
    title: str
    folder: str
    shape: list[int]  # As its makers deploy it.
    gain: float | None = None  # For a program that comes without weights, the scale of seeded ones.


MODELS = {
    "detector": Model("PP-OCRv3 detector", "paddle/ppocr_v3_det", [1, 3, 640, 640]),
    "classifier": Model("PP-OCR classifier", "paddle/ppocr_mobile_v2_cls", [1, 3, 48, 192]),
    "recogniser": Model("PP-OCR recogniser", "paddle/ppocr_mobile_v2_rec_en", [1, 3, 32, 320]),
    "mobilenet_v1": Model(
        "MobileNetV1", "paddle-programs/fluid_mobilenet_v1", [1, 3, 224, 224], 1.4
    ),
    "resnet50": Model("ResNet-50", "paddle-programs/resnet50", [1, 3, 224, 224], 0.8),
}
OURS, PADDLE, OLD_PADDLE, THEIR_EXPORT, OUR_EXPORT = SIDES = (
    "Oarlock",
    "Paddle 3",
    "Paddle 2",
    "ORT, paddle2onnx",
    "ORT, our export",
)


def files_of(model: Model, data: Path, scratch: Path) -> tuple[Path, Path]:
    """The model's program and its weights. Seeded weights are written to `scratch`."""
    if not (data / model.folder).is_dir():
        raise ValueError(f"there is no {model.folder} in {data}")
    if model.gain is not None:
        return with_seeded_weights(data / model.folder, scratch, model.gain)
    program = program_in(data / model.folder)
    return program, program.with_suffix(".pdiparams")


def convert(python: str, *arguments: object) -> None:
    """Runs paddle2onnx. If that fails, the side that reads its file is left out."""
    command = [python, "-m", "measuring.serving.paddle2onnx_export", *map(str, arguments)]
    done = subprocess.run(command, cwd=environment.TOOLS, capture_output=True, text=True)
    if done.returncode:
        note(f"paddle2onnx failed: {done.stderr.strip().splitlines()[-1:]}")


def measure(model: Model, folder: Path, args: argparse.Namespace) -> dict[str, float]:
    """Median milliseconds, by side. A peer that cannot run the model is left out."""
    program, weights = files_of(model, args.data, folder)
    convert(
        args.paddle2_python,
        program.resolve(),
        weights.resolve(),
        folder / "theirs.onnx",
        *model.shape,
    )
    oarlock.onnx.export(program, folder / "ours.onnx")
    engines = {
        OURS: (sys.executable, "oarlock", [program, weights]),
        PADDLE: (args.peers_python, "paddle", [program, weights]),
        OLD_PADDLE: (args.paddle2_python, "paddle", [program, weights]),
        THEIR_EXPORT: (args.peers_python, "onnxruntime", [folder / "theirs.onnx"]),
        OUR_EXPORT: (args.peers_python, "onnxruntime", [folder / "ours.onnx"]),
    }
    with ExitStack() as stack:
        samplers = {}
        for side, (python, package, files) in engines.items():
            try:
                worker = Worker(
                    python,
                    "serving.paddle_model_side",
                    package=package,
                    files=list(map(str, files)),
                    shape=model.shape,
                    threads=args.threads,
                    output=str(folder / side),
                )
            except WorkerError as error:
                if side == OURS:
                    raise
                note(f"{model.folder}: {side} failed, and is left out: {error}")
                continue
            stack.callback(worker.close)
            samplers[side] = worker.sample
            ours, theirs = (np.load(folder / f"{each}.npy") for each in (OURS, side))
            np.testing.assert_allclose(theirs, ours, atol=1e-4, rtol=1e-3, err_msg=side)
        return timing.interleave(samplers, args.seconds, args.rounds)


def _versions(args: argparse.Namespace) -> str:
    engines = [
        ("Paddle Inference", args.peers_python, "paddlepaddle"),
        ("Paddle Inference", args.paddle2_python, "paddlepaddle"),
        ("ONNX Runtime", args.peers_python, "onnxruntime"),
    ]
    found = [
        (title, environment.installed_version(python, name)) for title, python, name in engines
    ]
    return ", ".join(f"{title} {version}" for title, version in found if version) + "."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, help="the folder that holds paddle/ and paddle-programs/")
    add("--models", nargs="+", choices=MODELS, default=list(MODELS))
    add("--threads", type=timing.count, default=len(os.sched_getaffinity(0)), help="default: all")
    old = environment.ROOT / ".venv-paddle2/bin/python"
    add("--paddle2-python", default=str(old), metavar="PATH", help="with paddle2onnx too")
    timing.add_arguments(parser, seconds=3)
    environment.add_arguments(parser)


def run(args: argparse.Namespace) -> Iterator[Table]:
    if not shutil.which(args.paddle2_python):
        raise ValueError(f"there is no interpreter at {args.paddle2_python}; run tools/setup_peers")
    rows: list[list[Cell]] = []
    ratios = []
    for model in (MODELS[name] for name in args.models):
        with tempfile.TemporaryDirectory() as folder:
            times = measure(model, Path(folder), args)
        if len(times) == 1:
            sys.exit("No peer ran; see tools/setup_peers.")
        ratios.append(min(ms for side, ms in times.items() if side != OURS) / times[OURS])
        size = " x ".join(map(str, model.shape[2:]))
        rows.append([model.title, size, *map(times.get, SIDES), ratios[-1]])
    header = [*columns("Model", "Input", *SIDES), Column("vs fastest", "x", ".2f")]
    mean = f"The geometric mean of the ratios is {statistics.geometric_mean(ratios):.2f}x."
    notes = f"{_versions(args)} Each engine had {args.threads} threads. {mean}"
    yield Table("serving", header, rows, notes)
