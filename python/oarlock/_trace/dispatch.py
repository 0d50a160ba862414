"""Lets the tensor functions and the layers take arrays.

Each appends ops, and knows only variables. A call of one goes one of three ways:

- In a trace, the arrays among its arguments become inputs of the trace's program.
- With variables of a static program, or inside a `program_guard`, the arrays become constants.
- Otherwise the call is traced by itself and run at once, and gives values.
"""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Iterable, MutableMapping
from enum import IntEnum
from typing import Any, TypeVar, cast

import numpy as np

from oarlock._graph import dtypes
from oarlock._graph.build import constant, program_of
from oarlock._graph.errors import fail
from oarlock._graph.grad_mode import is_grad_enabled
from oarlock._graph.mode import Journal, mode
from oarlock._graph.program import current_trace, is_guarded, outermost_programs, program_guard
from oarlock._graph.variable import Variable
from oarlock._trace.array import TensorArray, map_tensors, tensors_in
from oarlock._trace.step import evaluate
from oarlock._trace.trace import Trace
from oarlock._trace.values import choose_values

_Function = TypeVar("_Function", bound=Callable[..., Any])
_wrappers: dict[Callable[..., Any], Callable[..., Any]] = {}


class _Takes(IntEnum):
    """What a parameter takes, which its annotation tells."""

    NO_TENSOR = 0
    TENSOR_OR_ARRAY = 1  # Such as an operand of `+`, which knows what to do with a plain array.
    ONLY_TENSOR = 2


def _takes(annotation: object) -> _Takes:
    words = set(re.findall(r"\w+", str(annotation)))
    if "Variable" in words and words <= {
        "Variable",
        "None",
        "Sequence",
        "Iterable",
        "list",
        "tuple",
    }:
        return _Takes.ONLY_TENSOR
    is_tensor = not words.isdisjoint({"Variable", "Operand", "Any", "_empty"})
    return _Takes.TENSOR_OR_ARRAY if is_tensor else _Takes.NO_TENSOR


