"""Activations."""

from __future__ import annotations

from numpy.typing import DTypeLike

from oarlock._graph.build import axis_of, call, size_of, variable
from oarlock._graph.errors import fail, unsupported
from oarlock._graph.variable import Variable
from oarlock._ops.math import cast, sigmoid, tanh
from oarlock.nn._arguments import channel_axis, check_divisible, check_positive

__all__: list[str] = [
    "celu",
    "elu",
    "gelu",
    "glu",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "leaky_relu",
    "log_sigmoid",
    "log_softmax",
    "logsigmoid",
    "maxout",
    "mish",
    "prelu",
    "relu",
    "relu6",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "softshrink",
    "softsign",
    "swiglu",
    "swish",
    "tanh",
    "tanhshrink",
    "thresholded_relu",
]


def relu(x: Variable, name: str | None = None) -> Variable:
    return call("relu", x)


def relu6(x: Variable, name: str | None = None) -> Variable:
    return call("relu6", x)


def leaky_relu(x: Variable, negative_slope: float = 0.01, name: str | None = None) -> Variable:
    return call("leaky_relu", x, slope=negative_slope)


def prelu(
    x: Variable, weight: Variable, data_format: str = "NCHW", name: str | None = None
) -> Variable:
    """`weight` is the slope below 0: one number, or one for each channel."""
    if variable("prelu", weight).ndim > 1:
        fail(ValueError, f"prelu: the weight must be one number or a vector, not {weight}")
    return call("prelu", x, weight, axis=channel_axis("prelu", data_format))


def thresholded_relu(
    x: Variable, threshold: float = 1.0, value: float = 0.0, name: str | None = None
) -> Variable:
    return call("thresholded_relu", x, threshold=threshold, value=value)


def hardtanh(x: Variable, min: float = -1.0, max: float = 1.0, name: str | None = None) -> Variable:
    return call("hardtanh", x, min=min, max=max)


def hardsigmoid(
    x: Variable, slope: float = 0.1666667, offset: float = 0.5, name: str | None = None
) -> Variable:
    return call("hardsigmoid", x, slope=slope, offset=offset)


def hardswish(x: Variable, name: str | None = None) -> Variable:
    return call("hardswish", x)


def hardshrink(x: Variable, threshold: float = 0.5, name: str | None = None) -> Variable:
    return call("hardshrink", x, threshold=threshold)


def softshrink(x: Variable, threshold: float = 0.5, name: str | None = None) -> Variable:
    return call("softshrink", x, threshold=threshold)


def tanhshrink(x: Variable, name: str | None = None) -> Variable:
    return call("tanhshrink", x)


def elu(x: Variable, alpha: float = 1.0, name: str | None = None) -> Variable:
    return call("elu", x, alpha=alpha)


def celu(x: Variable, alpha: float = 1.0, name: str | None = None) -> Variable:
    return call("celu", x, alpha=alpha)


def selu(
    x: Variable,
    scale: float = 1.0507009873554805,
    alpha: float = 1.6732632423543772,
    name: str | None = None,
) -> Variable:
    return call("selu", x, scale=scale, alpha=alpha)


def gelu(x: Variable, approximate: bool | str = False, name: str | None = None) -> Variable:
    """`approximate` may also be "tanh", for True, or "none"."""
    if isinstance(approximate, str):
        if approximate not in ("tanh", "none"):
            fail(ValueError, f"gelu: approximate cannot be {approximate!r}")
        approximate = approximate == "tanh"
    return call("gelu", x, approximate=bool(approximate))


def silu(x: Variable, inplace: bool = False, name: str | None = None) -> Variable:
    unsupported("silu", inplace=bool(inplace))
    return call("silu", x)


def swish(x: Variable, name: str | None = None) -> Variable:
    return call("silu", x)


def mish(x: Variable, name: str | None = None) -> Variable:
    return call("mish", x)


def softplus(
    x: Variable, beta: float = 1, threshold: float = 20, name: str | None = None
) -> Variable:
    return call("softplus", x, beta=beta, threshold=threshold)


def softsign(x: Variable, name: str | None = None) -> Variable:
    return call("softsign", x)


def log_sigmoid(x: Variable, name: str | None = None) -> Variable:
    return call("log_sigmoid", x)


def glu(x: Variable, axis: int = -1, name: str | None = None) -> Variable:
    """The first half along the axis, times the sigmoid of the second."""
    return call("glu", x, axis=axis)


def softmax(
    x: Variable, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None
) -> Variable:
    return call("softmax", x if dtype is None else cast(x, dtype), axis=axis)


def log_softmax(
    x: Variable, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None
) -> Variable:
    return call("log_softmax", x if dtype is None else cast(x, dtype), axis=axis)


def logsigmoid(x: Variable, name: str | None = None) -> Variable:
    return log_sigmoid(x)


def swiglu(x: Variable, y: Variable | None = None, name: str | None = None) -> Variable:
    """silu(x) * y. Without `y`, the two are the halves of the last axis of `x`."""
    gate, values = variable("swiglu", x).split(2, -1) if y is None else (x, y)
    return silu(gate) * values


def maxout(x: Variable, groups: int, axis: int = 1, name: str | None = None) -> Variable:
    """The greatest of each run of `groups` channels."""
    check_positive("maxout", groups=groups)
    axis = axis_of("maxout", axis, variable("maxout", x).ndim)
    if x.shape[axis] >= 0:
        check_divisible("maxout", groups, channels=x.shape[axis])
    runs = x.unflatten(axis, [size_of(x, axis) // groups, groups])
    # Unlike `max`, this gives the whole gradient to the first of equal elements.
    first = runs.argmax(axis + 1, keepdim=True)
    return runs.take_along_axis(first, axis + 1).squeeze(axis + 1)
