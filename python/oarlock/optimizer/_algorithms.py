"""The optimizers: each names its update op and takes Paddle's arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oarlock._graph.errors import fail, number, unsupported
from oarlock._graph.variable import Variable
from oarlock.nn._clip import ClipGradBase
from oarlock.optimizer._optimizer import Decay, Optimizer, Parameters, Rate, Settings
from oarlock.regularizer import WeightDecayRegularizer


class SGD(Optimizer):
    _op = "sgd"

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: ClipGradBase | None = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)


class Momentum(Optimizer):
    """`rescale_grad` multiplies each gradient, after clipping and before weight decay."""

    _op = "momentum"

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        momentum: float = 0.9,
        parameters: Parameters = None,
        use_nesterov: bool = False,
        weight_decay: Decay = None,
        grad_clip: ClipGradBase | None = None,
        multi_precision: bool = False,
        rescale_grad: float = 1.0,
        use_multi_tensor: bool = False,
        name: str | None = None,
    ) -> None:
        own = {"momentum": momentum, "use_nesterov": bool(use_nesterov)}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **own)
        self._rescale = number("Momentum", "rescale_grad", rescale_grad)

    def _regularized(self, parameter: Variable, gradient: Variable) -> Variable:
        scaled = gradient if self._rescale == 1 else gradient * self._rescale
        return super()._regularized(parameter, scaled)


class Adam(Optimizer):
    """With `lazy_mode`, a step changes only the used rows of an embedding with `sparse=True`."""

    _op = "adam"

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: ClipGradBase | None = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        use_multi_tensor: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        own = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **own)
        self._state_options = {"amsgrad": bool(amsgrad), "lazy_mode": bool(lazy_mode)}


class AdamW(Adam):
    """Adam whose decay shrinks the parameters directly, and does not pass through the moments.

    `apply_decay_param_fun` tells from a parameter's name whether it decays, and `lr_ratio` gives a
    parameter's factor on the rate.
    """

    _op = "adamw"

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: float = 0.01,
        use_lowprecision_moment: bool = False,
        lr_ratio: Callable[[Variable], float] | None = None,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: ClipGradBase | None = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        unsupported("AdamW", use_lowprecision_moment=use_lowprecision_moment)
        super().__init__(
            learning_rate,
            beta1,
            beta2,
            epsilon,
            parameters,
            weight_decay,
            grad_clip,
            lazy_mode,
            amsgrad=amsgrad,
            name=name,
        )
        self._ratio = _function("AdamW", "lr_ratio", lr_ratio, 1.0)
        self._decays = _function("AdamW", "apply_decay_param_fun", apply_decay_param_fun, True)

    def _checked(self, settings: Settings) -> Settings:
        number("AdamW", "weight_decay", settings.get("weight_decay", 0))
        return super()._checked(settings)

    def _regularizer(self, parameter: Variable) -> WeightDecayRegularizer | None:
        return None

    def _rate_factor(self, parameter: Variable) -> float:
        ratio = number("AdamW", "the result of lr_ratio", self._ratio(parameter), least=0)
        return super()._rate_factor(parameter) * ratio

    def _attrs(self, parameter: Variable) -> dict[str, Any]:
        decay = self._settings_of(parameter)["weight_decay"]._coeff
        return super()._attrs(parameter) | {
            "weight_decay": decay if self._decays(parameter.name) else 0.0
        }


class Adamax(Optimizer):
    _op = "adamax"

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
    ) -> None:
        own = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **own)


class NAdam(Optimizer):
    """Adam with Nesterov's momentum, which grows to `beta1` at the pace of `momentum_decay`."""

    _op = "nadam"

    def __init__(
        self,
        learning_rate: Rate = 0.002,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        momentum_decay: float = 0.004,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
    ) -> None:
        own = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon, "momentum_decay": momentum_decay}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **own)


class RAdam(Optimizer):
    """Rectified Adam, which adapts its steps only as far as it has seen enough gradients."""

    _op = "radam"

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
    ) -> None:
        own = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **own)


class Adagrad(Optimizer):
    _op = "adagrad"

    def __init__(
        self,
        learning_rate: Rate,
        epsilon: float = 1e-6,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, epsilon=epsilon)
        first = number("Adagrad", "initial_accumulator_value", initial_accumulator_value, least=0)
        self._state_options = {"initial_accumulator_value": first}


class Adadelta(Optimizer):
    _op = "adadelta"

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        epsilon: float = 1e-6,
        rho: float = 0.95,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
    ) -> None:
        own = {"epsilon": epsilon, "rho": rho}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **own)


class RMSProp(Optimizer):
    _op = "rmsprop"

    def __init__(
        self,
        learning_rate: Rate,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
    ) -> None:
        own = {"rho": rho, "epsilon": epsilon, "momentum": momentum}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **own)
        self._state_options = {"centered": bool(centered)}


class Lamb(Optimizer):
    """Adam with a trust ratio for each parameter. `exclude_from_weight_decay_fn` takes one."""

    _op = "lamb"

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        lamb_weight_decay: float = 0.01,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        parameters: Parameters = None,
        grad_clip: ClipGradBase | None = None,
        exclude_from_weight_decay_fn: Callable[[Variable], bool] | None = None,
        multi_precision: bool = False,
        always_adapt: bool = False,
        name: str | None = None,
    ) -> None:
        own = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon}
        own |= {"lamb_weight_decay": lamb_weight_decay, "always_adapt": bool(always_adapt)}
        super().__init__(learning_rate, parameters, None, grad_clip, name, **own)
        self._is_excluded = _function(
            "Lamb", "exclude_from_weight_decay_fn", exclude_from_weight_decay_fn, False
        )

    def _attrs(self, parameter: Variable) -> dict[str, Any]:
        attrs = super()._attrs(parameter)
        decay = attrs.pop("lamb_weight_decay")
        return attrs | {"weight_decay": 0.0 if self._is_excluded(parameter) else decay}


def _function(
    owner: str, name: str, given: Callable[[Any], Any] | None, default: object
) -> Callable[[Any], Any]:
    """A function that the user gave, or else one that always answers `default`."""
    if given is not None and not callable(given):
        fail(TypeError, f"{owner}: {name} must be a function, not {given!r}")
    return given or (lambda _: default)
