"""The arrays that the cases of `tools/measure ops` name. Each has a small and a large size."""

import re
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
Draw: TypeAlias = Callable[[np.random.Generator, Shape], Array]
SIZES = ("small", "large")


def _normal(rng: np.random.Generator, shape: Shape) -> Array:
    return rng.standard_normal(shape, "float32")


def _unit(rng: np.random.Generator, shape: Shape) -> Array:
    return rng.uniform(0.1, 0.9, shape).astype("float32")


def _positive_definite(rng: np.random.Generator, shape: Shape) -> Array:
    a = _normal(rng, shape)
    return np.asarray(a @ a.swapaxes(-1, -2) / shape[-1] + np.eye(shape[-1]), "float32")


def _below(limit: int) -> Draw:
    return lambda rng, shape: rng.integers(0, limit, shape)


def _permutations(rng: np.random.Generator, shape: Shape) -> Array:
    return rng.random(shape).argsort(-1)


class Operand(NamedTuple):
    small: Shape
    large: Shape
    draw: Draw = _normal
    trained: bool = True  # Whether it takes a gradient, if it holds floats.


_MATRIX = (128, 256), (1024, 1000)
OPERANDS = {
    "x": Operand(*_MATRIX),
    "y": Operand(*_MATRIX),
    "u": Operand(*_MATRIX, _unit),
    "target": Operand(*_MATRIX, _unit, False),
    "double": Operand(*_MATRIX, lambda rng, shape: rng.standard_normal(shape)),
    "i": Operand(*_MATRIX, _below(128)),
    "j": Operand(*_MATRIX, _below(128)),
    "order": Operand(*_MATRIX, _permutations),
    "mask": Operand(*_MATRIX, lambda rng, shape: rng.random(shape) < 0.3),
    "other_mask": Operand(*_MATRIX, lambda rng, shape: rng.random(shape) < 0.5),
    "row": Operand((256,), (1000,)),
    "column": Operand((128, 1), (1024, 1)),
    "labels": Operand((128,), (1024,), _below(128)),
    "rows": Operand((128,), (1024,), _permutations),
    "v": Operand((10_000,), (1_000_000,)),
    "ids": Operand((10_000,), (1_000_000,), _below(1000)),
    "edges": Operand((100,), (1000,), lambda rng, shape: np.sort(_normal(rng, shape)), False),
    "points": Operand((2000, 3), (200_000, 3)),
    "tokens": Operand((16, 50), (64, 256), _below(1000)),
    "states": Operand((16, 50, 64), (32, 128, 256)),
    "heads": Operand((4, 64, 4, 32), (8, 256, 8, 64)),
    "signal": Operand((16, 32, 100), (32, 32, 4000)),
    "image": Operand((8, 32, 28, 28), (16, 32, 96, 96)),
    "channel": Operand((32,), (32,), _unit),
    "statistic": Operand((32,), (32,), _unit, False),
    "volume": Operand((2, 16, 8, 16, 16), (2, 16, 24, 32, 32)),
    "spd": Operand((100, 100), (700, 700), _positive_definite),
    "sides": Operand((100, 20), (700, 700)),
    "spds": Operand((256, 3, 3), (4096, 8, 8), _positive_definite),
    "each_side": Operand((256, 3, 1), (4096, 8, 2)),
}


def has_sizes(expression: str) -> bool:
    return not OPERANDS.keys().isdisjoint(re.findall(r"(?<![.\w])\w+", expression))


def operands_of(expression: str, size: str) -> dict[str, tuple[Array, bool]]:
    """The arrays that it names, each with whether it takes a gradient.

    A name such as `w_8_3` stands for normal numbers of the shape [8, 3], at either size.
    """
    found = {}
    for name in sorted(set(re.findall(r"(?<![.\w])\w+", expression))):
        operand = OPERANDS.get(name)
        if re.fullmatch(r"[a-z](_\d+)+", name):
            shape = tuple(map(int, name.split("_")[1:]))
            operand = Operand(shape, shape)
        if operand is not None:
            rng = np.random.default_rng(zlib.crc32(name.encode()))
            array = operand.draw(rng, getattr(operand, size))
            found[name] = array, operand.trained and array.dtype.kind == "f"
    return found
