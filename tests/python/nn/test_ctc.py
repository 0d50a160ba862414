"""ctc_loss, against a sum over every path."""

import itertools

import numpy as np
import pytest

import oarlock.nn.functional as F
from oarlock import nn, static
from support import Runner, assert_close, noise, variable


def by_enumeration(logits, labels, blank):
    shares = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    total = 0.0
    for path in itertools.product(range(logits.shape[1]), repeat=len(logits)):
        if [label for label, _ in itertools.groupby(path) if label != blank] == labels:
            total += shares[range(len(path)), list(path)].prod()
    return -np.log(total)


def inputs():
    return (
        variable("logits", [-1, -1, 3], "float64"),
        static.data("labels", [-1, -1], "int32"),
        static.data("steps", [-1], "int64"),
        static.data("counts", [-1], "int64"),
    )


def feed_for(rows, steps):
    """The padding is NaN among the logits, and -7 among the labels."""
    logits = noise(max(steps), len(rows), 3, dtype="float64")
    logits[np.arange(max(steps))[:, None] >= steps] = np.nan
    counts = [len(row) for row in rows]
    labels = np.array([row + [-7] * (max(counts) - len(row)) for row in rows], "int32")
    return {"logits": logits, "labels": labels, "steps": steps, "counts": counts}


@pytest.mark.parametrize("blank", [0, 2])
def test_ragged_repeated_and_empty_rows(run, blank):
    a, b = sorted({0, 1, 2} - {blank})
    rows, steps = [[a, b, a], [b, b], [], [a], []], [4, 3, 2, 1, 0]
    feed, arguments = feed_for(rows, steps), inputs()
    losses = F.ctc_loss(*arguments, blank=blank, reduction="none")
    mean = nn.CTCLoss(blank)(*arguments)
    found = run([losses, mean, *static.gradients(losses, arguments[0])], **feed)

    def loss_of(logits, row):
        return by_enumeration(logits[: steps[row], row], rows[row], blank)

    expected = np.array([loss_of(feed["logits"], row) for row in range(len(rows))])
    slopes = np.zeros_like(feed["logits"])
    for index in np.ndindex(slopes.shape):
        nudge = np.zeros_like(slopes)
        nudge[index] = 1e-6
        sides = [loss_of(feed["logits"] + shift, index[1]) for shift in (nudge, -nudge)]
        slopes[index] = (sides[0] - sides[1]) / 2e-6
    assert_close(found, [expected, np.mean(expected / np.maximum(feed["counts"], 1)), slopes], 1e-7)


def test_a_batch_without_any_label():
    feed = feed_for([[], []], [2, 1])
    (found,) = Runner()([F.ctc_loss(*inputs(), reduction="none")], **feed)
    assert_close(found, [by_enumeration(feed["logits"][: 2 - i, i], [], 0) for i in (0, 1)], 1e-12)


def test_labels_that_do_not_fit():
    arguments = inputs()
    losses = F.ctc_loss(*arguments, reduction="none")
    fetches = [losses, *static.gradients(losses, arguments[0])]
    losses, slopes = Runner()(fetches, **feed_for([[1, 1], [1, 2]], [2, 2]))
    assert losses[0] == 0 < losses[1] < np.inf
    assert not slopes[:, 0].any() and slopes[:, 1].all()


def test_norm_by_times_scales_only_the_gradient():
    arguments = inputs()
    losses = [F.ctc_loss(*arguments, norm_by_times=flag) for flag in (False, True)]
    slopes = [static.gradients(loss, arguments[0])[0] for loss in losses]
    plain, normed, *slopes = Runner()(losses + slopes, **feed_for([[1], [2]], [4, 2]))
    assert_close([normed, slopes[1]], [plain, slopes[0] / [[4], [2]]], 1e-12)


@pytest.mark.parametrize(
    ("change", "pattern"),
    [
        ({"labels": [[3]]}, "label 3 "),
        ({"steps": [3]}, "input length 3 "),
        ({"counts": [2]}, "label length 2 "),
    ],
)
def test_data_out_of_range(change, pattern):
    with pytest.raises(IndexError, match=f"(?s){pattern}.*test_ctc.py"):
        Runner()([F.ctc_loss(*inputs())], **feed_for([[1]], [2]) | change)
