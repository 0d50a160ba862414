"""Checkpoints and inference models. Each is one file."""

from __future__ import annotations

import os
import pathlib
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from oarlock import _core
from oarlock._formats import pdparams
from oarlock._graph.build import as_list, variable
from oarlock._graph.dtypes import Array
from oarlock._graph.program import Program
from oarlock._graph.variable import Variable
from oarlock._runtime.executor import Executor
from oarlock._runtime.scope import global_scope, is_random_state
from oarlock._runtime.strategy import CompiledProgram, program_and_strategy
from oarlock.distributed._loading import load_and_broadcast
from oarlock.distributed._ranks import get_rank

Path: TypeAlias = str | os.PathLike[str]
Variables: TypeAlias = Variable | Sequence[Variable]


def _names(function: str, program: Program, variables: Variables | None) -> list[str]:
    return [
        program._corresponding_var(function, variable(function, x)).name for x in as_list(variables)
    ]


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
    source = program_and_strategy(program)[0]
    global_scope()._loaded.resolve_collisions(source)
    names = _names("load", source, var_list)
    if var_list is not None and not names:
        return
    if not _core.is_shared(source._desc):
        _load_on_this_rank(source, model_path, names)
        return
    source._write_schedules(global_scope())
    shared = names or [var.name for var in source.list_vars() if var.persistable]
    load_and_broadcast(
        lambda: _load_on_this_rank(source, model_path, names), shared, global_scope()
    )
    _read_schedules(source, names)


def _read_schedules(program: Program, names: list[str]) -> None:
    for schedule in program._schedules.values():
        schedule.read(global_scope(), names or None)


def _load_on_this_rank(program: Program, model_path: Path, names: list[str]) -> None:
    file = _core.find_checkpoint(model_path)
    if _core.is_our_file(file):
        _core.load_checkpoint(
            file, program._desc, global_scope()._values, names, program._match_names
        )
        _read_schedules(program, names)
    else:
        _load_paddle_weights(program, file, names)


def _load_paddle_weights(program: Program, file: pathlib.Path, names: list[str]) -> None:
    values = program._with_matched_names(pdparams.by_variable_name(pdparams.read_state(file)))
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


def load_program_state(
    model_path: Path, var_list: Sequence[Variable] | None = None
) -> dict[str, Array]:
    """The values in a file of ours or a ".pdparams", by name: all, or those of `var_list`."""
    file = _core.find_checkpoint(model_path)
    values = _core.read_values(file) if _core.is_our_file(file) else pdparams.read_state(file)
    if var_list is None:
        values.pop(pdparams.NAME_TABLE, None)
        return values
    values = pdparams.by_variable_name(values)
    names = [variable("load_program_state", x).name for x in as_list(var_list)]
    if missing := [name for name in names if name not in values]:
        raise ValueError(f"cannot load: {model_path} has no value for {', '.join(missing)}")
    return {name: values[name] for name in names}


def set_program_state(
    program: Program | CompiledProgram, state_dict: Mapping[str, ArrayLike]
) -> None:
    """As `Program.set_state_dict`."""
    program_and_strategy(program)[0].set_state_dict(state_dict)


def resolve_feeds_and_fetches(
    function: str,
    program: Program | CompiledProgram | None,
    feed_vars: Variables,
    fetch_vars: Variables,
) -> tuple[Program, list[str], list[str]]:
    """Returns the program, by default that of the fetches, and the feed and fetch names."""
    if program is None and (fetches := as_list(fetch_vars)):
        program = variable(function, fetches[0])._program
    source = program_and_strategy(program)[0]
    return source, _names(function, source, feed_vars), _names(function, source, fetch_vars)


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
    source, feeds, fetches = resolve_feeds_and_fetches(
        "save_inference_model", program, feed_vars, fetch_vars
    )
    _core.save_inference_model(path_prefix, source._desc, feeds, fetches, global_scope()._values)


def load_inference_model(path_prefix: Path, executor: Executor | None = None) -> list[Any]:
    """Loads the weights into the global scope, and returns [program, feed names, fetch variables].

    `path_prefix` is the file, its prefix, or a folder that holds one model: ours, Paddle's or ONNX.
    The parameters of the last two are frozen until `trainable` is set. A weight whose name another
    program uses in that scope gets a new name.
    """
    desc, feeds, fetches, values = _core.load_inference_model(path_prefix)
    program = Program._from_parsed(desc)
    program._loaded_names = frozenset(var.name for var in desc.vars())
    outputs = [program.global_block().var(name) for name in fetches]
    set_loaded_values(program, values)
    return [program, feeds, outputs]


def set_loaded_values(program: Program, values: dict[str, Array]) -> None:
    """Stores a loaded model's values in the global scope, and overwrites no other program's."""
    scope = global_scope()
    states = {name: values.pop(name) for name in list(values) if is_random_state(name)}
    scope._loaded.add_model(program, values)
    scope._write({name: state for name, state in states.items() if not scope._values.has(name)})
