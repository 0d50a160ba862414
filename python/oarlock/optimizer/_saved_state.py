"""An optimizer's state as a dict.

A parameter's states have its position in their keys, as in "3.moment1". Its name would differ in a
process that has built other models first.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from oarlock._graph.dtypes import widest
from oarlock._graph.errors import fail
from oarlock._graph.variable import Edits
from oarlock._runtime import owned
from oarlock._runtime.scope import global_scope
from oarlock.optimizer.lr import LRScheduler

if TYPE_CHECKING:
    from oarlock.optimizer._optimizer import Optimizer

_SCHEDULE = "LR_Scheduler"
_SCALARS = {"step": "int64", "learning_rate": "float64"}
# The positions of the parameters whose gradients are zeros and not None, so that a step moves them.
_ZEROED = "zeroed_gradients"


def read(optimizer: Optimizer) -> dict[str, Any]:
    scope, name = global_scope(), optimizer._name
    positions = {x.name: index for index, x in enumerate(optimizer._stepped())}
    keys = {f"{name}.{key}": key for key in _SCALARS}
    for stored in scope.local_var_names():
        parameter, found, kind = stored.rpartition(f".{name}.")
        if found and parameter in positions:
            keys[stored] = f"{positions[parameter]}.{kind}"
    state: dict[str, Any] = {keys[k]: value for k, value in scope._values.get(list(keys)).items()}
    state["optimizer"] = optimizer._op
    state[_ZEROED] = [index for x, index in positions.items() if x in scope._gradients.zeroed]
    if isinstance(optimizer._learning_rate, LRScheduler):
        state[_SCHEDULE] = optimizer._learning_rate.state_dict()
    return state


def write(optimizer: Optimizer, state: Mapping[str, Any]) -> None:
    scope, name, parameters = global_scope(), optimizer._name, optimizer._stepped()
    if state.get("optimizer") != optimizer._op:
        kind = type(optimizer).__name__
        fail(ValueError, f"set_state_dict: this is not what state_dict() of Oarlock's {kind} gives")
    values = {
        f"{name}.{k}": np.asarray(state[k], dtype) for k, dtype in _SCALARS.items() if k in state
    }
    for key, value in state.items():
        position, _, kind = key.partition(".")
        if not position.isdigit():
            continue
        x, array = parameters[min(int(position), len(parameters) - 1)], np.asarray(value)
        wanted = ("int64", ()) if kind == "step" else (widest([x.dtype, "float32"]), x.shape)
        if int(position) >= len(parameters) or (array.dtype.name, array.shape) != wanted:
            found = f"{array.dtype}{list(array.shape)}"
            fail(ValueError, f"set_state_dict: the state {key!r}, {found}, fits no parameter")
        values[f"{x.name}.{name}.{kind}"] = array
        owned.share_fate(x.name, f"{x.name}.{name}.{kind}")
    if "step" not in state and scope._values.has(f"{name}.step"):
        fail(
            ValueError,
            "set_state_dict: the state is from before a first step; make a new optimizer",
        )
    if isinstance(optimizer._learning_rate, LRScheduler) and _SCHEDULE in state:
        optimizer._learning_rate.set_state_dict(state[_SCHEDULE])
    counts = {f"{x.name}.{name}.step" for x in parameters}
    scope._values.erase(list(counts - values.keys()))
    scope._write(values)
    optimizer._counts_version += 1
    Edits.count += 1
    zeroed = {parameters[index].name for index in state.get(_ZEROED, ())} - scope._gradients.held
    scope._gradients = scope._gradients._replace(zeroed=scope._gradients.zeroed | zeroed)
