#!/usr/bin/env python3
"""Draws docs/ratios.svg from the "vs fastest" column of the first table in docs/performance.md."""

import argparse
import math
import re
from html import escape

from workloads.environment import ROOT

PAGE, CHART = ROOT / "docs/performance.md", ROOT / "docs/ratios.svg"

TITLE = "A training step: times as fast as the fastest of PyTorch, JAX and Paddle"
MEANINGS = {
    "mlp": "MLP",
    "lstm": "word LSTM",
    "cell": "layer-normalised LSTM",
    "tinyrnn": "tanh RNN of 1,000 steps",
    "bigru": "bidirectional GRU",
    "decoder": "attention decoder",
    "simulator": "simulator of 8 scalars",
    "cnn": "small CNN",
    "gpt": "small GPT",
    "resnet18": "ResNet-18",
}

WIDTH, LEFT, LONGEST, TOP, ROW = 640, 190, 385, 46, 24  # Pixels.
FASTER, SLOWER, INK = "#2b6cb0", "#c05621", "#24292f"


def ratios(page: str) -> dict[str, float]:
    """By workload."""
    table = re.search(r"(?m)(^\|.*\n)+", page)
    lines = table[0].splitlines() if table else [""]
    header, *rows = [[cell.strip(" `*\\") for cell in line.split("|")[1:-1]] for line in lines]
    if "vs fastest" not in header:
        raise ValueError('the first table has no column "vs fastest"')
    column = header.index("vs fastest")
    return {row[0]: float(row[column].rstrip("x").replace(",", "")) for row in rows[1:]}


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(words)}</text>'


def chart(measured: dict[str, float]) -> str:
    """Bars from zero, with a line where the peer is. It has its own ground, for dark pages."""
    unit = LONGEST / math.ceil(max(measured.values()))
    level, bottom = LEFT + unit, TOP + ROW * len(measured)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 30}" '
        f'font-family="sans-serif" font-size="13" fill="{INK}">',
        f"<title>{TITLE}</title>",
        '<rect width="100%" height="100%" rx="6" fill="white"/>',
        _text(16, 27, TITLE, ' font-weight="bold"'),
    ]
    for row, name in enumerate(sorted(measured, key=lambda name: -measured[name])):
        ratio, y = measured[name], TOP + ROW * row
        parts += [
            _text(LEFT - 8, y + 14, MEANINGS.get(name, name), ' text-anchor="end"'),
            f'<rect x="{LEFT}" y="{y}" width="{ratio * unit:.1f}" height="18" '
            f'fill="{FASTER if ratio >= 1 else SLOWER}"/>',
            _text(LEFT + max(ratio, 1) * unit + 6, y + 14, f"{ratio:g}x"),
        ]
    parts += [
        f'<path d="M{level:.1f} {TOP - 5}V{bottom + 2}" stroke="{INK}" stroke-dasharray="3 2"/>',
        _text(level, bottom + 17, "as fast as that peer", ' text-anchor="middle"'),
        "</svg>",
    ]
    return "\n".join(parts) + "\n"


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    CHART.write_text(chart(ratios(PAGE.read_text())))
