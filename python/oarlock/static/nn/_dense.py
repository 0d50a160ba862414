"""Fully connected layers, embeddings and learnt slopes."""

from __future__ import annotations

import math
from collections.abc import Sequence

from numpy.typing import DTypeLike

from oarlock._graph import dtypes, unique_name
from oarlock._graph.build import call, variable
from oarlock._graph.errors import fail, unsupported
from oarlock._graph.variable import Variable
from oarlock.nn import functional as F
from oarlock.nn._arguments import channel_axis
from oarlock.nn._parameter import ParamAttrLike, make_parameter
from oarlock.nn.initializer import Constant, XavierUniform
from oarlock.static.nn._parameters import ParameterFactory

__all__ = ["bilinear_tensor_product", "embedding", "fc", "prelu", "sparse_embedding"]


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
    factory = ParameterFactory("fc", x, name, activation)
    trailing_sizes = factory.trailing_sizes(num_flatten_dims)
    weight = factory.weight([math.prod(trailing_sizes), size], weight_attr, XavierUniform())
    bias = factory.bias(size, bias_attr)
    flat = x if len(trailing_sizes) == 1 else x.flatten(num_flatten_dims)
    return factory.activate(F.linear(flat, weight, bias))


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
    table = make_parameter(size, dtypes.resolve(dtype), param_attr, stem, XavierUniform())
    return F.embedding(input, table, padding_idx, sparse=is_sparse)


def prelu(
    x: Variable,
    mode: str,
    param_attr: ParamAttrLike = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Variable:
    """It learns slopes below 0: one for "all", or one for each "channel" or "element" of a row."""
    factory, axis = ParameterFactory("prelu", x, name), channel_axis("prelu", data_format)
    if mode == "all":
        shape = [1]
    elif mode == "channel":
        shape = [1] * 4
        shape[axis] = factory.channels(data_format)
    elif mode == "element":
        shape = [1, *factory.trailing_sizes(1)]
    else:
        fail(ValueError, f"prelu: the mode must be 'all', 'channel' or 'element', not {mode!r}")
    slopes = factory.weight(shape, param_attr, Constant(0.25))
    return call("prelu", x, slopes.flatten() if mode == "channel" else slopes, axis=axis)


def sparse_embedding(
    input: Variable,
    size: Sequence[int],
    padding_idx: int | None = None,
    is_test: bool = False,
    entry: None = None,
    table_class: str = "MemorySparseTable",
    param_attr: ParamAttrLike = None,
    dtype: DTypeLike = "float32",
    slot: int | None = None,
) -> Variable:
    """A table of `size` in this process. A last axis of size 1 in `input` is dropped.

    `is_test`, `table_class` and `slot` are for a parameter server, and have no effect.
    """
    unsupported("sparse_embedding", entry=entry is not None)
    is_column = variable("sparse_embedding", input).shape[-1:] == (1,)
    ids = input.squeeze(-1) if is_column else input
    return embedding(ids, size, True, False, padding_idx, param_attr, dtype)


def bilinear_tensor_product(
    x: Variable,
    y: Variable,
    size: int,
    act: str | None = None,
    name: str | None = None,
    param_attr: ParamAttrLike = None,
    bias_attr: ParamAttrLike = None,
) -> Variable:
    """`size` learnt bilinear forms of each pair of rows."""
    function = "bilinear_tensor_product"
    factory = ParameterFactory(function, x, name, act)
    shape = [size, *factory.trailing_sizes(-1), variable(function, y).shape[-1]]
    weight = factory.weight(shape, param_attr, XavierUniform())
    return factory.activate(F.bilinear(x, y, weight, factory.bias([1, size], bias_attr)))
