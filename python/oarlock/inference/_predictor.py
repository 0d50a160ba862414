"""Predictors, and the handles of their inputs and outputs."""

from __future__ import annotations

import enum
import functools
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, overload

import numpy as np

from oarlock import _core, profiler
from oarlock._graph.dtypes import Array
from oarlock._missing import explains_missing
from oarlock.inference._config import Config


class DataType(enum.Enum):
    FLOAT32 = 0
    INT64 = 1
    INT32 = 2
    UINT8 = 3
    INT8 = 4
    FLOAT16 = 5
    BOOL = 6
    FLOAT64 = 7
    BFLOAT16 = 8
    INT16 = 9


class TensorInfo(NamedTuple):
    """An input or an output as the model declares it."""

    name: str
    dtype: str  # NumPy's name, such as "float32".
    shape: list[int]  # A size that may vary is -1.


class ModelMetadata(NamedTuple):
    """What a model says about itself, under ONNX Runtime's names.

    What it does not state is empty or 0. Bytes that are not UTF-8 read as U+FFFD.
    """

    producer_name: str
    producer_version: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


def _quoted(names: Iterable[object]) -> str:
    return ", ".join(map(repr, names)) or "none"


def _array(function: str, data: object) -> Array:
    if type(data) is np.ndarray:  # The usual case, which a run meets once for each input.
        return data
    if not isinstance(data, np.ndarray | np.generic):
        raise TypeError(f"{function} takes NumPy arrays, not {type(data).__name__}")
    return np.asarray(data)


@explains_missing
class Tensor:
    """One input or output. It may outlive its predictor, and then still holds its last value."""

    def __init__(self, handle: _core.TensorHandle) -> None:
        self._handle = handle

    def name(self) -> str:
        return self._handle.name()

    def type(self) -> DataType:
        return DataType[self._handle.dtype().upper()]

    def shape(self) -> list[int]:
        """The shape of the value or of the last `reshape`. Before either, it may contain -1."""
        return self._handle.shape()

    def reshape(self, shape: Sequence[int]) -> None:
        """Sets an input's shape. If that differs from the present one, the value is dropped."""
        self._handle.reshape([operator.index(size) for size in shape])

    def copy_from_cpu(self, data: Array) -> None:
        """Copies the array, with its shape, straight into the back end's input buffer."""
        self._handle.copy_from(_array("copy_from_cpu", data))

    def share_external_data(self, data: Array) -> None:
        """Copies nothing: each run reads the array as it is then. The handle keeps it alive."""
        self._handle.share(_array("share_external_data", data))

    def copy_to_cpu(self) -> Array:
        return self._handle.copy()

    def lod(self) -> list[list[int]]:
        """Empty: every tensor is dense."""
        return []

    def set_lod(self, lod: Sequence[Sequence[int]]) -> None:
        if len(lod) > 0:
            raise NotImplementedError("set_lod: there are no LoD tensors; pad the sequences")


@explains_missing
class Predictor:
    """Runs without the GIL. Runs of one predictor take turns; clones run side by side."""

    def __init__(self, config: Config) -> None:
        if not isinstance(config, Config):
            raise TypeError(f"a predictor is made from an inference.Config, not {config!r}")
        self._predictor = _core.create_predictor(config._for_core())

    def get_input_names(self) -> list[str]:
        return self._predictor.input_names()

    def get_output_names(self) -> list[str]:
        return self._predictor.output_names()

    def get_input_handle(self, name: str) -> Tensor:
        return Tensor(self._predictor.input(name))

    def get_output_handle(self, name: str) -> Tensor:
        return Tensor(self._predictor.output(name))

    def get_inputs(self) -> list[TensorInfo]:
        """The declared name, type and shape of each input, in the model's order."""
        return [TensorInfo(*port) for port in self._predictor.input_types()]

    def get_outputs(self) -> list[TensorInfo]:
        """The same for each output, with the sizes that follow from the inputs' declared shapes."""
        return [TensorInfo(*port) for port in self._predictor.output_types()]

    def get_modelmeta(self) -> ModelMetadata:
        """Only an ONNX model has metadata, and a model that was converted from one."""
        return ModelMetadata(**self._predictor.metadata())

    @overload
    def run(self) -> bool: ...
    @overload
    def run(self, inputs: Sequence[Array] | Mapping[str, Array]) -> list[Array]: ...
    def run(
        self, inputs: Sequence[Array] | Mapping[str, Array] | None = None
    ) -> bool | list[Array]:
        """From the input handles to the output handles, or from arrays to a list of arrays.

        `inputs` is a list in the order of the input names, or a dict by those names. The arrays
        that it returns are the output handles' values, not copies. No later run writes to them.
        """
        recorder = profiler._active.recorder
        if inputs is None:
            self._predictor.run(recorder)
            return True
        if not isinstance(inputs, list | tuple):
            if not isinstance(inputs, Mapping):
                given = type(inputs).__name__
                raise TypeError(f"run takes a list of arrays or a dict of them, not {given}")
            inputs = self._in_order(inputs)
        return self._predictor.run_on([_array("run", x) for x in inputs], recorder)

    @functools.cached_property
    def _input_names(self) -> list[str]:
        return self._predictor.input_names()

    def _in_order(self, inputs: Mapping[str, Array]) -> list[Array]:
        names = self._input_names
        if inputs.keys() == set(names):
            return [inputs[name] for name in names]
        faults = []
        if missing := [name for name in names if name not in inputs]:
            faults.append(f"was not given {_quoted(missing)}")
        if unknown := [name for name in inputs if name not in names]:
            faults.append(f"was given the unknown {_quoted(unknown)}")
        raise ValueError(f"the run {' and '.join(faults)}; the model's inputs are {_quoted(names)}")

    def clone(self) -> Predictor:
        """A predictor with handles of its own. It shares the weights, and may outlive this one."""
        clone = object.__new__(Predictor)
        clone._predictor = self._predictor.clone()
        return clone

    def try_shrink_memory(self) -> None:
        """Frees the memory that is kept only to make the next run quicker."""
        self._predictor.shrink()

    def clear_intermediate_tensor(self) -> None:
        """Has no effect."""


def create_predictor(config: Config) -> Predictor:
    """Loads the model for the config's back end. It never falls back to another back end."""
    return Predictor(config)


@explains_missing
class PredictorPool:
    """A predictor and its clones, one for each thread that serves."""

    def __init__(self, config: Config, size: int = 1) -> None:
        if operator.index(size) < 1:
            raise ValueError(f"a pool needs at least one predictor, not {size}")
        first = Predictor(config)
        self._predictors = [first, *(first.clone() for _ in range(size - 1))]

    def retrieve(self, index: int) -> Predictor:
        if not 0 <= index < len(self._predictors):
            count = len(self._predictors)
            raise IndexError(f"the pool has {count} predictors, so none has the index {index}")
        return self._predictors[index]
