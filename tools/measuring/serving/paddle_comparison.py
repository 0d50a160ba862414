"""Times the predictor at batch 1 beside Paddle Inference with oneDNN and ONNX Runtime, in turns.

ONNX Runtime runs both paddle2onnx's export and Oarlock's, with all of its optimisations.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

import oarlock
from workloads import environment, machine, timing
from workloads.comparison import note
from workloads.paddle_files import program_in, with_seeded_weights
from workloads.table import markdown, number
from workloads.worker import Worker, WorkerError


class Model(NamedTuple):
    folder: str
    shape: list[int]  # As its makers deploy it.
    gain: float | None = None  # Of the seeded weights, for a program that comes without any.


MODELS = {
    "detector": Model("paddle/ppocr_v3_det", [1, 3, 640, 640]),
    "classifier": Model("paddle/ppocr_mobile_v2_cls", [1, 3, 48, 192]),
    "recogniser": Model("paddle/ppocr_mobile_v2_rec_en", [1, 3, 32, 320]),
    "mobilenet_v1": Model("paddle-programs/fluid_mobilenet_v1", [1, 3, 224, 224], 1.4),
    "resnet50": Model("paddle-programs/resnet50", [1, 3, 224, 224], 0.8),
}
OURS, PADDLE, OLD_PADDLE, THEIR_EXPORT, OUR_EXPORT = SIDES = (
    "Oarlock",
    "Paddle 3",
    "Paddle 2",
    "ORT, paddle2onnx",
    "ORT, our export",
)


def convert(python: str, *arguments: object) -> None:
    """If this fails there is no file, and so its side fails too."""
    command = [python, "-m", "workloads.paddle2onnx_export", *map(str, arguments)]
    done = subprocess.run(command, cwd=environment.TOOLS, capture_output=True, text=True)
    if done.returncode:
        note(f"paddle2onnx failed: {done.stderr.strip().splitlines()[-1:]}")


def measure(model: Model, folder: Path, args: argparse.Namespace) -> dict[str, float]:
    """Median milliseconds, by side. A peer that cannot run the model is left out."""
    if model.gain is None:
        program = program_in(args.data / model.folder)
        weights = program.with_suffix(".pdiparams")
    else:
        program, weights = with_seeded_weights(args.data / model.folder, folder, model.gain)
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
                    "serving_side",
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="the folder that holds paddle/ and paddle-programs/")
    add("--models", nargs="+", choices=MODELS, default=list(MODELS))
    add("--threads", type=timing.count, default=len(os.sched_getaffinity(0)), help="default: all")
    old = environment.ROOT / ".venv-paddle2/bin/python"
    add("--paddle2-python", default=str(old), metavar="PATH", help="with paddle2onnx too")
    timing.add_arguments(parser, seconds=3)
    environment.add_arguments(parser)
    args = parser.parse_args()
    if not shutil.which(args.paddle2_python):
        parser.error(f"there is no interpreter at {args.paddle2_python}; run tools/setup_peers")

    rows, ratios = [["Model", *SIDES, "vs fastest"]], []
    for name in args.models:
        if not (args.data / MODELS[name].folder).is_dir():
            parser.error(f"there is no {MODELS[name].folder} in {args.data}")
        with tempfile.TemporaryDirectory() as folder:
            times = measure(MODELS[name], Path(folder), args)
        if len(times) == 1:
            sys.exit("No peer ran; see tools/setup_peers.")
        ratios.append(min(ms for side, ms in times.items() if side != OURS) / times[OURS])
        rows.append([name, *(number(times.get(side)) for side in SIDES), number(ratios[-1], "x")])
    print(markdown(rows))
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.2f}x.")
    print(f"Median milliseconds per request, on {args.threads} threads. {machine.describe()}.")
