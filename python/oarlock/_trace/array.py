"""The results of calls: NumPy arrays that also answer a tensor's methods."""

from __future__ import annotations

from collections.abc import Callable
from types import MethodType
from typing import Any, NoReturn

import numpy as np

from oarlock._graph.dtypes import Array
from oarlock._graph.shape import Shape
from oarlock._graph.variable import Variable

TRACE_THE_STEP = (
    "Put the forward pass, backward() and the optimizer's step() in one function, and decorate "
    "that with @paddle.jit.to_static, or train with paddle.Model"
)


def _reduction(name: str) -> Callable[..., Any]:
    """NumPy's method, which also takes `keepdim`, and a list of axes."""

    def method(self: Array, axis: Any = None, *args: Any, **kwargs: Any) -> Any:
        if "keepdim" in kwargs:
            kwargs["keepdims"] = kwargs.pop("keepdim")
        axis = tuple(axis) if isinstance(axis, list) else axis
        result = getattr(np.ndarray, name)(self.view(np.ndarray), axis, *args, **kwargs)
        return as_tensor(result)

    return method


class TensorArray(np.ndarray[Any, Any]):
    """Operators and the methods that NumPy has are NumPy's. The others are those of a Variable."""

    stop_gradient = True
    grad = None

    @property  # type: ignore[misc]
    def shape(self) -> Shape:
        return Shape(super().shape)

    def numpy(self) -> Array:
        return np.array(self)

    def detach(self) -> TensorArray:
        return self.view()

    cpu = detach

    def dim(self) -> int:
        return self.ndim

    def backward(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError(
            f"backward: this result was computed outside a trace, so it has no gradients. "
            f"{TRACE_THE_STEP}."
        )

    def flatten(self, *args: Any, **kwargs: Any) -> Any:
        if "order" in kwargs or all(isinstance(each, str) for each in (*args, *kwargs.values())):
            return super().flatten(*args, **kwargs)
        return Variable.flatten(self, *args, **kwargs)

    all, any = _reduction("all"), _reduction("any")
    argmax, argmin = _reduction("argmax"), _reduction("argmin")
    max, min = _reduction("max"), _reduction("min")
    sum, prod, mean = _reduction("sum"), _reduction("prod"), _reduction("mean")
    squeeze = _reduction("squeeze")

    def __getattr__(self, name: str) -> Any:
        method = None if name.startswith("_") else getattr(Variable, name, None)
        if not hasattr(method, "__wrapped__"):
            raise AttributeError(f"a tensor's value has no attribute {name!r}", name=name)
        return MethodType(method, self)  # type: ignore[arg-type]

    # A reduction gives a 0-d tensor, which must do what NumPy's scalar would.
    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self.item() if self.ndim == 0 else self.view(np.ndarray))

    def __repr__(self) -> str:
        return np.array_repr(self.view(np.ndarray))


def as_tensor(array: Any) -> TensorArray:
    return np.asarray(array).view(TensorArray)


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
        return nest if mapped is values else dict(zip(nest, mapped, strict=True))
    if not isinstance(nest, list | tuple):
        return nest
    items = [map_tensors(function, item) for item in nest]
    if not [True for new, old in zip(items, nest, strict=True) if new is not old]:
        return nest
    return type(nest)(*items) if hasattr(nest, "_fields") else type(nest)(items)
