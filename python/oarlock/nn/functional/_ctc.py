"""Connectionist temporal classification (Graves et al., 2006).

A row's labels, with a blank before, between and after them, are the states of a chain. At each time
a path stays, moves on by one state, or jumps over a blank between two different labels. The loss
sums over all paths, in a StaticRNN over logarithms, whose gradient is the backward recursion.
"""

from __future__ import annotations

from oarlock._flow.rnn import StaticRNN
from oarlock._graph.build import call, convert, integer, program_of, size_of, sizes, variable
from oarlock._graph.errors import fail
from oarlock._graph.program import program_guard
from oarlock._graph.variable import Variable
from oarlock._ops.creation import arange, full, full_like
from oarlock._ops.manipulation import concat, stack
from oarlock._ops.math import where
from oarlock.nn.functional._labels import sequence_mask
from oarlock.nn.functional._loss import reduced

__all__ = ["ctc_loss"]

# Stands for log(0). With minus infinity, gradients would be NaN.
_LOG_ZERO = -1e30


def _checked(indices: Variable, x: Variable, axis: int, what: str, inclusive: bool) -> Variable:
    """Returns the indices as int64, through an op that checks them against one size of `x`."""
    size = sizes("ctc_loss", [size_of(x, axis)], [x]).reshape([])
    return call("check_index", convert(indices, "int64"), size, what=what, inclusive=inclusive)


def _shifted(x: Variable, places: int, fill: float) -> Variable:
    """Each row moved to the right."""
    return concat([full([size_of(x, 0), places], fill, x.dtype), x], 1)[:, :-places]


def _states(labels: Variable, blank: int) -> Variable:
    """The class of each state, as [batch, 2 * labels + 1]."""
    pairs = stack([labels, full_like(labels, blank)], 2).flatten(1)
    return concat([full([size_of(labels, 0), 1], blank, "int64"), pairs], 1)


def _emissions(logits: Variable, states: Variable) -> Variable:
    """The logarithm of each state's probability, as [time, batch, states]."""
    logs = call("log_softmax", logits, axis=2).maximum(_LOG_ZERO)
    rows = arange(size_of(logits, 1)).unsqueeze(1) * size_of(logits, 2)
    return call("gather", logs.flatten(1).T, rows + states).transpose([2, 0, 1])


def _add_logs(*terms: Variable) -> Variable:
    top = terms[0]
    for term in terms[1:]:
        top = top.maximum(term)
    top = top.detach()
    return sum(((term - top).exp() for term in terms[1:]), (terms[0] - top).exp()).log() + top


def _log_likelihood(
    logits: Variable, states: Variable, steps: Variable, last_state: Variable
) -> Variable:
    positions = arange(size_of(states, 1))
    never = full_like(states, _LOG_ZERO, logits.dtype)
    jumps = where(states != _shifted(states, 2, -1), 0, never)
    # Before the first time, all paths are in the first state.
    first = where(positions == 0, 0, never)
    emissions = _emissions(logits, states)

    loop = StaticRNN(sequence_length=steps)
    with loop.step():
        paths = loop.memory(first)
        arriving = _add_logs(
            paths, _shifted(paths, 1, _LOG_ZERO), _shifted(paths, 2, _LOG_ZERO) + jumps
        )
        loop.update_memory(paths, arriving + loop.step_input(emissions))
    ends = (positions == last_state) | (positions == last_state - 1)
    return where(ends, loop.final(paths), _LOG_ZERO).logsumexp(1)


def ctc_loss(
    log_probs: Variable,
    labels: Variable,
    input_lengths: Variable,
    label_lengths: Variable,
    blank: int = 0,
    reduction: str = "mean",
    norm_by_times: bool = False,
    zero_infinity: bool = False,
) -> Variable:
    """`log_probs` is [time, batch, classes] and need not be normalised; `labels` is [batch, width].

    Padding may hold anything. As in Paddle, a row whose labels do not fit in its time counts as 0,
    whatever `zero_infinity` is. The mean is of each loss over its label count.
    `norm_by_times` divides a row's gradient, but not its loss, by its time.
    """
    logits = variable("ctc_loss", log_probs)
    if logits.ndim != 3 or "float" not in logits.dtype:
        fail(ValueError, f"ctc_loss: log_probs must be floats [time, batch, classes], not {logits}")
    for given, rank in ((labels, 2), (input_lengths, 1), (label_lengths, 1)):
        if "int" not in variable("ctc_loss", given).dtype:
            fail(TypeError, f"ctc_loss: labels and lengths must be integers, not {given}")
        if given.ndim != rank or len({given.shape[0], logits.shape[1]} - {-1}) > 1:
            fail(ValueError, f"ctc_loss: {given} needs rank {rank} and the batch of {logits}")
    if integer("ctc_loss", blank) < 0 or 0 <= logits.shape[2] <= blank:
        fail(ValueError, f"ctc_loss: the blank, {blank}, is not a class of {logits}")

    with program_guard(program_of([logits])):
        steps = _checked(input_lengths, logits, 0, "input length", inclusive=True)
        counts = _checked(label_lengths, labels, 1, "label length", inclusive=True)
        labels = where(sequence_mask(counts, size_of(labels, 1), "bool"), labels, blank)
        states = _checked(_states(convert(labels, "int64"), blank), logits, 2, "label", False)
        logits = where(sequence_mask(steps, size_of(logits, 0), "bool").T.unsqueeze(2), logits, 0)

        losses = -_log_likelihood(logits, states, steps, 2 * counts.unsqueeze(1))
        impossible = losses >= -_LOG_ZERO / 2  # False for NaN, so that a NaN stays visible.
        if norm_by_times:
            scaled = losses / convert(steps.maximum(1), losses.dtype)
            losses = losses.detach() + (scaled - scaled.detach())
        losses = where(impossible, 0, losses)
        if reduction == "mean":
            losses /= convert(counts.maximum(1), losses.dtype)
        return reduced("ctc_loss", losses, reduction)
