#!/usr/bin/env python3
"""Prints tests/tools/public_names.txt: every public name of Python and C, with its signature."""

import enum
import importlib
import inspect
import re
import sys
from collections.abc import Iterator
from typing import Any

from list_operators import NAMESPACES, ROOT, public_names


def _signature(function: Any) -> str:
    """Without types, which no call depends on."""
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=inspect.Parameter.empty) for each in parameters]
    return re.sub(r" at 0x\w+", "", str(inspect.Signature(bare)))


def _members(kind: type) -> Iterator[str]:
    """Those that it inherits from another public class are listed there."""
    if issubclass(kind, enum.Enum):
        yield from (f".{member.name}" for member in kind)
        return
    hidden = [each for each in kind.__mro__[1:] if each.__name__.startswith("_")]
    for name in sorted({name for each in [kind, *hidden] for name in vars(each)}):
        if not name.startswith("_"):
            member = getattr(kind, name, None)
            yield f".{name}{_signature(member) if inspect.isfunction(member) else ''}"


def _python_lines() -> Iterator[str]:
    for suffix in (*NAMESPACES, ".inference", ".utils.unique_name"):
        module = importlib.import_module(f"oarlock{suffix}")
        for name in public_names(module):
            value, path = getattr(module, name), f"oarlock{suffix}.{name}"
            builder = value.__init__ if inspect.isclass(value) else value
            is_ours = inspect.isfunction(builder) and builder.__module__.startswith("oarlock")
            yield path + (_signature(value) if is_ours else "")
            if inspect.isclass(value):
                yield from (path + member for member in _members(value))


def _c_lines() -> Iterator[str]:
    header = (ROOT / "executor/predictor/c/oarlock.h").read_text()
    code = re.sub(r'(?s)/\*.*?\*/|#[^\n]*|extern "C" \{', "", header)
    yield from (" ".join(each.split()) + ";" for each in code.split(";") if "OAR_" in each)


def listing() -> str:
    return "".join(f"{line}\n" for line in (*_python_lines(), *_c_lines()))


if __name__ == "__main__":
    sys.path.append(str(ROOT / "tools"))
    from measuring.common.environment import enter_venv

    enter_venv()
    print(listing(), end="")
