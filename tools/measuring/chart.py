"""The README's chart of training speed, drawn from the recorded measurements."""

from pathlib import Path
from xml.etree import ElementTree

from measuring.common.environment import ROOT
from measuring.common.records import Record
from measuring.common.table import number

FILE = ROOT / "docs/ratios.svg"

_TITLE = "A training step: times as fast as the fastest of PyTorch, JAX and Paddle"
_LABELS = {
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
_FASTER, _SLOWER, _INK = "#2b6cb0", "#c05621", "#24292f"


def speedups(recorded: dict[str, Record]) -> dict[str, float]:
    """The speed-up over the fastest peer, by the label of its bar, from the largest down."""
    ratios = recorded["training"].table.figures("vs fastest")
    over_paddle = recorded["training-paddle"].table.figures("vs Paddle")
    bars = {_LABELS.get(name, name): min(x, over_paddle.get(name, x)) for name, x in ratios.items()}
    return dict(sorted(bars.items(), key=lambda bar: -bar[1]))


def _description(bars: dict[str, float]) -> str:
    return "; ".join(f"{label}: {number(ratio)}x" for label, ratio in bars.items())


def shows(file: Path, bars: dict[str, float]) -> bool:
    """Whether the chart was drawn from these figures.

    It reads the file's description, since the drawing differs between versions of Matplotlib.
    """
    if not file.exists():
        return False
    return ElementTree.parse(file).findtext(".//{*}description") == _description(bars)


def draw(file: Path, bars: dict[str, float]) -> None:
    """Writes an SVG of bars from zero, with a line at the peer's speed."""
    try:
        import matplotlib.style
        from matplotlib.figure import Figure
    except ImportError:
        raise ValueError("the chart needs Matplotlib; run tools/setup --dev") from None

    # Text stays text, and the same figures give the same file.
    settings = {"svg.fonttype": "none", "svg.hashsalt": "oarlock", "text.color": _INK}
    with matplotlib.style.context(["default", settings]):
        figure = Figure(figsize=(7, 0.9 + 0.27 * len(bars)), layout="constrained")
        figure.suptitle(_TITLE, fontsize=10, fontweight="bold")
        axes = figure.subplots()
        colours = [_FASTER if ratio >= 1 else _SLOWER for ratio in bars.values()]
        drawn = axes.barh(list(bars), list(bars.values()), color=colours)
        axes.bar_label(drawn, [f"{number(ratio)}x" for ratio in bars.values()], padding=4)
        axes.axvline(1, color=_INK, linestyle="--", linewidth=1)
        axes.set_xticks([1], ["as fast as that peer"])
        axes.margins(x=0.1, y=0.02)
        axes.invert_yaxis()
        axes.tick_params(length=0, labelcolor=_INK)
        axes.set_frame_on(False)
        metadata = {
            "Title": _TITLE,
            "Description": _description(bars),
            "Date": None,
            "Creator": None,
        }
        # It has a white background of its own, so that it can be read on a dark page.
        figure.savefig(file, format="svg", facecolor="white", metadata=metadata)
