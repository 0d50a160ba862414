"""Reads safetensors files from other programs, which have more types than our tensors do."""

from __future__ import annotations

import io
import math
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import numpy as np

from oarlock._graph.dtypes import Array

_MAX_HEADER_BYTES = 100_000_000  # The format's own limit.


def _from_e4m3(codes: Array) -> Array:
    """Four bits of exponent and three of fraction. It has NaN, but no infinity."""
    exponent, fraction = np.divmod(np.arange(128), 8)
    sizes = np.ldexp(fraction + 8.0 * (exponent > 0), np.maximum(exponent, 1) - 10)
    sizes[-1] = np.nan
    table: Array = np.concatenate([sizes, -sizes]).astype("float32")
    return table[codes]


def _from_e8m0(codes: Array) -> Array:
    table: Array = np.append(np.ldexp(1.0, np.arange(-127, 128)), np.nan).astype("float32")
    return table[codes]


# NumPy's name for the bits of each type.
_STORED = {
    **{f"{kind}{8 * size}": f"{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)},
    **dict.fromkeys(["BOOL", "F8_E4M3", "F8_E5M2", "F8_E8M0"], "u1"),
    **{"BF16": "u2", "F16": "f2", "F32": "f4", "F64": "f8", "C64": "c8"},
}
# Every narrow float is exactly a float32. BF16 and F8_E5M2 are the upper halves of wider types.
_DECODED: dict[str, Callable[[Array], Array]] = {
    "BOOL": lambda bits: bits != 0,
    "F16": lambda bits: bits.astype("f4"),
    "BF16": lambda bits: (bits.astype("u4") << 16).view("f4"),
    "F8_E5M2": lambda bits: (bits.astype("u2") << 8).view("f2").astype("f4"),
    "F8_E4M3": _from_e4m3,
    "F8_E8M0": _from_e8m0,
}


class _Record(NamedTuple):
    begin: int
    end: int
    name: str
    code: str
    shape: list[int]


def _record(name: str, entry: Any) -> _Record:
    match entry:
        case {"dtype": str(code), "shape": list(shape), "data_offsets": [begin, end]} if all(
            type(n) is int and 0 <= n < 2**63 for n in (*shape, begin, end)
        ):
            if code not in _STORED:
                raise ValueError(f"{name!r} has the unsupported type {code}")
            if len(shape) > 32 or end - begin != math.prod(shape) * int(_STORED[code][1]):
                raise ValueError(f"it is damaged: the size of {name!r} does not match its shape")
            return _Record(begin, end, name, code, shape)
    raise ValueError(f"it is damaged: {name!r} has no valid type, shape and offsets")


def starts_here(file: IO[bytes]) -> bool:
    """Whether a length and a JSON object come next. A pickle never begins like that."""
    position = file.tell()
    head = file.read(9)
    file.seek(position)
    return head[4:] == b"\0\0\0\0{" or (head[8:] == b"{" and head[0] != 0x80)


def _bytes_left(file: IO[bytes]) -> int:
    position = file.tell()
    return file.seek(0, io.SEEK_END) - file.seek(position)


def read_header(file: IO[bytes]) -> dict[str, Any]:
    """Its errors, and those of `read_tensors`, complete "cannot load FILE: ..."."""
    import json

    size = int.from_bytes(file.read(8), "little")
    if size > _MAX_HEADER_BYTES:
        raise ValueError("it is not a safetensors file, or its header is above the limit of 100 MB")
    if size > _bytes_left(file):
        raise ValueError("it is cut short, inside its header")
    try:
        header: dict[str, Any] = json.loads(file.read(size).decode())
    except (ValueError, RecursionError):
        raise ValueError("its header is damaged") from None
    return header


def read_tensors(file: IO[bytes], header: dict[str, Any]) -> dict[str, Array]:
    """Checks every size against the file before it allocates."""
    records = sorted(_record(*item) for item in header.items() if item[0] != "__metadata__")
    end = 0
    for record in records:
        if record.begin != end:
            raise ValueError(f"it is damaged: {record.name!r} is out of place")
        end = record.end
    if extra := _bytes_left(file) - end:
        raise ValueError(
            f"it has {extra} bytes too many" if extra > 0 else f"it is cut short by {-extra} bytes"
        )
    tensors = {}
    for begin, end, name, code, shape in records:
        bits = np.frombuffer(file.read(end - begin), _STORED[code])
        tensors[name] = _DECODED.get(code, np.array)(bits).reshape(shape)
    return tensors
