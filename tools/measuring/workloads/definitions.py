"""Each workload's first weights, batch and optimizer, which all sides share.

Sequences are time-major, and matrices are [in, out]. An LSTM's gates are in the order input,
forget, candidate, output; a GRU's are reset, update, candidate.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from measuring.workloads.resnets import UnitShape, resnet18_shapes, resnet50_shapes

Array: TypeAlias = NDArray[Any]
Step: TypeAlias = Callable[[], float]  # One whole training step, which returns the loss.

ADAM_RATE = 1e-3
SGD_RATE = 0.1
PADDING = -100  # The label past the end of a row.
PENDULUMS = 4
GPT_LAYERS = 4
TIME_STEP = 0.01
# The peers cut `longseq` into segments: this divisor of its length is nearest to its square root.
SEGMENT_STEPS = 40


@dataclass(frozen=True)
class Workload:
    weights: dict[str, Array]
    batch: dict[str, Array]
    flops: int  # In one step's matrix products, forward and backward, without padding.
    optimizer: Literal["adam", "sgd"] = "adam"
    # How far the sides' first losses may differ, relatively. Weights start small, so that loss is
    # close to that of guessing, and a wrong cell would move it little.
    tolerance: float = 2e-6


class _RandomArrays:
    def __init__(self) -> None:
        self._generator = np.random.default_rng(0)

    def __call__(self, *shape: int) -> Array:
        return (0.05 * self._generator.standard_normal(shape)).astype("float32")

    def each(self, **shapes: tuple[int, ...]) -> dict[str, Array]:
        return {name: self(*shape) for name, shape in shapes.items()}

    def ids(self, limit: int, *shape: int) -> Array:
        return self._generator.integers(0, limit, shape)


def _flops(rows: int, weights: dict[str, Array], *names: str) -> int:
    """Counts the operations in multiplying the rows by each named matrix, with both gradients."""
    return 6 * rows * sum(weights[name].size for name in names)


def mlp() -> Workload:
    """784-256-256-10, batch 64, Adam"""
    draw = _RandomArrays()
    p = draw.each(w1=(784, 256), b1=(256,), w2=(256, 256), b2=(256,), w3=(256, 10), b3=(10,))
    flops = _flops(64, p, "w1", "w2", "w3") - _flops(64, p, "w1") // 3  # x needs no gradient.
    return Workload(p, {"x": draw(64, 784), "y": draw.ids(10, 64)}, flops)


def lstm() -> Workload:
    """word model: two LSTMs of 200, 10,000 words, 20 steps, batch 20, SGD"""
    draw = _RandomArrays()
    p = draw.each(e=(10000, 200), wo=(200, 10000), bo=(10000,))
    p |= draw.each(w0=(400, 800), b0=(800,), w1=(400, 800), b1=(800,))
    batch = {"x": draw.ids(10000, 20, 20), "y": draw.ids(10000, 20, 20)}
    return Workload(p, batch, _flops(20 * 20, p, "w0", "w1", "wo"), "sgd")


def _normalised_lstm(steps: int) -> Workload:
    draw = _RandomArrays()
    p = draw.each(e=(65, 128), w=(256, 512), g=(512,), b=(512,), wo=(128, 65), bo=(65,))
    p["g"] += 1
    batch = {"x": draw.ids(65, steps, 32), "y": draw.ids(65, steps, 32)}
    # The normalised recurrence magnifies rounding errors from step to step.
    return Workload(p, batch, _flops(steps * 32, p, "w", "wo"), tolerance=1e-4)


def cell() -> Workload:
    """layer-normalised LSTM of 128, 100 steps, batch 32, Adam"""
    return _normalised_lstm(100)


def longseq() -> Workload:
    """`cell` over 2,000 steps, with the embedding and the loss inside the step"""
    workload = _normalised_lstm(2000)
    # Embeddings of unit variance outweigh the state. With `cell`'s small ones the recurrence is
    # chaotic, and over so many steps its gradient overflows.
    workload.weights["e"] *= 20
    return replace(workload, tolerance=Workload.tolerance)


def tinyrnn() -> Workload:
    """tanh cell of 32, 1,000 steps, batch 4, Adam"""
    draw = _RandomArrays()
    p = draw.each(wx=(8, 32), wh=(32, 32), b=(32,), wo=(32, 1))
    batch = {"x": draw(1000, 4, 8), "y": draw(1000, 4, 1)}
    return Workload(p, batch, _flops(1000 * 4, p, "wx", "wh", "wo"))


def bigru() -> Workload:
    """tagger: bidirectional GRU of 93 on inputs of 75, rows of 5 to 47 steps, batch 19, Adam"""
    words, inputs, width, tags, steps, rows = 1003, 75, 93, 17, 47, 19
    draw = _RandomArrays()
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
    draw = _RandomArrays()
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


def attention() -> Workload:
    """LSTM encoder and decoder of 256, additive attention, 64 + 64 steps, batch 32, Adam"""
    words, width, steps, rows = 1000, 256, 64, 32
    draw = _RandomArrays()
    p = draw.each(encoder=(words, width), we=(2 * width, 4 * width), be=(4 * width,))
    p |= draw.each(e=(words, width), wo=(width, words), bo=(words,))
    p |= draw.each(wk=(width, width), wq=(width, width), v=(width,))
    p |= draw.each(w=(3 * width, 4 * width), b=(4 * width,))
    batch = {key: draw.ids(words, steps, rows) for key in ("source", "x", "y")}
    flops = _flops(steps * rows, p, "we", "wk", "wq", "w", "wo")
    scores_and_context = 2 * _flops(steps * rows * steps, p, "v")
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


def cnn() -> Workload:
    """two convolutions with pooling on 28 x 28, batch 64, Adam"""
    draw = _RandomArrays()
    p = draw.each(c1=(32, 1, 3, 3), b1=(32,), c2=(64, 32, 3, 3), b2=(64,))
    p |= draw.each(w3=(3136, 128), b3=(128,), w4=(128, 10), b4=(10,))
    first = _flops(64 * 28 * 28, p, "c1") * 2 // 3  # x needs no gradient.
    flops = first + _flops(64 * 14 * 14, p, "c2") + _flops(64, p, "w3", "w4")
    return Workload(p, {"x": draw(64, 1, 28, 28), "y": draw.ids(10, 64)}, flops)


def gpt() -> Workload:
    """4 transformer layers of 128 with 4 heads, 128 tokens, batch 16, Adam"""
    draw = _RandomArrays()
    p = draw.each(e=(65, 128), pos=(128, 128), wo=(128, 65))
    matrices = {"qkv": (128, 384), "o": (128, 128), "up": (128, 512), "down": (512, 128)}
    for i in range(GPT_LAYERS):
        p |= {f"{name}{i}": draw(*shape) for name, shape in matrices.items()}
        for norm in "12":
            p[f"g{norm}{i}"], p[f"h{norm}{i}"] = 1 + draw(128), draw(128)
    names = [f"{name}{i}" for name in matrices for i in range(GPT_LAYERS)]
    attention = 6 * 16 * GPT_LAYERS * 2 * 128**3  # With the half that the causal mask hides.
    batch = {"x": draw.ids(65, 16, 128), "y": draw.ids(65, 16, 128)}
    return Workload(p, batch, _flops(16 * 128, p, "wo", *names) + attention)


def _resnet(units: list[UnitShape], images: int) -> Workload:
    draw = _RandomArrays()
    p = draw.each(wo=(units[-1].filters, 1000), bo=(1000,))
    flops = _flops(images, p, "wo")
    for name, filters, channels, kernel, output_size in units:
        p[f"w{name}"] = draw(filters, channels, kernel, kernel)
        p[f"g{name}"], p[f"h{name}"] = 1 + draw(filters), draw(filters)
        flops += _flops(images * output_size**2, p, f"w{name}")
    flops -= _flops(images * 112**2, p, "wstem") // 3  # x needs no gradient.
    batch = {"x": draw(images, 3, 224, 224), "y": draw.ids(1000, images)}
    return Workload(p, batch, flops, tolerance=2e-5)


def resnet18() -> Workload:
    """ResNet-18 on 224 x 224, 1,000 classes, batch 16, Adam"""
    return _resnet(resnet18_shapes(), 16)


def resnet50() -> Workload:
    """ResNet-50 on 224 x 224, 1,000 classes, batch 8, Adam"""
    return _resnet(resnet50_shapes(), 8)


# The workloads whose speed is compared.
WORKLOADS = {
    f.__name__: f for f in (mlp, lstm, cell, tinyrnn, bigru, decoder, simulator, cnn, gpt, resnet18)
}
MEMORY_WORKLOADS = {f.__name__: f for f in (attention, longseq, resnet50, gpt)}
ALL_WORKLOADS = WORKLOADS | MEMORY_WORKLOADS


def describe(names: Iterable[str]) -> str:
    """A list of the named workloads, for --help."""
    return "workloads:\n" + "\n".join(f"  {k:10} {ALL_WORKLOADS[k].__doc__}" for k in names)
