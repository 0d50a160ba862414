"""Pooling, resizing and padding as layers."""

from __future__ import annotations

from oarlock.nn import functional as F
from oarlock.nn._arguments import Extent, per_axis
from oarlock.nn._function_layer import FunctionLayer

__all__ = [
    "AdaptiveAvgPool1D",
    "AdaptiveAvgPool2D",
    "AdaptiveMaxPool1D",
    "AdaptiveMaxPool2D",
    "AvgPool1D",
    "AvgPool2D",
    "MaxPool1D",
    "MaxPool2D",
    "Pad1D",
    "Pad2D",
    "Upsample",
]


class MaxPool1D(FunctionLayer, function=F.max_pool1d): ...


class MaxPool2D(FunctionLayer, function=F.max_pool2d): ...


class AvgPool1D(FunctionLayer, function=F.avg_pool1d): ...


class AvgPool2D(FunctionLayer, function=F.avg_pool2d): ...


class AdaptiveMaxPool1D(FunctionLayer, function=F.adaptive_max_pool1d): ...


class AdaptiveMaxPool2D(FunctionLayer, function=F.adaptive_max_pool2d): ...


class AdaptiveAvgPool1D(FunctionLayer, function=F.adaptive_avg_pool1d): ...


class AdaptiveAvgPool2D(FunctionLayer, function=F.adaptive_avg_pool2d): ...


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
