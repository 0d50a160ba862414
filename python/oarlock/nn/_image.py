"""Pooling, resizing and padding as layers."""

from __future__ import annotations

from oarlock.nn import functional as F
from oarlock.nn._arguments import Extent, per_axis
from oarlock.nn._function_layer import FunctionLayer

__all__ = [
    "AdaptiveAvgPool1D",
    "AdaptiveAvgPool2D",
    "AdaptiveAvgPool3D",
    "AdaptiveMaxPool1D",
    "AdaptiveMaxPool2D",
    "AdaptiveMaxPool3D",
    "AvgPool1D",
    "AvgPool2D",
    "AvgPool3D",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPool3D",
    "Pad1D",
    "Pad2D",
    "Pad3D",
    "Upsample",
]


class MaxPool1D(FunctionLayer, function=F.max_pool1d): ...


class MaxPool2D(FunctionLayer, function=F.max_pool2d): ...


class MaxPool3D(FunctionLayer, function=F.max_pool3d): ...


class AvgPool1D(FunctionLayer, function=F.avg_pool1d): ...


class AvgPool2D(FunctionLayer, function=F.avg_pool2d): ...


class AvgPool3D(FunctionLayer, function=F.avg_pool3d): ...


class AdaptiveMaxPool1D(FunctionLayer, function=F.adaptive_max_pool1d): ...


class AdaptiveMaxPool2D(FunctionLayer, function=F.adaptive_max_pool2d): ...


class AdaptiveMaxPool3D(FunctionLayer, function=F.adaptive_max_pool3d): ...


class AdaptiveAvgPool1D(FunctionLayer, function=F.adaptive_avg_pool1d): ...


class AdaptiveAvgPool2D(FunctionLayer, function=F.adaptive_avg_pool2d): ...


class AdaptiveAvgPool3D(FunctionLayer, function=F.adaptive_avg_pool3d): ...


class Upsample(FunctionLayer, function=F.interpolate): ...


class Pad1D(FunctionLayer, function=F.pad):
    def __init__(
        self,
        padding: Extent,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCL",
        name: str | None = None,
    ) -> None:
        super().__init__(per_axis("Pad1D", "padding", padding, 2), mode, value, data_format)


class Pad2D(FunctionLayer, function=F.pad):
    def __init__(
        self,
        padding: Extent,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(per_axis("Pad2D", "padding", padding, 4), mode, value, data_format)


class Pad3D(FunctionLayer, function=F.pad):
    def __init__(
        self,
        padding: Extent,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(per_axis("Pad3D", "padding", padding, 6), mode, value, data_format)
