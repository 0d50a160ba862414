"""The batches that a rank gets from what was passed as data."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from oarlock._graph.errors import fail
from oarlock.distributed._ranks import get_rank, get_world_size
from oarlock.distributed._sharing import from_first_rank
from oarlock.io import DataLoader, Dataset, DistributedBatchSampler, IterableDataset
from oarlock.io._sampler import in_batches, set_state_of, state_of


def _dealt(items: Iterable[Any], *, evenly: bool) -> Iterator[Any]:
    """This rank's items, when all take turns. With `evenly`, the first ones fill a last round."""
    rank, first = get_rank(), None
    for items_of_round in in_batches(items, get_world_size(), drop_last=False):
        first = first or items_of_round
        if rank < len(items_of_round):
            yield items_of_round[rank]
        elif evenly:
            yield first[(rank - len(items_of_round)) % len(first)]


class _DealtSampler:
    """Deals out a batch sampler's indices, so that a rank loads only its own samples."""

    def __init__(self, whole: Any, *, evenly: bool) -> None:
        self._whole, self._evenly, self.local_rank = whole, evenly, get_rank()

    def __iter__(self) -> Iterator[Any]:
        return _dealt(self._whole, evenly=self._evenly)

    def state_dict(self) -> dict[str, Any]:
        return state_of(self._whole)

    def set_state_dict(self, state: dict[str, Any]) -> None:
        set_state_of(self._whole, state)


def _length(source: Any) -> int | None:
    try:
        return len(source)
    except TypeError:
        return None


def as_loader(
    data: Any,
    batch_size: int,
    num_workers: int,
    *,
    shuffle: bool = False,
    drop_last: bool = False,
    reads_ahead: bool = True,
) -> Any:
    """A loader for a Dataset. Anything else is batches already."""
    if not isinstance(data, Dataset):
        return data
    options: dict[str, Any] = {"num_workers": num_workers, "use_buffer_reader": reads_ahead}
    if isinstance(data, IterableDataset):
        return DataLoader(data, batch_size=batch_size, drop_last=drop_last, **options)
    sampler = DistributedBatchSampler(data, batch_size, shuffle=shuffle, drop_last=drop_last)
    return DataLoader(data, batch_sampler=sampler, **options)


class Batches:
    """Each loop over it is this rank's part of one pass.

    In training all ranks get equally many batches, and `steps` counts those of one. Otherwise rank
    r gets the batches r, r + ranks, ... of one process's pass, and `steps` counts all of those.
    """

    def __init__(self, source: Any, *, for_training: bool) -> None:
        if not (callable(source) or hasattr(source, "__iter__") or hasattr(source, "__getitem__")):
            fail(TypeError, f"Model: data must be a Dataset or yield batches, not {source!r}")
        self._source, self._for_training, self._skipped = source, for_training, 0
        self._must_deal = get_world_size() > 1
        self._state_at_start: dict[str, Any] | None = None
        self.steps = _length(source)
        if not self._must_deal:
            return
        sampler = source.batch_sampler if isinstance(source, DataLoader) else None
        if isinstance(sampler, DistributedBatchSampler) and sampler.nranks > 1:
            if for_training:
                self._must_deal = False
                return
            sampler = copy.copy(sampler)
            sampler.nranks, sampler.local_rank = 1, 0
            self.steps = len(sampler)
        if sampler is not None:
            self._source, self._must_deal = copy.copy(source), False
            self._source.batch_sampler = _DealtSampler(sampler, evenly=for_training)
            # The ranks must shuffle alike, whatever their seeds.
            self._source.set_state_dict(from_first_rank(self._source._start, "the data's order"))
        if for_training and self.steps is not None:
            self.steps = -(-self.steps // get_world_size())

    def __iter__(self) -> Iterator[Any]:
        source, skipped, self._skipped = self._source, self._skipped, 0
        batches = source() if callable(source) and not hasattr(source, "__iter__") else source
        if self._must_deal:
            self._state_at_start = self.state_dict(0)
            batches = _dealt(batches, evenly=self._for_training)
        return itertools.islice(batches, skipped, None)

    def state_dict(self, taken: int) -> dict[str, Any] | None:
        """The loader's state after `taken` batches of a pass, or None for other data."""
        if not isinstance(self._source, DataLoader):
            return None
        # Dealing reads ahead of this rank's position, so such a pass resumes from its start.
        return self._state_at_start if self._must_deal and taken else self._source.state_dict()

    def resume(self, state: dict[str, Any] | None, taken: int) -> None:
        """Makes the next pass start after `taken` batches."""
        if (state is None) == isinstance(self._source, DataLoader):
            fail(ValueError, "fit: the checkpoint was made with another kind of data")
        if state is not None:
            self._source.set_state_dict(state)
        if state is None or self._must_deal:
            self._skipped = taken
