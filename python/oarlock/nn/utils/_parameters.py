"""Treating many parameters, or their gradients, as one vector."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

from oarlock._graph.build import as_list, call, convert, variable
from oarlock._graph.errors import fail, number
from oarlock._graph.mode import may_give_values
from oarlock._graph.program import current_trace, is_guarded
from oarlock._graph.variable import Variable
from oarlock._ops.creation import assign, zeros
from oarlock._ops.manipulation import concat, stack
from oarlock._trace.dispatch import taking_arrays
from oarlock._trace.step import evaluate
from oarlock._trace.values import choose_values

__all__ = ["clip_grad_norm_", "clip_grad_value_", "parameters_to_vector", "vector_to_parameters"]


def _listed(function: str, parameters: Variable | Iterable[Variable]) -> list[Variable]:
    return [variable(function, parameter) for parameter in as_list(parameters)]


def parameters_to_vector(parameters: Iterable[Variable], name: str | None = None) -> Variable:
    return _joined(_listed("parameters_to_vector", parameters))


@taking_arrays
def _joined(parameters: list[Variable]) -> Variable:
    return concat([parameter.flatten() for parameter in parameters])


def vector_to_parameters(
    vec: Variable, parameters: Iterable[Variable], name: str | None = None
) -> None:
    """Sets the parameters to consecutive parts of `vec`."""
    _scatter(vec, _listed("vector_to_parameters", parameters))


@taking_arrays
def _scatter(vec: Variable, parameters: list[Variable]) -> None:
    counts = [math.prod(parameter.shape) for parameter in parameters]
    if variable("vector_to_parameters", vec).shape not in ((sum(counts),), (-1,)):
        fail(ValueError, f"vector_to_parameters: it needs {sum(counts)} elements, not {vec}")
    for part, parameter in zip(vec.split(counts), parameters, strict=True):
        assign(part.reshape(parameter.shape), parameter)


def _in_trace(function: str, build: Callable[[], Any]) -> Any:
    """Gradients are variables only in a trace. Between calls, it runs one of its own."""
    if current_trace() is not None:
        return build()
    if is_guarded() or not may_give_values():
        fail(RuntimeError, f"{function}: in a static program, use the optimizer's grad_clip")
    choose_values()
    return evaluate(lambda _: build())


def _with_gradients(parameters: list[Variable]) -> list[tuple[Variable, Variable]]:
    return [(x, gradient) for x in parameters if (gradient := x.grad) is not None]


def clip_grad_norm_(
    parameters: Variable | Iterable[Variable],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Any:
    """Scales all gradients alike, so that together their norm is at most `max_norm`.

    Returns the norm that they had.
    """
    function = "clip_grad_norm_"
    chosen = _listed(function, parameters)
    if norm_type not in (0, 1, 2, math.inf):
        fail(ValueError, f"{function}: norm_type must be 0, 1, 2 or infinity, not {norm_type!r}")

    def norm_of(x: Variable) -> Variable:
        return call("vector_norm", x.detach().flatten(), p=float(norm_type), axes=[0])

    def clip() -> Variable:
        if not (pairs := _with_gradients(chosen)):
            return zeros([])
        norm = norm_of(stack([convert(norm_of(g), pairs[0][1].dtype) for _, g in pairs]))
        if error_if_nonfinite:
            # The check passes its 0 on, so the norm depends on it.
            zero = zeros([], "int64")
            reason = f"{function}: the norm of the gradients is not finite"
            norm = norm + call("check_size", zero, norm.isfinite(), reason=reason)
        factor = (max_norm / (norm + 1e-6)).clip(max=1)
        for parameter, gradient in pairs:
            parameter.grad = gradient * convert(factor, gradient.dtype)
        return norm

    return _in_trace(function, clip)


def clip_grad_value_(parameters: Variable | Iterable[Variable], clip_value: float) -> None:
    """Limits each element of the gradients to [-clip_value, clip_value]."""
    function = "clip_grad_value_"
    chosen = _listed(function, parameters)
    limit = number(function, "clip_value", clip_value, least=0)

    def clip() -> None:
        for parameter, gradient in _with_gradients(chosen):
            parameter.grad = gradient.clip(-limit, limit)

    _in_trace(function, clip)
