"""Reads the files of --inputs, and hands an .npz to `oarlock-bench`, which reads safetensors."""

import json
import os
import tempfile
import tokenize
import zipfile
import zlib
from typing import IO

import numpy as np

from oarlock._formats import safetensors
from oarlock._graph.dtypes import Array

# The format's code for each of Oarlock's types that an .npz file can hold.
_CODES = {
    "bool": "BOOL",
    "uint8": "U8",
    "int8": "I8",
    "int16": "I16",
    "int32": "I32",
    "int64": "I64",
    "float16": "F16",
    "float32": "F32",
    "float64": "F64",
}
# What NumPy and zipfile raise for a damaged archive, a damaged header or a pickled array.
_UNREADABLE = (
    ValueError,
    EOFError,
    OSError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
)


def _read_npz(path: str) -> dict[str, Array]:
    arrays = {}
    with open(path, "rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
        except _UNREADABLE:
            raise ValueError(f"{path} is not an .npz file, or it was cut short") from None
        for name in archive.files:
            try:
                array = archive[name]
            except _UNREADABLE as reason:
                raise ValueError(f"cannot read '{name}' in {path}: {reason}") from None
            if not isinstance(array, np.ndarray):
                raise ValueError(f"'{name}' in {path} is not an array")
            if array.dtype.name not in _CODES:
                types = ", ".join(_CODES)
                raise TypeError(f"'{name}' in {path} is {array.dtype}, which is not one of {types}")
            arrays[name] = array
    return arrays


def read_arrays(path: str) -> dict[str, Array]:
    """The arrays of an .npz or a safetensors file, by name."""
    if path.lower().endswith(".npz"):
        return _read_npz(path)
    with open(path, "rb") as file:
        if not safetensors.starts_here(file):
            raise ValueError(f"{path} is not a safetensors file, and does not end in .npz")
        try:
            return safetensors.read_tensors(file, safetensors.read_header(file))
        except ValueError as reason:
            raise ValueError(f"cannot read {path}: {reason}") from None


def _write_safetensors(arrays: dict[str, Array], file: IO[bytes]) -> None:
    entries, offset = {}, 0
    for name, array in arrays.items():
        offsets = [offset, offset + array.nbytes]
        code = _CODES[array.dtype.name]
        entries[name] = {"dtype": code, "shape": array.shape, "data_offsets": offsets}
        offset += array.nbytes
    header = json.dumps(entries).encode()
    file.write(len(header).to_bytes(8, "little") + header)
    for array in arrays.values():
        file.write(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes("C"))


def _converted(path: str) -> str:
    """Returns a path at which the program that replaces this process finds the arrays.

    The file has no name in any folder, so it is gone when that program ends.
    """
    with tempfile.TemporaryFile() as file:
        _write_safetensors(_read_npz(path), file)
        descriptor = os.dup(file.fileno())
    os.set_inheritable(descriptor, True)
    return f"/proc/self/fd/{descriptor}"


def with_readable_inputs(arguments: list[str]) -> list[str]:
    """Returns the arguments, with a safetensors file in place of an .npz that --inputs names."""
    flags = ("--inputs", "-inputs")
    result = list(arguments)
    for index, argument in enumerate(arguments):
        if not argument.lower().endswith(".npz"):
            continue
        flag, _, path = argument.partition("=")
        if index > 0 and arguments[index - 1] in flags:
            result[index] = _converted(argument)
        elif flag in flags:
            result[index] = f"--inputs={_converted(path)}"
    return result
