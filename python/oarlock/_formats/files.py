"""Checkpoints and inference models. Each is one file."""

from __future__ import annotations

import os
import pathlib
import warnings
from collections.abc import Mapping, Sequence
from typing import IO, Any, TypeAlias

from numpy.typing import ArrayLike

from oarlock import _core, _pdparams
from oarlock._build import as_list, variable
from oarlock._dtype import Array
from oarlock._executor import Executor
from oarlock._program import Program
from oarlock._scope import global_scope
from oarlock._strategy import CompiledProgram, program_and_strategy
from oarlock._variable import Variable
from oarlock.distributed._loading import load_for_all
from oarlock.distributed._ranks import get_rank

Path: TypeAlias = str | os.PathLike[str]
Variables: TypeAlias = Variable | Sequence[Variable]


def _names(function: str, variables: Variables | None) -> list[str]:
    return [variable(function, x).name for x in as_list(variables)]


def save(program: Program | CompiledProgram, model_path: Path, protocol: int = 4) -> None:
    """Writes the program and all of its persistables to `model_path` + ".oarckpt".

    Of a program that several ranks run together, only rank 0 writes.
    """
    source = program_and_strategy(program)[0]
    if _core.is_shared(source._desc) and get_rank() != 0:
        return
    source._write_schedules(global_scope())
    _core.save_checkpoint(model_path, source._desc, global_scope()._values)


def load(
    program: Program | CompiledProgram,
    model_path: Path,
    executor: Executor | None = None,
    var_list: Sequence[Variable] | None = None,
) -> None:
    """Loads the program's persistables, or just `var_list`. A failed load changes nothing.

    The program's rate schedulers move to their saved positions. From Paddle's ".pdparams", only
    the weights load. For a program that several ranks run together, all must call it, and only rank
    0 reads the file.
    """
    source, names = program_and_strategy(program)[0], _names("load", var_list)
    if var_list is not None and not names:
        return
    if not _core.is_shared(source._desc):
        _load_here(source, model_path, names)
        return
    source._write_schedules(global_scope())
    shared = names or [var.name for var in source.list_vars() if var.persistable]
    load_for_all(lambda: _load_here(source, model_path, names), shared, global_scope())
    _read_schedules(source, names)


def _read_schedules(program: Program, names: list[str]) -> None:
    for schedule in program._schedules.values():
        schedule.read(global_scope(), names or None)


def _load_here(program: Program, model_path: Path, names: list[str]) -> None:
    if file := _pdparams.find(model_path):
        _load_paddle_weights(program, file, names)
    else:
        _core.load_checkpoint(model_path, program._desc, global_scope()._values, names)
        _read_schedules(program, names)


def _load_paddle_weights(program: Program, file: pathlib.Path, names: list[str]) -> None:
    values = _pdparams.by_variable_name(_pdparams.read_state(file))
    persistables = [var for var in program.list_vars() if var.persistable]
    needed = names or [var.name for var in persistables if var.is_parameter]
    if missing := [name for name in needed if name not in values]:
        raise ValueError(f"cannot load: {file} has no value for {', '.join(missing)}")
    wanted = names or [var.name for var in persistables if var.name in values]
    program.set_state_dict({name: values[name] for name in wanted})
    optimizes = any(var.name.endswith(".learning_rate") for var in persistables)
    if not names and optimizes and file.with_suffix(".pdopt").exists():
        warnings.warn(
            f"only the weights were loaded, not the optimizer's state in {file.stem}.pdopt",
            stacklevel=4,
        )


def load_object(
    path: Path | IO[bytes], *, return_numpy: bool = True, keep_name_table: bool = False
) -> Any:
    """What Paddle's `paddle.save` or `static.save` wrote, with NumPy arrays for tensors.

    Nothing but arrays and plain data is read, and no code in the file runs. A file of Oarlock's
    gives its values by name.
    """
    if isinstance(path, str | os.PathLike):
        file = _pdparams.find(path)
        saved = _pdparams.read(file) if file else _core.read_values(path)
    elif hasattr(path, "read"):
        saved = _pdparams.read(path)
    else:
        raise TypeError(f"load takes a path or a binary file, not {type(path).__name__}")
    if isinstance(saved, dict) and not keep_name_table:
        saved.pop(_pdparams.NAME_TABLE, None)
    return saved


def load_program_state(
    model_path: Path, var_list: Sequence[Variable] | None = None
) -> dict[str, Array]:
    """The values in a file of ours or a ".pdparams", by name: all, or those of `var_list`."""
    file = _pdparams.find(model_path)
    values: dict[str, Array] = _pdparams.read_state(file) if file else _core.read_values(model_path)
    if var_list is None:
        values.pop(_pdparams.NAME_TABLE, None)
        return values
    values = _pdparams.by_variable_name(values)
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

    `path_prefix` is the file, its prefix, or a folder that holds one model: ours, Paddle's or ONNX.
    The parameters of the last two are frozen until `trainable` is set.
    """
    desc, feeds, fetches = _core.load_inference_model(path_prefix, global_scope()._values)
    program = Program._of(desc)
    program._loaded_names = frozenset(var.name for var in desc.vars())
    return [program, feeds, [program.global_block().var(name) for name in fetches]]
