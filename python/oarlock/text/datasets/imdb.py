"""Film reviews and their sentiment: Maas and others, 2011."""

from __future__ import annotations

import collections
import os
import string

import numpy as np

from oarlock._formats.datasets import archived_files, as_utf8, checked_mode, naming_damage
from oarlock._graph.dtypes import Array
from oarlock.io import Dataset
from oarlock.utils.download import dataset_file

__all__ = ["Imdb"]

_REVIEWS = r"aclImdb/(train|test)/(pos|neg)/(?!\._)[^/]*\.txt"


def _words(text: bytes) -> list[bytes]:
    return as_utf8(text).translate(None, string.punctuation.encode()).lower().split()


class Imdb(Dataset[tuple[Array, Array]]):
    """A sample is the ids of a review's words, and its label: [0] for positive, [1] for negative.

    `word_idx` has the words, as bytes, that occur more than `cutoff` times in both parts together,
    the most frequent first. Its last entry is "<unk>", which stands for all others.
    """

    URL = "https://dataset.bj.bcebos.com/imdb%2FaclImdb_v1.tar.gz"
    MD5 = "7c2ac02c03563afcf9b574c7e56c153a"

    def __init__(
        self,
        data_file: str | os.PathLike[str] | None = None,
        mode: str = "train",
        cutoff: int = 150,
        download: bool = True,
    ) -> None:
        self.mode = checked_mode(mode)
        self.data_file = dataset_file(data_file, self.URL, self.MD5, "imdb", download)
        counts: collections.Counter[bytes] = collections.Counter()
        reviews: dict[str, list[bytes]] = {"pos": [], "neg": []}
        with naming_damage(self.data_file):
            for match, text in archived_files(self.data_file, _REVIEWS):
                counts.update(_words(text))
                if match[1] == self.mode:
                    reviews[match[2]].append(text)
        self.labels = [0] * len(reviews["pos"]) + [1] * len(reviews["neg"])
        if not self.labels:
            raise ValueError(f"{self.data_file} has no reviews under aclImdb/{self.mode}")
        known = sorted((-count, word) for word, count in counts.items() if count > cutoff)
        self.word_idx: dict[bytes | str, int] = {word: i for i, (_, word) in enumerate(known)}
        self.word_idx["<unk>"] = unknown = len(known)
        self.docs = [
            [self.word_idx.get(word, unknown) for word in _words(text)]
            for text in reviews["pos"] + reviews["neg"]
        ]

    def __getitem__(self, idx: int) -> tuple[Array, Array]:
        return np.array(self.docs[idx], "int64"), np.array([self.labels[idx]], "int64")

    def __len__(self) -> int:
        return len(self.docs)
