"""One rank reads a checkpoint for all, so the others need not see its disk."""

import builtins
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock._graph.dtypes import in_numpy, name_of
from oarlock._runtime.scope import Scope
from oarlock.distributed._collectives import run_collective
from oarlock.distributed._ranks import get_rank


def _from_first_rank(message: Any) -> Any:
    text = np.frombuffer(json.dumps(message).encode(), "uint8")
    length = int(
        run_collective(
            "broadcast", np.array(len(text)), label="static.load, which all ranks must call"
        )
    )
    return json.loads(run_collective("broadcast", np.resize(text, length)).tobytes())


def load_and_broadcast(load: Callable[[], None], names: list[str], scope: Scope) -> None:
    """Calls `load` on rank 0 only, and sends the other ranks the named values or its error."""
    if get_rank() != 0:
        report = _from_first_rank(None)
        if "error" in report:
            kind = getattr(builtins, report["error"], RuntimeError)
            raise kind(f"rank 0: {report['message']}")
        values = {name: np.empty(shape, in_numpy(dtype)) for name, shape, dtype in report["values"]}
    else:
        try:
            load()
        except Exception as error:
            _from_first_rank({"error": type(error).__name__, "message": str(error)})
            raise
        values = scope._values.get(names)
        _from_first_rank({"values": [(k, x.shape, name_of(x.dtype)) for k, x in values.items()]})
    for name, value in values.items():
        values[name] = run_collective("broadcast", value, label=repr(name))
    scope._write(values)
