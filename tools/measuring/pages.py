"""Writes the tables of the docs, and the chart docs/ratios.svg, from docs/measurements.json.

A page asks for a recorded table with two comments, and all between them is replaced:

  <!-- measured: NAME -->
  <!-- end -->

After the name may come "; transposed", and "; columns: A, B" to show only those beside the first.
"""

import argparse
import re
import sys
import textwrap
from pathlib import Path

from measuring import chart
from measuring.common import records
from measuring.common.environment import ROOT, note
from measuring.common.records import Record

_OPENING = "<!-- measured:"
_BLOCK = re.compile(rf"(?ms)^{_OPENING} ([^\n]*) -->\n(?:(?!{_OPENING}).)*?^<!-- end -->$")
_LINE_LENGTH = 120


def _block(request: str, recorded: dict[str, Record]) -> str:
    name, *options = request.split("; ")
    if name not in recorded:
        raise ValueError(f"there is no record '{name}'; there are {', '.join(recorded)}")
    record = recorded[name]
    table = record.table
    for option in options:
        if option.startswith("columns: "):
            table = table.select(option.removeprefix("columns: ").split(", "))
        elif option != "transposed":
            raise ValueError(f"'{option}' is no option of a table")
    caption = textwrap.fill(
        f"From `{record.command}`, on {record.machine}. {table.notes}",
        _LINE_LENGTH,
        break_long_words=False,
        break_on_hyphens=False,
    )
    markdown = table.markdown(transposed="transposed" in options)
    return f"{_OPENING} {request} -->\n\n{markdown}\n\n{caption}\n\n<!-- end -->"


def render(page: str, recorded: dict[str, Record]) -> str:
    """Gives the text of a page with each of its tables written anew."""
    rendered, count = _BLOCK.subn(lambda found: _block(found[1], recorded), page)
    if count != len(re.findall(f"(?m)^{_OPENING}", page)):
        raise ValueError(f"a '{_OPENING} NAME -->' has no '<!-- end -->'")
    return rendered


def _changed_pages(recorded: dict[str, Record]) -> dict[Path, str]:
    changed = {}
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]):
        text = page.read_text()
        try:
            rendered = render(text, recorded)
        except ValueError as error:
            raise ValueError(f"{page.relative_to(ROOT)}: {error}") from None
        if rendered != text:
            changed[page] = rendered
    return changed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--check", action="store_true", help="write nothing, and fail if a file is out of date"
    )


def run(args: argparse.Namespace) -> None:
    recorded = records.load()
    changed, speedups = _changed_pages(recorded), chart.speedups(recorded)
    if args.check:
        stale = [*changed, *([] if chart.shows(chart.FILE, speedups) else [chart.FILE])]
        if stale:
            names = ", ".join(str(file.relative_to(ROOT)) for file in stale)
            sys.exit(f"Out of date: {names}. Run: tools/measure pages")
        return
    chart.draw(chart.FILE, speedups)
    for page, text in changed.items():
        page.write_text(text)
    note(f"Wrote {', '.join(str(file.relative_to(ROOT)) for file in [*changed, chart.FILE])}.")
