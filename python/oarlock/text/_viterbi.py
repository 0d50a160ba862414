"""Decoding the best sequence of tags, as a linear-chain CRF predicts it."""

from __future__ import annotations

from oarlock._graph.build import call_many
from oarlock._graph.variable import Variable
from oarlock._trace.dispatch import taking_arrays
from oarlock.nn._layer import Layer

__all__ = ["ViterbiDecoder", "viterbi_decode"]


# Wrapped here, since the layer below may hold its transitions as an array.
@taking_arrays
def viterbi_decode(
    potentials: Variable,
    transition_params: Variable,
    lengths: Variable,
    include_bos_eos_tag: bool = True,
    name: str | None = None,
) -> tuple[Variable, Variable]:
    """The highest score of each row, and the tags that reach it.

    `potentials` is [batch, time, tags], and `transition_params[i, j]` scores tag j after tag i. The
    paths are int64 [batch, the greatest length], with zeros past a row's own length. Neither result
    has a gradient.

    With `include_bos_eos_tag`, the last row of the transitions also scores a path's first tag, and
    the row before that its last tag.
    """
    scores, paths = call_many(
        "viterbi_decode",
        [potentials, transition_params, lengths],
        include_bos_eos_tag=bool(include_bos_eos_tag),
    )
    return scores, paths


class ViterbiDecoder(Layer):
    """`viterbi_decode` as a layer that holds the transitions."""

    def __init__(
        self, transitions: Variable, include_bos_eos_tag: bool = True, name: str | None = None
    ) -> None:
        super().__init__()
        self.transitions = transitions
        self.include_bos_eos_tag = include_bos_eos_tag

    def forward(self, potentials: Variable, lengths: Variable) -> tuple[Variable, Variable]:
        return viterbi_decode(potentials, self.transitions, lengths, self.include_bos_eos_tag)
