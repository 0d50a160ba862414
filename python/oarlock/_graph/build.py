"""What every operator function shares: appending an op, and reading its arguments."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from oarlock import _core, _dtype
from oarlock._errors import blamed, fail, source_line
from oarlock._mirroring import forced_mirroring
from oarlock._program import Program, default_main_program, is_guarded
from oarlock._variable import Operand, Variable

# Sizes may be variables of one integer, and a whole shape may be a variable too.
Size: TypeAlias = int | Variable
ShapeLike: TypeAlias = Sequence[Size] | Variable


def variable(function: str, x: object) -> Variable:
    if not isinstance(x, Variable):
        fail(TypeError, f"{function}: it takes a Variable, not {type(x).__name__}")
    return x


def as_list(items: Any) -> list[Any]:
    """One thing or several, as a list. None is none."""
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
    """Where an op on these goes. A persistable may be used from any program."""
    variables = [x for x in operands if isinstance(x, Variable)]
    for x in variables:
        if not x.persistable:
            return x._program
    return variables[0]._program if variables and not is_guarded() else default_main_program()


def located(program: Program) -> _core.Program:
    program._desc.locate(source_line(), forced_mirroring.get())
    return program._desc


def var_in(program: Program, x: Variable) -> _core.Var:
    if x._program is program or not x.persistable:
        return x._var
    is_new = program._desc.find_var(x.name) is None
    var = program._desc.persistable(x.name, x.shape, x.dtype)
    if is_new:
        var.is_parameter, var.stop_gradient = x.is_parameter, x.stop_gradient
    return var


def call_many(
    op: str, inputs: Sequence[Variable], outputs: Sequence[Variable | None] = (), /, **attrs: Any
) -> list[Variable]:
    """It overwrites `outputs`, and makes a new variable for each that is None or left out."""
    given = [x for x in outputs if x is not None]
    program = program_of([variable(op, x) for x in (*inputs, *given)])
    for name, value in attrs.items():
        if any(isinstance(x, Variable) for x in (value if isinstance(value, list) else [value])):
            fail(TypeError, f"{op}: the argument {name!r} cannot be a Variable")
    with blamed(f"{op}: "):
        written = [None if x is None else var_in(program, x) for x in outputs]
        made = located(program).append(op, [var_in(program, x) for x in inputs], attrs, written)
    return [Variable(program, var) for var in made]


def call(op: str, /, *inputs: Variable, **attrs: Any) -> Variable:
    return call_many(op, inputs, **attrs)[0]


def constant(value: Any, dtype: str, near: Iterable[object] = ()) -> Variable:
    """A constant in the program of the variables `near`."""
    given = np.asarray(value)
    if given.dtype.kind not in "biuf":
        fail(TypeError, f"a constant must hold numbers of at most 64 bits, not {value!r}")
    with np.errstate(all="ignore"):
        array = given.astype(dtype)
    if array.dtype.kind in "iu" and not np.array_equal(
        array, np.trunc(given) if given.dtype.kind == "f" else given
    ):
        fail(ValueError, f"{dtype} cannot hold {value!r}")
    program = program_of(near)
    return Variable(program, located(program).append("constant", [], {"value": array}, [])[0])


def convert(x: Variable, dtype: str) -> Variable:
    return x if x.dtype == dtype else call("cast", x, dtype=dtype)


def as_type_of(x: Variable, value: Operand) -> Variable:
    """A value that is to be written into `x`."""
    return convert(value, x.dtype) if isinstance(value, Variable) else constant(value, x.dtype, [x])


def promote(*operands: Operand, near: Iterable[object] = ()) -> list[Variable]:
    """The operands as variables of one type, by Paddle's rules.

    A number takes the type of the variable beside it, unless it is of a wider kind: a fraction
    makes an integer variable float. Of two float variables, the wider wins. Other mixtures are left
    for the op to refuse.
    """
    types = {x.dtype for x in operands if isinstance(x, Variable)}
    if len(types) > 1 and not all(map(_dtype.is_float, types)):
        return [
            x if isinstance(x, Variable) else constant(x, "float64", operands) for x in operands
        ]
    dtype = max(types, key=_dtype.NAMES.index, default="bool")
    kinds = {np.asarray(x).dtype.kind for x in operands if not isinstance(x, Variable)}
    if "f" in kinds and not _dtype.is_float(dtype):
        dtype = _dtype.get_default_dtype()
    elif kinds - {"b"} and dtype == "bool":
        dtype = "int64"
    return [
        convert(x, dtype) if isinstance(x, Variable) else constant(x, dtype, (*operands, *near))
        for x in operands
    ]


def integer(function: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        fail(TypeError, f"{function}: an integer is needed, not {value!r}")


def sizes(function: str, shape: ShapeLike, near: Iterable[object] = ()) -> Variable:
    """A shape as an int64 vector."""

    def checked(size: Variable) -> Variable:
        if "int" not in size.dtype:
            fail(
                TypeError, f"{function}: sizes must be integers, but {size.name!r} is {size.dtype}"
            )
        return convert(size, "int64")

    if isinstance(shape, Variable):
        return checked(shape)
    items = as_list(shape)
    near = (*items, *near)
    if not any(isinstance(size, Variable) for size in items):
        return constant([integer(function, size) for size in items], "int64", near)
    one = constant([1], "int64", near)
    parts = [
        call("reshape", checked(size), one)
        if isinstance(size, Variable)
        else constant([integer(function, size)], "int64", near)
        for size in items
    ]
    return call("concat", *parts)


def scalar_size(function: str, size: Size, near: Iterable[object] = ()) -> Variable:
    """A size or a count as a 0-d int64."""
    if not isinstance(size, Variable):
        return constant(integer(function, size), "int64", near)
    return call("reshape", sizes(function, size), constant([], "int64", [size]))


def size_of(x: Variable, axis: int) -> Size:
    """One size of `x`: a number if it is known, and else a variable."""
    return x.shape[axis] if x.shape[axis] >= 0 else call("shape", x)[axis]


def axis_of(function: str, axis: int, rank: int) -> int:
    if not -rank <= integer(function, axis) < rank:
        fail(ValueError, f"{function}: axis {axis} is out of range for rank {rank}")
    return axis % rank


def random_key(program: Program) -> Variable:
    return Variable(program, located(program).random_key())
