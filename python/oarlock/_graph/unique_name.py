"""The counters behind the default names of parameters."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_generators: list[tuple[str, Counter[str]]] = [("", Counter())]


def generate(key: str) -> str:
    """Returns `key_0` on the first call, then `key_1`, and so on."""
    prefix, counts = _generators[-1]
    counts[key] += 1
    return f"{prefix}{key}_{counts[key] - 1}"


def save_counters() -> Callable[[], None]:
    """Returns a function that restores the counters to their present values."""
    counts = _generators[-1][1]
    saved = counts.copy()

    def restore() -> None:
        counts.clear()
        counts.update(saved)

    return restore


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
