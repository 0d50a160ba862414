"""Rates that fall and rise again. `t` is the number of steps so far."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

from oarlock._graph.errors import count, fail, number, one_of
from oarlock.optimizer.lr._base import LRScheduler, line


def _half_cosine(start: float, end: float, share: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * share)) / 2


class CosineAnnealingDecay(LRScheduler):
    """Half a cosine down to `eta_min` in `T_max` steps. After that it rises again."""

    def __init__(
        self,
        learning_rate: float,
        T_max: int,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.T_max = count("CosineAnnealingDecay", "T_max", T_max)
        self.eta_min = number("CosineAnnealingDecay", "eta_min", eta_min)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return _half_cosine(self.base_lr, self.eta_min, self.last_epoch / self.T_max)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half cosines down to `eta_min`: the first of `T_0` steps, each `T_mult` times the last."""

    def __init__(
        self,
        learning_rate: float,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.T_0 = count("CosineAnnealingWarmRestarts", "T_0", T_0)
        self.T_mult = count("CosineAnnealingWarmRestarts", "T_mult", T_mult)
        self.eta_min = number("CosineAnnealingWarmRestarts", "eta_min", eta_min)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        t, period = self.last_epoch, self.T_0
        while t >= period and self.T_mult > 1:
            t, period = t - period, period * self.T_mult
        return _half_cosine(self.base_lr, self.eta_min, t % period / period)


class OneCycleLR(LRScheduler):
    """Rises to `max_learning_rate` in `phase_pct` of the steps, and falls to `end_learning_rate`.

    With `three_phase` it first falls back to where it began, as fast as it rose.
    """

    def __init__(
        self,
        max_learning_rate: float,
        total_steps: int,
        divide_factor: float = 25.0,
        end_learning_rate: float = 0.0001,
        phase_pct: float = 0.3,
        anneal_strategy: str = "cos",
        three_phase: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.total_steps = count("OneCycleLR", "total_steps", total_steps)
        peak = number("OneCycleLR", "max_learning_rate", max_learning_rate, least=0)
        end = number("OneCycleLR", "end_learning_rate", end_learning_rate, least=0)
        number("OneCycleLR", "phase_pct", phase_pct, least=0, most=0.5 if three_phase else 1)
        if not divide_factor > 0:
            fail(ValueError, f"OneCycleLR: divide_factor must be above 0, not {divide_factor}")
        one_of("OneCycleLR", "anneal_strategy", anneal_strategy, "cos", "linear")
        self._curve = _half_cosine if anneal_strategy == "cos" else line
        first, rise = peak / divide_factor, phase_pct * total_steps - 1
        back = [(2 * rise, first)] if three_phase else []
        corners = [(0.0, first), (rise, peak), *back, (total_steps - 1.0, end)]
        self._phases = list(itertools.pairwise(corners))
        super().__init__(first, last_epoch, verbose)

    def get_lr(self) -> float:
        t = self.last_epoch
        if t > self.total_steps:
            raise ValueError(f"OneCycleLR: step {t} is past its {self.total_steps} total_steps")
        phase = next((phase for phase in self._phases if t <= phase[1][0]), self._phases[-1])
        (begin, old), (end, new) = phase
        return self._curve(old, new, (t - begin) / (end - begin)) if end != begin else new


class CyclicLR(LRScheduler):
    """Triangles from `base_learning_rate` up to `max_learning_rate` and down again.

    Their height is scaled by `mode`, or by `scale_fn` of the cycle's number (from 1) or of `t`.
    """

    def __init__(
        self,
        base_learning_rate: float,
        max_learning_rate: float,
        step_size_up: int,
        step_size_down: int | None = None,
        mode: str = "triangular",
        exp_gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.max_lr = number("CyclicLR", "max_learning_rate", max_learning_rate, least=0)
        self._up = count("CyclicLR", "step_size_up", step_size_up)
        down = step_size_up if step_size_down is None else step_size_down
        self._down = count("CyclicLR", "step_size_down", down)
        one_of("CyclicLR", "scale_mode", scale_mode, "cycle", "iterations")
        if scale_fn is None:
            one_of("CyclicLR", "mode", mode, "triangular", "triangular2", "exp_range")
        self.mode, self.gamma = mode, exp_gamma
        self.scale_fn, self.scale_mode = scale_fn, scale_mode
        super().__init__(base_learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        t = self.last_epoch
        cycles, at = divmod(t, self._up + self._down)
        height = at / self._up if at <= self._up else 1 - (at - self._up) / self._down
        if self.scale_fn is not None:
            height *= self.scale_fn(cycles + 1 if self.scale_mode == "cycle" else t)
        elif self.mode != "triangular":
            height *= 0.5**cycles if self.mode == "triangular2" else self.gamma**t
        return line(self.base_lr, self.max_lr, height)
