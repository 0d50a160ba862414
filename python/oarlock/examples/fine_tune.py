"""Fine-tunes a pretrained image classifier, such as a ResNet-18 in ONNX, on Fashion-MNIST.

It gives the model a new last layer, trains all of it, and writes the result as ONNX again.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tqdm import tqdm

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import nn, static
from oarlock.examples._command import launch, make_parser, prepare_folder
from oarlock.examples.fashion_mnist import DATA, SIDE, Array, load

BATCH = 32
STEPS = 600
LEARNING_RATE = 5e-3
ENLARGED = 2 * SIDE  # For a model that takes any size.
# Models that were trained on ImageNet expect each channel to be normalised by these.
MEANS = np.array([0.485, 0.456, 0.406], "float32")[:, None, None]
DEVIATIONS = np.array([0.229, 0.224, 0.225], "float32")[:, None, None]


def features_of(program: static.Program) -> static.Variable:
    """Returns the input of the last dense layer.

    `Block.var` also finds a value by its ONNX name.
    """
    matmuls = [op for op in program.global_block().ops if op.type == "matmul"]
    if not matmuls:
        raise ValueError("the model does not end in a dense layer")
    return program.global_block().var(matmuls[-1].input_arg_names[0])


def prepared(images: Array, sizes: tuple[int, ...]) -> Array:
    """Converts grey images to the normalised colour images, of this size, that the model takes."""
    height, width = (size if size > 0 else ENLARGED for size in sizes)
    images = images[:, :, np.arange(height) * SIDE // height]
    return np.asarray((images[..., np.arange(width) * SIDE // width] - MEANS) / DEVIATIONS)


class Tuner:
    """The model, its programs and its executor. The weights live in the global scope."""

    def __init__(self, model: Path, steps: int) -> None:
        self.executor = static.Executor(paddle.CPUPlace())
        self.main, feeds, _ = static.load_inference_model(model, self.executor)
        self.image = self.main.global_block().var(feeds[0])
        if len(feeds) != 1 or self.image.ndim != 4 or self.image.shape[:2] != (-1, 3):
            raise ValueError(f"the model must take any number of colour images, not {self.image}")
        for weight in self.main.all_parameters():
            weight.trainable = True

        startup = static.Program()  # For what is new. The loaded weights have their values.
        with static.program_guard(self.main, startup):
            features = features_of(self.main)
            head = nn.Linear(features.shape[-1], 10, nn.initializer.Constant(0))
            self.logits = head(features)
            self.loss = F.cross_entropy(self.logits, static.data("label", [-1], "int64"))
            self.rate = paddle.optimizer.lr.CosineAnnealingDecay(LEARNING_RATE, max(steps, 1))
            self.test = self.main.clone(for_test=True)
            paddle.optimizer.Momentum(self.rate, 0.9).minimize(self.loss)
        self.executor.run(startup)

    def step(self, images: Array, labels: Array) -> float:
        feed = {self.image.name: prepared(images, self.image.shape[2:]), "label": labels}
        (loss,) = self.executor.run(self.main, feed, [self.loss])
        self.rate.step()
        return float(loss)

    def predict(self, images: Array) -> Array:
        classes = []
        for batch in np.split(images, range(BATCH, len(images), BATCH)):
            feed = {self.image.name: prepared(batch, self.image.shape[2:])}
            classes.append(self.executor.run(self.test, feed, [self.logits])[0].argmax(1))
        return np.concatenate(classes)

    def export(self, path: Path) -> None:
        with tempfile.TemporaryDirectory() as folder:
            static.save_inference_model(f"{folder}/tuned", self.image, self.logits)
            paddle.onnx.export(folder, path)


def batches(images: Array, labels: Array, steps: int, seed: int) -> Iterator[tuple[Array, Array]]:
    for rows in np.random.default_rng(seed).integers(len(images), size=(steps, BATCH)):
        yield images[rows], labels[rows]


def run(args: argparse.Namespace) -> None:
    snapshots = [args.model, Path(f"{args.model}.onnx"), *args.model.glob("*.onnx")]
    if args.output.exists() and any(map(args.output.samefile, filter(Path.exists, snapshots))):
        raise ValueError(f"{args.output} is the model itself; give another --output")
    if args.output.is_dir():
        raise ValueError(f"{args.output} is a folder; --output takes a file")
    prepare_folder(args.output.parent)
    images, labels = load(args.data, "t10k")
    tuner = Tuner(args.model, args.steps)
    with tempfile.TemporaryDirectory() as folder:
        tuner.export(Path(folder, "trial.onnx"))  # So that what would fail at the end fails now.
    training = batches(*load(args.data, "train"), args.steps, args.seed)
    with tqdm(training, total=args.steps, unit="step") as bar:
        for batch in bar:
            bar.set_postfix_str(f"loss {tuner.step(*batch):.3f}", refresh=False)
    tuner.export(args.output)
    print(f"test accuracy: {np.mean(tuner.predict(images) == labels):.2%}")
    print(f"Wrote the tuned model to {args.output}.")


if __name__ == "__main__":
    parser = make_parser("fine_tune", __doc__, picture=False, steps=STEPS)
    add = parser.add_argument
    add("model", type=Path, help="the pretrained model, in ONNX or any other format that loads")
    add("--data", type=Path, default=DATA, metavar="DIR", help=f"default: {DATA}")
    add("--output", type=Path, default="tuned.onnx", metavar="FILE", help="default: tuned.onnx")
    launch(parser, run)
