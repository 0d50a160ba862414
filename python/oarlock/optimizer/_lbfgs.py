"""L-BFGS. The objective is a traced program, and the method around it is NumPy in float64."""

from __future__ import annotations

import copy
import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any, NoReturn

import numpy as np

from oarlock._graph.dtypes import Array
from oarlock._graph.errors import count, fail, number, unsupported
from oarlock._graph.grad_mode import enable_grad
from oarlock._graph.program import current_trace
from oarlock._graph.variable import Variable
from oarlock._trace.function import StaticFunction
from oarlock._trace.values import choose_values
from oarlock.optimizer._line_search import Point, strong_wolfe
from oarlock.optimizer._optimizer import Optimizer, Parameters

_LEAST_CURVATURE = 1e-10  # A pair with less could make the inverse Hessian indefinite.


def _dot(a: Array, b: Array) -> float:
    """Unlike BLAS, `sum` adds in one order on every machine."""
    return float((a * b).sum())


def _largest(x: Array) -> float:
    return float(np.abs(x).max(initial=0))


def _flat(arrays: list[Any]) -> Array:
    return np.concatenate([np.asarray(x, "float64").ravel() for x in arrays])


def _is_same_function(a: Any, b: Any) -> bool:
    """Whether they are one function, or two runs of one `def` that see the same variables."""
    if not (isinstance(a, FunctionType) and isinstance(b, FunctionType)):
        return bool(a == b)

    def parts(f: FunctionType) -> list[int]:
        defaults = (*(f.__defaults__ or ()), *(f.__kwdefaults__ or {}).values())
        return [id(x) for x in (f.__code__, f.__globals__, *(f.__closure__ or ()), *defaults)]

    return parts(a) == parts(b)


@dataclasses.dataclass
class _State:
    """What one `step` leaves for the next, under the names of Paddle's `state_dict`."""

    func_evals: int = 0
    n_iter: int = 0
    d: Any = None  # The last direction.
    alpha: float = 0.0  # The last step along it.
    prev_flat_grad: Any = None  # The gradient before that step.
    old_sk: list[Array] = dataclasses.field(default_factory=list)  # The recent moves.
    old_yk: list[Array] = dataclasses.field(default_factory=list)  # Their changes of the gradient.
    ro: list[float] = dataclasses.field(default_factory=list)  # 1 / dot(s, y) of each pair.
    H_diag: float = 1.0  # The scale of the first estimate of the inverse Hessian.

    def learn(self, gradient: Array, history_size: int) -> None:
        """Adds the last move to the history, given the gradient after it."""
        s, y = self.d * self.alpha, gradient - self.prev_flat_grad
        if (curvature := _dot(y, s)) > _LEAST_CURVATURE:
            self.old_sk = [*self.old_sk, s][-history_size:]
            self.old_yk = [*self.old_yk, y][-history_size:]
            self.ro = [*self.ro, 1 / curvature][-history_size:]
            self.H_diag = curvature / _dot(y, y)

    def direction(self, gradient: Array) -> Array:
        """Minus the inverse Hessian times the gradient, by the two-loop recursion."""
        history = list(zip(self.old_sk, self.old_yk, self.ro, strict=True))
        result, weights = -gradient, []
        for s, y, ro in reversed(history):
            weights.append(_dot(s, result) * ro)
            result -= weights[-1] * y
        result *= self.H_diag
        for s, y, ro in history:
            result += (weights.pop() - _dot(y, result) * ro) * s
        return result


