"""Deep copies and pickles of persistables, and so of layers and their state dicts.

A copy has a name and a value of its own. It keeps the value in itself until a program first uses
it, so a script that keeps its best weights adds nothing to a program, a scope or a checkpoint. That
first use declares the copy in the program, with the kept value as its initial value.
"""

from __future__ import annotations

import copy
import re
import threading
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from oarlock import _core
from oarlock._graph import dtypes, unique_name
from oarlock._graph.build import constant, record_source_line
from oarlock._graph.dtypes import Array
from oarlock._graph.mode import mode
from oarlock._graph.program import (
    ParamSettings,
    Program,
    default_main_program,
    default_startup_program,
    is_guarded,
    outermost_programs,
    program_guard,
)
from oarlock._graph.variable import Variable
from oarlock._runtime import owned
from oarlock._runtime.executor import Executor
from oarlock._runtime.scope import Scope, global_scope, is_random_state


class _Attributes(NamedTuple):
    """What a copy takes from its original, besides the value."""

    name: str
    is_parameter: bool
    stop_gradient: bool
    settings: ParamSettings


def _attributes(x: Variable) -> _Attributes:
    return _Attributes(x.name, x.is_parameter, x.stop_gradient, x._program._settings_of(x.name))


def _copy_name(name: str) -> str:
    stem = re.sub(r"\.copy_\d+$", "", name) + ".copy"
    scope, main = global_scope()._values, default_main_program()._desc
    while scope.has(new := unique_name.generate(stem)) or main.find_var(new):
        pass
    return new


def _declare(
    main: Program, startup: Program, attributes: _Attributes, initial: _core.Var
) -> _core.Var:
    record_source_line(startup)
    main._startup = startup
    var = _core.state(main._desc, attributes.name, initial, attributes.is_parameter)
    var.stop_gradient = attributes.stop_gradient
    main._param_settings[attributes.name] = startup._param_settings[attributes.name] = (
        attributes.settings
    )
    return var


class VariableCopy(Variable):
    """A copied persistable. Until its first use, it is alone in a private program."""

    __slots__ = ("_own_value",)

    def __init__(self, attributes: _Attributes, value: Array) -> None:
        name, program = _copy_name(attributes.name), Program()
        super().__init__(
            program, program._desc.persistable(name, value.shape, dtypes.resolve(value.dtype))
        )
        self._var.is_parameter, self._var.stop_gradient = (
            attributes.is_parameter,
            attributes.stop_gradient,
        )
        program._param_settings[name] = attributes.settings
        self._own_value: Array | None = value

    def _read(self, scope: Scope | None = None) -> Array:
        return super()._read(scope) if self._own_value is None else self._own_value.copy()

    def _write(self, value: Array, scope: Scope | None = None) -> None:
        if self._own_value is None or scope is not None:
            self._attach()
            super()._write(value, scope)
        else:
            self._own_value = self._checked(value).copy()

    def _attach(self, program: Program | None = None) -> None:
        """Declares the copy in the program, and moves its value to the global scope."""
        if self._own_value is None:
            return
        main = program or default_main_program()
        if main._trace is not None or (mode.gives_values and not is_guarded()):
            owned.adopt(self._program, self.name)
        else:
            startup = main._startup or default_startup_program()
            with program_guard(startup, startup):
                initial = constant(self._own_value, self.dtype)
            self._var = _declare(main, startup, _attributes(self), initial._var)
            self._program = main
        global_scope()._write({self.name: self._own_value})
        self._own_value = None

    def __hash__(self) -> int:
        return id(self)


def _own_value(x: Variable) -> Array | None:
    return x._own_value if isinstance(x, VariableCopy) else None


def values_of(variables: Iterable[Variable]) -> dict[str, Array]:
    """Reads the values atomically, by name. Variables that have no value yet are left out."""
    own_values = {x.name: _own_value(x) for x in variables}
    values = global_scope()._values.get(
        [name for name, value in own_values.items() if value is None]
    )
    return values | {name: value.copy() for name, value in own_values.items() if value is not None}


def set_values(pairs: Iterable[tuple[Variable, Array]]) -> None:
    """Writes the values atomically. Each array must have its variable's type already."""
    in_scope = {}
    for x, value in pairs:
        if _own_value(x) is None:
            global_scope()._loaded.resolve_collisions(x._program)
            in_scope[x.name] = value
        else:
            x._write(value)
    global_scope()._write(in_scope)


