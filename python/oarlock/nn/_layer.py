"""The base of layers: they make parameters once, and append ops each time they are called."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from oarlock._graph import dtypes, unique_name
from oarlock._graph.build import variable
from oarlock._graph.errors import fail, unsupported
from oarlock._graph.mode import may_give_values, mode
from oarlock._graph.program import current_trace, is_guarded
from oarlock._graph.variable import Edits, Variable
from oarlock._missing import refuse_missing
from oarlock._ops import creation
from oarlock._runtime import copies
from oarlock._runtime.scope import to_array
from oarlock._trace import values
from oarlock._trace.dispatch import call_layer, taking_arrays
from oarlock._trace.function import StaticFunction
from oarlock._trace.methods import clear_gradients
from oarlock.nn._parameter import ParamAttrLike, make_parameter
from oarlock.nn.initializer import Constant, Initializer, XavierUniform

__all__ = ["Layer"]

Attr: TypeAlias = ParamAttrLike
_L = TypeVar("_L", bound="Layer")
_T = TypeVar("_T")

_TABLES = ("_parameters", "_sub_layers", "_buffers")
_assign = taking_arrays(creation.assign)


def _snake_case(name: str) -> str:
    """LSTMCell is lstm_cell, and BatchNorm2D is batch_norm2d."""
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _distinct(named: Iterator[tuple[str, _T | None]]) -> Iterator[tuple[str, _T]]:
    """Yields each item once, under the first of its names."""
    seen = set()
    for name, item in named:
        key = item.name if isinstance(item, Variable) else id(item)
        if item is not None and key not in seen:
            seen.add(key)
            yield name, item


class HookHandle:
    def __init__(
        self, hooks: dict[HookHandle, Callable[..., Any]], hook: Callable[..., Any]
    ) -> None:
        Edits.count += 1
        self._hooks, hooks[self] = hooks, hook

    def remove(self) -> None:
        Edits.count += 1
        self._hooks.pop(self, None)


class Layer:
    """A subclass defines `forward`. Parameters and layers that it sets as attributes are its own.

    A call on arrays gives values. The ops of a call on variables go to their program, so several
    programs can share one layer. Its parameters are then initialized in the startup program that
    was current when they were made.
    """

    def __init__(self, name_scope: str | None = None, dtype: DTypeLike = "float32") -> None:
        self._parameters: dict[str, Variable | None] = {}
        self._sub_layers: dict[str, Layer | None] = {}
        self._buffers: dict[str, Variable | None] = {}
        self._unsaved_buffers: set[str] = set()
        self._full_name = unique_name.generate(name_scope or _snake_case(type(self).__name__))
        self._dtype = dtype
        self._pre_hooks: dict[HookHandle, Callable[..., Any]] = {}
        self._post_hooks: dict[HookHandle, Callable[..., Any]] = {}
        self._traced_call: StaticFunction | None = None  # Set by `to_static`.
        self.training = True

    def full_name(self) -> str:
        """What the default names of its parameters start with."""
        return self._full_name

    def __call__(self, *inputs: Any, **kwargs: Any) -> Any:
        self._require_initialised()
        if (trace := current_trace()) is None:
            if (traced := self._traced()) is not None:
                return traced(*inputs, **kwargs)
        elif trace.watch is not None:
            trace.watch.add(self)
        return call_layer(self._call, inputs, kwargs)

    def _traced(self) -> StaticFunction | None:
        """What `to_static` has made of its call or of its `forward`, if anything."""
        if self._traced_call is not None:
            return self._traced_call.__get__(self)
        has_hooks = self._pre_hooks or self._post_hooks
        return self.forward if isinstance(self.forward, StaticFunction) and not has_hooks else None

    def _call(self, *inputs: Any, **kwargs: Any) -> Any:
        for hook in list(self._pre_hooks.values()):
            if (changed := hook(self, inputs)) is not None:
                inputs = changed if isinstance(changed, tuple) else (changed,)
        output = self.forward(*inputs, **kwargs)
        for hook in list(self._post_hooks.values()):
            if (changed := hook(self, inputs, output)) is not None:
                output = changed
        return output

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Calls `hook(layer, inputs)` before each `forward`. It may return other inputs."""
        return HookHandle(self._pre_hooks, hook)

    def register_forward_post_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Calls `hook(layer, inputs, output)` after each `forward`. It may return an output."""
        return HookHandle(self._post_hooks, hook)

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        clear_gradients(self.parameters(), to_zero=set_to_zero)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        fail(NotImplementedError, f"{type(self).__name__} does not define forward")

    # Parameters, sublayers and buffers.

    def create_parameter(
        self,
        shape: Sequence[int],
        attr: Attr = None,
        dtype: DTypeLike | None = None,
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
        device: None = None,
    ) -> Any:
        """None if `attr` is False. By default it starts Xavier uniform, or a bias as zeros."""
        unsupported("create_parameter", device=device is not None)
        self._require_initialised()
        if attr is False:
            return None
        stem = f"{self._full_name}.{'b' if is_bias else 'w'}"
        default = default_initializer or (Constant() if is_bias else XavierUniform())
        return make_parameter(shape, dtypes.resolve(dtype), attr, stem, default)

    def add_parameter(self, name: str, parameter: Variable | None) -> Any:
        if parameter is not None and not variable("add_parameter", parameter).is_parameter:
            fail(TypeError, f"add_parameter: {parameter} is not a parameter")
        self._register("_parameters", name, parameter)
        return parameter

    def add_sublayer(self, name: str, sublayer: _L) -> _L:
        if not isinstance(sublayer, Layer | None):
            fail(TypeError, f"{type(self).__name__}: a sublayer must be a Layer, not {sublayer!r}")
        self._register("_sub_layers", name, sublayer)
        return sublayer

    def register_buffer(self, name: str, tensor: Any, persistable: bool = True) -> None:
        """A tensor that is not trained. Setting the attribute later overwrites its value.

        `state_dict` holds it if `persistable` is set. In a static program, the variable must be
        persistable too.
        """
        if isinstance(tensor, Variable) and tensor._value is not None:
            tensor = tensor._value
        if isinstance(tensor, np.ndarray):
            tensor = values.as_persistable(tensor)
        buffer = None if tensor is None else variable("register_buffer", tensor)
        if buffer is not None and mode.journal is not None and not is_guarded():
            values.pending_buffers[id(buffer)] = buffer
        self._register("_buffers", name, buffer)
        (self._unsaved_buffers.discard if persistable else self._unsaved_buffers.add)(name)

    def _require_initialised(self) -> None:
        if "_full_name" not in vars(self):
            fail(ValueError, f"{type(self).__name__}.__init__ must call super().__init__() first")

    def _register(self, table: str, name: str, part: Variable | Layer | None) -> None:
        self._require_initialised()
        if not isinstance(name, str) or not name:
            fail(TypeError, f"{type(self).__name__}: a part needs a name, not {name!r}")
        for other in _TABLES:
            if other != table:
                vars(self)[other].pop(name, None)
        vars(self)[table][name] = part
        Edits.count += 1

    def _table_with(self, name: str) -> dict[str, Any] | None:
        tables = (vars(self).get(table, {}) for table in _TABLES)
        return next((table for table in tables if name in table), None)

    def __setattr__(self, name: str, value: Any) -> None:
        Edits.count += name not in vars(self) or vars(self)[name] is not value
        table = self._table_with(name)
        if isinstance(value, Layer) or (isinstance(value, Variable) and value.is_parameter):
            self._register(
                "_sub_layers" if isinstance(value, Layer) else "_parameters", name, value
            )
            vars(self).pop(name, None)
        elif table is None:
            super().__setattr__(name, value)
        elif value is None:
            table[name] = None
        elif table is self._buffers and table[name] is None:
            self.register_buffer(name, value, name not in self._unsaved_buffers)
        elif table is self._buffers:
            _assign(value, table[name])
        else:
            kind = "parameter" if table is self._parameters else "Layer"
            fail(TypeError, f"{type(self).__name__}.{name} must be a {kind} or None, not {value!r}")

    def __getattr__(self, name: str) -> Any:
        table = self._table_with(name)
        if table is None and name in ("to", "astype"):
            refuse_missing("Layer", name, ())
        # The normal lookup raises the real error, which may come from inside a property.
        return super().__getattribute__(name) if table is None else table[name]

    def __delattr__(self, name: str) -> None:
        Edits.count += 1
        table = self._table_with(name)
        if table is None:
            super().__delattr__(name)
        else:
            del table[name]

    # The tree of layers. A layer or a variable that occurs twice is listed once.

    def named_children(self) -> Iterator[tuple[str, Layer]]:
        return _distinct(iter(self._sub_layers.items()))

    def children(self) -> Iterator[Layer]:
        return (child for _, child in self.named_children())

    def _walk(self, prefix: str, deep: bool = True) -> Iterator[tuple[str, Layer]]:
        """Yields this layer and its descendants, a shared one once for each of its paths."""
        yield prefix, self
        for name, child in self._sub_layers.items():
            if deep and child is not None:
                yield from child._walk(_joined(prefix, name))

    def _variables(
        self, table: str, prefix: str, deep: bool
    ) -> Iterator[tuple[str, Variable | None]]:
        for path, layer in self._walk(prefix, deep):
            for name, part in vars(layer)[table].items():
                yield _joined(path, name), part

    def named_sublayers(
        self, prefix: str = "", include_self: bool = False
    ) -> Iterator[tuple[str, Layer]]:
        layers = _distinct(self._walk(prefix))
        return ((name, layer) for name, layer in layers if include_self or layer is not self)

    def sublayers(self, include_self: bool = False) -> list[Layer]:
        return [layer for _, layer in self.named_sublayers(include_self=include_self)]

    def named_parameters(
        self, prefix: str = "", include_sublayers: bool = True
    ) -> Iterator[tuple[str, Variable]]:
        return _distinct(self._variables("_parameters", prefix, include_sublayers))

    def parameters(self, include_sublayers: bool = True) -> list[Variable]:
        return [parameter for _, parameter in self.named_parameters("", include_sublayers)]

    def named_buffers(
        self, prefix: str = "", include_sublayers: bool = True
    ) -> Iterator[tuple[str, Variable]]:
        return _distinct(self._variables("_buffers", prefix, include_sublayers))

    def buffers(self, include_sublayers: bool = True) -> list[Variable]:
        return [buffer for _, buffer in self.named_buffers("", include_sublayers)]

    def apply(self: _L, fn: Callable[[Layer], object]) -> _L:
        """Calls `fn` on every layer, each after those below it."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self: _L, mode: bool = True) -> _L:
        """Sets the mode of the dropout and batch norm of later calls. Earlier ops keep theirs."""
        trace = current_trace()
        for layer in self.sublayers(include_self=True):
            if trace is not None:
                trace.note_switch(layer, "training")
            layer.training = mode
        return self

    def eval(self: _L) -> _L:
        return self.train(False)

    # Values.

    def state_dict(
        self,
        destination: dict[str, Variable] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
    ) -> dict[str, Variable]:
        """The parameters and saved buffers, by attribute path. `numpy()` reads one."""
        state = copies.StateDict() if destination is None else destination
        for path, layer in self._walk("", include_sublayers):
            for name, part in (layer._parameters | layer._buffers).items():
                if part is None or name in layer._unsaved_buffers:
                    continue
                if part.persistable or (may_give_values() and id(part) in values.pending_buffers):
                    state[structured_name_prefix + _joined(path, name)] = part
        return state

    def set_state_dict(
        self, state_dict: Mapping[str, Any], use_structured_name: bool = True
    ) -> tuple[list[str], list[str]]:
        """Sets values in the global scope, from arrays or persistables: all of them or none.

        The keys are attribute paths, or else the variables' names. Returns the keys that are
        missing, and those that were not expected.
        """
        if any(not x.persistable and key in state_dict for key, x in self.state_dict().items()):
            values.choose_values()  # Only then does such a buffer have a value to set.
        own = {
            path if use_structured_name else part.name: part
            for path, part in self.state_dict().items()
        }
        pairs = []
        given_variables = [x for x in state_dict.values() if isinstance(x, Variable)]
        current = copies.values_of(x for x in given_variables if x.persistable)
        for key, part in own.items():
            if key not in state_dict:
                continue
            given = state_dict[key]
            if isinstance(given, Variable):
                given = current[given.name] if given.name in current else given.numpy()
            if getattr(given, "dtype", None) == "uint16" and dtypes.is_float(part.dtype):
                given = dtypes.taken_as(given, "bfloat16")  # As paddle.save writes it.
            array = to_array(key, given, part.dtype)
            if array.shape != part.shape or dtypes.name_of(array.dtype) != part.dtype:
                fail(
                    TypeError if array.shape == part.shape else ValueError,
                    f"set_state_dict: {key!r} is {part}, but its value is "
                    f"{array.dtype}{list(array.shape)}",
                )
            pairs.append((part, array))
        copies.set_values(pairs)
        missing = [key for key in own if key not in state_dict]
        return missing, [key for key in state_dict if key not in own]

    set_dict = load_dict = set_state_dict

    def __getstate__(self) -> tuple[list[copies.Snapshot], dict[str, Any]]:
        """Gives a deep copy or a pickle weights of its own, whose values are read atomically."""
        return copies.snapshots([*self.parameters(), *self.buffers()]), vars(self)

    def __setstate__(self, state: tuple[list[Variable], dict[str, Any]]) -> None:
        vars(self).update(state[1])

    def extra_repr(self) -> str:
        """What its repr says besides its sublayers."""
        return ""

    def __repr__(self) -> str:
        lines = "".join(f"({name}): {child!r}\n" for name, child in self._sub_layers.items())
        below = "\n" + textwrap.indent(lines, "  ") if lines else ""
        return f"{type(self).__name__}({self.extra_repr()}{below})"
