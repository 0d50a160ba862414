"""The recorded measurements, from which `tools/measure pages` writes the tables of the docs."""

import argparse
import json
import os
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from measuring.common.environment import ROOT
from measuring.common.table import Column, Table

FILE = ROOT / "docs/measurements.json"

# The environment variables that change the speed of Oarlock or of a peer.
_SETTINGS = re.compile(
    r"FLAGS_\w+|(OMP|MKL)_NUM_THREADS|ATEN_CPU_CAPABILITY|MKL_ENABLE_INSTRUCTIONS|ONEDNN_MAX_CPU_ISA|XLA_FLAGS"
)


@dataclass(frozen=True)
class Record:
    table: Table
    machine: str
    command: str


def load() -> dict[str, Record]:
    """Reads the records, by name."""
    records = {}
    for name, entry in json.loads(FILE.read_text()).items():
        columns = [Column(**column) for column in entry["columns"]]
        table = Table(name, columns, entry["rows"], entry["notes"])
        records[name] = Record(table, entry["machine"], entry["command"])
    return records


def _to_json(record: Record) -> str:
    """Each column and each row has a line, so that a diff shows which figures have changed."""
    table = record.table
    columns = [{key: text for key, text in asdict(each).items() if text} for each in table.columns]
    texts = {"machine": record.machine, "command": record.command, "notes": table.notes}
    fields = [f'    "{key}": {json.dumps(text)}' for key, text in texts.items()]
    for key, entries in (("columns", columns), ("rows", table.rows)):
        lines = ",\n".join(f"      {json.dumps(entry)}" for entry in entries)
        fields.append(f'    "{key}": [\n{lines}\n    ]')
    return f"  {json.dumps(table.name)}: {{\n" + ",\n".join(fields) + "\n  }"


def add(tables: Iterable[Table], machine: str, command: str, variant: str | None) -> list[str]:
    """Records the tables, each in place of any that has its name, and returns their names."""
    records, names = load(), []
    for table in tables:
        name = f"{table.name}-{variant}" if variant else table.name
        rows = [
            [float(f"{cell:.6g}") if isinstance(cell, float) else cell for cell in row]
            for row in table.rows
        ]
        records[name] = Record(replace(table, name=name, rows=rows), machine, command)
        names.append(name)
    FILE.write_text("{\n" + ",\n".join(map(_to_json, records.values())) + "\n}\n")
    return names


def command_line(words: Sequence[str], data: Path | None) -> str:
    """The command that repeats this measurement, with the settings that it ran under.

    It has no path of this machine: the data folder is written as DATA, and interpreters are left
    out, as are the options that only record.
    """
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    add_arguments(parser)
    for option in ("--peers-python", "--paddle2-python"):
        parser.add_argument(option)
    _, rest = parser.parse_known_args(words)
    rest = [part for word in rest for part in re.split("(?<=^--data)=", word)]
    rest = ["DATA" if Path(word) == data else word for word in rest]
    settings = [f"{k}={shlex.quote(v)}" for k, v in os.environ.items() if _SETTINGS.fullmatch(k)]
    nice = ["nice", "-n", str(os.nice(0))] if os.nice(0) else []
    return " ".join([*sorted(settings), *nice, "tools/measure", shlex.join(rest)])


def _variant(text: str) -> str:
    if not re.fullmatch(r"[\w-]+", text):
        raise argparse.ArgumentTypeError(f"it must be one word, not '{text}'")
    return text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("recording").add_argument
    add(
        "--record",
        action="store_true",
        help=f"keep each table in docs/{FILE.name}, in place of the one that has its name",
    )
    add(
        "--variant",
        type=_variant,
        metavar="WORD",
        help="as --record, with -WORD after each name, as in training-paddle",
    )
