"""Sets Matplotlib up for the examples' pictures."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from oarlock.examples._extras import require_extra

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STYLE = {
    "text.parse_math": False,  # Otherwise text between two dollar signs would be set as a formula.
    "svg.fonttype": "none",  # Text stays text, which the viewer can draw in any alphabet.
    "svg.hashsalt": "oarlock",  # Otherwise the file's ids would be random.
}


def require_matplotlib() -> None:
    require_extra("matplotlib.figure", "drawing")


@contextmanager
def drawing(path: Path, width: float, height: float) -> Iterator[Figure]:
    """Yields an empty figure of this size in inches, and then saves it as SVG.

    The user's matplotlibrc is ignored, so the same result always gives the same file.
    """
    require_matplotlib()
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(_STYLE, after_reset=True):
        figure = Figure((width, height), layout="constrained")
        yield figure
        figure.savefig(path, format="svg", metadata={"Date": None})
