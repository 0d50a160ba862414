"""Compares the outputs of imported ONNX models with ONNX Runtime's, and times both in turns.

The pretrained models are downloaded and exported once, into build/onnx-models. Times are median
milliseconds for a request. The difference is a share of the output's largest element.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from measuring.common import environment, timing
from measuring.common.environment import note
from measuring.common.table import Cell, Column, Table, columns
from measuring.common.worker import Worker

TOLERANCE = 1e-4  # Of the output's largest element.


class Model(NamedTuple):
    title: str
    row: list[int]  # The shape of one sample of a batch.
    batches: tuple[int, ...] = (1, 16)
    file: str = ""  # In the data folder. Without one, onnx_models.py writes the model.
    tokens: int = 0  # The size of a language model's vocabulary.
    # The input of an image model. It is not noise, in which a detector would find nothing.
    picture: str = "images/bw_text.png"


MODELS = {
    "minilm": Model("`Xenova/all-MiniLM-L6-v2`", [128], tokens=30522),
    "resnet18": Model("ResNet-18", [3, 224, 224], picture="images/chelsea.png"),
    "distilgpt2": Model("DistilGPT-2", [128], tokens=50257),
    # These two files fix their batch size.
    "ppocr_v2_cls": Model("PP-OCRv2 classifier", [3, 32, 960], (6,), "onnx/ppocr_v2_cls.onnx"),
    "ppocr_v2_det": Model("PP-OCRv2 detector", [3, 960, 960], (1,), "onnx/ppocr_v2_det.onnx"),
}


def cached_file(name: str, peers_python: str, suffix: str = ".onnx") -> Path:
    """The file of a model of onnx_models.py, which is written the first time that it is needed."""
    file = environment.ROOT / "build/onnx-models" / name / f"model{suffix}"
    if not file.exists():
        note(f"Getting {name}")
        file.parent.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.parent.parent) as folder:
            new = Path(folder, name)
            new.mkdir()
            writer = "measuring.serving.onnx_models"
            command = [peers_python, "-m", writer, name, str(new / file.name)]
            if subprocess.call(command, cwd=environment.TOOLS, stdout=sys.stderr):
                sys.exit(f"Could not get {name}; has tools/setup_peers run?")
            new.rename(file.parent)
    return file


def file_of(name: str, args: argparse.Namespace) -> Path:
    if MODELS[name].file:
        if not (args.data / MODELS[name].file).exists():
            raise ValueError(f"there is no {MODELS[name].file} in {args.data}")
        return Path(args.data / MODELS[name].file).resolve()
    return cached_file(name, args.peers_python)


def inputs_for(model: Model, batch: int, data: Path) -> dict[str, Any]:
    """A batch, under every input name that the models use.

    Its rows differ: each text is shorter than the one before, and each image is shifted further.
    """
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
        for engine in ("oarlock", "onnxruntime"):
            worker = Worker(
                sys.executable,
                "serving.onnx_model_side",
                engine=engine,
                file=str(file),
                inputs=str(folder / "inputs.npz"),
                threads=args.threads,
                output=str(folder / engine),
            )
            stack.callback(worker.close)
            samplers[engine] = worker.sample
        ours, theirs = (np.load(folder / f"{engine}.npy") for engine in samplers)
        difference = float(np.abs(ours - theirs).max() / np.abs(theirs).max())
        return [*timing.interleave(samplers, args.seconds, args.rounds).values(), difference]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, help="the folder that holds onnx/ and images/")
    add("--models", nargs="+", choices=MODELS, default=list(MODELS))
    add("--threads", type=timing.count, default=len(os.sched_getaffinity(0)), help="default: all")
    timing.add_arguments(parser, seconds=4)
    environment.add_arguments(parser)


def run(args: argparse.Namespace) -> Iterator[Table]:
    files = {name: file_of(name, args) for name in args.models}
    rows: list[list[Cell]] = []
    agrees = True
    for name, file in files.items():
        model = MODELS[name]
        for batch in model.batches:
            ours, theirs, difference = measure(file, model, batch, args)
            shape = " x ".join(map(str, [batch, *model.row]))
            rows.append([model.title, shape, ours, theirs, theirs / ours, difference])
            agrees &= difference <= TOLERANCE
    header = columns("Model", "Input", "Oarlock", "ONNX Runtime")
    header += [Column("Times as fast", "x"), Column("Difference", spec=".0e")]
    version = environment.installed_version(sys.executable, "onnxruntime")
    yield Table(
        "onnx", header, rows, f"ONNX Runtime {version}. Each engine had {args.threads} threads."
    )
    if not agrees:
        sys.exit(f"An output differs by more than {TOLERANCE} of its scale.")
