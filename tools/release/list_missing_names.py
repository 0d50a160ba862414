#!/usr/bin/env python3
"""Prints the section of docs/paddle.md that lists the names of Paddle's which Oarlock lacks.

With --write, it replaces that section. With --record, under a Python that has Paddle, it prints
paddle_names.txt instead.
"""

import argparse
import importlib
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "docs/paddle.md"
RECORD = Path(__file__).with_name("paddle_names.txt")
NAMESPACES = (
    *("paddle", "nn", "nn.functional", "linalg", "optimizer", "static", "static.nn", "fft"),
    *("signal", "distribution", "autograd", "vision", "io", "metric"),
)
_HEADING = "## Missing names\n"


def _path(package: str, namespace: str) -> str:
    return package if namespace == "paddle" else f"{package}.{namespace}"


def record() -> str:
    """A paragraph for each namespace: its name, and then its `__all__` less the in-place forms."""
    paragraphs = []
    for namespace in NAMESPACES:
        public = importlib.import_module(_path("paddle", namespace)).__all__
        names = sorted({name for name in public if not name.endswith("_")})
        paragraphs.append(f"{namespace}\n{textwrap.fill(' '.join(names), 100)}\n")
    return "\n".join(paragraphs)


def paddles_names() -> dict[str, list[str]]:
    paragraphs = map(str.split, RECORD.read_text().split("\n\n"))
    return {namespace: names for namespace, *names in paragraphs}


def missing_names() -> dict[str, list[str]]:
    missing = {}
    for namespace, names in paddles_names().items():
        try:
            module = importlib.import_module(_path("oarlock", namespace))
        except ModuleNotFoundError:
            missing[namespace] = names
        else:
            missing[namespace] = [name for name in names if not hasattr(module, name)]
    return missing


def counts() -> tuple[int, int]:
    """How many names Oarlock has, and how many Paddle has."""
    total = sum(map(len, paddles_names().values()))
    return total - sum(map(len, missing_names().values())), total


def section() -> str:
    (present, total), names = counts(), paddles_names()
    lines = [
        _HEADING,
        f"Oarlock has {present} of the {total} names, or {present / total:.1%}, that Paddle 3.3 "
        "lists in the `__all__` of these namespaces.",
        "In-place forms are not counted. `tools/release/list_missing_names.py --write` writes this "
        "section.",
        "",
        "| Namespace | Present | Missing |",
        "|---|---|---|",
    ]
    for namespace, missing in missing_names().items():
        size, listed = len(names[namespace]), ", ".join(f"`{name}`" for name in missing)
        lines.append(f"| `{namespace}` | {size - len(missing)} of {size} | {listed or 'none'} |")
    return "\n".join(lines) + "\n"


def updated_page() -> str:
    before, rest = PAGE.read_text().split(_HEADING)
    return before + section() + rest[rest.index("\n## ") :]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="replace the section in the page")
    parser.add_argument("--record", action="store_true", help="print the installed Paddle's names")
    arguments = parser.parse_args()
    if arguments.record:
        print(record(), end="")
        return
    sys.path.append(str(ROOT / "tools"))
    from measuring.common.environment import enter_venv

    enter_venv()
    if arguments.write:
        PAGE.write_text(updated_page())
    else:
        print(section(), end="")


if __name__ == "__main__":
    main()
