"""The one file from which a fit resumes, and the care of earlier fits' files."""

from __future__ import annotations

import itertools
import os
import pathlib
import random
import re
from typing import Any

import numpy as np

from oarlock._formats import objects
from oarlock._formats.files import Path
from oarlock._graph.errors import fail
from oarlock._graph.variable import Variable
from oarlock._model.steps import Steps
from oarlock._runtime.scope import global_scope
from oarlock._trace.values import give_first_values
from oarlock.distributed._ranks import print_once
from oarlock.distributed._sharing import RANDOM_STATE
from oarlock.nn import Layer

FILE = "fit.pdstate"
_FORMAT = 1
_OF_A_FIT = re.compile(rf"(\d+|final|best_model)\.(pdparams|pdopt)|{re.escape(FILE)}")


def keep_earlier_files(folder: Path) -> None:
    """Gives the files that a new fit could overwrite a second name, in a new subfolder."""
    files = [x for x in pathlib.Path(folder).glob("*") if _OF_A_FIT.fullmatch(x.name)]
    if not files:
        return
    candidates = (pathlib.Path(folder, f"earlier_{number}") for number in itertools.count(1))
    kept = next(x for x in candidates if not x.exists())
    kept.mkdir()
    for file in files:
        try:
            os.link(file, kept / file.name)  # A save replaces a file, and never writes into it.
        except OSError:
            import shutil

            shutil.copy2(file, kept)
    # Otherwise, if the new fit is killed before its first checkpoint, the old one would resume.
    pathlib.Path(folder, FILE).unlink(missing_ok=True)
    print_once(f"This fit starts anew. The checkpoints of an earlier one are kept in {kept}")


def read(folder: Path) -> dict[str, Any] | None:
    file = pathlib.Path(folder, FILE)
    if not file.exists():
        return None
    state = objects.load(file, return_numpy=True)
    if not isinstance(state, dict) or state.get("format") != _FORMAT:
        fail(ValueError, f"fit: {str(file)!r} is not a checkpoint of Model.fit")
    return state


def write(folder: Path, state: dict[str, Any]) -> None:
    objects.save({"format": _FORMAT, **state}, pathlib.Path(folder, FILE))


def variables_of(steps: Steps, trained: list[Variable]) -> list[Variable]:
    """All that training may change, in an order that does not depend on their names."""
    layers = [x for x in (steps.network, steps.loss) if isinstance(x, Layer)]
    found = [x for layer in layers for x in (*layer.parameters(), *layer.buffers())]
    return list({x.name: x for x in (*found, *trained) if x.persistable}.values())


def read_values(variables: list[Variable]) -> dict[str, Any]:
    give_first_values(variables)
    values = global_scope()._values.get([RANDOM_STATE, *(x.name for x in variables)])
    return {
        "variables": [values[x.name] for x in variables],
        "frozen": [x.stop_gradient for x in variables],
        "random": values.get(RANDOM_STATE),
    }


def write_values(variables: list[Variable], saved: dict[str, Any]) -> None:
    values = {x.name: value for x, value in zip(variables, saved["variables"], strict=True)}
    if saved["random"] is not None:
        values[RANDOM_STATE] = saved["random"]
    global_scope()._write(values)
    for x, is_frozen in zip(variables, saved["frozen"], strict=True):
        x.stop_gradient = is_frozen


def read_host_random() -> list[Any]:
    """The states of Python's and NumPy's global generators, which a user's data set may use."""
    return [random.getstate(), np.random.get_state(legacy=False)]


def write_host_random(saved: list[Any]) -> None:
    random.setstate(saved[0])
    np.random.set_state(saved[1])
