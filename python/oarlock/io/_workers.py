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
    """Inside a worker of a DataLoader whose `num_workers` is above 0: which one it is."""
    return this_worker.info


class _Worker:
    """Runs through an iterator on a thread, at most `depth` items ahead of `take`."""

    def __init__(self, items: Iterator[Any], depth: int) -> None:
        self._room = threading.Semaphore(depth)
        # Each entry is an item, or else the exception that ended them.
        self._ready: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()
        self._stopped = False
        self.thread = threading.Thread(
            target=self._work, args=(items,), name="oarlock-loader", daemon=True
        )
        self.thread.start()

    def _work(self, items: Iterator[Any]) -> None:
        try:
            while self._room.acquire() and not self._stopped:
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
        self._room.release()
        return item

    def stop(self) -> None:
        """The thread ends when it has finished the item that it is working on."""
        self._stopped = True
        self._room.release()


def in_turn(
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
        # The collector may close a generator on any thread, and at exit daemons no longer run.
        if not may_be_stuck and not sys.is_finalizing():
            for worker in workers:
                if worker.thread is not threading.current_thread():
                    worker.thread.join(timeout)


def dealt(items: Iterator[_Item], hands: int) -> list[Iterator[_Item]]:
    """Deals the items round, to iterators that different threads may read."""
    lock = threading.Lock()

    def hand(copy: Iterator[_Item], first: int) -> Iterator[_Item]:
        mine = itertools.islice(copy, first, None, hands)
        while True:
            with lock:
                taken = list(itertools.islice(mine, 1))
            if not taken:
                return
            yield taken[0]

    return [hand(copy, first) for first, copy in enumerate(itertools.tee(items, hands))]
