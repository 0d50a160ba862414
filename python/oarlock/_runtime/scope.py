"""Scopes, which hold the values of persistables between runs."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from oarlock import _core
from oarlock._dtype import Array


def to_array(name: str, value: Any, dtype: str) -> Array:
    """Python numbers and lists take the type that is expected, if it is of their kind or wider."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"the value for {name!r} is not an array: {error}") from None
    if type(value) not in (list, tuple, int, float, bool):
        return array
    if array.size > 0 and not np.can_cast(
        array.dtype, "int64" if dtype == "uint8" else dtype, "same_kind"
    ):
        return array
    converted = array.astype(dtype)
    if converted.dtype.kind in "iu" and not np.array_equal(converted, array):
        raise ValueError(f"{name!r} is {dtype}, which cannot hold the values that it was given")
    return converted


class ScopeVariable:
    """A variable of a scope, and its tensor. NumPy reads it as a copy."""

    def __init__(self, scope: Scope, name: str) -> None:
        self._values = scope._values
        self._name = name

    def get_tensor(self) -> ScopeVariable:
        return self

    def set(self, array: ArrayLike, place: object = None) -> None:
        self._values.set(self._name, np.asarray(array))

    def shape(self) -> list[int]:
        return list(self._values.get(self._name).shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self._values.get(self._name), dtype)


class Scope:
    def __init__(self) -> None:
        self._values = _core.Scope()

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
    """Such a persistable gets its first value from the first run that draws a number."""
    return name.startswith("@random_state")


class HostStreams:
    """Hands out the keys of random streams for Python's side, such as a sampler's."""

    current: HostStreams

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._numbers = itertools.count()

    def new_key(self) -> list[int]:
        return [self._seed, next(self._numbers)]


HostStreams.current = HostStreams(0)


def seed(seed: int) -> None:
    """Restarts the random numbers of samplers and of the global scope, and those of new scopes."""
    global_scope()._values.seed((operator.index(seed) + 2**63) % 2**64 - 2**63)
    HostStreams.current = HostStreams(operator.index(seed) % 2**64)
