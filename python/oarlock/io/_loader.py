"""The DataLoader."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, TypeAlias

from oarlock._graph.build import as_list, variable
from oarlock._graph.errors import count, fail, number
from oarlock._graph.mode import may_give_values
from oarlock._graph.variable import Variable
from oarlock._missing import explains_missing
from oarlock._runtime.place import Place, to_place
from oarlock._runtime.scope import HostRandomStreams
from oarlock._trace.array import as_tensor, map_tensors
from oarlock.io._collate import as_feed, default_collate_fn, stacked_rows
from oarlock.io._dataset import IterableDataset
from oarlock.io._sampler import BatchSampler, in_batches, set_state_of, state_of
from oarlock.io._workers import Cursor, WorkerInfo, distribute, round_robin, this_worker

# The position in the pass of a batch's first sample, and the batch's indices.
_Task: TypeAlias = tuple[int, Sequence[int]]


def _as_tensor(x: Any) -> Any:
    return x if isinstance(x, Variable) else as_tensor(x)


def _tasks(batch_sampler: Iterable[Sequence[int]]) -> Iterator[_Task]:
    position = 0
    for batch in batch_sampler:
        indices = batch if isinstance(batch, list) else list(batch)
        yield position, indices
        position += len(indices)


def _advancing(cursor: Cursor, stream: Iterable[Any]) -> Iterator[Any]:
    for sample in stream:
        cursor.position += 1
        yield sample


@explains_missing
class DataLoader:
    """Each loop over it, or over a call of it, is one pass over the data set, in batches of arrays.

    With `return_list=False` a batch is a feed for `Executor.run`: a list of one dict, by the names
    of `feed_list`. With `batch_size=None` each sample is a batch already.

    Batches are prepared ahead by `num_workers` threads; if that is 0, by one thread, or by the
    caller's if `use_buffer_reader` is off. Their order never depends on timing. Each worker reads
    all of an IterableDataset, which should pick its shard by `get_worker_info`.
    """

    def __init__(
        self,
        dataset: Any,
        feed_list: Sequence[Variable] | None = None,
        places: Place | str | Sequence[Place | str] | None = None,
        return_list: bool = True,
        batch_sampler: Iterable[Sequence[int]] | None = None,
        batch_size: int | None = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[Any], Any] | None = None,
        num_workers: int = 0,
        use_buffer_reader: bool = True,
        reader_buffer_size: int = 2,
        prefetch_factor: int = 2,
        use_shared_memory: bool = True,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        persistent_workers: bool = False,
    ) -> None:
        if len(list(map(to_place, as_list(places)))) > 1:
            fail(ValueError, f"DataLoader: places must be one place, not {places!r}")
        self._names = [variable("DataLoader", x).name for x in as_list(feed_list)]
        if not return_list and not self._names:
            fail(ValueError, "DataLoader: return_list=False needs a feed_list")
        if batch_sampler is not None and (batch_size != 1 or shuffle or drop_last):
            fail(ValueError, "DataLoader: a batch_sampler sets batch_size, shuffle and drop_last")
        self._is_stream = isinstance(dataset, IterableDataset)
        if self._is_stream and (shuffle or batch_sampler is not None):
            fail(ValueError, "DataLoader: an IterableDataset takes no shuffle or batch_sampler")
        if not hasattr(dataset, "__getitem__"):
            fail(TypeError, f"DataLoader: it takes a Dataset, not {type(dataset).__name__}")
        self._size = 1 if batch_size is None else count("DataLoader", "batch_size", batch_size)
        if batch_sampler is None and not self._is_stream:
            batch_sampler = BatchSampler(dataset, None, shuffle, self._size, drop_last)

        self.dataset, self.feed_list, self.return_list = dataset, feed_list, return_list
        self.batch_sampler: Any = batch_sampler
        self.batch_size, self.drop_last, self.collate_fn = batch_size, drop_last, collate_fn
        self.num_workers = count("DataLoader", "num_workers", num_workers, least=0)
        self.prefetch_factor = count("DataLoader", "prefetch_factor", prefetch_factor)
        self.timeout = number("DataLoader", "timeout", timeout, least=0)
        self.use_buffer_reader, self.worker_init_fn = use_buffer_reader, worker_init_fn
        # The position in an unfinished pass: the sampler's state before the pass, and how many
        # batches have been handed out.
        self._position: dict[str, Any] | None = None
        self._resumes = False
        # What `sample_rng` depends on: the seed, and how many passes have begun since it was set.
        self._streams: HostRandomStreams | None = None
        self._draws = [0, 0]

    def __len__(self) -> int:
        if self._is_stream:
            raise TypeError("a DataLoader of an IterableDataset has no length")
        return len(self.batch_sampler)

    def __call__(self) -> Iterator[Any]:
        return iter(self)

    def __iter__(self) -> Iterator[Any]:
        if self._position is not None and self._resumes:
            set_state_of(self.batch_sampler, self._position["sampler"])
        else:
            self._position = self._start()
        position, self._resumes = self._position, False
        seed, passes = position["draws"]
        self._draws = [seed, passes + 1]
        with closing(self._batches(position["batches"], seed, passes)) as batches:
            for batch in batches:
                position["batches"] += 1
                yield map_tensors(_as_tensor, batch) if may_give_values() else batch
        if self._position is position:
            self._position = None

    def _start(self) -> dict[str, Any]:
        if self._streams is not HostRandomStreams.current:
            self._streams = HostRandomStreams.current
            self._draws = [self._streams._seed, 0]
        return {"sampler": state_of(self.batch_sampler), "batches": 0, "draws": self._draws}

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that was handed out, as plain data fit for JSON."""
        return copy.deepcopy(self._position or self._start())

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next loop go on from that position, and later ones as they would have gone."""
        keys = set(state_dict) if isinstance(state_dict, Mapping) else set()
        if keys - {"draws"} != {"sampler", "batches"}:
            raise ValueError(f"{state_dict!r} is not the state of a DataLoader")
        count("set_state_dict", "batches", state_dict["batches"], least=0)
        draws = state_dict.get("draws", [HostRandomStreams.current._seed, 0])
        seed, passes = (count("set_state_dict", "draws", part, least=0) for part in draws)
        set_state_of(self.batch_sampler, state_dict["sampler"])
        self._streams, self._draws = HostRandomStreams.current, [seed, passes]
        self._position = copy.deepcopy({**state_dict, "draws": self._draws})
        self._resumes = True

    def _batches(self, skipped: int, seed: int, passes: int) -> Generator[Any, None, None]:
        """Yields one pass without its first `skipped` batches. Only a stream must read those."""
        readers = max(self.num_workers, 1)
        shards: Sequence[Iterator[_Task] | None] = [None] * readers
        if not self._is_stream:
            # The sampler starts on this thread, so that its random key does not depend on timing.
            tasks = itertools.islice(_tasks(self.batch_sampler), skipped, None)
            first = list(itertools.islice(tasks, 1))
            shards, skipped = distribute(itertools.chain(first, tasks), readers), 0
        rank = getattr(self.batch_sampler, "local_rank", 0)
        sources = [
            self._read(worker, shard, Cursor(seed, passes, worker if shard is None else rank))
            for worker, shard in enumerate(shards)
        ]
        batches = sources[0]
        if self.num_workers > 0 or self.use_buffer_reader:
            batches = round_robin(sources, self.prefetch_factor, self.timeout or None)
        with closing(batches):
            yield from itertools.islice(batches, skipped, None)

    def _read(
        self, worker: int, shard: Iterator[_Task] | None, cursor: Cursor
    ) -> Generator[Any, None, None]:
        """Yields one worker's batches, from its shard of the indices or from a stream."""
        dataset = self.dataset
        if self.num_workers > 0:
            dataset = copy.copy(dataset)
            this_worker.info = WorkerInfo(worker, self.num_workers, dataset)
            if self.worker_init_fn is not None:
                self.worker_init_fn(worker)
        if shard is None:
            groups = in_batches(_advancing(cursor, dataset), self._size, self.drop_last)
            batches = (self._collate(samples) for samples in groups)
        else:
            batches = (self._load(dataset, cursor, *task) for task in shard)
        while True:
            with cursor:  # Not across the yield, since this may be the caller's thread.
                taken = list(itertools.islice(batches, 1))
            if not taken:
                return
            yield taken[0] if self.return_list else [as_feed(taken[0], self._names)]

    def _load(self, dataset: Any, cursor: Cursor, first: int, indices: Sequence[int]) -> Any:
        is_plain = self.collate_fn is None and self.batch_size is not None
        if is_plain and (batch := stacked_rows(dataset, indices)) is not None:
            return batch
        samples = []
        for position, index in enumerate(indices, first):
            cursor.position = position
            samples.append(dataset[index])
        return self._collate(samples)

    def _collate(self, samples: list[Any]) -> Any:
        if self.batch_size is not None:
            return (self.collate_fn or default_collate_fn)(samples)
        return self.collate_fn(samples[0]) if self.collate_fn else samples[0]
