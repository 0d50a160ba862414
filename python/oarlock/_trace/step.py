"""A finished trace, and how a call runs it."""

from __future__ import annotations

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias
from weakref import ref

from oarlock import _core
from oarlock._graph.dtypes import Array, kind_of
from oarlock._graph.grad_mode import is_grad_enabled
from oarlock._graph.number import Formula, Number, formula_of
from oarlock._graph.program import Program
from oarlock._graph.variable import Variable
from oarlock._runtime import owned
from oarlock._runtime.executor import thread_executor
from oarlock._runtime.scope import Scope, global_scope
from oarlock._runtime.strategy import BuildStrategy, CompiledProgram
from oarlock._trace.array import TensorArray, tensors_in, with_items
from oarlock._trace.trace import Trace
from oarlock._trace.values import give_first_values, start

# Makes a part of the function's result from the fetched values and the numbers that it returns.
_Builder: TypeAlias = Callable[[list[TensorArray], Sequence[Any]], Any]

_MOST_RECENT_BYTES = 8 << 20
_recent: OrderedDict[bytes, tuple[_core.Program, int]] = OrderedDict()
_recent_lock = threading.Lock()


def _first_equal(desc: _core.Program) -> _core.Program:
    """An equal program that was traced recently, if there is one, since that has its plans."""
    serialized = desc.serialize()
    key = hashlib.sha256(serialized).digest()
    with _recent_lock:
        if key in _recent:
            _recent.move_to_end(key)
            return _recent[key][0]
        _recent[key] = desc, len(serialized)
        while len(_recent) > 512 or sum(size for _, size in _recent.values()) > _MOST_RECENT_BYTES:
            _recent.popitem(last=False)
    return desc


def _object_with(kind: Any, attributes: dict[str, Any]) -> Any:
    made = kind.__new__(kind)
    vars(made).update(attributes)
    return made


class Step:
    """Create it while its trace records, and call `close` once the function's result is dropped."""

    def __init__(self, trace: Trace, result: Any) -> None:
        self.trace = trace
        self._fetches: list[str] = []
        self._numbers: list[
            tuple[Formula, bool]
        ] = []  # Those that it returns, and if each is late.
        self._build = self._builder(result)
        self._has_gradients = bool(trace.gradients.losses)
        found = {
            n: trace.gradients.of(trace.program.global_block().var(n))
            for n in trace.wanting_gradients
        }
        self._gradients = [(n, self._fetch(x.name)) for n, x in found.items() if x is not None]
        trace.gradients.store()
        self._kept: list[tuple[ref[Variable], int]] = []
        self._written: list[tuple[str, int]] = []
        self._started_in: ref[Scope] | None = None

    def _fetch(self, name: str) -> int:
        self._fetches.append(name)
        return len(self._fetches) - 1

    def _builder(self, result: Any) -> _Builder:
        if isinstance(result, Variable):
            index = self._fetch(self.trace.var_to_read(result).name)
            return lambda values, _: values[index]
        if type(result) is Number:
            position = len(self._numbers)
            self._numbers.append((formula_of(result), result._pins is self.trace.late_pins))
            return lambda _, numbers: numbers[position]
        if isinstance(result, dict):
            like = with_items(result, [None] * len(result))
            items = self._builder(list(result.values()))
            return lambda *state: with_items(like, items(*state))
        if tensors_in(getattr(result, "__dict__", None)) and not hasattr(result, "_sub_layers"):
            kind, attributes = type(result), self._builder(vars(result))
            return lambda *state: _object_with(kind, attributes(*state))
        if isinstance(result, list | tuple):
            parts = [self._builder(item) for item in result]
            make = getattr(type(result), "_make", list if isinstance(result, list) else tuple)
            return lambda *state: make([build(*state) for build in parts])
        return lambda *_: result

    def close(self) -> None:
        trace, program = self.trace, self.trace.program
        self._kept = [(ref(x), self._fetch(x.name)) for x in trace.end()]
        inputs = (*trace.arguments, *trace.formulas)
        self._written = [(n, self._fetch(n)) for n in inputs if n in trace.overwritten]
        self._sources: frozenset[str] = frozenset()
        if is_grad_enabled() and trace.may_have_gradients and not self._has_gradients:
            trained = (name for name, x in program._borrowed.items() if x.trainable)
            self._sources = frozenset(trained).union(*trace.sources.values())
        for var in trace.startup._desc.vars():
            if var.persistable:  # An optimizer's state is "<parameter>.<optimizer>.<kind>".
                owned.share_fate(var.name.rsplit(".", 2)[0], var.name)
        self.program: Program = program._copy_with_desc(_first_equal(program._desc))
        self.program._schedules = program._schedules

    def _prepare(self, arrays: Sequence[Array], numbers: Sequence[float]) -> dict[str, Array]:
        """Gives first values to what has none, and returns the feeds."""
        trace, scope = self.trace, global_scope()
        if self._started_in is None or self._started_in() is not scope:
            scope._loaded.resolve_collisions(self.program)
            give_first_values(self.program._borrowed.values())
            start(trace.startup, [x.name for x in trace.startup._desc.vars() if x.persistable])
            self._started_in = ref(scope)
        feed = dict(zip(trace.arguments, arrays, strict=True))
        for name, formula in trace.formulas.items():
            feed[name] = formula(numbers)
        return feed

    def run(
        self,
        arrays: Sequence[Array] = (),
        numbers: Sequence[float] = (),
        strategy: BuildStrategy | None = None,
    ) -> Any:
        trace, scope = self.trace, global_scope()
        feed = self._prepare(arrays, numbers)
        returned = [None if is_late else formula(numbers) for formula, is_late in self._numbers]
        for effect in trace.before_run:
            effect(numbers)
        settings = None if strategy is None else strategy._values
        fetched = thread_executor()._run(self.program, feed, self._fetches, settings, scope)
        scope._gradients = trace.gradients.effect.apply(scope._gradients) or scope._gradients
        values = [array.view(TensorArray) for array in fetched]
        if self._sources:
            for value in values:
                if kind_of(value.dtype) == "f":
                    value._sources = self._sources
        self._deliver(values, feed)
        for x, name, setting in trace.switches:
            setattr(x, name, setting)
        for effect in trace.after_run:
            effect(numbers)
        for position, (formula, is_late) in enumerate(self._numbers):
            if is_late:
                returned[position] = formula(numbers)
        return self._build(values, returned)

    def _deliver(self, values: list[TensorArray], feed: dict[str, Any]) -> None:
        """Hands over the values that reach the user by other ways than the function's result."""
        for reference, index in self._kept:
            if (x := reference()) is not None:
                x._value = values[index]
        for name, index in self._written:
            feed[name][...] = values[index]
        for name, index in self._gradients:
            earlier = feed[name].grad
            feed[name].grad = values[index] if earlier is None else earlier + values[index]

    def explain(
        self, arrays: Sequence[Array], numbers: Sequence[float], strategy: BuildStrategy | None
    ) -> _core.Explanation:
        feed = self._prepare(arrays, numbers)
        return thread_executor().explain(
            CompiledProgram(self.program, strategy), feed, self._fetches
        )


def evaluate(function: Callable[[Trace], Any]) -> Any:
    """Traces the function, runs its program once, and returns its result with values in it."""
    trace = Trace()
    with trace.recording():
        step = Step(trace, function(trace))
    step.close()
    return step.run()
