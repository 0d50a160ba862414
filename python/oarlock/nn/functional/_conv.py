"""Convolutions."""

from __future__ import annotations

from typing import Any

from oarlock._graph.build import ShapeLike, call, sizes
from oarlock._graph.errors import fail
from oarlock._graph.variable import Variable
from oarlock.nn._arguments import Extent, Padding, is_channels_last
from oarlock.nn.functional._window import each_size, image, padding_attrs, window_axes

__all__ = ["conv1d", "conv1d_transpose", "conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose"]


def _attrs(
    axes: int, function: str, stride: Extent, padding: Padding, dilation: Extent, data_format: str
) -> dict[str, Any]:
    last = is_channels_last(function, data_format)
    attrs = padding_attrs(function, padding, axes, last)
    # As in Paddle, "SAME" takes no dilation.
    dilations = window_axes(function, "dilation", 1 if attrs["same"] else dilation, axes)
    strides = window_axes(function, "stride", stride, axes)
    return attrs | {"strides": strides, "dilations": dilations, "channels_last": last}


def _operands(
    axes: int, function: str, x: Variable, weight: Variable, bias: Variable | None
) -> list[Variable]:
    return [image(function, x, axes), weight, *([] if bias is None else [bias])]


def conv1d(
    x: Variable,
    weight: Variable,
    bias: Variable | None = None,
    stride: Extent = 1,
    padding: Padding = 0,
    dilation: Extent = 1,
    groups: int = 1,
    data_format: str = "NCL",
    name: str | None = None,
) -> Variable:
    """`weight` is [filters, channels / groups, width]."""
    attrs = _attrs(1, "conv1d", stride, padding, dilation, data_format)
    return call("conv", *_operands(1, "conv1d", x, weight, bias), groups=groups, **attrs)


def conv2d(
    x: Variable,
    weight: Variable,
    bias: Variable | None = None,
    stride: Extent = 1,
    padding: Padding = 0,
    dilation: Extent = 1,
    groups: int = 1,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Variable:
    """`weight` is [filters, channels / groups, height, width] in either data format."""
    attrs = _attrs(2, "conv2d", stride, padding, dilation, data_format)
    return call("conv", *_operands(2, "conv2d", x, weight, bias), groups=groups, **attrs)


def conv3d(
    x: Variable,
    weight: Variable,
    bias: Variable | None = None,
    stride: Extent = 1,
    padding: Padding = 0,
    dilation: Extent = 1,
    groups: int = 1,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Variable:
    """`weight` is [filters, channels / groups, depth, height, width] in either data format."""
    attrs = _attrs(3, "conv3d", stride, padding, dilation, data_format)
    return call("conv", *_operands(3, "conv3d", x, weight, bias), groups=groups, **attrs)


def _transposed(
    function: str,
    operands: list[Variable],
    attrs: dict[str, Any],
    output_padding: Extent,
    output_size: Extent | ShapeLike | None,
) -> Variable:
    x, weight = operands[:2]
    axes = x.ndim - 2
    attrs["output_padding"] = window_axes(function, "output_padding", output_padding, axes, 0)
    if output_size is not None and any(attrs["output_padding"]):
        fail(ValueError, f"{function}: it takes output_size or output_padding, not both")
    if attrs.pop("same"):
        # Paddle cuts off what a convolution of the input itself would have added.
        image_sizes = x.shape[1:-1] if attrs["channels_last"] else x.shape[2:]
        if -1 in (*image_sizes, *weight.shape[2:]):
            fail(ValueError, f"{function}: padding 'SAME' needs known sizes, but the input is {x}")
        for i, (size, kernel) in enumerate(zip(image_sizes, weight.shape[2:], strict=False)):
            total = max(kernel - 1 - (size - 1) % max(attrs["strides"][i], 1), 0)
            attrs["padding"][2 * i : 2 * i + 2] = total // 2, total - total // 2
    wanted = each_size(function, output_size)
    if any(isinstance(size, Variable) for size in wanted):
        del attrs["output_padding"]
        target = sizes(function, wanted * axes if len(wanted) == 1 else wanted)
        return call("conv_transpose_to", *operands, target, **attrs)
    if output_size is not None:
        attrs["output_size"] = window_axes(function, "output_size", wanted, axes)
    return call("conv_transpose", *operands, **attrs)


def conv1d_transpose(
    x: Variable,
    weight: Variable,
    bias: Variable | None = None,
    stride: Extent = 1,
    padding: Padding = 0,
    output_padding: Extent = 0,
    groups: int = 1,
    dilation: Extent = 1,
    output_size: Extent | ShapeLike | None = None,
    data_format: str = "NCL",
    name: str | None = None,
) -> Variable:
    """`weight` is [channels, filters / groups, width]."""
    function = "conv1d_transpose"
    attrs = _attrs(1, function, stride, padding, dilation, data_format) | {"groups": groups}
    operands = _operands(1, function, x, weight, bias)
    return _transposed(function, operands, attrs, output_padding, output_size)


def conv2d_transpose(
    x: Variable,
    weight: Variable,
    bias: Variable | None = None,
    stride: Extent = 1,
    padding: Padding = 0,
    output_padding: Extent = 0,
    dilation: Extent = 1,
    groups: int = 1,
    output_size: Extent | ShapeLike | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Variable:
    """`weight` is [channels, filters / groups, height, width]."""
    function = "conv2d_transpose"
    attrs = _attrs(2, function, stride, padding, dilation, data_format) | {"groups": groups}
    operands = _operands(2, function, x, weight, bias)
    return _transposed(function, operands, attrs, output_padding, output_size)


def conv3d_transpose(
    x: Variable,
    weight: Variable,
    bias: Variable | None = None,
    stride: Extent = 1,
    padding: Padding = 0,
    output_padding: Extent = 0,
    groups: int = 1,
    dilation: Extent = 1,
    output_size: Extent | ShapeLike | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Variable:
    """`weight` is [channels, filters / groups, depth, height, width]."""
    function = "conv3d_transpose"
    attrs = _attrs(3, function, stride, padding, dilation, data_format) | {"groups": groups}
    operands = _operands(3, function, x, weight, bias)
    return _transposed(function, operands, attrs, output_padding, output_size)
