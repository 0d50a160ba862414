"""A trace runs a Python function once on variables, and records it as an ordinary program."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from oarlock import _core
from oarlock._graph import dtypes
from oarlock._graph.build import constant, declared_in, record_source_line, size_of
from oarlock._graph.dtypes import Array
from oarlock._graph.errors import fail
from oarlock._graph.number import Formula, Number, Pins, example_of, formula_of, numbers_in
from oarlock._graph.program import Program, thread_guard
from oarlock._graph.shape import Shape
from oarlock._graph.variable import Variable
from oarlock._trace.array import TRACE_THE_STEP, TensorArray, as_tensor
from oarlock._trace.gradients import Gradients
from oarlock._trace.values import value_of
from oarlock._trace.watch import Watch

_RATE_ORDER = "this function both changes a learning rate and computes with it; pass the rate in"


class _LatePins(Pins):
    """Of a rate that is read after the function has changed it. That can only be returned."""

    def append(self, pin: object) -> None:
        fail(RuntimeError, _RATE_ORDER)


def _as_array(value: Any, dtype: str) -> Array:
    """As `np.array`, which refuses an integer that the type cannot hold."""
    return (
        dtypes.converted(np.asarray(value), dtype)
        if dtype == "bfloat16"
        else np.array(value, dtype)
    )


class Trace:
    """The program, and all else that a later call must do to repeat the function."""

    def __init__(self, *, watch: Watch | None = None, is_for_file: bool = False) -> None:
        self.program, self.startup = Program(), Program()
        self.program._startup = self.startup
        self.watch = watch
        self._is_for_file = is_for_file
        self.gradients = Gradients(self.program)
        self.arguments: list[str] = []  # The inputs that the arrays of a call are fed to.
        self.formulas: dict[str, Formula] = {}  # The other inputs, with what computes each.
        self._captured: dict[int, Variable] = {}  # By the id of the array.
        self.wanting_gradients: list[str] = []  # The inputs whose `grad` the caller can read.
        self.sources: dict[str, frozenset[str]] = {}  # By input; see TensorArray._sources.
        self.pins: Pins = []
        self.overwritten: set[str] = set()
        # Python calls that each later call repeats, such as a scheduler's step.
        self.before_run: list[Formula] = []
        self.after_run: list[Formula] = []
        self.switches: list[tuple[object, str, object]] = []  # Attributes, as it leaves them.
        self.has_stepped = False
        self.is_updating = False  # Set while an optimizer appends its step.
        self.may_have_gradients = True  # Cleared by `no_grad` and `detach`, to be on the safe side.
        self.late_pins = _LatePins()
        self.single_use_reason: str | None = None

    @contextmanager
    def recording(self) -> Iterator[None]:
        self.program._trace, self.program._live = self, WeakValueDictionary()
        try:
            with thread_guard(self.program, self.startup):
                yield
        finally:
            self.program._trace = None

    def _new_input(self, name: str, shape: Sequence[int], dtype: Any) -> Variable:
        desc = record_source_line(self.program)
        return Variable(self.program, desc.data(name, shape, dtypes.resolve(dtype)))

    def argument(self, shape: Sequence[int], dtype: Any, name: str | None = None) -> Variable:
        self.arguments.append(name or f"argument_{len(self.arguments)}")
        return self._new_input(self.arguments[-1], shape, dtype)

    def _computed_input(self, shape: Sequence[int], dtype: Any, formula: Formula) -> Variable:
        name = f"captured_{len(self.formulas)}"
        self.formulas[name] = formula
        return self._new_input(name, shape, dtype)

    def input_for(self, value: Any, dtype: str) -> Variable | None:
        """An input that is fed `value` as it is at each call, or None if that cannot change."""
        if numbers := numbers_in(value):
            if any(x._pins is self.late_pins for x in numbers):
                fail(RuntimeError, _RATE_ORDER)
            formula, shape = formula_of(value), np.shape(example_of(value))
            return self._computed_input(
                shape, dtype, lambda given: _as_array(formula(given), dtype)
            )
        is_held = self.watch is not None and self.watch.names_array(value)
        is_held = is_held and dtypes.name_of(value.dtype) in dtypes.NAMES
        if not (is_held or isinstance(value, TensorArray)) or self._is_for_file:
            return None
        if id(value) not in self._captured:
            fed = self._computed_input(value.shape, value.dtype, lambda _: value)
            self.note_fed(fed, value)
            self._captured[id(value)] = fed
        return self._captured[id(value)]

    def note_fed(self, x: Variable, value: object) -> None:
        if isinstance(value, TensorArray):
            x._var.stop_gradient = value.stop_gradient
            if not value.stop_gradient:
                self.wanting_gradients.append(x.name)
            if value._sources:
                self.sources[x.name] = value._sources

    def has_read(self, x: Variable) -> bool:
        return id(x._value) in self._captured

    def lift(self, x: Variable | np.ndarray[Any, Any]) -> Variable:
        """Returns a variable that this trace's ops can read for a tensor from anywhere."""
        if isinstance(x, Variable) and (x.persistable or x._program is self.program):
            return x
        array = value_of(x) if isinstance(x, Variable) else x
        tensor = array if isinstance(array, TensorArray) else as_tensor(array)
        return constant(tensor, dtypes.resolve(tensor.dtype))

    def var_to_read(self, x: Variable) -> _core.Var:
        if not x.persistable:
            return self.lift(x)._var
        var = self.gradients.latest.get(x.name) or declared_in(self.program, x)
        if (
            x.is_parameter
            and x._program is not self.program
            and var.stop_gradient != x.stop_gradient
        ):
            return self.gradients.renew(x)  # It has been frozen or unfrozen since its last use.
        return var

    def note_overwritten(self, variables: Iterable[Variable]) -> None:
        for x in variables:
            self.overwritten.add(x.name)
            if x.trainable or x.name in self.gradients.latest:
                self.gradients.renew(x)

    def note_switch(self, x: object, name: str) -> None:
        """Is called before a layer's mode or a parameter's flag is set, which each call repeats."""
        if self.watch is not None:
            self.watch.switches.setdefault((id(x), name), (x, name, getattr(x, name)))

    def check_sources(self, parameters: Iterable[Variable]) -> None:
        """Refuses a step whose gradients should have gone on into an input that was computed."""
        names = {x.name for x in parameters}
        for name, sources in self.sources.items():
            if (cut_off := sources & names) and self.gradients.reach(name):
                fail(
                    RuntimeError,
                    f"step: an input was computed from {min(cut_off)!r} outside the trace, so that "
                    f"gets no gradient through it. {TRACE_THE_STEP}. Or detach() the input",
                )

    def note_update(self, parameters: Iterable[Variable]) -> None:
        """Is called after an optimizer has appended a step."""
        if self.after_run:
            fail(RuntimeError, "a learning rate cannot change between two steps of one traced call")
        self.has_stepped = True
        self.note_overwritten(parameters)

    def sizes_of(self, x: Variable) -> Shape:
        sizes: list[Any] = [size_of(x, axis) for axis in range(x.ndim)]
        return Shape(sizes)

    def rate(self, read: Callable[[], float]) -> Any:
        """A learning rate, or a scheduler's position, that each call reads anew."""
        is_late = bool(self.after_run or self.before_run)
        return Number(read(), lambda _: read(), self.late_pins if is_late else self.pins)

    def repeat(self, function: Callable[..., object], *arguments: Any) -> None:
        """Has each call, this one included, change a learning rate by calling the function."""
        formulas = [formula_of(x) for x in arguments]
        effects = self.after_run if self.has_stepped else self.before_run
        effects.append(lambda numbers: function(*(formula(numbers) for formula in formulas)))

    def end(self) -> list[Variable]:
        """Returns the variables that the user's code still holds, as a hook's captures are."""
        self.gradients.release()
        self._captured.clear()
        live, self.program._live = list((self.program._live or {}).values()), None
        return [x for x in live if not x.persistable and x._var.block == 0]
