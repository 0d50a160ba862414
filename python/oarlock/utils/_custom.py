"""A user's own operators: a gradient for a Python function of ops, and primitives in C++."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec

from oarlock import _core
from oarlock._graph.build import (
    as_list,
    call_many,
    program_of,
    record_source_line,
    var_in,
    variable,
)
from oarlock._graph.errors import fail
from oarlock._graph.nest import leaves, rebuild
from oarlock._graph.program import Program, program_guard
from oarlock._graph.variable import Variable

Arguments = ParamSpec("Arguments")


def _parameters_read(program: Program, ops: list[_core.Op]) -> set[str]:
    found = set()
    for op in ops:
        found |= {var.name for var in op.inputs if var.is_parameter and not var.stop_gradient}
        for block in op.blocks if op.body < 0 else [op.body]:
            found |= _parameters_read(program, program._desc.blocks()[block].ops)
    return found


def custom_gradient(
    function: Callable[Arguments, tuple[Any, Callable[..., Any]]],
) -> Callable[Arguments, Any]:
    """Gives a function of variables a gradient of its own.

    `function` returns its outputs and a rule. The rule takes a gradient for each output, and
    returns one, or None, for each variable among the positional arguments. No gradient passes by
    any other way. The decorated function returns the outputs alone.
    """
    name = getattr(function, "__name__", "custom_gradient")

    @functools.wraps(function)
    def apply(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
        inputs = [x for x in leaves(args) if isinstance(x, Variable)]
        program = program_of(inputs)
        block = program.current_block()._block
        start = len(block.ops)
        returned: Any = function(*args, **kwargs)
        if not (isinstance(returned, tuple) and len(returned) == 2 and callable(returned[1])):
            fail(TypeError, f"{name}: it must return its outputs and their gradient function")
        outputs, rule = returned
        for unseen in _parameters_read(program, block.ops[start:]) - {x.name for x in inputs}:
            fail(
                ValueError,
                f"{name}: {unseen!r} gets no gradient unless it is a positional argument",
            )

        def trace(dy: list[_core.Var]) -> list[_core.Var | None]:
            dx = rule(*(Variable(program, var) for var in dy))
            gradients = [None] if dx is None else as_list(dx)
            if len(gradients) != len(inputs):
                fail(
                    ValueError,
                    f"{name}: it takes {len(inputs)} variables, "
                    f"but its gradient function returns {len(gradients)}",
                )
            return [None if x is None else var_in(program, variable(name, x)) for x in gradients]

        record_source_line(program)
        with program_guard(program):
            made = _core.custom_gradient(
                [var_in(program, variable(name, y)) for y in leaves(outputs)],
                [var_in(program, x) for x in inputs],
                trace,
            )
        return rebuild(outputs, (Variable(program, var) for var in made))

    return apply


def op_library_flags() -> list[str]:
    """What g++ or clang++ needs, after the source files, to build a library of operators."""
    home = Path(_core.__file__).parent
    return [
        *("-std=c++20", "-O2", "-shared", "-fPIC", "-ffp-contract=off"),
        *(f"-I{home / 'include'}", f"-L{home}", "-loarlock"),
    ]


def load_op_library(path: str | os.PathLike[str]) -> list[str]:
    """Loads a library of operators, which runs its code, and returns their names."""
    file = Path(path).resolve()
    if not file.is_file():
        raise FileNotFoundError(f"load_op_library: there is no file {str(file)!r}")
    return _core.load_op_library(str(file))


def call_op(op: str, /, *inputs: Variable, **attrs: Any) -> Any:
    """Appends the registered operator of this name. Returns its output, or a list of several."""
    outputs = call_many(op, inputs, **attrs)
    return outputs[0] if len(outputs) == 1 else outputs
