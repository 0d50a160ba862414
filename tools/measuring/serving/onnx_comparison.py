"""Holds imported ONNX models against ONNX Runtime, and times both in turns.

The pretrained models are downloaded and exported once, into build/onnx-models.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from workloads import environment, machine, timing
from workloads.comparison import note
from workloads.onnx_side import ENGINES
from workloads.table import markdown, number
from workloads.worker import Worker

TOLERANCE = 1e-4  # Of the output's largest element.


class Model(NamedTuple):
    row: list[int]  # The shape of one item of a batch.
    batches: tuple[int, ...] = (1, 16)
    file: str = ""  # In the data folder. Without one, workloads.onnx_models writes it.
    tokens: int = 0  # Of a language model: how many it knows.
    picture: str = "images/bw_text.png"  # For any other. In noise, a detector finds nothing.


MODELS = {
    "minilm": Model([128], tokens=30522),
    "resnet18": Model([3, 224, 224], picture="images/chelsea.png"),
    "distilgpt2": Model([128], tokens=50257),
    # These two files fix their batch size.
    "ppocr_v2_cls": Model([3, 32, 960], (6,), "onnx/ppocr_v2_cls.onnx"),
    "ppocr_v2_det": Model([3, 960, 960], (1,), "onnx/ppocr_v2_det.onnx"),
}


def file_of(name: str, args: argparse.Namespace) -> Path:
    if MODELS[name].file:
        return Path(args.data / MODELS[name].file).resolve()
    file = environment.ROOT / "build/onnx-models" / name / "model.onnx"
    if not file.exists():
        note(f"Getting {name}")
        file.parent.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.parent.parent) as folder:
            new = Path(folder, name)
            new.mkdir()
            command = [args.peers_python, "-m", "workloads.onnx_models", name, new / file.name]
            if subprocess.call(command, cwd=environment.TOOLS, stdout=sys.stderr):
                sys.exit(f"Could not get {name}; has tools/setup_peers run?")
            new.rename(file.parent)
    return file


def inputs_for(model: Model, batch: int, data: Path) -> dict[str, Any]:
    """By every name that the models use. Each row is shorter than the last, or shifted further."""
    if model.tokens:
        ids = np.random.default_rng(0).integers(model.tokens, size=[batch, *model.row])
        mask = np.arange(ids.shape[1]) < ids.shape[1] - np.arange(batch)[:, None]
        return {"input_ids": ids, "attention_mask": mask.astype("int64"), "token_type_ids": ids % 2}
    picture = Image.open(data / model.picture).convert("RGB").resize((model.row[2], model.row[1]))
    pixels = np.asarray(picture, "float32").transpose(2, 0, 1) / 127.5 - 1
    images = np.ascontiguousarray([np.roll(pixels, 7 * row, 2) for row in range(batch)])
    return {"x": images, "image": images}


def measure(file: Path, model: Model, batch: int, args: argparse.Namespace) -> list[float]:
    """The median milliseconds of Oarlock and of ONNX Runtime, and the distance of their outputs."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        np.savez(folder / "inputs", **inputs_for(model, batch, args.data))
        samplers = {}
        for engine in ENGINES:
            worker = Worker(
                sys.executable,
                "onnx_side",
                engine=engine,
                file=str(file),
                inputs=str(folder / "inputs.npz"),
                threads=args.threads,
                output=str(folder / engine),
            )
            stack.callback(worker.close)
            samplers[engine] = worker.sample
        ours, theirs = (np.load(folder / f"{engine}.npy") for engine in samplers)
        apart = float(np.abs(ours - theirs).max() / np.abs(theirs).max())
        return [*timing.interleave(samplers, args.seconds, args.rounds).values(), apart]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="the folder that holds onnx/ and images/")
    add("--models", nargs="+", choices=MODELS, default=list(MODELS))
    add("--threads", type=timing.count, default=len(os.sched_getaffinity(0)), help="default: all")
    timing.add_arguments(parser, seconds=4)
    environment.add_arguments(parser)
    args = parser.parse_args()
    files = {name: file_of(name, args) for name in args.models}
    if missing := [str(file) for file in files.values() if not file.exists()]:
        parser.error(f"there is no {', '.join(missing)}")

    rows = [["Model", "Input", "Oarlock", "ONNX Runtime", "Times as fast", "Difference"]]
    agrees = True
    for name, file in files.items():
        for batch in MODELS[name].batches:
            ours, theirs, apart = measure(file, MODELS[name], batch, args)
            shape = " x ".join(map(str, [batch, *MODELS[name].row]))
            ratio = number(theirs / ours, "x")
            rows.append([name, shape, number(ours), number(theirs), ratio, f"{apart:.0e}"])
            agrees &= apart <= TOLERANCE
    print(markdown(rows))
    print(f"\nMedian milliseconds per request, on {args.threads} threads. {machine.describe()}.")
    if not agrees:
        sys.exit(f"An output differs by more than {TOLERANCE} of its scale.")
