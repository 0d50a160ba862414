"""Trains the Fashion-MNIST example's classifier in Oarlock, and the same recipe in PyTorch.

Both start from the same weights and see the same batches. It prints their test accuracies, and
exits with status 1 if they are more than half a point apart.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from measuring.common import environment, timing
from measuring.common.table import Column, Table
from oarlock.examples import fashion_mnist as example

TOLERANCE = 0.5  # In percentage points.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--epochs", type=timing.count, default=example.EPOCHS, help=f"default: {example.EPOCHS}")
    add("--seed", type=int, default=0, help="default: 0")
    add("--data", type=Path, default=example.DATA, metavar="DIR", help=f"default: {example.DATA}")
    environment.add_arguments(parser)


def run(args: argparse.Namespace) -> Iterator[Table]:
    version = environment.installed_version(args.peers_python, "torch")
    if version is None:
        raise ValueError(f"{args.peers_python} has no PyTorch; see tools/setup_peers")
    images, labels = example.load(args.data, "train")
    test_images, test_labels = example.load(args.data, "t10k")
    classifier = example.Classifier(images, labels, args.seed)

    # Reads the orders ahead and rewinds, so that Oarlock's training is exactly the example's run.
    start = classifier.loader.state_dict()
    orders = [np.concatenate(list(classifier.loader.batch_sampler)) for _ in range(args.epochs)]
    classifier.loader.set_state_dict(start)

    task: dict[str, Any] = {
        key: w.get_value() for key, w in classifier.network.state_dict().items()
    }
    task |= {"orders": np.array(orders), "images": images, "labels": labels}
    task |= {"test_images": test_images, "test_labels": test_labels}
    task |= {"batch": np.array(example.BATCH), "rate": np.array(example.LEARNING_RATE)}

    classifier.train(args.epochs)
    ours = 100 * float(np.mean(classifier.predict(test_images) == test_labels))

    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, **task)
        peer = subprocess.run(
            [args.peers_python, "-m", "measuring.peers.torch_learning", file.name],
            env=os.environ | {"PYTHONPATH": str(environment.TOOLS)},
            stdout=subprocess.PIPE,
            text=True,
        )
    if peer.returncode:
        raise ValueError(f"PyTorch ended with status {peer.returncode}")
    theirs = 100 * float(peer.stdout.split()[-1])
    gap = round(abs(ours - theirs), 2)
    yield Table(
        "learning",
        [Column("Framework"), Column("Test accuracy", "%", ".2f")],
        [["Oarlock", ours], [f"PyTorch {version}", theirs]],
        f"They are {gap:.2f} points apart.",
    )
    if gap > TOLERANCE:
        sys.exit(f"The accuracies are more than {TOLERANCE} points apart.")
