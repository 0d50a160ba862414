"""What all schedules share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, cast

from oarlock._graph.errors import fail, number
from oarlock._graph.program import current_trace


class _Moving:
    """An attribute that changes between the calls of a traced function, which reads it anew."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, scheduler: object, owner: object = None) -> Any:
        if scheduler is None:
            return self
        state, trace = vars(scheduler), current_trace()
        if self._name not in state:
            raise AttributeError(self._name)
        if trace is None or trace.is_updating:
            return state[self._name]
        return trace.rate(lambda: state[self._name])

    def __set__(self, scheduler: object, value: Any) -> None:
        vars(scheduler)[self._name] = value


class LRScheduler:
    """A learning rate that the script moves on by calling `step()`.

    A subclass defines `get_lr`, usually from `base_lr` and `last_epoch`. If it keeps numbers of its
    own from step to step, it adds their names to `self.keys` in `state_keys`, and checkpoints then
    hold them too.
    """

    last_lr = cast(float, _Moving())
    last_epoch = cast(int, _Moving())

    def __init__(
        self, learning_rate: float = 0.1, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self.base_lr = number(type(self).__name__, "the learning rate", learning_rate, least=0)
        self.last_lr = self.base_lr
        self.last_epoch = last_epoch
        self.verbose = verbose
        self.step()

    def __call__(self) -> float:
        """The current rate."""
        return self.last_lr

    def get_lr(self) -> float:
        """Works out the rate at `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr()")

    def step(self, epoch: int | None = None) -> None:
        """Moves on by one, or to `epoch`. The next run of the program uses the new rate."""
        if (trace := current_trace()) is not None:
            trace.repeat(self.step, epoch)
            return
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.last_lr = self.get_lr()
        self._announce()

    def _announce(self) -> None:
        if self.verbose:
            print(f"{type(self).__name__}: from step {self.last_epoch} the rate is {self.last_lr}")

    def state_keys(self) -> None:
        """Sets `self.keys` to the names of the attributes that `state_dict` holds."""
        self.keys = ["last_epoch", "last_lr"]

    def state_dict(self) -> dict[str, Any]:
        self.state_keys()
        return {key: getattr(self, key) for key in self.keys if hasattr(self, key)}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        needed = LRScheduler.state_dict(self)
        if missing := [key for key in needed if key not in state_dict]:
            raise RuntimeError(f"{type(self).__name__}: the state has no value for {missing}")
        for key in needed:
            setattr(self, key, state_dict[key])

    def set_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.set_state_dict(state_dict)


def line(start: float, end: float, share: float) -> float:
    return start + (end - start) * share


def shrinking(owner: str, name: str, factor: float) -> float:
    if number(owner, name, factor, least=0) >= 1:
        fail(ValueError, f"{owner}: {name} must be below 1, not {factor}")
    return factor
