"""The functions that move pixels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock._graph.dtypes import Array
from oarlock.vision.image import pillow
from oarlock.vision.transforms import _sampling
from oarlock.vision.transforms._images import (
    Image,
    is_pil,
    is_tensor,
    like,
    pair,
    pixels_of,
    size_of,
)

__all__ = [
    "affine",
    "center_crop",
    "crop",
    "hflip",
    "pad",
    "perspective",
    "resize",
    "rotate",
    "vflip",
]


def _pil_filter(interpolation: str) -> Any:
    filters = pillow().Resampling.__members__
    if interpolation.upper() not in filters:
        raise ValueError(f"{interpolation!r} is no interpolation for a PIL image")
    return filters[interpolation.upper()]


def _pil_fill(img: Image, fill: Any) -> Any:
    """A number fills every band."""
    if fill is None or isinstance(fill, str):
        return fill
    values = np.broadcast_to(fill, len(img.getbands())).tolist()
    return values[0] if img.mode == "F" else tuple(map(int, values))


def resize(img: Image, size: int | Sequence[int], interpolation: str = "bilinear") -> Image:
    """To (height, width). One number is the shorter side, and keeps the proportions."""
    height, width = pair("size", size)
    if not np.ndim(size):
        old = size_of(img)
        height, width = (height * side // min(old) for side in old)
    if is_pil(img):
        return img.resize((width, height), _pil_filter(interpolation))
    interpolation = interpolation.lower()
    if interpolation == "area" and is_tensor(img):
        interpolation = "adaptive"
    return like(img, _sampling.resize(pixels_of(img), (height, width), interpolation))


def pad(
    img: Image, padding: int | Sequence[int], fill: Any = 0, padding_mode: str = "constant"
) -> Image:
    """`padding` is one number, (left and right, top and bottom), or (left, top, right, bottom)."""
    sides = np.ravel(padding).tolist()
    if len(sides) not in (1, 2, 4) or not all(type(n) is int and n >= 0 for n in sides):
        raise ValueError(f"padding must be 1, 2 or 4 integers from 0 up, not {padding!r}")
    if padding_mode not in ("constant", "edge", "reflect", "symmetric"):
        raise ValueError(
            f"padding_mode must be constant, edge, reflect or symmetric, not {padding_mode!r}"
        )
    left, top, right, bottom = (sides * 4)[:4]
    if padding_mode == "constant" and is_pil(img):
        colour = fill if img.mode == "P" else _pil_fill(img, fill)
        return pillow("ImageOps").expand(img, (left, top, right, bottom), colour)
    pixels = pixels_of(img)
    height, width, *rest = pixels.shape
    if padding_mode == "constant":
        padded = np.full((top + height + bottom, left + width + right, *rest), fill, pixels.dtype)
        padded[top : top + height, left : left + width] = pixels
        return like(img, padded)
    mode: Any = padding_mode
    return like(img, np.pad(pixels, [(top, bottom), (left, right), *[(0, 0)] * len(rest)], mode))


def crop(img: Image, top: int, left: int, height: int, width: int) -> Image:
    """Past its edges a PIL image is black. An array or a tensor ends there."""
    if is_pil(img):
        return img.crop((left, top, left + width, top + height))
    if min(top, left) < 0:
        raise ValueError(
            f"a crop of {height} x {width} at ({top}, {left}) starts outside the image, whose size "
            f"is {size_of(img)}"
        )
    return like(img, pixels_of(img)[top : top + height, left : left + width])


def center_crop(img: Image, output_size: int | Sequence[int]) -> Image:
    (height, width), (rows, columns) = pair("output_size", output_size), size_of(img)
    return crop(img, round((rows - height) / 2), round((columns - width) / 2), height, width)


def hflip(img: Image) -> Image:
    if is_pil(img):
        return img.transpose(pillow().Transpose.FLIP_LEFT_RIGHT)
    return like(img, pixels_of(img)[:, ::-1])


def vflip(img: Image) -> Image:
    if is_pil(img):
        return img.transpose(pillow().Transpose.FLIP_TOP_BOTTOM)
    return like(img, pixels_of(img)[::-1])


def _shift(x: float, y: float) -> Array:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def _turn(degrees: float) -> Array:
    """Clockwise, since y points down. Right angles are exact."""
    cos, sin = (round(f(math.radians(degrees)), 15) for f in (math.cos, math.sin))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def _warp(img: Image, matrix: Array, size: tuple[int, int], interpolation: str, fill: Any) -> Image:
    """The matrix takes points of the result to the source."""
    if is_pil(img):
        is_affine, methods = not matrix[2, :2].any(), pillow().Transform
        return img.transform(
            size[::-1],
            methods.AFFINE if is_affine else methods.PERSPECTIVE,
            matrix.ravel()[: 6 if is_affine else 8].tolist(),
            _pil_filter(interpolation),
            fillcolor=_pil_fill(img, fill),
        )
    fades, fill = is_tensor(img) and fill is not None, 0 if fill is None else fill
    return like(img, _sampling.warp(pixels_of(img), matrix, size, interpolation, fill, fades))


def _origin(img: Image) -> float:
    """For an array, Paddle counts from the middle of the first pixel, and not from its corner."""
    return 0.0 if is_pil(img) or is_tensor(img) else 0.5


def affine(
    img: Image,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: str = "nearest",
    fill: Any = 0,
    center: Sequence[float] | None = None,
) -> Image:
    """Shears, scales and turns clockwise about the centre, and then moves. Angles are degrees."""
    shears = np.ravel(shear).tolist() if np.ndim(shear) else [shear, 0]
    if np.shape(translate) != (2,) or len(shears) not in (1, 2) or not scale > 0:
        raise ValueError(
            "affine takes two numbers as translate, a positive scale, and one or two as shear, not "
            f"{translate!r}, {scale!r} and {shear!r}"
        )
    height, width = size_of(img)
    x, y = (width / 2, height / 2) if center is None else center
    along_x, along_y = np.tan(np.radians([shears[0], shears[-1]]))
    unshear = np.array([[1 + along_x * along_y, along_x, 0], [along_y, 1, 0], [0, 0, scale]])
    back = unshear / scale @ _turn(-angle) @ _shift(-x - translate[0], -y - translate[1])
    return _warp(img, _shift(x, y) @ back, (height, width), interpolation, fill)


def rotate(
    img: Image,
    angle: float,
    interpolation: str = "nearest",
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Any = 0,
) -> Image:
    """Anticlockwise, in degrees. With `expand`, the result grows to hold the corners."""
    if is_pil(img):
        resample = _pil_filter(interpolation)
        return img.rotate(angle, resample, expand, center, fillcolor=_pil_fill(img, fill))
    height, width = size_of(img)
    x, y = (width / 2, height / 2) if center is None else center
    matrix = _shift(x, y) @ _turn(angle) @ _shift(-x, -y)
    if expand:
        corners = matrix[:2] @ [[0, 0, width, width], [0, height, 0, height], [1, 1, 1, 1]]
        if is_tensor(img):  # Paddle rounds these from the middle of the image.
            corners -= [[width / 2], [height / 2]]
        columns, rows = (np.ceil(corners.max(1)) - np.floor(corners.min(1))).astype(int)
        matrix = matrix @ _shift((width - columns) / 2, (height - rows) / 2)
        height, width = rows, columns
    origin = _origin(img)
    matrix = _shift(origin, origin) @ matrix @ _shift(-origin, -origin)
    return _warp(img, matrix, (height, width), interpolation, fill)


def perspective(
    img: Image,
    startpoints: Sequence[Sequence[float]],
    endpoints: Sequence[Sequence[float]],
    interpolation: str = "nearest",
    fill: Any = 0,
) -> Image:
    """Takes each of four points (x, y) to its end point."""
    if not np.shape(startpoints) == np.shape(endpoints) == (4, 2):
        raise ValueError("perspective takes four start points and four end points, each (x, y)")
    starts, ends = np.add([startpoints, endpoints], _origin(img))
    equations = []
    for (u, v), (x, y) in zip(starts, ends, strict=True):
        equations += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    solution = np.linalg.lstsq(equations, starts.ravel(), rcond=None)[0]
    return _warp(img, np.append(solution, 1).reshape(3, 3), size_of(img), interpolation, fill)
