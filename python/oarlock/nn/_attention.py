"""Multi-head attention."""

from __future__ import annotations

from typing import Any, NamedTuple

from oarlock._graph import dtypes
from oarlock._graph.build import call, convert, size_of, variable
from oarlock._graph.errors import fail
from oarlock._graph.variable import Variable
from oarlock._ops.creation import zeros
from oarlock._ops.manipulation import concat
from oarlock.nn._arguments import check_divisible, check_positive
from oarlock.nn._common import Linear
from oarlock.nn._layer import Attr, Layer
from oarlock.nn.functional._attention import mask_and_key

__all__ = ["MultiHeadAttention"]


def _mask_for(mask: Variable, dtype: str) -> Variable:
    is_added = dtypes.is_float(variable("MultiHeadAttention", mask).dtype)
    return convert(mask, dtype if is_added else "bool")


def _swap_heads(x: Variable) -> Variable:
    """From [batch, length, heads, width] to [batch, heads, length, width], or back."""
    return x.transpose([0, 2, 1, 3])


class MultiHeadAttention(Layer):
    """Sequences are [batch, length, width], and caches hold [batch, heads, length, width]."""

    class Cache(NamedTuple):
        """The keys and values so far. A call adds its own, and returns the longer cache."""

        k: Variable
        v: Variable

    class StaticCache(NamedTuple):
        """Keys and values that take the place of a call's own."""

        k: Variable
        v: Variable

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        kdim: int | None = None,
        vdim: int | None = None,
        need_weights: bool = False,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
    ) -> None:
        super().__init__()
        check_positive("MultiHeadAttention", embed_dim=embed_dim, num_heads=num_heads)
        check_divisible("MultiHeadAttention", num_heads, embed_dim=embed_dim)
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.need_weights = dropout, need_weights
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (
            Linear(width, embed_dim, weight_attr, bias_attr)
            for width in (embed_dim, self.kdim, self.vdim, embed_dim)
        )

    def _heads(self, projection: Layer, x: Variable) -> Variable:
        if variable("MultiHeadAttention", x).ndim != 3:
            fail(ValueError, f"MultiHeadAttention: it takes [batch, length, width], not {x}")
        shape = [size_of(x, 0), size_of(x, 1), self.num_heads, self.head_dim]
        return _swap_heads(projection(x).reshape(shape))

    def compute_kv(self, key: Variable, value: Variable) -> tuple[Variable, Variable]:
        return self._heads(self.k_proj, key), self._heads(self.v_proj, value)

    def gen_cache(
        self, key: Variable, value: Variable | None = None, type: type = Cache
    ) -> Cache | StaticCache:
        """Makes a cache.

        For StaticCache it holds the projected key and value. Otherwise it is a Cache of `key` and
        `value` as they are, or an empty one if there is no `value`.
        """
        if type is self.StaticCache:
            return self.StaticCache(*self.compute_kv(key, key if value is None else value))
        if value is None:
            key = value = zeros([size_of(key, 0), self.num_heads, 0, self.head_dim], key.dtype)
        return self.Cache(key, value)

    def forward(
        self,
        query: Variable,
        key: Variable | None = None,
        value: Variable | None = None,
        attn_mask: Variable | None = None,
        cache: Cache | StaticCache | None = None,
    ) -> Any:
        """The output; or a tuple that adds the weights if they are needed, and the cache if given.

        `key` and `value` are by default the query. The mask broadcasts to [batch, heads, queries,
        keys]. Floats are added to the scores; among flags or integers, 0 hides a key. A query
        that sees no key attends to nothing, and gets only the bias of the output's projection.
        """
        q = self._heads(self.q_proj, query)
        if isinstance(cache, self.StaticCache):
            k, v = cache
        else:
            k, v = self.compute_kv(query if key is None else key, query if value is None else value)
            if cache is not None:
                k, v = cache = self.Cache(concat([cache.k, k], 2), concat([cache.v, v], 2))
        mask = None if attn_mask is None else _mask_for(attn_mask, q.dtype)

        inputs = [_swap_heads(x) for x in (q, k, v)]
        inputs += mask_and_key(inputs, mask, self.dropout if self.training else 0)
        mixed = call("attention", *inputs, p=self.dropout)
        extras: list[Any] = []
        if self.need_weights:
            extras.append(call("attention_weights", *inputs, p=self.dropout))
        if cache is not None:
            extras.append(cache)
        output = self.out_proj(mixed.flatten(2))
        return (output, *extras) if extras else output
