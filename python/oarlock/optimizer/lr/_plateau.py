"""A rate that follows a metric."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from oarlock._graph.errors import number, one_of
from oarlock.optimizer.lr._base import LRScheduler, shrinking


class ReduceOnPlateau(LRScheduler):
    """Multiplies the rate by `factor` when a metric has not improved for over `patience` steps."""

    def __init__(
        self,
        learning_rate: float,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float = 0,
        epsilon: float = 1e-8,
        verbose: bool = False,
    ) -> None:
        owner = "ReduceOnPlateau"
        self.mode = one_of(owner, "mode", mode.lower(), "min", "max")
        self.threshold_mode = one_of(owner, "threshold_mode", threshold_mode.lower(), "rel", "abs")
        self.factor = shrinking(owner, "factor", factor)
        self.patience, self.threshold, self.cooldown = patience, threshold, cooldown
        self.min_lr, self.epsilon, self.verbose = min_lr, epsilon, verbose
        # The base class would take a first step, and there is no metric for one.
        self.base_lr = self.last_lr = number(owner, "the learning rate", learning_rate, least=0)
        self.last_epoch = self.cooldown_counter = self.num_bad_epochs = 0
        self.best: float | None = None

    def state_keys(self) -> None:
        super().state_keys()
        self.keys += ["best", "num_bad_epochs", "cooldown_counter"]

    def get_lr(self) -> float:
        return self.last_lr

    def _improves(self, value: float) -> bool:
        if self.best is None or math.isnan(self.best):
            return True
        margin = self.threshold * (self.best if self.threshold_mode == "rel" else 1)
        return value < self.best - margin if self.mode == "min" else value > self.best + margin

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """`metrics` is one number, such as a fetched loss."""
        given = np.asarray(metrics)
        if given.size != 1 or given.dtype.kind not in "iuf":
            raise TypeError(f"ReduceOnPlateau: metrics must be one number, not {metrics!r}")
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
        elif self._improves(value := float(given.item())):
            self.best, self.num_bad_epochs = value, 0
        elif self.num_bad_epochs < self.patience:
            self.num_bad_epochs += 1
        else:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            lower = max(self.last_lr * self.factor, self.min_lr)
            if self.last_lr - lower > self.epsilon:
                self.last_lr = lower
                self._announce()
