"""Checkpoints and inference models. Each is one file."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from oarlock import _core
from oarlock._build import as_list, variable
from oarlock._dtype import Array
from oarlock._executor import CompiledProgram, Executor, program_and_strategy
from oarlock._program import Program
from oarlock._scope import global_scope
from oarlock._variable import Variable

Path: TypeAlias = str | os.PathLike[str]
Variables: TypeAlias = Variable | Sequence[Variable]


def _names(function: str, variables: Variables | None) -> list[str]:
    return [variable(function, x).name for x in as_list(variables)]


def save(program: Program | CompiledProgram, model_path: Path, protocol: int = 4) -> None:
    """Writes the program and all of its persistables to `model_path` + ".oarckpt"."""
    source = program_and_strategy(program)[0]
    source._write_schedules(global_scope())
    _core.save_checkpoint(model_path, source._desc, global_scope()._values)


def load(
    program: Program | CompiledProgram,
    model_path: Path,
    executor: Executor | None = None,
    var_list: Sequence[Variable] | None = None,
) -> None:
    """Loads the program's persistables, or just `var_list`. A failed load changes nothing.

    The program's rate schedulers move to their saved positions.
    """
    source, names = program_and_strategy(program)[0], _names("load", var_list)
    if var_list is None or names:
        _core.load_checkpoint(model_path, source._desc, global_scope()._values, names)
        for schedule in source._schedules.values():
            schedule.read(global_scope(), names or None)


def load_program_state(
    model_path: Path, var_list: Sequence[Variable] | None = None
) -> dict[str, Array]:
    """The values in a checkpoint or an inference model, by name: all, or those of `var_list`."""
    values = _core.read_values(model_path)
    if var_list is None:
        return values
    names = _names("load_program_state", var_list)
    if missing := [name for name in names if name not in values]:
        raise ValueError(f"cannot load: {model_path} has no value for {', '.join(missing)}")
    return {name: values[name] for name in names}


def set_program_state(
    program: Program | CompiledProgram, state_dict: Mapping[str, ArrayLike]
) -> None:
    """As `Program.set_state_dict`."""
    program_and_strategy(program)[0].set_state_dict(state_dict)


def model_ends(
    function: str,
    program: Program | CompiledProgram | None,
    feed_vars: Variables,
    fetch_vars: Variables,
) -> tuple[Program, list[str], list[str]]:
    """The program, by default that of the fetches, and the names of its feeds and fetches."""
    feeds, fetches = _names(function, feed_vars), _names(function, fetch_vars)
    if program is None and fetches:
        program = as_list(fetch_vars)[0]._program
    return program_and_strategy(program)[0], feeds, fetches


def save_inference_model(
    path_prefix: Path,
    feed_vars: Variables,
    fetch_vars: Variables,
    executor: Executor | None = None,
    *,
    program: Program | CompiledProgram | None = None,
    clip_extra: bool = True,
) -> None:
    """Writes the ops from feeds to fetches, in test mode, to `path_prefix` + ".oarmodel"."""
    source, feeds, fetches = model_ends("save_inference_model", program, feed_vars, fetch_vars)
    _core.save_inference_model(path_prefix, source._desc, feeds, fetches, global_scope()._values)


def load_inference_model(path_prefix: Path, executor: Executor | None = None) -> list[Any]:
    """Loads the weights into the global scope, and returns [program, feed names, fetch variables].

    `path_prefix` is the file, its prefix, or a folder that holds one model.
    """
    desc, feeds, fetches = _core.load_inference_model(path_prefix, global_scope()._values)
    program = Program._of(desc)
    return [program, feeds, [program.global_block().var(name) for name in fetches]]