class LBFGS(Optimizer):
    """A quasi-Newton method for smooth objectives that are the same in every evaluation.

    `line_search_fn` is "strong_wolfe", or None for steps of `learning_rate`. One `step` ends after
    `max_iter` iterations, after about `max_eval` evaluations, or when a tolerance is met.
    """

    _op = "lbfgs"

    def __init__(
        self,
        learning_rate: float = 1.0,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
        parameters: Parameters = None,
        weight_decay: None = None,
        grad_clip: None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        for settings in (self._settings, *self._groups.values()):
            unsupported("LBFGS", **{key: value is not None for key, value in settings.items()})
        if line_search_fn not in (None, "strong_wolfe"):
            fail(
                ValueError,
                f"LBFGS: line_search_fn must be 'strong_wolfe' or None, not {line_search_fn!r}",
            )
        self.line_search_fn = line_search_fn
        self.max_iter = count("LBFGS", "max_iter", max_iter)
        self.max_eval = (
            max_iter * 5 // 4 if max_eval is None else count("LBFGS", "max_eval", max_eval)
        )
        self.history_size = count("LBFGS", "history_size", history_size)
        self.tolerance_grad = number("LBFGS", "tolerance_grad", tolerance_grad)
        self.tolerance_change = number("LBFGS", "tolerance_change", tolerance_change)
        self._state = _State()
        self._closure: StaticFunction | None = None

    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        """Iterates, and returns the loss from before the first iteration. Call it outside a trace.

        `closure` calls `clear_grad()`, computes the loss, calls `backward()` and returns the loss.
        It is traced as by `jit.to_static`, so its Python code does not run for each evaluation.
        """
        if current_trace() is not None:
            fail(
                RuntimeError,
                "LBFGS.step: it traces its closure itself, so call it outside jit.to_static",
            )
        if not callable(closure):
            fail(TypeError, f"LBFGS.step: it takes a function of no arguments, not {closure!r}")
        choose_values()
        self._closure = self._traced(closure)
        first, gradient = self._evaluate()
        self._iterate(float(first), gradient)
        return first

    def _traced(self, closure: Callable[[], Any]) -> StaticFunction:
        """A closure with other variables is traced again, but an equal program keeps its plan."""
        traced = closure if isinstance(closure, StaticFunction) else StaticFunction(closure)
        last = self._closure
        return last if last and _is_same_function(last.function, traced.function) else traced

    def _trained(self) -> list[Variable]:
        return list({x.name: x for x in self._stepped()}.values())

    def _evaluate(self) -> tuple[Any, Array]:
        assert self._closure is not None
        with enable_grad():
            loss = self._closure()
        if not isinstance(loss, np.ndarray) or np.asarray(loss).size != 1:
            fail(TypeError, f"LBFGS.step: the closure must return a loss of size 1, not {loss!r}")
        found = [(x, None if x.stop_gradient else x.grad) for x in self._trained()]
        if all(gradient is None for _, gradient in found):
            fail(RuntimeError, "LBFGS.step: no parameter has a gradient; call loss.backward()")
        self._state.func_evals += 1
        return loss, _flat([np.zeros(x.shape) if g is None else g for x, g in found])

    def _move_to(self, position: Array) -> None:
        start = 0
        for x in self._trained():
            end = start + math.prod(x.shape)
            x.set_value(position[start:end].reshape(x.shape).astype(x.dtype))
            start = end

    def _point(self, position: Array, direction: Array, step: float) -> Point:
        self._move_to(position + step * direction)
        loss, gradient = self._evaluate()
        with np.errstate(invalid="ignore", over="ignore"):
            return Point(step, float(loss), _dot(gradient, direction), gradient)

    def _iterate(self, loss: float, gradient: Array) -> None:
        state = self._state
        last_evaluation = state.func_evals - 1 + self.max_eval
        for iteration in range(1, self.max_iter + 1):
            if not math.isfinite(loss + _largest(gradient)):
                fail(
                    FloatingPointError,
                    f"LBFGS.step: the loss, {loss}, or its gradient is not finite after "
                    f"{state.n_iter} iterations",
                )
            if _largest(gradient) <= self.tolerance_grad:
                return
            step = self.get_lr()
            if state.d is None:
                step *= min(1, 1 / float(np.abs(gradient).sum()))
            else:
                state.learn(gradient, self.history_size)
            direction = state.direction(gradient)
            state.n_iter += 1
            state.d, state.alpha, state.prev_flat_grad = direction, step, gradient
            start = Point(0.0, loss, _dot(gradient, direction), gradient)
            if start.slope > -self.tolerance_change:
                return
            end = self._advance(start, direction, step, is_last=iteration == self.max_iter)
            state.alpha, loss, gradient = end.step, end.loss, end.gradient
            if (
                state.func_evals >= last_evaluation
                or _largest(direction) * end.step <= self.tolerance_change
                or abs(loss - start.loss) < self.tolerance_change
            ):
                return

    def _advance(self, start: Point, direction: Array, step: float, *, is_last: bool) -> Point:
        """Moves the parameters along the direction. An error in the closure leaves them unmoved."""
        position = _flat([x.numpy() for x in self._trained()])
        evaluate = functools.partial(self._point, position, direction)
        end = start
        try:
            if self.line_search_fn is not None:
                end = strong_wolfe(evaluate, start, step, _largest(direction))
            else:  # After the last iteration, nothing would read the new loss.
                end = start._replace(step=step) if is_last else evaluate(step)
        finally:
            self._move_to(position + end.step * direction)
        return end

    def state_dict(self) -> dict[str, Any]:
        """A copy of its counts and its history, for `paddle.save`."""
        return {"state": dataclasses.asdict(self._state)}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        given = state_dict.get("state")
        if not isinstance(given, Mapping) or set(given) != set(vars(self._state)):
            fail(ValueError, "set_state_dict: this is not what state_dict() of LBFGS gives")
        state = _State(**copy.deepcopy(given))
        if state.d is not None:
            size = sum(math.prod(x.shape) for x in self._trained())
            if len(state.d) != size:
                fail(ValueError, f"set_state_dict: it is for {len(state.d)} weights, not {size}")
            state.d, state.prev_flat_grad = np.asarray(state.d), np.asarray(state.prev_flat_grad)
            state.old_sk = [np.asarray(s) for s in state.old_sk]
            state.old_yk = [np.asarray(y) for y in state.old_yk]
        self._state = state

    def _apply(self, *args: Any, **kwargs: Any) -> NoReturn:
        fail(NotImplementedError, "LBFGS evaluates the loss many times: use step(closure)")
