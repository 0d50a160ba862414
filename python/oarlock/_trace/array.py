"""The results of calls: NumPy arrays that also answer a tensor's methods."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator
from functools import partial
from types import MethodType
from typing import Any, NoReturn

import numpy as np

from oarlock._graph import dtypes
from oarlock._graph.dtypes import Array
from oarlock._graph.program import current_trace
from oarlock._graph.shape import Shape
from oarlock._graph.variable import Variable
from oarlock._runtime.place import Place, to_place

TRACE_THE_STEP = (
    "Put the forward pass, backward() and the optimizer's step() in one function, and decorate "
    "that with @paddle.jit.to_static, or train with paddle.Model"
)


_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
_REDUCTIONS = ("all", "any", "argmax", "argmin", "max", "min", "sum", "prod", "mean", "squeeze")
# The other operators and methods that both arrays and variables have.
_SHARED = (
    *(f"__{name}__" for name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert")),
    *("__and__", "__or__", "__xor__", "__setitem__"),
)
_METHODS = (
    "argsort",
    "clip",
    "cumsum",
    "diagonal",
    "dot",
    "nonzero",
    "sort",
    "transpose",
)


class TensorArray(np.ndarray[Any, Any]):
    """Outside a trace, it computes with NumPy where that has the operator or the method.

    In a trace it acts as a Variable, so that each call reads it anew.
    """

    stop_gradient = True
    grad: TensorArray | None = None
    # The names of the trainable parameters that it was computed from. No gradient can reach them.
    _sources: frozenset[str] = frozenset()

    def __array_finalize__(self, original: Any) -> None:
        if (
            type(original) is TensorArray
            and original._sources
            and dtypes.kind_of(self.dtype) == "f"
        ):
            self._sources = original._sources

    @property  # type: ignore[misc]
    def shape(self) -> Shape:
        return Shape(super().shape)

    def numpy(self) -> Array:
        return np.array(self)

    def detach(self) -> Any:
        return as_tensor(self) if current_trace() is None else Variable.detach(self)

    @property
    def place(self) -> Place:
        return to_place(None)

    def cpu(self) -> TensorArray:
        return self

    def view(self, *args: Any, **kwargs: Any) -> Any:
        is_shape = bool(args) and isinstance(args[0], list | tuple | int)
        return self.reshape(*args) if is_shape else super().view(*args, **kwargs)

    def dim(self) -> int:
        return self.ndim

    def set_value(self, value: Any) -> None:
        self[...] = value

    def clear_grad(self) -> None:
        self.grad = None

    clear_gradient = clear_grad

    def backward(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError(f"backward: this was computed outside a trace. {TRACE_THE_STEP}.")

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __getattr__(self, name: str) -> Any:
        method = None if name.startswith("_") else getattr(Variable, name, None)
        if not hasattr(method, "__wrapped__"):
            raise AttributeError(f"a tensor's value has no attribute {name!r}", name=name)
        return MethodType(method, self)  # type: ignore[arg-type]

    # A single element is a 0-d tensor, which must do what NumPy's scalar would.
    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self.item() if self.ndim == 0 else np.asarray(self))

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __str__(self) -> str:
        return str(np.asarray(self))


def _share(name: str, on_values: Callable[..., Any]) -> None:
    def member(self: TensorArray, *args: Any, **kwargs: Any) -> Any:
        if current_trace() is None:
            return on_values(self, *args, **kwargs)
        return getattr(Variable, name)(self, *args, **kwargs)

    setattr(TensorArray, name, member)


def _share_method(name: str, in_numpy: Callable[..., Any]) -> None:
    """NumPy's method, or the variable's for arguments that only that takes."""

    def on_values(x: TensorArray, *args: Any, **kwargs: Any) -> Any:
        if "descending" not in kwargs:  # Newer NumPys take that too, and their sort is in place.
            with contextlib.suppress(TypeError, ValueError):
                return in_numpy(x, *args, **kwargs)
        return getattr(Variable, name)(x, *args, **kwargs)

    _share(name, on_values)


def _like(x: TensorArray, result: Any) -> Any:
    tensor = as_tensor(result)
    tensor.__array_finalize__(x)
    return tensor


def _is_bfloat16(x: object) -> bool:
    return isinstance(x, np.ndarray) and x.dtype.kind == "V" and dtypes.kind_of(x.dtype) == "f"


def _astype(x: TensorArray, dtype: Any, *args: Any, **kwargs: Any) -> Any:
    if isinstance(dtype, str) and dtype == "bfloat16":
        return _like(x, dtypes.converted(x, dtype))
    wide = _like(x, dtypes.computable(x)) if _is_bfloat16(x) else x
    return np.ndarray.astype(wide, dtype, *args, **kwargs)


def _arithmetic(name: str, x: TensorArray, other: Any) -> Any:
    """NumPy's operator, but float64 comes only from an array that has it, as for variables."""
    if _is_bfloat16(x) or _is_bfloat16(other):
        return getattr(Variable, name)(x, other)
    result = getattr(np.ndarray, name)(x, other)
    if not isinstance(result, TensorArray):
        return result
    if isinstance(other, TensorArray):
        result.__array_finalize__(other)
    types = [each.dtype for each in (x, other) if isinstance(each, np.ndarray)]
    if result.dtype == np.float64 and np.float64 not in types:
        return result.astype("float32" if np.float32 in types else dtypes.get_default_dtype())
    return result


