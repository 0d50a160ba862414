"""Random activations, and the dropouts for self-normalising networks."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock._graph.build import Size, call, convert, program_of, size_of, variable
from oarlock._graph.errors import fail, number
from oarlock._graph.program import program_guard
from oarlock._graph.variable import Variable
from oarlock._ops.creation import ones_like
from oarlock._ops.math import where
from oarlock._ops.random import uniform
from oarlock.nn.functional._common import dropout

__all__ = ["alpha_dropout", "feature_alpha_dropout", "gumbel_softmax", "rrelu"]

_SELU_LIMIT = -1.0507009873554805 * 1.6732632423543772  # What selu gives for minus infinity.


def _uniform_like(x: Variable, low: float, high: float) -> Variable:
    shape: list[Size] = [size_of(x, axis) for axis in range(x.ndim)]
    with program_guard(program_of([x])):
        return uniform(shape, x.dtype, low, high)


def _alpha_dropout(
    function: str, x: Variable, p: float, training: bool, axes: Sequence[int] | None
) -> Variable:
    p = number(function, "p", p, least=0, most=1)
    if not training or p == 0:
        return variable(function, x)
    scale = 0 if p == 1 else ((1 - p) * (1 + p * _SELU_LIMIT**2)) ** -0.5
    kept = dropout(ones_like(x), p, axes) > 0
    return call("by_mode", (where(kept, x, _SELU_LIMIT) - p * _SELU_LIMIT) * scale, x)


def alpha_dropout(
    x: Variable, p: float = 0.5, training: bool = True, name: str | None = None
) -> Variable:
    """A dropout that keeps a mean of 0 and a variance of 1. A test clone turns it off."""
    return _alpha_dropout("alpha_dropout", x, p, training, None)


def feature_alpha_dropout(
    x: Variable, p: float = 0.5, training: bool = True, name: str | None = None
) -> Variable:
    """As `alpha_dropout`, for whole channels."""
    if variable("feature_alpha_dropout", x).ndim < 2:
        fail(ValueError, f"feature_alpha_dropout: it takes a batch and channels, not {x}")
    return _alpha_dropout("feature_alpha_dropout", x, p, training, [0, 1])


def rrelu(
    x: Variable,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = True,
    name: str | None = None,
) -> Variable:
    """Each element draws its slope below 0. Outside training or in a test clone, it's the mean."""
    lower = number("rrelu", "lower", lower, least=0, most=1)
    upper = number("rrelu", "upper", upper, least=lower, most=1)
    on_average = call("leaky_relu", x, slope=(lower + upper) / 2)
    if not training or lower == upper:
        return on_average
    return call("by_mode", where(x < 0, x * _uniform_like(x, lower, upper), x), on_average)


def gumbel_softmax(
    x: Variable,
    temperature: float = 1.0,
    hard: bool = False,
    axis: int = -1,
    name: str | None = None,
) -> Variable:
    """A soft draw from the logits `x`. With `hard` it is one-hot, with the soft one's gradient."""
    if not number("gumbel_softmax", "temperature", temperature) > 0:
        fail(ValueError, f"gumbel_softmax: temperature must be above 0, not {temperature}")
    unit = _uniform_like(variable("gumbel_softmax", x), 0, 1).clip(1e-30, 1 - 2**-24)
    soft = call("softmax", (x - (-unit.log()).log()) / temperature, axis=axis)
    if not hard:
        return soft
    positions = ones_like(x, "int64").cumsum(axis) - 1
    chosen = convert(positions == soft.argmax(axis, keepdim=True), x.dtype)
    return chosen + (soft - soft.detach())
