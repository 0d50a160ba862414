"""The first values of parameters."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from oarlock._build import constant
from oarlock._creation import draw, full, uniform
from oarlock._errors import fail
from oarlock._variable import Variable

__all__ = [
    "Assign",
    "Constant",
    "Initializer",
    "Normal",
    "Uniform",
    "XavierNormal",
    "XavierUniform",
]


class Initializer(ABC):
    @abstractmethod
    def _first_value(self, shape: list[int], dtype: str) -> Variable:
        """Builds the value in the default program."""


class Constant(Initializer):
    def __init__(self, value: float = 0.0) -> None:
        self._value = value

    def _first_value(self, shape: list[int], dtype: str) -> Variable:
        return full(shape, self._value, dtype)


class Assign(Initializer):
    def __init__(self, value: ArrayLike, name: str | None = None) -> None:
        self._value = np.array(value)

    def _first_value(self, shape: list[int], dtype: str) -> Variable:
        given = list(self._value.shape)
        if given != shape and (len(given) > 1 or self._value.size != math.prod(shape)):
            fail(
                ValueError,
                f"Assign: the parameter has the shape {shape}, but the value has {given}",
            )
        return constant(self._value.reshape(shape), dtype)


class Uniform(Initializer):
    def __init__(self, low: float = -1.0, high: float = 1.0, name: str | None = None) -> None:
        self._low, self._high = low, high

    def _first_value(self, shape: list[int], dtype: str) -> Variable:
        return uniform(shape, dtype, self._low, self._high)


class Normal(Initializer):
    def __init__(self, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> None:
        self._mean, self._std = mean, std

    def _first_value(self, shape: list[int], dtype: str) -> Variable:
        return draw("normal", shape, dtype, 0, mean=self._mean, std=self._std)


class _Xavier(Initializer):
    def __init__(
        self,
        fan_in: float | None = None,
        fan_out: float | None = None,
        gain: float = 1.0,
        name: str | None = None,
    ) -> None:
        self._fan_in, self._fan_out, self._gain = fan_in, fan_out, gain

    def _deviation(self, shape: list[int]) -> float:
        # A matrix is [in, out], and a convolution's filter [out, in, ...].
        if len(shape) > 2:
            fan_in, fan_out = (size * math.prod(shape[2:]) for size in (shape[1], shape[0]))
        else:
            fan_in, fan_out = (shape[0], shape[-1]) if shape else (1, 1)
        return self._gain * math.sqrt(
            2 / ((self._fan_in or fan_in) + (self._fan_out or fan_out) or 1)
        )


class XavierUniform(_Xavier):
    def _first_value(self, shape: list[int], dtype: str) -> Variable:
        limit = math.sqrt(3) * self._deviation(shape)
        return uniform(shape, dtype, -limit, limit)


class XavierNormal(_Xavier):
    def _first_value(self, shape: list[int], dtype: str) -> Variable:
        return draw("normal", shape, dtype, 0, std=self._deviation(shape))
