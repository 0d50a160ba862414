"""The decorator. _trace/function.py has what it returns."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from oarlock._graph.errors import fail
from oarlock._graph.mode import mode
from oarlock._graph.program import is_guarded
from oarlock._runtime.strategy import BuildStrategy
from oarlock._trace.function import StaticFunction
from oarlock._trace.values import choose_values
from oarlock.nn import Layer


def to_static(
    function: Any = None,
    input_spec: Sequence[Any] | None = None,
    build_strategy: BuildStrategy | None = None,
    backend: str | None = None,
    full_graph: bool = True,
) -> Any:
    """Makes the calls of a function, a method or a layer run as one program.

    The function may call `backward()` and step optimizers. It is traced once for each set of
    shapes, but for the sizes that `input_spec` leaves open. `backend` and `full_graph` are hints.
    """
    if function is None:
        return functools.partial(to_static, input_spec=input_spec, build_strategy=build_strategy)
    if not callable(function):
        fail(TypeError, f"to_static: it takes a function or a Layer, not {function!r}")
    if not isinstance(build_strategy, BuildStrategy | None):
        fail(TypeError, f"to_static: build_strategy cannot be {build_strategy!r}")
    if mode.journal is not None and not is_guarded():
        choose_values()
    if isinstance(function, Layer):
        function._traced_call = StaticFunction(Layer._call, input_spec, build_strategy)
        return function
    if isinstance(function, StaticFunction):
        function = function.function
    return StaticFunction(function, input_spec, build_strategy)


def not_to_static(func: Any = None) -> Any:
    """Has no effect, since no source is rewritten."""
    return not_to_static if func is None else func
