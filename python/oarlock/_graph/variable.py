"""Variables. Most of their members come from _ops/methods.py and _trace/methods.py."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, TypeAlias

from oarlock import _core
from oarlock._graph.dtypes import Array, name_of
from oarlock._graph.errors import is_user_module
from oarlock._graph.shape import Shape
from oarlock._missing import explains_missing
from oarlock._runtime.scope import Scope, global_scope, to_array

if TYPE_CHECKING:
    from oarlock._graph.program import Block, Program
    from oarlock._ops.methods import Methods
    from oarlock._trace.array import TensorArray
    from oarlock._trace.methods import ValueMethods

    class _Attached(Methods, ValueMethods): ...

else:
    _Attached = object  # At run time those members are attached to Variable, not inherited.

Operand: TypeAlias = "Variable | float | Array"


class Edits:
    """Counts the changes to layers and parameters, so that a trace can tell that it still holds."""

    count = 0


@explains_missing
class Variable(_Attached):
    """A tensor in a program. It has a type and a shape, and a value only in a run or a scope."""

    __slots__ = ("__weakref__", "_program", "_value", "_var")

    def __init__(self, program: Program, var: _core.Var) -> None:
        self._program = program
        self._var = var
        # Set if it has outlived its trace or its journal. It then stands for this value.
        self._value: TensorArray | None = None
        if program._live is not None:
            program._live[id(self)] = self

    @property
    def name(self) -> str:
        return self._var.name

    @property
    def dtype(self) -> str:
        return self._var.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """The sizes, with -1 for one that is not known until the program runs.

        In a trace, the user's code gets a variable for such a size, so that it can compute with it.
        """
        if self._value is not None:
            return self._value.shape
        sizes, trace = Shape(self._var.shape), self._program._trace
        if trace and -1 in sizes and is_user_module(sys._getframe(1).f_globals.get("__name__", "")):
            return trace.sizes_of(self)
        return sizes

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
        if self.persistable and self._var.stop_gradient != value:
            Edits.count += 1
        self._note_switch()
        self._var.stop_gradient = value

    @property
    def trainable(self) -> bool:
        return self.is_parameter and not self.stop_gradient

    @trainable.setter
    def trainable(self, value: bool) -> None:
        self.stop_gradient = not value

    def dim(self) -> int:
        return self.ndim

    def _read(self, scope: Scope | None = None) -> Array:
        return (scope or global_scope())._value(self.name)

    def _write(self, value: Array, scope: Scope | None = None) -> None:
        scope = scope or global_scope()
        scope._loaded.resolve_collisions(self._program)
        scope._write({self.name: self._checked(value)})

    def _checked(self, value: Array) -> Array:
        array = to_array(self.name, value, self.dtype)
        if (name_of(array.dtype), array.shape) != (self.dtype, self.shape):
            kind = ValueError if name_of(array.dtype) == self.dtype else TypeError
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

    def __repr__(self) -> str:
        if self._value is not None:
            return repr(self._value)
        return f"Variable({self.name!r}, {self.dtype}{list(self._var.shape)})"

    def __hash__(self) -> int:
        return hash(self._var)
