"""The three kinds of image: PIL images, arrays of HWC or HW, and tensors of CHW or NCHW."""

from __future__ import annotations

import sys
from typing import Any, TypeAlias

import numpy as np

from oarlock._graph.dtypes import Array
from oarlock._graph.variable import Variable
from oarlock._trace.array import TensorArray, as_tensor
from oarlock.vision.image import pillow

Image: TypeAlias = Any
_TENSORS = (TensorArray, Variable)


def is_tensor(img: Image) -> bool:
    return isinstance(img, _TENSORS)


def is_pil(img: Image) -> bool:
    module = sys.modules.get("PIL.Image")
    return isinstance(img, getattr(module, "Image", ()))


def array_of(img: Image) -> Array:
    """Its values as a plain array, in its own layout."""
    if type(img) is np.ndarray and img.ndim in (2, 3):
        return img
    if is_tensor(img):
        if img.ndim in (3, 4):
            return img.numpy() if isinstance(img, Variable) else np.asarray(img)
    elif is_pil(img) or (isinstance(img, np.ndarray) and img.ndim in (2, 3)):
        return np.asarray(img)
    shape = f" of the shape {list(img.shape)}" if hasattr(img, "shape") else ""
    raise TypeError(
        "an image must be a PIL image, an array of HWC or HW, or a tensor of CHW or NCHW, not a "
        f"{'tensor' if is_tensor(img) else type(img).__name__}{shape}"
    )


def pixels_of(img: Image) -> Array:
    """A view whose first axes are the rows and the columns, and whose last has the channels."""
    array = array_of(img)
    if is_tensor(img):
        return array.transpose((1, 2, 0) if array.ndim == 3 else (2, 3, 0, 1))
    return array[..., None] if array.ndim == 2 else array


def like(img: Image, pixels: Array) -> Image:
    """The reverse of `pixels_of`: a new image of the same kind."""
    if is_tensor(img):
        return as_tensor(pixels.transpose((2, 0, 1) if pixels.ndim == 3 else (2, 3, 0, 1)).copy())
    if not is_pil(img):
        return (pixels[..., 0] if img.ndim == 2 else pixels).copy()
    if img.mode == "1":  # Its raw bytes would be packed bits.
        return pillow().fromarray(pixels[..., 0])
    result = pillow().frombytes(img.mode, pixels.shape[1::-1], pixels.tobytes())
    if img.mode == "P":
        result.putpalette(img.getpalette())
    return result


def size_of(img: Image) -> tuple[int, int]:
    """The height and the width."""
    height, width = img.size[::-1] if is_pil(img) else pixels_of(img).shape[:2]
    return height, width


def pair(name: str, size: Any) -> tuple[int, int]:
    """A height and a width, from one number or two."""
    sizes = np.ravel(size).tolist() if np.ndim(size) else [size, size]
    if len(sizes) != 2 or not all(isinstance(n, int | float | np.number) and n >= 1 for n in sizes):
        raise ValueError(f"{name} must be a positive number or two of them, not {size!r}")
    return int(sizes[0]), int(sizes[1])
