"""Losses."""

from __future__ import annotations

import math

from oarlock._graph import dtypes
from oarlock._graph.build import call, convert, promote, size_of, variable
from oarlock._graph.errors import fail, number
from oarlock._graph.variable import Variable
from oarlock._ops.math import where
from oarlock.nn.functional._labels import one_hot

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "dice_loss",
    "gaussian_nll_loss",
    "kl_div",
    "l1_loss",
    "log_loss",
    "mse_loss",
    "nll_loss",
    "poisson_nll_loss",
    "sigmoid_focal_loss",
    "smooth_l1_loss",
    "softmax_with_cross_entropy",
    "square_error_cost",
]


def reduced(function: str, losses: Variable, reduction: str) -> Variable:
    if reduction not in ("mean", "sum", "none"):
        fail(
            ValueError,
            f"{function}: the reduction must be 'mean', 'sum' or 'none', not {reduction!r}",
        )
    return losses if reduction == "none" else call(reduction, losses)


def check_shapes(function: str, first: Variable, *others: Variable) -> None:
    """Broadcasting [n] against [n, 1] would silently compare every pair."""
    for other in others:
        pairs = zip(variable(function, first).shape, variable(function, other).shape, strict=False)
        if first.ndim != other.ndim or any(a != b and min(a, b) >= 0 for a, b in pairs):
            fail(ValueError, f"{function}: {first} and {other} must have the same shape")


def _optional(x: Variable | None) -> list[Variable]:
    return [] if x is None else [x]


def cross_entropy(
    input: Variable,
    label: Variable,
    weight: Variable | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
    name: str | None = None,
) -> Variable:
    """`label` holds class numbers, or probabilities with `soft_label` or `label_smoothing`.

    `weight` has an entry for each class, and a row weighs what its label does. The mean is over the
    rows that are not ignored, or over their weights.
    """
    if label_smoothing != 0:
        soft_label = dtypes.is_float(variable("cross_entropy", label).dtype)
    return call(
        "cross_entropy",
        input,
        label,
        *_optional(weight),
        ignore_index=ignore_index,
        reduction=reduction,
        soft_label=bool(soft_label),
        axis=axis,
        use_softmax=bool(use_softmax),
        label_smoothing=label_smoothing,
    )


