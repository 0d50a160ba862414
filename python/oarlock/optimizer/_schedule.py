"""What ties a rate scheduler to a program's persistables."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from oarlock._graph.parameter import create_global_var
from oarlock._runtime.scope import Scope
from oarlock.optimizer.lr import LRScheduler


def _leaves(state: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in state.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}.{key}")
        else:
            yield f"{prefix}.{key}", value


def _is_scalar(value: Any) -> bool:
    return value is None or isinstance(value, Real) or getattr(value, "size", 0) == 1


class Schedule:
    """Mirrors a scheduler in persistables of the default program.

    The scheduler holds the state: it is written to the scope before each run and each save, and is
    read back only by a load. Each number of its state is a float64 "<optimizer>.schedule.<key>", in
    which NaN stands for None.
    """

    def __init__(self, scheduler: LRScheduler, optimizer: str) -> None:
        self._scheduler = scheduler
        self._rate = f"{optimizer}.learning_rate"
        self._prefix = f"{optimizer}.schedule"
        self._names = set()
        for name, value in self._position():
            if _is_scalar(value):
                create_global_var([], self._encode(value), "float64", name=name)
                self._names.add(name)

    def _position(self) -> Iterator[tuple[str, Any]]:
        return _leaves(self._scheduler.state_dict(), self._prefix)

    @staticmethod
    def _encode(value: Any) -> float:
        return math.nan if value is None else float(np.asarray(value).item())

    def write(self, scope: Scope, *, whole: bool = False) -> None:
        """With `whole`, it is an error that a part of the state has no persistable."""
        rate = self._encode(self._scheduler())
        if not math.isfinite(rate):
            raise ValueError(f"{type(self._scheduler).__name__} gave the learning rate {rate}")
        values = {self._rate: np.array(rate)}
        for name, value in self._position():
            if name in self._names and _is_scalar(value):
                values[name] = np.array(self._encode(value))
            elif whole:
                raise TypeError(
                    f"cannot save {name!r}, which is {value!r}: the state of a scheduler must be "
                    "single numbers or None, and all there by the time of minimize"
                )
        scope._write(values)

    def read(self, scope: Scope, loaded: Collection[str] | None = None) -> None:
        """Moves the scheduler to the position in the scope, as far as that has been `loaded`."""
        names = self._names if loaded is None else self._names.intersection(loaded)

        def restored(old: Any, name: str) -> Any:
            if isinstance(old, dict):
                return {key: restored(value, f"{name}.{key}") for key, value in old.items()}
            if name not in names:
                return old
            value = float(scope._value(name))
            if math.isnan(value):
                return None
            if isinstance(old, bool):
                return bool(value)
            return int(value) if isinstance(old, Integral) and value.is_integer() else value

        if names:
            self._scheduler.set_state_dict(restored(self._scheduler.state_dict(), self._prefix))
