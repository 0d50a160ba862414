"""`to_static`: a function whose calls run a trace, which is made again only when it must be."""

from __future__ import annotations

import copy
import functools
import logging
import operator
import warnings
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from types import MethodType
from typing import Any

import numpy as np

from oarlock import _core
from oarlock._graph import dtypes
from oarlock._graph.dtypes import Array
from oarlock._graph.grad_mode import is_grad_enabled
from oarlock._graph.input_spec import InputSpec
from oarlock._graph.nest import leaves
from oarlock._graph.number import Number
from oarlock._graph.program import current_trace, is_guarded
from oarlock._graph.variable import Variable
from oarlock._runtime.scope import global_scope
from oarlock._runtime.strategy import BuildStrategy
from oarlock._trace.array import TensorArray, map_tensors, with_items
from oarlock._trace.dispatch import call_layer
from oarlock._trace.step import Step
from oarlock._trace.trace import Trace
from oarlock._trace.values import choose_values, needs_feed, value_of
from oarlock._trace.watch import Watch

_MOST_TRACES = 256  # For one function. The least recently used go first.
_CHANGES_BEFORE_WARNING = 20
_log = logging.getLogger("oarlock")
_shape_of = np.ndarray.shape.__get__


class _InProgram(Exception):
    """An argument is a variable that only a run of its program gives a value."""


class _Identity:
    """An argument that counts by identity. It holds the object, so that its id is not reused."""

    def __init__(self, item: object) -> None:
        self.item = item

    def __hash__(self) -> int:
        return id(self.item)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.item is self.item


class _Arguments:
    """Splits the arguments of a call into arrays, numbers, and a key for all the rest."""

    __slots__ = ("arrays", "numbers")

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self.numbers: list[Any] = []

    def key(self, x: Any) -> Any:
        if isinstance(x, np.ndarray):
            self.arrays.append(x)
            return (
                (x.dtype, x.stop_gradient, x._sources)
                if type(x) is TensorArray
                else (x.dtype, True, TensorArray._sources)
            )
        kind = type(x)
        if kind is float or kind is int or isinstance(x, np.number):
            self.numbers.append(x)
            return kind
        if isinstance(x, list | tuple):
            return kind, *map(self.key, x)
        if isinstance(x, dict):
            return kind, *((name, self.key(x[name])) for name in x)
        if isinstance(x, Variable) and not x.persistable:
            if needs_feed(x) or (is_guarded() and x._value is None):
                raise _InProgram
            return self.key(value_of(x))
        return (kind, x) if isinstance(x, str | bool | None) else _Identity(x)


def _substitute(x: Any, arrays: Iterator[Variable], numbers: Iterator[Any], watch: Watch) -> Any:
    """Rebuilds the arguments for a trace, in the order in which `_Arguments.key` visits them."""
    if isinstance(x, np.ndarray) or (isinstance(x, Variable) and not x.persistable):
        return next(arrays)
    if type(x) in (float, int) or isinstance(x, np.number):
        return next(numbers)
    if isinstance(x, list | tuple):
        items = [_substitute(item, arrays, numbers, watch) for item in x]
        return getattr(type(x), "_make", list if isinstance(x, list) else tuple)(items)
    if isinstance(x, dict):
        return with_items(x, [_substitute(item, arrays, numbers, watch) for item in x.values()])
    watch.add(x)
    return x


class _PerInstance(dict[Any, "StaticFunction"]):
    """The traced methods of an object. A copy of the object starts with none."""

    owner = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return _PerInstance, ()


