"""Reading images, and the kind of image that data sets give."""

from __future__ import annotations

import importlib
import os
from typing import Any

import numpy as np

from oarlock._trace.array import as_tensor

__all__ = ["get_image_backend", "image_load", "set_image_backend"]

_chosen = {"backend": "pil"}


def pillow(module: str = "Image") -> Any:
    try:
        return importlib.import_module(f"PIL.{module}")
    except ImportError as error:
        raise ImportError(f"this needs Pillow ({error}): pip install 'oarlock[vision]'") from None


def checked_backend(backend: str | None, known: tuple[str, ...] = ("pil", "cv2", "tensor")) -> str:
    backend = get_image_backend() if backend is None else backend
    if backend not in known:
        raise ValueError(f"the image backend must be one of {list(known)}, not {backend!r}")
    return backend


def set_image_backend(backend: str) -> None:
    """Data sets give PIL images for "pil", and arrays for "cv2", which needs no OpenCV."""
    _chosen["backend"] = checked_backend(backend)


def get_image_backend() -> str:
    return _chosen["backend"]


def image_load(path: str | os.PathLike[str], backend: str | None = None) -> Any:
    """A PIL image, an upright HWC array in OpenCV's BGR order, or an upright CHW tensor of RGB."""
    backend = checked_backend(backend)
    if backend == "pil":
        return pillow().open(path)
    with pillow().open(path) as image:
        rgb = np.asarray(pillow("ImageOps").exif_transpose(image).convert("RGB"))
    return rgb[..., ::-1].copy() if backend == "cv2" else as_tensor(rgb.transpose(2, 0, 1).copy())
