"""Interpolation and padding."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from oarlock._build import ShapeLike, Size, as_list, call, integer, size_of, sizes, variable
from oarlock._errors import fail, unsupported
from oarlock._variable import Variable
from oarlock.nn._arguments import is_channels_last

__all__ = ["interpolate", "pad", "upsample"]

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
    """In float32, as in Paddle, so that 10 times 0.7 is 7."""
    if isinstance(size, Variable):
        return (size.astype("float32") * scale).astype("int64")
    return int(np.float32(size) * np.float32(scale))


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
    if size is None:
        factors *= axes if len(factors) == 1 else 1
        if len(factors) != axes or not all(0 < factor < math.inf for factor in factors):
            fail(ValueError, f"interpolate: it takes {axes} positive scales, not {scale_factor}")
        size = [_scaled(size_of(x, i + (1 if last else 2)), s) for i, s in enumerate(factors)]
    wanted = sizes("interpolate", [size] * axes if isinstance(size, int) else size, [x])
    if kind == "area":
        return call("adaptive_avg_pool", x, wanted, channels_last=last)
    return call(
        "interpolate",
        x,
        wanted,
        mode=kind,
        align_corners=bool(align_corners),
        half_pixel=kind == "cubic" or align_mode == 0,
        scales=np.array([] if recompute_scale_factor else factors, "float64"),
        channels_last=last,
    )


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
    pad: Sequence[int],
    mode: str = "constant",
    value: float = 0.0,
    data_format: str | None = None,
    pad_from_left_axis: bool = True,
    name: str | None = None,
) -> Variable:
    """`pad` holds pairs of amounts, before and after. A pair for each spatial axis starts at the
    last of those, a pair for every axis at the first axis, and any other number at the last."""
    unsupported("pad", pad=isinstance(pad, Variable))
    rank = variable("pad", x).ndim
    if isinstance(value, int | np.integer | np.bool_):
        if x.dtype == "int64" and float(value) != int(value):
            fail(ValueError, f"pad: the value is kept as a float64, which cannot hold {value}")
        value = float(value)
    amounts = [integer("pad", amount) for amount in as_list(pad)]
    if len(amounts) % 2 or len(amounts) > 2 * rank:
        fail(ValueError, f"pad: {amounts} are not pairs for the axes of {x}")
    pairs = [amounts[i : i + 2] for i in range(0, len(amounts), 2)]
    if len(pairs) == rank - 2 and is_channels_last("pad", data_format):
        pairs.insert(0, [0, 0])
    if len(pairs) != rank or not pad_from_left_axis:
        pairs = [[0, 0]] * (rank - len(pairs)) + pairs[::-1]
    return call("pad", x, padding=[n for pair in pairs for n in pair], mode=mode, value=value)
