"""Collective operations. On a variable they append an op; on a NumPy array they run at once."""

from __future__ import annotations

import enum
import functools
from typing import Any, TypeVar

import numpy as np

from oarlock._graph.build import call, integer, record_source_line, variable
from oarlock._graph.dtypes import Array, name_of
from oarlock._graph.errors import add_source_line, fail, source_line, unsupported
from oarlock._graph.program import Program, is_guarded
from oarlock._graph.variable import Variable
from oarlock._ops.creation import assign, zeros
from oarlock._runtime.executor import Executor
from oarlock._runtime.scope import global_scope
from oarlock.distributed._ranks import init_parallel_env

_Tensor = TypeVar("_Tensor", Variable, Array)


class ReduceOp(enum.IntEnum):
    SUM = 0
    MAX = 1
    MIN = 2
    PROD = 3
    AVG = 4


@functools.cache
def _executor() -> Executor:
    return Executor("cpu", num_threads=1)


@functools.lru_cache(maxsize=256)
def _program(
    line: str, op: str, shape: tuple[int, ...], dtype: str, **attrs: Any
) -> tuple[Program, str]:
    """The op's program and its result. The op records the user's line, so that is in the key."""
    program = Program()
    data = program._desc.data("array", list(shape), dtype)
    (result,) = record_source_line(program).append(op, [data], attrs, [])
    return program, result.name


def run_collective(op: str, array: Array, **attrs: Any) -> Array:
    """Runs one collective op on an array, at once."""
    init_parallel_env()
    program, result = _program(source_line(), op, tuple(array.shape), name_of(array.dtype), **attrs)
    return _executor().run(program, {"array": array}, [result], scope=global_scope()._scratch())[0]


@add_source_line()
def _apply(op: str, tensor: _Tensor, group: None, sync_op: bool, **attrs: Any) -> _Tensor:
    unsupported(op, group=group is not None, sync_op=not sync_op)
    if isinstance(tensor, np.ndarray):
        return run_collective(op, tensor, **attrs)
    init_parallel_env()
    return call(op, variable(op, tensor), **attrs)


def _overwrite(op: str, tensor: _Tensor, group: None, sync_op: bool, **attrs: Any) -> _Tensor:
    if not isinstance(tensor, np.ndarray):
        assign(_apply(op, tensor, group, sync_op, **attrs), tensor)
    elif tensor.flags.writeable:
        tensor[...] = _apply(op, tensor, group, sync_op, **attrs)
    else:
        fail(ValueError, f"{op}: it works in place, and the array is read-only")
    return tensor


def all_reduce(
    tensor: _Tensor, op: ReduceOp = ReduceOp.SUM, group: None = None, sync_op: bool = True
) -> _Tensor:
    """Overwrites the tensor with the result over all ranks, which is taken in rank order."""
    return _overwrite("all_reduce", tensor, group, sync_op, reduce=ReduceOp(op).name.lower())


def broadcast(tensor: _Tensor, src: int, group: None = None, sync_op: bool = True) -> _Tensor:
    """Overwrites the tensor with that of rank `src`."""
    return _overwrite("broadcast", tensor, group, sync_op, root=integer("broadcast", src))


def all_gather(
    tensor_list: list[_Tensor], tensor: _Tensor, group: None = None, sync_op: bool = True
) -> None:
    """Makes the list hold the tensor of each rank. All must have one shape."""
    if not isinstance(tensor_list, list):
        fail(TypeError, f"all_gather: it fills a list, not {type(tensor_list).__name__}")
    gathered = _apply("all_gather", tensor, group, sync_op)
    tensor_list[:] = [gathered[rank, ...] for rank in range(gathered.shape[0])]


def wait_for_all() -> None:
    run_collective("barrier", np.zeros((), "float32"))


def barrier(group: None = None) -> None:
    """Waits for all ranks: in each run if it is inside a `program_guard`, and else at once."""
    unsupported("barrier", group=group is not None)
    if is_guarded():
        _apply("barrier", zeros([], "float32"), None, True)
    else:
        wait_for_all()
