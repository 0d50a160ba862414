"""Declares a persistable: a variable of the main program that the startup program initializes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from numpy.typing import DTypeLike

from oarlock import _core
from oarlock._graph import unique_name
from oarlock._graph.errors import add_source_line
from oarlock._graph.mode import mode
from oarlock._graph.program import (
    Program,
    current_trace,
    default_main_program,
    default_startup_program,
    is_guarded,
    program_guard,
    thread_guard,
)
from oarlock._graph.variable import Variable
from oarlock._ops.creation import full
from oarlock._runtime import owned
from oarlock._runtime.executor import thread_executor
from oarlock._runtime.scope import global_scope


def _gets_value_at_once(*, parameter: bool) -> bool:
    """Whether no startup program is going to run. A trace starts its own states, though."""
    return parameter if current_trace() else mode.gives_values and not is_guarded()


def new_name(stem: str) -> str:
    """Returns a fresh name. It skips those of a loaded model, since equal names share a value."""
    is_shared = not _gets_value_at_once(parameter=True)
    while (name := unique_name.generate(stem)) in default_main_program()._loaded_names or (
        not is_shared and owned.is_taken(name)
    ):
        pass
    global_scope()._loaded.reserve_name(name)
    return name


@add_source_line()
def declare_persistable(
    name: str, initialize: Callable[[], Variable], *, parameter: bool
) -> Variable:
    """Declares it in the main program, and calls `initialize` in the startup program."""
    global_scope()._loaded.reserve_name(name)
    if _gets_value_at_once(parameter=parameter):
        return declare_with_value(name, initialize, parameter=parameter)
    main, startup = default_main_program(), default_startup_program()
    main._startup = startup
    if mode.journal is not None:
        mode.journal.mark()
    with program_guard(startup, startup):
        value = initialize()
    return Variable(main, _core.state(main._desc, name, value._var, parameter))


def declare_with_value(
    name: str, initialize: Callable[[], Variable], *, parameter: bool
) -> Variable:
    """Declares it in a program of its own, and gives it its first value now if it has none."""
    main, startup = owned.owner_of(name), Program()
    with thread_guard(startup, startup):
        value = initialize()
    var = _core.state(main._desc, name, value._var, parameter)
    if not global_scope()._values.has(name):
        thread_executor().run(startup)
    return Variable(main, var)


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
