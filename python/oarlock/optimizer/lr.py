"""Learning rate schedules. In the formulas `t` is the number of calls of `step()` so far."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from oarlock._errors import count, fail, number, one_of
from oarlock._missing import explain_missing
from oarlock.optimizer._schedule import LRScheduler

__all__ = [
    "CosineAnnealingDecay",
    "CosineAnnealingWarmRestarts",
    "CyclicLR",
    "ExponentialDecay",
    "InverseTimeDecay",
    "LRScheduler",
    "LambdaDecay",
    "LinearLR",
    "LinearWarmup",
    "MultiStepDecay",
    "MultiplicativeDecay",
    "NaturalExpDecay",
    "NoamDecay",
    "OneCycleLR",
    "PiecewiseDecay",
    "PolynomialDecay",
    "ReduceOnPlateau",
    "StepDecay",
]


def _line(start: float, end: float, share: float) -> float:
    return start + (end - start) * share


def _half_cosine(start: float, end: float, share: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * share)) / 2


def _shrinking(owner: str, name: str, factor: float) -> float:
    if number(owner, name, factor, least=0) >= 1:
        fail(ValueError, f"{owner}: {name} must be below 1, not {factor}")
    return factor


def _rising(owner: str, name: str, steps: Sequence[int]) -> list[int]:
    if any(a >= b for a, b in itertools.pairwise(steps)):
        fail(ValueError, f"{owner}: the {name} must rise, but they are {steps}")
    return list(steps)


class StepDecay(LRScheduler):
    """`learning_rate * gamma ** (t // step_size)`"""

    def __init__(
        self,
        learning_rate: float,
        step_size: int,
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.step_size = count("StepDecay", "step_size", step_size)
        self.gamma = _shrinking("StepDecay", "gamma", gamma)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** (self.last_epoch // self.step_size)


class MultiStepDecay(LRScheduler):
    """The rate is multiplied by `gamma` at each milestone."""

    def __init__(
        self,
        learning_rate: float,
        milestones: Sequence[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.milestones = _rising("MultiStepDecay", "milestones", milestones)
        self.gamma = _shrinking("MultiStepDecay", "gamma", gamma)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** bisect.bisect_right(self.milestones, self.last_epoch)


class PiecewiseDecay(LRScheduler):
    """`values[i]` until `boundaries[i]`, and after them all the last value."""

    def __init__(
        self,
        boundaries: Sequence[int],
        values: Sequence[float],
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if not 0 < len(boundaries) < len(values):
            fail(
                ValueError,
                "PiecewiseDecay: it needs boundaries, and one more value than those, "
                f"not {len(boundaries)} and {len(values)}",
            )
        self.boundaries, self.values = list(boundaries), list(values)
        super().__init__(last_epoch=last_epoch, verbose=verbose)

    def get_lr(self) -> float:
        pieces = zip(self.boundaries, self.values, strict=False)
        return next((value for end, value in pieces if self.last_epoch < end), self.values[-1])


class ExponentialDecay(LRScheduler):
    """`learning_rate * gamma ** t`"""

    def __init__(
        self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self.gamma = _shrinking("ExponentialDecay", "gamma", gamma)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma**self.last_epoch


class NaturalExpDecay(LRScheduler):
    """`learning_rate * exp(-gamma * t)`"""

    def __init__(
        self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self.gamma = number("NaturalExpDecay", "gamma", gamma, least=0)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * math.exp(-self.gamma * self.last_epoch)


class InverseTimeDecay(LRScheduler):
    """`learning_rate / (1 + gamma * t)`"""

    def __init__(
        self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self.gamma = number("InverseTimeDecay", "gamma", gamma)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr / (1 + self.gamma * self.last_epoch)


class PolynomialDecay(LRScheduler):
    """Falls to `end_lr` as `(1 - t / decay_steps) ** power`.

    With `cycle`, the end moves on by `decay_steps` whenever `t` passes it.
    """

    def __init__(
        self,
        learning_rate: float,
        decay_steps: int,
        end_lr: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.decay_steps = count("PolynomialDecay", "decay_steps", decay_steps)
        self.end_lr = number("PolynomialDecay", "end_lr", end_lr)
        self.power = number("PolynomialDecay", "power", power, least=0)
        self.cycle = cycle
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        rounds = max(math.ceil(self.last_epoch / self.decay_steps), 1) if self.cycle else 1
        left = max(1 - self.last_epoch / (self.decay_steps * rounds), 0)
        return _line(self.end_lr, self.base_lr, left**self.power)


class LinearLR(LRScheduler):
    """A factor on the rate goes from `start_factor` to `end_factor` in `total_steps`."""

    def __init__(
        self,
        learning_rate: float,
        total_steps: int,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.total_steps = count("LinearLR", "total_steps", total_steps)
        self.start_factor = number("LinearLR", "start_factor", start_factor, least=0, most=1)
        self.end_factor = number("LinearLR", "end_factor", end_factor, least=0, most=1)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        share = min(self.last_epoch / self.total_steps, 1)
        return self.base_lr * _line(self.start_factor, self.end_factor, share)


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
            return _line(self.start_lr, self.end_lr, self.last_epoch / self.warmup_steps)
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


class LambdaDecay(LRScheduler):
    """`learning_rate * lr_lambda(t)`"""

    def __init__(
        self,
        learning_rate: float,
        lr_lambda: Callable[[int], float],
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if not callable(lr_lambda):
            fail(TypeError, f"{type(self).__name__}: lr_lambda must be a function")
        self.lr_lambda = lr_lambda
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.lr_lambda(self.last_epoch)


class MultiplicativeDecay(LambdaDecay):
    """`learning_rate * lr_lambda(1) * ... * lr_lambda(t)`"""

    def get_lr(self) -> float:
        return math.prod(map(self.lr_lambda, range(1, self.last_epoch + 1)), start=self.base_lr)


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
        self._curve = _half_cosine if anneal_strategy == "cos" else _line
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
        return _line(self.base_lr, self.max_lr, height)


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
        self.factor = _shrinking(owner, "factor", factor)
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


explain_missing(__name__)
