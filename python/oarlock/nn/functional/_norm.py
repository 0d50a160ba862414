"""Normalisation."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock._graph.build import (
    as_list,
    call,
    call_many,
    constant,
    integer,
    size_of,
    sizes,
    variable,
)
from oarlock._graph.errors import fail, number, unsupported
from oarlock._graph.variable import Variable
from oarlock.nn._arguments import check_positive, is_channels_last

__all__ = [
    "batch_norm",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "local_response_norm",
    "rms_norm",
]


def _last_axes(
    function: str, x: Variable, normalized_shape: int | Sequence[int]
) -> tuple[list[int], int]:
    """Returns their sizes, and the first of them."""
    row = as_list(normalized_shape)
    axis = variable(function, x).ndim - len(row)
    if (
        not row
        or axis < 0
        or any(
            size not in (-1, given) and given != -1
            for size, given in zip(x.shape[axis:], row, strict=True)
        )
    ):
        fail(ValueError, f"{function}: {x} does not end in the normalized_shape {row}")
    return row, axis


def layer_norm(
    x: Variable,
    normalized_shape: int | Sequence[int],
    weight: Variable | None = None,
    bias: Variable | None = None,
    epsilon: float = 1e-5,
    name: str | None = None,
) -> Variable:
    """Over the last axes. `weight` and `bias` have `normalized_shape`, or are flat."""
    epsilon = number("layer_norm", "epsilon", epsilon, least=0)
    row, axis = _last_axes("layer_norm", x, normalized_shape)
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


def _affine(
    function: str, x: Variable, weight: Variable | None, bias: Variable | None, last: bool
) -> list[Variable]:
    """Returns the input, a scale and a bias. The compiler removes a default scale or bias."""
    if variable(function, x).ndim < 2:
        fail(ValueError, f"{function}: it takes a batch and channels, not {x}")

    def filled(value: float) -> Variable:
        one = constant(value, x.dtype, [x])
        return call("broadcast_to", one, sizes(function, [size_of(x, -1 if last else 1)], [x]))

    return [x, filled(1) if weight is None else weight, filled(0) if bias is None else bias]


def batch_norm(
    x: Variable,
    running_mean: Variable,
    running_var: Variable,
    weight: Variable | None = None,
    bias: Variable | None = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
    use_global_stats: bool | None = None,
    name: str | None = None,
) -> Variable:
    """In training, it normalises by the batch's statistics and updates the running ones.

    `momentum` is the fraction of the old running statistics to keep. A test clone normalises by the
    running ones.
    """
    momentum = number("batch_norm", "momentum", momentum, least=0, most=1)
    epsilon = number("batch_norm", "epsilon", epsilon, least=0)
    last = is_channels_last("batch_norm", data_format)
    inputs = [*_affine("batch_norm", x, weight, bias, last), running_mean, running_var]
    if not training if use_global_stats is None else use_global_stats:
        return call("batch_norm", *inputs, epsilon=epsilon, channels_last=last)
    attrs = {"momentum": momentum, "epsilon": epsilon, "channels_last": last}
    return call_many("batch_norm_training", inputs, [None, running_mean, running_var], **attrs)[0]


def group_norm(
    x: Variable,
    num_groups: int,
    epsilon: float = 1e-5,
    weight: Variable | None = None,
    bias: Variable | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Variable:
    if integer("group_norm", num_groups) < 1:
        fail(ValueError, f"group_norm: there cannot be {num_groups} groups")
    epsilon = number("group_norm", "epsilon", epsilon, least=0)
    last = is_channels_last("group_norm", data_format)
    inputs = _affine("group_norm", x, weight, bias, last)
    return call("group_norm", *inputs, groups=num_groups, epsilon=epsilon, channels_last=last)


def instance_norm(
    x: Variable,
    running_mean: None = None,
    running_var: None = None,
    weight: Variable | None = None,
    bias: Variable | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.9,
    eps: float = 1e-5,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Variable:
    """It always uses the input's own statistics."""
    unsupported(
        "instance_norm",
        running_mean=running_mean is not None,
        running_var=running_var is not None,
        use_input_stats=not use_input_stats,
    )
    eps = number("instance_norm", "eps", eps, least=0)
    last = is_channels_last("instance_norm", data_format)
    inputs = _affine("instance_norm", x, weight, bias, last)
    return call("group_norm", *inputs, groups=0, epsilon=eps, channels_last=last)


def rms_norm(
    input: Variable,
    normalized_shape: int | Sequence[int],
    weight: Variable | None = None,
    eps: float = 1e-5,
    name: str | None = None,
) -> Variable:
    """Divides by the root of the mean square over the last axes."""
    _, axis = _last_axes("rms_norm", input, normalized_shape)
    scale = [] if weight is None else [weight]
    return call(
        "rms_norm", input, *scale, axis=axis, epsilon=number("rms_norm", "eps", eps, least=0)
    )


def local_response_norm(
    x: Variable,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Variable:
    """Divides by `(k + alpha * m) ** beta`, for the mean square m of `size` nearby channels."""
    function = "local_response_norm"
    check_positive(function, size=size)
    if variable(function, x).ndim < 3:
        fail(ValueError, f"{function}: it takes a rank of 3 or more, not {x}")
    axis = x.ndim - 1 if is_channels_last(function, data_format) else 1
    padding = [0, 0] * axis + [size // 2, (size - 1) // 2] + [0, 0] * (x.ndim - 1 - axis)
    squares = call("pad", x.square(), padding=padding)
    shifted = [
        squares[(*[slice(None)] * axis, slice(i, i + 1 - size or None))] for i in range(size)
    ]
    return x / (sum(shifted[1:], shifted[0]) * (alpha / size) + k) ** beta


def _as_matrix(weight: Variable, axis: int) -> Variable:
    return weight.moveaxis(axis, 0).reshape([weight.shape[axis], -1])


def power_iteration(
    weight: Variable, u: Variable, v: Variable, axis: int, steps: int, eps: float
) -> tuple[Variable, Variable]:
    """Improves the first singular vectors of `weight`, as a matrix whose rows are along `axis`."""
    matrix, u, v = _as_matrix(weight.detach(), axis), u.detach(), v.detach()
    for _ in range(steps):
        v = call("normalize", u @ matrix, axis=0, epsilon=eps)
        u = call("normalize", matrix @ v, axis=0, epsilon=eps)
    return u, v


def over_spectral_norm(weight: Variable, u: Variable, v: Variable, axis: int) -> Variable:
    """Divides `weight` by the singular value that belongs to those vectors."""
    return weight / (u * (_as_matrix(weight, axis) @ v)).sum()
