"""Declares a persistable: a variable of the main program that the startup program initializes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from numpy.typing import DTypeLike

from oarlock import _core
from oarlock._graph import unique_name
from oarlock._graph.errors import add_source_line
from oarlock._graph.program import (
    default_main_program,
    default_startup_program,
    program_guard,
)
from oarlock._graph.variable import Variable
from oarlock._ops.creation import full
from oarlock._runtime.scope import global_scope


def new_name(stem: str) -> str:
    """Returns a fresh name. It skips those of a loaded model, since equal names share a value."""
    while (name := unique_name.generate(stem)) in default_main_program()._loaded_names:
        pass
    global_scope()._loaded.reserve_name(name)
    return name


@add_source_line()
def declare_persistable(
    name: str, initialize: Callable[[], Variable], *, parameter: bool
) -> Variable:
    """Declares it in the main program, and calls `initialize` in the startup program."""
    main, startup = default_main_program(), default_startup_program()
    main._startup = startup
    global_scope()._loaded.reserve_name(name)
    with program_guard(startup, startup):
        value = initialize()
    return Variable(main, _core.state(main._desc, name, value._var, parameter))


def create_global_var(
    shape: Sequence[int],
    value: float,
    dtype: DTypeLike,
    persistable: bool = False,
    force_cpu: bool = False,
    name: str | None = None,
) -> Variable:
    """A variable that the startup program fills. It keeps its value between runs in any case."""
    return declare_persistable(
        name or new_name("global_var"),
        lambda: full(shape, value, dtype),
        parameter=False,
    )
