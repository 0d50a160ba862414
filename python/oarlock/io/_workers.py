"""Threads that prepare batches ahead of the loop that takes them."""

from __future__ import annotations

import itertools
import queue
import sys
import threading
from collections.abc import Generator, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

_Item = TypeVar("_Item")


class WorkerInfo(NamedTuple):
    id: int
    num_workers: int
    dataset: Any  # This worker's shallow copy.


class _Local(threading.local):
    info: WorkerInfo | None = None


this_worker = _Local()


def get_worker_info() -> WorkerInfo | None:
    """Describes the calling DataLoader worker. It is None elsewhere, and if `num_workers` is 0."""
    return this_worker.info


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
