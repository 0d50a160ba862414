"""Each workload's first weights, batch and optimizer, which all sides share.

Sequences are time-major, and matrices are [in, out]. An LSTM's gates are in the order input,
forget, candidate, output; a GRU's are reset, update, candidate.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Step: TypeAlias = Callable[[], float]  # One whole training step, which returns the loss.

ADAM_RATE = 1e-3
SGD_RATE = 0.1
PADDING = -100  # The label past the end of a row.
PENDULUMS = 4
TIME_STEP = 0.01


@dataclass(frozen=True)
class Workload:
    weights: dict[str, Array]
    batch: dict[str, Array]
    flops: int  # Of one step's matrix products, forward and backward, without padding.
    optimizer: Literal["adam", "sgd"] = "adam"
    # How far the sides' first losses may differ, relatively. Weights start small, so that loss is
    # close to that of guessing, and a wrong cell would move it little.
    tolerance: float = 2e-6


class _Draw:
    def __init__(self) -> None:
        self._generator = np.random.default_rng(0)

    def __call__(self, *shape: int) -> Array:
        return (0.05 * self._generator.standard_normal(shape)).astype("float32")

    def each(self, **shapes: tuple[int, ...]) -> dict[str, Array]:
        return {name: self(*shape) for name, shape in shapes.items()}

    def ids(self, limit: int, *shape: int) -> Array:
        return self._generator.integers(0, limit, shape)


def _flops(rows: int, weights: dict[str, Array], *names: str) -> int:
    """Of multiplying so many rows by each named matrix, and of both gradients."""
    return 6 * rows * sum(weights[name].size for name in names)


def mlp() -> Workload:
    """784-256-256-10, batch 64, Adam"""
    draw = _Draw()
    p = draw.each(w1=(784, 256), b1=(256,), w2=(256, 256), b2=(256,), w3=(256, 10), b3=(10,))
    flops = _flops(64, p, "w1", "w2", "w3") - _flops(64, p, "w1") // 3  # x needs no gradient.
    return Workload(p, {"x": draw(64, 784), "y": draw.ids(10, 64)}, flops)


def lstm() -> Workload:
    """word model: two LSTMs of 200, 10,000 words, 20 steps, batch 20, SGD"""
    draw = _Draw()
    p = draw.each(e=(10000, 200), wo=(200, 10000), bo=(10000,))
    p |= draw.each(w0=(400, 800), b0=(800,), w1=(400, 800), b1=(800,))
    batch = {"x": draw.ids(10000, 20, 20), "y": draw.ids(10000, 20, 20)}
    return Workload(p, batch, _flops(20 * 20, p, "w0", "w1", "wo"), "sgd")


def cell() -> Workload:
    """layer-normalised LSTM of 128, 100 steps, batch 32, Adam"""
    draw = _Draw()
    p = draw.each(e=(65, 128), w=(256, 512), g=(512,), b=(512,), wo=(128, 65), bo=(65,))
    p["g"] += 1
    batch = {"x": draw.ids(65, 100, 32), "y": draw.ids(65, 100, 32)}
    # The normalised recurrence magnifies rounding errors from step to step.
    return Workload(p, batch, _flops(100 * 32, p, "w", "wo"), tolerance=1e-4)


def tinyrnn() -> Workload:
    """tanh cell of 32, 1,000 steps, batch 4, Adam"""
    draw = _Draw()
    p = draw.each(wx=(8, 32), wh=(32, 32), b=(32,), wo=(32, 1))
    batch = {"x": draw(1000, 4, 8), "y": draw(1000, 4, 1)}
    return Workload(p, batch, _flops(1000 * 4, p, "wx", "wh", "wo"))


def bigru() -> Workload:
    """tagger: bidirectional GRU of 93 on inputs of 75, rows of 5 to 47 steps, batch 19, Adam"""
    words, inputs, width, tags, steps, rows = 1003, 75, 93, 17, 47, 19
    draw = _Draw()
    p = draw.each(e=(words, inputs), wo=(2 * width, tags), bo=(tags,))
    for direction in "01":
        p[f"wx{direction}"], p[f"bx{direction}"] = draw(inputs, 3 * width), draw(3 * width)
        p[f"wh{direction}"], p[f"bh{direction}"] = draw(width, 3 * width), draw(3 * width)
    lengths = 5 + draw.ids(steps - 4, rows)
    lengths[:2] = steps, 5
    labels = np.where(np.arange(steps)[:, None] < lengths, draw.ids(tags, steps, rows), PADDING)
    batch = {"x": draw.ids(words, steps, rows), "lengths": lengths, "y": labels}
    return Workload(p, batch, _flops(int(lengths.sum()), p, "wx0", "wh0", "wx1", "wh1", "wo"))


def decoder() -> Workload:
    """LSTM of 128 with additive attention over 40 states, 30 steps, batch 32, 1,000 words, Adam"""
    words, width, sources, steps, rows = 1000, 128, 40, 30, 32
    draw = _Draw()
    # The encoder is an embedding: its states need a gradient, but add no loop of their own.
    p = draw.each(encoder=(words, width), e=(words, width), wo=(width, words), bo=(words,))
    p |= draw.each(wk=(width, width), wq=(width, width), v=(width,))
    p |= draw.each(w=(3 * width, 4 * width), b=(4 * width,))
    batch = {
        "source": draw.ids(words, rows, sources),
        "x": draw.ids(words, steps, rows),
        "y": draw.ids(words, steps, rows),
    }
    flops = _flops(steps * rows, p, "wq", "w", "wo") + _flops(rows * sources, p, "wk")
    scores_and_context = 2 * _flops(steps * rows * sources, p, "v")
    return Workload(p, batch, flops + scores_and_context)


def swing(
    p: dict[str, Any], angles: list[Any], speeds: list[Any], force: Any, sin: Callable[[Any], Any]
) -> tuple[list[Any], list[Any]]:
    """One semi-implicit Euler step of a chain of damped pendulums, whose first is driven.

    It takes the scalars of any framework, and returns the next angles and speeds.
    """
    springs = [p["coupling"] * (angles[i + 1] - angles[i]) for i in range(PENDULUMS - 1)]
    next_speeds = []
    for i, (angle, speed) in enumerate(zip(angles, speeds, strict=True)):
        pull = p["gain"] * force if i == 0 else -springs[i - 1]
        if i < len(springs):
            pull = pull + springs[i]
        acceleration = pull - p[f"k{i}"] * sin(angle) - p["damping"] * speed
        next_speeds.append(speed + TIME_STEP * acceleration)
    return [a + TIME_STEP * s for a, s in zip(angles, next_speeds, strict=True)], next_speeds


def simulator() -> Workload:
    """four coupled pendulums in float64: 8 scalars over 10,000 steps, 7 fitted constants, Adam"""
    truth = {"k0": 1.0, "k1": 1.4, "k2": 0.8, "k3": 1.2, "coupling": 2, "damping": 0.3, "gain": 1}
    time = TIME_STEP * np.arange(10_000)
    forces = np.sin(0.9 * time) + 0.5 * np.sin(2.3 * time)
    angles, speeds, observed = [0.0] * PENDULUMS, [0.0] * PENDULUMS, []
    for force in forces:
        angles, speeds = swing(truth, angles, speeds, force, math.sin)
        observed.append(angles[-1])
    guess = {name: np.array(1.25 * value) for name, value in truth.items()}
    return Workload(guess, {"x": forces, "y": np.array(observed)}, flops=0, tolerance=1e-10)


WORKLOADS = {f.__name__: f for f in (mlp, lstm, cell, tinyrnn, bigru, decoder, simulator)}
