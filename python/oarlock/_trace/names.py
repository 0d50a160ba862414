"""Which names a function's bytecode reads, and whether a function is the user's."""

from __future__ import annotations

import dis
import functools
import sys
import sysconfig
from collections import Counter
from types import CodeType, FunctionType, ModuleType
from typing import NamedTuple

from oarlock._graph.errors import is_user_module


class Names(NamedTuple):
    """Those of a piece of code, with the functions inside it."""

    of_globals: frozenset[str]
    strings: frozenset[str]
    attributes: frozenset[str]  # With the strings, since `getattr` takes those.
    called: frozenset[str]  # As methods.
    read: Counter[str]  # How often it reads each of those or a variable, other than a local one.

    @staticmethod
    def none() -> Names:
        return Names(frozenset(), frozenset(), frozenset(), frozenset(), Counter())

    def joined(self, other: Names) -> Names:
        return Names(
            self.of_globals | other.of_globals,
            self.strings | other.strings,
            self.attributes | other.attributes,
            self.called | other.called,
            self.read + other.read,
        )


def _loads_method(instruction: dis.Instruction) -> bool:
    """From Python 3.12 on, a bit of LOAD_ATTR's argument tells."""
    has_bit = sys.version_info >= (3, 12) and (instruction.arg or 0) % 2 == 1
    return instruction.opname == "LOAD_METHOD" or (instruction.opname == "LOAD_ATTR" and has_bit)


@functools.lru_cache(maxsize=1024)
def names_in(code: CodeType) -> Names:
    loads = [
        each
        for each in dis.get_instructions(code)
        if each.opname.startswith("LOAD_") and isinstance(each.argval, str)
    ]
    reads = [each for each in loads if not _loads_method(each) and "FAST" not in each.opname]

    def loaded_by(*opnames: str) -> frozenset[str]:
        return frozenset(each.argval for each in reads if each.opname in opnames)

    own = Names(
        loaded_by("LOAD_GLOBAL"),
        loaded_by("LOAD_CONST"),
        loaded_by("LOAD_ATTR", "LOAD_CONST"),
        frozenset(each.argval for each in loads if _loads_method(each)),
        Counter(each.argval for each in reads if each.opname != "LOAD_CLOSURE"),
    )
    inner = (names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return functools.reduce(Names.joined, inner, own)


@functools.lru_cache(maxsize=1024)
def _is_outside_libraries(module: str) -> bool:
    if module in sys.builtin_module_names:
        return False
    folders = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))
    return not (getattr(sys.modules.get(module), "__file__", None) or "").startswith(folders)


def is_users_code(x: FunctionType | ModuleType | type, package: str) -> bool:
    """Whether it is in the package of the traced function, or else in no installed library."""
    if isinstance(x, FunctionType):
        module = x.__globals__.get("__name__", "")  # A wrapper has the `__module__` of another.
    else:
        module = x.__name__ if isinstance(x, ModuleType) else x.__module__
    is_near = module.partition(".")[0] == package or _is_outside_libraries(module)
    return is_near and is_user_module(f"{module}.")
