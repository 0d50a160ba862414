"""The image ops and attention in NumPy, on [batch, channels, ...]."""

import itertools

import numpy as np


def windows(x, kernel, stride, padding=(), dilation=(1, 1, 1), fill=0.0):
    """[batch, channels, *positions, *taps]. `padding` has two numbers for each axis."""
    axes = range(len(kernel))
    pairs = [padding[2 * i : 2 * i + 2] if len(padding) else (0, 0) for i in axes]
    x = np.pad(x, [(0, 0), (0, 0), *pairs], constant_values=fill)
    spans = [(kernel[i] - 1) * dilation[i] + 1 for i in axes]
    views = np.lib.stride_tricks.sliding_window_view(x, spans, [i + 2 for i in axes])
    steps = [*stride[: len(axes)], *dilation[: len(axes)]]
    return views[(..., *(slice(None, None, step) for step in steps))]


def conv(x, w, stride=(1, 1, 1), padding=(), dilation=(1, 1, 1), groups=1):
    patches = np.split(windows(x, w.shape[2:], stride, padding, dilation), groups, 1)
    summed = ([1, *range(x.ndim, patches[0].ndim)], range(1, w.ndim))
    parts = [np.tensordot(p, f, summed) for p, f in zip(patches, np.split(w, groups), strict=True)]
    return np.moveaxis(np.concatenate(parts, -1), -1, 1)


def conv_transpose(y, w, size, stride=(1, 1, 1), padding=(0,) * 6, dilation=(1, 1, 1), groups=1):
    padded = [n + padding[2 * i] + padding[2 * i + 1] for i, n in enumerate(size)]
    x = np.zeros([len(y), w.shape[1] * groups, *padded], y.dtype)
    for tap in itertools.product(*map(range, w.shape[2:])):
        pairs = zip(np.split(y, groups, 1), np.split(w[(..., *tap)], groups), strict=True)
        terms = np.concatenate([np.einsum("no...,oc->nc...", a, b) for a, b in pairs], 1)
        places = x[(..., *(slice(k * dilation[i], None, stride[i]) for i, k in enumerate(tap)))]
        places[(..., *map(slice, y.shape[2:]))] += terms
    return x[(..., *(slice(padding[2 * i], padding[2 * i] + n) for i, n in enumerate(size)))]


def conv_weights(x, y, kernel, stride=(1, 1, 1), padding=(), dilation=(1, 1, 1), groups=1):
    patches = np.split(windows(x, kernel, stride, padding, dilation), groups, 1)
    pixels = [0, *range(2, y.ndim)]
    pairs = zip(np.split(y, groups, 1), patches, strict=True)
    return np.concatenate([np.tensordot(part, p, (pixels, pixels)) for part, p in pairs])


def flat_windows(x, kernel, *window, **fill):
    """Like `windows`, with one axis for all taps."""
    found = windows(x, kernel, *window, **fill)
    return found.reshape(*found.shape[: x.ndim], np.prod(kernel))


def max_pool(x, *window):
    return flat_windows(x, *window, fill=-np.inf).max(-1)


def max_places(x, *window):
    """The first maximum of each window, as a place in the flattened image."""
    numbers = np.broadcast_to(np.arange(np.prod(x.shape[2:])).reshape(x.shape[2:]), x.shape)
    taps = flat_windows(x, *window, fill=-np.inf).argmax(-1)
    return np.take_along_axis(flat_windows(numbers, *window), taps[..., None], -1)[..., 0]


def spread_maxima(x, values, *window):
    spread = np.zeros((*x.shape[:2], np.prod(x.shape[2:])), x.dtype)
    images, channels = np.indices(values.shape)[:2]
    np.add.at(spread, (images, channels, max_places(x, *window)), values)
    return spread.reshape(x.shape)


def avg_pool(x, *window):
    """Without the padding in the divisor."""
    return flat_windows(x, *window).sum(-1) / flat_windows(np.ones_like(x), *window).sum(-1)


def adaptive_pool(x, size, fold):
    for axis, length in enumerate(size, 2):
        n = x.shape[axis]
        spans = [range(i * n // length, -(-(i + 1) * n // length)) for i in range(length)]
        x = np.stack([fold(x.take(span, axis), axis) for span in spans], axis)
    return x


def resize_linearly(x, size, corners):
    for axis, length in reversed(list(enumerate(size, 2))):
        n, i = x.shape[axis], np.arange(length)
        at = i * (n - 1) / (length - 1) if corners else np.maximum((i + 0.5) * n / length - 0.5, 0)
        left = at.astype(int)
        t = (at - left).reshape(-1, *[1] * (x.ndim - axis - 1)).astype(x.dtype)
        x = x.take(left, axis) * (1 - t) + x.take(left + 1, axis, mode="clip") * t
    return x


def normalize(x, scale, bias, mean, variance):
    def column(row):
        return row.reshape(-1, *[1] * (x.ndim - 2))

    return (x - mean) * (column(scale) / np.sqrt(variance + 1e-5)) + column(bias)


def batch_norm(x, scale, bias):
    axes = (0, *range(2, x.ndim))
    return normalize(x, scale, bias, x.mean(axes, keepdims=True), x.var(axes, keepdims=True))


def group_norm(x, scale, bias, groups):
    rows = x.reshape(len(x), groups, -1)
    mean, variance = (
        np.broadcast_to(fold(rows, 2, keepdims=True), rows.shape).reshape(x.shape)
        for fold in (np.mean, np.var)
    )
    return normalize(x, scale, bias, mean, variance)


def attention_weights(q, k, mask=0, causal=False):
    scores = np.einsum("bqhd,bkhd->bhqk", q, k) / q.shape[3] ** 0.5 + mask
    if causal:
        scores = np.where(np.tri(*scores.shape[2:], dtype=bool), scores, -np.inf)
    weights = np.exp(scores - scores.max(3, keepdims=True, initial=-np.inf))
    return weights / weights.sum(3, keepdims=True)


def attention(q, k, v, mask=0, causal=False):
    return np.einsum("bhqk,bkhd->bqhd", attention_weights(q, k, mask, causal), v)


def attention_gradients(q, k, v, dy):
    w = attention_weights(q, k)
    dw = np.einsum("bqhd,bkhd->bhqk", dy, v)
    ds = w * (dw - (dw * w).sum(3, keepdims=True)) / q.shape[3] ** 0.5
    parts = [("bhqk,bkhd->bqhd", ds, k), ("bhqk,bqhd->bkhd", ds, q), ("bhqk,bqhd->bkhd", w, dy)]
    return [np.einsum(*part) for part in parts]
