"""Recurrent cells. Each maps one step's input and the states to an output and new states."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import DTypeLike

from oarlock._graph.build import (
    convert,
    program_of,
    promote,
    record_source_line,
    size_of,
    var_in,
    variable,
)
from oarlock._graph.errors import add_source_line, fail
from oarlock._graph.nest import leaves, map_nest
from oarlock._graph.variable import Operand, Variable
from oarlock._ops.creation import full
from oarlock.nn._arguments import check_positive
from oarlock.nn._by_name import activation_named
from oarlock.nn._layer import Attr, Layer
from oarlock.nn.initializer import Constant, Uniform

__all__ = ["GRUCell", "LSTMCell", "RNNCellBase", "SimpleRNNCell"]


def _is_shape(item: object) -> bool:
    return isinstance(item, Sequence) and not any(isinstance(x, Sequence | Mapping) for x in item)


class RNNCellBase(Layer):
    """A subclass defines `forward(inputs, states)`, and `state_shape` for its default states."""

    @property
    def state_shape(self) -> Any:
        """A state's shape without the batch, or a nest of such shapes."""
        fail(NotImplementedError, f"{type(self).__name__} does not define state_shape")

    @property
    def state_dtype(self) -> Any:
        """One type for all states, or a nest of types. None is the default float type."""
        return None

    def get_initial_states(
        self,
        batch_ref: Any,
        shape: Any = None,
        dtype: Any = None,
        init_value: float = 0.0,
        batch_dim_idx: int = 0,
    ) -> Any:
        """States filled with `init_value`, for the batch that one axis of `batch_ref` gives."""
        batch = size_of(variable("get_initial_states", leaves(batch_ref)[0]), batch_dim_idx)
        shapes = self.state_shape if shape is None else shape
        dtypes = self.state_dtype if dtype is None else dtype

        if len(leaves(dtypes)) == 1:
            common = leaves(dtypes)[0]
            dtypes = map_nest(lambda _: common, shapes, is_leaf=_is_shape)

        def filled(sizes: Sequence[int], kind: DTypeLike | None) -> Variable:
            own = sizes[1:] if sizes and sizes[0] == -1 else sizes
            return full([batch, *own], init_value, kind)

        return map_nest(filled, shapes, dtypes, is_leaf=_is_shape)


class _GatedCell(RNNCellBase):
    """A weight and a bias for the input and for the hidden state, each with all gates' rows.

    An attr of False gives a constant that is not trained: ones for a weight, and zeros for a bias.
    """

    def __init__(
        self,
        gates: int,
        input_size: int,
        hidden_size: int,
        output_size: int,
        attrs: tuple[Attr, Attr, Attr, Attr],
    ) -> None:
        super().__init__()
        check_positive(type(self).__name__, hidden_size=hidden_size)
        self.input_size, self.hidden_size = input_size, hidden_size
        rows = gates * hidden_size
        self.weight_ih = self._make([rows, input_size], attrs[0])
        self.weight_hh = self._make([rows, output_size], attrs[1])
        self.bias_ih = self._make([rows], attrs[2])
        self.bias_hh = self._make([rows], attrs[3])

    def _make(self, shape: list[int], attr: Attr) -> Variable:
        is_bias, limit = len(shape) == 1, 1 / math.sqrt(self.hidden_size)
        if attr is False:
            parameter: Variable = self.create_parameter(
                shape, None, None, is_bias, Constant(0 if is_bias else 1)
            )
            parameter.trainable = False
        else:
            parameter = self.create_parameter(shape, attr, None, is_bias, Uniform(-limit, limit))
        return parameter

    def _parameters_by_use(self) -> list[Variable]:
        """The parameters, in the order in which the cell's ops first read them."""
        return [self.weight_ih, self.bias_ih, self.bias_hh, self.weight_hh]

    def _append_cell(
        self, op: str, operands: Sequence[Operand], *more: Variable, **attrs: Any
    ) -> list[Variable]:
        """Appends the ops of a composite from operators/nn/cells.cc, and returns its outputs.

        `operands` are the input and the states, and `more` are inputs that follow the weights.
        The program gets the cell's arithmetic as separate ops, and not the composite itself:
        random numbers are keyed by op ids, so the number of ops is part of a seeded result.
        """
        weights = [self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh]
        given = [x if isinstance(x, Variable) else promote(x, self.weight_hh)[0] for x in operands]
        program = program_of([*given, *weights])
        with add_source_line(f"{type(self).__name__}: "):
            # A second program that uses the layer lists its parameters in this order.
            for parameter in self._parameters_by_use():
                var_in(program, parameter)
            inputs = [var_in(program, x) for x in (*given, *weights, *more)]
            outputs = record_source_line(program).append_lowering(op, inputs, attrs)
        return [Variable(program, var) for var in outputs]

    @property
    def state_shape(self) -> Any:
        return (self.hidden_size,)

    @property
    def state_dtype(self) -> Any:
        return self.weight_hh.dtype

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"


