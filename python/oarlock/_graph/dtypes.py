"""Element types. Each is the string of its NumPy name."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from oarlock import _core
from oarlock._graph.errors import fail

Array: TypeAlias = NDArray[Any]

# The core's types, from the narrowest to the widest in the order of promotion.
NAMES = tuple(
    sorted(
        (name for name in _core.dtypes() if name != "bfloat16"),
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


def index_type(function: str, dtype: DTypeLike) -> str:
    if resolve(dtype) not in ("int32", "int64"):
        fail(TypeError, f"{function}: dtype must be int32 or int64, not {dtype}")
    return resolve(dtype)


class _Kind(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, str | np.dtype) and value in NAMES


class dtype(metaclass=_Kind):
    """For annotations and `isinstance`: the type of a variable or of a value."""


def _type_of(function: str, x: Any) -> str:
    if not hasattr(x, "dtype"):
        fail(TypeError, f"{function}: it takes a tensor, not {type(x).__name__}")
    return resolve(x.dtype)


def is_floating_point(x: Any) -> bool:
    return is_float(_type_of("is_floating_point", x))


def is_integer(x: Any) -> bool:
    return "int" in _type_of("is_integer", x)


def is_complex(x: Any) -> bool:
    return np.dtype(_type_of("is_complex", x)).kind == "c"


@dataclass(init=False)
class finfo:
    """The limits of a float type, as Python numbers."""

    min: float
    max: float
    eps: float
    resolution: float
    smallest_normal: float
    tiny: float
    bits: int
    dtype: str

    def __init__(self, dtype: DTypeLike) -> None:
        self.dtype = resolve(dtype)
        if not is_float(self.dtype):
            fail(ValueError, f"finfo: {self.dtype} is not a float type; use iinfo")
        limits = np.finfo(self.dtype)
        self.min, self.max, self.eps = float(limits.min), float(limits.max), float(limits.eps)
        self.tiny = self.smallest_normal = float(limits.tiny)
        self.resolution, self.bits = 10.0**-limits.precision, limits.bits


@dataclass(init=False)
class iinfo:
    """The limits of an integer type."""

    min: int
    max: int
    bits: int
    dtype: str

    def __init__(self, dtype: DTypeLike) -> None:
        self.dtype = resolve(dtype)
        if "int" not in self.dtype:
            fail(ValueError, f"iinfo: {self.dtype} is not an integer type")
        limits = np.iinfo(self.dtype)
        self.min, self.max, self.bits = limits.min, limits.max, limits.bits


def get_default_dtype() -> str:
    return _default


def set_default_dtype(d: DTypeLike) -> None:
    """Sets the type of constants and random values that are given none."""
    global _default
    name = resolve(d)
    if not is_float(name):
        fail(TypeError, f"the default type must be float32 or float64, not {name}")
    _default = name
