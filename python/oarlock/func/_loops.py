"""`scan` and `vmap`. Each builds a StaticRNN, and the compiler batches one that has no states."""

from __future__ import annotations

from typing import Any

from oarlock import _core
from oarlock._flow.rnn import StaticRNN
from oarlock._graph import dtypes
from oarlock._graph.build import as_list, axis_of, constant
from oarlock._graph.errors import fail, unsupported
from oarlock._graph.nest import leaves, map_nest
from oarlock._graph.number import example_of
from oarlock._graph.program import Program, default_main_program
from oarlock._graph.variable import Variable
from oarlock.func._calls import (
    Function,
    as_variables,
    building,
    copied,
    present,
    refilled,
    require_alike,
)


class _OtherTypesError(Exception):
    """Abandons a step whose carry must start anew, with the types that the step gives it."""


def _loop(
    name: str, step: Function, init: Any, xs: Any, length: int | None, reverse: bool
) -> tuple[Any, Any]:
    init, xs = as_variables(name, init, xs), as_variables(name, xs, init)
    lengths = {x.shape[0] if x.ndim else None for x in present(xs)} - {-1}
    if None in lengths or len(lengths | ({length} - {None})) > 1:
        fail(ValueError, f"{name}: the axes that it runs over must have one size, but it has {xs}")
    if length is None and not present(xs):
        fail(ValueError, f"{name}: it has no axis to run over, so give the size")
    rnn = StaticRNN(reverse=reverse, steps=length)
    with rnn.step():
        states = [rnn.memory(x) for x in present(init)]
        rows = refilled(xs, [rnn.step_input(x) for x in present(xs)])
        result = step(refilled(init, states), rows)
        for state, following in zip(states, present(result[0]), strict=True):
            rnn.update_memory(state, as_variables(name, following, state))
        outputs = as_variables(name, result[1], (init, xs))
        rnn.output(*present(outputs))
    stacks = as_list(rnn()) if present(outputs) else []
    return refilled(init, map(rnn.final, states)), refilled(outputs, stacks)


def _scan(f: Function, init: Any, xs: Any, length: int | None, reverse: bool) -> tuple[Any, Any]:
    def step(carry: Any, rows: Any) -> Any:
        result = f(carry, rows)
        if not (isinstance(result, tuple | list) and len(result) == 2):
            fail(TypeError, "scan: the function must return a pair, (carry, output)")
        require_alike("scan", "the carry that it returns", result[0], init)
        triples = zip(present(init), present(carry), present(result[0]), strict=True)
        if types := {
            index: after.dtype
            for index, (first, before, after) in enumerate(triples)
            if type(example_of(first)) in (int, float)
            and isinstance(after, Variable)
            and dtypes.is_float(after.dtype)
            and after.dtype != before.dtype
        }:
            raise _OtherTypesError(types)
        return result

    try:
        return _loop("scan", step, init, xs, length, reverse)
    except _OtherTypesError as error:
        types = error.args[0]
    firsts = (constant(x, types[i]) if i in types else x for i, x in enumerate(present(init)))
    return _scan(f, refilled(init, firsts), xs, length, reverse)


def scan(
    f: Function,
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> Any:
    """Runs `carry, y = f(carry, x)` for each row of `xs`, and returns the last carry and the ys.

    A Python number in `init` takes the float type that `f` returns for it. `unroll` is a hint.
    """
    return building(lambda init, xs: _scan(f, init, xs, length, bool(reverse)))(init, xs)


def _axes_for(what: str, axes: Any, nest: Any) -> Any:
    """Gives each leaf of the nest the axis that `axes` has for it or for a part around it."""

    def spread(axis: int | None, part: Any) -> Any:
        return map_nest(lambda _: axis, part)

    try:
        return map_nest(spread, axes, nest, is_leaf=lambda x: x is None or isinstance(x, int))
    except ValueError:
        fail(ValueError, f"vmap: {what} is {axes!r}, which is not nested as the values are")


def _moved(x: Variable, source: int, target: int) -> Variable:
    source, target = (axis_of("vmap", axis, x.ndim) for axis in (source, target))
    return x if source == target else x.moveaxis(source, target)


def _reads(program: Program, op: _core.Op) -> set[str]:
    blocks = (program._desc.blocks()[index] for index in (op.body, *op.blocks) if index >= 0)
    inner = (_reads(program, each) for block in blocks for each in block.ops)
    return {var.name for var in op.inputs}.union(*inner)


def _require_unmapped(results: list[Any]) -> None:
    """Raises if a result depends on the row of the open step."""
    program = default_main_program()
    index = program._desc.current_block()
    mapped = {var.name for var in program._desc.vars() if var.block == index}
    for op in program._desc.blocks()[index].ops:
        change = (
            mapped.difference_update if mapped.isdisjoint(_reads(program, op)) else mapped.update
        )
        change(var.name for var in op.outputs)
    if any(isinstance(x, Variable) and x.name in mapped for x in results):
        fail(ValueError, "vmap: out_axes is None for a result that depends on the mapped axis")


def vmap(
    fun: Function,
    in_axes: Any = 0,
    out_axes: Any = 0,
    axis_name: None = None,
    axis_size: int | None = None,
) -> Function:
    """A function that maps `fun` over an axis of its arguments. Keywords are mapped over axis 0."""
    unsupported("vmap", axis_name=axis_name is not None)

    def build(*args: Any, **kwargs: Any) -> Any:
        given = args, kwargs
        axes = _axes_for("in_axes", (in_axes, 0), given)

        def mapped(x: Any, axis: int | None) -> Variable | None:
            return None if axis is None or x is None else _moved(as_variables("vmap", x), axis, 0)

        def step(_: None, rows: Any) -> Any:
            args, kwargs = map_nest(lambda x, row: copied(x) if row is None else row, given, rows)
            result = fun(*args, **kwargs)
            pairs = zip(
                leaves(result), leaves(_axes_for("out_axes", out_axes, result)), strict=True
            )
            if unmapped := [x for x, axis in pairs if axis is None]:
                _require_unmapped(unmapped)
            return None, result

        def placed(x: Variable | None, axis: int | None) -> Variable | None:
            return x if x is None else x[0] if axis is None else _moved(x, 0, axis)

        stacks = _loop("vmap", step, None, map_nest(mapped, given, axes), axis_size, False)[1]
        return map_nest(placed, stacks, _axes_for("out_axes", out_axes, stacks))

    return building(build)
