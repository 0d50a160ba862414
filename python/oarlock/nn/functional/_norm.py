"""Normalisation."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock._build import as_list, call, variable
from oarlock._errors import fail
from oarlock._variable import Variable

__all__ = ["layer_norm"]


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
