"""What `oarlock inspect` prints and draws."""

import shutil
import subprocess
import textwrap
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from oarlock import _core


class Port(NamedTuple):
    name: str
    type: str
    value: str  # Its name in the inputs and outputs of the steps.


class Step(NamedTuple):
    type: str
    inputs: list[str]
    outputs: list[str]
    supported: bool
    nested: bool


class Outline(NamedTuple):
    """A model as its own format describes it, before it is translated to Oarlock's ops."""

    format: str
    inputs: list[Port]
    outputs: list[Port]
    steps: list[Step]


class Loaded(NamedTuple):
    """The op counts and weight sizes of a model after its translation to Oarlock's ops."""

    ops: dict[str, int]
    tensors: int
    numbers: int
    size: int


def read(path: Path) -> tuple[Outline, Loaded | str]:
    """Returns the outline, with the loaded model's sizes or the reason why it does not load."""
    (kind, inputs, outputs, steps), outcome = _core.inspect(path)
    ports = [[Port(*port) for port in some] for some in (inputs, outputs)]
    outline = Outline(kind, ports[0], ports[1], [Step(*step) for step in steps])
    return outline, outcome if isinstance(outcome, str) else Loaded(*outcome)


def printable(text: str) -> str:
    """Escapes control characters, so that a name in a file cannot send commands to the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def _format_counts(counts: Mapping[str, int]) -> list[str]:
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    # A no-break space keeps each name on the same line as its count.
    text = ", ".join(f"{printable(name)}\N{NO-BREAK SPACE}{count}" for name, count in ranked)
    return [line.replace("\N{NO-BREAK SPACE}", " ") for line in textwrap.wrap(text, 84)]


def describe(outline: Outline, loaded: Loaded | str) -> str:
    ops = Counter(step.type for step in outline.steps)
    rows = {
        "format": [outline.format],
        "inputs": [f"{port.name}: {port.type}" for port in outline.inputs],
        "outputs": [f"{port.name}: {port.type}" for port in outline.outputs],
        "ops": [f"{ops.total():,} in all", *_format_counts(ops)],
        "unsupported": _format_counts(
            Counter(step.type for step in outline.steps if not step.supported)
        ),
    }
    if isinstance(loaded, str):
        rows["error"] = loaded.splitlines()
    else:
        rows["weights"] = [
            f"{loaded.tensors:,} tensors, {loaded.numbers:,} numbers, {loaded.size:,} bytes"
        ]
        if loaded.ops != ops:
            rows["loaded as"] = _format_counts(loaded.ops)
    lines = [
        f"{'' if index else title:<13}{printable(line)}"
        for title, some in rows.items()
        for index, line in enumerate(some)
    ]
    return "\n".join(lines)


def _label(*lines: str) -> str:
    # Graphviz also reads HTML's entities in a string.
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    escaped = (printable(line).translate(escapes) for line in lines)
    return 'label="' + "\\n".join(escaped) + '"'


def to_dot(outline: Outline) -> str:
    """The outermost graph, without weights and constants. Ops that Oarlock lacks are red."""
    lines = ["digraph {", "  node [shape=box, style=rounded, fontname=Helvetica];"]
    producers: dict[str, int] = {}

    def add(attributes: str, inputs: list[str], outputs: list[str]) -> None:
        node = len(lines)
        lines.append(f"  {node} [{attributes}];")
        sources = sorted({producers[name] for name in inputs if name in producers})
        lines.extend(f"  {source} -> {node};" for source in sources)
        producers.update({name: node for name in outputs if name})

    for port in outline.inputs:
        add(f"{_label(port.name, port.type)}, style=filled", [], [port.value])
    for step in outline.steps:
        if not step.nested and (step.inputs or not step.supported):
            red = "" if step.supported else ", color=red, fontcolor=red"
            add(_label(step.type) + red, step.inputs, step.outputs)
    for port in outline.outputs:
        add(f"{_label(port.name, port.type)}, style=filled", [port.value], [])
    return "\n".join([*lines, "}\n"])


def draw(outline: Outline, path: Path) -> None:
    picture = to_dot(outline).encode()
    if path.suffix in (".svg", ".png", ".pdf"):
        if shutil.which("dot") is None:
            raise OSError(f"a {path.suffix} needs Graphviz; install it, or ask for a .dot file")
        done = subprocess.run(["dot", f"-T{path.suffix[1:]}"], input=picture, capture_output=True)
        if done.returncode != 0:
            raise OSError(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
        picture = done.stdout
    elif path.suffix != ".dot":
        raise ValueError(f"the picture must end in .dot, .svg, .png or .pdf, and {path} does not")
    _core.replace_file(path, picture)
