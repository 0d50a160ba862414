"""Colour images of 32 x 32, from the archives of CIFAR's version for Python."""

from __future__ import annotations

import io
import os

import numpy as np

from oarlock._formats.datasets import archived_files, naming_damage
from oarlock._graph.dtypes import Array
from oarlock.utils.download import dataset_file
from oarlock.vision.datasets._in_memory import InMemoryImages, Transform

__all__ = ["Cifar10", "Cifar100"]


def _read_batch(name: str, content: bytes) -> tuple[Array, Array]:
    from oarlock._formats.unpickle import unpickle

    batch = unpickle(io.BytesIO(content))
    if isinstance(batch, dict):  # Its keys are bytes if Python 3 has written it again.
        batch = {k.decode() if isinstance(k, bytes) else k: v for k, v in batch.items()}
        images, labels = batch.get("data"), batch.get("labels", batch.get("fine_labels"))
        if (
            isinstance(images, np.ndarray)
            and isinstance(labels, list | np.ndarray)
            and all(isinstance(label, int | np.integer) and 0 <= label < 2**31 for label in labels)
            and (images.dtype, images.shape) == (np.uint8, (len(labels), 3 * 32 * 32))
        ):
            return images, np.array(labels, "int64")
    raise ValueError(f"{name} does not hold images of 32 x 32 and their labels")


class Cifar10(InMemoryImages):
    """A sample is an RGB image and its label, a 0-d int64."""

    URL = "https://dataset.bj.bcebos.com/cifar/cifar-10-python.tar.gz"
    MD5 = "c58f30108f718f92721af3b95e74349a"
    _TRAIN, _TEST = r"data_batch_\d+", "test_batch"

    def __init__(
        self,
        data_file: str | os.PathLike[str] | None = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, transform, backend)
        self.data_file = dataset_file(data_file, self.URL, self.MD5, "cifar", download)
        pattern = self._TRAIN if self.mode == "train" else self._TEST
        with naming_damage(self.data_file):
            files = archived_files(self.data_file, pattern)
            batches = {match.string: _read_batch(match.string, content) for match, content in files}
        if not batches:
            raise ValueError(f"{self.data_file} has no {self.mode} files of {type(self).__name__}")
        images, labels = zip(*(batches[name] for name in sorted(batches)), strict=True)
        self.images, self.labels = np.concatenate(images), np.concatenate(labels)

    def _pixels(self, index: int) -> Array:
        return np.array(self.images[index]).reshape(3, 32, 32).transpose(1, 2, 0)


class Cifar100(Cifar10):
    URL = "https://dataset.bj.bcebos.com/cifar/cifar-100-python.tar.gz"
    MD5 = "eb9058c3a382ffc7106e4002c42a8d85"
    _TRAIN, _TEST = "train", "test"
