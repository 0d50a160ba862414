"""Threads that prepare batches ahead of the loop that takes them, and what each is loading."""

from __future__ import annotations

import functools
import itertools
import queue
import sys
import threading
from collections.abc import Generator, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from oarlock._runtime.scope import HostRandomStreams

_Item = TypeVar("_Item")
# These keep the keys apart from each other and from those of samplers, which count from 0.
_IN_LOADER, _OUTSIDE_LOADER = 2**32 - 1, 2**32 - 2


class WorkerInfo(NamedTuple):
    id: int
    num_workers: int
    dataset: Any  # This worker's shallow copy.


class Cursor:
    """The position of the sample being loaded. Inside `with`, it is that of the calling thread."""

    __slots__ = ("_drawn", "_key", "_outer", "position")

    def __init__(self, seed: int, *stream: int) -> None:
        self._key, self.position = (seed, _IN_LOADER, *stream), 0
        self._drawn: tuple[int, np.random.Generator] | None = None

    def __enter__(self) -> None:
        self._outer, this_worker.cursor = this_worker.cursor, self

    def __exit__(self, *exception: object) -> None:
        this_worker.cursor = self._outer

    def rng(self) -> np.random.Generator:
        if self._drawn is None or self._drawn[0] != self.position:
            self._drawn = self.position, np.random.default_rng([*self._key, self.position])
        return self._drawn[1]


class _Local(threading.local):
    info: WorkerInfo | None = None
    cursor: Cursor | None = None


this_worker = _Local()


def get_worker_info() -> WorkerInfo | None:
    """Describes the calling DataLoader worker. It is None elsewhere, and if `num_workers` is 0."""
    return this_worker.info


@functools.lru_cache(maxsize=1)
def _rng_of(streams: HostRandomStreams) -> np.random.Generator:
    return np.random.default_rng([streams._seed, _OUTSIDE_LOADER])


def sample_rng() -> np.random.Generator:
    """The generator of the sample that this thread loads, for its random transforms.

    It depends only on the seed, the pass and the sample's position, and all calls for one sample
    give the same object. Outside a DataLoader it is one generator that `seed` starts anew.
    """
    cursor = this_worker.cursor
    return _rng_of(HostRandomStreams.current) if cursor is None else cursor.rng()


class _Worker:
    """Runs through an iterator on a thread, at most `depth` items ahead of `take`."""

    def __init__(self, items: Iterator[Any], depth: int) -> None:
        self._capacity = threading.Semaphore(depth)
        # Each entry is an item, or else the exception that ended them.
        self._ready: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()
        self._stopped = False
        self.thread = threading.Thread(
            target=self._work, args=(items,), name="oarlock-loader", daemon=True
        )
        self.thread.start()

    def _work(self, items: Iterator[Any]) -> None:
        try:
            while self._capacity.acquire() and not self._stopped:
                self._ready.put((next(items), None))
        except BaseException as error:  # StopIteration too: `take` raises it again.
            self._ready.put((None, error))

    def take(self, timeout: float | None) -> Any:
        try:
            item, error = self._ready.get(timeout=timeout)
        except queue.Empty:
            raise TimeoutError(f"DataLoader: no batch came within {timeout} seconds") from None
        if error is not None:
            raise error
        self._capacity.release()
        return item

    def stop(self) -> None:
        """The thread ends when it has finished the item that it is working on."""
        self._stopped = True
        self._capacity.release()


def round_robin(
    sources: Sequence[Iterator[_Item]], depth: int, timeout: float | None
) -> Generator[_Item, None, None]:
    """An item from each source in turn, until all have ended. Each source runs on its own thread.

    The order does not depend on timing, and an error comes at the place of the item that raised it.
    Closing or dropping the generator ends the threads.
    """
    workers = [_Worker(source, depth) for source in sources]
    may_be_stuck = False
    try:
        active = list(workers)
        while active:
            for worker in list(active):
                try:
                    item = worker.take(timeout)
                except StopIteration:
                    active.remove(worker)
                else:
                    yield item
    except (TimeoutError, KeyboardInterrupt):
        may_be_stuck = True
        raise
    finally:
        for worker in workers:
            worker.stop()
        # Garbage collection may close this generator on a worker's own thread, which cannot join
        # itself. At exit, daemon threads no longer run, so a join would never return.
        if not may_be_stuck and not sys.is_finalizing():
            for worker in workers:
                if worker.thread is not threading.current_thread():
                    worker.thread.join(timeout)


def distribute(items: Iterator[_Item], readers: int) -> list[Iterator[_Item]]:
    """Splits the items round-robin among `readers` iterators, which different threads may read."""
    lock = threading.Lock()

    def shard(copy: Iterator[_Item], first: int) -> Iterator[_Item]:
        mine = itertools.islice(copy, first, None, readers)
        while True:
            with lock:
                taken = list(itertools.islice(mine, 1))
            if not taken:
                return
            yield taken[0]

    return [shard(copy, first) for first, copy in enumerate(itertools.tee(items, readers))]
