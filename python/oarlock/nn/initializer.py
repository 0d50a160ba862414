"""The initial values of parameters."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from oarlock._flow.rnn import StaticRNN
from oarlock._graph.build import call, constant, convert, variable
from oarlock._graph.errors import fail
from oarlock._graph.mode import mode
from oarlock._graph.program import current_trace, default_startup_program, is_guarded, program_guard
from oarlock._graph.variable import Variable
from oarlock._missing import explain_missing
from oarlock._ops.creation import assign, full
from oarlock._ops.math import where
from oarlock._ops.matrices import matmul
from oarlock._ops.random import draw, uniform
from oarlock._trace.step import evaluate
from oarlock.nn._arguments import check_divisible, check_positive

__all__ = [
    "Assign",
    "Bilinear",
    "Constant",
    "Dirac",
    "Initializer",
    "KaimingNormal",
    "KaimingUniform",
    "Normal",
    "Orthogonal",
    "TruncatedNormal",
    "Uniform",
    "XavierNormal",
    "XavierUniform",
    "calculate_gain",
    "set_global_initializer",
]


class Initializer(ABC):
    @abstractmethod
    def _initial_value(self, shape: list[int], dtype: str) -> Variable:
        """Builds the value in the default program."""

    def __call__(self, param: Variable, block: object = None) -> None:
        """Sets an existing parameter. In a static program, it is the startup program that does."""
        if not variable(type(self).__name__, param).persistable:
            fail(ValueError, f"{type(self).__name__}: {param} is not a parameter")
        build = partial(self._initial_value, list(param.shape), param.dtype)
        if current_trace() is not None:
            param.set_value(build())
        elif mode.gives_values and not is_guarded():
            evaluate(lambda _: param.set_value(build()))
        else:
            param._attach()
            if mode.journal is not None:
                mode.journal.mark()
            startup = param._program._startup or default_startup_program()
            with program_guard(startup, startup):
                assign(build(), param)


# By the letter that ends the default name of a weight or of a bias.
_GLOBAL: dict[str, Initializer | None] = {}


def set_global_initializer(
    weight_init: Initializer | None, bias_init: Initializer | None = None
) -> None:
    """Later parameters start from these, unless their ParamAttr has its own. None undoes that."""
    for given in (weight_init, bias_init):
        if not isinstance(given, Initializer | None):
            fail(TypeError, f"set_global_initializer: it takes Initializers, not {given!r}")
    _GLOBAL.update(w=weight_init, b=bias_init)


class Constant(Initializer):
    def __init__(self, value: float = 0.0) -> None:
        self._value = value

    def _initial_value(self, shape: list[int], dtype: str) -> Variable:
        return full(shape, self._value, dtype)


class Assign(Initializer):
    def __init__(self, value: ArrayLike, name: str | None = None) -> None:
        self._value = np.array(value)

    def _initial_value(self, shape: list[int], dtype: str) -> Variable:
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

    def _initial_value(self, shape: list[int], dtype: str) -> Variable:
        return uniform(shape, dtype, self._low, self._high)


class Normal(Initializer):
    def __init__(self, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> None:
        self._mean, self._std = mean, std

    def _initial_value(self, shape: list[int], dtype: str) -> Variable:
        return draw("normal", shape, dtype, 0, mean=self._mean, std=self._std)


def _inverse_erf(y: Variable) -> Variable:
    """Winitzki's closed form, good to 3 digits, and two Newton steps that each double them."""
    shape = 0.147
    logs = call("log1p", -y * y)
    middle = logs / 2 + 2 / (math.pi * shape)
    size = ((middle * middle - logs / shape).sqrt() - middle).maximum(0).sqrt()
    x = where(y < 0, -size, size)
    for _ in range(2):
        x -= (call("erf", x) - y) * (x * x).exp() * (math.sqrt(math.pi) / 2)
    return x


class TruncatedNormal(Initializer):
    """A normal distribution cut to [a, b]. The bounds are values, not numbers of deviations."""

    # Further out than this, float64 cannot tell the distribution function from 0 or 1 well enough.
    _FURTHEST_DEVIATIONS = 6

    def __init__(
        self,
        mean: float = 0.0,
        std: float = 1.0,
        a: float = -2.0,
        b: float = 2.0,
        name: str | None = None,
    ) -> None:
        if not (std > 0 and a < b):
            fail(ValueError, f"TruncatedNormal: it needs std > 0 and a < b, not {std}, {a} and {b}")
        if max(a - mean, mean - b) > self._FURTHEST_DEVIATIONS * std:
            fail(ValueError, f"TruncatedNormal: [{a}, {b}] is too far from the mean, {mean}")
        self._mean, self._std, self._low, self._high = mean, std, a, b

    def _initial_value(self, shape: list[int], dtype: str) -> Variable:
        unit = self._std * math.sqrt(2)
        bounds = (constant([self._low, self._high], "float64") - self._mean) / unit
        low, high = call("erf", bounds).clip(-1 + 2**-52, 1 - 2**-52)
        quantiles = uniform(shape, "float64", 0, 1) * (high - low) + low
        values = _inverse_erf(quantiles) * unit + self._mean
        return convert(values.clip(self._low, self._high), dtype)


