"""StaticRNN: a loop over time whose step is a block of ops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from oarlock import _core
from oarlock._graph.build import constant, integer, program_of, record_source_line, var_in, variable
from oarlock._graph.errors import add_source_line, fail
from oarlock._graph.variable import Variable


class StaticRNN:
    """A loop over the first axis of its step inputs.

    `reverse` runs from the last time to the first; outputs stay in the order of the inputs. `steps`
    is the step count where there is no step input. `sequence_length` gives a length for each batch
    row, past which its memories are held and its outputs are zero.
    """

    @add_source_line()
    def __init__(
        self,
        name: str | None = None,
        reverse: bool = False,
        steps: int | Variable | None = None,
        sequence_length: Variable | None = None,
    ) -> None:
        self._program = program_of([])
        if steps is not None and not isinstance(steps, Variable):
            steps = constant(integer("StaticRNN", steps), "int64")
        self._rnn = _core.StaticRnn(
            record_source_line(self._program),
            bool(reverse),
            None if steps is None else self._var(steps),
            None if sequence_length is None else self._var(sequence_length),
        )

    def _var(self, x: Variable) -> _core.Var:
        record_source_line(self._program)
        if not variable("StaticRNN", x).persistable and x._program is not self._program:
            fail(ValueError, f"StaticRNN: {x.name!r} belongs to another program")
        return var_in(self._program, x)

    @contextmanager
    def step(self) -> Iterator[None]:
        """The ops built inside it make up one step."""
        record_source_line(self._program)
        with add_source_line():
            self._rnn.open()
        try:
            yield
            record_source_line(self._program)
            with add_source_line():
                self._rnn.close()
        finally:
            self._rnn.abandon()  # Does nothing once it is closed.

    @add_source_line()
    def step_input(self, x: Variable) -> Variable:
        """This step's entry of the time-major `x`."""
        return Variable(self._program, self._rnn.step_input(self._var(x)))

    @add_source_line()
    def memory(
        self,
        init: Variable | None = None,
        shape: Sequence[int | None] | None = None,
        batch_ref: Variable | None = None,
        init_value: float = 0.0,
        init_batch_dim_idx: int = 0,
        ref_batch_dim_idx: int = 1,
    ) -> Variable:
        """The state from the step before.

        It starts as `init`, or else filled with `init_value` in `shape`, whose batch size is that
        of the sequence `batch_ref`, or of the sequence that `batch_ref` is a step of.
        """
        if init is not None:
            return Variable(self._program, self._rnn.memory(self._var(init)))
        if shape is None or batch_ref is None:
            fail(ValueError, "StaticRNN.memory: it needs init, or both shape and batch_ref")
        sizes = [-1 if size is None else integer("StaticRNN.memory", size) for size in shape]
        previous = self._rnn.filled_memory(
            sizes, self._var(batch_ref), init_value, init_batch_dim_idx, ref_batch_dim_idx
        )
        return Variable(self._program, previous)

    @add_source_line()
    def update_memory(self, mem: Variable, var: Variable) -> None:
        self._rnn.update_memory(self._var(mem), self._var(var))

    @add_source_line()
    def step_output(self, o: Variable) -> None:
        self._rnn.step_output(self._var(o))

    def output(self, *outputs: Variable) -> None:
        for output in outputs:
            self.step_output(output)

    @add_source_line()
    def final(self, memory: Variable) -> Variable:
        """A memory's state after the last step."""
        return Variable(self._program, self._rnn.final(self._var(memory)))

    @add_source_line()
    def __call__(self) -> Any:
        """The step output stacked over time, or a list if there are several."""
        outputs = [Variable(self._program, var) for var in self._rnn.outputs()]
        if not outputs:
            fail(
                ValueError, "StaticRNN: it has no step_output; final() gives a memory's last state"
            )
        return outputs[0] if len(outputs) == 1 else outputs
