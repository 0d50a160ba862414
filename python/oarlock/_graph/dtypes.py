"""Element types. Each is the string of its NumPy name."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from oarlock import _core
from oarlock._graph.errors import fail

Array: TypeAlias = NDArray[Any]

_FLOATS = ("float16", "bfloat16", "float32", "float64")
# From the narrowest to the widest, in the order of promotion.
NAMES = ("bool", "uint8", "int8", "int16", "int32", "int64", *_FLOATS)
# These all compute in float32, so a value of one is taken for a variable of another.
_INTERCHANGEABLE = _FLOATS[:3]
_default = "float32"


def name_of(dtype: np.dtype[Any]) -> str:
    """NumPy's name. Without ml_dtypes, a bfloat16 is a record whose one field has that name."""
    return "bfloat16" if dtype.names == ("bfloat16",) else dtype.name


def kind_of(dtype: np.dtype[Any]) -> str:
    """NumPy's letter, with bfloat16 among the floats."""
    return "f" if dtype.kind == "V" and name_of(dtype) == "bfloat16" else dtype.kind


def in_numpy(dtype: DTypeLike) -> np.dtype[Any]:
    return _core.numpy_type(resolve(dtype))


def computable(array: Array) -> Array:
    """Widens a bfloat16 array to float32, since NumPy may be unable to compute on it."""
    is_bfloat16 = array.dtype.kind == "V" and name_of(array.dtype) == "bfloat16"
    return _core.convert_floats(array, "float32") if is_bfloat16 else array


def converted(array: Array, dtype: str) -> Array:
    """A copy, as from NumPy's `astype`."""
    array = computable(array)
    if dtype != "bfloat16":
        return array.astype(dtype)
    return _core.convert_floats(array if array.dtype == "f" else array.astype("d"), dtype)


def taken_as(array: Array, dtype: str) -> Array:
    """Converts a value for a variable of this type, if it may stand for one, as a feed may."""
    given = name_of(array.dtype)
    if given == "uint16" and dtype == "bfloat16":  # Paddle's form.
        return array.astype("uint16").view(in_numpy(dtype))
    is_other_float = given != dtype and given in _INTERCHANGEABLE and dtype in _INTERCHANGEABLE
    return converted(array, dtype) if is_other_float else array


def widest(types: Iterable[str]) -> str:
    """The last in the order of promotion, or the next type where neither of two holds the other."""
    given = set(types)
    if given >= {"uint8", "int8"}:
        given.add("int16")
    if given >= {"float16", "bfloat16"}:
        given.add("float32")
    return max(given, key=NAMES.index, default="bool")


def resolve(dtype: DTypeLike | None) -> str:
    """Returns the name of a type that is given in any of NumPy's ways. None means the default."""
    if dtype is None:
        return _default
    if isinstance(dtype, str) and dtype in NAMES:
        return dtype
    try:
        name = name_of(np.dtype(dtype))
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
        name = name_of(value) if isinstance(value, np.dtype) else value
        return isinstance(name, str) and name in NAMES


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
    return in_numpy(_type_of("is_complex", x)).kind == "c"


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
        if self.dtype == "bfloat16":
            self.max, self.eps, self.tiny = 255 * 2.0**120, 2.0**-7, 2.0**-126
            self.resolution, self.bits = 0.01, 16
        else:
            limits = np.finfo(self.dtype)
            self.max, self.eps, self.tiny = float(limits.max), float(limits.eps), float(limits.tiny)
            self.resolution, self.bits = 10.0**-limits.precision, limits.bits
        self.min, self.smallest_normal = -self.max, self.tiny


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
        fail(TypeError, f"the default type must be a float, not {name}")
    _default = name
