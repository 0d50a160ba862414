"""Padding as layers. A `padding` has a pair for each spatial axis, the last axis first."""

from __future__ import annotations

from oarlock._graph.variable import Variable
from oarlock.nn import functional as F
from oarlock.nn._arguments import Extent, per_axis
from oarlock.nn._layer import Layer

__all__ = [
    "CircularPad1D",
    "CircularPad2D",
    "CircularPad3D",
    "ConstantPad1D",
    "ConstantPad2D",
    "ConstantPad3D",
    "Pad1D",
    "Pad2D",
    "Pad3D",
    "ReflectionPad1D",
    "ReflectionPad2D",
    "ReflectionPad3D",
    "ReplicationPad1D",
    "ReplicationPad2D",
    "ReplicationPad3D",
    "ZeroPad1D",
    "ZeroPad2D",
    "ZeroPad3D",
]


class _Pad(Layer):
    _AXES: int

    def __init__(
        self,
        padding: Extent,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._pad = per_axis(type(self).__name__, "padding", padding, 2 * self._AXES)
        self._mode, self._value = mode, value
        self._data_format = data_format or ("NCL", "NCHW", "NCDHW")[self._AXES - 1]

    def forward(self, x: Variable) -> Variable:
        return F.pad(x, self._pad, self._mode, self._value, self._data_format)

    def extra_repr(self) -> str:
        return f"padding={self._pad}, mode={self._mode!r}, value={self._value}"


class _ConstantPad(_Pad):
    def __init__(
        self, padding: Extent, value: float, data_format: str | None = None, name: str | None = None
    ) -> None:
        super().__init__(padding, "constant", value, data_format)


class _PadInMode(_Pad):
    _MODE: str

    def __init__(
        self, padding: Extent, data_format: str | None = None, name: str | None = None
    ) -> None:
        super().__init__(padding, self._MODE, 0.0, data_format)


class Pad1D(_Pad):
    _AXES = 1

    def __init__(
        self,
        padding: Extent,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCL",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, mode, value, data_format)


class Pad2D(_Pad):
    _AXES = 2

    def __init__(
        self,
        padding: Extent,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, mode, value, data_format)


class Pad3D(_Pad):
    _AXES = 3

    def __init__(
        self,
        padding: Extent,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, mode, value, data_format)


class ConstantPad1D(_ConstantPad):
    _AXES = 1


class ConstantPad2D(_ConstantPad):
    _AXES = 2


class ConstantPad3D(_ConstantPad):
    _AXES = 3


class ZeroPad1D(_PadInMode):
    _AXES, _MODE = 1, "constant"


class ZeroPad2D(_PadInMode):
    _AXES, _MODE = 2, "constant"


class ZeroPad3D(_PadInMode):
    _AXES, _MODE = 3, "constant"


class ReflectionPad1D(_PadInMode):
    _AXES, _MODE = 1, "reflect"


class ReflectionPad2D(_PadInMode):
    _AXES, _MODE = 2, "reflect"


class ReflectionPad3D(_PadInMode):
    _AXES, _MODE = 3, "reflect"


class ReplicationPad1D(_PadInMode):
    _AXES, _MODE = 1, "replicate"


class ReplicationPad2D(_PadInMode):
    _AXES, _MODE = 2, "replicate"


class ReplicationPad3D(_PadInMode):
    _AXES, _MODE = 3, "replicate"


class CircularPad1D(_PadInMode):
    _AXES, _MODE = 1, "circular"


class CircularPad2D(_PadInMode):
    _AXES, _MODE = 2, "circular"


class CircularPad3D(_PadInMode):
    _AXES, _MODE = 3, "circular"
