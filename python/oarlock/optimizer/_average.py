"""Running averages of the parameters, to evaluate with."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from oarlock._graph import unique_name
from oarlock._graph.build import variable
from oarlock._graph.errors import number
from oarlock._graph.parameter import create_global_var
from oarlock._graph.program import Program, default_main_program, program_guard, update_guard
from oarlock._graph.variable import Variable
from oarlock._ops.creation import assign
from oarlock._ops.math import where
from oarlock._runtime.executor import Executor


class ExponentialMovingAverage:
    """Averages the parameters that the default program has so far, if `do_model_average` is set.

    The averages start from zero, and `apply` corrects for that. With the step variable
    `thres_steps`, the decay is at most (1 + step) / (10 + step).
    """

    def __init__(
        self, decay: float = 0.999, thres_steps: Variable | None = None, name: str | None = None
    ) -> None:
        owner, stem = "ExponentialMovingAverage", unique_name.generate(name or "ema")
        self._main = default_main_program()
        self._limit = number(owner, "decay", decay, least=0, most=1)
        self._thres_steps = None if thres_steps is None else variable(owner, thres_steps)
        self._decay = create_global_var([], decay, "float64", name=f"{stem}.decay")
        self._steps = create_global_var([], 0, "int64", name=f"{stem}.step")
        self._averages = [
            (p, create_global_var(p.shape, 0, p.dtype, name=f"{p.name}.{stem}.average"))
            for p in self._main.all_parameters()
            if self._main._settings_of(p.name).do_model_average
        ]

        # The trained values wait in persistables of these two programs alone, so that checkpoints
        # of the main program do not hold them.
        self.apply_program, self.restore_program = Program(), Program()
        with program_guard(self.apply_program):
            weight = 1 - self._decay ** self._steps.astype("float64")
            has_average = weight > 0
            weight = where(has_average, weight, 1)
            for p, average in self._averages:
                desc = self.apply_program._desc
                var = desc.persistable(f"{p.name}.{stem}.trained", p.shape, p.dtype)
                trained = assign(p, Variable(self.apply_program, var))
                assign(where(has_average, average / weight.astype(p.dtype), p), p)
                with program_guard(self.restore_program):
                    assign(trained, p)

    def update(self) -> None:
        """Appends the ops that take in the parameters in each run. Call it after `minimize`."""
        with update_guard(self._main):
            assign(self._steps + 1, self._steps)
            if self._thres_steps is not None:
                step = self._thres_steps.astype("float64").reshape([])
                assign(((step + 1) / (step + 10)).minimum(self._limit), self._decay)
            factors = (self._decay, 1 - self._decay)
            for p, average in self._averages:
                kept, taken = (factor.astype(p.dtype) for factor in factors)
                assign(average * kept + p * taken, average)

    @contextmanager
    def apply(self, executor: Executor, need_restore: bool = True) -> Iterator[None]:
        """Inside it the parameters hold their averages. Before any update they stay as they are."""
        executor.run(self.apply_program)
        try:
            yield
        finally:
            if need_restore:
                self.restore(executor)

    def restore(self, executor: Executor) -> None:
        """Gives the parameters the values that they had before the last `apply`."""
        executor.run(self.restore_program)
