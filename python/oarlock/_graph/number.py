"""Python numbers that are passed to a traced function.

Such a number may change from call to call, so a trace must not simply keep its value. Arithmetic on
it is recorded, and where it meets a tensor it becomes an input of the program. Any other use pins
what was learnt about it: after `if step % 4 == 0`, the trace serves only the calls in which that
comparison comes out the same.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

# Computes a value from the numbers that were passed to one call.
Formula: TypeAlias = Callable[[Sequence[float]], Any]
Pins: TypeAlias = list[tuple[Formula, Any]]


def _combine(function: Callable[..., Any], *operands: Any) -> Number:
    formulas = [formula_of(x) for x in operands]
    pins = next(x._pins for x in operands if type(x) is Number)
    return Number(
        function(*map(example_of, operands)),
        lambda numbers: function(*(formula(numbers) for formula in formulas)),
        pins,
    )


def _binary(function: Callable[[Any, Any], Any], *, reflected: bool = False) -> Any:
    def method(self: Number, other: Any) -> Any:
        operands = (other, self) if reflected else (self, other)
        if isinstance(other, int | float | np.number):
            result = _combine(function, *operands)
            return pinned(result) if isinstance(result._example, bool | np.bool_) else result
        if hasattr(other, "_var"):  # The Variable's own operator takes the number as an input.
            return NotImplemented
        return function(*map(pinned, operands))

    return method


class Number:
    """It passes for the int or float that it stands for, also in `isinstance`."""

    __slots__ = ("_example", "_formula", "_pins")
    __array_priority__ = 1  # So that NumPy's scalars leave their operators to this class.

    def __init__(self, example: Any, formula: Formula, pins: Pins) -> None:
        self._example, self._formula, self._pins = example, formula, pins

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._example)

    __add__, __radd__ = _binary(operator.add), _binary(operator.add, reflected=True)
    __sub__, __rsub__ = _binary(operator.sub), _binary(operator.sub, reflected=True)
    __mul__, __rmul__ = _binary(operator.mul), _binary(operator.mul, reflected=True)
    __mod__, __rmod__ = _binary(operator.mod), _binary(operator.mod, reflected=True)
    __pow__, __rpow__ = _binary(operator.pow), _binary(operator.pow, reflected=True)
    __truediv__ = _binary(operator.truediv)
    __rtruediv__ = _binary(operator.truediv, reflected=True)
    __floordiv__ = _binary(operator.floordiv)
    __rfloordiv__ = _binary(operator.floordiv, reflected=True)
    __divmod__, __rdivmod__ = (
        lambda self, other: (self // other, self % other),
        lambda self, other: (other // self, other % self),
    )
    __and__, __rand__ = _binary(operator.and_), _binary(operator.and_, reflected=True)
    __or__, __ror__ = _binary(operator.or_), _binary(operator.or_, reflected=True)
    __xor__, __rxor__ = _binary(operator.xor), _binary(operator.xor, reflected=True)
    __lshift__, __rlshift__ = _binary(operator.lshift), _binary(operator.lshift, reflected=True)
    __rshift__, __rrshift__ = _binary(operator.rshift), _binary(operator.rshift, reflected=True)
    __lt__, __le__, __eq__ = _binary(operator.lt), _binary(operator.le), _binary(operator.eq)
    __gt__, __ge__, __ne__ = _binary(operator.gt), _binary(operator.ge), _binary(operator.ne)

    def __neg__(self) -> Number:
        return _combine(operator.neg, self)

    def __pos__(self) -> Number:
        return self

    def __abs__(self) -> Number:
        return _combine(abs, self)

    def __round__(self, digits: int | None = None) -> Number:
        return _combine(round, self, digits)

    def __trunc__(self) -> int:
        return int(self)

    def __bool__(self) -> bool:
        return bool(pinned(_combine(bool, self)))

    def __int__(self) -> int:
        return int(pinned(_combine(int, self)))

    def __float__(self) -> float:
        return float(pinned(self))

    def __index__(self) -> int:
        return operator.index(pinned(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(pinned(self), dtype)

    def __hash__(self) -> int:
        return hash(pinned(self))

    def __format__(self, spec: str) -> str:
        return format(pinned(self), spec)

    def __repr__(self) -> str:
        return str(pinned(self))

    def __getattr__(self, name: str) -> Any:
        getattr(self._example, name)  # A probe for a missing name must not pin the number.
        return getattr(pinned(self), name)


def numbers_in(x: Any) -> list[Number]:
    """The Numbers in lists that are nested to any depth."""
    if type(x) in (list, tuple):
        return [number for item in x for number in numbers_in(item)]
    return [x] if type(x) is Number else []


def example_of(x: Any) -> Any:
    """`x`, with each Number replaced by its value in the call that is being traced."""
    if type(x) is Number:
        return x._example
    return [example_of(item) for item in x] if numbers_in(x) else x


def formula_of(x: Any) -> Formula:
    if type(x) is Number:
        return x._formula
    if not numbers_in(x):
        return lambda _: x
    formulas = [formula_of(item) for item in x]
    return lambda numbers: [formula(numbers) for formula in formulas]


def pinned(x: Any) -> Any:
    """As `example_of`, and limits the trace to the calls in which `x` has that value."""
    for number in numbers_in(x):
        number._pins.append((number._formula, number._example))
    return example_of(x)
