"""What the transforms share: how one is called, and how nests become variables."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock._graph import dtypes
from oarlock._graph.build import call, constant, program_of, record_source_line, var_in
from oarlock._graph.errors import add_source_line, fail
from oarlock._graph.mode import mode
from oarlock._graph.nest import describe_structure, leaves, map_nest, rebuild
from oarlock._graph.number import example_of
from oarlock._graph.program import current_trace, default_main_program, is_guarded, program_guard
from oarlock._graph.variable import Variable
from oarlock._trace.dispatch import call_layer
from oarlock._trace.values import choose_values

Function = Callable[..., Any]


def building(build: Function) -> Function:
    """Makes a function that appends ops take arrays too, as a layer does."""

    def guarded(*args: Any, **kwargs: Any) -> Any:
        with program_guard(program_of(leaves((args, kwargs)))):
            return build(*args, **kwargs)

    def dispatched(*args: Any, **kwargs: Any) -> Any:
        if mode.journal is not None and not is_guarded():
            choose_values()  # A static script would have declared its inputs by now.
        return call_layer(guarded, args, kwargs)

    return dispatched


def present(nest: Any) -> list[Any]:
    """The leaves. As in JAX, None is an empty nest."""
    return [x for x in leaves(nest) if x is not None]


def refilled(like: Any, values: Any) -> Any:
    source = iter(values)
    return rebuild(like, (None if x is None else next(source) for x in leaves(like)))


def copied(nest: Any) -> Any:
    """Copies each variable, so that a later write to one leaves the other as it is."""
    return map_nest(lambda x: call("assign", x) if isinstance(x, Variable) else x, nest)


def as_variables(function: str, nest: Any, beside: Any = ()) -> Any:
    """Converts each leaf. A Python float gets the type of the first float tensor in either nest."""
    tensors = (x for x in leaves((nest, beside)) if isinstance(x, Variable | np.ndarray))
    floats = (name for x in tensors if dtypes.is_float(name := dtypes.resolve(x.dtype)))
    float_type, program = next(floats, dtypes.get_default_dtype()), default_main_program()

    def convert(x: Any) -> Variable | None:
        if isinstance(x, Variable) or x is None:
            return x if x is None or not x.persistable else Variable(program, var_in(program, x))
        if not isinstance(x, int | float | np.ndarray | np.generic):
            fail(TypeError, f"{function}: it takes tensors and numbers, not {type(x).__name__}")
        example = example_of(x)
        dtype = float_type if type(example) is float else np.asarray(example).dtype
        return constant(x, dtypes.resolve(dtype))

    trace = current_trace()
    lifted = map_nest(lambda x: trace.lift(x) if trace and isinstance(x, Variable) else x, nest)
    return map_nest(convert, lifted)


def require_alike(function: str, what: str, given: Any, like: Any) -> None:
    if describe_structure(given) != describe_structure(like):
        found, wanted = describe_structure(given), describe_structure(like)
        fail(ValueError, f"{function}: {what} must be nested as {wanted}, not as {found}")


def from_core(function: str, derive: Function, *nests: Any) -> list[Variable]:
    """Calls a function of the core on the leaves of nests, and on any bools as they are."""
    program = default_main_program()
    arguments = [
        n if isinstance(n, bool) else [var_in(program, x) for x in present(n)] for n in nests
    ]
    record_source_line(program)
    with add_source_line(f"{function}: "):
        found = [Variable(program, var) for var in derive(*arguments)]
    return [call("assign", x) for x in found]  # These are forward ops, which a test clone keeps.
