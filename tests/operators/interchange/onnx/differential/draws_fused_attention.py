"""ONNX Runtime's attentions and its rotary embedding.

The forms that it runs only on a GPU are held against `attend`.
"""

import math

import numpy as np

from operators.interchange.onnx.differential.draws_fused import maybe_noise, microsoft, noise

# Scores of up to some hundreds go through an exponential.
SCORES = (1e-3, 1e-3)
LOWEST = float(np.finfo("float32").min)


def attend(d, query, key, value, bias=0):
    """On tensors of [batch, length, heads, width]."""
    scale = d.get("scale") or 1 / math.sqrt(query.shape[-1])
    scores = np.einsum("bqhw,bkhw->bhqk", query, key) * scale + bias
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    y = np.einsum("bhqk,bkhw->bqhw", weights / weights.sum(-1, keepdims=True), value)
    return y.reshape(*y.shape[:2], -1).astype("float32")


def key_mask(d, batch, queries, keys, forms):
    """Adds a mask in one of its forms, or none. Every query keeps its first key."""
    ends = d.rng.integers(1, keys + 1, batch)
    marks = d.rng.integers(0, 2, [batch, queries, keys]) | (np.arange(keys) == 0)
    masks = {
        "none": None,
        "ends": ends,
        "bounds": np.concatenate([ends, d.rng.integers(0, ends) * (not d.get("unidirectional"))]),
        "keys": marks[:, 0],
        "pairs": marks,
    }
    mask = masks[d.pick(*forms.split())]
    d.input(None if mask is None else mask.astype("int32"))


def maybe_bias(d, batch, heads, queries, keys):
    return maybe_noise(d, d.pick(1, batch), d.pick(1, heads), queries, keys)


def settings(d, heads):
    d.set(num_heads=heads)
    d.maybe(scale=[0.0, 0.3], mask_filter_value=[-1.5, LOWEST], unidirectional=[0, 1])
    d.tolerance = SCORES


def gpu_attention(d):
    """With rotary embeddings, and with a mask for every position of the model."""
    batch, length, heads, half = d.ints(4, 1, 3)
    x, weights = noise(d, batch, length, 2), noise(d, 2, 6 * heads * half)
    parts = (x @ weights + noise(d, weights.shape[1])).reshape(batch, length, 3, heads, -1)
    mask = d.input(d.rng.integers(0, 2, [batch, 1, 4, 4], "int32"))
    d.set(num_heads=heads, do_rotary=1, mask_filter_value=-3.0)
    d.maybe(rotary_embedding_dim=[2 * d.int(1, half)])
    half = d.get("rotary_embedding_dim", 2 * half) // 2
    turns = np.exp(1j * np.arange(length)[:, None, None, None] / 1e4 ** (np.arange(half) / half))
    turned = (parts[:, :, :2, :, :half] + 1j * parts[:, :, :2, :, half : 2 * half]) * turns
    parts[:, :, :2, :, : 2 * half] = np.concatenate([turned.real, turned.imag], -1)
    bias = -3.0 * (mask[..., :length, :length] == 0)
    d.specified(lambda: [attend(d, *np.moveaxis(parts, 2, 0), bias)])
    d.tolerance = SCORES


@microsoft("Attention")
def self_attention(d):
    if d.chance(0.15):
        return gpu_attention(d)
    batch, length, heads, width, value_width, features = d.ints(6, 1, 3)
    settings(d, heads)
    past = d.int(0, 3) if d.chance(0.4) else None
    sizes = [heads * width] * 3
    if past is None and d.chance():
        sizes[2] = heads * value_width
        d.set(qkv_hidden_sizes=sizes)
    noise(d, batch, length, features)
    noise(d, features, sum(sizes))
    noise(d, sum(sizes))
    keys = length + (past or 0)
    key_mask(d, batch, length, keys, "none ends bounds keys pairs")
    if past is None:
        d.input(None)
        maybe_bias(d, batch, heads, length, keys)
    else:
        noise(d, 2, batch, heads, past, width)
        d.output_count = 2


def packed_attention(d):
    batch, length, heads, width = d.ints(4, 1, 3)
    d.set(num_heads=heads)
    if d.chance():
        parts = np.moveaxis(noise(d, batch, length, heads, 3, width), 3, 0)
    else:
        query = noise(d, batch, length, heads * width).reshape(batch, length, heads, width)
        parts = [query, *np.moveaxis(noise(d, batch, d.int(1, 3), heads, 2, width), 3, 0)]
    d.specified(lambda: [attend(d, *parts)])
    d.tolerance = SCORES


