"""A traced layer as an inference model, and an inference model as a layer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock._formats.files import Path, load_inference_model, save_inference_model
from oarlock._graph.build import record_source_line, var_in
from oarlock._graph.errors import add_source_line, fail, unsupported
from oarlock._graph.input_spec import InputSpec
from oarlock._graph.nest import leaves, map_nest
from oarlock._graph.program import Program, default_main_program
from oarlock._graph.variable import Variable
from oarlock._runtime.scope import is_random_state
from oarlock._trace.function import StaticFunction
from oarlock._trace.trace import Trace
from oarlock._trace.values import choose_values, give_first_values
from oarlock.nn import Layer


def _arguments(
    layer: Any, input_spec: Sequence[Any] | None
) -> tuple[Sequence[Any], dict[str, Any]]:
    if input_spec is not None:
        return input_spec, {}
    traced = layer._traced() or layer.forward if isinstance(layer, Layer) else layer
    if isinstance(traced, StaticFunction) and traced.input_spec is not None:
        return traced.input_spec, {}
    if isinstance(traced, StaticFunction) and traced.last_call is not None:
        return traced.last_call
    fail(ValueError, "jit.save: give input_spec, such as [InputSpec([None, 784], 'float32')]")


def trace_for_inference(
    layer: Any, input_spec: Sequence[Any] | None
) -> tuple[list[Variable], list[Variable]]:
    """Traces a layer in evaluation mode, or a function, and returns its inputs and its outputs."""
    choose_values()
    trace = Trace(is_for_file=True)
    inputs: list[Variable] = []

    def declare(spec: Any) -> Any:
        if not hasattr(spec, "dtype"):
            return spec
        name = spec.name if isinstance(spec, InputSpec) else None
        inputs.append(trace.argument(spec.shape, spec.dtype, name or f"x{len(inputs)}"))
        return inputs[-1]

    layers = layer.sublayers(include_self=True) if isinstance(layer, Layer) else []
    modes = [each.training for each in layers]
    try:
        for each in layers:
            each.training = False
        with trace.recording():
            args, kwargs = map_nest(declare, _arguments(layer, input_spec))
            results = [x for x in leaves(layer(*args, **kwargs)) if isinstance(x, Variable)]
            outputs = [Variable(trace.program, trace.var_to_read(x)) for x in results]
    finally:
        for each, training in zip(layers, modes, strict=True):
            each.training = training
    give_first_values(trace.program._borrowed.values())
    return inputs, outputs


def save(
    layer: Any, path: Path, input_spec: Sequence[Any] | None = None, *, output_spec: None = None
) -> None:
    """Writes a layer in evaluation mode, or a function, to `path` + ".oarmodel".

    `input_spec` has an InputSpec or an example for each input. By default it is the one that
    `to_static` was given, or else has the shapes of the last trace.
    """
    unsupported("jit.save", output_spec=output_spec is not None)
    save_inference_model(path, *trace_for_inference(layer, input_spec))


class TranslatedLayer(Layer):
    """An inference model as a layer. Its parameters can be trained, but it has one mode only."""

    def __init__(self, program: Program, feeds: list[str], fetches: list[Variable]) -> None:
        super().__init__()
        self._source, self._feeds, self._fetches = program, feeds, fetches
        self._states = [x for x in program.list_vars() if x.persistable]
        for x in self._states:
            if x.is_parameter:
                self.add_parameter(x.name, x)
            elif not is_random_state(x.name):
                self.register_buffer(x.name, x)
        self._keys = [x.name for x in self._states]
        self._traced_call = StaticFunction(Layer._call)

    def program(self) -> Program:
        return self._source

    def forward(self, *inputs: Variable, **named: Variable) -> Any:
        given = dict(zip(self._feeds, inputs, strict=False)) | named
        if sorted(given) != sorted(self._feeds) or len(inputs) + len(named) != len(given):
            fail(TypeError, f"the loaded model takes the inputs {self._feeds}")
        program, names = default_main_program(), {}
        for name, x in given.items():
            declared = self._source.global_block().var(name)
            sizes = zip(declared.shape, x.shape, strict=False)
            fits = declared.ndim == x.ndim and all(a == b or -1 in (a, b) for a, b in sizes)
            if not fits or declared.dtype != x.dtype:
                kind = TypeError if fits else ValueError
                fail(kind, f"the loaded model takes {declared!r}, but it was given {x!r}")
            names[declared._var] = var_in(program, x)
        for key, x in zip(self._keys, self._states, strict=True):
            names[x._var] = var_in(program, (self._parameters | self._buffers).get(key, x))  # type: ignore[arg-type]
        with add_source_line():
            results = record_source_line(program).inline(
                self._source._desc, names, [x._var for x in self._fetches]
            )
        outputs = [Variable(program, var) for var in results]
        return outputs[0] if len(outputs) == 1 else outputs


def load(path: Path) -> TranslatedLayer:
    """Loads an inference model as a layer: ours, Paddle's or ONNX."""
    return TranslatedLayer(*load_inference_model(path))
