"""Reads a pickle of NumPy arrays and plain data, and refuses every other.

The opcodes are interpreted here, so no name in a file is ever imported or called, and NumPy's own
restoring methods, which trust their arguments, never see one.
"""

from __future__ import annotations

import io
import math
import pickletools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from oarlock._graph.dtypes import Array


class Refused(ValueError):
    """The file cannot be read. The message completes "cannot load FILE: ..."."""


class _BoundedReader:
    """A file that checks each length against what is left before it allocates."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        start = file.tell()
        self._end = file.seek(0, io.SEEK_END)
        file.seek(start)

    def read(self, size: int) -> bytes:
        if size > self._end - self._file.tell():
            raise Refused(f"it is cut short, after {self._end} bytes")
        return self._file.read(size)

    def readline(self) -> bytes:
        line = self._file.readline()
        return line if line.endswith(b"\n") else line + self.read(1)


@dataclass(frozen=True)
class _Global:
    """A class or a function that the file names."""

    make: Callable[..., Any]


@dataclass
class _Unfinished:
    """An array or a dtype that REDUCE has created, and that waits for its state from BUILD."""

    finish: Callable[..., Any]
    value: Any = None


def _expect(holds: bool) -> None:
    if not holds:
        raise ValueError


def _dtype(code: str, align: bool, copy: bool) -> _Unfinished:
    if not re.fullmatch("b1|[iu][1248]|f[248]|c8|c16", code):
        kind = "Python objects" if code.startswith("O") else f"the type {code!r}"
        raise Refused(f"it holds an array of {kind}, and only arrays of numbers are read")

    def finish(version: int, order: str, *layout: object) -> np.dtype[Any]:
        _expect(order in ("<", ">", "|", "=") and layout[:3] == (None, None, None))
        return np.dtype(order + code)

    return _Unfinished(finish)


def _array(data: bytes | str, dtype: np.dtype[Any], shape: tuple[int, ...], order: str) -> Array:
    if isinstance(data, str):  # Python 2 wrote bytes as text.
        data = data.encode("latin1")
    _expect(isinstance(dtype, np.dtype) and all(type(n) is int and n >= 0 for n in shape))
    _expect(len(data) == math.prod(shape) * dtype.itemsize)
    flat = np.frombuffer(data, dtype)
    shaped = flat.reshape(shape, order="F" if order == "F" else "C")
    return shaped.astype(dtype.newbyteorder("="), order="C")


def _empty_array(kind: _Global, shape: object, code: object) -> _Unfinished:
    return _Unfinished(
        lambda version, shape, dtype, fortran, data: _array(
            data, dtype, shape, "F" if fortran else "C"
        )
    )


def _latin1(text: str, encoding: str) -> bytes:
    _expect(encoding == "latin1")
    return text.encode("latin1")


def _dense_tensor(expression: str, names: dict[str, Any]) -> Any:
    """Paddle writes one as `eval("data", {"data": array})`."""
    if expression != "data" or not isinstance(names.get("data"), np.ndarray):
        raise _forbidden("builtins", "eval")
    return names["data"]


def _tuple(items: list[Any]) -> Any:
    """Paddle writes a tensor as (name, array)."""
    named = len(items) == 2 and isinstance(items[0], str) and isinstance(items[1], np.ndarray)
    return items[1] if named else tuple(items)


def _fill(table: dict[Any, Any], items: list[Any]) -> dict[Any, Any]:
    _expect(isinstance(table, dict))
    for key, value in zip(items[::2], items[1::2], strict=True):
        if not isinstance(key, str | bytes | int | float | np.generic | None):
            raise Refused("it holds a dict whose keys are not names or numbers")
        table[key] = value
    return table


def _identity(value: object) -> object:
    _expect(isinstance(value, np.ndarray | tuple))
    return value


_ALLOWED: dict[str, Callable[..., Any]] = {
    "numpy.dtype": _dtype,
    "numpy.ndarray": lambda *arguments: _expect(False),  # It is passed, but never called.
    "numpy.core.multiarray._reconstruct": _empty_array,
    "numpy.core.multiarray.scalar": lambda dtype, data: _array(data, dtype, (), "C")[()],
    "numpy.core.numeric._frombuffer": _array,
    "collections.OrderedDict": lambda pairs=(): _fill({}, [x for k, v in pairs for x in (k, v)]),
    "_codecs.encode": _latin1,
    "builtins.bytes": lambda: b"",
    "builtins.tuple": _identity,
    "builtins.eval": _dense_tensor,
}


def _forbidden(module: str, name: str) -> Refused:
    return Refused(f"it needs {module}.{name}, and only NumPy arrays and plain data are read")


def _find(module: str, name: str) -> _Global:
    usual = module.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins")
    if f"{usual}.{name}" not in _ALLOWED:
        raise _forbidden(module, name)
    return _Global(_ALLOWED[f"{usual}.{name}"])


_LITERAL = re.compile(
    r"(SHORT_)?BIN(INT|FLOAT|STRING|UNICODE|BYTES)\d?|LONG[14]?|INT|BYTEARRAY8|NONE"
)


class _StackMachine:
    """Executes pickle opcodes, one at a time."""

    def __init__(self) -> None:
        self.stack: list[Any] = []
        self._below_marks: list[list[Any]] = []
        self._memo: dict[int, Any] = {}

    def _since_mark(self) -> list[Any]:
        items, self.stack = self.stack, self._below_marks.pop()
        return items

    def _pop(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def step(self, opcode: str, argument: Any) -> None:
        match opcode:
            case "PROTO" | "FRAME" | "STOP":
                return
            case "MARK":
                self._below_marks.append(self.stack)
                self.stack = []
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                self._memo[len(self._memo) if argument is None else argument] = self.stack[-1]
            case "APPEND" | "APPENDS":
                items = self._pop(1) if opcode == "APPEND" else self._since_mark()
                _expect(isinstance(self.stack[-1], list))
                self.stack[-1].extend(items)
            case "SETITEM" | "SETITEMS":
                items = self._pop(2) if opcode == "SETITEM" else self._since_mark()
                _fill(self.stack[-1], items)
            case _:
                value = self._value(opcode, argument)  # It may change which list is the stack.
                self.stack.append(value)

    def _value(self, opcode: str, argument: Any) -> Any:
        match opcode:
            case "NEWTRUE" | "NEWFALSE":
                return opcode == "NEWTRUE"
            case "EMPTY_DICT":
                return {}
            case "EMPTY_LIST":
                return []
            case "EMPTY_TUPLE":
                return ()
            case "TUPLE":
                return tuple(self._since_mark())
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                return _tuple(self._pop(int(opcode[-1])))
            case "BINGET" | "LONG_BINGET":
                known = self._memo[argument]
                return known.value if isinstance(known, _Unfinished) else known
            case "GLOBAL":
                return _find(*argument.split(" "))
            case "STACK_GLOBAL":
                return _find(*self._pop(2))
            case "REDUCE":
                name, arguments = self._pop(2)
                _expect(isinstance(name, _Global) and isinstance(arguments, tuple))
                return name.make(*arguments)
            case "BUILD":
                empty, state = self._pop(2)
                _expect(isinstance(empty, _Unfinished) and isinstance(state, tuple))
                empty.value = empty.finish(*state)
                return empty.value
        if not _LITERAL.fullmatch(opcode):
            raise Refused(
                f"it has the pickle opcode {opcode}, and only NumPy arrays and plain data are read"
            )
        return argument


def unpickle(file: IO[bytes]) -> Any:
    """The next object in the file: arrays, numbers and text, in dicts, lists and tuples."""
    machine = _StackMachine()
    source: Any = _BoundedReader(file)
    try:
        for opcode, argument, _ in pickletools.genops(source):
            machine.step(opcode.name, argument)
        (result,) = machine.stack
    except Refused:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError):
        raise Refused(f"it is damaged, before byte {file.tell()}") from None
    return result
