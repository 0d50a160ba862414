"""Lists, tuples and dicts of values, nested to any depth."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any


def leaves(nest: Any) -> list[Any]:
    """In a fixed order: a dict's go by their keys."""
    if isinstance(nest, dict):
        nest = [nest[key] for key in sorted(nest, key=repr)]
    if isinstance(nest, list | tuple):
        return [leaf for item in nest for leaf in leaves(item)]
    return [nest]


def outline(nest: Any) -> str:
    """The structure as text. A list and a tuple count as the same."""
    if isinstance(nest, dict):
        entries = (f"{key!r}: {outline(nest[key])}" for key in sorted(nest, key=repr))
        return f"{{{', '.join(entries)}}}"
    if isinstance(nest, list | tuple):
        return f"[{', '.join(map(outline, nest))}]"
    return "None" if nest is None else "value"


def rebuild(like: Any, new_leaves: Iterable[Any]) -> Any:
    """The structure of `like`, around other leaves."""
    return _rebuild(like, iter(new_leaves))


def _rebuild(like: Any, source: Iterator[Any]) -> Any:
    if isinstance(like, dict):
        built = {key: _rebuild(like[key], source) for key in sorted(like, key=repr)}
        return {key: built[key] for key in like}
    if isinstance(like, list | tuple):
        items = [_rebuild(item, source) for item in like]
        return type(like)(*items) if hasattr(like, "_fields") else type(like)(items)
    return next(source)
