#!/usr/bin/env python3
"""Trains the Fashion-MNIST example's classifier in Oarlock, and the same recipe in PyTorch.

Both start from the same weights and see the same batches. It prints their test accuracies, and
exits with status 1 if they are more than half a point apart.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from workloads import environment

TOLERANCE = 0.5  # In percentage points.


def compare(args: argparse.Namespace) -> None:
    version = environment.installed_version(args.peers_python, "torch")
    if version is None:
        raise ValueError(f"{args.peers_python} has no PyTorch; see tools/setup_peers")
    images, labels = example.load(args.data, "train")
    test_images, test_labels = example.load(args.data, "t10k")
    classifier = example.Classifier(images, labels, args.seed)

    # Reads the orders ahead and rewinds, so that Oarlock's half is exactly the example's run.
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
    print(f"Oarlock: {ours:.2f}%", flush=True)

    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, **task)
        peer = subprocess.run(
            [args.peers_python, "-m", "workloads.torch_learning", file.name],
            env=os.environ | {"PYTHONPATH": str(environment.TOOLS)},
            stdout=subprocess.PIPE,
            text=True,
        )
    if peer.returncode:
        raise ValueError(f"PyTorch's half ended with status {peer.returncode}")
    theirs = 100 * float(peer.stdout.split()[-1])
    print(f"PyTorch {version}: {theirs:.2f}%")
    gap = round(abs(ours - theirs), 2)
    print(f"They are {gap:.2f} points apart; the limit is {TOLERANCE}.")
    sys.exit(1 if gap > TOLERANCE else 0)


if __name__ == "__main__":
    environment.enter_venv()
    import numpy as np

    from oarlock.examples import fashion_mnist as example
    from oarlock.examples._command import launch, make_parser

    parser = make_parser("compare_learning", __doc__, picture=False, epochs=example.EPOCHS)
    parser.add_argument(
        "--data", type=Path, default=example.DATA, metavar="DIR", help=f"default: {example.DATA}"
    )
    environment.add_arguments(parser)
    launch(parser, compare)
