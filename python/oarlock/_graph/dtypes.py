"""Element types. Each is the string of its NumPy name."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from oarlock._errors import fail

Array: TypeAlias = NDArray[Any]

NAMES = ("bool", "uint8", "int32", "int64", "float32", "float64")
_default = "float32"


def resolve(dtype: DTypeLike | None) -> str:
    """The name of a type, however it is given. None is the default float type."""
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
    return dtype.startswith("float")


def get_default_dtype() -> str:
    return _default


def set_default_dtype(d: DTypeLike) -> None:
    """Sets the type of constants and random values that are given none."""
    global _default
    name = resolve(d)
    if not is_float(name):
        fail(TypeError, f"the default type must be float32 or float64, not {name}")
    _default = name
