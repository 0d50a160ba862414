"""The Python side of Viterbi decoding. The importer's tests hold the op against Paddle."""

import numpy as np
import pytest

import oarlock as paddle
from oarlock import static
from oarlock.text import ViterbiDecoder, viterbi_decode
from operators.cases.viterbi import search
from support import assert_close, noise, parameter


def assert_best(found, potentials, transitions, lengths, ends=True):
    scores, paths = search(potentials, transitions, lengths, ends)
    assert_close(np.asarray(found[0]), scores)
    np.testing.assert_array_equal(found[1], paths[:, : max(lengths, default=0)], strict=True)


@pytest.mark.parametrize("ends", [True, False])
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_one_program_takes_any_batch_and_time(ends, dtype):
    transitions = noise(4, 4, seed=1)
    decoder = ViterbiDecoder(parameter(transitions), ends)
    outputs = decoder(static.data("x", [-1, -1, 4]), static.data("lengths", [-1], dtype))
    assert [y.shape for y in outputs] == [(-1,), (-1, -1)]
    executor = static.Executor()
    executor.run(static.default_startup_program())
    for time, lengths in [(6, [2, 5, 1]), (6, [6, 0, 3]), (1, [1]), (3, [0, 0]), (2, [])]:
        feed = {"x": noise(len(lengths), time, 4), "lengths": np.array(lengths, dtype)}
        found = executor.run(feed=feed, fetch_list=outputs)
        assert_best(found, feed["x"], transitions, lengths, ends)


def test_arrays_give_values(values):
    x, transitions, lengths = noise(2, 4, 3), noise(3, 3, seed=1), np.array([3, 2])
    assert_best(viterbi_decode(x, transitions, lengths), x, transitions, lengths)
    decoder = ViterbiDecoder(paddle.to_tensor(transitions))
    assert_best(decoder(x, lengths), x, transitions, lengths)


def test_forbidden_transitions_and_padding_of_nan_do_no_harm(values):
    x, transitions, lengths = noise(2, 5, 3), noise(3, 3, seed=1), np.array([5, 2])
    x[1, 2:] = np.nan
    transitions[[0, 1, 2], [0, 1, 2]] = -np.inf
    assert_best(viterbi_decode(x, transitions, lengths), x, transitions, lengths)


def test_a_tie_goes_to_the_first_tag(values):
    _, paths = viterbi_decode(np.ones((1, 3, 4)), np.ones((4, 4)), np.array([3]))
    assert paths.tolist() == [[0, 0, 0]]


@pytest.mark.parametrize(
    ("potentials", "transitions", "lengths", "error", "message"),
    [
        ((2, 3), (3, 3), [1, 1], ValueError, r"\[batch, time, tags\]"),
        ((2, 4, 3), (3, 2), [1, 1], ValueError, r"\[tags, tags\]"),
        ((2, 4, 3), (3, 3), [1], ValueError, "one length for each row"),
        ((2, 4, 1), (1, 1), [1, 1], ValueError, "two tags"),
        ((2, 4, 3), (3, 3), [1.0, 1.0], TypeError, "integers"),
        ((2, 4, 3), (3, 3), [1, 5], IndexError, "length 5"),
        ((2, 4, 3), (3, 3), [-1, 2], IndexError, "length -1"),
    ],
)
def test_bad_input(values, potentials, transitions, lengths, error, message):
    with pytest.raises(error, match=message):
        viterbi_decode(noise(*potentials), noise(*transitions), np.array(lengths))
