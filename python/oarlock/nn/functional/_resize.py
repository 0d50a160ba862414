"""Interpolation and padding."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import reduce

import numpy as np

from oarlock._graph.build import (
    ShapeLike,
    Size,
    as_list,
    call,
    constant,
    integer,
    size_of,
    sizes,
    variable,
)
from oarlock._graph.errors import fail, unsupported
from oarlock._graph.variable import Variable
from oarlock._ops.math import where
from oarlock.nn._arguments import is_channels_last
from oarlock.nn.functional._window import each_size, image

__all__ = ["interpolate", "pad", "upsample", "zeropad2d"]

# What each mode does along an axis, and the numbers of spatial axes that it takes.
_MODES = {
    "nearest": ("nearest", (1, 2, 3)),
    "area": ("area", (1, 2, 3)),
    "linear": ("linear", (1,)),
    "bilinear": ("linear", (2,)),
    "trilinear": ("linear", (3,)),
    "bicubic": ("cubic", (2,)),
}


def _scaled(size: Size, scale: float) -> Size:
    """Scales a size in float64 and rounds down, as Paddle does: 100 times 0.29 is 28."""
    if isinstance(size, Variable):
        return (size.astype("float64") * float(scale)).astype("int64")
    return int(size * float(scale))


def interpolate(
    x: Variable,
    size: ShapeLike | int | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    name: str | None = None,
) -> Variable:
    """Resizes the spatial axes. `align_mode` 0 samples pixels at their centres, and 1 at their
    corners; only the linear modes have the choice."""
    factors = as_list(scale_factor)
    unsupported(
        "interpolate",
        antialias=antialias,
        scale_factor=any(isinstance(factor, Variable) for factor in factors),
    )
    axes = variable("interpolate", x).ndim - 2
    kind, ranks = _MODES.get(mode.lower(), ("", ()))
    if axes not in ranks:
        fail(ValueError, f"interpolate: there is no mode {mode!r} for {x}")
    if (size is None) == (scale_factor is None):
        fail(ValueError, "interpolate: it takes either size or scale_factor")
    if align_mode not in (0, 1) or (align_corners and kind == "area"):
        fail(ValueError, f"interpolate: the mode {mode!r} cannot be aligned that way")
    last = is_channels_last("interpolate", data_format)
    old = [size_of(x, i + (1 if last else 2)) for i in range(axes if factors else 0)]
    if size is None:
        factors *= axes if len(factors) == 1 else 1
        if len(factors) != axes or not all(0 < factor < math.inf for factor in factors):
            fail(ValueError, f"interpolate: it takes {axes} positive scales, not {scale_factor}")
        size = [_scaled(n, s) for n, s in zip(old, factors, strict=True)]
    wanted = sizes("interpolate", [size] * axes if isinstance(size, int) else size, [x])
    if kind == "area":
        return call("adaptive_avg_pool", x, wanted, channels_last=last)
    attrs = {"mode": kind, "align_corners": bool(align_corners), "channels_last": last}
    attrs["half_pixel"] = kind == "cubic" or align_mode == 0

    def resized(scales: Sequence[float]) -> Variable:
        return call("interpolate", x, wanted, scales=np.array(scales, "float64"), **attrs)

    if recompute_scale_factor or not factors:
        return resized([])
    if not 1 <= min(factors) <= max(factors) < 1.5:
        return resized(factors)
    # Such scales may change no size of 2 or more, and then Paddle copies the image.
    copies = reduce(operator.and_, [_scaled(n, s) == n for n, s in zip(old, factors, strict=True)])
    if isinstance(copies, Variable):
        return where(copies, resized([]), resized(factors))
    return resized([] if copies else factors)


def upsample(
    x: Variable,
    size: ShapeLike | int | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    name: str | None = None,
) -> Variable:
    return interpolate(x, size, scale_factor, mode, align_corners, align_mode, data_format)


def pad(
    x: Variable,
    pad: ShapeLike,
    mode: str = "constant",
    value: float = 0.0,
    data_format: str | None = None,
    pad_from_left_axis: bool = True,
    name: str | None = None,
) -> Variable:
    """Pads by pairs of amounts, before and after.

    If `pad` has a pair for each spatial axis, the first pair is for the last spatial axis. If it
    has a pair for every axis, the first is for axis 0. Otherwise the first is for the last axis.
    """
    rank = variable("pad", x).ndim
    amounts = [n if isinstance(n, Variable) else integer("pad", n) for n in each_size("pad", pad)]
    if len(amounts) % 2 or len(amounts) > 2 * rank:
        fail(ValueError, f"pad: {amounts} are not pairs for the axes of {x}")
    pairs = [amounts[i : i + 2] for i in range(0, len(amounts), 2)]
    if len(pairs) == rank - 2 and is_channels_last("pad", data_format):
        pairs.insert(0, [0, 0])
    if len(pairs) != rank or not pad_from_left_axis:
        pairs += [[0, 0] for _ in range(rank - len(pairs))]
        pairs.reverse()
    padding = [n for pair in pairs for n in pair]
    # The plain op holds its amounts as numbers, and its value as a float64.
    is_long = x.dtype == "int64" and isinstance(value, int | np.integer) and abs(int(value)) > 2**53
    if is_long or any(isinstance(n, Variable) for n in padding):
        fill = constant(value, x.dtype, [x])
        return call("pad_by", x, sizes("pad", padding, [x]), fill, mode=mode)
    if isinstance(value, int | np.integer | np.bool_):
        value = float(value)
    return call("pad", x, padding=padding, mode=mode, value=value)


def zeropad2d(
    x: Variable, padding: ShapeLike, data_format: str = "NCHW", name: str | None = None
) -> Variable:
    """`padding` is left, right, top and bottom."""
    return pad(image("zeropad2d", x, 2), padding, data_format=data_format)
