"""Losses."""

from __future__ import annotations

from oarlock._graph import dtypes
from oarlock._graph.build import call, convert, promote, size_of, variable
from oarlock._graph.errors import fail
from oarlock._graph.variable import Variable

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "kl_div",
    "l1_loss",
    "mse_loss",
    "nll_loss",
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
