"""Gradients, Jacobians and their products. operators/control_flow/transforms.h builds them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from oarlock import _core
from oarlock._graph import dtypes
from oarlock._graph.build import call
from oarlock._graph.errors import fail, unsupported
from oarlock._graph.grad_mode import enable_grad
from oarlock._graph.nest import map_nest
from oarlock._graph.program import current_trace
from oarlock._graph.variable import Variable
from oarlock.func._calls import (
    Function,
    as_variables,
    building,
    copied,
    from_core,
    present,
    refilled,
    require_alike,
)
from oarlock.func._recording import Recording

ArgNums = int | Sequence[int]


class _Evaluation(NamedTuple):
    inputs: Any  # Copies of the chosen arguments, so that other reads of those do not count.
    outputs: Any
    aux: Any


def _evaluate(
    name: str,
    fun: Function,
    argnums: ArgNums,
    has_aux: bool,
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> _Evaluation:
    def watched(x: Variable | None) -> Variable | None:
        if x is not None and not dtypes.is_float(x.dtype):
            fail(TypeError, f"{name}: there is no derivative with respect to {x!r}, not a float")
        return None if x is None else call("assign", x)

    arguments = list(args)
    chosen = [argnums] if isinstance(argnums, int) else list(argnums)
    if not all(-len(args) <= i < len(args) for i in chosen):
        fail(
            TypeError,
            f"{name}: argnums is {argnums}, but there are {len(args)} positional arguments",
        )
    if len({i % len(args) for i in chosen}) < len(chosen):
        fail(ValueError, f"{name}: argnums names an argument twice")
    with enable_grad():
        for i in chosen:
            arguments[i] = map_nest(watched, as_variables(name, args[i], (args, kwargs)))
        result = fun(*arguments, **kwargs)
    if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
        fail(TypeError, f"{name}: with has_aux, the function must return a pair")
    outputs, aux = result if has_aux else (result, None)
    inputs = arguments[argnums] if isinstance(argnums, int) else tuple(arguments[i] for i in chosen)
    return _Evaluation(inputs, as_variables(name, outputs, inputs), aux)


def _pulled_back(name: str, at: _Evaluation, cotangents: Any) -> Any:
    require_alike(name, "the cotangents", cotangents, at.outputs)
    seeds = map_nest(lambda x, like: as_variables(name, x, like), cotangents, at.outputs)
    return refilled(at.inputs, from_core(name, _core.pull_back, at.outputs, at.inputs, seeds))


def value_and_grad(
    fun: Function, argnums: ArgNums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Function:
    """A function that returns the 0-d result of `fun`, and its gradient."""
    unsupported("grad", holomorphic=holomorphic)

    def build(*args: Any, **kwargs: Any) -> Any:
        at = _evaluate("grad", fun, argnums, has_aux, args, kwargs)
        value = at.outputs
        if not (isinstance(value, Variable) and value.ndim == 0 and dtypes.is_float(value.dtype)):
            fail(TypeError, f"grad: the function must return one 0-d float, not {value!r}")
        return (value, at.aux) if has_aux else value, _pulled_back("grad", at, 1.0)

    return building(build)


def grad(
    fun: Function, argnums: ArgNums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Function:
    """A function that returns the gradient of `fun`, nested as the chosen arguments are."""
    both = value_and_grad(fun, argnums, has_aux, holomorphic)

    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, found = both(*args, **kwargs)
        return (found, value[1]) if has_aux else found

    return gradient


def jvp(
    fun: Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> Any:
    """`fun(*primals)`, and its derivative in the direction of `tangents`."""
    if not (isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)):
        fail(TypeError, "jvp: primals and tangents must be tuples, with an item for each argument")

    def build(primals: Any, tangents: Any) -> Any:
        at = _evaluate("jvp", fun, range(len(primals)), has_aux, primals, {})
        require_alike("jvp", "the tangents", tangents, at.inputs)
        seeds = map_nest(lambda x, like: as_variables("jvp", x, like), tangents, at.inputs)
        found = from_core("jvp", _core.push_forward, at.outputs, at.inputs, seeds)
        return (at.outputs, refilled(at.outputs, found), at.aux)[: 2 + has_aux]

    return building(build)(primals, tangents)


def vjp(fun: Function, *primals: Any, has_aux: bool = False) -> Any:
    """`fun(*primals)`, and a function from its gradient to a tuple of those of the primals."""
    around = current_trace()
    kept: list[Any] = []

    def evaluate(*primals: Any) -> Any:
        at = _evaluate("vjp", fun, range(len(primals)), has_aux, primals, {})
        trace = current_trace()
        # Given arrays alone, this runs in a trace of its own, which ends before the pullback.
        recording = Recording(trace, at[:2]) if trace and trace is not around else None
        kept[:] = at, recording
        return copied(at.outputs), at.aux, recording.sources if recording else present(at.outputs)

    outputs, aux, held = building(evaluate)(*primals)
    at, recording = kept

    def pull_back(cotangents: Any, held: list[Variable]) -> Any:
        inputs, outputs = recording.replay(held) if recording else at[:2]
        return _pulled_back("vjp", _Evaluation(inputs, outputs, None), cotangents)

    return (outputs, lambda cotangents: building(pull_back)(cotangents, held), aux)[: 2 + has_aux]


def _jacobian(name: str, fun: Function, argnums: ArgNums, has_aux: bool, forward: bool) -> Function:
    def build(*args: Any, **kwargs: Any) -> Any:
        at = _evaluate(name, fun, argnums, has_aux, args, kwargs)
        blocks = iter(from_core(name, _core.jacobians, at.outputs, at.inputs, forward))
        found = refilled(at.outputs, [refilled(at.inputs, blocks) for _ in present(at.outputs)])
        return (found, at.aux) if has_aux else found

    return building(build)


def jacfwd(
    fun: Function, argnums: ArgNums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Function:
    """A function that returns the Jacobian, by columns: the cheaper way if it is tall."""
    unsupported("jacfwd", holomorphic=holomorphic)
    return _jacobian("jacfwd", fun, argnums, has_aux, forward=True)


def jacrev(
    fun: Function, argnums: ArgNums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Function:
    """A function that returns the Jacobian, by rows: the cheaper way if it is wide."""
    unsupported("jacrev", holomorphic=holomorphic)
    return _jacobian("jacrev", fun, argnums, has_aux, forward=False)


def hessian(
    fun: Function, argnums: ArgNums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Function:
    return jacrev(jacrev(fun, argnums, has_aux, holomorphic), argnums, has_aux)
