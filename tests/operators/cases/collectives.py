"""The collectives in a process that is alone. tests/executor/distributed has several ranks."""

import numpy as np

from oarlock._graph import build as _build
from operators.harness import ANY, NUMBERS, Case, op

SHAPES = [[(3, 5)], [()], [(0, 2)]]


def mean_in_halves(x):
    return _build.call("finish_mean", _build.call("start_mean", x, x), x)


CASES = [
    Case("all_reduce", op("all_reduce"), lambda x: x, SHAPES, NUMBERS),
    Case("all_gather", op("all_gather"), lambda x: x[np.newaxis], SHAPES, ANY),
    Case("broadcast", op("broadcast"), lambda x: x, SHAPES, ANY),
    Case("barrier", op("barrier"), lambda x: x, [[()]], gradient=False),
    Case("start_mean", mean_in_halves, lambda x: x, SHAPES),
    Case("finish_mean", mean_in_halves, lambda x: x, SHAPES),
]
