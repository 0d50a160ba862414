"""Multi-head attention."""

from __future__ import annotations

from typing import Any, NamedTuple

from oarlock import _dtype
from oarlock._build import convert, size_of, variable
from oarlock._creation import zeros
from oarlock._errors import fail
from oarlock._manipulation import concat
from oarlock._matrices import matmul
from oarlock._variable import Variable
from oarlock.nn import functional as F
from oarlock.nn._arguments import check_divisible, check_positive
from oarlock.nn._common import Linear
from oarlock.nn._layer import Attr, Layer

__all__ = ["MultiHeadAttention"]

# What a mask of flags adds to the score of a hidden key. It is finite, so that a query from which
# every key is hidden gives no NaN.
_HIDDEN = -1e9


def _additive(mask: Variable, dtype: str) -> Variable:
    numbers = convert(variable("MultiHeadAttention", mask), dtype)
    return numbers if _dtype.is_float(mask.dtype) else (1 - numbers) * _HIDDEN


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
        """A StaticCache of their projections, or a Cache: of both as they are, or else empty."""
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
        keys]. Floats are added to the scores; among flags or integers, 0 hides a key.
        """
        q = self._heads(self.q_proj, query)
        if isinstance(cache, self.StaticCache):
            k, v = cache
        else:
            k, v = self.compute_kv(query if key is None else key, query if value is None else value)
            if cache is not None:
                k, v = cache = self.Cache(concat([cache.k, k], 2), concat([cache.v, v], 2))
        mask = None if attn_mask is None else _additive(attn_mask, q.dtype)

        extras: list[Any] = []
        if self.need_weights:
            scores = matmul(q * self.head_dim**-0.5, k, transpose_y=True)
            weights = F.softmax(scores if mask is None else scores + mask)
            if self.dropout != 0:
                weights = F.dropout(weights, self.dropout, training=self.training)
            mixed = _swap_heads(weights @ v)
            extras.append(weights)
        else:
            q, k, v = map(_swap_heads, (q, k, v))
            mixed = F.scaled_dot_product_attention(
                q, k, v, mask, self.dropout, training=self.training
            )
        if cache is not None:
            extras.append(cache)
        output = self.out_proj(mixed.flatten(2))
        return (output, *extras) if extras else output
