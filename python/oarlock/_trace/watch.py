"""The Python state that a trace may depend on, so that a change to it leads to a new trace.

That is the attributes of the layers that were called, and what the user's code names: its globals,
its closures, and the attributes and entries of those. Plain values count by equality, and all else
by identity.
"""

from __future__ import annotations

import dis
import functools
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from oarlock._graph.errors import is_user_module
from oarlock._graph.variable import Edits, Variable

_NUMBERS = (int, float, np.number)
_PLAIN = (*_NUMBERS, str, bytes, type(None))
_TABLES = ("_parameters", "_sub_layers", "_buffers", "_pre_hooks", "_post_hooks")


class _Names(NamedTuple):
    of_globals: frozenset[str]
    all: frozenset[str]  # With those of attributes, and the strings.


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> _Names:
    loaded = {each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"}
    named = {*code.co_names, *(each for each in code.co_consts if isinstance(each, str))}
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            loaded |= _names_in(inner).of_globals
            named |= _names_in(inner).all
    return _Names(frozenset(loaded), frozenset(named))


def _same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if type(a) is tuple and type(b) is tuple:
        return len(a) == len(b) and all(map(_same, a, b))
    return type(a) is type(b) and isinstance(a, _PLAIN) and bool(a == b)


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _members(table: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(table.values())


def _is_frozen(parameter: Variable) -> bool:
    return parameter.stop_gradient


class _Entry(NamedTuple):
    read: Callable[[Any], Any]
    key: Any
    value: Any

    def holds(self) -> bool:
        return _same(self.read(self.key), self.value)


def is_layer(x: object) -> bool:
    return "_sub_layers" in getattr(x, "__dict__", ())


class Watch:
    def __init__(self) -> None:
        self._named: list[_Entry] = []  # Checked on each call.
        self._of_layers: list[_Entry] = []  # Checked when any layer or parameter has changed.
        self._seen: dict[tuple[int, object], object] = {}
        self._edits, self._layers_hold = -1, True

    def _is_new(self, x: object, names: object = None) -> bool:
        is_new = (id(x), names) not in self._seen
        self._seen[id(x), names] = x
        return is_new

    def add_layer(self, layer: Any) -> None:
        if not self._is_new(layer):
            return
        state = vars(layer)
        self._of_layers += [_Entry(state.get, name, value) for name, value in state.items()]
        self._of_layers += [
            _Entry(_members, state[name], _members(state[name])) for name in _TABLES
        ]
        for parameter in layer.parameters(include_sublayers=False):
            self._of_layers.append(_Entry(_is_frozen, parameter, parameter.stop_gradient))
        for child in layer.children():
            self.add_layer(child)
        if is_user_module(type(layer).__module__):
            self.add(MethodType(type(layer).forward, layer))

    def add_parameter(self, parameter: Variable) -> None:
        self._of_layers.append(_Entry(_is_frozen, parameter, parameter.stop_gradient))

    def add(self, x: Any, names: frozenset[str] = frozenset(), home: object = None) -> None:
        """Watches what code that mentions `names` can read through `x`.

        It follows only the functions of one module, whose globals are `home`.
        """
        if isinstance(x, MethodType) and isinstance(x.__func__, FunctionType):
            self.add(x.__func__, names, home)
            self.add(x.__self__, _names_in(x.__func__.__code__).all, x.__func__.__globals__)
        elif isinstance(x, FunctionType):
            if (home is None or x.__globals__ is home) and self._is_new(x):
                self._add_function(x)
        elif isinstance(x, functools.partial):
            for part in (x.func, *x.args, *x.keywords.values()):
                self.add(part, names, home)
        elif isinstance(x, dict):
            self._add_entries(x, names, home)
        elif isinstance(x, list | tuple):
            for layer in filter(is_layer, x[:64]):
                self.add(layer, names, home)
        elif hasattr(x, "__dict__") and not isinstance(x, ModuleType | np.ndarray):
            self._add_object(x, names, home)

    def _add_function(self, function: FunctionType) -> None:
        names, home = _names_in(function.__code__), function.__globals__
        for name in sorted(names.of_globals & home.keys()):
            self._add_entry(home.get, name, names.all, home)
        for cell in function.__closure__ or ():
            self._add_entry(_contents, cell, names.all, home)

    def _add_object(self, x: Any, names: frozenset[str], home: object) -> None:
        if not self._is_new(x, names):
            return
        if is_layer(x):
            self.add_layer(x)
            for name in sorted(names & vars(x).keys()):
                self.add(vars(x)[name], names, home)
        elif is_user_module(type(x).__module__):
            self._add_entries(vars(x), names, home)
        for name in sorted(names):
            method = getattr(type(x), name, None)
            if isinstance(method, FunctionType) and method.__globals__ is home:
                self.add(MethodType(method, x), names, home)

    def _add_entries(self, table: Any, names: frozenset[str], home: object) -> None:
        for name in sorted(name for name in names if name in table):
            if self._is_new(table.get(name), (name, names)) or isinstance(table[name], _PLAIN):
                self._add_entry(table.get, name, names, home)

    def _add_entry(
        self, read: Callable[[Any], Any], key: Any, names: frozenset[str], home: object
    ) -> None:
        if not isinstance(value := read(key), ModuleType):
            self._named.append(_Entry(read, key, value))
            self.add(value, names, home)

    def close(self, was_read: Callable[[Any], bool]) -> bool:
        """Ends the trace, and returns whether it may serve later calls.

        It may not if the function has changed something that it could have branched on, or has
        replaced a tensor that it read. A number that it has changed, such as a count of its own
        calls, is taken as it is now.
        """
        reusable = True
        for entries in (self._named, self._of_layers):
            for index, entry in enumerate(entries):
                if entry.holds():
                    continue
                old = entry.value
                if isinstance(old, Variable | np.ndarray):
                    reusable &= not was_read(old)
                else:
                    reusable &= isinstance(old, _NUMBERS) and not isinstance(old, bool)
                entries[index] = entry._replace(value=entry.read(entry.key))
        self._seen.clear()
        return reusable

    def changed_names(self) -> Iterator[Any]:
        """The keys of the globals, cells and entries that differ from when the trace ended."""
        for read, key, value in self._named:
            if (now := read(key)) is not value and not _same(now, value):
                yield key

    def layers_hold(self) -> bool:
        if self._edits != Edits.count:
            self._edits = Edits.count
            self._layers_hold = all(entry.holds() for entry in self._of_layers)
        return self._layers_hold
