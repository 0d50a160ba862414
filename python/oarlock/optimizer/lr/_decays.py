"""Rates that follow one formula of `t`, the number of steps so far."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Callable, Sequence

from oarlock._graph.errors import count, fail, number
from oarlock.optimizer.lr._base import LRScheduler, line, shrinking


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
        self.gamma = shrinking("StepDecay", "gamma", gamma)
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
        self.gamma = shrinking("MultiStepDecay", "gamma", gamma)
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
        self.gamma = shrinking("ExponentialDecay", "gamma", gamma)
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
        return line(self.end_lr, self.base_lr, left**self.power)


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
        return self.base_lr * line(self.start_factor, self.end_factor, share)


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
