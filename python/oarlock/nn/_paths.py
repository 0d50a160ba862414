"""The modules in which Paddle defines its layers and functions, and from which scripts import."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType

from oarlock._missing import explain_missing

_SHARED = "activation common conv distance loss norm pooling vision"
_LAYERS = " ".join(f"layer.{x}" for x in f"{_SHARED} container layers rnn transformer".split())
# For a public module, the paths below it. Each path gives all of that module's names.
_PATHS = {
    "oarlock.nn": f"layer {_LAYERS} clip common conv loss norm rnn vision",
    "oarlock.nn.functional": f"{_SHARED} extension input",
}


def add_paths() -> None:
    for source, paths in _PATHS.items():
        members = vars(sys.modules[source])
        names = {
            name: member
            for name in members.get("__all__", members)
            if not name.startswith("_") and not isinstance(member := members[name], ModuleType)
        }
        for path in (f"{source}.{path}" for path in paths.split()):
            module = sys.modules[path] = module_from_spec(ModuleSpec(path, None, is_package=True))
            vars(module).update(names)
            parent, _, last = path.rpartition(".")
            setattr(sys.modules[parent], last, module)
            explain_missing(path)
