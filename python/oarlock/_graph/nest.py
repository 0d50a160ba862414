"""Lists, tuples and dicts of values, nested to any depth."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from oarlock._graph.errors import fail


def leaves(nest: Any) -> list[Any]:
    """Returns the values in a fixed order, in which a dict is sorted by key."""
    found: list[Any] = []
    map_nest(found.append, nest)
    return found


def describe_structure(nest: Any) -> str:
    """Returns the nesting as text, for comparisons and messages. Lists and tuples read the same."""
    if isinstance(nest, dict):
        entries = (f"{key!r}: {describe_structure(nest[key])}" for key in sorted(nest, key=repr))
        return f"{{{', '.join(entries)}}}"
    if isinstance(nest, list | tuple):
        return f"[{', '.join(map(describe_structure, nest))}]"
    return "None" if nest is None else "value"


def rebuild(like: Any, new_leaves: Iterable[Any]) -> Any:
    """Returns a nest with the structure of `like` and with these leaves."""
    source = iter(new_leaves)
    return map_nest(lambda _: next(source), like)


def _keys(item: Any) -> list[Any] | None:
    """Returns the keys or the indices of a container, or None for a leaf."""
    if isinstance(item, dict):
        return sorted(item, key=repr)
    return list(range(len(item))) if isinstance(item, list | tuple) else None


def map_nest(
    function: Callable[..., Any], *nests: Any, is_leaf: Callable[[Any], bool] = lambda _: False
) -> Any:
    """Calls `function` on corresponding leaves, and nests the results like the first nest."""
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
        return dict.fromkeys(first) | dict(zip(keys, items, strict=True))
    return type(first)(*items) if hasattr(first, "_fields") else type(first)(items)
