"""The base of all optimizers, which appends the gradient and update ops for a loss."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from oarlock import _core
from oarlock._graph import unique_name
from oarlock._graph.backward import Named, append_backward
from oarlock._graph.build import as_list, declared_in, record_source_line, variable
from oarlock._graph.errors import add_source_line, fail, number, unsupported
from oarlock._graph.program import (
    Operator,
    Program,
    current_trace,
    default_startup_program,
    update_guard,
)
from oarlock._graph.variable import Variable
from oarlock._missing import explains_missing
from oarlock._runtime.scope import global_scope
from oarlock._trace.methods import clear_gradients
from oarlock.nn._clip import ClipGradBase
from oarlock.optimizer import _saved_state
from oarlock.optimizer._schedule import Schedule
from oarlock.optimizer._traced import take_step, updating
from oarlock.optimizer.lr import LRScheduler
from oarlock.regularizer import L2Decay, WeightDecayRegularizer

Pairs: TypeAlias = list[tuple[Variable, Variable]]
GivenPairs: TypeAlias = Iterable[tuple[Variable, Variable | None]]
Rate: TypeAlias = float | LRScheduler
Decay: TypeAlias = float | WeightDecayRegularizer | None
Parameters: TypeAlias = Named | Iterable[Mapping[str, Any]]
# The constructor's arguments that a group of parameters may set for itself.
Settings: TypeAlias = dict[str, Any]

_FRACTIONS = ("beta1", "beta2")


def trained_pairs(params_grads: GivenPairs) -> Pairs:
    """The pairs that have a gradient, each parameter as a variable of its gradient's program."""
    pairs = []
    for parameter, gradient in params_grads:
        if gradient is not None:
            program = variable("apply_gradients", gradient)._program
            var = declared_in(program, variable("apply_gradients", parameter))
            pairs.append((Variable(program, var), gradient))
    if not pairs:
        fail(ValueError, "minimize: the loss depends on no trainable parameter")
    return pairs


def _name_of(parameter: Variable | str) -> str:
    return parameter if isinstance(parameter, str) else variable("parameters", parameter).name


