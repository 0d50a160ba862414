"""Quantises two models with `inference.quantize`, and measures what they lose.

The Fashion-MNIST example's classifier is trained here, calibrated on training images, and tested on
the test images. MiniLM embeds sentences of Python's documentation, and is calibrated on others. The
command fails if int8 costs the first half a point, or leaves the second a mean cosine under 0.99.
"""

import argparse
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from measuring.common import environment, timing
from measuring.common.table import Cell, Column, Table
from measuring.serving.onnx_comparison import cached_file
from oarlock import inference, static
from oarlock.examples import fashion_mnist as example
from oarlock.examples._sentences import read_tokenizer

Feed: TypeAlias = dict[str, NDArray[Any]]

MOST_POINTS_LOST = 0.5
LEAST_COSINE = 0.99
CALIBRATION_FEEDS = 8
SENTENCES = 200
MODELS = ["fashion_mnist", "minilm"]
# The type of the weights, and whether there are calibration inputs.
FORMS = [("int8", False), ("int8", True), ("int4", False)]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--models", nargs="+", choices=MODELS, default=MODELS, help="default: both")
    add("--epochs", type=timing.count, default=example.EPOCHS, help=f"default: {example.EPOCHS}")
    add("--data", type=Path, default=example.DATA, metavar="DIR", help=f"default: {example.DATA}")
    environment.add_arguments(parser)


def _first_outputs(model: Path, feeds: list[Feed]) -> list[NDArray[Any]]:
    config = inference.Config(model)
    config.set_cpu_math_library_num_threads(0)
    predictor = inference.create_predictor(config)
    return [predictor.run(feed)[0] for feed in feeds]


def _rows(source: Path, samples: list[Feed], score: Callable[[Path], float]) -> list[list[Cell]]:
    """The form, the megabytes and the score of the source, and then of each of FORMS."""
    rows: list[list[Cell]] = [["float32", source.stat().st_size / 1e6, score(source)]]
    with tempfile.TemporaryDirectory() as folder:
        target = Path(folder, "quantized.oarmodel")
        for dtype, calibrated in FORMS:
            report = inference.quantize(source, target, dtype, samples if calibrated else None)
            form = f"{dtype}, calibrated" if calibrated else dtype
            rows.append([form, report.target_bytes / 1e6, score(target)])
    return rows


def _classifier(args: argparse.Namespace) -> Table:
    images, labels = example.load(args.data, "train")
    test_images, test_labels = example.load(args.data, "t10k")
    classifier = example.Classifier(images, labels, seed=0)
    classifier.train(args.epochs)

    def batches(x: NDArray[Any]) -> list[Feed]:
        return [{"image": x[i : i + example.BATCH]} for i in range(0, len(x), example.BATCH)]

    def accuracy(model: Path) -> float:
        logits = np.concatenate(_first_outputs(model, batches(test_images)))
        return 100 * float(np.mean(logits.argmax(1) == test_labels))

    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "classifier.oarmodel")
        image = classifier.main.global_block().var("image")
        static.save_inference_model(source, image, classifier.logits)
        rows = _rows(source, batches(images)[:CALIBRATION_FEEDS], accuracy)
    columns = [Column("Fashion-MNIST"), Column("File", " MB"), Column("Accuracy", "%", ".2f")]
    return Table("quantized_classifier", columns, rows)


def _sentences() -> list[str]:
    """Sentences of prose, in a seeded order."""
    text = " ".join(" ".join(topics.values()).split())
    found = sorted(set(re.findall(r"(?<=\. )[A-Z][a-z]+ [\w ,;()'-]{30,200}\.(?= [A-Z])", text)))
    return [found[i] for i in np.random.default_rng(0).permutation(len(found))]


def _embedder(args: argparse.Namespace) -> Table:
    source = cached_file("minilm", args.peers_python)
    tokenizer = read_tokenizer(cached_file("minilm_tokenizer", args.peers_python, ".json"))
    feeds = []
    for sentence in _sentences()[: CALIBRATION_FEEDS + SENTENCES]:
        encoded = tokenizer.encode(sentence)  # The tokenizer may pad.
        ids = np.compress(encoded.attention_mask, encoded.ids).astype("int64")[None]
        mask, types = np.ones_like(ids), np.zeros_like(ids)
        feeds.append({"input_ids": ids, "attention_mask": mask, "token_type_ids": types})

    def embeddings(model: Path) -> NDArray[Any]:
        tokens = _first_outputs(model, feeds[CALIBRATION_FEEDS:])
        means = np.stack([each[0].mean(0) for each in tokens])
        return np.asarray(means / np.linalg.norm(means, axis=1, keepdims=True))

    exact = embeddings(source)

    def cosine(model: Path) -> float:
        return float((embeddings(model) * exact).sum(1).mean())

    columns = [Column("MiniLM"), Column("File", " MB"), Column("Mean cosine", spec=".4f")]
    return Table("quantized_minilm", columns, _rows(source, feeds[:CALIBRATION_FEEDS], cosine))


def _worst_int8(scores: dict[str, float]) -> float:
    return float(np.min([score for form, score in scores.items() if form.startswith("int8")]))


def run(args: argparse.Namespace) -> Iterator[Table]:
    if "fashion_mnist" in args.models:
        table = _classifier(args)
        yield table
        scores = table.figures("Accuracy")
        if not scores["float32"] - _worst_int8(scores) < MOST_POINTS_LOST:
            sys.exit(f"The classifier loses {MOST_POINTS_LOST} points or more in int8.")
    if "minilm" in args.models:
        table = _embedder(args)
        yield table
        if not _worst_int8(table.figures("Mean cosine")) >= LEAST_COSINE:
            sys.exit(f"MiniLM's mean cosine in int8 is under {LEAST_COSINE}.")
