"""Gradient clipping, for an optimizer's `grad_clip`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable

from oarlock._graph.build import call, call_many
from oarlock._graph.errors import fail, unsupported
from oarlock._graph.program import update_guard
from oarlock._graph.variable import Variable

__all__ = ["ClipGradByGlobalNorm", "ClipGradByNorm", "ClipGradByValue"]


class ClipGradBase(ABC):
    def __call__(
        self, params_grads: Iterable[tuple[Variable, Variable | None]]
    ) -> list[tuple[Variable, Variable]]:
        """The pairs that have a gradient, with it clipped unless `need_clip` is off."""
        pairs = [(p, gradient) for p, gradient in params_grads if gradient is not None]
        chosen = [i for i, (p, _) in enumerate(pairs) if p._program._settings_of(p.name).need_clip]
        if chosen:
            gradients = [pairs[i][1] for i in chosen]
            with update_guard(gradients[0]._program):
                for i, clipped in zip(chosen, self._clip(gradients), strict=True):
                    pairs[i] = (pairs[i][0], clipped)
        return pairs

    @abstractmethod
    def _clip(self, gradients: list[Variable]) -> list[Variable]: ...


def _checked_norm(clip_norm: float) -> float:
    if not clip_norm > 0:
        fail(ValueError, f"clip_norm must be above 0, not {clip_norm}")
    return float(clip_norm)


class ClipGradByGlobalNorm(ClipGradBase):
    """Scales all gradients alike, so that together their norm is at most `clip_norm`."""

    def __init__(
        self, clip_norm: float, group_name: str = "default_group", auto_skip_clip: bool = False
    ) -> None:
        unsupported("ClipGradByGlobalNorm", group_name=group_name != "default_group")
        self.clip_norm = _checked_norm(clip_norm)

    def _clip(self, gradients: list[Variable]) -> list[Variable]:
        return call_many("clip_by_global_norm", gradients, clip_norm=self.clip_norm)


class ClipGradByNorm(ClipGradBase):
    """Scales each gradient by itself, so that its norm is at most `clip_norm`."""

    def __init__(self, clip_norm: float) -> None:
        self.clip_norm = _checked_norm(clip_norm)

    def _clip(self, gradients: list[Variable]) -> list[Variable]:
        return [call("clip_by_global_norm", g, clip_norm=self.clip_norm) for g in gradients]


class ClipGradByValue(ClipGradBase):
    """Limits each element to [min, max]. By default `min` is `-max`."""

    def __init__(self, max: float, min: float | None = None) -> None:
        self.max = float(max)
        self.min = -self.max if min is None else float(min)
        if not self.min <= self.max:
            fail(ValueError, f"ClipGradByValue: min, {self.min}, is above max, {self.max}")

    def _clip(self, gradients: list[Variable]) -> list[Variable]:
        return [gradient.clip(self.min, self.max) for gradient in gradients]
