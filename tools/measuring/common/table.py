"""Tables of measurements, which hold numbers until they are printed as Markdown."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

Cell: TypeAlias = str | float | None  # None is a figure that was not measured.


def number(value: float) -> str:
    """Gives three significant digits, or the whole number if that has more."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


@dataclass(frozen=True)
class Column:
    title: str
    unit: str = ""  # It follows each number, as in " ms" or "x".
    spec: str = ""  # A format specification such as ".2f". The default is that of `number`.

    def text(self, cell: Cell) -> str:
        if cell is None:
            return "-"
        if isinstance(cell, str):
            return cell
        return (format(cell, self.spec) if self.spec else number(cell)) + self.unit


def columns(*titles: str, unit: str = "", spec: str = "") -> list[Column]:
    return [Column(title, unit, spec) for title in titles]


@dataclass(frozen=True)
class Table:
    """The first column names the rows."""

    name: str  # What it is recorded as, and what a page asks for.
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    notes: str = ""  # Sentences about this one measurement, such as the peers' versions.

    def _position(self, title: str) -> int:
        titles = [column.title for column in self.columns]
        if title not in titles:
            raise ValueError(f"the table '{self.name}' has no column '{title}'; it has {titles}")
        return titles.index(title)

    def figures(self, title: str) -> dict[str, float]:
        """The numbers of one column, by the name of their row."""
        position = self._position(title)
        cells = {str(row[0]): row[position] for row in self.rows}
        return {name: cell for name, cell in cells.items() if isinstance(cell, int | float)}

    def select(self, titles: Sequence[str]) -> "Table":
        """Keeps the first column and those that are named."""
        kept = [0, *map(self._position, titles)]
        rows = [[row[position] for position in kept] for row in self.rows]
        return replace(self, columns=[self.columns[position] for position in kept], rows=rows)

    def markdown(self, transposed: bool = False) -> str:
        """Columns of text are aligned to the left, and those with numbers to the right."""
        lines = [[column.title for column in self.columns]]
        for row in self.rows:
            lines.append([each.text(cell) for each, cell in zip(self.columns, row, strict=True)])
        is_text = [all(isinstance(row[i], str) for row in self.rows) for i in range(len(lines[0]))]
        if transposed:
            lines = [list(line) for line in zip(*lines, strict=True)]
            is_text = [True] + [False] * len(self.rows)
        padded = []
        for (title, *cells), left in zip(zip(*lines, strict=True), is_text, strict=True):
            width = max(2, *map(len, [title, *cells]))
            pad = str.ljust if left else str.rjust
            rule = "-" * (width - 1) + ("-" if left else ":")
            padded.append([pad(text, width) for text in (title, rule, *cells)])
        return "\n".join(f"| {' | '.join(line)} |" for line in zip(*padded, strict=True))