class StaticFunction:
    """Calling it with arrays runs a trace of the function. With variables it appends the ops."""

    def __init__(
        self,
        function: Callable[..., Any],
        input_spec: Sequence[Any] | None = None,
        build_strategy: BuildStrategy | None = None,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function, self.input_spec, self.build_strategy = function, input_spec, build_strategy
        self._open_shapes = [
            spec.shape for spec in leaves(input_spec or []) if isinstance(spec, InputSpec)
        ]
        self._steps: OrderedDict[Hashable, list[Step]] = OrderedDict()
        self._changes_in_a_row = 0
        self.last_call: tuple[tuple[Any, ...], dict[str, Any]] | None = None

    def __get__(self, instance: object, owner: type | None = None) -> StaticFunction:
        if instance is None:
            return self
        methods = vars(instance).get("_traced_methods")
        if methods is None or methods.owner != id(instance):  # A shallow copy has its original's.
            methods = vars(instance)["_traced_methods"] = _PerInstance()
            methods.owner = id(instance)
        if self not in methods:
            bound = MethodType(self.function, instance)
            methods[self] = StaticFunction(bound, self.input_spec, self.build_strategy)
        method: StaticFunction = methods[self]
        return method

    def __deepcopy__(self, memo: dict[int, Any]) -> StaticFunction:
        function = copy.deepcopy(self.function, memo)
        return StaticFunction(function, self.input_spec, self.build_strategy)

    def __reduce__(self) -> tuple[Any, ...]:
        return StaticFunction, (self.function, self.input_spec)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if current_trace() is None:
            try:
                step, given = self._step_for(args, kwargs)
            except _InProgram:
                pass
            else:
                return step.run(given.arrays, given.numbers, self.build_strategy)
        return call_layer(self.function, args, kwargs)

    def explain(self, *args: Any, **kwargs: Any) -> _core.Explanation:
        """The plan that a call with these arguments would follow, without running it."""
        step, given = self._step_for(args, kwargs)
        return step.explain(given.arrays, given.numbers, self.build_strategy)

    def _shapes(self, arrays: list[Array]) -> tuple[tuple[int, ...], ...]:
        shapes = list(map(_shape_of, arrays))
        for index, spec in enumerate(self._open_shapes[: len(shapes)]):
            if len(spec) == len(shapes[index]):
                shapes[index] = tuple(
                    -1 if a < 0 else b for a, b in zip(spec, shapes[index], strict=True)
                )
        return tuple(shapes)

    def _step_for(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Step, _Arguments]:
        given = _Arguments()
        structure = *map(given.key, args), given.key(kwargs) if kwargs else None
        shapes = self._shapes(given.arrays)
        key = structure, shapes, is_grad_enabled()
        steps = self._steps.get(key, [])
        for step in tuple(steps):
            trace = step.trace
            assert trace.watch is not None
            if (name := trace.watch.changed_name()) is not None:
                self._note_change(name)
                steps.remove(step)
            elif (
                trace.watch.edited_hold()
                and trace.gradients.effect.apply(global_scope()._gradients) is not None
                and (not trace.pins or all(f(given.numbers) == x for f, x in trace.pins))
            ):
                self._steps.move_to_end(key)
                self._changes_in_a_row = 0
                return step, given
        step, changed = self._trace(args, kwargs, given, shapes)
        if changed is None:
            self._keep(key, step)
        if changed is not None or (len(steps) > 1 and step.trace.pins):
            self._note_change(changed or "a number that Python computes with")
        return step, given

    def _note_change(self, name: str) -> None:
        self._changes_in_a_row += 1
        message = f"{self.function!r} must be traced again, since it reads {name}, which changes"
        _log.debug("%s", message)
        if self._changes_in_a_row == _CHANGES_BEFORE_WARNING:
            warnings.warn(
                f"{message}. That is slow: pass it as an argument, for use by tensor functions",
                stacklevel=4,
            )

    def _keep(self, key: Hashable, step: Step) -> None:
        self._steps.setdefault(key, []).append(step)
        self._steps.move_to_end(key)
        while sum(map(len, self._steps.values())) > _MOST_TRACES:
            oldest = next(iter(self._steps))
            del self._steps[oldest][:1]
            if not self._steps[oldest]:
                del self._steps[oldest]

    def _trace(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        given: _Arguments,
        shapes: Sequence[Sequence[int]],
    ) -> tuple[Step, str | None]:
        choose_values()
        watch = Watch(self.function)
        trace = Trace(watch=watch)
        with trace.recording():
            step = Step(trace, self._call_in(trace, watch, args, kwargs, given, shapes))
        trace.switches = watch.undo_switches()
        for parameter in trace.program._borrowed.values():
            watch.add_edited("stop_gradient", parameter)
        changed = watch.close(trace.has_read) or trace.single_use_reason
        if changed is None and watch.counter is not None:
            message = (
                f"{self.function!r} changes {watch.counter}, which happens only while it is traced"
            )
            warnings.warn(f"{message}. Count outside the function", stacklevel=4)
        step.close()
        self.last_call = map_tensors(_described, (args, kwargs))
        return step, changed

    def _call_in(
        self,
        trace: Trace,
        watch: Watch,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        given: _Arguments,
        shapes: Sequence[Sequence[int]],
    ) -> Any:
        inputs = []
        for array, shape in zip(given.arrays, shapes, strict=True):
            inputs.append(trace.argument(shape, array.dtype))
            trace.note_fed(inputs[-1], array)
        numbers = [
            Number(x, operator.itemgetter(index), trace.pins)
            for index, x in enumerate(given.numbers)
        ]
        args, kwargs = _substitute((args, kwargs), iter(inputs), iter(numbers), watch)
        return self.function(*args, **kwargs)


def _described(x: Any) -> InputSpec:
    return InputSpec(tuple(x.shape), dtypes.resolve(x.dtype))