def _reduction(name: str, x: TensorArray, axis: Any = None, *args: Any, **kwargs: Any) -> Any:
    """NumPy's method, which also takes `keepdim`, and a list of axes."""
    if "keepdim" in kwargs:
        kwargs["keepdims"] = kwargs.pop("keepdim")
    axis = tuple(axis) if isinstance(axis, list) else axis
    result = np.asarray(getattr(dtypes.computable(np.asarray(x)), name)(axis, *args, **kwargs))
    is_widened = _is_bfloat16(x) and result.dtype == np.float32
    return _like(x, dtypes.converted(result, "bfloat16") if is_widened else result)


def _either(name: str, is_paddles: Callable[..., bool]) -> None:
    """For a method that means one thing in NumPy and another in Paddle, by its arguments."""

    def on_values(x: TensorArray, *args: Any, **kwargs: Any) -> Any:
        owner = Variable if is_paddles(x, *args, **kwargs) else np.ndarray
        return getattr(owner, name)(x, *args, **kwargs)

    _share(name, on_values)


for _name in _ARITHMETIC:
    for _operator in (f"__{_name}__", f"__r{_name}__"):
        _share(_operator, partial(_arithmetic, _operator))
    # As for a variable, `x += y` makes a new tensor.
    setattr(TensorArray, f"__i{_name}__", getattr(TensorArray, f"__{_name}__"))
for _name in _REDUCTIONS:
    _share_method(_name, partial(_reduction, _name))
for _name in _METHODS:
    _share_method(_name, getattr(np.ndarray, _name))
for _name in _SHARED:
    _share(_name, getattr(np.ndarray, _name))
_share_method("astype", _astype)
_share("__getitem__", lambda x, index: _like(x, np.asarray(x)[index]))
_either("flatten", lambda x, *axes, **named: any(type(a) is int for a in (*axes, *named.values())))
_either(
    "reshape", lambda x, *sizes, **named: "shape" in named or (x.size > 0 and 0 in np.ravel(sizes))
)
# `np.std` and `np.var` always pass `ddof`.
_either("std", lambda x, *_, **named: "ddof" not in named and "keepdims" not in named)
_either("var", lambda x, *_, **named: "ddof" not in named and "keepdims" not in named)


def as_tensor(array: Any) -> TensorArray:
    return np.asarray(array).view(TensorArray)


def read_only(array: Any) -> TensorArray:
    """For a copy that the user might take for the original, and change in vain."""
    tensor = as_tensor(array)
    tensor.flags.writeable = False
    return tensor


def with_items(like: dict[Any, Any], values: Any) -> dict[Any, Any]:
    """A dict of the same class and keys, with other values."""
    result = copy.copy(like)
    for key, value in zip(like, values, strict=True):
        result[key] = value
    return result


def tensors_in(nest: Any) -> list[Any]:
    """The variables and arrays in a nest."""
    if isinstance(nest, Variable | np.ndarray):
        return [nest]
    items = (
        nest.values() if isinstance(nest, dict) else nest if isinstance(nest, list | tuple) else ()
    )
    return [x for item in items for x in tensors_in(item)]


def map_tensors(function: Callable[[Any], Any], nest: Any) -> Any:
    """Applies it to the variables and arrays in a nest, and copies only the parts that change."""
    if isinstance(nest, Variable | np.ndarray):
        return function(nest)
    if isinstance(nest, dict):
        values = list(nest.values())
        mapped = map_tensors(function, values)
        return nest if mapped is values else with_items(nest, mapped)
    if not isinstance(nest, list | tuple):
        return nest
    items = [map_tensors(function, item) for item in nest]
    if not [True for new, old in zip(items, nest, strict=True) if new is not old]:
        return nest
    return type(nest)(*items) if hasattr(nest, "_fields") else type(nest)(items)
