"""An inference model in two parts, as bytes: its program and its values."""

from __future__ import annotations

import pathlib
from collections.abc import Iterator
from contextlib import contextmanager

from oarlock import _core
from oarlock._formats.files import (
    Path,
    Variables,
    load,
    resolve_feeds_and_fetches,
    save_inference_model,
    set_loaded_values,
)
from oarlock._graph.program import Program
from oarlock._runtime.executor import Executor
from oarlock._runtime.scope import global_scope
from oarlock._runtime.strategy import CompiledProgram, program_and_strategy


def normalize_program(
    program: Program | CompiledProgram | None, feed_vars: Variables, fetch_vars: Variables
) -> Program:
    """The ops from feeds to fetches, in test mode: what `save_inference_model` would write."""
    source, feeds, fetches = resolve_feeds_and_fetches(
        "normalize_program", program, feed_vars, fetch_vars
    )
    if not fetches:
        raise ValueError("normalize_program: there is nothing to fetch")
    cut = source._copy_with_desc(_core.cut_for_inference(source._desc, feeds, fetches))
    for var in cut.list_vars():
        if var.is_data and var.persistable:
            raise ValueError(f"normalize_program: {var.name!r} is persistable, and so no feed")
        if var.is_data and var.name not in feeds:
            raise ValueError(
                f"normalize_program: the fetches need {var.name!r}, which is not among the feeds"
            )
    return cut


def serialize_program(
    feed_vars: Variables, fetch_vars: Variables, *, program: Program | CompiledProgram | None = None
) -> bytes:
    """The normalized program, as a ProgramDesc."""
    return normalize_program(program, feed_vars, fetch_vars).serialize_to_string()


def deserialize_program(data: bytes) -> Program:
    return Program.parse_from_string(_bytes("deserialize_program", data))


def _bytes(function: str, data: bytes) -> bytes:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"{function}: it takes bytes, not {type(data).__name__}")
    return data


@contextmanager
def _scratch_file() -> Iterator[pathlib.Path]:
    """Values pass through a file, so that there is one reader and one writer of the format."""
    import tempfile  # It is slow to import, and seldom needed.

    with tempfile.TemporaryDirectory() as folder:
        yield pathlib.Path(folder, "serialized_persistables.oarmodel")


def serialize_persistables(
    feed_vars: Variables,
    fetch_vars: Variables,
    executor: Executor | None = None,
    *,
    program: Program | CompiledProgram | None = None,
) -> bytes:
    """The values that the fetches need. The bytes are those of a whole ".oarmodel" file."""
    with _scratch_file() as path:
        save_inference_model(path, feed_vars, fetch_vars, program=program)
        return path.read_bytes()


def deserialize_persistables(
    program: Program | CompiledProgram, data: bytes, executor: Executor | None = None
) -> None:
    """Gives the program's persistables their values. If that fails, it changes nothing.

    A deserialized program gets weights of its own, as from `load_inference_model`.
    """
    source = program_and_strategy(program)[0]
    with _scratch_file() as path:
        path.write_bytes(_bytes("deserialize_persistables", data))
        if not source._is_parsed:
            load(source, path)
            return
        read = global_scope()._scratch()
        _core.load_checkpoint(path, source._desc, read._values, [], source._match_names)
        set_loaded_values(source, read._read(read.local_var_names()))


def save_to_file(path: Path, content: bytes) -> None:
    """The file holds its old contents or all of the new, whatever happens."""
    _core.replace_file(path, bytes(_bytes("save_to_file", content)))


def load_from_file(path: Path) -> bytes:
    return pathlib.Path(path).read_bytes()
