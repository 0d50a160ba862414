"""Variables. Their arithmetic, and the methods that are functions too, are in _methods.py."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import oarlock
from oarlock import _core
from oarlock._dtype import Array
from oarlock._methods import Methods
from oarlock._missing import explains_missing

if TYPE_CHECKING:
    from oarlock._program import Block, Program
    from oarlock._scope import Scope

Operand: TypeAlias = "Variable | float | Array"


@explains_missing
class Variable(Methods):
    """A tensor in a program. It has a type and a shape, and a value only in a run or a scope."""

    __slots__ = ("_program", "_var")
    __array_ufunc__ = None  # Makes NumPy leave `array + variable` to us.

    def __init__(self, program: Program, var: _core.Var) -> None:
        self._program = program
        self._var = var

    @property
    def name(self) -> str:
        return self._var.name

    @property
    def dtype(self) -> str:
        return self._var.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """With -1 for a size that only a run can tell."""
        return tuple(self._var.shape)

    @property
    def ndim(self) -> int:
        return len(self._var.shape)

    @property
    def block(self) -> Block:
        return self._program.block(self._var.block)

    @property
    def is_data(self) -> bool:
        return self._var.is_data

    @property
    def is_parameter(self) -> bool:
        return self._var.is_parameter

    @property
    def persistable(self) -> bool:
        return self._var.persistable

    @persistable.setter
    def persistable(self, value: bool) -> None:
        self._var.persistable = value

    @property
    def stop_gradient(self) -> bool:
        return self._var.stop_gradient

    @stop_gradient.setter
    def stop_gradient(self, value: bool) -> None:
        self._var.stop_gradient = value

    @property
    def trainable(self) -> bool:
        return self.is_parameter and not self.stop_gradient

    @trainable.setter
    def trainable(self, value: bool) -> None:
        self.stop_gradient = not value

    @property
    def T(self) -> Variable:
        return self.transpose(list(range(self.ndim))[::-1])

    @property
    def mT(self) -> Variable:
        return self.swapaxes(-2, -1)

    @property
    def size(self) -> Variable:
        return self.numel()

    def dim(self) -> int:
        return self.ndim

    def detach(self) -> Variable:
        """The same value, through which no gradient passes."""
        result = oarlock._build.call("stop_gradient", self)
        result.stop_gradient = True
        return result

    def get_value(self, scope: Scope | None = None) -> Array:
        """A copy of a persistable's value."""
        return (scope or oarlock.static.global_scope())._values.get(self.name)

    def set_value(self, value: Array, scope: Scope | None = None) -> None:
        array = oarlock._scope.to_array(self.name, value, self.dtype)
        if (array.dtype.name, array.shape) != (self.dtype, self.shape):
            kind = ValueError if array.dtype.name == self.dtype else TypeError
            raise kind(f"{self!r} cannot be set to {array.dtype}{list(array.shape)}")
        (scope or oarlock.static.global_scope())._values.set(self.name, array)

    def __getitem__(self, index: Any) -> Variable:
        return oarlock._indexing.getitem(self, index)

    def __setitem__(self, index: Any, value: Operand) -> None:
        """Overwrites the variable, as `assign` does. Earlier ops see the old value."""
        oarlock.assign(oarlock._indexing.setitem(self, index, value), self)
        # The gradient must reach `value` even through a constant.
        if isinstance(value, Variable) and not (value.stop_gradient or self.persistable):
            self.stop_gradient = False

    def __len__(self) -> int:
        if self.ndim == 0 or self.shape[0] < 0:
            raise TypeError(f"the length of {self!r} is not known until it runs")
        return self.shape[0]

    def __iter__(self) -> Iterator[Variable]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> NoReturn:
        raise TypeError(f"{self!r} has no truth value until it runs; use where() to choose by it")

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(f"{self!r} has no value until it runs; fetch it from Executor.run")

    def __repr__(self) -> str:
        return f"Variable({self.name!r}, {self.dtype}{list(self.shape)})"

    def __hash__(self) -> int:
        return hash(self._var)

    def __eq__(self, other: Any) -> Variable:  # type: ignore[override]
        if other is None or isinstance(other, str):
            return NotImplemented
        return oarlock.equal(self, other)

    def __ne__(self, other: Any) -> Variable:  # type: ignore[override]
        if other is None or isinstance(other, str):
            return NotImplemented
        return oarlock.not_equal(self, other)

    def __invert__(self) -> Variable:
        return oarlock._build.call("logical_not", self)

    def __xor__(self, other: Operand) -> Variable:
        return (self | other) & ~(self & other)

    __rxor__ = __xor__
