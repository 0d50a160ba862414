"""Replacing a layer's parameter by a value that a hook computes before each call."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from oarlock._graph.build import axis_of, declared_in
from oarlock._graph.errors import fail
from oarlock._graph.parameter import declare_persistable, new_name
from oarlock._graph.program import Program, default_main_program, thread_guard
from oarlock._graph.variable import Variable
from oarlock._ops.creation import assign
from oarlock._runtime.executor import thread_executor
from oarlock._runtime.scope import global_scope
from oarlock._trace.dispatch import taking_arrays
from oarlock.nn._arguments import check_positive
from oarlock.nn._common import Linear
from oarlock.nn._conv import Conv1DTranspose, Conv2DTranspose, Conv3DTranspose
from oarlock.nn._layer import Layer
from oarlock.nn.functional._common import normalize
from oarlock.nn.functional._norm import over_spectral_norm, power_iteration
from oarlock.nn.initializer import Initializer, Normal

__all__ = ["remove_weight_norm", "spectral_norm", "weight_norm"]

_L = TypeVar("_L", bound=Layer)


class _Computed(Initializer):
    """A function of other parameters."""

    def __init__(self, function: Callable[..., Variable], *sources: Variable) -> None:
        self._function, self._sources = function, sources

    def _initial_value(self, shape: list[int], dtype: str) -> Variable:
        program = default_main_program()
        return self._function(*(Variable(program, declared_in(program, x)) for x in self._sources))

    def add_to(self, layer: Layer, name: str, shape: list[int]) -> None:
        dtype, scope = self._sources[0].dtype, global_scope()._values
        parameter = layer.create_parameter(shape, self, dtype)
        parameter.trainable = any(x.trainable for x in self._sources)
        layer.add_parameter(name, parameter)
        # Where the sources have been trained or loaded, no startup program is going to run.
        if all(scope.has(x.name) for x in self._sources) and not scope.has(parameter.name):
            with thread_guard(program := Program(), program):
                value = self._initial_value(shape, dtype)
            parameter._write(thread_executor().run(program, fetch_list=[value])[0])


def _parameter_of(function: str, layer: Layer, name: str) -> Variable:
    parameter = layer._parameters.get(name)
    if parameter is None:
        fail(ValueError, f"{function}: {type(layer).__name__} has no parameter {name!r}")
    return parameter


def _lengths(v: Variable, axis: int | None) -> Variable:
    """The norm of each slice along the axis, or of the whole, with the rank of `v`."""
    squares = v.square()
    others = [other for other in range(v.ndim) if other != axis]
    return ((squares.sum(others, keepdim=True) if others else squares) + 1e-24).sqrt()


@taking_arrays
def _with_lengths(v: Variable, g: Variable, axis: int | None) -> Variable:
    lengths = _lengths(v, axis)
    return v * (g.reshape(lengths.shape) / lengths)


class _WeightNorm:
    def __init__(self, name: str, axis: int | None) -> None:
        self.name, self.axis = name, axis

    def parts(self, layer: Layer) -> list[Variable]:
        return [getattr(layer, f"{self.name}_{part}") for part in "vg"]

    def __call__(self, layer: Layer, inputs: object = None) -> None:
        v, g = self.parts(layer)
        vars(layer)[self.name] = _with_lengths(v, g, self.axis)


def weight_norm(layer: _L, name: str = "weight", dim: int | None = 0) -> _L:
    """Trains a parameter's direction, `<name>_v`, apart from its length, `<name>_g`.

    Each slice along `dim` has its own length. With None or -1, the whole has one.
    """
    v = _parameter_of("weight_norm", layer, name)
    axis = None if dim is None or dim == -1 else axis_of("weight_norm", dim, v.ndim)
    shape = [] if axis is None else [v.shape[axis]]
    delattr(layer, name)
    layer.add_parameter(f"{name}_v", v)
    _Computed(lambda v: _lengths(v, axis).reshape(shape), v).add_to(layer, f"{name}_g", shape)
    layer.register_forward_pre_hook(hook := _WeightNorm(name, axis))
    hook(layer)
    return layer


def remove_weight_norm(layer: _L, name: str = "weight") -> _L:
    """Makes it a plain parameter again, with the value that it has now."""
    for handle, hook in layer._pre_hooks.items():
        if isinstance(hook, _WeightNorm) and hook.name == name:
            v, g = hook.parts(layer)
            handle.remove()
            for attribute in (name, f"{name}_v", f"{name}_g"):
                delattr(layer, attribute)
            weight = partial(inspect.unwrap(_with_lengths), axis=hook.axis)
            _Computed(weight, v, g).add_to(layer, name, list(v.shape))
            return layer
    fail(ValueError, f"remove_weight_norm: {name!r} of {type(layer).__name__} has no weight norm")


@taking_arrays
def _spectrally_normalized(
    weight: Variable, u: Variable, v: Variable, axis: int, steps: int, eps: float
) -> Variable:
    left, right = power_iteration(weight, u, v, axis, steps, eps)
    if steps:
        assign(left, u)
        assign(right, v)
    return over_spectral_norm(weight, left, right, axis)


class _SpectralNorm:
    def __init__(self, name: str, axis: int, steps: int, eps: float) -> None:
        self.name, self.axis, self.steps, self.eps = name, axis, steps, eps

    def set_weight(self, layer: Layer, steps: int) -> None:
        weight, u, v = (getattr(layer, f"{self.name}_{part}") for part in ("orig", "u", "v"))
        vars(layer)[self.name] = _spectrally_normalized(weight, u, v, self.axis, steps, self.eps)

    def __call__(self, layer: Layer, inputs: object) -> None:
        self.set_weight(layer, self.steps if layer.training else 0)


def _random_direction(size: int, dtype: str) -> Variable:
    return declare_persistable(
        new_name("spectral_norm.direction"),
        lambda: normalize(Normal()._initial_value([size], dtype), axis=0),
        parameter=False,
    )


def spectral_norm(
    layer: _L,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> _L:
    """Divides a parameter, which becomes `<name>_orig`, by its greatest singular value.

    Each call in training improves the singular vectors, the buffers `<name>_u` and `<name>_v`.
    `dim` is the axis of the outputs.
    """
    weight = _parameter_of("spectral_norm", layer, name)
    check_positive("spectral_norm", n_power_iterations=n_power_iterations)
    if dim is None:
        dim = int(isinstance(layer, Linear | Conv1DTranspose | Conv2DTranspose | Conv3DTranspose))
    axis = axis_of("spectral_norm", dim, weight.ndim)
    delattr(layer, name)
    layer.add_parameter(f"{name}_orig", weight)
    rows = weight.shape[axis]
    for part, size in ("u", rows), ("v", math.prod(weight.shape) // rows):
        layer.register_buffer(f"{name}_{part}", _random_direction(size, weight.dtype))
    layer.register_forward_pre_hook(hook := _SpectralNorm(name, axis, n_power_iterations, eps))
    hook.set_weight(layer, 0)
    return layer
