"""Losses for very many classes, such as words or faces."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from oarlock._graph.build import call, constant, convert, variable
from oarlock._graph.errors import count, fail, unsupported
from oarlock._graph.variable import Variable
from oarlock._ops.manipulation import concat
from oarlock._ops.math import where
from oarlock.nn.functional._activation import log_softmax, softplus
from oarlock.nn.functional._common import linear
from oarlock.nn.functional._labels import one_hot
from oarlock.nn.functional._loss import cross_entropy

__all__ = ["adaptive_log_softmax_with_loss", "hsigmoid_loss", "margin_cross_entropy"]


def _labels(function: str, x: Variable, label: Variable, classes: int | None = None) -> Variable:
    """A vector of one class for each row of `x`. A run checks that each is below `classes`."""
    if variable(function, x).ndim != 2 or variable(function, label).shape[1:] not in ((), (1,)):
        fail(ValueError, f"{function}: it takes rows and a label for each, not {x} and {label}")
    if "int" not in label.dtype:
        fail(TypeError, f"{function}: the labels must be integers, not {label.dtype}")
    label = convert(label, "int64").flatten()
    if classes is None:
        return label
    return call("check_index", label, constant(classes, "int64", [label]), what="label")


def margin_cross_entropy(
    logits: Variable,
    label: Variable,
    margin1: float = 1.0,
    margin2: float = 0.5,
    margin3: float = 0.0,
    scale: float = 64.0,
    group: Any = None,
    return_softmax: bool = False,
    reduction: str | None = "mean",
) -> Any:
    """The loss of ArcFace and its kin. `logits` are cosines, and this process has all classes.

    The label's cosine, of an angle a, becomes cos(margin1 * a + margin2) - margin3.
    """
    unsupported("margin_cross_entropy", group=group not in (None, False))
    label = _labels("margin_cross_entropy", logits, label).unsqueeze(1)
    cosine = logits.take_along_axis(label, 1, broadcast=False)
    if (margin1, margin2) != (1, 0):
        cosine = (margin1 * cosine.acos() + margin2).cos()
    is_label = one_hot(label[:, 0], call("shape", logits)[1]) > 0
    scaled = scale * where(is_label, cosine - margin3, logits)
    loss = cross_entropy(scaled, label, reduction=reduction or "none")
    return (loss, call("softmax", scaled, axis=1)) if return_softmax else loss


def hsigmoid_loss(
    input: Variable,
    label: Variable,
    num_classes: int,
    weight: Variable,
    bias: Variable | None = None,
    path_table: Variable | None = None,
    path_code: Variable | None = None,
    is_sparse: bool = False,
    name: str | None = None,
) -> Variable:
    """The sum of the logistic losses of the turns on the way to each label in a binary tree.

    The tree is a complete one, unless `path_table` has each row's nodes, padded with -1, and
    `path_code` their turns. As in Paddle, each place of padding adds the constant log(2).
    """
    if (path_table is None) != (path_code is None):
        fail(ValueError, "hsigmoid_loss: path_table and path_code must be given together")
    if path_table is None or path_code is None:
        depth = (count("hsigmoid_loss", "num_classes", num_classes, 2) - 1).bit_length()
        # The root is 1, the children of node n are 2n and 2n + 1, and the classes are the leaves.
        leaf = _labels("hsigmoid_loss", input, label, num_classes).unsqueeze(1) + num_classes
        way_up = leaf >> constant(list(range(depth)), "int64", [leaf])
        path_table, path_code = (way_up >> 1) - 1, way_up & 1
    nodes = path_table.clip(min=0)
    logits = (weight[nodes] * input.unsqueeze(1)).sum(-1)
    if bias is not None:
        logits = logits + bias.flatten()[nodes]
    logits = where(path_table >= 0, logits, 0)
    return (softplus(logits) - convert(path_code, logits.dtype) * logits).sum(1, keepdim=True)


def adaptive_log_probs(
    input: Variable,
    head_weight: Variable,
    tail_weights: Sequence[Sequence[Variable]],
    head_bias: Variable | None,
) -> Variable:
    """The head scores the frequent classes and then each cluster, whose tail scores its classes."""
    head = log_softmax(linear(input, head_weight, head_bias), -1)
    frequent = head_weight.shape[1] - len(tail_weights)
    tails = [
        log_softmax(input @ narrowing @ scoring, -1) + head[..., place : place + 1]
        for place, (narrowing, scoring) in enumerate(tail_weights, frequent)
    ]
    return concat([head[..., :frequent], *tails], -1)


def adaptive_log_softmax_with_loss(
    input: Variable,
    label: Variable,
    head_weight: Variable,
    tail_weights: Sequence[Sequence[Variable]],
    cutoffs: Sequence[int],
    head_bias: Variable | None = None,
    name: str | None = None,
) -> tuple[Variable, Variable]:
    """Returns the log probability of each label, and minus their mean.

    `cutoffs` has the end of the frequent classes and of each cluster. All clusters are scored for
    every row, so that no size depends on the labels.
    """
    function = "adaptive_log_softmax_with_loss"
    widths = [head_weight.shape[1] - len(tail_weights), *(w.shape[1] for _, w in tail_weights)]
    if widths != [end - start for start, end in pairwise([0, *cutoffs])]:
        fail(ValueError, f"{function}: groups of {widths} classes do not end at {list(cutoffs)}")
    is_one_row = variable(function, label).ndim == 0
    rows = input.unsqueeze(0) if is_one_row else input
    labels = _labels(function, rows, label, cutoffs[-1]).unsqueeze(1)
    log_probs = adaptive_log_probs(rows, head_weight, tail_weights, head_bias)
    chosen = log_probs.take_along_axis(labels, 1, broadcast=False)[:, 0]
    return chosen[0] if is_one_row else chosen, -chosen.mean()