@explains_missing
class Optimizer:
    """Its learning rate, step count and moments are persistables, which checkpoints hold.

    A step clips the gradients, adds the regularizers' gradients, and updates. `parameters` may be a
    list of groups: dicts of "params" and of the arguments that differ for those. A group's
    "learning_rate" is a factor on the optimizer's, and each group is clipped by itself.
    """

    # The update op. operators/training/ has its arithmetic and the list of its states.
    _op: str

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
        **settings: Any,
    ) -> None:
        if not hasattr(self, "_op"):
            fail(NotImplementedError, "Optimizer is only a base: use or extend SGD, Adam, ...")
        self._learning_rate = (
            learning_rate
            if isinstance(learning_rate, LRScheduler)
            else number(type(self).__name__, "the learning rate", learning_rate, least=0)
        )
        self._settings = self._checked(
            {"weight_decay": weight_decay, "grad_clip": grad_clip, **settings}
        )
        self._groups: dict[str, Settings] = {}  # By parameter. A group shares one dict.
        self._parameters = None if parameters is None else self._read_groups(parameters)
        self._state_options: dict[str, Any] = {}  # The arguments of _core.StateOptions.
        self._name = unique_name.generate(name or self._op)
        self._counts_version = 0  # Changes when a parameter gets a step count of its own.

    def _checked(self, settings: Settings) -> Settings:
        kind, checked = type(self).__name__, dict(settings)
        for key, value in settings.items():
            if key == "grad_clip":
                if not isinstance(value, ClipGradBase | None):
                    fail(TypeError, f"grad_clip must be one of nn.ClipGradBy..., not {value!r}")
            elif key == "weight_decay":
                if not isinstance(value, WeightDecayRegularizer | None):
                    checked[key] = L2Decay(number(kind, key, value))
            elif not isinstance(value, bool):
                checked[key] = number(kind, key, value, least=0)
                if key in _FRACTIONS and value >= 1:
                    fail(ValueError, f"{kind}: {key} must be in [0, 1), not {value}")
        return checked

    def _read_groups(self, parameters: Parameters) -> list[Variable | str]:
        if isinstance(parameters, Mapping):
            fail(TypeError, "parameters must be a list of parameters or of groups, not one dict")
        members = []
        for entry in as_list(parameters):
            if not isinstance(entry, Mapping):
                members.append(entry)
                continue
            allowed = ["params", "learning_rate", *self._settings]
            if "params" not in entry or not set(entry) <= set(allowed):
                fail(ValueError, f"a group needs 'params' and takes {allowed}, not {list(entry)}")
            own = self._checked({key: entry[key] for key in entry if key != "params"})
            settings = self._settings | own
            for member in as_list(entry["params"]):
                if self._groups.setdefault(_name_of(member), settings) is not settings:
                    fail(ValueError, f"the parameter {_name_of(member)!r} is in two groups")
                members.append(member)
        return members

    def step(self) -> None:
        """Updates each of its parameters that has a gradient from `backward()`."""
        take_step(self._stepped(), lambda pairs: self._apply(trained_pairs(pairs), None))

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Sets its parameters' gradients to zeros, or to None. A step skips only the latter."""
        clear_gradients(self._stepped(), to_zero=set_to_zero)

    clear_gradients = clear_grad

    def _stepped(self) -> list[Variable]:
        if self._parameters is None:
            kind = type(self).__name__
            fail(ValueError, f"{kind} needs its parameters: pass parameters=net.parameters()")
        return [variable("parameters", parameter) for parameter in self._parameters]

    def state_dict(self) -> dict[str, Any]:
        """Copies of its step count, rate, schedule and states, for `paddle.save`."""
        return _saved_state.read(self)

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restores all of that, or nothing. Parameters are matched by their positions."""
        _saved_state.write(self, state_dict)

    def minimize(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameters: Named = None,
        no_grad_set: Named = None,
    ) -> tuple[list[Operator], Pairs]:
        """Returns the update ops, and (parameter, gradient) for each trained parameter.

        In a trace that has called `backward()`, it is `step()`.
        """
        if (trace := current_trace()) is not None and trace.gradients.losses:
            self.step()
            return [], []
        with self._once(loss, parameters) as chosen:
            pairs = self.backward(loss, startup_program, chosen, no_grad_set)
            return self._apply(trained_pairs(pairs), startup_program), pairs

    def backward(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameters: Named = None,
        no_grad_set: Named = None,
        callbacks: None = None,
    ) -> Pairs:
        """The first half of `minimize`: the gradients."""
        unsupported("backward", callbacks=callbacks is not None)
        chosen = self._parameters if parameters is None else parameters
        return append_backward(loss, chosen, no_grad_set)

    def apply_gradients(self, params_grads: GivenPairs) -> list[Operator]:
        """The second half of `minimize`: clipping, regularizers and the updates."""
        return self._apply(trained_pairs(params_grads), None)

    @contextmanager
    def _once(self, loss: Variable, parameters: Named) -> Iterator[Named]:
        """Wraps a `minimize`, and refuses to repeat one, which would double its step.

        It yields the parameters to train, since the given ones may be an iterator.
        """
        main = variable("minimize", loss)._program
        chosen = self._parameters if parameters is None else as_list(parameters)
        block = main._desc.current_block()
        steps = {
            (self._name, loss.name, _name_of(parameter), block)
            for parameter in (main.all_parameters() if chosen is None else chosen)
        }
        if not steps.isdisjoint(main._steps):
            fail(
                ValueError,
                f"minimize: this {type(self).__name__} minimizes {loss.name!r} already, and a "
                "second call would take two steps in each run",
            )
        yield chosen
        main._steps |= steps

    @add_source_line()
    def _apply(
        self, pairs: Pairs, startup: Program | None, condition: Variable | None = None
    ) -> list[Operator]:
        """Appends a step. With a `condition`, only the runs in which it holds take the step."""
        main = pairs[0][0]._program
        rate_name = f"{self._name}.learning_rate"
        with update_guard(main, startup), updating(self, pairs):
            if isinstance(self._learning_rate, LRScheduler):
                main._schedules[rate_name] = Schedule(self._learning_rate, self._name)
            pairs = [(p, self._regularized(p, gradient)) for p, gradient in self._clipped(pairs)]
            record_source_line(main)
            _core.apply_gradients(
                [(parameter._var, gradient._var) for parameter, gradient in pairs],
                record_source_line(default_startup_program()),
                self._op,
                _core.StateOptions(**self._state_options),
                self._given_rate(),
                self._name,
                {p.name: (self._rate_factor(p), self._attrs(p)) for p, _ in pairs},
                None if condition is None else condition._var,
            )
        block = main.current_block()
        updates = [op for op in block._block.ops if op.type == self._op][-len(pairs) :]
        return [Operator(block, op) for op in updates]

    def _settings_of(self, parameter: Variable) -> Settings:
        return self._groups.get(parameter.name, self._settings)

    def _clipped(self, pairs: Pairs) -> Pairs:
        groups: dict[int, Pairs] = {}
        for pair in pairs:
            groups.setdefault(id(self._settings_of(pair[0])), []).append(pair)
        clipped: Pairs = []
        for group in groups.values():
            clip = self._settings_of(group[0][0])["grad_clip"]
            clipped += group if clip is None else clip(group)
        return clipped

    def _regularizer(self, parameter: Variable) -> WeightDecayRegularizer | None:
        """The regularizer of a parameter whose ParamAttr names none."""
        regularizer: WeightDecayRegularizer | None = self._settings_of(parameter)["weight_decay"]
        return regularizer

    def _regularized(self, parameter: Variable, gradient: Variable) -> Variable:
        own = parameter._program._settings_of(parameter.name).regularizer
        regularizer = own or self._regularizer(parameter)
        if regularizer is None or regularizer._coeff == 0:
            return gradient
        return gradient + regularizer._gradient(parameter)

    def _rate_factor(self, parameter: Variable) -> float:
        own = parameter._program._settings_of(parameter.name).learning_rate
        return float(self._settings_of(parameter).get("learning_rate", own))

    def _attrs(self, parameter: Variable) -> dict[str, Any]:
        """The attributes of the parameter's update op."""
        others = ("learning_rate", "weight_decay", "grad_clip")
        return {k: value for k, value in self._settings_of(parameter).items() if k not in others}

    def _given_rate(self) -> float:
        rate = self._learning_rate
        return float(rate() if isinstance(rate, LRScheduler) else rate)

    def get_lr(self) -> float:
        """The rate of the next step."""
        trace = current_trace()
        rate: float = self._next_rate() if trace is None else trace.rate(self._next_rate)
        return rate

    def _next_rate(self) -> float:
        rate = global_scope().find_var(f"{self._name}.learning_rate")
        if rate is None or isinstance(self._learning_rate, LRScheduler):
            return self._given_rate()
        return float(np.asarray(rate))

    def set_lr(self, value: float) -> None:
        """Sets the rate in the global scope. Running the startup program sets it back."""
        if isinstance(self._learning_rate, LRScheduler):
            fail(RuntimeError, "set_lr: the rate of this optimizer belongs to its LRScheduler")
        if (trace := current_trace()) is not None:
            trace.repeat(self.set_lr, value)
            return
        self._learning_rate = number("set_lr", "the learning rate", value, least=0)
        global_scope().var(f"{self._name}.learning_rate").set(np.float64(self._learning_rate))
