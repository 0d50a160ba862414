"""Scopes, which hold the values of persistables between runs."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from oarlock import _core
from oarlock._graph import dtypes
from oarlock._graph.dtypes import Array
from oarlock._graph.mode import Change, mode
from oarlock._runtime.loaded_weights import LoadedWeights


def to_array(name: str, value: Any, dtype: str) -> Array:
    """Converts a value to an array.

    Python numbers and lists get `dtype` if it can hold their kind. Other values keep their type,
    for the caller to check, unless they may stand for `dtype`.
    """
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"the value for {name!r} is not an array: {error}") from None
    if type(value) not in (list, tuple, int, float, bool):
        return dtypes.taken_as(array, dtype)
    kind = "float64" if dtypes.is_float(dtype) else "int64" if "int" in dtype else dtype
    if array.size > 0 and not np.can_cast(array.dtype, kind, "same_kind"):
        return array
    converted = dtypes.converted(array, dtype)
    if converted.dtype.kind in "iu" and not np.array_equal(converted, array):
        raise ValueError(f"{name!r} is {dtype}, which cannot hold the values that it was given")
    return converted


class ScopeVariable:
    """Stands for both a variable of a scope and its tensor. `numpy.array` copies its value."""

    def __init__(self, scope: Scope, name: str) -> None:
        self._scope = scope
        self._name = name

    def get_tensor(self) -> ScopeVariable:
        return self

    def set(self, array: ArrayLike, place: object = None) -> None:
        self._scope._write({self._name: np.asarray(array)})

    def shape(self) -> list[int]:
        return list(self._scope._value(self._name).shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self._scope._value(self._name), dtype)


class GradientState(NamedTuple):
    """What `backward` and `clear_grad` have left between calls, as the names of parameters."""

    held: frozenset[str] = frozenset()  # Their gradients are in the scope.
    zeroed: frozenset[str] = frozenset()  # Theirs are zeros. All other parameters have none.


class Scope:
    """Holds the values of persistables. Any thread may use it, and never sees a run half done."""

    def __init__(self) -> None:
        self._hold(_core.Scope())

    def _hold(self, values: _core.Scope) -> None:
        self._values = values
        self._loaded = LoadedWeights(values)
        self._gradients = GradientState()

    def _scratch(self) -> Scope:
        """Returns an empty scope for internal runs, which uses this scope's random stream."""
        scratch = Scope.__new__(Scope)
        scratch._hold(self._values.scratch())
        return scratch

    def _read(self, names: Iterable[str]) -> dict[str, Array]:
        """Copies the values atomically, and raises if one is missing."""
        wanted = list(names)
        found = self._values.get(wanted)
        for name in wanted:
            if name not in found:
                raise RuntimeError(f"{name!r} has no value; run the startup program first")
        return {name: found[name] for name in wanted}

    def _value(self, name: str) -> Array:
        return self._read([name])[name]

    def _write(self, values: Mapping[str, Array]) -> None:
        """Sets all of the values atomically."""
        journal = mode.journal if self is global_scope() else None
        if journal is not None and (names := journal.first_changes(list(values))):
            journal.add(self._change_of(names))
        self._values.set(dict(values))

    def _change_of(self, names: list[str]) -> Change:
        old = self._values.get(names)

        def undo() -> Callable[[], None]:
            values = global_scope()._values
            new = values.get(names)
            values.erase(names)
            values.set(old)
            return lambda: values.set(new)

        return undo

    def _erase(self, names: set[str]) -> None:
        self._values.erase(list(names))
        self._gradients = GradientState(*(part - names for part in self._gradients))

    def find_var(self, name: str) -> ScopeVariable | None:
        """None if the variable has no value."""
        return ScopeVariable(self, name) if self._values.has(name) else None

    def var(self, name: str) -> ScopeVariable:
        """The variable, which need not have a value yet."""
        return ScopeVariable(self, name)

    def local_var_names(self) -> list[str]:
        return self._values.names()


_scopes = [Scope()]


def global_scope() -> Scope:
    return _scopes[-1]


@contextmanager
def scope_guard(scope: Scope) -> Iterator[None]:
    """Makes `scope` the global scope inside it."""
    if not isinstance(scope, Scope):
        raise TypeError(f"scope_guard takes a Scope, not {type(scope).__name__}")
    _scopes.append(scope)
    try:
        yield
    finally:
        _scopes.pop()


def is_random_state(name: str) -> bool:
    """Whether this persistable is a random generator's state, which its first use initializes."""
    return name.startswith("@random_state")


class HostRandomStreams:
    """Gives a distinct key to each user of random numbers in Python, such as a sampler."""

    current: HostRandomStreams

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._numbers = itertools.count()

    def new_key(self) -> list[int]:
        return [self._seed, next(self._numbers)]


HostRandomStreams.current = HostRandomStreams(0)


def _seed_scope(seed: int) -> None:
    global_scope()._values.seed((operator.index(seed) + 2**63) % 2**64 - 2**63)


def seed(seed: int) -> None:
    """Seeds the random numbers of samplers, of the global scope, and of scopes made later."""
    earlier = HostRandomStreams.current._seed

    def undo() -> Callable[[], None]:
        _seed_scope(earlier)
        return lambda: _seed_scope(seed)

    _seed_scope(seed)
    HostRandomStreams.current = HostRandomStreams(operator.index(seed) % 2**64)
    if mode.journal is not None:
        mode.journal.add(undo)
