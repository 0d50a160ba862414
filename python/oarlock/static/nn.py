"""Layers that create their own parameters, and StaticRNN."""

from __future__ import annotations

import math
from collections.abc import Sequence

from numpy.typing import DTypeLike

from oarlock import _dtype
from oarlock._build import axis_of, variable
from oarlock._control_flow import *
from oarlock._errors import fail, unsupported
from oarlock._parameter import ParamAttrLike, make_parameter
from oarlock._rnn import StaticRNN
from oarlock._variable import Variable
from oarlock.nn import functional
from oarlock.nn.initializer import Constant, XavierUniform
from oarlock.utils import unique_name

__all__ = ["StaticRNN", "embedding", "fc", "layer_norm"]

_ACTIVATIONS = ("relu", "tanh", "sigmoid", "softmax", "log_softmax")


def _activate(function: str, x: Variable, activation: str | None) -> Variable:
    if activation is None:
        return x
    if activation not in _ACTIVATIONS:
        fail(
            ValueError,
            f"{function}: the activation must be one of {_ACTIVATIONS}, not {activation!r}",
        )
    result: Variable = getattr(functional, activation)(x)
    return result


def _row(function: str, x: Variable, axis: int) -> tuple[int, ...]:
    row = x.shape[axis_of(function, axis, x.ndim) :]
    if -1 in row:
        fail(ValueError, f"{function}: the sizes of {x} from axis {axis} on must be known")
    return row


def fc(
    x: Variable,
    size: int,
    num_flatten_dims: int = 1,
    weight_attr: ParamAttrLike = None,
    bias_attr: ParamAttrLike = None,
    activation: str | None = None,
    name: str | None = None,
) -> Variable:
    """A fully connected layer over the axes from `num_flatten_dims` on.

    `bias_attr=False` omits the bias.
    """
    row = _row("fc", variable("fc", x), num_flatten_dims)
    layer = name or unique_name.generate("fc")
    weight = make_parameter(
        [math.prod(row), size], x.dtype, weight_attr, f"{layer}.w", XavierUniform()
    )
    bias = (
        None
        if bias_attr is False
        else make_parameter([size], x.dtype, bias_attr, f"{layer}.b", Constant())
    )
    flat = x if len(row) == 1 else x.flatten(num_flatten_dims)
    return _activate("fc", functional.linear(flat, weight, bias), activation)


def embedding(
    input: Variable,
    size: Sequence[int],
    is_sparse: bool = False,
    is_distributed: bool = False,
    padding_idx: int | None = None,
    param_attr: ParamAttrLike = None,
    dtype: DTypeLike = "float32",
) -> Variable:
    """`size` is [rows, width]."""
    unsupported("embedding", is_distributed=is_distributed)
    stem = f"{unique_name.generate('embedding')}.w"
    table = make_parameter(size, _dtype.resolve(dtype), param_attr, stem, XavierUniform())
    return functional.embedding(input, table, padding_idx)


def layer_norm(
    input: Variable,
    scale: bool = True,
    shift: bool = True,
    begin_norm_axis: int = 1,
    epsilon: float = 1e-5,
    param_attr: ParamAttrLike = None,
    bias_attr: ParamAttrLike = None,
    act: str | None = None,
    name: str | None = None,
) -> Variable:
    row = _row("layer_norm", variable("layer_norm", input), begin_norm_axis)
    layer, flat = name or unique_name.generate("layer_norm"), [math.prod(row)]
    weight = (
        make_parameter(flat, input.dtype, param_attr, f"{layer}.w", Constant(1.0))
        if scale
        else None
    )
    bias = make_parameter(flat, input.dtype, bias_attr, f"{layer}.b", Constant()) if shift else None
    return _activate("layer_norm", functional.layer_norm(input, row, weight, bias, epsilon), act)
