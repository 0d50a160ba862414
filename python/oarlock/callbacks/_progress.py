"""The progress bar and the lines of a log."""

from __future__ import annotations

import sys
import time
from numbers import Real
from typing import Any

import numpy as np

from oarlock._graph.errors import count
from oarlock.callbacks._callback import Callback, Logs
from oarlock.distributed._ranks import get_rank


def _text(value: Any) -> str:
    if isinstance(value, list | tuple | np.ndarray):
        return " ".join(map(_text, np.ravel(value)))
    if not isinstance(value, Real):
        return str(value)
    return format(value, ".4e" if 0 < abs(float(value)) < 1e-3 else ".4f")


class _Meter:
    """Shows one pass over the data."""

    def __init__(self, title: str, steps: int | None, names: list[str], verbose: int) -> None:
        self._title, self._steps, self._names, self._verbose = title, steps, names, verbose
        self._done = self._timed = self._samples = 0
        self._printed_at: int | None = None
        self._start, self._bar = time.perf_counter(), None
        if verbose == 1 and sys.stdout.isatty():
            from tqdm import tqdm  # It is slow to import.

            self._bar = tqdm(desc=title, total=steps, file=sys.stdout, leave=False, unit="step")

    def _values(self, logs: Logs) -> list[str]:
        return [f"{name}: {_text(logs[name])}" for name in self._names if name in logs]

    def _print(self, logs: Logs) -> None:
        self._printed_at = self._done
        seconds = time.perf_counter() - self._start
        total = "" if self._steps is None else f"/{self._steps}"
        parts = [self._title, f"step {self._done}{total}", *self._values(logs)]
        if self._timed:
            parts.append(f"{1e3 * seconds / self._timed:.1f} ms/step")
        if self._verbose > 2:
            parts.append(f"{self._samples / seconds:.0f} samples/s")
        print(" - ".join(parts), flush=True)

    def advance(self, step: int, logs: Logs, log_freq: int) -> None:
        self._done = step + 1
        self._timed += 1
        self._samples += logs.get("batch_size", 1)
        if self._bar is not None:
            if self._bar.update(self._done - self._bar.n):  # Only when it has been drawn.
                self._bar.set_postfix_str(", ".join(self._values(logs)))
        elif self._verbose > 1 and self._done % log_freq == 0 and self._done != self._steps:
            self._print(logs)

    def close(self, logs: Logs) -> None:
        if self._bar is not None:
            self._bar.close()
        self._done = logs.get("step", self._done - 1) + 1
        if self._printed_at != self._done:
            self._print(logs)


class ProgBarLogger(Callback):
    """Prints the loss of the latest batch, and the metrics of the pass so far.

    With `verbose` 1 it prints a line for each pass, and on a terminal it shows a bar until then.
    With 2 it prints a line every `log_freq` steps, 3 adds the samples a second, and 0 is silent.
    """

    _settings = ("log_freq", "verbose", "_meters")

    def __init__(self, log_freq: int = 1, verbose: int = 2) -> None:
        super().__init__()
        self.log_freq = count("ProgBarLogger", "log_freq", log_freq)
        self.verbose = count("ProgBarLogger", "verbose", verbose, least=0)
        self._meters: dict[str, _Meter] = {}

    def _begin(self, mode: str, title: str, about: dict[str, Any]) -> None:
        if self.verbose and get_rank() == 0:
            names = about.get("metrics", [])
            self._meters[mode] = _Meter(title, about.get("steps"), names, self.verbose)

    def _advance(self, mode: str, step: int, logs: Logs) -> None:
        if mode in self._meters:
            self._meters[mode].advance(step, logs or {}, self.log_freq)

    def _end(self, mode: str, logs: Logs) -> None:
        if mode in self._meters:
            self._meters.pop(mode).close(logs or {})

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._begin("train", f"Epoch {epoch + 1}/{self.params['epochs']}", self.params)

    def on_train_batch_end(self, step: int, logs: Logs = None) -> None:
        self._advance("train", step, logs)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self._end("train", logs)

    def on_eval_begin(self, logs: Logs = None) -> None:
        self._begin("eval", "Eval", logs or {})

    def on_eval_batch_end(self, step: int, logs: Logs = None) -> None:
        self._advance("eval", step, logs)

    def on_eval_end(self, logs: Logs = None) -> None:
        self._end("eval", logs)

    def on_predict_begin(self, logs: Logs = None) -> None:
        self._begin("predict", "Predict", logs or {})

    def on_predict_batch_end(self, step: int, logs: Logs = None) -> None:
        self._advance("predict", step, logs)

    def on_predict_end(self, logs: Logs = None) -> None:
        self._end("predict", logs)
