"""Activations that are given by name."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from oarlock._graph.errors import fail
from oarlock._graph.variable import Variable
from oarlock._ops import math as _math
from oarlock.nn.functional import _activation

_Function = Callable[[Variable], Variable]

_NOT_BY_NAME = ("maxout", "prelu")
# The functions of one argument, and Paddle's operator names where they differ.
_FUNCTIONS: dict[str, _Function] = {
    **{
        name: getattr(_activation, name) for name in _activation.__all__ if name not in _NOT_BY_NAME
    },
    **{name: getattr(_math, name) for name in ("abs", "exp", "log", "sqrt", "square")},
    "hard_shrink": _activation.hardshrink,
    "hard_sigmoid": partial(_activation.hardsigmoid, slope=0.2),
    "hard_swish": _activation.hardswish,
    "logsigmoid": _activation.log_sigmoid,
    "tanh_shrink": _activation.tanhshrink,
}


def activation_named(function: str, name: str | None) -> _Function:
    """None names the identity."""
    if name is None:
        return lambda x: x
    if name not in _FUNCTIONS:
        fail(
            ValueError,
            f"{function}: the activation must be one of {sorted(_FUNCTIONS)}, not {name!r}",
        )
    return _FUNCTIONS[name]
