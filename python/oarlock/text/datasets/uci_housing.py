"""House prices in Boston."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from oarlock._formats.datasets import as_utf8, checked_mode, naming_damage
from oarlock._graph.dtypes import Array, get_default_dtype
from oarlock.io import Dataset
from oarlock.utils.download import dataset_file

__all__ = ["UCIHousing"]

_COLUMNS = 14


class UCIHousing(Dataset[tuple[Array, Array]]):
    """A sample is 13 features and a price. The first four fifths of the rows are for training.

    Each feature is centred on its mean and divided by its range, both over all rows.
    """

    URL = "http://paddlemodels.bj.bcebos.com/uci_housing/housing.data"
    MD5 = "d4accdce7a25600298819f8e28e8d593"

    def __init__(
        self,
        data_file: str | os.PathLike[str] | None = None,
        mode: str = "train",
        download: bool = True,
    ) -> None:
        self.mode, self.dtype = checked_mode(mode), get_default_dtype()
        self.data_file = dataset_file(data_file, self.URL, self.MD5, "uci_housing", download)
        with naming_damage(self.data_file):
            numbers = np.array(as_utf8(Path(self.data_file).read_bytes()).decode().split(), float)
            if not numbers.size or numbers.size % _COLUMNS or not np.isfinite(numbers).all():
                raise ValueError(f"it is not a table with {_COLUMNS} finite numbers in each row")
        table = numbers.reshape(-1, _COLUMNS)
        features = table[:, :-1]
        ranges = np.ptp(features, 0)
        table[:, :-1] = (features - features.mean(0)) / np.where(ranges == 0, 1, ranges)
        self.data = np.split(table, [int(len(table) * 0.8)])[self.mode == "test"]

    def __getitem__(self, idx: int) -> tuple[Array, Array]:
        row = self.data[idx].astype(self.dtype)
        return row[:-1], row[-1:]

    def __len__(self) -> int:
        return len(self.data)
