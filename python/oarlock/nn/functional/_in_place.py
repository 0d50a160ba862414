"""Activations that overwrite their input, as `assign` does. Earlier ops see the old value."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from oarlock._graph.variable import Variable
from oarlock._ops.creation import assign
from oarlock.nn.functional import _activation

__all__ = ["elu_", "hardtanh_", "leaky_relu_", "relu_", "softmax_", "tanh_", "thresholded_relu_"]


def _overwriting(function: Callable[..., Variable]) -> Callable[..., Variable]:
    @functools.wraps(function)
    def in_place(x: Variable, *args: Any, **kwargs: Any) -> Variable:
        assign(function(x, *args, **kwargs), x)
        return x

    in_place.__name__ = in_place.__qualname__ = f"{function.__name__}_"
    in_place.__module__, in_place.__doc__ = __name__, f"`{function.__name__}`, written over `x`."
    return in_place


elu_ = _overwriting(_activation.elu)
hardtanh_ = _overwriting(_activation.hardtanh)
leaky_relu_ = _overwriting(_activation.leaky_relu)
relu_ = _overwriting(_activation.relu)
softmax_ = _overwriting(_activation.softmax)
tanh_ = _overwriting(_activation.tanh)
thresholded_relu_ = _overwriting(_activation.thresholded_relu)
