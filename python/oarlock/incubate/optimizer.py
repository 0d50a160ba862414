"""Gradient accumulation."""

from __future__ import annotations

from oarlock._graph import unique_name
from oarlock._graph.backward import Named
from oarlock._graph.errors import count, fail
from oarlock._graph.parameter import create_global_var
from oarlock._graph.program import Operator, Program, update_guard
from oarlock._graph.variable import Variable
from oarlock._missing import explain_missing
from oarlock._ops.creation import assign
from oarlock._ops.math import where
from oarlock.optimizer._optimizer import GivenPairs, Optimizer, Pairs, trained_pairs

__all__ = ["GradientMergeOptimizer"]


class GradientMergeOptimizer:
    """Adds up the gradients of `k_steps` runs, and takes one step of `inner_optimizer` in the last.

    The step uses ((g1 + g2) + ...) + gk, times 1 / k if `avg` is set, with each operation rounded
    in that order. Clipping and decay see that result. The sums and the count are persistables, so a
    checkpoint may be taken after any run.
    """

    def __init__(self, inner_optimizer: Optimizer, k_steps: int = 1, avg: bool = True) -> None:
        if not isinstance(inner_optimizer, Optimizer):
            fail(TypeError, f"inner_optimizer must be an Optimizer, not {inner_optimizer!r}")
        self.inner_optimizer = inner_optimizer
        self.k_steps = count("GradientMergeOptimizer", "k_steps", k_steps)
        self.avg = avg
        self._once = inner_optimizer._once

    def minimize(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: Named = None,
        no_grad_set: Named = None,
    ) -> tuple[list[Operator], Pairs]:
        """Returns the update ops, and each parameter with its gradient in one run."""
        with self._once(loss, parameter_list) as chosen:
            pairs = self.backward(loss, startup_program, chosen, no_grad_set)
            return self.apply_optimize(loss, startup_program, pairs), pairs

    def backward(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: Named = None,
        no_grad_set: Named = None,
        callbacks: None = None,
    ) -> Pairs:
        return self.inner_optimizer.backward(
            loss, startup_program, parameter_list, no_grad_set, callbacks
        )

    def apply_gradients(self, params_grads: GivenPairs) -> list[Operator]:
        return self.apply_optimize(None, None, params_grads)

    def apply_optimize(
        self, loss: Variable | None, startup_program: Program | None, params_grads: GivenPairs
    ) -> list[Operator]:
        pairs, name = trained_pairs(params_grads), unique_name.generate("gradient_merge")
        with update_guard(pairs[0][0]._program, startup_program):
            gathered = create_global_var([], 0, "int64", name=f"{name}.count")
            is_first, is_last = gathered == 0, gathered + 1 >= self.k_steps
            assign(where(is_last, 0, gathered + 1), gathered)
            merged = []
            for p, gradient in pairs:
                total = create_global_var(p.shape, 0, p.dtype, name=f"{p.name}.{name}.sum")
                # Starting from the first gradient, and not from zeros, saves clearing the sum.
                assign(where(is_first, gradient, total + gradient), total)
                merged.append((p, total * (1 / self.k_steps) if self.avg else total))
        return self.inner_optimizer._apply(merged, startup_program, is_last)


explain_missing(__name__)
