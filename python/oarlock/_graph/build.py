"""Helpers that all tensor functions use, to read their arguments and to append an op."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from oarlock import _core
from oarlock._graph import dtypes
from oarlock._graph.errors import add_source_line, fail, source_line
from oarlock._graph.grad_mode import is_grad_enabled
from oarlock._graph.mirroring import forced_mirroring
from oarlock._graph.number import example_of, pinned
from oarlock._graph.program import Program, default_main_program, is_guarded
from oarlock._graph.variable import Operand, Variable

# Sizes may be variables of one integer, and a whole shape may be a variable too.
Size: TypeAlias = int | Variable
ShapeLike: TypeAlias = Sequence[Size] | Variable

_FOR_A_VALUE = (
    ". This is a value: train inside a function with @paddle.jit.to_static, on parameters from "
    "create_parameter, or call paddle.enable_static() before building a static program"
)


def variable(function: str, x: object) -> Variable:
    """Returns `x`, or raises if it is not a Variable. `function` is the name for the message."""
    if not isinstance(x, Variable):
        remedy = _FOR_A_VALUE if hasattr(x, "_sources") else ""
        fail(TypeError, f"{function}: it takes a Variable, not {type(x).__name__}{remedy}")
    return x


def as_list(items: Any) -> list[Any]:
    """Wraps a single item in a list, and converts an iterable to one. None gives an empty list."""
    if items is None:
        return []
    if isinstance(items, np.ndarray):
        items = items.tolist()
    return (
        list(items)
        if isinstance(items, Iterable) and not isinstance(items, str | Variable)
        else [items]
    )


def program_of(operands: Iterable[object]) -> Program:
    """Returns the program that an op on these operands belongs to.

    That is the program of the first variable that is not persistable, since a persistable may be
    used from any program.
    """
    variables = [x for x in operands if isinstance(x, Variable)]
    for x in variables:
        if not x.persistable:
            return x._program
    if variables and not is_guarded():
        variables[0]._attach()
        return variables[0]._program
    return default_main_program()


def record_source_line(program: Program) -> _core.Program:
    """Returns the program's C++ object, after telling it the user's line for the ops to come."""
    program._desc.locate(source_line(), forced_mirroring.get())
    return program._desc


def declared_in(program: Program, x: Variable) -> _core.Var:
    """Returns the C++ variable for `x`. A persistable of another program is declared here first."""
    x._attach(program)
    if x._program is program or not x.persistable:
        return x._var
    is_new = program._desc.find_var(x.name) is None
    var = program._desc.persistable(x.name, x.shape, x.dtype)
    if is_new:
        var.is_parameter, var.stop_gradient = x.is_parameter, x.stop_gradient
        program._share_loaded(x._program, x.name)
        program._borrowed[x.name] = x
        if x.name in x._program._param_settings:
            program._param_settings[x.name] = x._program._param_settings[x.name]
    return var


def var_in(program: Program, x: Variable) -> _core.Var:
    """Returns the C++ variable that an op reads for `x`."""
    return declared_in(program, x) if program._trace is None else program._trace.var_to_read(x)


def resolve_var(function: str, program: Program, x: object) -> _core.Var:
    """Returns the variable of `program` that `x` refers to. `x` may belong to a clone of it."""
    given = variable(function, x)
    return (
        var_in(program, given) if given.persistable else program._corresponding_var(function, given)
    )


def call_many(
    op: str, inputs: Sequence[Variable], outputs: Sequence[Variable | None] = (), /, **attrs: Any
) -> list[Variable]:
    """Appends an op and returns its outputs.

    The op overwrites the variables in `outputs`, and makes a new one for each that is None or left
    out.
    """
    given = [x for x in outputs if x is not None]
    program = program_of([variable(op, x) for x in (*inputs, *given)])
    for name, value in attrs.items():
        if any(isinstance(x, Variable) for x in (value if isinstance(value, list) else [value])):
            fail(TypeError, f"{op}: the argument {name!r} cannot be a Variable")
    with add_source_line(f"{op}: "):
        written = [None if x is None else declared_in(program, x) for x in outputs]
        read = [var_in(program, x) for x in inputs]
        if program._trace is not None:
            attrs = {name: pinned(value) for name, value in attrs.items()}
        made = record_source_line(program).append(op, read, attrs, written)
    if program._trace is not None and given:
        program._trace.note_overwritten(given)
    if program._trace is not None and (op == "stop_gradient" or not is_grad_enabled()):
        program._trace.may_have_gradients = False
    if not is_grad_enabled():
        for var in made:
            var.stop_gradient |= var not in written
    return [Variable(program, var) for var in made]


def call(op: str, /, *inputs: Variable, **attrs: Any) -> Variable:
    """Appends an op and returns its first output."""
    return call_many(op, inputs, **attrs)[0]


def constant(value: Any, dtype: str, program_from: Iterable[object] = ()) -> Variable:
    """Appends a constant to the program of the variables in `program_from`.

    In a trace, a value that may change from call to call becomes an input instead.
    """
    program = program_of(program_from)
    if program._trace is not None and (fed := program._trace.input_for(value, dtype)) is not None:
        return convert(fed, dtype)
    given = dtypes.computable(np.asarray(value))
    if given.dtype.kind not in "biuf":
        fail(TypeError, f"a constant must hold numbers of at most 64 bits, not {value!r}")
    with np.errstate(all="ignore"):
        array = dtypes.converted(given, dtype)
    if array.dtype.kind in "iu" and not np.array_equal(
        array, np.trunc(given) if given.dtype.kind == "f" else given
    ):
        fail(ValueError, f"{dtype} cannot hold {value!r}")
    return Variable(
        program, record_source_line(program).append("constant", [], {"value": array}, [])[0]
    )


def convert(x: Variable, dtype: str) -> Variable:
    return x if x.dtype == dtype else call("cast", x, dtype=dtype)


def as_type_of(x: Variable, value: Operand) -> Variable:
    """Converts a value that is to be written into `x` to the type of `x`."""
    return convert(value, x.dtype) if isinstance(value, Variable) else constant(value, x.dtype, [x])


def promote(*operands: Operand, program_from: Iterable[object] = ()) -> list[Variable]:
    """The operands as variables of one type, by Paddle's rules.

    A number takes the type of the variable beside it, unless it is of a wider kind: a fraction
    makes an integer variable float. Of two float variables, the wider wins, and a 0-d integer
    counts as a number beside one. Other mixtures are left for the op to refuse.
    """
    variables = [x for x in operands if isinstance(x, Variable)]
    types = {x.dtype for x in variables}
    if any(map(dtypes.is_float, types)):
        types = {x.dtype for x in variables if x.ndim > 0 or "int" not in x.dtype}
    if len(types) > 1 and not all(map(dtypes.is_float, types)):
        return [
            x if isinstance(x, Variable) else constant(x, "float64", operands) for x in operands
        ]
    dtype = dtypes.widest(types)
    kinds = {
        dtypes.kind_of(np.asarray(example_of(x)).dtype)
        for x in operands
        if not isinstance(x, Variable)
    }
    if "f" in kinds and not dtypes.is_float(dtype):
        dtype = dtypes.get_default_dtype()
    elif kinds - {"b"} and dtype == "bool":
        dtype = "int64"
    return [
        convert(x, dtype)
        if isinstance(x, Variable)
        else constant(x, dtype, (*operands, *program_from))
        for x in operands
    ]


def integer(function: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        fail(TypeError, f"{function}: an integer is needed, not {value!r}")


def sizes(function: str, shape: ShapeLike, program_from: Iterable[object] = ()) -> Variable:
    """Converts a shape to an int64 vector variable."""

    def checked(size: Variable) -> Variable:
        if "int" not in size.dtype:
            fail(
                TypeError, f"{function}: sizes must be integers, but {size.name!r} is {size.dtype}"
            )
        return convert(size, "int64")

    if isinstance(shape, Variable):
        return checked(shape)
    items = as_list(shape)
    program_from = (*items, *program_from)
    if not any(isinstance(size, Variable) for size in items):
        return constant([integer(function, size) for size in items], "int64", program_from)
    one = constant([1], "int64", program_from)
    parts = [
        call("reshape", checked(size), one)
        if isinstance(size, Variable)
        else constant([integer(function, size)], "int64", program_from)
        for size in items
    ]
    return call("concat", *parts)


def scalar_size(function: str, size: Size, program_from: Iterable[object] = ()) -> Variable:
    """Converts a size or a count to a 0-d int64 variable."""
    if not isinstance(size, Variable):
        return constant(integer(function, size), "int64", program_from)
    return call("reshape", sizes(function, size), constant([], "int64", [size]))


def size_of(x: Variable, axis: int) -> Size:
    """Returns the size of one axis: a number if it is known already, and else a variable."""
    return x.shape[axis] if x.shape[axis] >= 0 else call("shape", x)[axis]


def axis_of(function: str, axis: int, rank: int) -> int:
    if not -rank <= integer(function, axis) < rank:
        fail(ValueError, f"{function}: axis {axis} is out of range for rank {rank}")
    return axis % rank


def random_key(program: Program) -> Variable:
    return Variable(program, record_source_line(program).random_key())
