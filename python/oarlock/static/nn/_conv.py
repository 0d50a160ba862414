"""Convolutions that create their filters. `use_cudnn` has no effect."""

from __future__ import annotations

from typing import Any

from oarlock._graph.errors import count, fail
from oarlock._graph.nest import leaves
from oarlock._graph.variable import Variable
from oarlock.nn import functional as F
from oarlock.nn._arguments import Extent, Padding, is_channels_last, per_axis
from oarlock.nn._conv import filter_spec
from oarlock.nn._parameter import ParamAttrLike
from oarlock.nn.initializer import XavierUniform
from oarlock.static.nn._parameters import ParameterFactory

__all__ = ["conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose", "row_conv"]


def conv2d(
    input: Variable,
    num_filters: int,
    filter_size: Extent,
    stride: Extent = 1,
    padding: Padding = 0,
    dilation: Extent = 1,
    groups: int | None = None,
    param_attr: ParamAttrLike = None,
    bias_attr: ParamAttrLike = None,
    use_cudnn: bool = True,
    act: str | None = None,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Variable:
    factory, groups = ParameterFactory("conv2d", input, name, act), 1 if groups is None else groups
    window = per_axis("conv2d", "filter_size", filter_size, 2)
    shape, initializer = filter_spec(
        "conv2d", factory.channels(data_format), num_filters, window, groups, transposed=False
    )
    weight, bias = (
        factory.weight(shape, param_attr, initializer),
        factory.bias(num_filters, bias_attr),
    )
    return factory.activate(
        F.conv2d(input, weight, bias, stride, padding, dilation, groups, data_format)
    )


def _infer_filter_size(
    rank: int,
    x: Variable,
    output_size: Extent | None,
    padding: Padding,
    stride: Extent,
    dilation: Extent,
    data_format: str,
) -> list[int]:
    """Returns the filter size with which a transposed convolution gives `output_size`."""
    function = f"conv{rank}d_transpose"
    last = is_channels_last(function, data_format)
    sizes = x.shape[1:-1] if last else x.shape[2:]
    if output_size is None or len(sizes) != rank or -1 in sizes:
        fail(ValueError, f"{function}: it needs filter_size, or output_size and known sizes of {x}")
    pads = leaves(0 if isinstance(padding, str) else padding)
    if len(pads) == 2 * (rank + 2):  # A pair for every axis.
        pads = pads[2:-2] if last else pads[4:]
    if len(pads) != 2 * rank:
        pads = [pad for pad in per_axis(function, "padding", pads, rank) for _ in range(2)]
    targets = per_axis(function, "output_size", output_size, rank)
    strides = per_axis(function, "stride", stride, rank)
    spans = [
        targets[i] + sum(pads[2 * i : 2 * i + 2]) - (sizes[i] - 1) * strides[i] for i in range(rank)
    ]
    gaps = per_axis(function, "dilation", dilation, rank)
    return [(span - 1) // max(gap, 1) + 1 for span, gap in zip(spans, gaps, strict=True)]


def _transposed(
    rank: int,
    input: Variable,
    num_filters: int,
    output_size: Extent | None,
    filter_size: Extent | None,
    padding: Padding,
    stride: Extent,
    dilation: Extent,
    groups: int | None,
    param_attr: ParamAttrLike,
    bias_attr: ParamAttrLike,
    act: str | None,
    name: str | None,
    data_format: str,
) -> Variable:
    function = f"conv{rank}d_transpose"
    factory, groups = ParameterFactory(function, input, name, act), 1 if groups is None else groups
    if filter_size is None:
        filter_size = _infer_filter_size(
            rank, input, output_size, padding, stride, dilation, data_format
        )
    window = per_axis(function, "filter_size", filter_size, rank)
    shape, initializer = filter_spec(
        function, factory.channels(data_format), num_filters, window, groups, transposed=True
    )
    weight, bias = (
        factory.weight(shape, param_attr, initializer),
        factory.bias(num_filters, bias_attr),
    )
    convolve = F.conv2d_transpose if rank == 2 else F.conv3d_transpose
    settings: dict[str, Any] = {"dilation": dilation, "groups": groups, "output_size": output_size}
    return factory.activate(
        convolve(input, weight, bias, stride, padding, data_format=data_format, **settings)
    )


def conv2d_transpose(
    input: Variable,
    num_filters: int,
    output_size: Extent | None = None,
    filter_size: Extent | None = None,
    padding: Padding = 0,
    stride: Extent = 1,
    dilation: Extent = 1,
    groups: int | None = None,
    param_attr: ParamAttrLike = None,
    bias_attr: ParamAttrLike = None,
    use_cudnn: bool = True,
    act: str | None = None,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Variable:
    """Without `filter_size`, the filter is as large as `output_size` requires."""
    return _transposed(
        2,
        input,
        num_filters,
        output_size,
        filter_size,
        padding,
        stride,
        dilation,
        groups,
        param_attr,
        bias_attr,
        act,
        name,
        data_format,
    )


def conv3d_transpose(
    input: Variable,
    num_filters: int,
    output_size: Extent | None = None,
    filter_size: Extent | None = None,
    padding: Padding = 0,
    stride: Extent = 1,
    dilation: Extent = 1,
    groups: int | None = None,
    param_attr: ParamAttrLike = None,
    bias_attr: ParamAttrLike = None,
    use_cudnn: bool = True,
    act: str | None = None,
    name: str | None = None,
    data_format: str = "NCDHW",
) -> Variable:
    return _transposed(
        3,
        input,
        num_filters,
        output_size,
        filter_size,
        padding,
        stride,
        dilation,
        groups,
        param_attr,
        bias_attr,
        act,
        name,
        data_format,
    )


def conv3d(
    input: Variable,
    num_filters: int,
    filter_size: Extent,
    stride: Extent = 1,
    padding: Padding = 0,
    dilation: Extent = 1,
    groups: int | None = None,
    param_attr: ParamAttrLike = None,
    bias_attr: ParamAttrLike = None,
    use_cudnn: bool = True,
    act: str | None = None,
    name: str | None = None,
    data_format: str = "NCDHW",
) -> Variable:
    factory, groups = ParameterFactory("conv3d", input, name, act), 1 if groups is None else groups
    window = per_axis("conv3d", "filter_size", filter_size, 3)
    shape, initializer = filter_spec(
        "conv3d", factory.channels(data_format), num_filters, window, groups, transposed=False
    )
    weight = factory.weight(shape, param_attr, initializer)
    bias = factory.bias(num_filters, bias_attr)
    return factory.activate(
        F.conv3d(input, weight, bias, stride, padding, dilation, groups, data_format)
    )


def row_conv(
    input: Variable,
    future_context_size: int,
    param_attr: ParamAttrLike = None,
    act: str | None = None,
) -> Variable:
    """Mixes each step of [batch, time, features] with the next ones, feature by feature."""
    factory = ParameterFactory("row_conv", input, None, act)
    if input.ndim != 3:
        fail(ValueError, f"row_conv: it takes [batch, time, features], not {input}")
    ahead = count("row_conv", "future_context_size", future_context_size, 0)
    features = factory.channels("NLC")
    weight = factory.weight([ahead + 1, features], param_attr, XavierUniform())
    filters = weight.T.unsqueeze(1)
    return factory.activate(
        F.conv1d(input, filters, padding=[0, ahead], groups=features, data_format="NLC")
    )
