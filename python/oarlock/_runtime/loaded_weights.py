"""Keeps the weights of loaded inference models apart from those of other programs.

Persistables of one name share a value, and models that were built separately often use the same
names. Where two such names collide in a scope, the loaded model's variable is renamed, whichever of
the two came first.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, TypeAlias
from weakref import WeakSet

from oarlock import _core
from oarlock._graph.dtypes import Array

if TYPE_CHECKING:
    from oarlock._graph.program import Program

# The programs that use one loaded weight: the model, its clones, and those built on its variables.
Users: TypeAlias = "WeakSet[Program]"


def _base_name(name: str) -> str:
    return re.sub(r"\.loaded_\d+$", "", name)


def matching_names(stored: Iterable[str], own: Iterable[str]) -> dict[str, str]:
    """Maps a saved state's names to a program's, where only one side has renamed a weight.

    Names that are on both sides, or that could match in two ways, are left out.
    """
    theirs, ours = set(stored), set(own)
    by_base_name: dict[str, tuple[list[str], list[str]]] = {}
    for name in theirs ^ ours:
        by_base_name.setdefault(_base_name(name), ([], []))[name in ours].append(name)
    return {a[0]: b[0] for a, b in by_base_name.values() if len(a) == len(b) == 1}


class LoadedWeights:
    """Records, for one scope, which names belong to loaded models and which to other programs."""

    def __init__(self, values: _core.Scope) -> None:
        self.values = values
        self._users: dict[str, Users] = {}
        self._reserved: set[str] = set()  # The names that other programs use here.

    def add_model(self, program: Program, values: Mapping[str, Array]) -> None:
        """Stores the weights of a newly loaded program, and renames those whose names are taken."""
        own = {}
        for name, value in values.items():
            users = program._loaded_weights.setdefault(name, WeakSet([program]))
            if self._users.get(name) is not users and self._is_taken(name):
                name = self._rename(name, users)
            self._users[name] = users
            own[name] = value
        self.values.set(own, outlast_startup=False)
        program._scopes[self] = program._desc.version()

    def resolve_collisions(self, program: Program) -> None:
        """Renames the loaded weights that collide with this program's persistables.

        It must be called before the program runs in this scope, or is given values in it.
        """
        if program._scopes.get(self) == program._desc.version():
            return
        for name, users in program._loaded_weights.items():
            if not self._is_taken(name):
                self._users[name] = users
        for name in self._users.keys() - program._loaded_weights.keys():
            if (var := program._desc.find_var(name)) is not None and var.persistable:
                self.reserve_name(name)
        program._scopes[self] = program._desc.version()

    def reserve_name(self, name: str) -> None:
        """Takes the name for a persistable that was not loaded. A loaded weight gives it up."""
        self._reserved.add(name)
        if users := self._users.get(name):
            self._rename(name, users)
        self._users.pop(name, None)

    def _is_taken(self, name: str) -> bool:
        """A model that was garbage collected frees its names, so reloading reuses the memory."""
        if name in self._reserved:
            return True
        return bool(self._users[name]) if name in self._users else self.values.has(name)

    def _rename(self, name: str, users: Users) -> str:
        """Renames a weight in all its programs and scopes. The old name keeps its value too."""
        scopes = {self, *(scope for program in users for scope in program._scopes)}
        new = next(
            candidate
            for number in itertools.count(1)
            for candidate in [f"{_base_name(name)}.loaded_{number}"]
            if not any(scope._is_taken(candidate) for scope in scopes)
            and not any(program._desc.find_var(candidate) for program in users)
        )
        for program in users:
            program._rename(name, new)
        for scope in scopes:
            if scope._users.get(name) is users:
                scope._users[new] = scope._users.pop(name)
                if (value := scope.values.get([name]).get(name)) is not None:
                    scope.values.set({new: value}, outlast_startup=False)
        return new
