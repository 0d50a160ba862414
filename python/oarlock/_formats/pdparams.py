"""Reads the weight files that Paddle's `static.save` and `paddle.save` write."""

from __future__ import annotations

import os
import pathlib
from typing import IO, Any

import numpy as np

from oarlock import _core

# In a layer's state, this key holds a dict from attribute paths to the names of variables.
NAME_TABLE = "StructuredToParameterName@@"
# With pickle protocols 2 and 3, Paddle splits a large array into flat pieces. This key holds the
# shape of each such array and the keys of its pieces.
_PIECES = "UnpackBigParamInfor@@"


def cannot_load(file: object, reason: object) -> ValueError:
    """The error for a path or an open file."""
    is_path = isinstance(file, str | os.PathLike)
    name = str(file) if is_path else getattr(file, "name", "the buffer")
    return ValueError(f"cannot load {name!r}: {reason}")


def _check_head(file: IO[bytes]) -> None:
    """Refuses a file that is not a pickle, and says what it is instead."""
    position = file.tell()
    head = file.read(_core.FILE_HEAD_BYTES)
    file.seek(position)
    if reason := _core.why_not_pickle(head):
        raise ValueError(reason)


def _join_pieces(state: dict[str, Any]) -> None:
    try:
        for name, whole in state.pop(_PIECES).items():
            pieces = [state.pop(key) for key in whole["slices"]]
            state[name] = np.concatenate(pieces).reshape(whole["OriginShape"])
    except (ValueError, TypeError, LookupError, AttributeError):
        raise ValueError("it is damaged: the pieces of a large array do not fit together") from None


def read(file: pathlib.Path | IO[bytes]) -> Any:
    """Returns the saved object, with NumPy arrays in place of tensors."""
    from oarlock._formats.unpickle import unpickle  # It is slow to import, and seldom needed.

    if isinstance(file, pathlib.Path):
        with file.open("rb") as opened:
            return read(opened)
    try:
        _check_head(file)
        saved = unpickle(file)
        if isinstance(saved, dict) and _PIECES in saved:
            _join_pieces(saved)
    except ValueError as reason:
        raise cannot_load(file, reason) from None
    return saved


def read_state(file: pathlib.Path) -> dict[str, Any]:
    """As `read`, for a file that must hold values by name."""
    state = read(file)
    if not isinstance(state, dict):
        raise ValueError(f"cannot load {str(file)!r}: it holds no dict of arrays; use paddle.load")
    return state


def by_variable_name(state: dict[str, Any]) -> dict[str, Any]:
    """Changes a layer's state from attribute paths to variable names, if it has a name table."""
    table = state.get(NAME_TABLE, {})
    if not isinstance(table, dict) or not all(isinstance(name, str) for name in table.values()):
        raise ValueError(f"{NAME_TABLE!r} must be a dict from attribute paths to names")
    return {table.get(key, key): value for key, value in state.items() if key != NAME_TABLE}
