"""The type of `x.shape`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any


class Shape(tuple[int, ...]):
    """A tuple that also equals and joins lists, since Paddle's shapes are lists."""

    __slots__ = ()
    __hash__ = tuple.__hash__

    def __eq__(self, other: object) -> bool:
        return tuple.__eq__(self, tuple(other) if isinstance(other, list) else other)

    def __ne__(self, other: object) -> bool:
        return tuple.__ne__(self, tuple(other) if isinstance(other, list) else other)

    def __add__(self, other: Iterable[Any]) -> Shape:
        return Shape((*self, *other)) if isinstance(other, list | tuple) else NotImplemented

    def __radd__(self, other: Iterable[Any]) -> Any:
        if isinstance(other, list):
            return [*other, *self]
        return Shape((*other, *self)) if isinstance(other, tuple) else NotImplemented

    def __getitem__(self, index: Any) -> Any:
        item = tuple.__getitem__(self, index)
        return Shape(item) if type(index) is slice else item
