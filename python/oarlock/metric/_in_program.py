"""Metrics that are ops of a program."""

from __future__ import annotations

import math

from oarlock._graph import unique_name
from oarlock._graph.build import call, constant, convert, size_of, sizes, variable
from oarlock._graph.dtypes import is_float
from oarlock._graph.errors import count, fail, unsupported
from oarlock._graph.parameter import create_global_var
from oarlock._graph.program import program_guard
from oarlock._graph.variable import Variable
from oarlock._ops.creation import assign
from oarlock._ops.manipulation import concat
from oarlock._ops.math import where


def _checked(index: Variable, size: int | Variable, what: str) -> Variable:
    """Returns `index` through an op that fails the run if an element is outside [0, size)."""
    return call("check_index", index, sizes(what, [size], [index])[0], what=what)


def _labels(function: str, scores: Variable, label: Variable) -> Variable:
    """Returns one int64 label for each row of `scores`. `label` may have a last axis of size 1."""
    if not is_float(variable(function, scores).dtype) or scores.ndim < 2:
        fail(TypeError, f"{function}: it takes floats of [batch, classes], not {scores}")
    if "int" not in variable(function, label).dtype:
        fail(TypeError, f"{function}: the labels must be integers, not {label}")
    if label.shape[scores.ndim - 1 :] not in ((), (1,), (-1,)):
        fail(ValueError, f"{function}: {label} is not one label for each row of {scores}")
    return convert(label, "int64").reshape(call("shape", scores)[:-1])


def label_ranks(function: str, scores: Variable, label: Variable) -> Variable:
    """For each row, how many classes come before the label's when sorted from the highest score.

    Counting them needs no sort. Among equal scores the lower class is first, and NaN is highest.
    """
    classes = size_of(scores, -1)
    label = _checked(_labels(function, scores, label), classes, "label").unsqueeze(-1)
    index = call("iota", sizes(function, [classes], [label]), dtype="int64")
    scores = where(scores == scores, scores.detach(), math.inf)
    own = where(index == label, scores, -math.inf).max(-1, keepdim=True)
    return ((scores > own) | ((scores == own) & (index < label))).sum(-1)


def accuracy(
    input: Variable,
    label: Variable,
    k: int = 1,
    correct: Variable | None = None,
    total: Variable | None = None,
    name: str | None = None,
) -> Variable:
    """The fraction of rows whose label is among the `k` highest scores, as a 0-d float32.

    `correct` and `total`, if given, are overwritten with the two counts.
    """
    hits = label_ranks("accuracy", variable("accuracy", input), label) < count("accuracy", "k", k)
    counts = [hits.sum(), (hits | ~hits).sum()]
    for value, target in zip(counts, (correct, total), strict=True):
        if target is not None:
            assign(value.astype(target.dtype).broadcast_to(target.shape), target)
    return counts[0].astype("float32") / counts[1].maximum(1).astype("float32")


def _running_sum(x: Variable) -> Variable:
    """The prefix sums of a vector, in log2(n) steps that each double the stride."""
    stride = 1
    while stride < len(x):
        x, stride = concat([x[:stride], x[stride:] + x[:-stride]]), 2 * stride
    return x


def _area(positives: Variable, negatives: Variable) -> Variable:
    """The probability that a positive outscores a negative, from histograms. A tie counts half."""
    positives, negatives = positives.astype("float64"), negatives.astype("float64")
    wins = (positives * (_running_sum(negatives) - negatives / 2)).sum()
    return wins / (positives.sum() * negatives.sum()).maximum(1)


def auc(
    input: Variable,
    label: Variable,
    curve: str = "ROC",
    num_thresholds: int = 2**12 - 1,
    topk: int = 1,
    slide_steps: int = 1,
    ins_tag_weight: None = None,
) -> tuple[Variable, Variable, list[Variable]]:
    """The area under the ROC curve. The last column of `input` is the probability of class 1.

    Returns the area over all runs so far; the area over the last `slide_steps` runs, or over all if
    that is 0; and the persistables that count positives and negatives, first for the last runs and
    then for all. Every run adds to the counts, including a run of a test clone. Set them to zeros
    to start again.
    """
    unsupported(
        "auc", curve=curve != "ROC", topk=topk != 1, ins_tag_weight=ins_tag_weight is not None
    )
    buckets = count("auc", "num_thresholds", num_thresholds) + 1
    window = count("auc", "slide_steps", slide_steps, least=0)
    label = _labels("auc", input, label).flatten()
    probability = input.detach()[..., -1].flatten()
    # NaN, or a value outside [0, 1], gets the bucket -1, which fails the range check.
    bucket = where(
        (probability >= 0) & (probability <= 1), probability * num_thresholds, -1
    ).astype("int64")
    bucket = _checked(bucket, buckets, "a prediction is outside [0, 1]: its bucket")
    zeros = constant(0, "int64", [label]).broadcast_to([buckets])

    name, recent, overall = unique_name.generate("auc"), [], []
    with program_guard(label._program):
        for kind, members in (("positives", label != 0), ("negatives", label == 0)):
            new = call("scatter_add", zeros, bucket, members.astype("int64")).unsqueeze(0)
            last = create_global_var([window or 1, buckets], 0, "int64", name=f"{name}.last_{kind}")
            recent.append(assign(concat([last[1:], new]) if window else last + new, last))
            ever = create_global_var([1, buckets], 0, "int64", name=f"{name}.{kind}")
            overall.append(assign(ever + new, ever))
        areas = [_area(*(counts.sum(0) for counts in pair)) for pair in (overall, recent)]
    return areas[0], areas[1], recent + overall
