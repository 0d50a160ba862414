"""Beam search over a recurrent cell, as one loop in the program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from oarlock._flow.control_flow import while_loop
from oarlock._graph.build import call, constant, convert, size_of
from oarlock._graph.errors import count, fail, unsupported
from oarlock._graph.nest import leaves, map_nest
from oarlock._graph.variable import Variable
from oarlock._ops.manipulation import concat
from oarlock._ops.math import where
from oarlock._trace.dispatch import taking_arrays
from oarlock.nn import functional as F

__all__ = ["BeamSearchDecoder", "dynamic_decode"]

_IMPOSSIBLE = -1e9  # A log probability that stays finite when several are added.


class BeamSearchDecoder:
    """Keeps the `beam_size` likeliest sequences for each row of a batch. See `dynamic_decode`.

    `embedding_fn` turns tokens into the cell's input, and `output_fn` its output into logits.
    """

    class OutputWrapper(NamedTuple):
        scores: Variable
        predicted_ids: Variable
        parent_ids: Variable

    class StateWrapper(NamedTuple):
        """Each part starts with the axes [batch, beam]."""

        cell_states: Any
        log_probs: Variable
        finished: Variable
        lengths: Variable

    tracks_own_finished = True

    def __init__(
        self,
        cell: Callable[..., Any],
        start_token: int,
        end_token: int,
        beam_size: int,
        embedding_fn: Callable[..., Any] | None = None,
        output_fn: Callable[..., Any] | None = None,
    ) -> None:
        self.cell, self.embedding_fn, self.output_fn = cell, embedding_fn, output_fn
        self.start_token, self.end_token = start_token, end_token
        self.beam_size = count("BeamSearchDecoder", "beam_size", beam_size)

    @staticmethod
    def tile_beam_merge_with_batch(x: Variable, beam_size: int) -> Variable:
        """Repeats each row for its beams, as the cell needs for what it attends to."""
        return x.repeat_interleave(beam_size, 0)

    def _split(self, x: Variable) -> Variable:
        return x.unflatten(0, [-1, self.beam_size])

    def _embedded(self, tokens: Variable) -> Any:
        return tokens if self.embedding_fn is None else self.embedding_fn(tokens)

    def initialize(self, initial_cell_states: Any) -> tuple[Any, StateWrapper, Variable]:
        """Returns the first input, the first state, and which beams have finished."""
        if initial_cell_states is None:
            fail(ValueError, "BeamSearchDecoder: it needs the cell's first states as inits")
        first = leaves(initial_cell_states)[0]
        states = map_nest(
            lambda x: self._split(self.tile_beam_merge_with_batch(x, self.beam_size)),
            initial_cell_states,
        )
        zeros = first.new_zeros([size_of(first, 0), self.beam_size], dtype="int64")
        # All beams start alike, so only one of them may be continued.
        starts = constant([0] + [_IMPOSSIBLE] * (self.beam_size - 1), first.dtype, [first])
        state = self.StateWrapper(states, convert(zeros, first.dtype) + starts, zeros > 0, zeros)
        return self._embedded(zeros + self.start_token), state, state.finished

    def step(
        self, time: Variable, inputs: Any, states: StateWrapper, **kwargs: Any
    ) -> tuple[OutputWrapper, StateWrapper, Any, Variable]:
        """Returns this step's choices, the next state and input, and which beams have finished."""
        merged = map_nest(lambda x: x.flatten(0, 1), (inputs, states.cell_states))
        output, cell_states = self.cell(*merged, **kwargs)
        output = map_nest(self._split, output)
        logits = output if self.output_fn is None else self.output_fn(output)
        words = logits.shape[-1]
        if not 0 <= self.end_token < words:
            fail(ValueError, f"BeamSearchDecoder: end_token {self.end_token} is not in {logits}")
        # A finished beam can only repeat the end token, and at no cost.
        only_end = [0 if word == self.end_token else _IMPOSSIBLE for word in range(words)]
        log_probs = where(
            states.finished.unsqueeze(2),
            constant(only_end, logits.dtype, [logits]),
            F.log_softmax(logits, -1),
        )
        scores, chosen = (log_probs + states.log_probs.unsqueeze(2)).flatten(1).topk(self.beam_size)
        parents, tokens = chosen // words, chosen % words
        rows = call("iota", call("shape", parents)[:1]).unsqueeze(1) * self.beam_size + parents
        cell_states, had_finished, lengths = map_nest(
            lambda x: x[rows], (cell_states, states.finished.flatten(), states.lengths.flatten())
        )
        finished = had_finished | (tokens == self.end_token)
        lengths = lengths + convert(~had_finished, "int64")
        state = self.StateWrapper(cell_states, scores, finished, lengths)
        return self.OutputWrapper(scores, tokens, parents), state, self._embedded(tokens), finished

    def finalize(
        self, outputs: OutputWrapper, final_states: StateWrapper, sequence_lengths: Variable
    ) -> tuple[Variable, StateWrapper]:
        """Returns the tokens of the final beams, [time, batch, beam], and their state."""
        return F.gather_tree(outputs.predicted_ids, outputs.parent_ids), final_states


@taking_arrays
def dynamic_decode(
    decoder: Any,
    inits: Variable | Sequence[Variable] | None = None,
    max_step_num: int | None = None,
    output_time_major: bool = False,
    impute_finished: bool = False,
    is_test: bool = False,
    return_length: bool = False,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Steps the decoder until all sequences have finished, at most `max_step_num` + 1 times.

    Returns the outputs as [batch, time, ...], the last state, and if asked the lengths. The decoder
    has the methods of a `BeamSearchDecoder`. `is_test` has no effect.
    """
    is_tracking = getattr(decoder, "tracks_own_finished", False)
    unsupported("dynamic_decode", impute_finished=impute_finished and not is_tracking)

    def advance(
        time: Variable, inputs: Any, state: Any, ended: Any, lengths: Any, past: Any
    ) -> Any:
        output, state, inputs, ends = decoder.step(time, inputs, state, **kwargs)
        if is_tracking:
            ended, lengths = ends, getattr(state, "lengths", lengths)
        else:
            ended, lengths = ended | ends, lengths + convert(~ended, "int64")
        outputs = map_nest(lambda x: x.unsqueeze(0), output)
        if past is not None:
            outputs = map_nest(lambda old, new: concat([old, new]), past, outputs)
        return [time + 1, inputs, state, ended, lengths, outputs]

    def continues(time: Variable, inputs: Any, state: Any, ended: Variable, *_: Any) -> Variable:
        return ~ended.all() if max_step_num is None else ~ended.all() & (time[0] <= max_step_num)

    inputs, state, ended = decoder.initialize(inits)
    time, lengths = constant([0], "int64", [ended]), call("zeros_like", convert(ended, "int64"))
    # The first step is outside the loop, since it tells what the outputs look like.
    first = advance(time, inputs, state, ended, lengths, None)
    _, _, state, _, lengths, outputs = while_loop(continues, advance, first)
    if hasattr(decoder, "finalize"):
        outputs, state = decoder.finalize(outputs, state, lengths)
    if not output_time_major:
        outputs = map_nest(lambda x: x.swapaxes(0, 1), outputs)
    return (outputs, state, lengths) if return_length else (outputs, state)
