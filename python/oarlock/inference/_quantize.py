"""Quantises a saved model, and measures what that changes."""

from __future__ import annotations

import dataclasses
import math
import os
import pathlib
import time
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from oarlock import _core
from oarlock._formats.files import Path
from oarlock._graph.dtypes import Array
from oarlock.inference._config import Config
from oarlock.inference._predictor import Predictor

_BITS = {"int8": 8, "int4": 4}
# The inputs are timed again until this many seconds have passed.
_TIMING_SECONDS = 0.1


@dataclasses.dataclass(frozen=True)
class QuantizationReport:
    """What `quantize` did. Without inputs, the times are None and there are no errors."""

    quantized_layers: int
    sensitive_layers: int  # They stayed in float, since the inputs showed a large error.
    source_bytes: int
    target_bytes: int
    source_ms: float | None  # The mean time of a run, on one thread.
    target_ms: float | None
    # For each output. Of floats, it is the norm of the change over the norm of the source's result,
    # and otherwise the share of elements that changed. It is NaN if a shape changed.
    errors: dict[str, float]

    def __str__(self) -> str:
        layers = f"{self.quantized_layers} quantised"
        if self.sensitive_layers:
            layers += f", and {self.sensitive_layers} left in float for their error"
        share = self.target_bytes / self.source_bytes
        rows = [
            ("layers", layers),
            ("size", f"{self.source_bytes:,} to {self.target_bytes:,} bytes ({share:.0%})"),
        ]
        if self.source_ms is None or self.target_ms is None:
            rows.append(("speed, error", "not measured, since no inputs were given"))
        else:
            times = f"{self.source_ms:.3g} to {self.target_ms:.3g} ms a run on one thread"
            rows.append(("speed", f"{times} ({self.source_ms / self.target_ms:.2f}x)"))
        for index, (name, error) in enumerate(self.errors.items()):
            text = "its shape changed" if math.isnan(error) else f"{error:.2%}"
            rows.append(("" if index else "error", f"{name}: {text}"))
        return "\n".join(f"{title:<14}{text}" for title, text in rows)


def _by_name(predictor: Predictor, feed: object) -> dict[str, Array]:
    names = predictor.get_input_names()
    if isinstance(feed, list | tuple):
        if len(feed) != len(names):
            raise ValueError(f"quantize: a feed has {len(feed)} arrays, but the inputs are {names}")
        feed = dict(zip(names, feed, strict=True))
    if not isinstance(feed, Mapping):
        raise TypeError(
            "quantize: inputs must yield feeds, each a dict or a list of arrays, not "
            + type(feed).__name__
        )
    # A generator may fill the same array again for its next feed.
    return {name: np.array(array) for name, array in feed.items()}


def _change(before: Array, after: Array) -> tuple[float, float]:
    """The terms that one run adds above and below the fraction line of an output's error."""
    if before.shape != after.shape:
        return math.nan, math.nan
    if before.dtype.kind in "biu":
        return float(np.count_nonzero(before != after)), before.size
    old, new = before.astype("float64"), after.astype("float64")
    # Masks put infinities in some outputs. Those count only where they changed.
    changed = (old != new) & ~(np.isnan(old) & np.isnan(new))
    difference = np.nan_to_num(np.square(new[changed] - old[changed]), nan=np.inf, posinf=np.inf)
    return float(difference.sum()), float(np.square(old[np.isfinite(old)]).sum())


def _errors(
    source: Predictor, target: Predictor, feeds: list[dict[str, Array]]
) -> dict[str, float]:
    outputs = source.get_outputs()
    sums = np.zeros((len(outputs), 2))
    for feed in feeds:
        sums += list(map(_change, source.run(feed), target.run(feed)))
    errors = {}
    for output, (changed, whole) in zip(outputs, sums.tolist(), strict=True):
        share = changed / whole if whole else math.inf if changed else 0.0
        errors[output.name] = math.sqrt(share) if "float" in output.dtype else share
    return errors


def _milliseconds(predictor: Predictor, feeds: list[dict[str, Array]]) -> float:
    """The mean for a feed, in the fastest pass over all of them."""
    passes: list[float] = []
    while sum(passes) < _TIMING_SECONDS:
        start = time.perf_counter()
        for feed in feeds:
            predictor.run(feed)
        passes.append(time.perf_counter() - start)
    return 1e3 * min(passes) / len(feeds)


def quantize(
    model_path: Path,
    target_path: Path,
    dtype: str = "int8",
    inputs: Iterable[Mapping[str, Array] | Sequence[Array]] | None = None,
) -> QuantizationReport:
    """Writes a copy of a saved inference model, with weights of "int8" or "int4".

    `model_path` is a file, a prefix or a folder, in any format that loads. `target_path` ends in
    .oarmodel or .onnx, and may not be a file of the source. `inputs` yields typical feeds, each as
    `Predictor.run` takes it. They calibrate the result, and the report's speed and error are
    measured on them.
    """
    if dtype not in _BITS:
        raise ValueError(f"quantize: dtype must be 'int8' or 'int4', not {dtype!r}")
    target = pathlib.Path(target_path)
    if target.suffix not in (".oarmodel", ".onnx"):
        raise ValueError(f"the target must end in .oarmodel or .onnx, and {target} does not")
    if inputs is None:
        size, quantized, sensitive = _core.quantize_model(model_path, target, _BITS[dtype], [])
        return QuantizationReport(
            quantized, sensitive, size, os.path.getsize(target), None, None, {}
        )

    before = Predictor(Config(model_path))
    feeds = [_by_name(before, feed) for feed in inputs]
    if not feeds:
        raise ValueError("quantize: inputs holds no feed; pass None to do without")
    for feed in feeds:
        before.run(feed)  # A bad feed is refused before anything is written.
    size, quantized, sensitive = _core.quantize_model(model_path, target, _BITS[dtype], feeds)
    after = Predictor(Config(target))
    errors = _errors(before, after, feeds)
    times = _milliseconds(before, feeds), _milliseconds(after, feeds)
    return QuantizationReport(quantized, sensitive, size, os.path.getsize(target), *times, errors)
