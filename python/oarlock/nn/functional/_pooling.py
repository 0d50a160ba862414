"""Pooling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from oarlock._graph.build import ShapeLike, Size, call, call_many, size_of, sizes
from oarlock._graph.errors import fail, number, unsupported
from oarlock._graph.variable import Variable
from oarlock._ops.math import where
from oarlock.nn._arguments import Extent, Padding, is_channels_last, per_axis
from oarlock.nn.functional._window import each_size, image, padding_attrs, window_axes

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "lp_pool1d",
    "lp_pool2d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
]

# None keeps the size of an axis.
OutputSize: TypeAlias = Size | Sequence[Size | None]


def _pool(
    op: str,
    axes: int,
    x: Variable,
    kernel: Extent,
    stride: Extent | None,
    padding: Padding,
    data_format: str | None,
    **attrs: Any,
) -> Any:
    function = f"{op}{axes}d"
    last = is_channels_last(function, data_format)
    outputs = call_many(
        op,
        [image(function, x, axes)],
        kernel=window_axes(function, "kernel_size", kernel, axes),
        strides=window_axes(function, "stride", kernel if stride is None else stride, axes),
        dilations=[1] * max(axes, 2),
        channels_last=last,
        **padding_attrs(function, padding, axes, last),
        **attrs,
    )
    return tuple(outputs) if len(outputs) > 1 else outputs[0]


def max_pool1d(
    x: Variable,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Any:
    """With `return_mask`, a pair: the maxima, and their positions."""
    attrs = {"indices": bool(return_mask), "ceil": bool(ceil_mode), "lowest": True}
    return _pool("max_pool", 1, x, kernel_size, stride, padding, None, **attrs)


def max_pool2d(
    x: Variable,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Any:
    """With `return_mask`, a pair: the maxima, and their positions in the flattened image."""
    attrs = {"indices": bool(return_mask), "ceil": bool(ceil_mode), "lowest": True}
    return _pool("max_pool", 2, x, kernel_size, stride, padding, data_format, **attrs)


def max_pool3d(
    x: Variable,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Any:
    """With `return_mask`, a pair: the maxima, and their positions in the flattened volume."""
    attrs = {"indices": bool(return_mask), "ceil": bool(ceil_mode), "lowest": True}
    return _pool("max_pool", 3, x, kernel_size, stride, padding, data_format, **attrs)


def _average(
    axes: int,
    x: Variable,
    kernel: Extent,
    stride: Extent | None,
    padding: Padding,
    ceil_mode: bool,
    exclusive: bool,
    divisor: float | None = None,
    data_format: str | None = None,
) -> Variable:
    function = f"avg_pool{axes}d"
    if divisor is not None and not divisor > 0:
        fail(ValueError, f"{function}: divisor_override must be positive, not {divisor}")
    attrs = {"exclusive": bool(exclusive), "ceil": bool(ceil_mode)}
    means: Variable = _pool("avg_pool", axes, x, kernel, stride, padding, data_format, **attrs)
    if divisor is None:
        return means
    # As in Paddle, the divisor replaces the full window size, even for windows at the border.
    return means * (math.prod(window_axes(function, "kernel_size", kernel, axes)) / divisor)


def avg_pool1d(
    x: Variable,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Padding = 0,
    exclusive: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Variable:
    """With `exclusive`, padding does not count in the divisor."""
    return _average(1, x, kernel_size, stride, padding, ceil_mode, exclusive)


def avg_pool2d(
    x: Variable,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Variable:
    """With `exclusive`, padding does not count in the divisor."""
    settings = (ceil_mode, exclusive, divisor_override, data_format)
    return _average(2, x, kernel_size, stride, padding, *settings)


def avg_pool3d(
    x: Variable,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Variable:
    """With `exclusive`, padding does not count in the divisor."""
    settings = (ceil_mode, exclusive, divisor_override, data_format)
    return _average(3, x, kernel_size, stride, padding, *settings)


def _adaptive(
    op: str, axes: int, x: Variable, output_size: OutputSize, data_format: str | None = None
) -> Variable:
    function = f"{op}{axes}d"
    last = is_channels_last(function, data_format)
    image(function, x, axes)
    wanted = each_size(function, output_size)
    if len(wanted) not in (1, axes):
        fail(ValueError, f"{function}: output_size takes one size, or one for each axis")
    wanted = [
        size_of(x, i + (1 if last else 2)) if size is None else size
        for i, size in enumerate(wanted * (axes // len(wanted)))
    ]
    return call(op, x, sizes(function, wanted, [x]), channels_last=last)


def adaptive_avg_pool1d(x: Variable, output_size: OutputSize, name: str | None = None) -> Variable:
    return _adaptive("adaptive_avg_pool", 1, x, output_size)


def adaptive_avg_pool2d(
    x: Variable, output_size: OutputSize, data_format: str = "NCHW", name: str | None = None
) -> Variable:
    return _adaptive("adaptive_avg_pool", 2, x, output_size, data_format)


def adaptive_avg_pool3d(
    x: Variable, output_size: OutputSize, data_format: str = "NCDHW", name: str | None = None
) -> Variable:
    return _adaptive("adaptive_avg_pool", 3, x, output_size, data_format)


def adaptive_max_pool1d(
    x: Variable, output_size: OutputSize, return_mask: bool = False, name: str | None = None
) -> Variable:
    unsupported("adaptive_max_pool1d", return_mask=return_mask)
    return _adaptive("adaptive_max_pool", 1, x, output_size)


def adaptive_max_pool2d(
    x: Variable, output_size: OutputSize, return_mask: bool = False, name: str | None = None
) -> Variable:
    unsupported("adaptive_max_pool2d", return_mask=return_mask)
    return _adaptive("adaptive_max_pool", 2, x, output_size)


def adaptive_max_pool3d(
    x: Variable, output_size: OutputSize, return_mask: bool = False, name: str | None = None
) -> Variable:
    unsupported("adaptive_max_pool3d", return_mask=return_mask)
    return _adaptive("adaptive_max_pool", 3, x, output_size)


def _power_pool(
    axes: int,
    x: Variable,
    power: float,
    kernel: Extent,
    stride: Extent | None,
    padding: Padding,
    ceil_mode: bool,
    data_format: str,
) -> Variable:
    function = f"lp_pool{axes}d"
    if power == math.inf:
        attrs = {"ceil": bool(ceil_mode), "lowest": True}
        maxima: Variable = _pool("max_pool", axes, x, kernel, stride, padding, data_format, **attrs)
        return maxima
    if number(function, "norm_type", power) == 0:
        fail(ValueError, f"{function}: norm_type cannot be 0")
    placed = padding_attrs(function, padding, axes, is_channels_last(function, data_format))
    if ceil_mode and not placed["same"]:
        # More padding gives the same windows, and each mean is then over the whole kernel.
        amounts = placed["padding"][: 2 * axes]
        steps = per_axis(function, "stride", kernel if stride is None else stride, axes)
        amounts[1::2] = [after + step - 1 for after, step in zip(amounts[1::2], steps, strict=True)]
        padding = amounts
    powers = image(function, x, axes) ** power
    sums = _average(axes, powers, kernel, stride, padding, False, False, 1, data_format)
    # The root has no slope at 0, which a window of zeros after a ReLU would meet.
    return where(sums == 0, 0, where(sums == 0, 1, sums) ** (1 / power))


def lp_pool1d(
    x: Variable,
    norm_type: float,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    data_format: str = "NCL",
    name: str | None = None,
) -> Variable:
    """The root of the sum of powers in each window."""
    return _power_pool(1, x, norm_type, kernel_size, stride, padding, ceil_mode, data_format)


def lp_pool2d(
    x: Variable,
    norm_type: float,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Variable:
    """The root of the sum of powers in each window."""
    return _power_pool(2, x, norm_type, kernel_size, stride, padding, ceil_mode, data_format)


def _unpool(
    axes: int,
    x: Variable,
    indices: Variable,
    kernel: Extent,
    stride: Extent | None,
    padding: Extent,
    data_format: str,
    output_size: ShapeLike | None,
) -> Variable:
    function = f"max_unpool{axes}d"
    if is_channels_last(function, data_format):
        fail(ValueError, f"{function}: the channels must come first, not as in {data_format!r}")
    image(function, x, axes)
    windows = per_axis(function, "kernel_size", kernel, axes)
    steps = per_axis(function, "stride", kernel if stride is None else stride, axes)
    margins = per_axis(function, "padding", padding, axes)
    least = [(size_of(x, 2 + i) - 1) * steps[i] + windows[i] - 2 * margins[i] for i in range(axes)]
    wanted = least if output_size is None else each_size(function, output_size)
    if len(wanted) not in (axes, axes + 2) or any(
        isinstance(excess := size - default, int) and abs(excess) >= step
        for size, default, step in zip(wanted[-axes:], least, steps, strict=True)
    ):
        fail(ValueError, f"{function}: pooling the output_size {output_size} would not give {x}")
    return call("max_unpool", x, indices, sizes(function, wanted[-axes:], [x]))


def max_unpool1d(
    x: Variable,
    indices: Variable,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Extent = 0,
    data_format: str = "NCL",
    output_size: ShapeLike | None = None,
    name: str | None = None,
) -> Variable:
    """Puts the maxima of `max_pool1d` back at their positions, among zeros."""
    return _unpool(1, x, indices, kernel_size, stride, padding, data_format, output_size)


def max_unpool2d(
    x: Variable,
    indices: Variable,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Extent = 0,
    data_format: str = "NCHW",
    output_size: ShapeLike | None = None,
    name: str | None = None,
) -> Variable:
    """Puts the maxima of `max_pool2d` back at their positions, among zeros."""
    return _unpool(2, x, indices, kernel_size, stride, padding, data_format, output_size)


def max_unpool3d(
    x: Variable,
    indices: Variable,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Extent = 0,
    data_format: str = "NCDHW",
    output_size: ShapeLike | None = None,
    name: str | None = None,
) -> Variable:
    """Puts the maxima of `max_pool3d` back at their positions, among zeros."""
    return _unpool(3, x, indices, kernel_size, stride, padding, data_format, output_size)
