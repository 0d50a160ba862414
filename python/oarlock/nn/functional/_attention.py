"""Attention."""

from __future__ import annotations

import math

from oarlock._graph.build import call, program_of, promote, random_key, size_of, sizes, variable
from oarlock._graph.errors import fail, unsupported
from oarlock._graph.variable import Variable

__all__ = ["scaled_dot_product_attention"]

_NAME = "scaled_dot_product_attention"


def _repeat_heads(x: Variable, heads: int) -> Variable:
    """Lets each of its heads serve several of the query's."""
    if x.ndim != 4 or not 0 < x.shape[2] < heads or heads % x.shape[2]:
        return x
    batch, length, own, width = (size_of(x, axis) for axis in range(4))
    spread = sizes(_NAME, [batch, length, own, heads // x.shape[2], width], [x])
    repeated = call("broadcast_to", call("unsqueeze", x, axes=[3]), spread)
    return call("reshape", repeated, sizes(_NAME, [batch, length, heads, width], [x]))


def mask_and_key(inputs: list[Variable], mask: Variable | None, dropout: float) -> list[Variable]:
    """The inputs of an attention op that follow the query, the key and the value."""
    if mask is not None and variable(_NAME, mask).dtype == "bool":
        mask = call("where", mask, *promote(inputs[0], 0.0, -math.inf)[1:])
    rest = [] if mask is None else [mask]
    return [*rest, random_key(program_of(inputs + rest))] if dropout > 0 else rest


def scaled_dot_product_attention(
    query: Variable,
    key: Variable,
    value: Variable,
    attn_mask: Variable | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    backend: None = None,
    scale: float | None = None,
    enable_gqa: bool = True,
    name: str | None = None,
) -> Variable:
    """On [batch, length, heads, width], or without the batch. The mask broadcasts to [batch, heads,
    queries, keys]; it is added to the scores, or if it is bool tells which keys are seen. A key
    that False or minus infinity hides may hold anything, and so may its value. A query that sees no
    key gives zeros."""
    unsupported(_NAME, backend=backend is not None)
    inputs = [variable(_NAME, x) for x in (query, key, value)]
    if query.ndim not in (3, 4):
        fail(ValueError, f"{_NAME}: it takes [batch, length, heads, width], not {query}")
    if query.ndim == 3:
        inputs = [call("unsqueeze", x, axes=[0]) for x in inputs]
    if enable_gqa:
        inputs[1:] = [_repeat_heads(x, query.shape[-2]) for x in inputs[1:]]
    inputs += mask_and_key(inputs, attn_mask, dropout_p if training else 0)
    attrs = {} if scale is None else {"scaled": True, "scale": scale}
    result = call("attention", *inputs, causal=bool(is_causal), p=dropout_p, **attrs)
    return result if query.ndim == 4 else call("squeeze", result, axes=[0])
