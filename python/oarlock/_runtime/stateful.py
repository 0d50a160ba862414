"""The state of a user's Python object, as data that a checkpoint can hold."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np


def is_plain(x: Any) -> bool:
    """Whether it is made only of numbers, strings, None, arrays, lists, tuples and dicts."""
    if type(x) in (list, tuple):
        return all(map(is_plain, x))
    if type(x) is dict:
        return all(type(key) in (str, int) and is_plain(item) for key, item in x.items())
    if isinstance(x, np.ndarray | np.generic):
        return x.dtype.kind in "biuf"
    return x is None or type(x) in (bool, int, float, str)


class Stateful:
    """What a resumed `Model.fit` restores. Override both methods to keep anything else."""

    def state_dict(self) -> dict[str, Any]:
        """Copies of the attributes that are plain data."""
        return {name: copy.deepcopy(x) for name, x in vars(self).items() if is_plain(x)}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Lists and dicts change in place, since the script may have other names for them."""
        for name, value in copy.deepcopy(dict(state_dict)).items():
            old = getattr(self, name, None)
            if type(old) is list and type(value) is list:
                old[:] = value
            elif type(old) is dict and type(value) is dict:
                old.clear()
                old.update(value)
            else:
                setattr(self, name, value)