class Orthogonal(Initializer):
    """As a matrix of `shape[0]` rows, it has orthonormal rows or columns, times `gain`."""

    # Each step multiplies a small singular value by 1.5, so this many steps take 1e-9 to 1.
    _STEPS = 60

    def __init__(self, gain: float = 1.0, name: str | None = None) -> None:
        self._gain = gain

    def _initial_value(self, shape: list[int], dtype: str) -> Variable:
        if len(shape) < 2:
            fail(ValueError, f"Orthogonal: the parameter needs two axes or more, not {shape}")
        rows, columns = shape[0], math.prod(shape[1:])
        short, long = sorted((rows, columns))
        # Newton and Schulz's iteration takes all singular values of a normal matrix to 1, which
        # leaves every orthogonal one equally likely. They must start below the root of 3.
        largest = math.sqrt(short) + math.sqrt(long) + 4
        first = draw("normal", [short, long], "float64", 0, std=1 / largest)
        loop = StaticRNN(steps=self._STEPS)
        with loop.step():
            x = loop.memory(first)
            loop.update_memory(x, x * 1.5 - matmul(x, x, transpose_y=True) * 0.5 @ x)
        wide = loop.final(x) * self._gain
        return convert((wide.T if rows > columns else wide).reshape(shape), dtype)


def _fans(shape: list[int]) -> tuple[int, int]:
    """Returns the fan-in and fan-out of a matrix [in, out] or of a filter [out, in, ...]."""
    if len(shape) > 2:
        window = math.prod(shape[2:])
        return shape[1] * window, shape[0] * window
    return (shape[0], shape[-1]) if shape else (1, 1)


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
        fan_in, fan_out = _fans(shape)
        return self._gain * math.sqrt(
            2 / ((self._fan_in or fan_in) + (self._fan_out or fan_out) or 1)
        )


class XavierUniform(_Xavier):
    def _initial_value(self, shape: list[int], dtype: str) -> Variable:
        limit = math.sqrt(3) * self._deviation(shape)
        return uniform(shape, dtype, -limit, limit)


class XavierNormal(_Xavier):
    def _initial_value(self, shape: list[int], dtype: str) -> Variable:
        return draw("normal", shape, dtype, 0, std=self._deviation(shape))


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that preserves variance through this function. `param` is leaky_relu's slope."""
    slope = 0.01 if param is None else param
    linear = ["linear", "sigmoid"]
    for axes in "123":
        linear += [f"conv{axes}d", f"conv{axes}d_transpose", f"conv_transpose{axes}d"]
    gains = dict.fromkeys(linear, 1.0) | {
        "tanh": 5 / 3,
        "relu": math.sqrt(2),
        "leaky_relu": math.sqrt(2 / (1 + slope * slope)),
        "selu": 3 / 4,
    }
    if nonlinearity not in gains:
        fail(ValueError, f"calculate_gain: {nonlinearity!r} is not one of {list(gains)}")
    return gains[nonlinearity]


class _Kaiming(Initializer):
    def __init__(
        self,
        fan_in: float | None = None,
        negative_slope: float = 0.0,
        nonlinearity: str = "relu",
        mode: str = "fan_in",
    ) -> None:
        if mode != "fan_in" and (mode != "fan_out" or fan_in is not None):
            fail(
                ValueError,
                f"{type(self).__name__}: mode must be 'fan_in', or 'fan_out' with no fan_in given, "
                f"not {mode!r}",
            )
        self._fan_in, self._mode = fan_in, mode
        self._gain = calculate_gain(nonlinearity, negative_slope)

    def _deviation(self, shape: list[int]) -> float:
        fan_in, fan_out = _fans(shape)
        fan = fan_out if self._mode == "fan_out" else self._fan_in or fan_in
        return self._gain / math.sqrt(fan or 1)


class KaimingUniform(_Kaiming):
    def _initial_value(self, shape: list[int], dtype: str) -> Variable:
        limit = math.sqrt(3) * self._deviation(shape)
        return uniform(shape, dtype, -limit, limit)


class KaimingNormal(_Kaiming):
    def _initial_value(self, shape: list[int], dtype: str) -> Variable:
        return draw("normal", shape, dtype, 0, std=self._deviation(shape))


class Dirac(Initializer):
    """Makes a convolution pass on its input, in as many channels of each group as it can."""

    def __init__(self, groups: int = 1, name: str | None = None) -> None:
        check_positive("Dirac", groups=groups)
        self._groups = groups

    def _initial_value(self, shape: list[int], dtype: str) -> Variable:
        if len(shape) not in (3, 4, 5):
            fail(ValueError, f"Dirac: the parameter must be a filter of rank 3 to 5, not {shape}")
        check_divisible("Dirac", self._groups, out_channels=shape[0])
        filters = np.zeros(shape)
        identity = np.tile(np.eye(shape[0] // self._groups, shape[1]), (self._groups, 1))
        filters.T[tuple(size // 2 for size in shape[:1:-1])] = identity.T
        return constant(filters, dtype)


class Bilinear(Initializer):
    """Makes each square filter of a transposed convolution a tent, for upsampling."""

    def _initial_value(self, shape: list[int], dtype: str) -> Variable:
        if len(shape) != 4 or shape[2] != shape[3]:
            fail(ValueError, f"Bilinear: the parameter must hold square filters, not {shape}")
        size, factor = shape[3], (shape[3] + 1) // 2
        centre = factor - (1 + factor % 2) / 2
        # As in Paddle, the row of a tap is not rounded down, which skews the tent.
        rows, columns = np.arange(size * size) / size, np.arange(size * size) % size
        tent = (1 - abs(rows - centre) / factor) * (1 - abs(columns - centre) / factor)
        return constant(np.broadcast_to(tent.reshape(size, size), shape).copy(), dtype)


explain_missing(__name__)
