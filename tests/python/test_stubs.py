"""_core.pyi describes the extension module: the same names, and as many arguments for each."""

import ast
import inspect
from pathlib import Path

import oarlock
from oarlock import _core

STUBS = Path(oarlock.__file__).with_name("_core.pyi")


def is_listed(name):
    return name == "__init__" or not name.startswith("_")


def count(function):
    """The positional arguments of a definition."""
    return len(function.args.posonlyargs + function.args.args)


def declared(body, prefix=""):
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from declared(node.body, f"{node.name}.")
        elif isinstance(node, ast.FunctionDef):
            yield prefix + node.name, count(node)
        elif isinstance(node, ast.AnnAssign):
            yield prefix + node.target.id, None


def arguments_in(signature):
    """From the line that pybind11 writes. Its types may be C++'s, so it is not always Python."""
    depth, names = 0, 0
    for position, character in enumerate(signature):
        depth += (character in "([<") - (character in ")]>")
        names += depth == 1 and signature.startswith(": ", position)
        if character == ")" and depth == 0:
            return names
    raise ValueError(signature)


def bound(owner, prefix=""):
    for name in filter(is_listed, vars(owner)):
        member = getattr(owner, name)
        if inspect.isclass(member):
            yield from bound(member, f"{name}.")
        elif not callable(member):
            yield prefix + name, None
        elif member.__doc__.startswith(f"{name}("):  # Not the __init__ of a class that has none.
            yield prefix + name, arguments_in(member.__doc__)


def test_the_stubs_cover_the_extension_module():
    found = dict(bound(_core))
    assert found["Program.rename"] == 3 and found["Var.name"] is None
    assert dict(declared(ast.parse(STUBS.read_text()).body)) == found


def test_type_checkers_are_told_to_read_the_package():
    assert STUBS.with_name("py.typed").exists()
