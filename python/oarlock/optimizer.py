"""Optimizers. `minimize` appends gradient and update ops; each run is then a step."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oarlock import _core
from oarlock._backward import Named, append_backward
from oarlock._build import as_list, located
from oarlock._errors import blamed, fail, unsupported
from oarlock._program import Operator, Program, default_main_program, default_startup_program
from oarlock._scope import global_scope
from oarlock._variable import Variable
from oarlock.nn import ClipGradByGlobalNorm
from oarlock.utils import unique_name

__all__ = ["SGD", "Adam", "Optimizer"]

_Pairs = list[tuple[Variable, Variable]]


def _checked_rate(rate: float) -> float:
    if not isinstance(rate, int | float | np.number):
        fail(TypeError, f"the learning rate must be a number, not {type(rate).__name__}")
    if not 0 <= rate < np.inf:
        fail(ValueError, f"the learning rate cannot be {rate}")
    return float(rate)


class Optimizer:
    """Its learning rate, step count and moments are persistables, which checkpoints hold."""

    _op: str
    _states: tuple[str, ...] = ()

    def __init__(
        self,
        learning_rate: float = 0.001,
        parameters: Named = None,
        weight_decay: float | None = None,
        grad_clip: ClipGradByGlobalNorm | None = None,
        name: str | None = None,
    ) -> None:
        if not isinstance(grad_clip, ClipGradByGlobalNorm | None):
            fail(TypeError, f"grad_clip must be a ClipGradByGlobalNorm, not {grad_clip!r}")
        if not isinstance(weight_decay, int | float | None):
            fail(TypeError, f"weight_decay must be a number, not {weight_decay!r}")
        self._rate = _checked_rate(learning_rate)
        self._parameters = None if parameters is None else as_list(parameters)
        self._weight_decay = weight_decay or 0.0
        self._clip_norm = None if grad_clip is None else grad_clip.clip_norm
        self._attrs: dict[str, float] = {}
        self._name = unique_name.generate(name or self._op)

    def minimize(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameters: Named = None,
        no_grad_set: Named = None,
    ) -> tuple[list[Operator], _Pairs]:
        """Returns the update ops, and (parameter, gradient) for each trained parameter."""
        chosen = self._parameters if parameters is None else parameters
        pairs = append_backward(loss, chosen, no_grad_set)
        return self._apply(pairs, startup_program), pairs

    def apply_gradients(
        self, params_grads: Sequence[tuple[Variable, Variable | None]]
    ) -> list[Operator]:
        return self._apply(
            [(p, gradient) for p, gradient in params_grads if gradient is not None], None
        )

    @blamed()
    def _apply(self, pairs: _Pairs, startup: Program | None) -> list[Operator]:
        if not pairs:
            fail(ValueError, "minimize: the loss depends on no trainable parameter")
        main = pairs[0][0]._program
        if startup is None and main is not default_main_program():
            startup = main._startup
        located(main)
        _core.apply_gradients(
            [(parameter._var, gradient._var) for parameter, gradient in pairs],
            located(startup or default_startup_program()),
            self._op,
            self._attrs,
            self._states,
            self._rate,
            self._clip_norm,
            self._weight_decay,
            self._name,
        )
        block = main.global_block()
        return [Operator(block, op) for op in block._block.ops if op.type == self._op][
            -len(pairs) :
        ]

    def get_lr(self) -> float:
        rate = global_scope().find_var(f"{self._name}.learning_rate")
        return self._rate if rate is None else float(np.asarray(rate))

    def set_lr(self, value: float) -> None:
        """Sets the rate in the global scope. Running the startup program sets it back."""
        self._rate = _checked_rate(value)
        global_scope().var(f"{self._name}.learning_rate").set(np.float64(self._rate))


class SGD(Optimizer):
    _op = "sgd"

    def __init__(
        self,
        learning_rate: float = 0.001,
        parameters: Named = None,
        weight_decay: float | None = None,
        grad_clip: ClipGradByGlobalNorm | None = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)


class Adam(Optimizer):
    _op = "adam"
    _states = ("moment1", "moment2")

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Named = None,
        weight_decay: float | None = None,
        grad_clip: ClipGradByGlobalNorm | None = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        use_multi_tensor: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        unsupported("Adam", lazy_mode=lazy_mode, amsgrad=amsgrad)
        if not (0 <= beta1 < 1 and 0 <= beta2 < 1 and epsilon >= 0):
            fail(
                ValueError,
                f"Adam: the betas must be in [0, 1) and epsilon at least 0, "
                f"not {beta1}, {beta2} and {epsilon}",
            )
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._attrs = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon}
