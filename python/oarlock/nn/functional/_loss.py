"""Losses."""

from __future__ import annotations

from oarlock._build import call
from oarlock._errors import unsupported
from oarlock._variable import Variable

__all__ = ["cross_entropy", "mse_loss"]


def cross_entropy(
    input: Variable,
    label: Variable,
    weight: None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
    name: str | None = None,
) -> Variable:
    """`label` holds class numbers, or with `soft_label` probabilities. The mean is over the rows
    that are not ignored."""
    unsupported("cross_entropy", weight=weight is not None, label_smoothing=label_smoothing != 0)
    return call(
        "cross_entropy",
        input,
        label,
        ignore_index=ignore_index,
        reduction=reduction,
        soft_label=bool(soft_label),
        axis=axis,
        use_softmax=bool(use_softmax),
    )


def mse_loss(
    input: Variable, label: Variable, reduction: str = "mean", name: str | None = None
) -> Variable:
    return call("mse_loss", input, label, reduction=reduction)
