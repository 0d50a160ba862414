"""Ops with effects outside the program: printing, and calling Python."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from oarlock import _core
from oarlock._graph import dtypes
from oarlock._graph.build import (
    as_list,
    call,
    integer,
    program_of,
    record_source_line,
    resolve_var,
    var_in,
    variable,
)
from oarlock._graph.dtypes import Array
from oarlock._graph.errors import add_source_line, fail, source_line
from oarlock._graph.variable import Variable

__all__ = ["Print", "py_func"]

Variables: TypeAlias = Variable | Sequence[Variable] | None


def Print(
    input: Variable,
    first_n: int = -1,
    message: str | None = None,
    summarize: int = 20,
    print_tensor_name: bool = True,
    print_tensor_type: bool = True,
    print_tensor_shape: bool = True,
    print_tensor_layout: bool = True,
    print_tensor_lod: bool = True,
    print_phase: str = "both",
) -> Variable:
    """Prints `input` in every run, and returns it. It can print the result's gradient too.

    It prints `summarize` elements, or all for -1, and stops after `first_n` times. A tensor has no
    layout or LoD to print.
    """
    phase = str(print_phase).lower()
    if phase not in ("forward", "backward", "both"):
        fail(ValueError, f"Print: print_phase is forward, backward or both, not {print_phase!r}")
    return call(
        "print",
        input,
        name=variable("Print", input).name if print_tensor_name else "",
        message=str(message or ""),
        shape=bool(print_tensor_shape),
        dtype=bool(print_tensor_type),
        summarize=integer("Print", summarize),
        first_n=integer("Print", first_n),
        counter=int.from_bytes(os.urandom(7), "little") if first_n > 0 else 0,
        forward=phase != "backward",
        backward=phase != "forward",
    )


def _checked(
    what: str, function: Callable[..., Any], like: list[Variable], *, allow_none: bool
) -> Callable[..., list[Array | None]]:
    """Wraps `function` to check and convert its results: one array for each variable of `like`."""
    if not callable(function):
        fail(TypeError, f"py_func: {what} must be callable, not {type(function).__name__}")
    # The program will hold the wrapper, so holding the variables would make a reference cycle.
    expected = [(x.name, x.dtype) for x in like]
    place = f".\n  built at {source_line()}"

    def convert(result: Any, name: str, dtype: str) -> Array | None:
        if result is None and allow_none:
            return None
        array = dtypes.computable(np.asarray(result))
        if not np.can_cast(
            array.dtype, "float64" if dtypes.is_float(dtype) else dtype, "same_kind"
        ):
            given = "None" if result is None else array.dtype
            raise TypeError(f"py_func: {what} returned {given} for {name!r}, of {dtype}{place}")
        return array if array.dtype.name == dtype else dtypes.converted(array, dtype)

    def checked(*arrays: Array) -> list[Array | None]:
        returned = function(*arrays)
        if not expected:
            return []
        results = returned if isinstance(returned, list | tuple) else [returned]
        if len(results) != len(expected):
            raise ValueError(
                f"py_func: {what} must return {len(expected)} arrays, not {len(results)}{place}"
            )
        return [convert(result, *own) for result, own in zip(results, expected, strict=True)]

    return checked


def py_func(
    func: Callable[..., Any],
    x: Variables,
    out: Variables,
    backward_func: Callable[..., Any] | None = None,
    skip_vars_in_backward_input: Variables = None,
) -> Variables:
    """In every run, calls `func` on the values of `x`, and writes what it returns to `out`.

    `backward_func` takes `x`, `out` and the gradients of `out`, less the skipped variables, and
    returns a gradient or None for each of `x`. Without it, no gradient passes.
    """
    arguments, outputs, skipped = (
        [variable("py_func", item) for item in as_list(given)]
        for given in (x, out, skip_vars_in_backward_input)
    )
    for output in outputs:
        if output.is_data:
            fail(ValueError, f"py_func: {output.name!r} is data; make `out` with create_var")
    names = [item.name for item in arguments + outputs]
    program = program_of(arguments + outputs)
    skipped_names = {resolve_var("py_func", program, item).name for item in skipped}
    for name in skipped_names.difference(names):
        fail(ValueError, f"py_func: {name!r} is to be skipped, but is in neither x nor out")
    with add_source_line():
        _core.call_host(
            record_source_line(program),
            _checked("func", func, outputs, allow_none=False),
            [var_in(program, item) for item in arguments],
            [var_in(program, item) for item in outputs],
            None
            if backward_func is None
            else _checked("backward_func", backward_func, arguments, allow_none=True),
            [position for position, name in enumerate(names) if name in skipped_names],
        )
    return out
