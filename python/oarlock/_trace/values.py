"""The values of variables that belong to no trace: parameters, and ops in the default programs."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from weakref import WeakValueDictionary

import numpy as np

from oarlock import _core
from oarlock._graph.dtypes import Array
from oarlock._graph.errors import fail
from oarlock._graph.mode import Journal, mode
from oarlock._graph.parameter import declare_with_value, new_name
from oarlock._graph.program import Program, default_startup_program, outermost_programs
from oarlock._graph.variable import Variable
from oarlock._ops.creation import to_tensor
from oarlock._runtime.executor import thread_executor
from oarlock._runtime.scope import global_scope, is_random_state, scope_guard
from oarlock._trace.array import TensorArray, as_tensor, read_only

_replaying = threading.RLock()
# The buffers of layers among the journal's variables, by id.
pending_buffers: WeakValueDictionary[int, Variable] = WeakValueDictionary()


def _feeds_of(desc: _core.Program) -> list[str]:
    return [var.name for var in desc.vars() if var.is_data]


def _run(source: Program, part: _core.Program, fetches: list[str], known: dict[str, Array]) -> None:
    """Runs a part of `source` on the `known` values, and adds its fetches to them."""
    feed = {name: known[name] for name in _feeds_of(part)}
    results = thread_executor().run(source._copy_with_desc(part), feed, fetches)
    known.update(zip(fetches, results, strict=True))


def _steps_backwards(
    journal: Journal, wanted: set[str], known: dict[str, Array]
) -> Iterator[Callable[[], None]]:
    """Undoes the journal's changes, and yields the steps that repeat it all, the last one first."""
    main, startup = outermost_programs
    needs = {main: wanted, startup: set[str]()}
    values = {main: known, startup: {}}
    for before, after in zip(journal.entries[-2::-1], journal.entries[::-1], strict=False):
        if after.change is not None:
            yield after.change()
        for program, first, last in zip(outermost_programs, before[:2], after[:2], strict=True):
            if first < last:
                part = program._desc.clone_range(first, last)
                made = {var.name for op in part.blocks()[0].ops for var in op.outputs}
                fetches = sorted(made & needs[program])
                needs[program].update(_feeds_of(part))
                yield partial(_run, program, part, fetches, values[program])


def _repeat(journal: Journal, wanted: set[str]) -> tuple[dict[str, Array], list[Exception]]:
    """Runs each call by itself, so that all is as if it had given its value when it was made."""
    journal.mark()
    known: dict[str, Array] = {}
    errors = []
    for step in reversed(list(_steps_backwards(journal, wanted, known))):
        try:
            step()
        except Exception as error:  # The later steps must still restore what the user has set.
            errors.append(error)
    return known, errors


def preview(x: Variable) -> Array | None:
    """The value that reading one of the journal's variables would give, without deciding by it."""
    journal, scope = mode.journal, global_scope()
    assert journal is not None
    scratch = scope._scratch()
    scratch._values.set(scope._values.get(scope.local_var_names()))
    with _replaying, scope_guard(scratch):
        mode.journal, had_executor = None, mode.has_executor
        try:
            known = _repeat(journal, {x.name})[0]
        finally:
            mode.journal, mode.has_executor = journal, had_executor
    return known.get(x.name)


def _replay(journal: Journal) -> None:
    main = outermost_programs[0]
    live = [x for x in (main._live or {}).values() if not x.persistable]
    main._live = None
    known, errors = _repeat(journal, {x.name for x in live})
    for x in live:
        if x.name in known:
            x._value = as_tensor(known[x.name])
    for x in list(pending_buffers.values()):
        if x._value is not None:
            stored = as_persistable(x._value)
            x._program, x._var, x._value = stored._program, stored._var, None
    if errors:
        raise errors[0]


def choose_values() -> None:
    """Notes that the script computes with values; see _graph/mode.py."""
    if not (mode.gives_values or mode.is_static_by_request):
        with _replaying:
            journal, mode.journal, mode.gives_values = mode.journal, None, True
            if journal is not None:
                _replay(journal)


def as_persistable(value: Array) -> Variable:
    array = np.asarray(value)
    return declare_with_value(new_name("buffer"), lambda: to_tensor(array), parameter=False)


def start(startup: Program, names: Iterable[str]) -> None:
    """Runs as much of a startup program as gives those persistables a value that have none."""
    scope = global_scope()._values
    missing = [name for name in names if not scope.has(name) and startup._desc.find_var(name)]
    if missing:
        thread_executor().run(startup._copy_with_desc(startup._desc.pruned(missing, False)))


def give_first_values(persistables: Iterable[Variable]) -> None:
    scope = global_scope()._values
    by_startup: dict[Program, list[str]] = {}
    for x in persistables:
        if scope.has(x.name) or is_random_state(x.name):
            continue
        if x._program is outermost_programs[0] and mode.journal is not None:
            choose_values()
        by_startup.setdefault(x._program._startup or default_startup_program(), []).append(x.name)
    for startup, names in by_startup.items():
        start(startup, names)


def needs_feed(x: Variable) -> bool:
    """Whether only a run of its program can give it a value."""
    if x._value is not None or x.persistable:
        return False
    program = x._program
    if program._trace is not None or x._var.block != 0:
        return True
    if program is outermost_programs[0] and mode.journal is not None:
        return False
    return bool(_feeds_of(program._desc.pruned([x.name], False)))


def value_of(x: Variable) -> TensorArray:
    if x._program is outermost_programs[0] and mode.journal is not None:
        choose_values()
    if x.persistable:
        give_first_values([x])
        return read_only(x._read())
    if x._value is not None:
        return x._value
    program = x._program
    if program._trace is not None:
        fail(
            TypeError,
            f"{x!r} has no value while its function is traced; return it from the function, or "
            "print it with static.Print",
        )
    if needs_feed(x):
        fail(TypeError, f"{x!r} has no value until it runs; fetch it from Executor.run")
    part = program._desc.pruned([x.name], False)
    give_first_values(
        program._borrowed.get(var.name, program.global_block().var(var.name))
        for var in part.vars()
        if var.persistable
    )
    known: dict[str, Array] = {}
    _run(program, part, [x.name], known)
    if program is outermost_programs[0]:
        choose_values()
    return as_tensor(known[x.name])
