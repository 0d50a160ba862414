"""Variables, with Python's operators and Paddle's methods."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import oarlock
from oarlock import _core
from oarlock._dtype import Array

if TYPE_CHECKING:
    from oarlock._program import Block, Program
    from oarlock._scope import Scope

Operand: TypeAlias = "Variable | float | Array"


def _method(name: str) -> Callable[..., Variable]:
    """The function `oarlock.<name>` as a method. Those functions need this class to exist first."""

    def method(self: Variable, *args: Any, **kwargs: Any) -> Variable:
        result: Variable = getattr(oarlock, name)(self, *args, **kwargs)
        return result

    method.__name__ = name
    return method


def _reflected(name: str) -> Callable[[Variable, Operand], Variable]:
    def method(self: Variable, other: Operand) -> Variable:
        result: Variable = getattr(oarlock, name)(other, self)
        return result

    return method


class Variable:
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
        return oarlock._manipulation.index(self, index)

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

    add = __add__ = _method("add")
    subtract = __sub__ = _method("subtract")
    multiply = __mul__ = _method("multiply")
    divide = __truediv__ = _method("divide")
    floor_divide = __floordiv__ = _method("floor_divide")
    remainder = __mod__ = _method("remainder")
    pow = __pow__ = _method("pow")
    matmul = __matmul__ = _method("matmul")
    neg = __neg__ = _method("neg")
    abs = __abs__ = _method("abs")
    less_than = __lt__ = _method("less_than")
    less_equal = __le__ = _method("less_equal")
    greater_than = __gt__ = _method("greater_than")
    greater_equal = __ge__ = _method("greater_equal")
    logical_and = _method("logical_and")
    logical_or = _method("logical_or")
    logical_not = _method("logical_not")
    cast = astype = _method("cast")

    __radd__ = _reflected("add")
    __rsub__ = _reflected("subtract")
    __rmul__ = _reflected("multiply")
    __rtruediv__ = _reflected("divide")
    __rfloordiv__ = _reflected("floor_divide")
    __rmod__ = _reflected("remainder")
    __rpow__ = _reflected("pow")
    __rmatmul__ = _reflected("matmul")

    # On integers these would be bitwise, which there is no op for, so they take bool alone.
    def __and__(self, other: Operand) -> Variable:
        return oarlock._build.call("logical_and", *oarlock._build.promote(self, other))

    def __or__(self, other: Operand) -> Variable:
        return oarlock._build.call("logical_or", *oarlock._build.promote(self, other))

    def __invert__(self) -> Variable:
        return oarlock._build.call("logical_not", self)

    argmax = _method("argmax")
    broadcast_to = _method("broadcast_to")
    clip = _method("clip")
    cos = _method("cos")
    equal = _method("equal")
    exp = _method("exp")
    flatten = _method("flatten")
    log = _method("log")
    logsumexp = _method("logsumexp")
    max = _method("max")
    maximum = _method("maximum")
    mean = _method("mean")
    min = _method("min")
    minimum = _method("minimum")
    not_equal = _method("not_equal")
    reshape = _method("reshape")
    rsqrt = _method("rsqrt")
    scale = _method("scale")
    sigmoid = _method("sigmoid")
    sin = _method("sin")
    sqrt = _method("sqrt")
    square = _method("square")
    squeeze = _method("squeeze")
    sum = _method("sum")
    tanh = _method("tanh")
    transpose = _method("transpose")
    unsqueeze = _method("unsqueeze")

    def split(self, num_or_sections: Any, axis: int = 0, name: str | None = None) -> list[Variable]:
        return oarlock.split(self, num_or_sections, axis)
