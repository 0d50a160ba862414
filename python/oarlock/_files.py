"""Checkpoints and inference models. Each is one file."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, TypeAlias

from oarlock import _core
from oarlock._build import as_list, variable
from oarlock._executor import CompiledProgram, Executor, program_and_strategy
from oarlock._program import Program
from oarlock._scope import global_scope
from oarlock._variable import Variable

Path: TypeAlias = str | os.PathLike[str]


def _names(function: str, variables: Variable | Sequence[Variable] | None) -> list[str]:
    return [variable(function, x).name for x in as_list(variables)]


def save(program: Program | CompiledProgram, model_path: Path, protocol: int = 4) -> None:
    """Writes the program and all of its persistables to `model_path` + ".oarckpt"."""
    _core.save_checkpoint(
        model_path, program_and_strategy(program)[0]._desc, global_scope()._values
    )


def load(
    program: Program | CompiledProgram,
    model_path: Path,
    executor: Executor | None = None,
    var_list: Sequence[Variable] | None = None,
) -> None:
    """Loads the program's persistables, or just `var_list`. A failed load changes nothing."""
    names = _names("load", var_list)
    if var_list is None or names:
        _core.load_checkpoint(
            model_path, program_and_strategy(program)[0]._desc, global_scope()._values, names
        )


def save_inference_model(
    path_prefix: Path,
    feed_vars: Variable | Sequence[Variable],
    fetch_vars: Variable | Sequence[Variable],
    executor: Executor | None = None,
    *,
    program: Program | CompiledProgram | None = None,
    clip_extra: bool = True,
) -> None:
    """Writes the ops from feeds to fetches, in test mode, to `path_prefix` + ".oarmodel"."""
    feeds, fetches = (
        _names("save_inference_model", feed_vars),
        _names("save_inference_model", fetch_vars),
    )
    if program is None and fetches:
        program = as_list(fetch_vars)[0]._program
    _core.save_inference_model(
        path_prefix, program_and_strategy(program)[0]._desc, feeds, fetches, global_scope()._values
    )


def load_inference_model(path_prefix: Path, executor: Executor | None = None) -> list[Any]:
    """Loads the weights into the global scope, and returns [program, feed names, fetch variables].

    `path_prefix` is the file, its prefix, or a folder that holds one model.
    """
    desc, feeds, fetches = _core.load_inference_model(path_prefix, global_scope()._values)
    program = Program._of(desc)
    return [program, feeds, [program.global_block().var(name) for name in fetches]]