@microsoft("MultiHeadAttention")
def multi_head_attention(d):
    if d.chance(0.15):
        return packed_attention(d)
    batch, queries, keys, heads, width, value_width = d.ints(6, 1, 3)
    settings(d, heads)
    form = d.pick("plain", "by heads", "past")
    value_width = value_width if form == "plain" else width
    keys = queries if d.get("unidirectional") or form == "past" else keys
    past = d.int(1, 3) if form == "past" else 0
    noise(d, batch, queries, heads * width)
    for size in (width, value_width):
        noise(
            d, *([batch, heads, keys, size] if form == "by heads" else [batch, keys, heads * size])
        )
    maybe_noise(d, heads * (2 * width + value_width))
    key_mask(d, batch, queries, past + keys, "none ends keys pairs")
    maybe_bias(d, batch, heads, queries, past + keys)
    if past:
        for _ in range(2):
            noise(d, batch, heads, past, width)
        d.output_count = 3


def tables(d, positions, pairs):
    angles = d.values([positions, pairs], kinds="plain")
    for table in (np.cos(angles), np.sin(angles)):
        d.input(table)


@microsoft("GroupQueryAttention")
def group_query_attention(d):
    # ONNX Runtime needs these widths, and takes several tokens after a past in one row only.
    shared, sharers, width = d.int(1, 2), d.int(1, 3), d.pick(16, 32)
    batch, count, pasts = d.pick(
        (2, 3, np.array([0, 0])),
        (3, 1, d.rng.integers(1, 5, 3)),
        (1, d.int(1, 3), d.rng.integers(0, 5, 1)),
    )
    heads, total = shared * sharers, int(pasts.max()) + count
    d.set(num_heads=heads, kv_num_heads=shared)
    d.maybe(scale=[0.0, 0.1], softcap=[0.0, 0.0, 2.0], smooth_softmax=[-1, 0, 0, 1])
    d.maybe(do_rotary=[0, 1, 1], rotary_interleaved=[0, 1])
    d.maybe(**d.pick({"causal": [0, 1]}, {"local_window_size": [-1, 1, 2]}))

    is_packed = d.chance()
    noise(d, batch, count, (heads + 2 * shared * is_packed) * width)
    for _ in range(2):
        d.input(None if is_packed else d.finite([batch, count, shared * width]))
    # The past is as long as its longest row, or has room to spare. What that holds is unspecified.
    room = np.arange(d.pick(total - count, total + 2))
    has_past = pasts.any() or d.chance()
    for _ in range(2):
        past = d.finite([batch, shared, len(room), width])
        d.input(past * (room[:, None] < pasts[:, None, None, None]) if has_past else None)
    lasts = d.input((pasts + count - 1).astype("int32"))
    d.input(np.array(total, "int32"))
    if d.get("do_rotary"):
        tables(d, 2 * total + 2, d.pick(8, width // 2))
        d.input(d.pick(None, d.rng.integers(0, total + 2, [batch, count])))
    else:
        d.names += [""] * 3
    maybe_bias(d, batch, heads, count, total)
    d.input(d.finite([heads]) if d.chance(0.2) else None)
    if d.chance(0.1):
        lasts[-1] = d.pick(-1, total)
        d.invalid()
    d.output_count = 3
    d.tolerance = SCORES


@microsoft("RotaryEmbedding")
def rotary_embedding(d):
    batch, heads, length, half = d.ints(4, 1, 3)
    noise(d, *d.pick([batch, length, heads * 2 * half], [batch, heads, length, 2 * half]))
    d.input(d.pick(d.rng.integers(0, 3, 1), d.rng.integers(0, 5, [batch, length])))
    d.maybe(interleaved=[0, 1], num_heads=[heads], scale=[1.0], is_packed_batching=[0])
    if d.get("num_heads"):
        d.maybe(rotary_embedding_dim=[0, 2 * d.int(1, half)])
    tables(d, 5, d.get("rotary_embedding_dim", 0) // 2 or half)
    if d.chance(0.1):
        d.arrays["x1"].flat[0] = d.pick(-1, 5)
        d.invalid()
