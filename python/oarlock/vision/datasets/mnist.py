"""Grey images of 28 x 28 in ten classes, from IDX files."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import ClassVar

import numpy as np

from oarlock._formats.datasets import naming_damage
from oarlock._graph.dtypes import Array
from oarlock.utils.download import dataset_file
from oarlock.vision.datasets._in_memory import InMemoryImages, Transform

__all__ = ["MNIST", "FashionMNIST"]

_SIDE = 28


def _read_idx(path: str, *item_shape: int) -> Array:
    """A file of bytes, gzipped or not: the type and the rank, each size, and then the values."""
    import gzip

    data = Path(path).read_bytes()
    with naming_damage(path):
        if data.startswith(b"\x1f\x8b"):
            data = gzip.decompress(data)
        count, rank = int.from_bytes(data[4:8], "big"), 1 + len(item_shape)
        header = np.array([0x800 + rank, count, *item_shape], ">u4").tobytes()
        size = len(header) + count * math.prod(item_shape)
        if count == 0 or not data.startswith(header) or len(data) != size:
            what = f"{_SIDE} x {_SIDE} images" if item_shape else "labels"
            raise ValueError(f"it is not a whole IDX file of {what}")
    return np.frombuffer(data, np.uint8, offset=len(header)).reshape(count, -1)


class MNIST(InMemoryImages):
    """Handwritten digits. A sample is an image and its label, int64[1]."""

    NAME = "mnist"
    URL_PREFIX = "https://dataset.bj.bcebos.com/mnist/"
    CHECKSUMS: ClassVar[dict[str, str]] = {
        "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
        "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
        "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
    }

    def __init__(
        self,
        image_path: str | os.PathLike[str] | None = None,
        label_path: str | os.PathLike[str] | None = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, transform, backend)

        def file(given: str | os.PathLike[str] | None, kind: str) -> str:
            name = f"{'train' if self.mode == 'train' else 't10k'}-{kind}-ubyte.gz"
            url = self.URL_PREFIX + name
            return dataset_file(given, url, self.CHECKSUMS[name], self.NAME, download)

        self.image_path = file(image_path, "images-idx3")
        self.label_path = file(label_path, "labels-idx1")
        self.images = _read_idx(self.image_path, _SIDE, _SIDE).astype("float32")
        self.labels = _read_idx(self.label_path).astype("int64")
        if len(self.labels) != len(self.images):
            raise ValueError(
                f"{self.label_path} is damaged: it must have {len(self.images):,} labels"
            )

    def _pixels(self, index: int) -> Array:
        dtype = np.uint8 if self.backend == "pil" else np.float32
        return np.array(self.images[index], dtype).reshape(_SIDE, _SIDE)


class FashionMNIST(MNIST):
    """Ten kinds of clothes."""

    NAME = "fashion-mnist"
    URL_PREFIX = "https://dataset.bj.bcebos.com/fashion_mnist/"
    CHECKSUMS: ClassVar[dict[str, str]] = {
        "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
        "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
        "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
    }
