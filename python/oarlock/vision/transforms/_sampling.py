"""Resizing and warping of pixel arrays, which have the layout of `pixels_of`.

These sample as OpenCV and Paddle's operators do. Pillow differs: it smooths when it shrinks.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from oarlock._graph.dtypes import Array


def _cubic(distance: Array) -> Any:
    """Keys' kernel, with a = -0.75."""
    near = (1.25 * distance - 2.25) * distance**2 + 1
    return np.where(distance <= 1, near, -0.75 * (((distance - 5) * distance + 8) * distance - 4))


# The radius of each kernel, and its weight at a distance.
_KERNELS: dict[str, tuple[int, Any]] = {
    "bilinear": (1, lambda distance: 1 - distance),
    "bicubic": (2, _cubic),
    "lanczos": (4, lambda distance: np.sinc(distance) * np.sinc(distance / 4)),
}
_Taps = tuple[Array, Array]  # Indices and their weights, with one tap in each row.


def _taps(positions: Array, interpolation: str) -> _Taps:
    """A position is an index, which may lie between two pixels."""
    if interpolation == "nearest":
        return np.rint(positions).astype(np.intp)[None], np.ones((1, *positions.shape))
    if interpolation not in _KERNELS:
        raise ValueError(f"{interpolation!r} is no interpolation for this transform of this image")
    radius, kernel = _KERNELS[interpolation]
    indices = np.add.outer(np.arange(1 - radius, 1 + radius), np.floor(positions))
    weights = kernel(np.abs(indices - positions))
    return indices.astype(np.intp), weights / weights.sum(0)


def _resizing_taps(old: int, new: int, interpolation: str) -> _Taps:
    if interpolation not in ("area", "adaptive"):
        return _taps((np.arange(new) + 0.5) * old / new - 0.5, interpolation)
    edges = np.arange(new + 1) * old / new
    indices = np.add.outer(np.arange(math.ceil(old / new) + 1), np.floor(edges[:-1]))
    overlaps = (np.minimum(indices + 1, edges[1:]) - np.maximum(indices, edges[:-1])).clip(0)
    weights = overlaps if interpolation == "area" else np.sign(overlaps)
    return indices.astype(np.intp), weights / weights.sum(0)


def _as_type(values: Array, dtype: np.dtype[Any]) -> Array:
    if dtype.kind in "iu":
        values = np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype, copy=False)


def _weighed(values: Array, weights: Array, axis: int = 0) -> Array:
    """The weights' axes are those of the values from `axis` on."""
    trailing = (1,) * (values.ndim - axis - weights.ndim)
    dtype = np.promote_types(values.dtype, np.float32)
    weighed: Array = values * weights.astype(dtype).reshape(weights.shape + trailing)
    return weighed


def resize(pixels: Array, size: tuple[int, int], interpolation: str) -> Array:
    """For "area" a pixel counts as far as it is covered, and for "adaptive" whole or not at all."""
    result: Any = pixels
    for axis, new in enumerate(size):
        old = pixels.shape[axis]
        if interpolation == "nearest":
            result = result.take(np.arange(new) * old // new, axis)
        else:
            taps = zip(*_resizing_taps(old, new, interpolation), strict=True)
            result = sum(_weighed(result.take(i, axis, mode="clip"), w, axis) for i, w in taps)
    return result if interpolation == "nearest" else _as_type(result, pixels.dtype)


def warp(
    pixels: Array, matrix: Array, size: tuple[int, int], interpolation: str, fill: Any, fades: bool
) -> Array:
    """The matrix takes (x, y, 1) in the result to the source. Pixel 0 spans from 0 to 1.

    With `fades`, a pixel that is partly outside is weighed by its share twice, as Paddle's tensors
    are.
    """
    height, width = pixels.shape[:2]
    y, x = np.arange(size[0])[:, None] + 0.5, np.arange(size[1]) + 0.5
    across, down, depth = (a * x + b * y + c for a, b, c in matrix)
    depth[depth == 0] = 1e-12  # The horizon lies far outside.
    rows = zip(*_taps(down / depth - 0.5, interpolation), strict=True)
    columns = zip(*_taps(across / depth - 0.5, interpolation), strict=True)
    flat = pixels.reshape(height * width, *pixels.shape[2:])
    total: Any = 0
    share: Any = 0
    for (i, row_weight), (j, column_weight) in itertools.product(rows, columns):
        weight = row_weight * column_weight * ((i >= 0) & (i < height) & (j >= 0) & (j < width))
        total = total + _weighed(flat.take(i * width + j, 0, mode="clip"), weight)
        share = share + weight
    outside = _weighed(np.broadcast_to(np.asarray(fill, total.dtype), total.shape), 1 - share)
    return _as_type((_weighed(total, share) if fades else total) + outside, pixels.dtype)
