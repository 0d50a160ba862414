"""Variable's members that read values or gradients. `attach` adds them to the class."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from oarlock._graph import dtypes
from oarlock._graph.build import as_type_of
from oarlock._graph.dtypes import Array
from oarlock._graph.errors import fail, is_user_module
from oarlock._graph.mode import may_give_values, mode
from oarlock._graph.program import current_trace, is_guarded, outermost_programs
from oarlock._graph.variable import Variable
from oarlock._ops import creation
from oarlock._ops.methods import Methods
from oarlock._runtime.place import to_place
from oarlock._runtime.scope import Scope, global_scope
from oarlock._trace.array import (
    TRACE_THE_STEP,
    TensorArray,
    as_tensor,
    map_tensors,
    read_only,
    tensors_in,
)
from oarlock._trace.dispatch import taking_arrays
from oarlock._trace.gradients import cleared, stored_name
from oarlock._trace.step import evaluate
from oarlock._trace.values import choose_values, preview, value_of

# For NumPy's operators with a variable on the right: the variable's method that appends the op.
_REFLECTED = {
    np.add: "__radd__",
    np.subtract: "__rsub__",
    np.multiply: "__rmul__",
    np.true_divide: "__rtruediv__",
    np.floor_divide: "__rfloordiv__",
    np.remainder: "__rmod__",
    np.power: "__rpow__",
    np.matmul: "__rmatmul__",
    np.bitwise_and: "__rand__",
    np.bitwise_or: "__ror__",
    np.bitwise_xor: "__rxor__",
    np.less: "__gt__",
    np.less_equal: "__ge__",
    np.greater: "__lt__",
    np.greater_equal: "__le__",
    np.equal: "__eq__",
    np.not_equal: "__ne__",
}


def _stands_for_value(x: Variable) -> bool:
    """Whether Python may take it for its value. In a program that would bake in a stale one."""
    if x._value is not None:
        return True
    if x.persistable:
        return current_trace() is None
    return x._program is outermost_programs[0] and mode.journal is not None and not is_guarded()


def _implicit_value(x: Variable) -> TensorArray:
    if not _stands_for_value(x) and x._program._trace is None and not x.persistable:
        raise TypeError(f"{x!r} has no value until it runs; fetch it from Executor.run")
    return as_tensor(x.numpy()) if x._value is None else x._value


def _converting(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args: function(_implicit_value(self), *args)


def clear_gradients(parameters: Iterable[Variable | str], *, to_zero: bool) -> None:
    names = [x if isinstance(x, str) else x.name for x in parameters]
    if (trace := current_trace()) is not None:
        trace.gradients.clear(names, to_zero=to_zero)
    else:
        global_scope()._gradients = cleared(global_scope()._gradients, names, to_zero=to_zero)


def to_tensor(
    data: Any, dtype: DTypeLike | None = None, place: Any = None, stop_gradient: bool = True
) -> Any:
    """A tensor with the values of an array, a number, a tensor, or lists of those."""
    tensors = tensors_in(data)
    is_built = any(
        isinstance(x, Variable) and x._value is None and not x.persistable for x in tensors
    )
    if (
        current_trace() is not None
        and type(data) is np.ndarray
        and dtypes.is_float(dtypes.name_of(data.dtype))
    ):
        # As an input, it leaves the program the same if the next trace has other numbers.
        data = as_tensor(data)
    if is_built or is_guarded() or not mode.gives_values:
        return _build_to_tensor(data, dtype, place, stop_gradient)
    array = np.asarray(data)
    is_python_float = array.dtype.kind == "f" and not tensors and not isinstance(data, np.generic)
    if dtypes.kind_of(array.dtype) not in "biuf":
        fail(TypeError, f"to_tensor: it takes numbers, not {data!r}")
    tensor = as_tensor(
        dtypes.converted(
            array, dtypes.resolve(array.dtype if dtype is None and not is_python_float else dtype)
        )
    )
    tensor.stop_gradient = stop_gradient
    return tensor


_build_to_tensor = taking_arrays(creation.to_tensor)


class ValueMethods:
    """`self` is always a Variable, as in `Methods`."""

    def _note_switch(self: Any) -> None:
        if self.persistable and (trace := current_trace()) is not None:
            trace.note_switch(self, "stop_gradient")

    @property
    def place(self: Any) -> Any:
        return to_place(None)

    def numpy(self: Any) -> Array:
        """A copy of its value. A parameter that has none yet gets its first one."""
        if self.persistable and current_trace() is not None:
            fail(TypeError, f"{self!r} changes from call to call, so a trace cannot read its value")
        return np.array(value_of(self))

    def item(self: Any, *index: int) -> Any:
        return self.numpy().item(*index)

    def tolist(self: Any) -> Any:
        return self.numpy().tolist()

    def cpu(self: Any) -> Any:
        return self

    def get_value(self: Any, scope: Scope | None = None) -> Array:
        """A copy of a persistable's value."""
        value: Array = self._read(scope)
        return value

    def set_value(self: Any, value: Any, scope: Scope | None = None) -> None:
        """Sets a persistable. In a trace, each call does so."""
        if (trace := current_trace()) is not None:
            given = trace.lift(value) if isinstance(value, Variable | np.ndarray) else value
            creation.assign(as_type_of(self, given), trace.lift(self))
        elif self.persistable:
            self._write(value_of(value) if isinstance(value, Variable) else value, scope)
        else:
            _assign(value, self)

    def backward(
        self: Any, grad_tensor: Variable | None = None, retain_graph: bool = False
    ) -> None:
        """Adds the gradient of the sum of its elements to each trainable parameter's `grad`."""
        trace = self._program._trace
        if trace is None:
            fail(
                RuntimeError,
                f"backward: this result was computed outside a trace. {TRACE_THE_STEP}. In a "
                "static program, use Optimizer.minimize",
            )
        trace.gradients.backward(self, None if grad_tensor is None else trace.lift(grad_tensor))

    @property
    def grad(self: Any) -> Any:
        """The sum of its gradients since they were last cleared, or None if it has had none."""
        if (trace := current_trace()) is not None:
            return trace.gradients.of(trace.lift(self))
        scope = global_scope()
        if self.name in scope._gradients.held:
            return read_only(scope._value(stored_name(self.name)))
        is_zero = self.name in scope._gradients.zeroed
        return read_only(np.zeros(self.shape, dtypes.in_numpy(self.dtype))) if is_zero else None

    @grad.setter
    def grad(self: Any, value: Any) -> None:
        if value is None:
            self.clear_grad(set_to_zero=False)
        elif (trace := current_trace()) is None:
            choose_values()
            evaluate(lambda _: setattr(self, "grad", value))
        elif not self.is_parameter or (value.dtype, value.shape) != (self.dtype, self.shape):
            fail(ValueError, f"grad: {self!r} cannot have the gradient {value!r}")
        else:
            trace.gradients.set(self, trace.lift(value))

    def gradient(self: Any) -> Array | None:
        return None if self.grad is None else np.array(self.grad)

    def clear_grad(self: Any, set_to_zero: bool = True) -> None:
        clear_gradients([self], to_zero=set_to_zero)

    clear_gradient = clear_grad

    def __bool__(self: Any) -> bool:
        if _stands_for_value(self) and not (self.persistable and not mode.gives_values):
            return bool(self.numpy())
        fail(
            TypeError,
            f"{self!r} has no truth value until it runs, so Python cannot branch on it; use "
            "paddle.where(condition, a, b), or static.nn.cond(condition, if_true, if_false)",
        )

    __float__ = _converting(float)
    __int__ = _converting(int)
    __round__ = _converting(round)

    def __str__(self: Any) -> str:
        """Shows the value where the script may want one, but a static script may print too."""
        if self._value is None and not self.persistable and _stands_for_value(self):
            value = preview(self) if may_give_values() else None
        elif self._value is None and mode.gives_values and _stands_for_value(self):
            value = self.numpy() if global_scope()._values.has(self.name) else None
        else:
            value = self._value
        return repr(self) if value is None else str(value)

    def __format__(self: Any, spec: str) -> str:
        if spec:
            return format(_implicit_value(self), spec)
        is_ours = not is_user_module(sys._getframe(1).f_globals.get("__name__", ""))
        return repr(self) if is_ours else str(self)

    def __array_function__(
        self: Any, function: Callable[..., Any], types: object, args: Any, kwargs: Any
    ) -> Any:
        if function in (np.shape, np.ndim):
            return getattr(self, function.__name__)
        args, kwargs = map_tensors(
            lambda x: _implicit_value(x) if isinstance(x, Variable) else x, (args, kwargs)
        )
        return function(*args, **kwargs)

    def __array__(self: Any, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(_implicit_value(self), dtype)

    def __array_ufunc__(
        self: Any, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any
    ) -> Any:
        """`array + variable` appends an op, and NumPy's other functions take the value."""
        is_operator = ufunc in _REFLECTED and method == "__call__" and not kwargs
        if is_operator and self._value is None and not isinstance(inputs[0], Variable):
            return operator.methodcaller(_REFLECTED[ufunc], inputs[0])(self)
        values = (_implicit_value(x) if isinstance(x, Variable) else x for x in inputs)
        return getattr(ufunc, method)(*values, **kwargs)


_assign = taking_arrays(creation.assign)


def _deferring(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    """A variable that stands for a value acts as that value does."""

    @functools.wraps(method)
    def member(self: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(self, Variable) and self._value is not None and current_trace() is None:
            args = map_tensors(
                lambda x: x if getattr(x, "_value", None) is None else x._value, args
            )
            if not any(isinstance(x, Variable) for x in args):
                return getattr(self._value, name)(*args, **kwargs)
        return method(self, *args, **kwargs)

    return member


def _detach(self: Any) -> Any:
    """Returns the same value, through which no gradient passes."""
    result = _build_detach(self)
    is_copy = isinstance(result, TensorArray) and isinstance(self, Variable) and self.persistable
    return read_only(result) if is_copy else result


_build_detach = taking_arrays(Methods.detach)


def attach() -> None:
    """Copies the members of Methods and ValueMethods to Variable. The former then take arrays."""
    own = ("__iter__", "__deepcopy__", "__reduce__")
    for name, member in vars(Methods).items():
        if isinstance(member, property):
            setattr(Variable, name, member)
        elif callable(member):
            method = member if name in own else taking_arrays(member)
            is_shared = name in vars(TensorArray) and name not in own
            setattr(Variable, name, _deferring(name, method) if is_shared else method)
    for name, member in vars(ValueMethods).items():
        if callable(member) or isinstance(member, property):
            setattr(Variable, name, member)
    explain = Variable.__getattr__  # type: ignore[attr-defined]

    def find_in_value(self: Variable, name: str) -> Any:
        is_numpys = not name.startswith("_") and name in vars(np.ndarray)
        if is_numpys and not self.persistable and _stands_for_value(self) and may_give_values():
            return getattr(value_of(self), name)
        return explain(self, name)

    Variable.__getattr__, Variable.detach = find_in_value, _detach  # type: ignore[attr-defined,method-assign]
