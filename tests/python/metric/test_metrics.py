"""Accuracy and AUC, against sorting and against all pairs."""

import numpy as np
import pytest

from oarlock import metric, static


def ranked(rows=40):
    """Scores with many ties, labels, and the place of each label."""
    rng = np.random.default_rng(0)
    scores, labels = rng.integers(0, 4, (rows, 6)).astype("float32"), rng.integers(0, 6, (rows, 1))
    return scores, labels, np.argmax(np.argsort(-scores, kind="stable") == labels, 1)


@pytest.mark.parametrize("shape", [[-1, 1], [-1]])
def test_accuracy(run, shape):
    scores, labels, places = ranked()
    x, y = static.data("x", [-1, -1]), static.data("y", shape, "int32")
    correct, total = (static.create_global_var([1], 0, "int64") for _ in range(2))
    fetches = [static.accuracy(x, y), metric.accuracy(x, y, 3, correct, total), correct, total]
    top1, top3, *counts = run(fetches, x=scores, y=labels.reshape(shape).astype("int32"))
    assert (top1.dtype, top1.shape) == ("float32", ())
    assert [top1, top3] == pytest.approx([np.mean(places < 1), np.mean(places < 3)])
    assert counts == [np.sum(places < 3), 40]


def test_accuracy_of_bad_input(run):
    accuracy = static.accuracy(static.data("x", [-1, 2]), static.data("y", [-1], "int64"))
    assert run([accuracy], x=[[np.nan, 1], [np.nan, 1]], y=[0, 1]) == [0.5]
    assert run([accuracy], x=np.ones((0, 2), "float32"), y=[]) == [0]
    with pytest.raises(IndexError, match="label 2 is out of range for size 2"):
        run([accuracy], x=[[0, 1]], y=[2])
    with pytest.raises(ValueError, match="one label for each row"):
        static.accuracy(static.data("a", [3, 2]), static.data("b", [3, 2], "int64"))


def test_running_accuracy(run):
    scores, labels, places = ranked()
    meter = metric.Accuracy((1, 3))
    marks = meter.compute(static.data("x", [-1, 6]), static.data("y", [-1, 1], "int64"))
    first = meter.update(*run([marks], x=scores[:10], y=labels[:10]))
    meter.update(meter.compute(scores[10:], np.eye(6)[labels[10:, 0]]))
    assert first == [np.mean(places[:10] < k) for k in (1, 3)]
    assert meter.accumulate() == [np.mean(places < k) for k in (1, 3)]
    assert meter.name() == ["acc_top1", "acc_top3"]
    meter.reset()
    assert meter.accumulate() == [0, 0]


def area(chances, labels):
    buckets = np.floor(chances[..., 1] * 20)
    return np.mean(np.sign(buckets[labels == 1][:, None] - buckets[labels == 0]) + 1) / 2


def test_auc(run):
    rng = np.random.default_rng(0)
    chances = rng.dirichlet([1, 1], (4, 30))
    chances[0, :2] = np.eye(2)
    labels = (rng.random((4, 30)) < chances[..., 1]).astype("int64")
    x, y = static.data("x", [-1, 2], "float64"), static.data("y", [-1, 1], "int64")
    overall, recent, counts = static.auc(x, y, num_thresholds=20, slide_steps=2)
    meter = metric.Auc(num_thresholds=20)
    run.startup()
    for end in range(1, 5):
        found = run([overall, recent], x=chances[end - 1], y=labels[end - 1, :, None])
        meter.update(chances[end - 1], labels[end - 1])
        expected = [area(chances[i:end], labels[i:end]) for i in (0, max(end - 2, 0), 0)]
        assert [*found, meter.accumulate()] == pytest.approx(expected)
    with pytest.raises(IndexError, match=r"outside \[0, 1\]"):
        run([overall], x=[[0, 1.5]], y=[[1]])
    assert [c.get_value().sum() for c in counts[2:]] == [labels.sum(), (1 - labels).sum()]


def test_precision_and_recall():
    for meter, expected in [(metric.Precision(), 1 / 2), (metric.Recall(), 1 / 3)]:
        meter.update(np.array([[0.9], [0.8], [0.1], [0.2], [0.3]]), np.array([1, 0, 1, 1, 0]))
        assert meter.accumulate() == expected
