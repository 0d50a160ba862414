"""The image ops and attention in NumPy, on [batch, channels, ...]."""

import itertools

import numpy as np


def windows(x, kernel, stride, padding, dilation=(1, 1), fill=0.0):
    """[batch, channels, down, across, rows, columns]. `padding` is top, bottom, left, right."""
    x = np.pad(x, [(0, 0), (0, 0), padding[:2], padding[2:]], constant_values=fill)
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
    views = np.lib.stride_tricks.sliding_window_view(x, spans, (2, 3))
    return views[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]


def conv(x, w, stride=(1, 1), padding=(0, 0, 0, 0), dilation=(1, 1), groups=1):
    patches = np.split(windows(x, w.shape[2:], stride, padding, dilation), groups, 1)
    pairs = zip(patches, np.split(w, groups), strict=True)
    return np.concatenate([np.einsum("ncyxij,ocij->noyx", p, f) for p, f in pairs], 1)


def conv_transpose(y, w, size, stride=(1, 1), padding=(0, 0, 0, 0), dilation=(1, 1), groups=1):
    padded = [size[0] + padding[0] + padding[1], size[1] + padding[2] + padding[3]]
    x = np.zeros([len(y), w.shape[1] * groups, *padded], y.dtype)
    for i, j in itertools.product(*map(range, w.shape[2:])):
        pairs = zip(np.split(y, groups, 1), np.split(w[:, :, i, j], groups), strict=True)
        terms = np.concatenate([np.einsum("noyx,oc->ncyx", a, b) for a, b in pairs], 1)
        places = x[:, :, i * dilation[0] :: stride[0], j * dilation[1] :: stride[1]]
        places[:, :, : y.shape[2], : y.shape[3]] += terms
    return x[:, :, padding[0] : padding[0] + size[0], padding[2] : padding[2] + size[1]]


def conv_weights(x, y, kernel, stride=(1, 1), padding=(0, 0, 0, 0), dilation=(1, 1), groups=1):
    patches = np.split(windows(x, kernel, stride, padding, dilation), groups, 1)
    pairs = zip(patches, np.split(y, groups, 1), strict=True)
    return np.concatenate([np.einsum("ncyxij,noyx->ocij", p, part) for p, part in pairs])


def max_pool(x, kernel, stride, padding=(0, 0, 0, 0)):
    return windows(x, kernel, stride, padding, fill=-np.inf).max((4, 5))


def max_places(x, kernel, stride, padding=(0, 0, 0, 0)):
    """The first maximum of each window, as a place in the flattened image."""
    values = windows(x, kernel, stride, padding, fill=-np.inf)
    numbers = np.broadcast_to(np.arange(x.shape[2] * x.shape[3]).reshape(x.shape[2:]), x.shape)
    flat = (*values.shape[:4], kernel[0] * kernel[1])
    places = windows(numbers, kernel, stride, padding).reshape(flat)
    return np.take_along_axis(places, values.reshape(flat).argmax(4)[..., None], 4)[..., 0]


def spread_maxima(x, values, *window):
    spread = np.zeros((*x.shape[:2], x.shape[2] * x.shape[3]), x.dtype)
    images, channels = np.indices(values.shape)[:2]
    np.add.at(spread, (images, channels, max_places(x, *window)), values)
    return spread.reshape(x.shape)


def avg_pool(x, kernel, stride, padding=(0, 0, 0, 0)):
    """Without the padding in the divisor."""
    sums, counts = (windows(a, kernel, stride, padding).sum((4, 5)) for a in (x, np.ones_like(x)))
    return sums / counts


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
