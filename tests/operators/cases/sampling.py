"""Grids, patches, shuffles and unpooling."""

import itertools

import numpy as np

import oarlock.nn.functional as F
from operators.harness import Case

POSITIONS = np.array([[[[0, 3], [13, 10]], [[5, 6], [8, 15]]]])
WINDOW = {"kernel_sizes": [2, 3], "strides": [2, 1], "paddings": [1, 0, 0, 2], "dilations": [1, 2]}


def grid_sample(x, grid):
    """Each pixel weighs by a tent around each point."""
    across, down = (
        np.maximum(1 - abs((grid[..., i, None] + 1) * (n - 1) / 2 - np.arange(n, dtype=x.dtype)), 0)
        for i, n in enumerate(x.shape[:1:-1])
    )
    return np.einsum("nchw,nijh,nijw->ncij", x, down, across)


def affine_grid(theta):
    across, down = np.meshgrid(np.linspace(-1, 1, 4), np.linspace(-1, 1, 3))
    points = np.stack([across, down, np.ones_like(down)], -1).astype(theta.dtype)
    return np.einsum("hwk,nik->nhwi", points, theta)


def pixel_shuffle(x):
    n, c, h, w = x.shape
    y = np.empty((n, c // 4, 2 * h, 2 * w), x.dtype)
    for i, j in np.ndindex(2, 2):
        y[..., i::2, j::2] = x[:, 2 * i + j :: 4]
    return y


def pixel_unshuffle(x):
    n, c, h, w = x.shape
    parts = [x[..., i::2, j::2] for i, j in np.ndindex(2, 2)]
    return np.stack(parts, 2).reshape(n, 4 * c, h // 2, w // 2)


def taps(padded):
    """Views of what each tap of WINDOW reads in a padded 5 by 4 image."""
    return [padded[..., i::2, j : j + 2] for i, j in itertools.product((0, 1), (0, 2, 4))]


def unfold(x):
    padded = np.pad(x, [(0, 0), (0, 0), (1, 0), (0, 2)])
    return np.stack(taps(padded), 2).reshape(len(x), 6 * x.shape[1], 6)


def fold(x):
    n, c = len(x), x.shape[1] // 6
    padded = np.zeros((n, c, 6, 6), x.dtype)
    for k, view in enumerate(taps(padded)):
        view += x[:, k::6].reshape(view.shape)
    return padded[..., 1:, :4]


def unpool(x, positions):
    y = np.zeros((1, 2, 16), x.dtype)
    np.put_along_axis(y, positions.reshape(1, 2, 4), x.reshape(1, 2, 4), 2)
    return y.reshape(1, 2, 4, 4)


CASES = [
    Case(
        "grid_sample",
        F.grid_sample,
        grid_sample,
        [
            [(2, 3, 3, 4), (2, 5, 2, 2)],
            [(2, 9, 2, 3), (2, 1, 3, 2)],
            [(1, 2, 3, 3), (1, 6, 6, 2)],
            [(0, 1, 2, 2), (0, 1, 3, 2)],
        ],
        domain=(-1.3, 1.3),
        edges=False,
    ),
    Case(
        "affine_grid",
        lambda theta: F.affine_grid(theta, [-1, 1, 3, 4]),
        affine_grid,
        [[(2, 2, 3)], [(0, 2, 3)]],
        edges=False,
    ),
    Case(
        "pixel_shuffle",
        lambda x: F.pixel_shuffle(x, 2),
        pixel_shuffle,
        [[(2, 8, 3, 5)], [(0, 4, 1, 2)]],
    ),
    Case(
        "pixel_unshuffle",
        lambda x: F.pixel_unshuffle(x, 2),
        pixel_unshuffle,
        [[(2, 3, 4, 6)], [(0, 1, 2, 2)]],
    ),
    Case(
        "channel_shuffle",
        lambda x: F.channel_shuffle(x, 2),
        lambda x: x[:, [0, 3, 1, 4, 2, 5]],
        [[(2, 6, 3, 2)], [(0, 6, 1, 1)]],
    ),
    Case("unfold", lambda x: F.unfold(x, **WINDOW), unfold, [[(2, 3, 5, 4)], [(0, 1, 5, 4)]]),
    Case("fold", lambda x: F.fold(x, [5, 4], **WINDOW), fold, [[(2, 12, 6)], [(0, 6, 6)]]),
    Case(
        "max_unpool",
        lambda x, positions: F.max_unpool2d(x, positions, 2),
        unpool,
        [[(1, 2, 2, 2), POSITIONS]],
    ),
]
