"""Losses that ask for a margin between scores, or between distances."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from oarlock._graph.build import call, convert, size_of, variable
from oarlock._graph.errors import fail, number
from oarlock._graph.variable import Variable
from oarlock._ops.math import where
from oarlock.nn.functional._activation import log_sigmoid, relu
from oarlock.nn.functional._common import pairwise_distance
from oarlock.nn.functional._labels import one_hot
from oarlock.nn.functional._loss import check_shapes, cross_entropy, reduced

__all__ = [
    "cosine_embedding_loss",
    "hinge_embedding_loss",
    "margin_ranking_loss",
    "multi_label_margin_loss",
    "multi_label_soft_margin_loss",
    "multi_margin_loss",
    "npair_loss",
    "soft_margin_loss",
    "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
]


def _by_sign(label: Variable, if_one: Variable, if_minus_one: Variable) -> Variable:
    return where(label == 1, if_one, where(label == -1, if_minus_one, 0))


def _classes(function: str, scores: Variable) -> int | Variable:
    if variable(function, scores).ndim != 2:
        fail(ValueError, f"{function}: the input must be [batch, classes], not {scores}")
    return size_of(scores, 1)


def margin_ranking_loss(
    input: Variable,
    other: Variable,
    label: Variable,
    margin: float = 0.0,
    reduction: str = "mean",
    name: str | None = None,
) -> Variable:
    """`label` is 1 where `input` should be the greater by `margin`, and -1 where `other` should."""
    return reduced("margin_ranking_loss", relu((other - input) * label + margin), reduction)


def hinge_embedding_loss(
    input: Variable,
    label: Variable,
    margin: float = 1.0,
    reduction: str = "mean",
    name: str | None = None,
) -> Variable:
    """`input` holds distances, to be small where `label` is 1 and over `margin` where -1."""
    return reduced("hinge_embedding_loss", _by_sign(label, input, relu(margin - input)), reduction)


def cosine_embedding_loss(
    input1: Variable,
    input2: Variable,
    label: Variable,
    margin: float = 0,
    reduction: str = "mean",
    name: str | None = None,
) -> Variable:
    """The cosine of two rows should be 1 where `label` is 1, and below `margin` where it is -1."""
    function = "cosine_embedding_loss"
    check_shapes(function, input1, input2)
    if input1.ndim not in (1, 2) or variable(function, label).ndim != 1:
        fail(ValueError, f"{function}: it takes rows and a vector of labels, not {input1}, {label}")
    first, second = ((x.square().sum(-1) + 1e-11).sqrt() for x in (input1, input2))
    cosine = (input1 * input2).sum(-1) / (first * second)
    return reduced(function, _by_sign(label, 1 - cosine, relu(cosine - margin)), reduction)


def _triplet(
    function: str,
    triple: tuple[Variable, Variable, Variable],
    distance: Callable[[Variable, Variable], Variable],
    margin: float,
    swap: bool,
    reduction: str,
) -> Variable:
    check_shapes(function, *triple)
    anchor, positive, negative = triple
    near, far = distance(anchor, positive), distance(anchor, negative)
    if swap:
        far = far.minimum(distance(positive, negative))
    margin = number(function, "margin", margin, least=0)
    return reduced(function, relu(near - far + margin), reduction)


def triplet_margin_loss(
    input: Variable,
    positive: Variable,
    negative: Variable,
    margin: float = 1.0,
    p: float = 2,
    epsilon: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
    name: str | None = None,
) -> Variable:
    """`negative` should be further from `input` than `positive` is, by `margin`.

    With `swap`, it should also be that far from `positive`.
    """
    triple, distance = (input, positive, negative), partial(pairwise_distance, p=p, epsilon=epsilon)
    return _triplet("triplet_margin_loss", triple, distance, margin, swap, reduction)


def triplet_margin_with_distance_loss(
    input: Variable,
    positive: Variable,
    negative: Variable,
    distance_function: Callable[[Variable, Variable], Variable] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
    name: str | None = None,
) -> Variable:
    """As `triplet_margin_loss`, by any distance."""
    triple = (input, positive, negative)
    distance = pairwise_distance if distance_function is None else distance_function
    return _triplet("triplet_margin_with_distance_loss", triple, distance, margin, swap, reduction)


def soft_margin_loss(
    input: Variable, label: Variable, reduction: str = "mean", name: str | None = None
) -> Variable:
    """The logistic loss for labels of 1 and -1."""
    check_shapes("soft_margin_loss", input, label)
    losses = -log_sigmoid(input * convert(label, input.dtype))
    return reduced("soft_margin_loss", losses, reduction)


def multi_label_soft_margin_loss(
    input: Variable,
    label: Variable,
    weight: Variable | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> Variable:
    """The logistic loss for labels of 0 and 1, averaged over the classes along the last axis."""
    function = "multi_label_soft_margin_loss"
    check_shapes(function, input, label)
    losses = call("sigmoid_cross_entropy", input, convert(label, input.dtype))
    return reduced(function, (losses if weight is None else losses * weight).mean(-1), reduction)


def multi_margin_loss(
    input: Variable,
    label: Variable,
    p: int = 1,
    margin: float = 1.0,
    weight: Variable | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> Variable:
    """The labelled class should score `margin` more than each other. `weight` is by class."""
    function = "multi_margin_loss"
    classes, labels = _classes(function, input), variable(function, label).flatten()
    is_labelled = one_hot(labels, classes) > 0
    check_shapes(function, input, is_labelled)
    score = where(is_labelled, input, 0).sum(1, keepdim=True)
    losses = where(is_labelled, 0, relu(margin - score + input) ** p).mean(1)
    return reduced(function, losses if weight is None else losses * weight[labels], reduction)


def multi_label_margin_loss(
    input: Variable, label: Variable, reduction: str = "mean", name: str | None = None
) -> Variable:
    """Each labelled class should score 1 more than each class that is not labelled.

    A row of `label` lists class numbers, up to its first -1.
    """
    function = "multi_label_margin_loss"
    classes = _classes(function, input)
    check_shapes(function, input, label)
    counts = (label == -1).astype("int64").cumsum(1) == 0
    listed = where(counts, label, 0)
    is_other = (one_hot(listed, classes) * counts.astype("float32").unsqueeze(2)).sum(1) == 0
    shortfalls = relu(1 - input.take_along_axis(listed, 1).unsqueeze(2) + input.unsqueeze(1))
    pairs = counts.unsqueeze(2) & is_other.unsqueeze(1)
    return reduced(function, where(pairs, shortfalls, 0).sum(1).mean(1), reduction)


def npair_loss(
    anchor: Variable, positive: Variable, labels: Variable, l2_reg: float = 0.002
) -> Variable:
    """Each anchor should have its greatest products with the positives that share its label."""
    check_shapes("npair_loss", anchor, positive)
    same = convert(labels.reshape([-1, 1]) == labels.reshape([1, -1]), anchor.dtype)
    products = anchor.matmul(positive, transpose_y=True)
    entropy = cross_entropy(products, same / same.sum(1, keepdim=True), soft_label=True)
    return entropy + (anchor.square() + positive.square()).sum(1).mean() * (l2_reg / 4)
