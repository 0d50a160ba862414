"""Data sets of the files in a folder."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.io import Dataset
from oarlock.vision.datasets._in_memory import Transform
from oarlock.vision.image import get_image_backend, image_load

__all__ = ["DatasetFolder", "ImageFolder"]

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


def default_loader(path: str) -> Any:
    """In RGB: an array for the backend "cv2", and otherwise a PIL image."""
    try:
        if get_image_backend() == "cv2":
            return image_load(path, "cv2")[..., ::-1].copy()
        with image_load(path, "pil") as image:
            return image.convert("RGB")
    except OSError as error:
        if path in str(error):
            raise
        raise OSError(f"cannot read {path}: {error}") from None


class _Files(Dataset[Any]):
    samples: list[Any]

    def __init__(
        self,
        root: str | os.PathLike[str],
        loader: Callable[[str], Any] | None = None,
        extensions: Sequence[str] | None = None,
        transform: Transform = None,
        is_valid_file: Callable[[str], bool] | None = None,
    ) -> None:
        self.root, self.loader, self.transform = root, loader or default_loader, transform
        self.extensions = IMG_EXTENSIONS if extensions is None else extensions
        if isinstance(self.extensions, str):
            raise TypeError(f"extensions must be a list or a tuple, not {extensions!r}")
        takes_any = extensions is None and is_valid_file is not None
        self._endings = ("",) if takes_any else tuple(each.lower() for each in self.extensions)
        self._is_valid_file = is_valid_file
        if not os.path.isdir(folder := os.path.expanduser(root)):
            raise FileNotFoundError(f"there is no folder {folder}")
        self._find_samples(folder)
        if not self.samples:
            wanted = "is_valid_file" if takes_any else f"the extensions {', '.join(self._endings)}"
            raise RuntimeError(f"{type(self).__name__} found no files under {folder} with {wanted}")

    def _find_samples(self, folder: str) -> None:
        raise NotImplementedError

    def _files_under(self, folder: str) -> list[str]:
        """Without the "._" file that macOS puts beside each file of an archive."""
        paths = [
            os.path.join(parent, name)
            for parent, _, names in sorted(os.walk(folder, followlinks=True))
            for name in sorted(names)
            if name.lower().endswith(self._endings) and not name.startswith("._")
        ]
        return list(filter(self._is_valid_file, paths))

    def _read(self, path: str) -> Any:
        sample = self.loader(path)
        return sample if self.transform is None else self.transform(sample)

    def __len__(self) -> int:
        return len(self.samples)


class DatasetFolder(_Files):
    """Each folder in `root` is a class. A sample is an image and the number of its class."""

    def _find_samples(self, folder: str) -> None:
        self.classes = sorted(entry.name for entry in os.scandir(folder) if entry.is_dir())
        self.class_to_idx = {name: index for index, name in enumerate(self.classes)}
        self.samples = [
            (path, index)
            for name, index in self.class_to_idx.items()
            for path in self._files_under(os.path.join(folder, name))
        ]
        self.targets = [index for _, index in self.samples]

    def __getitem__(self, index: int) -> tuple[Any, int]:
        path, target = self.samples[index]
        return self._read(path), target


class ImageFolder(_Files):
    """All the images under `root`, without labels. A sample is a list of one image."""

    def _find_samples(self, folder: str) -> None:
        self.samples = self._files_under(folder)

    def __getitem__(self, index: int) -> list[Any]:
        return [self._read(self.samples[index])]
