"""The Python state that a trace may depend on, so that a change to it leads to a new trace.

That is the attributes of the layers that were called, and what the user's code names: its globals,
its closures, and the attributes and entries of those. Plain values count by equality, and all else
by identity.
"""

from __future__ import annotations

import dis
import functools
import pickle
import random
from collections import Counter
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from oarlock._graph.errors import is_user_module
from oarlock._graph.variable import Edits, Variable

_NUMBERS = (int, float, np.number)
_PLAIN = (*_NUMBERS, str, bytes, type(None))
_TABLES = ("_parameters", "_sub_layers", "_buffers", "_pre_hooks", "_post_hooks")
_LONGEST_LIST = 64  # A longer list is data, which would take too long to compare at each call.


class _Names(NamedTuple):
    """What a piece of code, with the functions inside it, reads."""

    of_globals: frozenset[str]
    loads: Counter[str]  # How often it mentions each variable, attribute and string.


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> _Names:
    loads = [
        each
        for each in dis.get_instructions(code)
        if each.opname.startswith("LOAD_") and isinstance(each.argval, str)
    ]
    inner = [_names_in(each) for each in code.co_consts if isinstance(each, CodeType)]
    of_globals = frozenset(each.argval for each in loads if each.opname == "LOAD_GLOBAL")
    return _Names(
        of_globals.union(*(each.of_globals for each in inner)),
        sum((each.loads for each in inner), Counter(each.argval for each in loads)),
    )


class _Reader(NamedTuple):
    """Code through which the search goes on. It follows only the functions of one module."""

    names: frozenset[str] = frozenset()
    module: object = None  # The module's globals.

    @staticmethod
    def of(function: FunctionType) -> _Reader:
        return _Reader(frozenset(_names_in(function.__code__).loads), function.__globals__)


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


def _is_layer(x: object) -> bool:
    return "_sub_layers" in getattr(x, "__dict__", ())


class _Entry(NamedTuple):
    name: str
    read: Callable[[Any], Any]
    key: Any
    value: Any

    def holds(self) -> bool:
        return _same(self.read(self.key), self.value)


def _entry(name: str, read: Callable[[Any], Any], key: Any) -> _Entry:
    return _Entry(name, read, key, read(key))


