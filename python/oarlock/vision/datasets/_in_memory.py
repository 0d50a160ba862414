"""The base of the data sets that hold all of their images in memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock._formats.datasets import checked_mode
from oarlock._graph.dtypes import Array, get_default_dtype
from oarlock.io import Dataset
from oarlock.vision.image import checked_backend, pillow
from oarlock.vision.transforms._fixed import treats_pil_as_array

Transform = Callable[[Any], Any] | None


class InMemoryImages(Dataset[tuple[Any, Array]]):
    labels: Array

    def __init__(self, mode: str, transform: Transform, backend: str | None) -> None:
        self.mode, self.transform, self.dtype = checked_mode(mode), transform, get_default_dtype()
        self.backend = checked_backend(backend, ("pil", "cv2"))

    def _pixels(self, index: int) -> Array:
        """A new array of HW or HWC. For the backend "pil" it holds bytes."""
        raise NotImplementedError

    def __getitem__(self, idx: int) -> tuple[Any, Array]:
        image, label = self._pixels(idx), np.array(self.labels[idx])
        # The way through a PIL image takes longer than a small network's step does.
        if self.backend == "pil" and not treats_pil_as_array(self.transform):
            image = pillow().fromarray(image)
        if self.transform is not None:
            image = self.transform(image)
        return (image if self.backend == "pil" else image.astype(self.dtype)), label

    def __len__(self) -> int:
        return len(self.labels)
