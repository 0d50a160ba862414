"""`backward()`, `grad` and `clear_grad()` in a trace.

A parameter's gradient is a variable while the trace lasts. One that is left at the end goes to a
persistable, where a later call finds it. A trace that has asked what an earlier call left is valid
only while the answers are the same.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from oarlock import _core
from oarlock._graph.build import call, call_many, declared_in, record_source_line
from oarlock._graph.errors import add_source_line, fail
from oarlock._graph.program import Program
from oarlock._graph.variable import Variable
from oarlock._runtime import owned
from oarlock._runtime.scope import GradientState, global_scope


def stored_name(parameter: str) -> str:
    return f"{parameter}@GRAD.held"


def cleared(state: GradientState, names: Iterable[str], *, to_zero: bool) -> GradientState:
    chosen = frozenset(names)
    zeroed = state.zeroed | (state.held & chosen) if to_zero else state.zeroed - chosen
    return GradientState(state.held - chosen, zeroed)


class GradientEffect:
    """What a trace assumes about the gradients that earlier calls left, and what it leaves."""

    def __init__(self) -> None:
        self.was_held: dict[str, bool] = {}
        self.existed: dict[str, bool] = {}  # Held or zeroed.
        self.written: set[str] = set()  # Given a gradient, which may have been cleared since.
        self.held: set[str] = set()
        self.zeroed: set[str] = set()
        self.dropped: set[str] = set()
        self._known: dict[GradientState, GradientState | None] = {}

    def apply(self, state: GradientState) -> GradientState | None:
        """The state after a call, or None if the trace does not hold for this state."""
        if state not in self._known:
            if len(self._known) > 8:
                self._known.clear()
            self._known[state] = self._after(state)
        return self._known[state]

    def _after(self, state: GradientState) -> GradientState | None:
        if any((name in state.held) != held for name, held in self.was_held.items()) or any(
            (name in state.held or name in state.zeroed) != existed
            for name, existed in self.existed.items()
        ):
            return None
        after = cleared(state, self.dropped, to_zero=False)
        after = cleared(after._replace(held=after.held | self.written), self.zeroed, to_zero=True)
        after = GradientState(after.held | self.held, after.zeroed - self.held)
        return state if after == state else after


class Gradients:
    """The gradients of one trace."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._before = global_scope()._gradients
        self.effect = GradientEffect()
        self._sums: dict[str, Variable] = {}
        self.losses: list[tuple[Variable, Variable | None]] = []
        # For a parameter that has been overwritten, a variable for each of its later values.
        self._versions: dict[str, list[_core.Var]] = {}
        self.latest: dict[str, _core.Var] = {}

    def renew(self, parameter: Variable) -> _core.Var:
        """Gives its present value a name, so that a later `backward` stops there, at the latest."""
        self.latest.pop(parameter.name, None)
        var = declared_in(self._program, parameter)
        (version,) = self._program._desc.append("stop_gradient", [var], {}, [])
        if version.block == 0:
            version.stop_gradient = parameter.stop_gradient
            self._versions.setdefault(parameter.name, []).append(version)
            self.latest[parameter.name] = version
        elif var.stop_gradient and not parameter.stop_gradient:
            fail(RuntimeError, f"{parameter!r} cannot be unfrozen inside a branch or a loop's body")
        return version

    def _differentiate(
        self, loss: Variable, weight: Variable | None, sources: Sequence[_core.Var]
    ) -> list[Variable | None]:
        record_source_line(self._program)
        with add_source_line("backward: "):
            found = _core.gradients(
                [loss._var], list(sources), [None if weight is None else weight._var], []
            )
        return [None if var is None else Variable(self._program, var) for var in found]

    def backward(self, loss: Variable, weight: Variable | None) -> None:
        if self._program._desc.current_block() != 0:
            fail(RuntimeError, "backward: it cannot be called inside a branch or a loop's body")
        self.losses.append((loss, weight))
        sources = [
            (parameter, var)
            for parameter in self._program.all_parameters()
            for var in (parameter._var, *self._versions.get(parameter.name, ()))
            if not var.stop_gradient
        ]
        found = self._differentiate(loss, weight, [var for _, var in sources])
        for (parameter, _), gradient in zip(sources, found, strict=True):
            if gradient is not None:
                earlier = self._held(parameter)
                self.set(parameter, gradient if earlier is None else call("add", earlier, gradient))

    def _stored(self, parameter: Variable) -> Variable:
        name, desc = stored_name(parameter.name), self._program._desc
        owned.share_fate(parameter.name, name)
        return Variable(self._program, desc.persistable(name, parameter.shape, parameter.dtype))

    def _held(self, parameter: Variable) -> Variable | None:
        name, effect = parameter.name, self.effect
        if name not in self._sums and name not in effect.zeroed | effect.dropped:
            effect.was_held[name] = name in self._before.held
            if effect.was_held[name]:
                self._sums[name] = self._stored(parameter)
        return self._sums.get(name)

    def of(self, x: Variable) -> Variable | None:
        if not x.is_parameter:
            return self._of_temporary(x)
        name, effect = x.name, self.effect
        if (held := self._held(x)) is not None:
            return held
        if name not in effect.written:
            if name in effect.dropped:
                return None
            effect.existed[name] = name in self._before.held | self._before.zeroed
            if not effect.existed[name]:
                return None
        return call("zeros_like", x)

    def _of_temporary(self, x: Variable) -> Variable | None:
        total = None
        for loss, weight in self.losses:
            if (part := self._differentiate(loss, weight, [x._var])[0]) is not None:
                total = part if total is None else call("add", total, part)
        return total

    def reach(self, name: str) -> bool:
        """Whether a `backward` so far would have given this input a gradient."""
        x = self._program.global_block().var(name)
        stopped, x._var.stop_gradient = x._var.stop_gradient, False
        try:
            return self._of_temporary(x) is not None
        finally:
            x._var.stop_gradient = stopped

    def set(self, parameter: Variable, gradient: Variable) -> None:
        self._sums[parameter.name] = gradient
        self._program._borrowed.setdefault(parameter.name, parameter)
        self.effect.written.add(parameter.name)
        self.effect.held.add(parameter.name)

    def clear(self, names: Iterable[str], *, to_zero: bool) -> None:
        for name in names:
            self._sums.pop(name, None)
            self.effect.held.discard(name)
            (self.effect.zeroed if to_zero else self.effect.dropped).add(name)
            if not to_zero:
                self.effect.written.discard(name)

    def store(self) -> None:
        """Appends the ops that keep the gradients that were not cleared."""
        for name in sorted(self.effect.held):
            call_many("assign", [self._sums[name]], [self._stored(self._program._borrowed[name])])

    def release(self) -> None:
        self._sums.clear()
        self.losses.clear()
