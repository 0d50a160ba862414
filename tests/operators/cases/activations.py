"""Activations."""

import math
from functools import partial

import numpy as np

import oarlock.nn.functional as F
from operators.harness import Case

SHAPES = [[(3, 7)], [()]]
erf = np.vectorize(math.erf, otypes=["float64"])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softplus(x):
    return np.logaddexp(x, 0)


def elu(x, alpha=1.0, rate=1.0):
    return np.where(x > 0, x, alpha * np.expm1(x * rate))


def approximate_gelu(x):
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


def activation(op, build, numpy, label=""):
    def rounded(x):
        return np.asarray(numpy(x.astype("float64"))).astype(x.dtype)

    return Case(op, build, rounded, SHAPES, domain=(-7, 7), label=label)


CASES = [
    activation("relu6", F.relu6, lambda x: np.clip(x, 0, 6)),
    activation("hardtanh", partial(F.hardtanh, min=-2, max=3), lambda x: np.clip(x, -2, 3)),
    activation(
        "hardsigmoid",
        partial(F.hardsigmoid, slope=0.2, offset=0.4),
        lambda x: np.clip(0.2 * x + 0.4, 0, 1),
    ),
    activation("hardswish", F.hardswish, lambda x: x * np.clip(x + 3, 0, 6) / 6),
    activation("leaky_relu", F.leaky_relu, lambda x: np.maximum(x, 0.01 * x)),
    activation(
        "thresholded_relu",
        partial(F.thresholded_relu, threshold=2, value=-1),
        lambda x: np.where(x <= 2, -1, x),
    ),
    activation("hardshrink", partial(F.hardshrink, threshold=2), lambda x: x * (abs(x) > 2)),
    activation("softshrink", partial(F.softshrink, threshold=2), lambda x: x - np.clip(x, -2, 2)),
    activation("tanhshrink", F.tanhshrink, lambda x: x - np.tanh(x)),
    activation("elu", partial(F.elu, alpha=0.5), partial(elu, alpha=0.5)),
    activation("celu", partial(F.celu, alpha=2), partial(elu, alpha=2, rate=0.5)),
    activation("selu", F.selu, lambda x: 1.0507009873554805 * elu(x, 1.6732632423543772)),
    activation("log_sigmoid", F.log_sigmoid, lambda x: -softplus(-x)),
    activation(
        "softplus",
        partial(F.softplus, beta=2, threshold=6),
        lambda x: np.where(2 * x > 6, x, softplus(2 * x) / 2),
    ),
    activation("mish", F.mish, lambda x: x * np.tanh(softplus(x))),
    activation("silu", F.silu, lambda x: x * sigmoid(x)),
    activation("softsign", F.softsign, lambda x: x / (1 + abs(x))),
    activation("gelu", F.gelu, lambda x: x * (1 + erf(x / math.sqrt(2))) / 2),
    activation("gelu", partial(F.gelu, approximate=True), approximate_gelu, "approximate"),
    Case("glu", partial(F.glu, axis=0), lambda x: x[:2] * sigmoid(x[2:]), [[(4, 5)]]),
    Case(
        "prelu",
        F.prelu,
        lambda x, slopes: np.where(x > 0, x, x * slopes.reshape(-1, 1)),
        [[(2, 3, 4), (3,)], [(2, 3, 4), (1,)], [(2, 3, 4), ()]],
    ),
]
