"""`paddle.save` and `paddle.load`: nests of arrays and plain data, in Paddle's format."""

from __future__ import annotations

import os
import pathlib
from collections.abc import Callable, Mapping
from typing import IO, Any

import numpy as np

from oarlock import _core
from oarlock._formats import pdparams, safetensors
from oarlock._graph.dtypes import Array, name_of
from oarlock._graph.errors import fail, unsupported
from oarlock._graph.variable import Variable
from oarlock._runtime import copies
from oarlock._trace.array import as_tensor
from oarlock._trace.values import give_first_values

__all__ = ["load", "save"]

_MAX_DEPTH = 100


def _plain(item: Any, read: Callable[[Variable], Any], *path: object) -> Any:
    """A copy of a nest in the exact types that `load` reads. The keys in `path` lead to it."""

    def refuse(what: str) -> None:
        fail(TypeError, f"save: obj{''.join(f'[{key!r}]' for key in path)} is {what}")

    if len(path) > _MAX_DEPTH:
        fail(ValueError, f"save: obj contains itself, or is more than {_MAX_DEPTH} levels deep")
    if isinstance(item, Variable):
        return read(item)
    if isinstance(item, str):
        return str.__str__(item)
    if isinstance(item, np.ndarray | np.generic):
        if name_of(item.dtype) == "bfloat16":
            return np.asarray(item).view("uint16")  # As Paddle saves it.
        if item.dtype.char not in "?bBhHiIlLqQefdFD":
            refuse(f"an array of {item.dtype}, and only arrays of numbers can be saved")
        return item if isinstance(item, np.generic) else np.asarray(item, item.dtype.str)
    if item is None or type(item) in (bool, int, float, bytes):
        return item
    if isinstance(item, Mapping):
        if not all(isinstance(key, str | bytes | int | float | np.number | None) for key in item):
            refuse("a dict whose keys are not names or numbers")
        return {_plain(k, read, *path): _plain(v, read, *path, k) for k, v in item.items()}
    if not isinstance(item, list | tuple):
        remedy = "save its state_dict()" if hasattr(item, "state_dict") else None
        remedy = remedy or "only tensors, numbers and text can be saved, in dicts, lists and tuples"
        refuse(f"a {type(item).__name__}; {remedy}")
    items = [_plain(each, read, *path, index) for index, each in enumerate(item)]
    if isinstance(item, list):
        return items
    if [type(each) for each in items] == [str, np.ndarray]:
        refuse("a tuple of a name and a tensor, which would load as the tensor alone; use a list")
    return tuple(items)


def _with_values(obj: Any) -> Any:
    """The persistables in it are all read at one moment, even while another thread trains."""
    variables: list[Variable] = []
    _plain(obj, variables.append)
    if persistables := [x for x in variables if x.persistable]:
        persistables[0].numpy()  # It runs any calls that are pending, and fails in a trace.
        give_first_values(persistables)
    values = copies.values_of(persistables)
    return _plain(obj, lambda x: _plain(values[x.name] if x.persistable else x.numpy(), id))


def save(
    obj: Any,
    path: str | os.PathLike[str] | IO[bytes],
    protocol: int = 4,
    *,
    use_binary_format: bool = False,
    safetensors: bool = False,
) -> None:
    """Writes a state dict, or any nest of tensors, numbers and text, as Paddle does.

    The path holds the old file or all of the new one. Its folder is made if necessary.
    """
    import pickle

    unsupported("save", use_binary_format=use_binary_format, safetensors=safetensors)
    if protocol not in (2, 3, 4):
        fail(ValueError, f"save: protocol must be 2, 3 or 4, not {protocol!r}")
    if not isinstance(path, str | os.PathLike) and not hasattr(path, "write"):
        fail(TypeError, f"save takes a path or a binary file, not {type(path).__name__}")
    saved = _with_values(obj)
    if isinstance(obj, Mapping) and obj and all(isinstance(x, Variable) for x in obj.values()):
        saved[pdparams.NAME_TABLE] = {
            key: x.name for key, x in zip(saved, obj.values(), strict=True)
        }
    if not isinstance(path, str | os.PathLike):
        path.write(pickle.dumps(saved, protocol))
    elif os.fspath(path).rpartition("/")[2]:
        _core.replace_file(path, pickle.dumps(saved, protocol))
    else:
        fail(ValueError, f"save: the path {os.fspath(path)!r} has no file name")


def _foreign_tensors(file: IO[bytes]) -> dict[str, Array] | None:
    """None unless it is a safetensors file of another program's. Ours have a checksum to verify."""
    if not safetensors.starts_here(file):
        return None
    position = file.tell()
    try:
        header = safetensors.read_header(file)
        if "@program" not in header:
            return safetensors.read_tensors(file, header)
    except ValueError as reason:
        raise pdparams.cannot_load(file, reason) from None
    file.seek(position)
    return None


def _read_path(file: pathlib.Path) -> Any:
    if file.suffix not in (".oarckpt", ".oarmodel"):
        with file.open("rb") as opened:
            if (tensors := _foreign_tensors(opened)) is not None:
                return tensors
    return _core.read_values(file) if _core.is_our_file(file) else pdparams.read(file)


def _with_tensors(item: Any, done: dict[int, Any]) -> Any:
    """A pickle may refer to one part many times, or to itself, so each is visited only once."""
    if id(item) in done or not isinstance(item, np.ndarray | dict | list | tuple):
        return done.get(id(item), (item, item))[1]
    done[id(item)] = item, item  # The original stays alive, so that no other object gets its id.
    if isinstance(item, np.ndarray):
        done[id(item)] = item, as_tensor(item)
    elif isinstance(item, tuple):
        done[id(item)] = item, tuple(_with_tensors(each, done) for each in item)
    else:
        for key in item if isinstance(item, dict) else range(len(item)):
            item[key] = _with_tensors(item[key], done)
    return done[id(item)][1]


def load(
    path: str | os.PathLike[str] | IO[bytes],
    *,
    return_numpy: bool = False,
    keep_name_table: bool = False,
    safetensors: bool = False,
) -> Any:
    """What `save` or Paddle wrote, or the values by name in a safetensors file or a file of ours.

    Nothing but arrays and plain data is read, and no code in the file runs. The content tells the
    format, so `safetensors` is only a hint.
    """
    if isinstance(path, str | os.PathLike):
        saved = _read_path(_core.find_checkpoint(path))
    elif not hasattr(path, "read"):
        raise TypeError(f"load takes a path or a binary file, not {type(path).__name__}")
    elif (saved := _foreign_tensors(path)) is None:
        saved = pdparams.read(path)
    if isinstance(saved, dict) and not keep_name_table:
        saved.pop(pdparams.NAME_TABLE, None)
    try:
        return saved if return_numpy else _with_tensors(saved, {})
    except RecursionError:
        raise pdparams.cannot_load(path, "it is nested too deeply") from None
