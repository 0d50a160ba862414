"""Cells run over sequences, each direction of each layer as one StaticRNN."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oarlock._flow.rnn import StaticRNN
from oarlock._graph.build import as_list, variable
from oarlock._graph.errors import fail, number
from oarlock._graph.nest import leaves, map_nest, rebuild
from oarlock._graph.variable import Variable
from oarlock._ops.manipulation import concat, stack
from oarlock.nn import functional as F
from oarlock.nn._arguments import check_positive
from oarlock.nn._cells import GRUCell, LSTMCell, RNNCellBase, SimpleRNNCell
from oarlock.nn._containers import LayerList
from oarlock.nn._layer import Attr, Layer

__all__ = ["GRU", "LSTM", "RNN", "BiRNN", "SimpleRNN"]


def _swap_time_and_batch(x: Variable) -> Variable:
    if variable("RNN", x).ndim < 2:
        fail(ValueError, f"RNN: a sequence needs axes for the batch and for time, not {x}")
    return x.transpose([1, 0, *range(2, x.ndim)])


def _may_have_shape(x: Variable, shape: tuple[int, ...]) -> bool:
    """Whether it may turn out to have this shape, in which -1 is any size."""
    pairs = zip(x.shape, shape, strict=False)
    return x.ndim == len(shape) and all(a == b or -1 in (a, b) for a, b in pairs)


def _run_over_time(
    cell: RNNCellBase,
    reverse: bool,
    inputs: Any,
    states: Any,
    lengths: Variable | None,
    kwargs: dict[str, Any],
) -> tuple[Any, Any]:
    """The outputs and the last states of a cell over time-major inputs."""
    if states is None:
        states = cell.get_initial_states(batch_ref=inputs, batch_dim_idx=1)
    loop = StaticRNN(reverse=reverse, sequence_length=lengths)
    with loop.step():
        row = map_nest(loop.step_input, inputs)
        memories = map_nest(loop.memory, states)
        outputs, states = cell(row, memories, **kwargs)
        map_nest(loop.update_memory, memories, states)
        loop.output(*leaves(outputs))
    return rebuild(outputs, as_list(loop())), map_nest(loop.final, memories)


class _OverTime(Layer):
    time_major: bool

    def forward(
        self,
        inputs: Any,
        initial_states: Any = None,
        sequence_length: Variable | None = None,
        **kwargs: Any,
    ) -> tuple[Any, Any]:
        """Returns the outputs and the last states. Other arguments go to the cells.

        Sequences are [batch, time, ...], unless `time_major`. Past a row's `sequence_length`, its
        states are held and its outputs are zero.
        """
        if self.time_major:
            return self._scan(inputs, initial_states, sequence_length, **kwargs)
        sequences = map_nest(_swap_time_and_batch, inputs)
        outputs, states = self._scan(sequences, initial_states, sequence_length, **kwargs)
        return map_nest(_swap_time_and_batch, outputs), states

    def _scan(
        self, inputs: Any, states: Any, lengths: Variable | None, /, **kwargs: Any
    ) -> tuple[Any, Any]:
        """As `forward`, but always time-major."""
        raise NotImplementedError


class RNN(_OverTime):
    """Any cell, over time. Inputs, states and outputs may be nests of variables."""

    def __init__(
        self, cell: RNNCellBase, is_reverse: bool = False, time_major: bool = False
    ) -> None:
        super().__init__()
        self.cell, self.is_reverse, self.time_major = cell, is_reverse, time_major

    def _scan(
        self, inputs: Any, states: Any, lengths: Variable | None, /, **kwargs: Any
    ) -> tuple[Any, Any]:
        return _run_over_time(self.cell, self.is_reverse, inputs, states, lengths, kwargs)


class BiRNN(_OverTime):
    """One cell each way, with their outputs side by side. Its states are (forward, backward)."""

    def __init__(
        self, cell_fw: RNNCellBase, cell_bw: RNNCellBase, time_major: bool = False
    ) -> None:
        super().__init__()
        self.cell_fw, self.cell_bw, self.time_major = cell_fw, cell_bw, time_major

    def _scan(
        self, inputs: Any, states: Any, lengths: Variable | None, /, **kwargs: Any
    ) -> tuple[Any, Any]:
        if states is not None and (isinstance(states, Variable) or len(states) != 2):
            fail(ValueError, f"BiRNN: the states must be (forward, backward), not {states}")
        first, last = states or (None, None)
        forward, first = _run_over_time(self.cell_fw, False, inputs, first, lengths, kwargs)
        backward, last = _run_over_time(self.cell_bw, True, inputs, last, lengths, kwargs)
        return map_nest(lambda *both: concat(both, -1), forward, backward), (first, last)


class _Stack(_OverTime, LayerList):
    """Layers of cells, with dropout between them.

    Each state is [layers * directions, batch, width], with the directions of one layer together.
    """

    def __init__(
        self,
        make_cell: Callable[[int], RNNCellBase],
        input_size: int,
        num_layers: int,
        direction: str,
        time_major: bool,
        dropout: float,
    ) -> None:
        super().__init__()
        function = type(self).__name__
        check_positive(function, num_layers=num_layers)
        if direction not in ("forward", "bidirect", "bidirectional"):
            fail(
                ValueError,
                f"{function}: the direction must be 'forward' or 'bidirect', not {direction!r}",
            )
        self.input_size, self.num_layers = input_size, num_layers
        self.num_directions = 1 if direction == "forward" else 2
        self.time_major = time_major
        self.dropout = number(function, "dropout", dropout, least=0, most=1)

        width = input_size
        for depth in range(num_layers):
            cells = [make_cell(width) for _ in range(self.num_directions)]
            self.append(
                RNN(cells[0], False, time_major)
                if len(cells) == 1
                else BiRNN(cells[0], cells[1], time_major)
            )
            for cell, suffix in zip(cells, ("", "_reverse"), strict=False):
                for name, parameter in cell.named_parameters():
                    self.add_parameter(f"{name}_l{depth}{suffix}", parameter)
            width = cells[0].weight_hh.shape[1] * self.num_directions
        self.hidden_size = cells[0].hidden_size

    def flatten_parameters(self) -> None:
        """Does nothing: the planner packs weights by itself."""

    def _unstacked(self, states: Any, inputs: Variable) -> list[Any]:
        """The states of each cell."""
        count = self.num_layers * self.num_directions
        if states is None:
            return [None] * count
        widths = leaves(next(self[0].children()).state_shape)
        parts = [variable(type(self).__name__, part) for part in leaves(states)]
        shapes = [(count, inputs.shape[1], width) for width in widths]
        if len(parts) != len(shapes) or not all(map(_may_have_shape, parts, shapes)):
            fail(ValueError, f"{type(self).__name__}: the states must be {shapes}, not {states}")
        return [
            parts[0][i] if len(parts) == 1 else tuple(part[i] for part in parts)
            for i in range(count)
        ]

    def _scan(
        self, inputs: Any, states: Any, lengths: Variable | None, /, **kwargs: Any
    ) -> tuple[Any, Any]:
        if not _may_have_shape(variable(type(self).__name__, inputs), (-1, -1, self.input_size)):
            fail(
                ValueError,
                f"{type(self).__name__}: it takes sequences of rank 3 and width "
                f"{self.input_size}, not of shape {list(inputs.shape)}",
            )
        first, last = iter(self._unstacked(states, inputs)), []
        for depth, layer in enumerate(self):
            if depth > 0 and self.dropout != 0:
                inputs = F.dropout(inputs, self.dropout, training=self.training)
            if self.num_directions == 1:
                inputs, state = layer._scan(inputs, next(first), lengths, **kwargs)
                last.append(state)
            else:
                inputs, pair = layer._scan(inputs, (next(first), next(first)), lengths, **kwargs)
                last.extend(pair)
        return inputs, map_nest(lambda *parts: stack(parts), *last)

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}, num_layers={self.num_layers}"


class SimpleRNN(_Stack):
    """Layers of SimpleRNNCell."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        activation: str = "tanh",
        weight_ih_attr: Attr = None,
        weight_hh_attr: Attr = None,
        bias_ih_attr: Attr = None,
        bias_hh_attr: Attr = None,
        name: str | None = None,
    ) -> None:
        def make_cell(width: int) -> SimpleRNNCell:
            attrs = (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)
            return SimpleRNNCell(width, hidden_size, activation, *attrs)

        super().__init__(make_cell, input_size, num_layers, direction, time_major, dropout)


class LSTM(_Stack):
    """Layers of LSTMCell. Its states are (outputs, cells)."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: Attr = None,
        weight_hh_attr: Attr = None,
        bias_ih_attr: Attr = None,
        bias_hh_attr: Attr = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        def make_cell(width: int) -> LSTMCell:
            attrs = (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)
            return LSTMCell(width, hidden_size, *attrs, proj_size)

        super().__init__(make_cell, input_size, num_layers, direction, time_major, dropout)


class GRU(_Stack):
    """Layers of GRUCell."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: Attr = None,
        weight_hh_attr: Attr = None,
        bias_ih_attr: Attr = None,
        bias_hh_attr: Attr = None,
        name: str | None = None,
    ) -> None:
        def make_cell(width: int) -> GRUCell:
            attrs = (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)
            return GRUCell(width, hidden_size, *attrs)

        super().__init__(make_cell, input_size, num_layers, direction, time_major, dropout)