class Watch:
    def __init__(self) -> None:
        self._named: list[_Entry] = []  # Checked on each call.
        self._of_layers: list[_Entry] = []  # Checked when any layer or parameter has changed.
        self._sources: list[_Entry] = []  # Of random numbers and data. Checked when the trace ends.
        self._loads: Counter[str] = Counter()
        self._seen: dict[tuple[int, object], object] = {}
        self._edits, self._layers_hold = -1, True

    def _is_new(self, x: object, context: object = None) -> bool:
        is_new = (id(x), context) not in self._seen
        self._seen[id(x), context] = x
        return is_new

    def names_array(self, x: object) -> bool:
        """Whether the user holds this array, and so may change its elements."""
        return (id(x), np.ndarray) in self._seen

    def add_layer(self, layer: Any) -> None:
        if not self._is_new(layer):
            return
        state = vars(layer)
        self._of_layers += [_entry(name, state.get, name) for name in state]
        self._of_layers += [_entry(name, _members, state[name]) for name in _TABLES]
        for child in layer.children():
            self.add_layer(child)
        if is_user_module(type(layer).__module__):
            self.add(
                MethodType(getattr(type(layer).forward, "function", type(layer).forward), layer)
            )
        for hook in (*layer._pre_hooks.values(), *layer._post_hooks.values()):
            self.add(hook)

    def add_parameter(self, parameter: Variable) -> None:
        self._of_layers.append(_entry(parameter.name, _is_frozen, parameter))

    def add_argument(self, x: object) -> None:
        self.add(x, _Reader(frozenset(getattr(x, "__dict__", ()))))

    def add(self, x: Any, reader: _Reader = _Reader()) -> None:  # noqa: B008
        """Watches what the reader can reach through `x`."""
        owner = getattr(x, "__self__", x) if callable(x) else x
        if isinstance(owner, np.random.Generator | np.random.RandomState | random.Random):
            self._sources.append(_entry("a random generator", pickle.dumps, owner))
        elif isinstance(x, Iterator) and "next" in reader.names:
            self._sources.append(_entry("an iterator", lambda _: object(), x))
        elif isinstance(x, np.ndarray):
            self._is_new(x, np.ndarray)
        elif isinstance(x, MethodType) and isinstance(x.__func__, FunctionType):
            self.add(x.__func__, reader)
            self.add(x.__self__, _Reader.of(x.__func__))
        elif isinstance(x, FunctionType):
            if (reader.module is None or reader.module is x.__globals__) and self._is_new(x):
                self._add_function(x)
        elif isinstance(x, functools.partial):
            for part in (x.func, *x.args, *x.keywords.values()):
                self.add(part, reader)
        elif isinstance(x, list | tuple):
            self._add_items(x, reader)
        elif isinstance(x, dict):
            if self._is_new(x, reader.names):
                self._add_entries(x, reader)
        elif hasattr(x, "__dict__") and not isinstance(x, ModuleType):
            self._add_object(x, reader)

    def _add_function(self, function: FunctionType) -> None:
        code, reader = function.__code__, _Reader.of(function)
        self._loads += _names_in(code).loads
        for name in sorted(_names_in(code).of_globals & function.__globals__.keys()):
            self._add_named(_entry(name, function.__globals__.get, name), reader)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._add_named(_entry(name, _contents, cell), reader)
        if "random" in reader.names:
            for method in (random.random, np.random.rand):  # Those of the two global generators.
                self.add(method)

    def _add_items(self, items: Any, reader: _Reader) -> None:
        if 0 < len(items) <= _LONGEST_LIST and self._is_new(items, reader.names):
            if isinstance(items, list):
                self._named.append(_entry("a list", tuple, items))
            for item in items:
                self.add(item, reader)

    def _add_object(self, x: Any, reader: _Reader) -> None:
        if not self._is_new(x, reader.names):
            return
        if _is_layer(x):
            self.add_layer(x)
            for name in sorted(reader.names & vars(x).keys()):
                self.add(vars(x)[name], reader)
        elif isinstance(x, type) or is_user_module(type(x).__module__):
            self._add_entries(vars(x), reader)
        for name in sorted(reader.names):
            method = getattr(type(x), name, None)
            if isinstance(method, FunctionType) and method.__globals__ is reader.module:
                self.add(MethodType(method, x), reader)

    def _add_entries(self, table: Any, reader: _Reader) -> None:
        for name in sorted(name for name in reader.names if name in table):
            self._add_named(_entry(name, table.get, name), reader)

    def _add_named(self, entry: _Entry, reader: _Reader) -> None:
        if not isinstance(entry.value, ModuleType):
            self._named.append(entry)
            self.add(entry.value, reader)

    def _is_only_output(self, entry: _Entry, was_read: Callable[[Any], bool]) -> bool:
        """For what the function has changed: whether a next call would do the same without it."""
        if isinstance(entry.value, Variable | np.ndarray):
            return not was_read(entry.value)
        if isinstance(entry.value, _NUMBERS) and not isinstance(entry.value, bool):
            return self._loads[entry.name] <= 1  # `calls += 1`, and no other use.
        return entry.read is tuple

    def close(self, was_read: Callable[[Any], bool]) -> str | None:
        """Ends the trace. If it cannot serve a second call, returns the name of what has changed."""
        changed = [entry.name for entry in self._sources if not entry.holds()]
        for entries in (self._named, self._of_layers):
            moved = [entry for entry in entries if not entry.holds()]
            changed += [entry.name for entry in moved if not self._is_only_output(entry, was_read)]
            entries[:] = [entry for entry in entries if entry.holds()]
        self._seen.clear()
        return next(iter(changed), None)

    def changed_name(self) -> str | None:
        """The first global, cell or entry that differs from when the trace ended."""
        for name, read, key, value in self._named:
            if (now := read(key)) is not value and not _same(now, value):
                return name
        return None

    def layers_hold(self) -> bool:
        if self._edits != Edits.count:
            self._edits = Edits.count
            self._layers_hold = all(entry.holds() for entry in self._of_layers)
        return self._layers_hold
