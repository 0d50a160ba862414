"""Data, constants and assignment."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from oarlock._graph import dtypes
from oarlock._graph.build import (
    ShapeLike,
    Size,
    as_type_of,
    call,
    call_many,
    constant,
    convert,
    integer,
    promote,
    record_source_line,
    scalar_size,
    sizes,
    variable,
)
from oarlock._graph.errors import add_source_line, count, fail, unsupported
from oarlock._graph.number import example_of
from oarlock._graph.program import default_main_program
from oarlock._graph.variable import Variable

__all__ = [
    "arange",
    "assign",
    "bartlett_window",
    "blackman_window",
    "clone",
    "empty",
    "empty_like",
    "eye",
    "full",
    "full_like",
    "hamming_window",
    "hann_window",
    "increment",
    "kaiser_window",
    "linspace",
    "logspace",
    "ones",
    "ones_like",
    "to_tensor",
    "zeros",
    "zeros_like",
]


@add_source_line()
def data(
    name: str, shape: Sequence[int | None], dtype: DTypeLike | None = None, lod_level: int = 0
) -> Variable:
    """A variable that each run is fed. A size of -1 or None may differ from run to run.

    A name may be declared again, as when a notebook's cell is repeated. With the same shape and
    type, that gives the same input.
    """
    unsupported("data", lod_level=lod_level != 0)
    program = default_main_program()
    program._note_static_use()
    declared = [-1 if size is None else integer("data", size) for size in shape]
    dtype = dtypes.resolve(dtype)
    earlier = program._desc.find_var(name)
    if earlier is not None and earlier.is_data:
        if (earlier.dtype, earlier.shape) == (dtype, declared):
            return Variable(program, earlier)
        _set_aside(Variable(program, earlier))
    return Variable(program, record_source_line(program).data(name, declared, dtype))


def _set_aside(x: Variable) -> None:
    """Frees the name of an input. Only a run that fetches what was built on it still needs it."""
    desc = x._program._desc
    updates = desc.pruned([], True)
    if any(
        x.name == var.name for block in updates.blocks() for op in block.ops for var in op.inputs
    ):
        fail(
            ValueError,
            f"data: every run of this program updates persistables from {x!r}, so its shape and "
            "type cannot change; build in a new Program, under static.program_guard",
        )
    desc.rename(x._var, f"{x.name}@replaced.{desc.version()}")


def _literal(
    value: ArrayLike, dtype: DTypeLike | None, program_from: Sequence[object] = ()
) -> Variable:
    if dtype is None:
        dtype = np.asarray(example_of(value)).dtype
        if dtype.kind == "f" and not isinstance(value, np.ndarray | np.generic):
            dtype = None
    return constant(value, dtypes.resolve(dtype), program_from)


def _leaves(nest: Any) -> list[Any]:
    is_list = isinstance(nest, list | tuple)
    return [leaf for part in nest for leaf in _leaves(part)] if is_list else [nest]


def _holds_variable(nest: Any) -> bool:
    if not isinstance(nest, list | tuple):
        return isinstance(nest, Variable)
    kinds = set(map(type, nest))  # A long list of numbers needs no call for each.
    return not kinds <= {int, float, bool} and any(map(_holds_variable, nest))


def _stacked(nest: Any, dtype: DTypeLike | None) -> Variable:
    """By default it has the widest type of the variables, unless a number needs a wider one."""
    leaves = _leaves(nest)
    variables = [x for x in leaves if isinstance(x, Variable)]
    if dtype is None:
        widest = convert(variables[0], dtypes.widest(x.dtype for x in variables))
        dtype = promote(widest, *(x for x in leaves if not isinstance(x, Variable)))[0].dtype
    name = dtypes.resolve(dtype)

    def build(part: Any) -> Variable:
        if isinstance(part, Variable):
            return convert(part, name)
        if _holds_variable(part):
            return call("stack", *map(build, part))
        return constant(part, name, variables)

    return build(nest)


def to_tensor(
    data: ArrayLike | Variable | Sequence[Any],
    dtype: DTypeLike | None = None,
    place: Any = None,
    stop_gradient: bool = True,
) -> Variable:
    if isinstance(data, Variable):
        result = call("cast", data, dtype=dtypes.resolve(dtype or data.dtype))
    elif _holds_variable(data):
        result = _stacked(data, dtype)
    else:
        result = _literal(data, dtype)
    result.stop_gradient = stop_gradient
    return result


def assign(x: ArrayLike | Variable, output: Variable | None = None) -> Variable:
    """A copy of `x`, in a new variable or over the value of `output`."""
    if not isinstance(x, Variable):
        typed = output is None or isinstance(x, np.ndarray)
        x = _literal(x, None if typed or output is None else output.dtype, [output])
    return call_many("assign", [x], [] if output is None else [output])[0]


def clone(x: Variable, name: str | None = None) -> Variable:
    return call("assign", x)


def increment(x: Variable, value: float = 1.0, name: str | None = None) -> Variable:
    """Adds to `x` in place."""
    return assign(x + constant(value, variable("increment", x).dtype, [x]), x)


def full(
    shape: ShapeLike,
    fill_value: float | Variable,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Variable:
    size = sizes("full", shape, [fill_value])
    if isinstance(fill_value, Variable):
        fill = convert(fill_value.reshape([]), dtypes.resolve(dtype))
    else:
        is_flag = dtype is None and isinstance(fill_value, bool)
        fill = constant(fill_value, "bool" if is_flag else dtypes.resolve(dtype), [size])
    return call("broadcast_to", fill, size)


def zeros(shape: ShapeLike, dtype: DTypeLike | None = None, name: str | None = None) -> Variable:
    return full(shape, 0, dtype)


def ones(shape: ShapeLike, dtype: DTypeLike | None = None, name: str | None = None) -> Variable:
    return full(shape, 1, dtype)


def full_like(
    x: Variable,
    fill_value: float | Variable,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Variable:
    return full(call("shape", x), fill_value, dtype or x.dtype)


def zeros_like(x: Variable, dtype: DTypeLike | None = None, name: str | None = None) -> Variable:
    return full_like(x, 0, dtype)


def ones_like(x: Variable, dtype: DTypeLike | None = None, name: str | None = None) -> Variable:
    return full_like(x, 1, dtype)


# Uninitialized memory would differ from run to run, so these hold zeros.
empty = zeros
empty_like = zeros_like


def arange(
    start: float | Variable = 0,
    end: float | Variable | None = None,
    step: float = 1,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Variable:
    """`start` and `end` may be integer variables."""
    if end is None:
        start, end = 0, start
    if isinstance(step, Variable) or step == 0:
        fail(ValueError, f"arange: step must be a number other than 0, not {step}")
    whole = all(isinstance(bound, int | np.integer | Variable) for bound in (start, end, step))
    count: int | Variable
    if isinstance(start, Variable) or isinstance(end, Variable):
        first, last = (sizes("arange", [bound], [start, end])[0] for bound in (start, end))  # type: ignore[list-item]
        count, start = (-((first - last) // integer("arange", step))).maximum(0), first
    else:
        count = max(math.ceil((end - start) / step), 0)
    values = (
        call("iota", sizes("arange", [count]), dtype="int64" if whole else "float64") * step + start
    )
    return convert(values, "int64" if dtype is None and whole else dtypes.resolve(dtype))


def linspace(
    start: float | Variable,
    stop: float | Variable,
    num: Size,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Variable:
    """`num` evenly spaced values.

    Each half is computed from its own end, so both ends are exact.
    """
    count = scalar_size("linspace", num, [start, stop])
    first, last = (
        convert(end.reshape([]), "float64")
        if isinstance(end, Variable)
        else constant(end, "float64", [count])
        for end in (start, stop)
    )
    done = call("iota", count.flatten(), dtype="float64")
    steps = convert(count - 1, "float64")
    step = (last - first) / steps.maximum(1)
    values = call("where", done * 2 <= steps, first + done * step, last - (steps - done) * step)
    return convert(values, dtypes.resolve(dtype))


def eye(
    num_rows: Size,
    num_columns: Size | None = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Variable:
    shape = [num_rows, num_rows if num_columns is None else num_columns]
    rows, columns = (call("iota", sizes("eye", [size], shape)) for size in shape)
    return convert(rows.unsqueeze(1) == columns, dtypes.resolve(dtype))


def logspace(
    start: float | Variable,
    stop: float | Variable,
    num: Size,
    base: float | Variable = 10.0,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Variable:
    powers = linspace(start, stop, num, "float64")
    return convert(call("power", as_type_of(powers, base), powers), dtypes.resolve(dtype))


def _window(
    function: str, values: Callable[[int], Any], length: int, periodic: bool, dtype: DTypeLike
) -> Variable:
    """A periodic window is a symmetric one that is one longer, without its last element."""
    extra = bool(periodic) and count(function, "window_length", length, 0) > 1
    return constant(values(length + extra)[:length], dtypes.resolve(dtype))


def bartlett_window(
    window_length: int, periodic: bool = True, *, dtype: DTypeLike = "float32"
) -> Variable:
    return _window("bartlett_window", np.bartlett, window_length, periodic, dtype)


def blackman_window(
    window_length: int, periodic: bool = True, *, dtype: DTypeLike = "float32"
) -> Variable:
    return _window("blackman_window", np.blackman, window_length, periodic, dtype)


def hann_window(
    window_length: int, periodic: bool = True, *, dtype: DTypeLike = "float32"
) -> Variable:
    return _window("hann_window", np.hanning, window_length, periodic, dtype)


def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    dtype: DTypeLike = "float32",
) -> Variable:
    """`alpha` minus `beta` times one period of the cosine."""

    def values(n: int) -> Any:
        return alpha + beta * (2 * np.hanning(n) - 1)

    return _window("hamming_window", values, window_length, periodic, dtype)


def kaiser_window(
    window_length: int, periodic: bool = True, beta: float = 12.0, *, dtype: DTypeLike = "float32"
) -> Variable:
    return _window("kaiser_window", lambda n: np.kaiser(n, beta), window_length, periodic, dtype)
