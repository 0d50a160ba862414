"""Samplers: the order in which a pass over a data set reads it."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from oarlock._graph.errors import count, fail
from oarlock._runtime.scope import HostRandomStreams

_Item = TypeVar("_Item")


class Sampler(Generic[_Item]):
    """A subclass defines `__iter__`.

    If its passes differ, it also defines `state_dict` and `set_state_dict`, for whatever decides
    the next pass and those after it. A DataLoader can then resume it.
    """

    def __init__(self, data_source: Sized | None = None) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[_Item]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __len__(self) -> int:
        raise TypeError(f"{type(self).__name__} does not define __len__")

    def state_dict(self) -> dict[str, Any]:
        return {}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if state_dict:
            raise ValueError(f"{type(self).__name__} has no state, but was given {state_dict}")


def state_of(sampler: object) -> dict[str, Any]:
    """Returns a sampler's state. Any iterable may serve as a sampler, so it need not have one."""
    return dict(sampler.state_dict()) if hasattr(sampler, "state_dict") else {}


def set_state_of(sampler: Any, state: Mapping[str, Any]) -> None:
    getattr(type(sampler), "set_state_dict", Sampler.set_state_dict)(sampler, state)


def in_batches(items: Iterable[_Item], size: int, drop_last: bool) -> Iterator[list[_Item]]:
    rest = iter(items)
    while len(batch := list(itertools.islice(rest, size))) == size:
        yield batch
    if batch and not drop_last:
        yield batch


class SequenceSampler(Sampler[int]):
    data_source: Sized

    def __init__(self, data_source: Sized) -> None:
        super().__init__(data_source)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class _Shuffler(Sampler[int]):
    """Each pass is a pure function of a key and the pass's number.

    The key is taken at the first use after each call of `seed`. So passes over other data, and
    other users of random numbers, do not change this sampler's later orders.
    """

    _streams: HostRandomStreams | None = None

    def state_dict(self) -> dict[str, Any]:
        if self._streams is not HostRandomStreams.current:
            self.set_state_dict({"key": HostRandomStreams.current.new_key(), "passes": 0})
        return {"key": list(self._key), "passes": self._passes}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if set(state_dict) != {"key", "passes"}:
            raise ValueError(f"{state_dict} is not the state of a {type(self).__name__}")
        key = [count("set_state_dict", "the key", part, least=0) for part in state_dict["key"]]
        self._passes = count("set_state_dict", "passes", state_dict["passes"], least=0)
        self._key, self._streams = key, HostRandomStreams.current

    def _next_pass(self) -> np.random.Generator:
        state = self.state_dict()
        self._passes += 1
        return np.random.default_rng([*state["key"], self._passes])


class RandomSampler(_Shuffler):
    """`num_samples` indices, by default as many as there are, in a new order for each pass.

    `generator`, if given, is an iterator of the indices to use in place of random ones.
    """

    data_source: Sized

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Iterator[int] | None = None,
    ) -> None:
        super().__init__(data_source)
        self.replacement, self._num_samples, self.generator = replacement, num_samples, generator
        if num_samples is not None:
            count("RandomSampler", "num_samples", num_samples)
            if not replacement and num_samples > len(data_source):
                fail(
                    ValueError,
                    f"RandomSampler: {num_samples} of {len(data_source)} samples need replacement",
                )

    @property
    def num_samples(self) -> int:
        return self._num_samples or len(self.data_source)

    def __iter__(self) -> Iterator[int]:
        if self.generator is not None:
            return itertools.islice(self.generator, len(self))
        chosen = self._next_pass().choice(len(self.data_source), len(self), self.replacement)
        return map(int, chosen)

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(_Shuffler):
    """These indices, in a new order for each pass."""

    def __init__(self, indices: Sequence[int]) -> None:
        self.indices = indices

    def __iter__(self) -> Iterator[int]:
        return (self.indices[i] for i in self._next_pass().permutation(len(self)).tolist())

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(_Shuffler):
    """`num_samples` indices, each drawn with a probability in proportion to its weight."""

    def __init__(self, weights: ArrayLike, num_samples: int, replacement: bool = True) -> None:
        owner = "WeightedRandomSampler"
        self.weights = np.asarray(weights, "float64")
        self.num_samples = count(owner, "num_samples", num_samples)
        self.replacement = replacement
        if self.weights.ndim != 1 or not np.all(np.isfinite(self.weights) & (self.weights >= 0)):
            fail(ValueError, f"{owner}: the weights must be a list of finite numbers from 0 up")
        needed = 1 if replacement else num_samples
        if np.count_nonzero(self.weights) < needed:
            fail(ValueError, f"{owner}: at least {needed} of the weights must be above 0")

    def __iter__(self) -> Iterator[int]:
        chances = self.weights / self.weights.sum()
        chosen = self._next_pass().choice(len(chances), len(self), self.replacement, chances)
        return map(int, chosen)

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Lists of `batch_size` indices: of a data set, or from a sampler."""

    def __init__(
        self,
        dataset: Sized | None = None,
        sampler: Iterable[int] | None = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        if dataset is not None and sampler is None:
            sampler = RandomSampler(dataset) if shuffle else SequenceSampler(dataset)
        elif sampler is None or dataset is not None or shuffle:
            fail(ValueError, "BatchSampler: give a dataset, or else a sampler and no shuffle")
        self.sampler: Any = sampler
        self.batch_size = count("BatchSampler", "batch_size", batch_size)
        self.shuffle, self.drop_last = shuffle, drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return in_batches(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        whole, left = divmod(len(self.sampler), self.batch_size)
        return whole + (left > 0 and not self.drop_last)

    # A subclass that has its own __iter__ need not have a sampler.
    def state_dict(self) -> dict[str, Any]:
        return state_of(getattr(self, "sampler", None))

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        set_state_of(getattr(self, "sampler", None), state_dict)
