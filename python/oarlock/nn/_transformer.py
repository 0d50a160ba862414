"""The transformer of Vaswani et al. (2017). Masks and caches are those of MultiHeadAttention."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from oarlock._graph.build import Size
from oarlock._graph.errors import fail
from oarlock._graph.variable import Variable
from oarlock._ops.creation import arange, zeros
from oarlock._ops.math import where
from oarlock.nn._attention import MultiHeadAttention
from oarlock.nn._by_name import activation_named
from oarlock.nn._common import Dropout, Linear
from oarlock.nn._containers import LayerList
from oarlock.nn._layer import Attr, Layer
from oarlock.nn._norm import LayerNorm
from oarlock.nn._parameter import ParamAttr

__all__ = [
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]

# One for a whole block, or one for each of its branches.
_Attrs: TypeAlias = "Attr | list[Attr] | tuple[Attr, ...]"


def _for_branches(function: str, attrs: _Attrs, count: int) -> list[Attr]:
    """Returns an attr for each branch. A single named attr gets the branch's number appended."""
    if isinstance(attrs, list | tuple):
        if len(attrs) != count:
            fail(ValueError, f"{function}: it takes one attr or {count}, not {len(attrs)}")
        return list(attrs)
    attr = ParamAttr(attrs) if isinstance(attrs, str) else attrs
    if not isinstance(attr, ParamAttr) or not attr.name:
        return [attr] * count
    copies = [copy.copy(attr) for _ in range(count)]
    for number, numbered in enumerate(copies):
        numbered.name = f"{attr.name}_{number}"
    return list(copies)


class _Block(Layer):
    """Residual branches: one for each of `_ATTENTIONS`, and then a feed-forward one.

    Branch n, from 1, has `norm<n>` before it or after the sum, and `dropout<n>` on its output.
    """

    _ATTENTIONS: tuple[str, ...]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: _Attrs = None,
        bias_attr: _Attrs = None,
        layer_norm_eps: float = 1e-5,
    ) -> None:
        arguments = {name: x for name, x in locals().items() if name not in ("self", "__class__")}
        super().__init__()
        self._config = arguments  # A stack makes its other blocks from these.
        self.normalize_before = normalize_before
        function, branches = type(self).__name__, len(self._ATTENTIONS) + 1
        weights = _for_branches(function, weight_attr, branches)
        biases = _for_branches(function, bias_attr, branches)

        rate = dropout if attn_dropout is None else attn_dropout
        for name, weight, bias in zip(self._ATTENTIONS, weights, biases, strict=False):
            attention = MultiHeadAttention(d_model, nhead, rate, weight_attr=weight, bias_attr=bias)
            self.add_sublayer(name, attention)
        self.linear1 = Linear(d_model, dim_feedforward, weights[-1], biases[-1])
        self.activation = activation_named(function, activation)
        self.dropout = Dropout(dropout if act_dropout is None else act_dropout)
        self.linear2 = Linear(dim_feedforward, d_model, weights[-1], biases[-1])
        for number in range(1, branches + 1):
            self.add_sublayer(f"norm{number}", LayerNorm(d_model, layer_norm_eps))
        for number in range(1, branches + 1):
            self.add_sublayer(f"dropout{number}", Dropout(dropout))

    def _residual(self, number: int, x: Variable, branch: Callable[[Variable], Any]) -> Any:
        """`x` with the branch added, and the cache that the branch returned, if any."""
        norm, dropout = getattr(self, f"norm{number}"), getattr(self, f"dropout{number}")
        result = branch(norm(x) if self.normalize_before else x)
        change, cache = result if isinstance(result, tuple) else (result, None)
        x = x + dropout(change)
        return x if self.normalize_before else norm(x), cache

    def _feed_forward(self, x: Variable) -> Any:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))


class TransformerEncoderLayer(_Block):
    _ATTENTIONS = ("self_attn",)

    def forward(self, src: Variable, src_mask: Variable | None = None, cache: Any = None) -> Any:
        x, cache = self._residual(1, src, lambda x: self.self_attn(x, x, x, src_mask, cache))
        x, _ = self._residual(2, x, self._feed_forward)
        return x if cache is None else (x, cache)

    def gen_cache(self, src: Variable) -> Any:
        return self.self_attn.gen_cache(src)


