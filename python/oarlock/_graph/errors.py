"""Errors that show the user's line."""

import functools
import linecache
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import NoReturn


@functools.lru_cache(maxsize=4096)
def _describe(file: str, line: int) -> str:
    place = f"{os.path.basename(file)}:{line}"
    text = linecache.getline(file, line).strip()
    return (f"{place}: {text}" if text else place).encode(errors="replace").decode()


@functools.lru_cache(maxsize=1024)
def is_user_module(module: str) -> bool:
    is_ours = module.startswith("oarlock.") and not module.startswith("oarlock.examples")
    return not is_ours and module != "contextlib"


def source_line() -> str:
    """Returns the file, number and text of the innermost line on the stack that is user code."""
    frame = sys._getframe(1)
    while frame.f_back is not None and not is_user_module(frame.f_globals.get("__name__", "")):
        frame = frame.f_back
    return _describe(frame.f_code.co_filename, frame.f_lineno)


def fail(kind: type[Exception], message: str) -> NoReturn:
    """Raises an error whose message ends with the user's line."""
    raise kind(f"{message}.\n  built at {source_line()}")


def unsupported(function: str, **given: bool) -> None:
    """Raises NotImplementedError for the first keyword that is True, naming it as an argument."""
    for name, is_given in given.items():
        if is_given:
            fail(NotImplementedError, f"{function}: the argument {name!r} is not supported")


def number(
    function: str, name: str, value: object, least: float = -math.inf, most: float = math.inf
) -> float:
    """Checks that an argument is a finite number within these bounds, and returns it."""
    if not isinstance(value, Real):
        fail(TypeError, f"{function}: {name} must be a number, not {value!r}")
    if not (math.isfinite(value) and least <= float(value) <= most):
        fail(ValueError, f"{function}: {name} must be finite and in [{least}, {most}], not {value}")
    return float(value)


def count(function: str, name: str, value: object, least: int = 1) -> int:
    """Checks that an argument is an integer of at least `least`, and returns it."""
    if not isinstance(value, Integral):
        fail(TypeError, f"{function}: {name} must be an integer, not {value!r}")
    if int(value) < least:
        fail(ValueError, f"{function}: {name} must be at least {least}, not {value}")
    return int(value)


def one_of(function: str, name: str, value: str, *choices: str) -> str:
    if value not in choices:
        fail(ValueError, f"{function}: {name} must be one of {list(choices)}, not {value!r}")
    return value


@contextmanager
def add_source_line(subject: str = "") -> Iterator[None]:
    """Adds the user's line, and `subject` as a prefix, to an error that has no such line yet."""
    try:
        yield
    except (TypeError, ValueError, RuntimeError) as error:
        if "\n  built at " not in str(error):
            error.args = (f"{subject}{error}.\n  built at {source_line()}",)
        raise
