"""Activations."""

from __future__ import annotations

from numpy.typing import DTypeLike

from oarlock._build import call
from oarlock._math import cast, sigmoid, tanh
from oarlock._variable import Variable

__all__ = ["log_softmax", "relu", "sigmoid", "softmax", "tanh"]


def relu(x: Variable, name: str | None = None) -> Variable:
    return call("relu", x)


def softmax(
    x: Variable, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None
) -> Variable:
    return call("softmax", x if dtype is None else cast(x, dtype), axis=axis)


def log_softmax(
    x: Variable, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None
) -> Variable:
    return call("log_softmax", x if dtype is None else cast(x, dtype), axis=axis)
