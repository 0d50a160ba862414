"""Nests: lists, tuples and dicts of any depth, such as the states of a recurrent cell."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oarlock._errors import fail


def _keys(item: Any) -> list[Any] | None:
    """None for a leaf."""
    if isinstance(item, dict):
        return sorted(item)
    return list(range(len(item))) if isinstance(item, list | tuple) else None


def map_nest(
    function: Callable[..., Any], *nests: Any, is_leaf: Callable[[Any], bool] = lambda _: False
) -> Any:
    """A nest like the first, of `function` of the leaves that are in the same place in each."""
    first = nests[0]
    if is_leaf(first):
        return function(*nests)
    keys = _keys(first)
    for other in nests[1:]:
        if _keys(other) != keys:
            fail(ValueError, f"these must be nested alike: {first!r} and {other!r}")
    if keys is None:
        return function(*nests)
    items = [map_nest(function, *(nest[key] for nest in nests), is_leaf=is_leaf) for key in keys]
    if isinstance(first, dict):
        return dict(zip(keys, items, strict=True))
    return type(first)(*items) if hasattr(first, "_fields") else type(first)(items)


def leaves(nest: Any) -> list[Any]:
    found: list[Any] = []
    map_nest(found.append, nest)
    return found
