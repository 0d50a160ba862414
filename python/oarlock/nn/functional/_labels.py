"""Turning class numbers and lengths into rows, and a search's choices into sequences."""

from __future__ import annotations

from numpy.typing import DTypeLike

from oarlock._flow.rnn import StaticRNN
from oarlock._graph import dtypes
from oarlock._graph.build import Size, call, program_of, sizes, variable
from oarlock._graph.errors import fail
from oarlock._graph.program import program_guard
from oarlock._graph.variable import Variable

__all__ = ["gather_tree", "label_smooth", "one_hot", "sequence_mask"]


def one_hot(x: Variable, num_classes: Size = -1, name: str | None = None) -> Variable:
    """float32, with a new last axis. By default that is just long enough for the greatest class."""
    if not isinstance(num_classes, Variable) and num_classes == -1:
        num_classes = variable("one_hot", x).max() + 1
    return call("one_hot", x, sizes("one_hot", [num_classes], [x]))


def sequence_mask(
    x: Variable, maxlen: Size | None = None, dtype: DTypeLike = "int64", name: str | None = None
) -> Variable:
    """For each length, that many ones and then zeros: `maxlen` in all, by default the greatest."""
    if maxlen is None:
        maxlen = variable("sequence_mask", x).max()
    width = sizes("sequence_mask", [maxlen], [x])
    return call("sequence_mask", x, width, dtype=dtypes.resolve(dtype))


def label_smooth(
    label: Variable,
    prior_dist: Variable | None = None,
    epsilon: float = 0.1,
    name: str | None = None,
) -> Variable:
    """Mixes in a fraction `epsilon` of `prior_dist`, by default uniform on the last axis."""
    prior = [] if prior_dist is None else [prior_dist]
    return call("label_smooth", label, *prior, epsilon=epsilon)


def gather_tree(ids: Variable, parents: Variable) -> Variable:
    """Follows each last beam of a search back through `parents`. All are [time, batch, beam]."""
    if variable("gather_tree", ids).ndim != 3 or variable("gather_tree", parents).ndim != 3:
        fail(ValueError, f"gather_tree: it takes [time, batch, beam], not {ids} and {parents}")
    with program_guard(program_of([ids])):
        last = parents.new_ones(call("shape", parents)[1:]).cumsum(1, parents.dtype) - 1
        loop = StaticRNN(reverse=True)
        with loop.step():
            beams = loop.memory(last)
            loop.step_output(loop.step_input(ids).take_along_axis(beams, 1, broadcast=False))
            earlier = loop.step_input(parents).take_along_axis(beams, 1, broadcast=False)
            loop.update_memory(beams, earlier)
        tokens: Variable = loop()
    return tokens
