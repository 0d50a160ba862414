"""Element types. Each is the string of its NumPy name."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from oarlock import _core
from oarlock._graph.errors import fail

Array: TypeAlias = NDArray[Any]

# The core's types, from the narrowest to the widest in the order of promotion.
NAMES = tuple(
    sorted(
        _core.dtypes(),
        key=lambda name: ("buif".index(np.dtype(name).kind), np.dtype(name).itemsize),
    )
)
_FLOATS = frozenset(name for name in NAMES if np.dtype(name).kind == "f")
_default = "float32"


def resolve(dtype: DTypeLike | None) -> str:
    """Returns the name of a type that is given in any of NumPy's ways. None means the default."""
    if dtype is None:
        return _default
    if isinstance(dtype, str) and dtype in NAMES:
        return dtype
    try:
        name = np.dtype(dtype).name
    except TypeError:
        name = str(dtype)
    if name not in NAMES:
        fail(TypeError, f"the type {name!r} is not one of {', '.join(NAMES)}")
    return name


def is_float(dtype: str) -> bool:
    return dtype in _FLOATS


def get_default_dtype() -> str:
    return _default


def set_default_dtype(d: DTypeLike) -> None:
    """Sets the type of constants and random values that are given none."""
    global _default
    name = resolve(d)
    if not is_float(name):
        fail(TypeError, f"the default type must be float32 or float64, not {name}")
    _default = name
