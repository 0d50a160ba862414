"""The Python state that a trace may depend on, so that a change to it leads to a new trace.

That is the attributes of the layers that were called, and what the user's code can reach by the
names in it: globals, closures, and the attributes and items of those. Plain values count by
equality, containers by their items, and all else by identity.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
import pickle
import random
from collections import deque
from collections.abc import Callable, Iterator
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from oarlock._graph.errors import is_user_module
from oarlock._graph.variable import Edits, Variable
from oarlock._trace.names import Names, is_users_code, names_in

_NUMBERS = (int, float, np.number)
_PLAIN = (*_NUMBERS, str, bytes, type(None))
_TABLES = ("_parameters", "_sub_layers", "_buffers", "_pre_hooks", "_post_hooks")
# What is larger is data, which would take too long to compare at each call.
_MOST_ITEMS = 1024
_MOST_BYTES = 1 << 16
_ABSENT = object()


def _same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if type(a) is tuple and type(b) is tuple:
        return len(a) == len(b) and (all(map(operator.is_, a, b)) or all(map(_same, a, b)))
    return type(a) is type(b) and isinstance(a, _PLAIN) and bool(a == b)


def _contents(cell: Any) -> Any:
    with contextlib.suppress(ValueError):
        return cell.cell_contents
    return _ABSENT


def _items(container: Any) -> tuple[Any, ...]:
    return (*container, *container.values()) if isinstance(container, dict) else tuple(container)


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
    def __init__(self, function: Callable[..., Any]) -> None:
        self._named: list[_Entry] = []  # Checked on each call.
        self._edited: list[_Entry] = []  # Checked when `Edits` has counted a change.
        self._sources: list[_Entry] = []  # Of random numbers and data. Checked when the trace ends.
        self._edits, self._edited_hold = -1, True
        # The modes and flags that the function sets, with the values that they had before.
        self.switches: dict[tuple[int, str], tuple[object, str, object]] = {}
        self.counter: str | None = None  # The name of one that it counts its calls in.
        # For the search. Any code that was found may read any object that was, by any of its names.
        self._package = getattr(function, "__module__", "").partition(".")[0]
        self._names = Names.none()
        self._objects: list[Any] = []
        self._seen: dict[tuple[int, object], object] = {}
        self.add(function)

    def _is_new(self, x: object, context: object = None) -> bool:
        is_new = (id(x), context) not in self._seen
        self._seen[id(x), context] = x
        return is_new

    def names_array(self, x: object) -> bool:
        """Whether the user holds this array, and so may change its elements."""
        return isinstance(x, np.ndarray) and (id(x), None) in self._seen

    def add_edited(self, name: str, x: object) -> None:
        """Watches an attribute of ours, whose every change `Edits` counts."""
        self._edited.append(_entry(name, operator.attrgetter(name), x))

    def add(self, x: Any) -> None:
        """Watches a function, a layer or an argument, and all that can be reached from it."""
        if (id(x), None) in self._seen:
            return
        self._visit(x, "an argument")
        found = -1
        while found != len(self._seen):
            found = len(self._seen)
            for each in list(self._objects):
                self._visit_attributes(each)

    def _visit(self, x: Any, name: str) -> None:
        if isinstance(x, (*_PLAIN, Variable)) or not self._is_new(x):
            return
        owner = getattr(x, "__self__", x) if inspect.isroutine(x) else x
        if isinstance(owner, np.random.Generator | np.random.RandomState | random.Random):
            self._sources.append(_entry("a random generator", pickle.dumps, owner))
        elif isinstance(x, Iterator):
            if "next" in self._names.read:
                self._sources.append(_entry(name, lambda _: object(), x))
        elif isinstance(x, np.ndarray):
            if type(x) is np.ndarray and x.nbytes <= _MOST_BYTES:  # NumPy may compute with it.
                self._named.append(_entry(name, np.ndarray.tobytes, x))
        elif isinstance(x, dict | list | tuple | set | deque):
            if len(x) <= _MOST_ITEMS:
                if not isinstance(x, tuple):
                    self._named.append(_entry(name, _items, x))
                for item in _items(x):
                    self._visit(item, name)
        elif isinstance(x, MethodType | functools.partial | property):
            for part in ("__self__", "__func__", "func", "args", "keywords", "fget"):
                self._visit(getattr(x, part, None), name)
        elif isinstance(x, FunctionType):
            self._visit_function(x)
        elif not isinstance(x, ModuleType | type) or is_users_code(x, self._package):
            self._visit(getattr(x, "__dict__", {}).get("__wrapped__"), name)
            self._objects.append(x)
            if _is_layer(x):
                self._visit_layer(x)

    def _visit_function(self, function: FunctionType) -> None:
        self._visit(getattr(function, "__wrapped__", None), function.__name__)
        if not is_users_code(function, self._package):
            return
        code = function.__code__
        self._names = self._names.joined(names_in(code))
        for name in sorted(names_in(code).of_globals & function.__globals__.keys()):
            self._add_named(_entry(name, function.__globals__.get, name))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._add_named(_entry(name, _contents, cell))
        if "random" in names_in(code).read:
            for method in (random.random, np.random.rand):  # Those of the two global generators.
                self._visit(method, "random")

    def _visit_layer(self, layer: Any) -> None:
        state = vars(layer)
        self._edited.append(_entry("a layer's attributes", len, state))
        self._edited += [_entry(name, state.get, name) for name in state]
        self._edited += [_entry(name, _items, state[name]) for name in _TABLES]
        hooks = (*layer._pre_hooks.values(), *layer._post_hooks.values())
        for part in (type(layer).forward, *layer.children(), *hooks):
            self._visit(part, "a layer")

    def _visit_attributes(self, x: Any) -> None:
        own, names = getattr(x, "__dict__", {}), self._names
        bases = (x if isinstance(x, type) else type(x)).__mro__
        classes = [vars(base) for base in bases if is_users_code(base, self._package)]
        if not classes and not is_user_module(type(x).__module__):
            return  # One of our own objects, whose changes `Edits` counts.
        for name in sorted({*names.attributes, *names.called, "__call__"}):
            holders = [table for table in classes if name in table]
            is_data = name in names.attributes
            may_be_added = is_data and classes and name in names.strings
            if (name in own or holders or may_be_added) and self._is_new(x, (name, is_data)):
                self._visit_attribute(x, name, holders, is_data=is_data)

    def _visit_attribute(self, x: Any, name: str, holders: list[Any], *, is_data: bool) -> None:
        """`holders` are the namespaces of the user's classes that have it."""
        own, in_class = getattr(x, "__dict__", {}), getattr(type(x), name, None)
        if isinstance(in_class, MemberDescriptorType):
            self._add_named(_entry(name, lambda name: getattr(x, name, _ABSENT), name))
        elif is_data and not _is_layer(x) and not inspect.isdatadescriptor(in_class):
            self._add_named(_entry(name, own.get, name))
        elif is_data or callable(own.get(name)):
            self._visit(own.get(name), name)
        for table in holders:
            if not callable(table[name]):
                self._add_named(_entry(name, table.get, name))
            self._visit(getattr(table[name], "__func__", table[name]), name)

    def _add_named(self, entry: _Entry) -> None:
        if not isinstance(entry.value, ModuleType):
            self._named.append(entry)
        self._visit(entry.value, entry.name)

    def undo_switches(self) -> list[tuple[object, str, object]]:
        """Returns what the function has set them to. The trace holds for what they were before."""
        settings = [(x, name, getattr(x, name)) for x, name, _ in self.switches.values()]
        for x, name, before in self.switches.values():
            setattr(x, name, before)
        if settings:
            self._edited = [_entry(*e[:3]) if e.name == "training" else e for e in self._edited]
        return settings

    def close(self, was_read: Callable[[Variable], bool]) -> str | None:
        """Ends the trace. If it cannot serve a second call, returns the name of what it changed."""

        def is_only_output(name: str, old: Any, new: Any) -> bool:
            is_mentioned_once = (
                self._names.read[name] <= 1
            )  # As in `calls += 1` or `log.append(x)`.
            if isinstance(old, Variable) and not old.persistable:
                return not was_read(old)
            if type(old) is tuple and type(new) is tuple:
                pairs = zip(old, new, strict=False)
                are_outputs = all(_same(a, b) or is_only_output(name, a, b) for a, b in pairs)
                return (
                    are_outputs
                    if len(old) == len(new)
                    else is_mentioned_once and name not in _TABLES
                )
            is_counter = is_mentioned_once and type(old) is type(new) is int and name.isidentifier()
            self.counter = name if is_counter else self.counter
            return is_counter

        changed = [entry.name for entry in self._sources if not entry.holds()]
        for entries in (self._named, self._edited):
            moved = [entry for entry in entries if not entry.holds()]
            changed += [x.name for x in moved if not is_only_output(x.name, x.value, x.read(x.key))]
            entries[:] = [entry for entry in entries if entry.holds()]
        self._seen.clear()
        self._objects.clear()
        return next(iter(changed), None)

    def changed_name(self) -> str | None:
        """The first global, cell, attribute or container that differs from when the trace ended."""
        for name, read, key, value in self._named:
            if (now := read(key)) is not value and not _same(now, value):
                return name
        return None

    def edited_hold(self) -> bool:
        if self._edits != Edits.count:
            self._edits = Edits.count
            self._edited_hold = all(entry.holds() for entry in self._edited)
        return self._edited_hold
