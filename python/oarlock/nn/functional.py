"""Activations, layers and losses, as functions."""

from __future__ import annotations

from collections.abc import Sequence

from numpy.typing import DTypeLike

from oarlock._build import as_list, call, program_of, random_key, variable
from oarlock._errors import fail, unsupported
from oarlock._math import cast, sigmoid, tanh
from oarlock._variable import Variable

__all__ = [
    "cross_entropy",
    "dropout",
    "embedding",
    "layer_norm",
    "linear",
    "log_softmax",
    "mse_loss",
    "relu",
    "sigmoid",
    "softmax",
    "tanh",
]


def relu(x: Variable, name: str | None = None) -> Variable:
    return call("relu", x)


def softmax(
    x: Variable, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None
) -> Variable:
    return call("softmax", x if dtype is None else cast(x, dtype), axis=axis)


def log_softmax(
    x: Variable, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None
) -> Variable:
    return call("log_softmax", x if dtype is None else cast(x, dtype), axis=axis)


def linear(
    x: Variable, weight: Variable, bias: Variable | None = None, name: str | None = None
) -> Variable:
    """`weight` is [in, out]."""
    product = call("matmul", x, weight)
    return product if bias is None else call("add", product, bias)


def embedding(
    x: Variable,
    weight: Variable,
    padding_idx: int | None = None,
    max_norm: None = None,
    norm_type: float = 2.0,
    sparse: bool = False,
    scale_grad_by_freq: bool = False,
    name: str | None = None,
) -> Variable:
    """The rows of `weight`. That of `padding_idx` reads as zeros, and learns nothing."""
    unsupported("embedding", max_norm=max_norm is not None, scale_grad_by_freq=scale_grad_by_freq)
    if padding_idx is None:
        return call("embedding", x, weight)
    rows = variable("embedding", weight).shape[0] if weight.ndim else 0
    if (rows >= 0 or padding_idx < 0) and not -rows <= padding_idx < rows:
        fail(ValueError, f"embedding: padding_idx {padding_idx} is out of range for {weight}")
    return call(
        "embedding", x, weight, padding=[padding_idx + rows if padding_idx < 0 else padding_idx]
    )


def layer_norm(
    x: Variable,
    normalized_shape: int | Sequence[int],
    weight: Variable | None = None,
    bias: Variable | None = None,
    epsilon: float = 1e-5,
    name: str | None = None,
) -> Variable:
    """Over the last axes. `weight` and `bias` have `normalized_shape`, or are flat."""
    row = as_list(normalized_shape)
    axis = variable("layer_norm", x).ndim - len(row)
    if (
        not row
        or axis < 0
        or any(
            size not in (-1, given) and given != -1
            for size, given in zip(x.shape[axis:], row, strict=True)
        )
    ):
        fail(ValueError, f"layer_norm: {x} does not end in the normalized_shape {row}")
    weight, bias = (
        term if term is None or variable("layer_norm", term).ndim == len(row) else term.reshape(row)
        for term in (weight, bias)
    )
    if weight is not None and bias is not None:
        return call("layer_norm", x, weight, bias, axis=axis, epsilon=epsilon)
    result = call("standardize", x, axis=axis, epsilon=epsilon, row=row)
    if weight is not None:
        return call("multiply", result, weight)
    return result if bias is None else call("add", result, bias)


def dropout(
    x: Variable,
    p: float = 0.5,
    axis: int | Sequence[int] | None = None,
    training: bool = True,
    inplace: bool = False,
    mode: str = "upscale_in_train",
    name: str | None = None,
) -> Variable:
    """With `axis`, the mask varies along those axes only. A test clone turns it off."""
    unsupported("dropout", inplace=bool(inplace))
    if mode not in ("upscale_in_train", "downscale_in_infer"):
        fail(
            ValueError,
            f"dropout: mode must be 'upscale_in_train' or 'downscale_in_infer', not {mode!r}",
        )
    key = [random_key(program_of([variable("dropout", x)]))] if training else []
    return call("dropout", x, *key, p=p, axes=as_list(axis), upscale=mode == "upscale_in_train")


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