def _initial_value(x: Variable) -> tuple[Program, _core.Var]:
    """Returns the startup program that initializes `x`, and the variable that it assigns to `x`."""
    startup = x._program._startup or default_startup_program()
    if any(scope.values.has(x.name) for scope in startup._scopes):
        raise RuntimeError(f"{x!r} has its value in another scope; copy it inside a scope_guard")
    var = startup._desc.find_var(x.name)
    for op in reversed(startup.global_block()._block.ops):
        if op.type == "assign" and var in op.outputs:
            return startup, op.inputs[0]
    raise RuntimeError(f"{x!r} cannot be copied, since it has no value and no initializer")


def _evaluate(program: Program, var: _core.Var) -> Array:
    """Computes a variable that needs no feed, as the next run would, but changes no scope."""
    desc = _core.cut_for_inference(program._desc, [], [var.name])
    if any(each.is_data for each in desc.vars()):
        raise TypeError(f"cannot pickle {Variable(program, var)!r}: it has a value only in a run")
    scratch = global_scope()._scratch()
    names, values = [x.name for x in desc.vars() if x.persistable], global_scope()._values
    states = {name: values.random_state() for name in names if is_random_state(name)}
    scratch._write(values.get(names) | states)
    return Executor("cpu", 1).run(
        program._copy_with_desc(desc), fetch_list=[var.name], scope=scratch
    )[0]


class Snapshot:
    """A persistable with the value that it had when the copying began.

    Variables of one name share a Snapshot, so `copy` and `pickle` make one copy for all of them.
    """

    variable: Variable
    value: Array | None

    def __deepcopy__(self, memo: dict[int, Any]) -> Variable:
        x = self.variable
        if self.value is not None:
            return VariableCopy(_attributes(x), self.value)
        # The startup program has yet to run, and will give both the same value.
        attributes = _attributes(x)._replace(name=_copy_name(x.name))
        startup, initial = _initial_value(x)
        return Variable(x._program, _declare(x._program, startup, attributes, initial))

    def __reduce__(self) -> tuple[Any, ...]:
        x, value = self.variable, self.value
        if value is None:
            value = _evaluate(*_initial_value(x))
            if x._program is outermost_programs[0]:  # A replay of the journal would draw another.
                x._write(value)
        return VariableCopy, (_attributes(x), value)


_snapshots: WeakValueDictionary[tuple[int, str], Snapshot] = WeakValueDictionary()


def snapshots(variables: Iterable[Variable | None]) -> list[Snapshot]:
    """Reads the values of the persistables among these variables atomically.

    A layer or a state dict puts this list first in what it gives to `copy` or `pickle`. Its
    variables then find their copies in the memo, all made from the same training step.
    """
    persistables = [x for x in variables if isinstance(x, Variable) and x.persistable]
    values, found = values_of(persistables), []
    for x in persistables:
        snapshot = _snapshots.setdefault((threading.get_ident(), x.name), Snapshot())
        snapshot.variable, snapshot.value = x, values.get(x.name)
        found.append(snapshot)
    return found


def _identity(item: Any) -> Any:
    return item


def deepcopy_variable(x: Variable, memo: dict[int, Any]) -> Variable:
    """A persistable's copy has a name and a value of its own. Other variables hold no value."""
    if not x.persistable:
        return x if x._value is None else copy.deepcopy(x._value, memo)  # type: ignore[return-value]
    snapshot: Any = snapshots([x])[0]
    copied: Variable = copy.deepcopy(snapshot, memo)
    return copied


def reduce_variable(x: Variable) -> tuple[Any, ...]:
    """Implements `__reduce__`. A variable that is computed from constants loads as a constant."""
    if x.persistable:
        return _identity, tuple(snapshots([x]))
    if x._value is not None:
        return _identity, (x._value,)
    return constant, (_evaluate(x._program, x._var), x.dtype)


class StateDict(dict[str, Variable]):
    """A layer's variables by name. A deep copy or a pickle reads their values atomically."""

    def __copy__(self) -> StateDict:
        return StateDict(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _state_dict, (snapshots(self.values()), dict(self))


def _state_dict(_: list[Variable], items: Mapping[str, Variable]) -> StateDict:
    return StateDict(items)