class TransformerDecoderLayer(_Block):
    """Its cache is a pair: a Cache of the target so far, and a StaticCache of the memory."""

    _ATTENTIONS = ("self_attn", "cross_attn")

    def forward(
        self,
        tgt: Variable,
        memory: Variable,
        tgt_mask: Variable | None = None,
        memory_mask: Variable | None = None,
        cache: Sequence[Any] | None = None,
    ) -> Any:
        past, fixed = cache or (None, None)
        x, past = self._residual(1, tgt, lambda x: self.self_attn(x, x, x, tgt_mask, past))
        x, _ = self._residual(
            2, x, lambda x: self.cross_attn(x, memory, memory, memory_mask, fixed)
        )
        x, _ = self._residual(3, x, self._feed_forward)
        return x if cache is None else (x, (past, fixed))

    def gen_cache(self, memory: Variable) -> tuple[Any, Any]:
        fixed = self.cross_attn.gen_cache(memory, memory, MultiHeadAttention.StaticCache)
        return self.self_attn.gen_cache(memory), fixed


class _Stack(Layer):
    """The given block, then others made with the same arguments, and then perhaps a norm."""

    def __init__(self, first: Layer, num_layers: int, norm: Layer | None) -> None:
        super().__init__()
        self.layers = LayerList(
            [first if depth == 0 else type(first)(**first._config) for depth in range(num_layers)]
        )
        self.num_layers, self.norm = num_layers, norm

    def _run_layers(
        self, x: Variable, caches: Sequence[Any] | None, *others: Variable | None
    ) -> Any:
        new_caches = []
        for depth, block in enumerate(self.layers):
            if caches is None:
                x = block(x, *others)
            else:
                x, cache = block(x, *others, cache=caches[depth])
                new_caches.append(cache)
        if self.norm is not None:
            x = self.norm(x)
        return x if caches is None else (x, new_caches)


class TransformerEncoder(_Stack):
    def __init__(self, encoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(
        self, src: Variable, src_mask: Variable | None = None, cache: Sequence[Any] | None = None
    ) -> Any:
        return self._run_layers(src, cache, src_mask)

    def gen_cache(self, src: Variable) -> list[Any]:
        return [block.gen_cache(src) for block in self.layers]


class TransformerDecoder(_Stack):
    def __init__(self, decoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Variable,
        memory: Variable,
        tgt_mask: Variable | None = None,
        memory_mask: Variable | None = None,
        cache: Sequence[Any] | None = None,
    ) -> Any:
        return self._run_layers(tgt, cache, memory, tgt_mask, memory_mask)

    def gen_cache(self, memory: Variable, do_zip: bool = False) -> list[Any]:
        """A pair for each block, or with `do_zip` the first of each pair and then the second."""
        caches = [block.gen_cache(memory) for block in self.layers]
        return list(zip(*caches, strict=True)) if do_zip else caches


def _encoder_decoder_attrs(attrs: _Attrs) -> tuple[_Attrs, _Attrs]:
    """Returns the attrs of the encoder and those of the decoder.

    A list holds the attrs of self-attention, cross-attention and feed-forward. A shorter list is
    filled up in front with its first entry.
    """
    if not isinstance(attrs, list | tuple):
        return attrs, attrs
    if not 1 <= len(attrs) <= 3:
        fail(ValueError, f"Transformer: it takes up to 3 attrs, not {len(attrs)}")
    return [attrs[0], attrs[-1]], [attrs[0]] * (3 - len(attrs)) + list(attrs)


class Transformer(Layer):
    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: _Attrs = None,
        bias_attr: _Attrs = None,
        custom_encoder: Layer | None = None,
        custom_decoder: Layer | None = None,
    ) -> None:
        super().__init__()
        self.d_model, self.nhead = d_model, nhead
        shared = (d_model, nhead, dim_feedforward, dropout, activation, attn_dropout, act_dropout)
        weights, biases = _encoder_decoder_attrs(weight_attr), _encoder_decoder_attrs(bias_attr)
        if custom_encoder is None:
            encoding = TransformerEncoderLayer(*shared, normalize_before, weights[0], biases[0])
            custom_encoder = TransformerEncoder(encoding, num_encoder_layers, LayerNorm(d_model))
        if custom_decoder is None:
            decoding = TransformerDecoderLayer(*shared, normalize_before, weights[1], biases[1])
            custom_decoder = TransformerDecoder(decoding, num_decoder_layers, LayerNorm(d_model))
        self.encoder, self.decoder = custom_encoder, custom_decoder

    def forward(
        self,
        src: Variable,
        tgt: Variable,
        src_mask: Variable | None = None,
        tgt_mask: Variable | None = None,
        memory_mask: Variable | None = None,
    ) -> Any:
        memory = self.encoder(src, src_mask=src_mask)
        return self.decoder(tgt, memory, tgt_mask=tgt_mask, memory_mask=memory_mask)

    def generate_square_subsequent_mask(self, length: Size) -> Variable:
        """Hides from each position those after it."""
        positions = arange(length)
        return where(positions <= positions.unsqueeze(1), zeros([]), -math.inf)
