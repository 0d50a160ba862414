"""Trains a convolutional network to tell ten kinds of clothes apart, on Fashion-MNIST.

It prints the accuracy on the test images, and draws the first of them with their predicted classes.
"""

import argparse
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import io, nn, static
from oarlock.examples._command import launch, make_parser
from oarlock.examples._picture import drawing

Array: TypeAlias = NDArray[Any]

DATA = Path("/usr/share/datasets/fashion-mnist")
CLASSES = "T-shirt Trouser Pullover Dress Coat Sandal Shirt Sneaker Bag Boot"
SIDE = 28
BATCH = 64
LEARNING_RATE = 1e-3
EPOCHS = 5


def load(folder: Path, part: str) -> tuple[Array, Array]:
    """The part "train" or "t10k": images of [count, 1, 28, 28] from 0 to 1, and their labels."""
    paths = folder / f"{part}-images-idx3-ubyte.gz", folder / f"{part}-labels-idx1-ubyte.gz"
    try:
        data = paddle.vision.datasets.FashionMNIST(*paths)
    except FileNotFoundError as error:
        raise ValueError(
            f"there is no {error.filename}; install Debian's dataset-fashion-mnist, or give "
            "--data DIR"
        ) from None
    if data.labels.max() > 9:
        raise ValueError(f"{paths[1]} is damaged: its labels must be from 0 to 9")
    return data.images.reshape(-1, 1, SIDE, SIDE) / np.float32(255), data.labels[:, 0]


def block(inputs: int, outputs: int) -> list[nn.Layer]:
    """Halves the height and the width."""
    return [nn.Conv2D(inputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2D(2)]


class Classifier:
    """The network, its programs and its training data. The weights live in the global scope."""

    def __init__(self, images: Array, labels: Array, seed: int) -> None:
        paddle.seed(seed)
        self.main, startup = static.Program(), static.Program()
        with static.program_guard(self.main, startup):
            image = static.data("image", [-1, 1, SIDE, SIDE])
            label = static.data("label", [-1], "int64")
            self.network = nn.Sequential(
                *block(1, 32),
                *block(32, 64),
                nn.Flatten(),
                nn.Linear(64 * 7 * 7, 128),
                nn.ReLU(),
                nn.Linear(128, 10),
            )
            self.logits = self.network(image)
            self.loss = F.cross_entropy(self.logits, label)
            self.test = self.main.clone(for_test=True)
            paddle.optimizer.Adam(LEARNING_RATE).minimize(self.loss)

        samples = io.TensorDataset([images, labels])
        self.loader = io.DataLoader(
            samples, [image, label], return_list=False, batch_size=BATCH, shuffle=True
        )
        self.executor = static.Executor(paddle.CPUPlace())
        self.executor.run(startup)

    def train(self, epochs: int) -> None:
        with tqdm(total=epochs * len(self.loader), unit="step") as bar:
            for epoch in range(1, epochs + 1):
                for feed in self.loader:
                    (loss,) = self.executor.run(self.main, feed, [self.loss])
                    bar.set_postfix_str(f"epoch {epoch}, loss {loss:.3f}", refresh=False)
                    bar.update()

    def predict(self, images: Array) -> Array:
        """The class of each image. The logits do not depend on the labels, so none are fed."""
        batches = np.split(images, range(BATCH, len(images), BATCH))
        logits = [self.executor.run(self.test, {"image": x}, [self.logits])[0] for x in batches]
        return np.asarray(np.concatenate(logits).argmax(1))


def draw(path: Path, images: Array, labels: Array, predictions: Array) -> None:
    """Shows the first images. A wrong prediction is red, with the true class below it."""
    names = CLASSES.split()
    with drawing(path, 8.5, 5.5) as figure:
        for i, image in enumerate(images[:32]):
            axes = figure.add_subplot(4, 8, i + 1, xticks=[], yticks=[], frame_on=False)
            axes.imshow(image[0], cmap="gray_r", vmin=0, vmax=1, interpolation="none")
            if predictions[i] == labels[i]:
                axes.set_xlabel(names[predictions[i]])
            else:
                axes.set_xlabel(f"{names[predictions[i]]}\ntrue: {names[labels[i]]}", color="red")


def run(args: argparse.Namespace) -> None:
    images, labels = load(args.data, "t10k")
    classifier = Classifier(*load(args.data, "train"), args.seed)
    classifier.train(args.epochs)
    predictions = classifier.predict(images)
    print(f"test accuracy: {np.mean(predictions == labels):.2%}")
    draw(args.picture, images, labels, predictions)
    print(f"Drew test images and their predicted classes in {args.picture}.")


if __name__ == "__main__":
    parser = make_parser("fashion_mnist", __doc__, epochs=EPOCHS)
    parser.add_argument("--data", type=Path, default=DATA, metavar="DIR", help=f"default: {DATA}")
    launch(parser, run)
