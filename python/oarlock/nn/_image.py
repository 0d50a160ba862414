"""Pooling, resizing and rearranging images, as layers."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.nn import functional as F
from oarlock.nn._arguments import Extent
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
    "ChannelShuffle",
    "Fold",
    "FractionalMaxPool2D",
    "FractionalMaxPool3D",
    "LPPool1D",
    "LPPool2D",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPool3D",
    "MaxUnPool1D",
    "MaxUnPool2D",
    "MaxUnPool3D",
    "PixelShuffle",
    "PixelUnshuffle",
    "Unfold",
    "Upsample",
    "UpsamplingBilinear2D",
    "UpsamplingNearest2D",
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


class UpsamplingNearest2D(FunctionLayer, function=F.interpolate):
    def __init__(
        self,
        size: Extent | None = None,
        scale_factor: float | Sequence[float] | None = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(
            size, scale_factor, "nearest", align_corners=False, data_format=data_format
        )


class UpsamplingBilinear2D(FunctionLayer, function=F.interpolate):
    def __init__(
        self,
        size: Extent | None = None,
        scale_factor: float | Sequence[float] | None = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(
            size, scale_factor, "bilinear", align_corners=True, data_format=data_format
        )


class LPPool1D(FunctionLayer, function=F.lp_pool1d): ...


class LPPool2D(FunctionLayer, function=F.lp_pool2d): ...


class MaxUnPool1D(FunctionLayer, function=F.max_unpool1d, inputs=2): ...


class MaxUnPool2D(FunctionLayer, function=F.max_unpool2d, inputs=2): ...


class MaxUnPool3D(FunctionLayer, function=F.max_unpool3d, inputs=2): ...


class PixelShuffle(FunctionLayer, function=F.pixel_shuffle): ...


class PixelUnshuffle(FunctionLayer, function=F.pixel_unshuffle): ...


class ChannelShuffle(FunctionLayer, function=F.channel_shuffle): ...


class Unfold(FunctionLayer, function=F.unfold):
    def __init__(
        self,
        kernel_sizes: Extent,
        dilations: Extent = 1,
        paddings: Extent = 0,
        strides: Extent = 1,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_sizes, strides, paddings, dilations)


class Fold(FunctionLayer, function=F.fold):
    def __init__(
        self,
        output_sizes: Extent,
        kernel_sizes: Extent,
        dilations: Extent = 1,
        paddings: Extent = 0,
        strides: Extent = 1,
        name: str | None = None,
    ) -> None:
        super().__init__(output_sizes, kernel_sizes, strides, paddings, dilations)


class FractionalMaxPool2D(FunctionLayer, function=F.fractional_max_pool2d): ...


class FractionalMaxPool3D(FunctionLayer, function=F.fractional_max_pool3d): ...
