"""Rates that rise at first. `t` is the number of steps so far."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from oarlock._graph.errors import count, fail, number
from oarlock.optimizer.lr._base import LRScheduler, line


class NoamDecay(LRScheduler):
    """`learning_rate * d_model ** -0.5 * min(t ** -0.5, t * warmup_steps ** -1.5)`"""

    def __init__(
        self,
        d_model: int,
        warmup_steps: int,
        learning_rate: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if not (d_model > 0 and warmup_steps > 0):
            fail(
                ValueError,
                "NoamDecay: d_model and warmup_steps must be above 0, "
                f"not {d_model} and {warmup_steps}",
            )
        self.d_model, self.warmup_steps = d_model, warmup_steps
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        t = self.last_epoch
        shape = t * self.warmup_steps**-1.5 if t < self.warmup_steps else t**-0.5
        return float(self.base_lr * self.d_model**-0.5 * shape)


class LinearWarmup(LRScheduler):
    """A line from `start_lr` to `end_lr`; then `learning_rate`, which may be a schedule."""

    _INNER = "LinearWarmup_LR"

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        warmup_steps: int,
        start_lr: float,
        end_lr: float,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if not isinstance(learning_rate, LRScheduler):
            number("LinearWarmup", "the learning rate", learning_rate, least=0)
        self.learning_rate = learning_rate
        self.warmup_steps = count("LinearWarmup", "warmup_steps", warmup_steps)
        self.start_lr = number("LinearWarmup", "start_lr", start_lr, least=0)
        self.end_lr = number("LinearWarmup", "end_lr", end_lr, least=start_lr)
        super().__init__(start_lr, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch < self.warmup_steps:
            return line(self.start_lr, self.end_lr, self.last_epoch / self.warmup_steps)
        if not isinstance(self.learning_rate, LRScheduler):
            return self.learning_rate
        self.learning_rate.step(self.last_epoch - self.warmup_steps)
        return self.learning_rate()

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        if isinstance(self.learning_rate, LRScheduler):
            state[self._INNER] = self.learning_rate.state_dict()
        return state

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if isinstance(self.learning_rate, LRScheduler):
            self.learning_rate.set_state_dict(state_dict.get(self._INNER, {}))
        super().set_state_dict(state_dict)
