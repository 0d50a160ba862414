"""Weights for Paddle's programs, read and written without Paddle and without Oarlock."""

import json
import math
import shutil
import struct
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

FLOAT32, DENSE_TENSOR = 5, 7


def _varint(number: int) -> bytes:
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def message(*fields: tuple[int, int | str | bytes]) -> bytes:
    """A protobuf message, from pairs of a field's number and its value."""
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += _varint(number << 3) + _varint(value)
        else:
            payload = value.encode() if isinstance(value, str) else value
            encoded += _varint(number << 3 | 2) + _varint(len(payload)) + payload
    return encoded


def _fields(encoded: bytes) -> dict[int, list[Any]]:
    """The values of each field of a message, by its number."""
    fields: dict[int, list[Any]] = defaultdict(list)
    offset = 0

    def varint() -> int:
        nonlocal offset
        number = shift = 0
        while True:
            byte = encoded[offset]
            number, shift, offset = number | (byte & 127) << shift, shift + 7, offset + 1
            if byte < 128:
                return number

    while offset < len(encoded):
        number, wire = divmod(varint(), 8)
        if wire == 0:
            fields[number].append(varint())
        else:
            size = varint() if wire == 2 else {1: 8, 5: 4}[wire]
            fields[number].append(encoded[offset : offset + size])
            offset += size
    return fields


def tensor_desc(shape: tuple[int, ...]) -> bytes:
    return message((1, FLOAT32), *((2, size) for size in shape))


def weights_file(weights: dict[str, NDArray[Any]]) -> bytes:
    """The bytes of a file of float32 arrays, which are given by name."""
    records = []
    for _, array in sorted(weights.items()):
        desc = tensor_desc(array.shape)
        records += [struct.pack("<IQIi", 0, 0, 0, len(desc)), desc, array.astype("<f4").tobytes()]
    return b"".join(records)


def _weight_shapes(program: Path) -> dict[str, list[int]]:
    if program.suffix == ".json":
        ops = json.loads(program.read_bytes())["program"]["regions"][0]["blocks"][0]["ops"]
        return {op["A"][3]: op["O"]["TT"]["D"][1] for op in ops if op["#"] == "p"}
    shapes = {}
    for variable in map(_fields, _fields(_fields(program.read_bytes())[1][0])[3]):
        kind = _fields(variable[2][0])
        if variable[3] == [1] and kind[1] == [DENSE_TENSOR]:
            shapes[variable[1][0].decode()] = _fields(_fields(kind[3][0])[1][0])[2]
    return shapes


def _seeded_weights(program: Path, gain: float) -> dict[str, NDArray[Any]]:
    """Scales and variances are near 1, and other vectors near 0. Paddle's names tell them apart."""
    random, weights = np.random.default_rng(0), {}
    for name, shape in sorted(_weight_shapes(program).items()):
        noise = random.random(shape, np.float32) * 2 - 1
        if len(shape) == 4:
            weights[name] = noise * (gain * math.sqrt(3 / math.prod(shape[1:])))
        elif len(shape) == 2:
            weights[name] = noise * math.sqrt(3 / shape[0])
        elif any(mark in name for mark in (".w_0", ".w_2", "_scale", "_variance")):
            weights[name] = 1 + 0.2 * noise
        else:
            weights[name] = 0.1 * noise
    return weights


def program_in(folder: Path) -> Path:
    (program,) = (
        file
        for file in folder.iterdir()
        if file.suffix in (".pdmodel", ".json") or file.name == "__model__"
    )
    return program


def with_seeded_weights(source: Path, target: Path, gain: float) -> tuple[Path, Path]:
    """Copies the program in `source` to `target`, and returns it and the weights put beside it.

    `gain` scales the weights of its convolutions.
    """
    target.mkdir(exist_ok=True)
    program = Path(shutil.copy(program_in(source), target))
    weights = program.with_suffix(".pdiparams") if program.suffix else target / "__params__"
    weights.write_bytes(weights_file(_seeded_weights(program, gain)))
    return program, weights
