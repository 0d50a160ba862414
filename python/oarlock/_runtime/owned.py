"""Persistables whose values live for as long as Python holds them.

A script that computes with values has no program that its parameters belong to, and may make any
number of models. So each such persistable is declared in a program of its own, its *owner*. When
that is collected, the value leaves the scope, with its gradient and its optimizer's states.
"""

from __future__ import annotations

import weakref

from oarlock._graph.program import Program
from oarlock._runtime.scope import Scope, global_scope

_owners: weakref.WeakValueDictionary[str, Program] = weakref.WeakValueDictionary()
# A finalizer may run in the middle of anything, so it only leaves a note here.
_collected: list[tuple[weakref.ref[Scope], set[str]]] = []


def _erase_collected() -> None:
    while _collected:
        reference, names = _collected.pop()
        if (scope := reference()) is not None:
            scope._erase(names)


def is_taken(name: str) -> bool:
    _erase_collected()
    return name in _owners or global_scope()._values.has(name)


def adopt(owner: Program, name: str) -> None:
    """Makes `owner` the owner of a name in the global scope."""
    _owners[name], owner._owned_names = owner, {name}
    note = (weakref.ref(global_scope()), owner._owned_names)
    weakref.finalize(owner, _collected.append, note)


def owner_of(name: str) -> Program:
    """The name's owner, which is new if it has none. A value that is set already stays unowned."""
    if (owner := _owners.get(name)) is None:
        owner = Program()
        if not is_taken(name):
            adopt(owner, name)
    return owner


def share_fate(name: str, dependent: str) -> None:
    """Has `dependent` leave the scope when `name` does."""
    if (owner := _owners.get(name)) is not None and owner._owned_names is not None:
        owner._owned_names.add(dependent)
