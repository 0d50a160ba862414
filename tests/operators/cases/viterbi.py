"""Viterbi decoding, against a search of all paths."""

import functools
import itertools

import numpy as np

import oarlock as paddle
from oarlock import utils
from operators.harness import Case, ints


def search(potentials, transitions, lengths, ends=False):
    scores = np.zeros(len(potentials), potentials.dtype)
    paths = np.zeros(potentials.shape[:2], "int64")
    for row, length in enumerate(lengths):
        steps = max(length, 1)
        tags = np.array(list(itertools.product(range(len(transitions)), repeat=steps)))
        totals = potentials[row, range(steps), tags].sum(1)
        totals += transitions[tags[:, :-1], tags[:, 1:]].sum(1)
        if ends:
            totals += transitions[-1, tags[:, 0]] + (length > 0) * transitions[-2, tags[:, -1]]
        scores[row], paths[row, :length] = totals.max(), tags[totals.argmax(), :length]
    return scores, paths


def side_by_side(library, scores, paths):
    """A case without a gradient has one result."""
    return library.concatenate([scores[:, None], paths.astype(scores.dtype)], 1)


def decode(potentials, transitions, ends):
    """The lengths are constant, since the shape of the paths follows from them."""
    inputs = [potentials, transitions, paddle.to_tensor(LENGTHS)]
    return side_by_side(paddle, *utils.call_op("viterbi_decode", *inputs, include_bos_eos_tag=ends))


def search_and_cut(potentials, transitions, ends):
    scores, paths = search(potentials, transitions, LENGTHS, ends)
    return side_by_side(np, scores, paths[:, : LENGTHS.max()])


LENGTHS = ints(4, 1, 0, 3)

CASES = [
    Case(
        "best_paths",
        lambda *inputs: side_by_side(paddle, *utils.call_op("best_paths", *inputs)),
        lambda *inputs: side_by_side(np, *search(*inputs)),
        [
            [(4, 5, 3), (3, 3), LENGTHS],
            [(2, 1, 1), (1, 1), ints(1, 0)],
            [(3, 3, 19), (19, 19), ints(3, 2, 3)],
            [(0, 2, 3), (3, 3), ints()],
        ],
        gradient=False,
        edges=False,
    ),
    *(
        Case(
            "viterbi_decode",
            functools.partial(decode, ends=ends),
            functools.partial(search_and_cut, ends=ends),
            [[(4, 5, 3), (3, 3)], [(4, 4, 2), (2, 2)]],
            gradient=False,
            edges=False,
            label=f"ends={ends}",
        )
        for ends in (False, True)
    ),
]
