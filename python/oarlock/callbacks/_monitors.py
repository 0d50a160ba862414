"""The callbacks that act when an evaluation's result stops improving."""

from __future__ import annotations

import math
import os
import warnings

import numpy as np

from oarlock._formats.files import Path
from oarlock._graph.errors import count, fail, number, one_of
from oarlock.callbacks._callback import Callback, Logs
from oarlock.distributed._ranks import print_once
from oarlock.optimizer.lr import LRScheduler

_SHARED_SETTINGS = ("monitor", "mode", "patience", "verbose", "min_delta", "_sign")


class _Monitor(Callback):
    def __init__(
        self, monitor: str, mode: str, patience: int, verbose: int, min_delta: float
    ) -> None:
        super().__init__()
        owner = type(self).__name__
        self.monitor, self.mode = monitor, one_of(owner, "mode", mode, "auto", "min", "max")
        self.patience, self.verbose = count(owner, "patience", patience, least=0), verbose
        self.min_delta = abs(number(owner, "min_delta", min_delta))
        self._sign = 1 if mode == "max" or (mode == "auto" and "acc" in monitor) else -1

    def _current(self, logs: Logs) -> float | None:
        """The monitored value. Of several losses it is the first."""
        if self.monitor not in (logs or {}):
            warnings.warn(
                f"{type(self).__name__} monitors {self.monitor!r}, but the evaluation gives only "
                f"{list(logs or {})}",
                stacklevel=2,
            )
            return None
        return float(np.ravel(logs[self.monitor])[0])

    def _beats(self, current: float, best: float) -> bool:
        return self._sign * current - self.min_delta > self._sign * best

    def _say(self, text: str) -> None:
        if self.verbose > 0:
            print_once(text)


class EarlyStopping(_Monitor):
    """Ends a fit once `patience` evaluations in a row have brought no better value of `monitor`.

    With the mode "auto", higher is better if the name has "acc" in it. If the fit has a `save_dir`,
    the best model is saved there as "best_model".
    """

    _settings = (*_SHARED_SETTINGS, "baseline", "save_best_model", "save_dir")

    def __init__(
        self,
        monitor: str = "loss",
        mode: str = "auto",
        patience: int = 0,
        verbose: int = 1,
        min_delta: float = 0,
        baseline: float | None = None,
        save_best_model: bool = True,
    ) -> None:
        super().__init__(monitor, mode, patience, verbose, min_delta)
        self.baseline, self.save_best_model = baseline, save_best_model
        self.save_dir: Path | None = None
        self._reset()

    def _reset(self) -> None:
        self.wait_epoch = self.stopped_epoch = 0
        self.best_value = -self._sign * math.inf if self.baseline is None else self.baseline

    def on_train_begin(self, logs: Logs = None) -> None:
        self._reset()

    def on_eval_end(self, logs: Logs = None) -> None:
        if (current := self._current(logs)) is None:
            return
        self.stopped_epoch += 1
        self.wait_epoch += 1
        if self._beats(current, self.best_value):
            self.best_value, self.wait_epoch = current, 0
            if self.save_best_model and self.save_dir is not None:
                self.model.save(os.path.join(self.save_dir, "best_model"))
        if self.wait_epoch >= self.patience:
            self.model.stop_training = True
            self._say(
                f"Stopping early after {self.stopped_epoch} evaluations: the best {self.monitor} "
                f"was {self.best_value:.4g}"
            )


class ReduceLROnPlateau(_Monitor):
    """Multiplies the rate by `factor` once `patience` evaluations have brought no better value.

    The `cooldown` evaluations after that do not count. The rate must be a number, not a schedule.
    """

    _settings = (*_SHARED_SETTINGS, "factor", "cooldown", "min_lr")

    def __init__(
        self,
        monitor: str = "loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 1,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0,
    ) -> None:
        super().__init__(monitor, mode, patience, verbose, min_delta)
        owner = "ReduceLROnPlateau"
        self.factor = number(owner, "factor", factor, least=0)
        if factor >= 1:
            fail(ValueError, f"{owner}: factor must be below 1, not {factor}")
        self.cooldown = count(owner, "cooldown", cooldown, least=0)
        self.min_lr = number(owner, "min_lr", min_lr, least=0)
        self._reset()

    def _reset(self) -> None:
        self.best, self.wait, self.cooldown_counter = -self._sign * math.inf, 0, 0

    def on_train_begin(self, logs: Logs = None) -> None:
        self._reset()

    def in_cooldown(self) -> bool:
        return self.cooldown_counter > 0

    def on_eval_end(self, logs: Logs = None) -> None:
        optimizer = self.model._optimizer
        if optimizer is None or isinstance(optimizer._learning_rate, LRScheduler):
            warnings.warn("ReduceLROnPlateau needs an optimizer with a plain rate", stacklevel=2)
            return
        if (current := self._current(logs)) is None:
            return
        if self.in_cooldown():
            self.cooldown_counter, self.wait = self.cooldown_counter - 1, 0
        if self._beats(current, self.best):
            self.best, self.wait = current, 0
        elif not self.in_cooldown():
            self.wait += 1
            if self.wait >= self.patience and optimizer.get_lr() > self.min_lr:
                optimizer.set_lr(max(optimizer.get_lr() * self.factor, self.min_lr))
                self.cooldown_counter, self.wait = self.cooldown, 0
                self._say(f"{self.monitor} has stalled: the rate is now {optimizer.get_lr():.4g}")
