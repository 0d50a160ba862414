"""The counters behind the default names of parameters."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_generators: list[tuple[str, Counter[str]]] = [("", Counter())]


def generate(key: str) -> str:
    """`key_0`, then `key_1`, and so on."""
    prefix, counts = _generators[-1]
    counts[key] += 1
    return f"{prefix}{key}_{counts[key] - 1}"


def rewinder() -> Callable[[], None]:
    """A function that puts the counters back to where they are now."""
    counts = _generators[-1][1]
    saved = counts.copy()

    def rewind() -> None:
        counts.clear()
        counts.update(saved)

    return rewind


@contextmanager
def guard(new_generator: str | None = None) -> Iterator[None]:
    """Counts from 0 again inside it, so that building a model twice gives the same names.

    `new_generator` is a prefix for the names.
    """
    _generators.append((new_generator or "", Counter()))
    try:
        yield
    finally:
        _generators.pop()
