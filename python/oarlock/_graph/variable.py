"""Variables. Their operators, and the methods that append ops, come from _ops/methods.py."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from oarlock import _core
from oarlock._graph.dtypes import Array
from oarlock._missing import explains_missing
from oarlock._runtime.scope import Scope, global_scope, to_array

if TYPE_CHECKING:
    from oarlock._graph.program import Block, Program
    from oarlock._ops.methods import Methods
else:
    Methods = object  # At run time its members are attached to Variable, not inherited.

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
        """The sizes, with -1 for one that is not known until the program runs."""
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

    def dim(self) -> int:
        return self.ndim

    def get_value(self, scope: Scope | None = None) -> Array:
        """A copy of a persistable's value."""
        return (scope or global_scope())._value(self.name)

    def set_value(self, value: Array, scope: Scope | None = None) -> None:
        scope = scope or global_scope()
        scope._loaded.resolve_collisions(self._program)
        scope._write({self.name: self._checked(value)})

    def _checked(self, value: Array) -> Array:
        array = to_array(self.name, value, self.dtype)
        if (array.dtype.name, array.shape) != (self.dtype, self.shape):
            kind = ValueError if array.dtype.name == self.dtype else TypeError
            raise kind(f"{self!r} cannot be set to {array.dtype}{list(array.shape)}")
        return array

    def _attach(self, program: Program | None = None) -> None:
        """Is called before each use in a program. Only VariableCopy needs it."""

    def __copy__(self) -> Variable:
        return self

    def __len__(self) -> int:
        if self.ndim == 0 or self.shape[0] < 0:
            raise TypeError(f"the length of {self!r} is not known until it runs")
        return self.shape[0]

    def __bool__(self) -> NoReturn:
        raise TypeError(f"{self!r} has no truth value until it runs; use where() to choose by it")

    def __array__(self, *args: Any, **kwargs: Any) -> Array:
        raise TypeError(f"{self!r} has no value until it runs; fetch it from Executor.run")

    def __repr__(self) -> str:
        return f"Variable({self.name!r}, {self.dtype}{list(self.shape)})"

    def __hash__(self) -> int:
        return hash(self._var)
