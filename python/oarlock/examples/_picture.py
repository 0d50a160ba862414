"""Pictures of results, as SVG files."""

from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

BLACK, GREY, BLUE, RED = "#222", "#999", "#1763b8", "#d42a20"


class Picture:
    """A white page. Positions are in pixels, from its top left corner."""

    def __init__(self, width: int, height: int) -> None:
        self._parts = [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            'font-family="sans-serif" font-size="13" text-anchor="middle">',
            f'<rect width="{width}" height="{height}" fill="white"/>',
        ]

    def text(self, x: float, y: float, words: str, colour: str = BLACK) -> None:
        """Centred on the position."""
        self._parts.append(f'<text x="{x:g}" y="{y + 4:g}" fill="{colour}">{escape(words)}</text>')

    def line(self, xs: NDArray[Any], ys: NDArray[Any], colour: str = BLACK) -> None:
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
        self._parts.append(
            f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="1.5"/>'
        )

    def dots(self, xs: NDArray[Any], ys: NDArray[Any], colour: str = BLACK) -> None:
        for x, y in zip(xs, ys, strict=True):
            self._parts.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="1.5" fill="{colour}"/>')

    def image(self, x: int, y: int, values: NDArray[Any], cell: int) -> None:
        """A matrix as squares of `cell` pixels, from white for 0 to black for 1."""
        self._parts.append(
            f'<g transform="translate({x} {y}) scale({cell})" shape-rendering="crispEdges">'
        )
        for (row, column), value in np.ndenumerate(values):
            if (shade := round(255 * (1 - float(value)))) < 255:
                self._parts.append(
                    f'<path d="M{column} {row}h1v1h-1z" fill="#{f"{shade:02x}" * 3}"/>'
                )
        self._parts.append("</g>")

    def save(self, path: Path) -> None:
        path.write_text("\n".join([*self._parts, "</svg>\n"]), "utf-8")
