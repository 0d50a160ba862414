"""Curves for TensorBoard, written by tensorboardX."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from oarlock._formats.files import Path
from oarlock._graph.errors import count
from oarlock.callbacks._callback import Callback, Logs
from oarlock.distributed._ranks import get_rank


class TensorBoard(Callback):
    """Writes "train/<name>" and the rate every `log_freq` steps, and "eval/<name>" per evaluation.

    All curves count training steps. A resumed fit continues them from its checkpoint.
    """

    _settings = ("log_dir", "log_freq", "_writer", "_is_fitting")

    def __init__(self, log_dir: Path = "./log", log_freq: int = 10) -> None:
        super().__init__()
        try:
            from tensorboardX import SummaryWriter
        except ImportError as error:
            kind = type(self).__name__
            raise ImportError(f"{kind} needs tensorboardX: pip install tensorboardX") from error
        self.log_dir, self.log_freq = log_dir, count(type(self).__name__, "log_freq", log_freq)
        self.train_step, self._is_fitting = 0, False
        self._open = SummaryWriter
        self._writer: Any = None

    def _write(self, mode: str, values: dict[str, Any]) -> None:
        if get_rank() != 0:
            return
        if self._writer is None:
            # This hides what a killed fit wrote after its last checkpoint.
            resumed_at = self.train_step if self._is_fitting else None
            self._writer = self._open(
                os.fspath(self.log_dir), purge_step=resumed_at, filename_suffix=f".{os.getpid()}"
            )
        for name, value in values.items():
            numbers = np.ravel(value)
            for index, each in enumerate(numbers if numbers.dtype.kind in "biuf" else ()):
                tag = f"{mode}/{name}_{index}" if len(numbers) > 1 else f"{mode}/{name}"
                self._writer.add_scalar(tag, float(each), self.train_step)

    def _results(self, logs: Logs) -> dict[str, Any]:
        return {name: logs[name] for name in self.params["metrics"] if name in (logs or {})}

    def _close(self) -> None:
        if self._writer is not None:
            self._writer.close()
        self._writer, self._is_fitting = None, False

    def on_train_begin(self, logs: Logs = None) -> None:
        self.train_step, self._is_fitting = 0, True

    def on_train_batch_end(self, step: int, logs: Logs = None) -> None:
        self.train_step += 1
        if self.train_step % self.log_freq == 0:
            rate = self.model._optimizer.get_lr()
            self._write("train", self._results(logs) | {"learning_rate": rate})

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if self._writer is not None:
            self._writer.flush()

    def on_eval_end(self, logs: Logs = None) -> None:
        self._write("eval", self._results(logs))
        if not self._is_fitting:
            self._close()

    def on_train_end(self, logs: Logs = None) -> None:
        self._close()


class VisualDL(TensorBoard):
    """For Paddle's scripts. It writes every step, in TensorBoard's format."""

    def __init__(self, log_dir: Path) -> None:
        super().__init__(log_dir, log_freq=1)
