"""The sampler that divides a data set among the ranks."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sized
from typing import Any

import numpy as np

from oarlock._graph.errors import count, fail
from oarlock.distributed._ranks import get_rank, get_world_size
from oarlock.io._sampler import BatchSampler


class DistributedBatchSampler(BatchSampler):
    """In each step, every rank takes the next `batch_size` indices, in rank order.

    All ranks get the same number of batches, of the same sizes. To make that possible, the first
    few indices are repeated if the ranks do not divide the samples evenly. The order depends only
    on the epoch, which goes up by one with each shuffled pass.
    """

    def __init__(
        self,
        dataset: Sized,
        batch_size: int,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = False,
        drop_last: bool = False,
    ) -> None:
        owner = "DistributedBatchSampler"
        self.dataset, self.shuffle, self.drop_last, self.epoch = dataset, shuffle, drop_last, 0
        self.batch_size = count(owner, "batch_size", batch_size)
        self.nranks = count(
            owner, "num_replicas", get_world_size() if num_replicas is None else num_replicas
        )
        self.local_rank = count(owner, "rank", get_rank() if rank is None else rank, least=0)
        if self.local_rank >= self.nranks:
            fail(ValueError, f"{owner}: there is no rank {self.local_rank} among {self.nranks}")

    @property
    def num_samples(self) -> int:
        """The number of samples that each rank gets."""
        return -(-len(self.dataset) // self.nranks)

    def __iter__(self) -> Iterator[list[int]]:
        indices = np.resize(np.arange(len(self.dataset)), self.num_samples * self.nranks)
        if self.shuffle:
            np.random.RandomState(self.epoch).shuffle(indices)
            self.epoch += 1
        width = self.batch_size * self.nranks
        steps = (indices[step * width :][:width] for step in range(len(self)))
        return (step.reshape(self.nranks, -1)[self.local_rank].tolist() for step in steps)

    def __len__(self) -> int:
        whole, left = divmod(self.num_samples, self.batch_size)
        return whole + (left > 0 and not self.drop_last)

    def set_epoch(self, epoch: int) -> None:
        self.epoch = count("set_epoch", "epoch", epoch, least=0)

    def state_dict(self) -> dict[str, Any]:
        return {"epoch": self.epoch}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if set(state_dict) != {"epoch"}:
            raise ValueError(f"{state_dict} is not the state of a DistributedBatchSampler")
        self.set_epoch(state_dict["epoch"])
