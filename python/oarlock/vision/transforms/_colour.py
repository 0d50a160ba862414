"""The functions that change the values of pixels.

A tensor of floats runs from 0 to 1, and any other image from 0 to 255.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock._graph.dtypes import Array
from oarlock._graph.errors import number
from oarlock._trace.array import TensorArray, as_tensor
from oarlock.vision.image import pillow
from oarlock.vision.transforms._images import Image, array_of, is_pil, is_tensor, like, pixels_of

__all__ = [
    "adjust_brightness",
    "adjust_contrast",
    "adjust_hue",
    "adjust_saturation",
    "erase",
    "normalize",
    "to_grayscale",
    "to_tensor",
]

_ARRAY_GREY = 74  # The level about which Paddle changes the contrast of an array.


def _is_channels_first(data_format: str) -> bool:
    if data_format.upper() not in ("CHW", "HWC"):
        raise ValueError(f"data_format must be 'CHW' or 'HWC', not {data_format!r}")
    return data_format.upper() == "CHW"


def to_tensor(pic: Image, data_format: str = "CHW") -> TensorArray:
    """Bytes become float32 from 0 to 1. Other types keep their values."""
    pixels = pixels_of(pic)
    if is_tensor(pic):
        return as_tensor(array_of(pic) if _is_channels_first(data_format) else pixels)
    if _is_channels_first(data_format):
        pixels = pixels.transpose(2, 0, 1)
    if pixels.dtype == np.uint8:
        scaled = pixels.astype(np.float32, "C")
        scaled /= 255
        return scaled.view(TensorArray)
    dtype = {"1": "float32", "I;16": "int32"}.get(getattr(pic, "mode", ""))
    return as_tensor(np.array(pixels, dtype, order="C"))


def normalize(
    img: Image,
    mean: float | Sequence[float],
    std: float | Sequence[float],
    data_format: str = "CHW",
    to_rgb: bool = False,
) -> Any:
    """(img - mean) / std for each channel. A tensor gives a tensor, and the others an array."""
    values, shape = array_of(img), (-1, 1, 1) if _is_channels_first(data_format) else (1, 1, -1)
    if values.dtype.kind != "f":
        values = values.astype(np.float32)
    if to_rgb and not is_tensor(img):
        values = values[..., ::-1]
    means, stds = np.array(mean, np.float32), np.array(std, np.float32)
    try:
        result = (values - means.reshape(shape)) / stds.reshape(shape)
    except ValueError:
        raise ValueError(
            f"normalize: {means.size} means and {stds.size} deviations do not fit an image of the "
            f"shape {list(values.shape)} in the data_format {data_format!r}"
        ) from None
    return result.view(TensorArray) if is_tensor(img) else result


def _colours(img: Image) -> Array:
    pixels = pixels_of(img)
    if pixels.shape[-1] not in (1, 3):
        raise ValueError(f"the image must have 1 or 3 channels, not {pixels.shape[-1]}")
    return pixels


def _grey(img: Image) -> Array:
    pixels = _colours(img)
    if pixels.shape[-1] == 1:
        return pixels
    weights = np.array([0.2989 if is_tensor(img) else 0.299, 0.587, 0.114], "float32")
    grey: Array = (pixels * weights).sum(-1, keepdims=True)
    return grey


def _blend(img: Image, other: Any, factor: float) -> Image:
    """A factor of 0 gives `other`, and 1 the image."""
    pixels = pixels_of(img)
    is_float = pixels.dtype.kind == "f"
    blended = (pixels.astype(pixels.dtype if is_float else float) - other) * factor + other
    most = 1 if is_float and is_tensor(img) else 255
    return like(img, blended.clip(0, most).astype(pixels.dtype))


def to_grayscale(img: Image, num_output_channels: int = 1) -> Image:
    if num_output_channels not in (1, 3):
        raise ValueError(f"num_output_channels must be 1 or 3, not {num_output_channels!r}")
    if is_pil(img):
        return img.convert("L").convert("L" if num_output_channels == 1 else "RGB")
    dtype = array_of(img).dtype
    grey = _grey(img) if dtype.kind == "f" else np.rint(_grey(img))
    pixels = grey.astype(dtype).repeat(num_output_channels, -1)
    return like(img, pixels) if is_tensor(img) else pixels


def adjust_brightness(img: Image, brightness_factor: float) -> Image:
    factor = number("adjust_brightness", "brightness_factor", brightness_factor, 0)
    if is_pil(img):
        return pillow("ImageEnhance").Brightness(img).enhance(factor)
    return _blend(img, 0, factor)


def adjust_contrast(img: Image, contrast_factor: float) -> Image:
    factor = number("adjust_contrast", "contrast_factor", contrast_factor, 0)
    if is_pil(img):
        return pillow("ImageEnhance").Contrast(img).enhance(factor)
    return _blend(img, _grey(img).mean((0, 1)) if is_tensor(img) else _ARRAY_GREY, factor)


def adjust_saturation(img: Image, saturation_factor: float) -> Image:
    factor = number("adjust_saturation", "saturation_factor", saturation_factor, 0)
    if is_pil(img):
        return pillow("ImageEnhance").Color(img).enhance(factor)
    return _blend(img, _grey(img), factor)


def _with_hue_turned(rgb: Array, turns: float) -> Array:
    """The largest and the smallest channel of each pixel keep their values."""
    red, green, blue = np.moveaxis(rgb, -1, 0)
    most = np.maximum(np.maximum(red, green), blue)
    span = most - np.minimum(np.minimum(red, green), blue)
    sixths = np.select(
        [most == red, most == green], [green - blue, blue - red + 2 * span], red - green + 4 * span
    ) / np.where(span == 0, 1, span)
    phases = ((sixths + 6 * turns + offset) % 6 for offset in (5, 3, 1))
    return np.stack([most - span * np.minimum(k, 4 - k).clip(0, 1) for k in phases], -1)


def adjust_hue(img: Image, hue_factor: float) -> Image:
    """By a share of the colour wheel. As in Paddle, an array is taken for BGR."""
    turns = number("adjust_hue", "hue_factor", hue_factor, -0.5, 0.5)
    if is_pil(img):
        if img.mode in ("1", "L", "I", "F"):
            return img
        hue, *others = img.convert("HSV").split()
        turned = hue.point([(level + int(turns * 255)) % 256 for level in range(256)])
        return pillow().merge("HSV", [turned, *others]).convert(img.mode)
    pixels = _colours(img)
    if pixels.shape[-1] == 1:
        return like(img, pixels)
    rgb = _with_hue_turned(pixels.astype(np.float32), turns if is_tensor(img) else -turns)
    return like(img, (rgb if pixels.dtype.kind == "f" else np.rint(rgb)).astype(pixels.dtype))


def erase(img: Image, i: int, j: int, h: int, w: int, v: Any, inplace: bool = False) -> Image:
    """Sets `h` rows from `i` and `w` columns from `j` to `v`, which has the image's layout."""
    values = array_of(img) if inplace and isinstance(img, np.ndarray) else array_of(img).copy()
    if is_tensor(img):
        values[..., i : i + h, j : j + w] = v
        return as_tensor(values)
    (pixels_of(values) if np.ndim(v) == 3 else values)[i : i + h, j : j + w] = v
    return like(img, pixels_of(values)) if is_pil(img) else values
