"""Sampling images on grids, and moving pixels between the spatial axes, channels and frames."""

from __future__ import annotations

from typing import Any

from oarlock._graph.build import ShapeLike, as_list, call, integer, size_of, sizes
from oarlock._graph.errors import fail, number
from oarlock._graph.variable import Variable
from oarlock._ops.manipulation import concat
from oarlock.nn._arguments import Extent, check_positive, is_channels_last, per_axis
from oarlock.nn.functional._window import image

__all__ = [
    "affine_grid",
    "channel_shuffle",
    "fold",
    "grid_sample",
    "pixel_shuffle",
    "pixel_unshuffle",
    "temporal_shift",
    "unfold",
]


def affine_grid(
    theta: Variable, out_shape: ShapeLike, align_corners: bool = True, name: str | None = None
) -> Variable:
    """A grid for `grid_sample` that maps each pixel by `theta`: [n, 2, 3] or [n, 3, 4]."""
    if isinstance(out_shape, list | tuple) and out_shape:
        batch, *others = out_shape
        if isinstance(batch, int) and batch == -1:  # As `x.shape` has it in a static program.
            out_shape = [size_of(theta, 0), *others]
    shape = sizes("affine_grid", out_shape, [theta])
    return call("affine_grid", theta, shape, align_corners=bool(align_corners))


def grid_sample(
    x: Variable,
    grid: Variable,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
    name: str | None = None,
) -> Variable:
    """Reads images or volumes at the points (x, y) or (x, y, z). -1 and 1 are their edges."""
    corners = bool(align_corners)
    return call("grid_sample", x, grid, mode=mode, padding_mode=padding_mode, align_corners=corners)


def _shuffle(op: str, x: Variable, data_format: str, **count: int) -> Variable:
    check_positive(op, **count)
    return call(op, x, channels_last=is_channels_last(op, data_format), **count)


def pixel_shuffle(
    x: Variable, upscale_factor: int, data_format: str = "NCHW", name: str | None = None
) -> Variable:
    """Turns each run of `upscale_factor ** 2` channels into a square of pixels."""
    return _shuffle("pixel_shuffle", x, data_format, factor=upscale_factor)


def pixel_unshuffle(
    x: Variable, downscale_factor: int, data_format: str = "NCHW", name: str | None = None
) -> Variable:
    return _shuffle("pixel_unshuffle", x, data_format, factor=downscale_factor)


def channel_shuffle(
    x: Variable, groups: int, data_format: str = "NCHW", name: str | None = None
) -> Variable:
    """Interleaves the groups of channels."""
    return _shuffle("channel_shuffle", x, data_format, groups=groups)


def _patches(function: str, paddings: Extent, **extents: Extent) -> dict[str, Any]:
    margins = [integer(function, amount) for amount in as_list(paddings)]
    if len(margins) not in (1, 2, 4):
        fail(ValueError, f"{function}: paddings must be 1, 2 or 4 integers, not {paddings!r}")
    attrs = {name: per_axis(function, name, extent, 2) for name, extent in extents.items()}
    return attrs | {"paddings": margins * (4 // len(margins))}


def unfold(
    x: Variable,
    kernel_sizes: Extent,
    strides: Extent = 1,
    paddings: Extent = 0,
    dilations: Extent = 1,
    name: str | None = None,
) -> Variable:
    """The patches, as [batch, channels * taps, patches]. Four `paddings` are top, left, bottom and
    right."""
    window = {"kernel_sizes": kernel_sizes, "strides": strides, "dilations": dilations}
    return call("unfold", x, **_patches("unfold", paddings, **window))


def fold(
    x: Variable,
    output_sizes: Extent,
    kernel_sizes: Extent,
    strides: Extent = 1,
    paddings: Extent = 0,
    dilations: Extent = 1,
    name: str | None = None,
) -> Variable:
    """Adds up patches, as `unfold` gives them, into images."""
    window = {"kernel_sizes": kernel_sizes, "strides": strides, "dilations": dilations}
    return call("fold", x, **_patches("fold", paddings, output_sizes=output_sizes, **window))


def temporal_shift(
    x: Variable,
    seg_num: int,
    shift_ratio: float = 0.25,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Variable:
    """The batch is clips of `seg_num` frames. The first `shift_ratio` of the channels come from the
    frame before, and as many again from the frame after."""
    function = "temporal_shift"
    check_positive(function, seg_num=seg_num)
    ratio = number(function, "shift_ratio", shift_ratio, least=0, most=0.5)
    axis = 3 if is_channels_last(function, data_format) else 1
    if (channels := image(function, x, 2).shape[axis]) < 0:
        fail(ValueError, f"{function}: the number of channels of {x} must be known")
    clips = x.unflatten(0, [-1, seg_num])
    padded = call("pad", clips, padding=[0, 0, 1, 1] + [0, 0] * 3)
    first, second = int(channels * ratio), int(channels * 2 * ratio)
    runs = [(0, 0, first), (2, first, second), (1, second, channels)]
    parts = [
        padded[(slice(None), slice(at, at + seg_num), *[slice(None)] * (axis - 1), slice(*run))]
        for at, *run in runs
    ]
    return concat(parts, axis + 1).flatten(0, 1)
