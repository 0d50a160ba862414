"""Data sets. A sample is an array or a number, or a tuple, list or dict of samples."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from oarlock._graph.errors import count, fail, unsupported
from oarlock._runtime.scope import HostRandomStreams

_Sample = TypeVar("_Sample")


class Dataset(Generic[_Sample]):
    """Samples by number. A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, idx: int) -> _Sample:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")


class IterableDataset(Dataset[_Sample]):
    """A stream of samples. A subclass defines `__iter__`."""

    def __iter__(self) -> Iterator[_Sample]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __getitem__(self, idx: int) -> _Sample:
        raise TypeError(f"{type(self).__name__} is an IterableDataset, which has no indices")

    def __len__(self) -> int:
        raise TypeError(f"{type(self).__name__} is an IterableDataset, which has no length")


def _common_length(owner: str, parts: Iterable[Any]) -> int:
    lengths = [len(part) for part in parts]
    if len(set(lengths)) != 1:
        fail(ValueError, f"{owner}: it needs parts of one length, not of {lengths}")
    return lengths[0]


class TensorDataset(Dataset[tuple[Any, ...]]):
    """Sample i is row i of each of the arrays."""

    def __init__(self, tensors: Sequence[ArrayLike]) -> None:
        self.tensors = [np.asarray(tensor) for tensor in tensors]
        self._length = _common_length("TensorDataset", self.tensors)

    def __getitem__(self, idx: int) -> tuple[Any, ...]:
        return tuple(tensor[idx] for tensor in self.tensors)

    def __len__(self) -> int:
        return self._length


class ComposeDataset(Dataset[tuple[Any, ...]]):
    """Sample i has the fields of sample i of each of the data sets."""

    def __init__(self, datasets: Iterable[Dataset[Any]]) -> None:
        self.datasets = list(datasets)
        self._length = _common_length("ComposeDataset", self.datasets)

    def __getitem__(self, idx: int) -> tuple[Any, ...]:
        samples = [dataset[idx] for dataset in self.datasets]
        return tuple(x for s in samples for x in (s if isinstance(s, list | tuple) else [s]))

    def __len__(self) -> int:
        return self._length


class ConcatDataset(Dataset[_Sample]):
    """One data set after another."""

    def __init__(self, datasets: Iterable[Dataset[_Sample]]) -> None:
        self.datasets = list(datasets)
        self._starts = [0, *itertools.accumulate(map(len, self.datasets))]

    def __getitem__(self, idx: int) -> _Sample:
        if not -len(self) <= idx < len(self):
            raise IndexError(f"ConcatDataset: index {idx} is out of range for size {len(self)}")
        idx %= len(self)
        part = bisect.bisect_right(self._starts, idx) - 1
        return self.datasets[part][idx - self._starts[part]]

    def __len__(self) -> int:
        return self._starts[-1]


class ChainDataset(IterableDataset[_Sample]):
    """One stream after another."""

    def __init__(self, datasets: Iterable[IterableDataset[_Sample]]) -> None:
        self.datasets = list(datasets)

    def __iter__(self) -> Iterator[_Sample]:
        return itertools.chain.from_iterable(self.datasets)


class Subset(Dataset[_Sample]):
    def __init__(self, dataset: Dataset[_Sample], indices: Sequence[int]) -> None:
        self.dataset = dataset
        self.indices = indices

    def __getitem__(self, idx: int) -> _Sample:
        return self.dataset[self.indices[idx]]

    def __len__(self) -> int:
        return len(self.indices)


def random_split(
    dataset: Dataset[_Sample], lengths: Sequence[float], generator: None = None
) -> list[Subset[_Sample]]:
    """Disjoint subsets, chosen by `seed`. `lengths` are counts, or fractions that add up to 1."""
    unsupported("random_split", generator=generator is not None)
    total = len(dataset)
    if min(lengths, default=-1) >= 0 and math.isclose(sum(lengths), 1):
        sizes = [math.floor(total * fraction) for fraction in lengths]
        for part in range(total - sum(sizes)):
            sizes[part % len(sizes)] += 1
    else:
        sizes = [count("random_split", "a length", length, least=0) for length in lengths]
    if sum(sizes) != total:
        fail(ValueError, f"random_split: the lengths {sizes} do not make {total} samples")
    order = np.random.default_rng(HostRandomStreams.current.new_key()).permutation(total).tolist()
    ends = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return [Subset(dataset, order[begin:end]) for begin, end in ends]
