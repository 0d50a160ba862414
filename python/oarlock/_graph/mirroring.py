"""Marks ops whose results the backward pass recomputes instead of keeping them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

forced_mirroring: ContextVar[bool | None] = ContextVar("forced_mirroring", default=None)


@contextmanager
def force_mirroring(mirror: bool = True) -> Iterator[None]:
    """Sets `__force_mirroring__` on the ops built inside it.

    With True, backward computes them again under every strategy. With False, it never does.
    """
    if not isinstance(mirror, bool | np.bool_):
        raise TypeError(f"force_mirroring takes True or False, not {mirror!r}")
    token = forced_mirroring.set(bool(mirror))
    try:
        yield
    finally:
        forced_mirroring.reset(token)