def softmax_with_cross_entropy(
    logits: Variable,
    label: Variable,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Variable | tuple[Variable, Variable]:
    """One loss for each row, with the axis kept. It is stable whatever `numeric_stable_mode` is."""
    losses = cross_entropy(logits, label, None, ignore_index, "none", soft_label, axis)
    if losses.ndim < logits.ndim:
        losses = losses.unsqueeze(axis)
    return (losses, call("softmax", logits, axis=axis)) if return_softmax else losses


def nll_loss(
    input: Variable,
    label: Variable,
    weight: Variable | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    name: str | None = None,
) -> Variable:
    """As cross_entropy, for logarithms of probabilities with the classes along axis 1."""
    return call(
        "nll_loss", input, label, *_optional(weight), ignore_index=ignore_index, reduction=reduction
    )


def mse_loss(
    input: Variable, label: Variable, reduction: str = "mean", name: str | None = None
) -> Variable:
    return call("mse_loss", input, label, reduction=reduction)


def square_error_cost(input: Variable, label: Variable) -> Variable:
    return mse_loss(input, label, "none")


def l1_loss(
    input: Variable, label: Variable, reduction: str = "mean", name: str | None = None
) -> Variable:
    return call("l1_loss", input, label, reduction=reduction)


def smooth_l1_loss(
    input: Variable,
    label: Variable,
    reduction: str = "mean",
    delta: float = 1.0,
    is_huber: bool = True,
    name: str | None = None,
) -> Variable:
    """Half the squared error up to `delta`, and linear beyond it.

    If `is_huber` is False, the loss is divided by `delta`.
    """
    loss = call("huber_loss", input, label, delta=delta, reduction=reduction)
    return loss if is_huber else loss / delta


def kl_div(
    input: Variable,
    label: Variable,
    reduction: str = "mean",
    log_target: bool = False,
    name: str | None = None,
) -> Variable:
    """`input` holds logarithms. The reduction "batchmean" divides the sum by the batch size."""
    by_batch = reduction == "batchmean"
    loss = call(
        "kl_div",
        *promote(variable("kl_div", input), variable("kl_div", label)),
        reduction="sum" if by_batch else reduction,
        log_target=bool(log_target),
    )
    if not by_batch or input.ndim == 0:
        return loss
    rows = size_of(input, 0)
    return loss / (convert(rows, loss.dtype) if isinstance(rows, Variable) else rows)


def binary_cross_entropy(
    input: Variable,
    label: Variable,
    weight: Variable | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> Variable:
    """`input` holds probabilities. Their logarithms count as -100 at least."""
    losses = call("binary_cross_entropy", input, label)
    return reduced("binary_cross_entropy", losses if weight is None else losses * weight, reduction)


def binary_cross_entropy_with_logits(
    logit: Variable,
    label: Variable,
    weight: Variable | None = None,
    reduction: str = "mean",
    pos_weight: Variable | None = None,
    name: str | None = None,
) -> Variable:
    """`weight` scales each loss, and `pos_weight` only the term of the positive class."""
    losses = call("sigmoid_cross_entropy", logit, label, *_optional(pos_weight))
    weighted = losses if weight is None else losses * weight
    return reduced("binary_cross_entropy_with_logits", weighted, reduction)


def log_loss(
    input: Variable, label: Variable, epsilon: float = 1e-4, name: str | None = None
) -> Variable:
    """The cross entropy of each probability. `epsilon` is added before each logarithm."""
    return call("log_loss", input, label, epsilon=epsilon)


def sigmoid_focal_loss(
    logit: Variable,
    label: Variable,
    normalizer: Variable | None = None,
    alpha: float = 0.25,
    gamma: float = 2.0,
    reduction: str = "sum",
    name: str | None = None,
) -> Variable:
    """The logistic loss, times the probability of error to the power `gamma`.

    Positive labels weigh `alpha`, and negative ones `1 - alpha`.
    """
    losses = call("sigmoid_cross_entropy", logit, label)
    error = label * call("sigmoid", -logit) + (1 - label) * call("sigmoid", logit)
    losses = losses * (label * alpha + (1 - label) * (1 - alpha)) * error**gamma
    return reduced(
        "sigmoid_focal_loss", losses if normalizer is None else losses / normalizer, reduction
    )


def dice_loss(
    input: Variable, label: Variable, epsilon: float = 1e-5, name: str | None = None
) -> Variable:
    """`input` holds probabilities along its last axis, where `label` has one class number."""
    if variable("dice_loss", input).ndim < 2 or variable("dice_loss", label).shape[-1:] != (1,):
        fail(
            ValueError,
            f"dice_loss: it takes [n, ..., classes] and [n, ..., 1], not {input} and {label}",
        )
    truth = convert(one_hot(label.squeeze(-1), size_of(input, -1)), input.dtype)
    check_shapes("dice_loss", input, truth)
    axes = list(range(1, input.ndim))
    return (1 - 2 * (input * truth).sum(axes) / ((input + truth).sum(axes) + epsilon)).mean()


def poisson_nll_loss(
    input: Variable,
    label: Variable,
    log_input: bool = True,
    full: bool = False,
    epsilon: float = 1e-8,
    reduction: str = "mean",
    name: str | None = None,
) -> Variable:
    """`input` holds rates, or their logarithms. `full` adds an estimate of log(label!)."""
    function = "poisson_nll_loss"
    check_shapes(function, input, label)
    epsilon = number(function, "epsilon", epsilon, least=0)
    counts = convert(label, input.dtype)
    losses = input.exp() - counts * input if log_input else input - counts * (input + epsilon).log()
    if full:
        n = counts.maximum(1)
        losses = losses + where(counts > 1, n * n.log() - n + (2 * math.pi * n).log() / 2, 0)
    return reduced(function, losses, reduction)


def gaussian_nll_loss(
    input: Variable,
    label: Variable,
    variance: Variable,
    full: bool = False,
    epsilon: float = 1e-6,
    reduction: str = "mean",
    name: str | None = None,
) -> Variable:
    """`variance` is `epsilon` at least, and may lack the last axis. `full` adds the constant."""
    function = "gaussian_nll_loss"
    if variable(function, variance).ndim == variable(function, input).ndim - 1:
        variance = variance.unsqueeze(-1)
    if variance.shape[-1:] == (1,) and input.ndim:
        check_shapes(function, input[..., :1], variance)
    else:
        check_shapes(function, input, variance)
    # The floor lets the gradient through, so that a variance below it can grow again.
    fixed = variance.detach()
    variance = where(fixed < epsilon, variance - fixed + epsilon, variance)
    losses = (variance.log() + (input - label).square() / variance) / 2
    return reduced(function, losses + math.log(2 * math.pi) / 2 if full else losses, reduction)
