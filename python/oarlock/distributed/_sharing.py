"""Python objects and values of the scope, between the ranks. All ranks must make each call."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from oarlock._graph.variable import Variable
from oarlock._runtime.scope import global_scope
from oarlock._trace.values import choose_values, give_first_values
from oarlock.distributed._collectives import run_collective
from oarlock.distributed._ranks import get_rank, get_world_size

_Item = TypeVar("_Item")
RANDOM_STATE = "@random_state"


def _pickled(item: object) -> np.ndarray[Any, Any]:
    import pickle  # It is slow to import, and one process does not need it.

    return np.frombuffer(pickle.dumps(item), "uint8")


def _unpickled(data: np.ndarray[Any, Any]) -> Any:
    import pickle

    return pickle.loads(data.data)  # It ignores the padding after the pickle's end.


def gather_objects(item: _Item, label: str) -> list[_Item]:
    """The item of each rank. `label` names the exchange in errors."""
    if get_world_size() == 1:
        return [item]
    data = _pickled(item)
    longest = int(run_collective("all_reduce", np.array(len(data)), reduce="max", label=label))
    # Each length is compiled, so there should be few.
    padded = np.pad(data, (0, (1 << longest.bit_length()) - len(data)))
    return [_unpickled(row) for row in run_collective("all_gather", padded, label=label)]


def from_first_rank(function: Callable[[], _Item], label: str) -> _Item:
    """Calls the function on rank 0 only. All ranks get its result, or raise its error."""
    if get_world_size() == 1:
        return function()
    outcome: tuple[Any, Exception | None] = None, None
    if get_rank() == 0:
        try:
            outcome = function(), None
        except Exception as error:
            outcome = None, error
    data = _pickled(outcome)
    length = int(run_collective("broadcast", np.array(len(data)), label=label))
    data = run_collective("broadcast", data if get_rank() == 0 else np.zeros(length, "uint8"))
    result: _Item
    result, failure = outcome if get_rank() == 0 else _unpickled(data)
    if failure is not None:
        raise failure
    return result


def share_values(variables: Iterable[Variable]) -> None:
    """Gives all ranks the values and the random state of rank 0."""
    if get_world_size() == 1:
        return
    choose_values()
    scope, stored = global_scope(), {x.name: x for x in variables if x.persistable}
    stored.pop(RANDOM_STATE, None)
    give_first_values(stored.values())
    shared = from_first_rank(lambda: scope._values.get([RANDOM_STATE]), "the random state")
    for name, value in scope._values.get(list(stored)).items():
        shared[name] = run_collective("broadcast", value, label="the weights of rank 0")
    scope._write(shared)