class _Call:
    """The arguments of one call, each with what its parameter takes."""

    def __init__(
        self,
        function: Callable[..., Any],
        takes: Callable[[int | str], _Takes],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        self._function, self._takes, self._args, self._kwargs = function, takes, args, kwargs
        self.tensors = tensors_in((args, kwargs))

    def make(self, convert: Callable[[Any, _Takes], Any] | None = None) -> Any:
        """Calls the function, after converting each variable and array."""
        if convert is None:
            return self._function(*self._args, **self._kwargs)

        def converted(key: int | str, nest: Any) -> Any:
            return map_tensors(lambda x: convert(x, self._takes(key)), nest)

        args = [converted(index, nest) for index, nest in enumerate(self._args)]
        return self._function(*args, **{k: converted(k, nest) for k, nest in self._kwargs.items()})

    def needs_values(self) -> bool:
        """Whether it has an array where appending an op would take only a variable."""
        given: list[tuple[int | str, Any]] = [*enumerate(self._args), *self._kwargs.items()]
        found = tensors_in([nest for key, nest in given if self._takes(key) is _Takes.ONLY_TENSOR])
        return any(isinstance(x, np.ndarray) or x._value is not None for x in found)

    def make_in(self, trace: Trace) -> Any:
        def lift(x: Any, takes: _Takes) -> Any:
            least = _Takes.ONLY_TENSOR if type(x) is np.ndarray else _Takes.TENSOR_OR_ARRAY
            return trace.lift(x) if isinstance(x, Variable) or takes >= least else x

        is_ready = all(
            isinstance(x, Variable) and x._program is trace.program for x in self.tensors
        )
        return self.make(None if is_ready else lift)

    def make_in_program(self, variables: list[Variable]) -> Any:
        def to_constant(x: Any, takes: _Takes) -> Any:
            array = x._value if isinstance(x, Variable) else x
            if isinstance(array, TensorArray) and array._sources and variables:
                fail(
                    ValueError,
                    f"this value was computed from {min(array._sources)!r}, which would get no "
                    "gradient in a program. Call paddle.enable_static() first, or detach() it",
                )
            if array is None or (takes is not _Takes.ONLY_TENSOR and array is x):
                return x
            return constant(array, dtypes.resolve(array.dtype), variables)

        return self.make(None if len(variables) == len(self.tensors) else to_constant)


def _is_in_users_program(x: Variable) -> bool:
    """Whether this persistable was made for a static program, inside a guard."""
    return x._program._startup is not None and x._program not in outermost_programs


def _dispatch(call: _Call, *, is_layer: bool = False) -> Any:
    if (trace := current_trace()) is not None:
        return call.make_in(trace)
    variables = [x for x in call.tensors if isinstance(x, Variable) and x._value is None]
    if is_guarded():
        return call.make_in_program(variables)
    if not is_grad_enabled() and mode.journal is not None:
        choose_values()
    if all(x.persistable for x in variables):
        needs_values = len(variables) < len(call.tensors) and call.needs_values()
        if needs_values and mode.journal is not None:
            choose_values()
        if needs_values or (mode.gives_values and not any(map(_is_in_users_program, variables))):
            return evaluate(call.make_in)
    journal = mode.journal
    if journal is None or journal.open_calls:
        return call.make_in_program(variables)
    journal.mark()
    journal.open_calls += 1
    try:
        result = call.make_in_program(variables)
    finally:
        journal.open_calls -= 1
        journal.mark()
    journal.calls += 16 if is_layer else 1
    if journal.calls >= journal.next_check and _is_mostly_dropped(journal):
        choose_values()
    return result


def _is_mostly_dropped(journal: Journal) -> bool:
    """Whether the script is a loop of calls whose results it drops, which no static one is.

    The default program would grow without end. It is checked each time that it has doubled.
    """
    journal.next_check *= 2
    main = outermost_programs[0]
    held = [x.name for x in (main._live or {}).values() if not x.persistable and x._var.block == 0]
    needed = main._desc.pruned(held, False)
    return 4 * len(needed.blocks()[0].ops) < len(main._desc.blocks()[0].ops)


def taking_arrays(function: _Function) -> _Function:
    """Wraps a function that appends ops. All names of one function get the same wrapper."""
    if function not in _wrappers:
        wrapper = _wrapper(function)
        _wrappers[function] = _wrappers[wrapper] = wrapper
    return cast(_Function, _wrappers[function])


def _wrapper(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.cache
    def takes(key: int | str) -> _Takes:
        for index, each in enumerate(inspect.signature(function).parameters.values()):
            if key in (index, each.name) or (each.kind is each.VAR_POSITIONAL and type(key) is int):
                return _takes(each.annotation)
        return _Takes.TENSOR_OR_ARRAY

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return _dispatch(_Call(function, takes, args, kwargs))

    return wrapper


def let_take_arrays(namespace: MutableMapping[str, Any], modules: Iterable[str]) -> None:
    """Applies `taking_arrays` to the public functions in a namespace that come from these modules.

    A module's name also stands for all that are under it.
    """
    prefixes = tuple(modules)
    for name, member in namespace.items():
        is_public = not name.startswith("_") and name in namespace.get("__all__", [name])
        if is_public and inspect.isfunction(member) and member.__module__.startswith(prefixes):
            namespace[name] = taking_arrays(member)


def call_layer(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    def guarded(*args: Any, **kwargs: Any) -> Any:
        with program_guard(program_of([*args, *kwargs.values()])):
            return function(*args, **kwargs)

    # A user's layer in a static program may want a plain array as it is.
    call = _Call(guarded, lambda _: _Takes.ONLY_TENSOR, args, kwargs)
    has_variables = any(isinstance(x, Variable) and x._value is None for x in call.tensors)
    if (has_variables or is_guarded()) and not any(
        isinstance(x, TensorArray) for x in call.tensors
    ):
        call = _Call(guarded, lambda _: _Takes.TENSOR_OR_ARRAY, args, kwargs)
    return _dispatch(call, is_layer=True)
