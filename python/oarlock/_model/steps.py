"""What a Model does with one batch: a traced step, and the metrics."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock import _core
from oarlock._graph.dtypes import kind_of
from oarlock._graph.errors import fail
from oarlock._graph.grad_mode import set_grad_enabled
from oarlock._graph.input_spec import InputSpec
from oarlock._graph.nest import leaves
from oarlock._graph.variable import Edits, Variable
from oarlock._runtime.strategy import BuildStrategy
from oarlock._trace.array import TensorArray, as_tensor, map_tensors
from oarlock._trace.function import StaticFunction
from oarlock.metric import Metric
from oarlock.nn import Layer


def to_list(x: Any) -> list[Any]:
    return [] if x is None else list(x) if isinstance(x, list | tuple) else [x]


def _numpy(x: Any) -> Any:
    return x.numpy() if isinstance(x, Variable) else np.asarray(x)


def fields_of(batch: Any) -> list[Any]:
    """The arrays in a batch. As in Paddle, those of a dict come in the order of its sorted keys."""
    if type(batch) is list and all(isinstance(x, np.ndarray) for x in batch):
        return batch
    return leaves(batch)


class _Arity(NamedTuple):
    """How many positional arguments a function takes."""

    least: int
    named: int
    is_open: bool


def _arity(function: Callable[..., Any]) -> _Arity:
    found = inspect.signature(function.forward if isinstance(function, Layer) else function)
    all_of_them = found.parameters.values()
    named = [x for x in all_of_them if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    is_open = any(x.kind is x.VAR_POSITIONAL for x in all_of_them)
    return _Arity(sum(x.default is x.empty for x in named), len(named), is_open)


class Result(NamedTuple):
    size: int
    losses: list[Any]
    computed: list[list[Any]]  # For each metric, the arguments of its `update`.
    outputs: list[Any]  # Only of a prediction.


class Steps:
    """The modes are "train", "eval" and "predict"."""

    def __init__(self, network: Layer, input_count: int | None, label_count: int | None) -> None:
        self.network, self._input_count, self._label_count = network, input_count, label_count
        self.seen: list[InputSpec] = []  # What fits all inputs so far, with an open batch axis.
        self._mode_was_set: tuple[bool, int] | None = None
        self.prepare(None, None, [], None)

    def prepare(
        self,
        optimizer: Any,
        loss: Callable[..., Any] | None,
        metrics: list[Metric],
        strategy: BuildStrategy | None,
    ) -> None:
        self.optimizer, self.loss, self.metrics = optimizer, loss, metrics
        if strategy is None and (traced := self.network._traced()) is not None:
            strategy = traced.build_strategy
        self._step = StaticFunction(self._traced, build_strategy=strategy)
        self._splits: dict[tuple[int, bool], int] = {}
        types = {x.dtype for x in self.network.parameters()}
        self._narrows = "float32" in types and "float64" not in types

    def names(self) -> list[str]:
        """The keys of the logs."""
        own = [name for metric in self.metrics for name in to_list(metric.name())]
        return own if self.loss is None else ["loss", *own]

    def split(self, batch: Any, mode: str) -> tuple[list[Any], list[Any]]:
        """The inputs and the labels."""
        fields = fields_of(batch)
        key = len(fields), mode == "predict"
        if key not in self._splits:
            self._splits[key] = self._count_inputs(*key)
        count = self._splits[key]
        return fields[:count], [] if mode == "predict" else fields[count:]

    def _count_inputs(self, fields: int, is_prediction: bool) -> int:
        forward = _arity(self.network)
        least = forward.least if self._input_count is None else self._input_count
        if fields < max(least, 1):
            kind = type(self.network).__name__
            fail(ValueError, f"Model: {kind} takes {least} inputs, but a batch has {fields} fields")
        if self._input_count is not None:
            return self._input_count
        most = fields if forward.is_open else min(forward.named, fields)
        if is_prediction:
            return min(most, len(self.seen) or most)
        labels = self._label_count
        if labels is None:
            # An optional parameter of `forward` must not take the only label from the loss.
            loss = _Arity(2, 2, False) if self.loss is None else _arity(self.loss)
            labels = int(loss.is_open or loss.least > 1)
        return max(least, 1, min(most, fields - labels))

    def _array(self, x: Any) -> Any:
        if type(x) is not TensorArray:
            x = as_tensor(x.numpy() if isinstance(x, Variable) else x)
        if kind_of(x.dtype) not in "biuf":
            fail(TypeError, f"Model: inputs and labels must be arrays of numbers, not of {x.dtype}")
        return x.astype("float32") if self._narrows and x.dtype.char == "d" else x

    def _arguments(
        self, mode: str, inputs: Sequence[Any], labels: Sequence[Any], update: bool
    ) -> tuple[Any, ...]:
        is_training = mode == "train"
        if is_training and (self.optimizer is None or self.loss is None):
            fail(RuntimeError, "Model: to train, first call prepare(optimizer, loss)")
        # Setting the mode makes each trace check its layers, so it is not done for every batch.
        if self._mode_was_set != (is_training, Edits.count):
            self.network.train() if is_training else self.network.eval()
            self._mode_was_set = is_training, Edits.count
        arrays = [self._array(x) for x in inputs], [self._array(x) for x in labels]
        # The network and the loss are arguments so that the trace watches them for changes.
        return self.network, self.loss, mode, bool(update), *arrays

    def _traced(
        self,
        network: Layer,
        loss: Any,
        mode: str,
        update: bool,
        inputs: list[Variable],
        labels: list[Variable],
    ) -> tuple[list[Variable], list[Any]]:
        self._note(inputs)
        with set_grad_enabled(mode == "train"):
            outputs = to_list(network(*inputs))
            if mode == "predict":
                return [], outputs
            losses = [] if loss is None else to_list(loss(*outputs, *labels))
            if loss is not None and not (losses and all(isinstance(x, Variable) for x in losses)):
                fail(TypeError, f"Model: the loss must give one or more tensors, not {losses}")
            if mode == "train":
                sum(losses[1:], losses[0]).backward()
                if update:
                    self.update()
        return losses, outputs if self.metrics else []

    def update(self) -> None:
        self.optimizer.step()
        self.optimizer.clear_grad()
        self.network.clear_gradients()

    def _note(self, inputs: list[Variable]) -> None:
        specs = [InputSpec([-1, *x.shape[1:]][: x.ndim], x.dtype) for x in inputs]
        for new, old in zip(specs, self.seen, strict=False):
            if len(new.shape) == len(old.shape):
                sizes = zip(new.shape, old.shape, strict=True)
                new.shape = tuple(a if a == b else -1 for a, b in sizes)
        self.seen = specs

    def run(
        self, mode: str, inputs: Sequence[Any], labels: Sequence[Any], update: bool = True
    ) -> Result:
        """It leaves the metrics unchanged, since the result may first have to go to other ranks."""
        arguments = self._arguments(mode, inputs, labels, update)
        losses, outputs = self._step(*arguments)
        inputs, labels = arguments[-2:]
        size = len(inputs[0]) if inputs and inputs[0].ndim else 1
        if mode == "predict":
            return Result(size, [], [], map_tensors(_numpy, outputs))
        # On values, `compute` may use NumPy as well as tensor functions.
        computed = [
            [x if isinstance(x, dict) else _numpy(x) for x in to_list(m.compute(*outputs, *labels))]
            for m in self.metrics
        ]
        return Result(size, [np.asarray(x) for x in losses], computed, [])

    def count(self, result: Result) -> list[Any]:
        """Updates the metrics, and returns what their `update` does."""
        return [m.update(*args) for m, args in zip(self.metrics, result.computed, strict=True)]

    def explain(self, mode: str, inputs: Sequence[Any], labels: Sequence[Any]) -> _core.Explanation:
        return self._step.explain(*self._arguments(mode, inputs, labels, True))
