"""Gradients, Jacobians and custom rules for tensors of a trace or a program, as in Paddle."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock import _core
from oarlock._graph.backward import gradients
from oarlock._graph.build import as_list, program_of, variable
from oarlock._graph.errors import fail, unsupported
from oarlock._graph.grad_mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from oarlock._graph.nest import leaves, map_nest
from oarlock._graph.program import program_guard
from oarlock._graph.variable import Variable
from oarlock._missing import explain_missing
from oarlock._trace.dispatch import call_layer
from oarlock.func._calls import from_core
from oarlock.utils._custom import custom_gradient

__all__ = [
    "PyLayer",
    "PyLayerContext",
    "backward",
    "enable_grad",
    "grad",
    "hessian",
    "is_grad_enabled",
    "jacobian",
    "no_grad",
    "set_grad_enabled",
]

Tensors = Variable | Sequence[Variable]


def _variables(function: str, given: Any) -> list[Variable]:
    return [variable(function, x) for x in (given if isinstance(given, list | tuple) else [given])]


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Variable | Sequence[Variable | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool = False,
    no_grad_vars: Tensors | None = None,
) -> list[Variable | None]:
    """The gradient of the sum of the outputs for each input. No parameter's `grad` changes."""
    unsupported("grad", only_inputs=not only_inputs)
    targets, sources = _variables("grad", outputs), _variables("grad", inputs)
    found = gradients(targets, sources, grad_outputs, as_list(no_grad_vars))
    for x, gradient in zip(sources, found, strict=True):
        if gradient is None and not allow_unused:
            reason = "has stop_gradient set" if x.stop_gradient else "does not reach the outputs"
            fail(ValueError, f"grad: {x!r} {reason}; allow_unused=True gives None for it")
    return [x if x is None or create_graph else x.detach() for x in found]


def backward(
    tensors: Tensors,
    grad_tensors: Sequence[Variable | None] | None = None,
    retain_graph: bool = False,
) -> None:
    targets = tensors if isinstance(tensors, list | tuple) else [tensors]
    for x, weight in zip(targets, as_list(grad_tensors) or [None] * len(targets), strict=True):
        x.backward(weight)  # type: ignore[union-attr]


def _matrix(y: Variable, x: Variable, batch_axis: int | None) -> Variable:
    batched = batch_axis is not None
    if (
        batch_axis not in (None, 0)
        or max(x.ndim, y.ndim) > 1 + batched
        or min(x.ndim, y.ndim) < batched
    ):
        fail(ValueError, "jacobian: it takes vectors, or with batch_axis=0 a row for each sample")
    if x.stop_gradient:
        fail(ValueError, f"jacobian: {x!r} has stop_gradient set")
    with program_guard(program_of([y, x])):
        # Samples do not interact, so their sum has the rows of all of them.
        (block,) = from_core(
            "jacobian", _core.jacobians, (y.sum(0) if batched else y).flatten(), x, False
        )
        block = block.unsqueeze(-1) if x.ndim == batched else block
        return block.transpose([1, 0, 2]) if batched else block


def jacobian(ys: Tensors, xs: Tensors, batch_axis: int | None = None) -> Any:
    """[M, N], or [B, M, N] with `batch_axis=0`. Sequences give tuples: by `ys`, then by `xs`."""

    def each(function: Any, given: Any) -> Any:
        found = tuple(map(function, _variables("jacobian", given)))
        return found if isinstance(given, list | tuple) else found[0]

    return each(lambda y: each(lambda x: _matrix(y, x, batch_axis), xs), ys)


def hessian(ys: Variable, xs: Tensors, batch_axis: int | None = None) -> Any:
    """Of one number, or with `batch_axis=0` of one for each sample."""
    if any(size != 1 for size in variable("hessian", ys).shape[batch_axis is not None :]):
        fail(ValueError, f"hessian: it takes one number for each sample, not {ys!r}")
    rows = jacobian(ys, xs, batch_axis)
    return jacobian(map_nest(lambda row: row.squeeze(-2), rows), xs, batch_axis)


class PyLayerContext:
    """Carries tensors and any attributes from `forward` to `backward`."""

    _saved: tuple[Any, ...] = ()

    def save_for_backward(self, *tensors: Any) -> None:
        self._saved = tensors

    def saved_tensor(self) -> tuple[Any, ...]:
        return self._saved

    def mark_not_inplace(self, *args: Any) -> None:
        """Is a hint: `apply` never changes its inputs."""


class PyLayer:
    """A function with a gradient of its own. Both methods are traced, and must be static.

    `backward` takes a gradient for each output, and returns one for each tensor among the
    positional arguments.
    """

    @staticmethod
    def forward(ctx: PyLayerContext, *args: Any, **kwargs: Any) -> Any:
        fail(NotImplementedError, "a PyLayer must define forward")

    @staticmethod
    def backward(ctx: PyLayerContext, *args: Any) -> Any:
        fail(NotImplementedError, "a PyLayer must define backward")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        def with_rule(*args: Any, **kwargs: Any) -> Any:
            if any(isinstance(x, Variable) and not x.stop_gradient for x in leaves(kwargs)):
                fail(TypeError, f"{cls.__name__}: pass tensors by position, to give them gradients")
            context = PyLayerContext()
            return cls.forward(context, *args, **kwargs), lambda *dy: cls.backward(context, *dy)

        with_rule.__name__ = cls.__name__
        return call_layer(custom_gradient(with_rule), args, kwargs)


explain_missing(__name__)