class SimpleRNNCell(_GatedCell):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        activation: str = "tanh",
        weight_ih_attr: Attr = None,
        weight_hh_attr: Attr = None,
        bias_ih_attr: Attr = None,
        bias_hh_attr: Attr = None,
        name: str | None = None,
    ) -> None:
        attrs = (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)
        super().__init__(1, input_size, hidden_size, hidden_size, attrs)
        self._activation = activation_named("SimpleRNNCell", activation)

    def forward(
        self, inputs: Variable, states: Variable | None = None
    ) -> tuple[Variable, Variable]:
        previous = self.get_initial_states(inputs) if states is None else states
        (summed,) = self._append_cell("simple_rnn_cell", [inputs, previous], activation="identity")
        hidden = self._activation(summed)
        return hidden, hidden


class LSTMCell(_GatedCell):
    """Its states are (output, cell). Its gates lie in the order input, forget, candidate, output.

    With `proj_size`, one more matrix maps the output to that size.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: Attr = None,
        weight_hh_attr: Attr = None,
        bias_ih_attr: Attr = None,
        bias_hh_attr: Attr = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        if proj_size != 0 and not 0 < proj_size < hidden_size:
            fail(ValueError, f"LSTMCell: proj_size must be in [0, {hidden_size}), not {proj_size}")
        attrs = (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)
        super().__init__(4, input_size, hidden_size, proj_size or hidden_size, attrs)
        self.proj_size = proj_size
        if proj_size:
            self.weight_ho = self._make([hidden_size, proj_size], weight_hh_attr)

    @property
    def state_shape(self) -> Any:
        return ((self.proj_size or self.hidden_size,), (self.hidden_size,))

    def forward(
        self, inputs: Variable, states: Sequence[Variable] | None = None
    ) -> tuple[Variable, tuple[Variable, Variable]]:
        if states is not None and (isinstance(states, Variable) or len(states) != 2):
            fail(ValueError, f"LSTMCell: the states must be (output, cell), not {states}")
        hidden, cell = self.get_initial_states(inputs) if states is None else states
        if isinstance(cell, Variable) and cell.dtype == "float32":
            cell = convert(cell, self.weight_hh.dtype)  # The wider of the two types wins.
        projection = [self.weight_ho] if self.proj_size else []
        hidden, cell = self._append_cell("lstm_cell", [inputs, hidden, cell], *projection)
        return hidden, (hidden, cell)


class GRUCell(_GatedCell):
    """Its gates lie in the order reset, update, candidate. The reset applies after the product."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: Attr = None,
        weight_hh_attr: Attr = None,
        bias_ih_attr: Attr = None,
        bias_hh_attr: Attr = None,
        name: str | None = None,
    ) -> None:
        attrs = (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)
        super().__init__(3, input_size, hidden_size, hidden_size, attrs)

    def _parameters_by_use(self) -> list[Variable]:
        return [self.weight_ih, self.bias_ih, self.weight_hh, self.bias_hh]

    def forward(
        self, inputs: Variable, states: Variable | None = None
    ) -> tuple[Variable, Variable]:
        previous = self.get_initial_states(inputs) if states is None else states
        (hidden,) = self._append_cell("gru_cell", [inputs, previous])
        return hidden, hidden
