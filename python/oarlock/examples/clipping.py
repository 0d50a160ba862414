"""Trains a classifier with each sample's gradient clipped, as differentially private training does.

`vmap(grad(loss))` gives a gradient for each sample. A few of the points lie far out and have wrong
labels. They throw plain gradient descent off, but move the clipped one no more than any point does.
"""

import argparse
import math
from typing import Any

import numpy as np
from tqdm import tqdm

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import func
from oarlock.examples._command import launch, make_parser
from oarlock.examples._picture import drawing

SHAPES = {"hidden": [2, 32], "bias": [32], "output": [32]}
LIMITS = {"plain": math.inf, "clipped": 1.0}  # On the norm of one sample's gradient.
LEARNING_RATE, OUTLIERS = 0.5, 10


def score(weights: Any, x: Any) -> Any:
    return F.relu(x @ weights["hidden"] + weights["bias"]) @ weights["output"]


def loss(weights: Any, point: Any, sign: Any) -> Any:
    return F.softplus(-sign * score(weights, point))


@paddle.jit.to_static
def descend(weights: Any, points: Any, signs: Any, limit: float) -> Any:
    gradients = func.vmap(func.grad(loss), (None, 0, 0))(weights, points, signs)
    norms = paddle.add_n([each.square().flatten(1).sum(1) for each in gradients.values()]).sqrt()
    factors = (limit / norms).clip(max=1) * (LEARNING_RATE / points.shape[0])
    return {name: w - paddle.tensordot(factors, gradients[name], 1) for name, w in weights.items()}


def run(args: argparse.Namespace) -> None:
    paddle.seed(args.seed)
    points, unseen = paddle.randn([2, 500, 2]).numpy()
    signs, wanted = (np.sign(x[:, 0] * x[:, 1]) for x in (points, unseen))
    points[:OUTLIERS] *= 50
    signs[:OUTLIERS] *= -1
    first = {name: paddle.randn(shape) / 2 for name, shape in SHAPES.items()}

    with drawing(args.picture, 9, 4.5) as figure:
        for position, (name, limit) in enumerate(LIMITS.items(), 1):
            weights = first
            for _ in tqdm(range(args.steps), name, unit="step"):
                weights = descend(weights, points, signs, limit)
            found = np.sign(score(weights, paddle.to_tensor(unseen)).numpy())
            print(f"{name}: {100 * np.mean(found == wanted):.1f}% of unseen points are right")
            axes = figure.add_subplot(1, 2, position, title=name)
            axes.scatter(unseen[:, 0], unseen[:, 1], s=8, c=found, cmap="coolwarm")
    print(f"Drew both classifiers' answers in {args.picture}.")


if __name__ == "__main__":
    launch(make_parser("clipping", __doc__, steps=500), run)
