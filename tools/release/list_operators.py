#!/usr/bin/env python3
"""Prints docs/operators.md, from the package and the operator registry."""

import importlib
import re
import sys
import textwrap
from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).resolve().parents[2]

NAMESPACES = (
    "",
    ".linalg",
    ".jit",
    ".func",
    ".autograd",
    ".distribution",
    ".fft",
    ".signal",
    ".callbacks",
    ".nn",
    ".nn.functional",
    ".nn.initializer",
    ".nn.utils",
    ".static",
    ".static.nn",
    ".optimizer",
    ".optimizer.lr",
    ".incubate.optimizer",
    ".regularizer",
    ".io",
    ".metric",
    ".vision",
    ".vision.transforms",
    ".vision.models",
    ".vision.datasets",
    ".text",
    ".distributed",
    ".distributed.fleet",
    ".device",
    ".onnx",
    ".profiler",
    ".utils",
)

HEAD = """# Operators

`tools/release/list_operators.py > docs/operators.md` writes this page at each release.

## Python names

They follow [Paddle](paddle.md), and `help` shows each signature.
"""

REGISTRY = """## The registry

These are the ops that programs hold. C++ reaches any of them with `Call(name, inputs, attrs)`, and
Python with `utils.call_op`. A derived gradient is that of the composite's lowering.

| Op | Kind | Inputs | Attributes, with their defaults | Gradient |
|---|---|---|---|---|"""


def public_names(module: ModuleType) -> list[str]:
    names = getattr(module, "__all__", None) or [
        name
        for name, value in vars(module).items()
        if not name.startswith("_") and getattr(value, "__module__", "").startswith("oarlock")
    ]
    return sorted(
        (n for n in names if not isinstance(getattr(module, n), ModuleType)), key=str.lower
    )


def page() -> str:
    parts = [HEAD]
    for namespace in NAMESPACES:
        names = ", ".join(public_names(importlib.import_module(f"oarlock{namespace}")))
        parts.append(textwrap.fill(f"**`oarlock{namespace}`**: {names}", 100) + "\n")
    parts.append(REGISTRY)
    for name, cells in importlib.import_module("oarlock._core").operators().items():
        parts.append(f"| `{name}` | {' | '.join(cells)} |")
    return "\n".join(parts) + "\n"


def entries(text: str) -> set[str]:
    """What a page says, in pieces that an addition leaves whole: Python names, and other lines."""
    found = set()
    for paragraph in text.split("\n\n"):
        if match := re.fullmatch(r"(?s)\*\*`([\w.]+)`\*\*: (.*)", paragraph):
            found |= {f"{match[1]}.{name.strip()}" for name in match[2].split(",")}
        else:
            found |= set(paragraph.splitlines())
    return found


if __name__ == "__main__":
    sys.path.append(str(ROOT / "tools"))
    from measuring.common.environment import enter_venv

    enter_venv()
    print(page(), end="")
