"""This process's rank. The first use of any name here connects it to the other ranks."""

import functools
import os

from oarlock import _core
from oarlock._graph.errors import unsupported
from oarlock._missing import explains_missing
from oarlock._runtime.executor import _this_thread


@functools.cache
def _after_joining() -> None:
    os.environ["OARLOCK_HAS_JOINED"] = "1"  # For subprocesses that get a copy of this dict.
    _this_thread.settings = None  # Traces get a new executor, with this rank's share of the cores.


@explains_missing
class ParallelEnv:
    """`device_id` counts the ranks of one machine, for `CUDAPlace`.

    `local_rank`, `nranks` and `dev_id` are Paddle's old names for `rank`, `world_size` and that.
    """

    def __init__(self) -> None:
        self.rank, self.world_size, self.device_id = _core.join_ranks()
        self.local_rank, self.nranks, self.dev_id = self.rank, self.world_size, self.device_id
        if self.world_size > 1:
            _after_joining()


def init_parallel_env() -> None:
    """Call it before making an Executor, which then takes only this rank's share of the cores."""
    ParallelEnv()


def get_rank(group: None = None) -> int:
    unsupported("get_rank", group=group is not None)
    return ParallelEnv().rank


def get_world_size(group: None = None) -> int:
    unsupported("get_world_size", group=group is not None)
    return ParallelEnv().world_size


def print_once(text: str) -> None:
    """Prints on rank 0 only."""
    if get_rank() == 0:
        print(text, flush=True)
