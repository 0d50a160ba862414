"""Turns the recording of gradients off and on."""

from __future__ import annotations

import threading
from contextlib import ContextDecorator
from typing import Any

__all__ = ["enable_grad", "is_grad_enabled", "no_grad", "set_grad_enabled"]


class _State(threading.local):
    enabled = True

    def __init__(self) -> None:
        self.outer: list[bool] = []


_state = _State()


def is_grad_enabled() -> bool:
    return _state.enabled


class _Setting(ContextDecorator):
    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled

    def __enter__(self) -> None:
        _state.outer.append(_state.enabled)
        _state.enabled = self._enabled

    def __exit__(self, *exception: object) -> None:
        _state.enabled = _state.outer.pop()


def no_grad(func: Any = None) -> Any:
    """A context or a decorator. No gradient passes through the ops that are built inside it."""
    return _Setting(False) if func is None else _Setting(False)(func)


def enable_grad() -> _Setting:
    """A context or a decorator that undoes an outer `no_grad`."""
    return _Setting(True)


class set_grad_enabled:
    """Takes effect at once. As a context, it restores the earlier setting at its end."""

    def __init__(self, mode: bool) -> None:
        self._outer, _state.enabled = _state.enabled, bool(mode)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _state.enabled = self._outer
