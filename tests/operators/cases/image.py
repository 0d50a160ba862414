"""Convolution, pooling, resizing, the channel norms and attention.

The first inputs of a case meet infinities. So there no window covers padding, whose zeros only the
tuned kernels multiply.
"""

import numpy as np

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock._graph import build as _build
from operators import images
from operators.harness import Case, op

IMAGES = [[(2, 3, 5, 6)], [(1, 17, 7, 4)], [(0, 2, 4, 4)]]
NORMED = [[(3, 4, 2, 5), (4,), (4,)], [(2, 18, 3), (18,), (18,)]]
HEADS = [
    [(2, 3, 2, 4), (2, 5, 2, 4), (2, 5, 2, 3)],
    [(1, 37, 1, 9), (1, 35, 1, 9), (1, 35, 1, 17)],
    [(0, 2, 1, 2), (0, 2, 1, 2), (0, 2, 1, 2)],
]
STRIDED = {"stride": (2, 3), "padding": (1, 0, 2, 1), "dilation": (2, 1), "groups": 2}
POOL = ((3, 2), (2, 1), (1, 1, 0, 1))
POOL_ATTRS = {"kernel": [3, 2], "strides": [2, 1], "padding": [1, 1, 0, 1]}


def last(x):
    return x.transpose([0, 2, 3, 1])


def first(x):
    return x.transpose([0, 3, 1, 2])


def sized(name, size, **attrs):
    """A primitive whose last input holds sizes."""
    return lambda *xs: _build.call(name, *xs, _build.sizes(name, size, xs), **attrs)


def train_batch_norm(x, scale, bias):
    running = [paddle.zeros_like(scale), paddle.ones_like(scale)]
    return F.batch_norm(x, *running, scale, bias, training=True)


def line(x):
    return x[..., None]


# Two indices are outside an axis of 4, and nothing reads index 2.
TAPS = np.array([[0, 1, 3], [3, 3, -1], [4, 1, 0]])
BLEND = np.array([[0.5, 0.25, 2], [1, -3, 7], [5, 0.125, -1]])


def blended(name, *size):
    def build(x):
        taps, weights = _build.constant(TAPS, "int64", [x]), _build.constant(BLEND, x.dtype, [x])
        sizes = [_build.sizes(name, size, [x])] if size else []
        return _build.call(name, x, taps, weights, *sizes, axis=1)

    return build


def blend_matrix(dtype):
    return ((TAPS[..., None] == np.arange(4)) * BLEND[..., None]).sum(1).astype(dtype)


def along(name):
    return lambda x, values: op(name, axis=1)(x, _build.constant(TAPS, "int64", [x]), values)


def first_maxima(x):
    """[batch, window, position, ...]: whether that position has the window's first maximum."""
    taps = TAPS.clip(0, 3)
    best = np.stack([row[x[:, row].argmax(1)] for row in taps], 1)
    return best[:, :, None] == np.arange(4).reshape(4, *[1] * (x.ndim - 2))


CASES = [
    Case("channels_last", op("channels_last"), lambda x: np.moveaxis(x, 1, -1), IMAGES),
    Case("channels_first", op("channels_first"), lambda x: np.moveaxis(x, -1, 1), IMAGES),
    Case(
        "convolve",
        op("convolve"),
        lambda x, w: last(images.conv(first(x), w)),
        [[(2, 5, 4, 3), (5, 3, 3, 2)], [(1, 3, 9, 9), (19, 9, 1, 3)], [(2, 2, 2, 0), (3, 0, 1, 1)]],
    ),
    Case(
        "convolve_input",
        sized("convolve_input", [4, 6], strides=[2, 2]),
        lambda y, w: last(images.conv_transpose(first(y), w, (4, 6), (2, 2))),
        [[(2, 2, 3, 5), (5, 3, 2, 2)], [(1, 1, 3, 2), (2, 9, 3, 1)]],
    ),
    *(
        Case(
            name,
            sized(name, [2, 3]),
            lambda x, y: images.conv_weights(first(x), first(y), (2, 3)),
            [[(2, 4, 5, 3), (2, 3, 3, 5)], [(0, 2, 3, 2), (0, 1, 1, 2)]],
        )
        for name in ("convolve_weights", "masked_convolve_weights")
    ),
    Case(
        "conv",
        lambda x, w, b: F.conv2d(x, w, b, **STRIDED),
        lambda x, w, b: images.conv(x, w, **STRIDED) + b[:, None, None],
        [[(2, 4, 6, 7), (6, 2, 1, 1), (6,)], [(2, 4, 6, 7), (6, 2, 2, 3), (6,)]],
        edges=False,
    ),
    Case(
        "conv",
        lambda x, w: F.conv2d(x, w, groups=11),
        lambda x, w: images.conv(x, w, groups=11),
        [[(2, 11, 4, 5), (11, 1, 3, 2)], [(1, 11, 3, 3), (22, 1, 2, 2)]],
        label="depthwise",
    ),
    Case("conv", F.conv2d, images.conv, [[(2, 5, 3, 4), (3, 5, 1, 1)]], label="pointwise"),
    Case(
        "conv",
        lambda x, w: F.conv1d(x, w, stride=2, padding="SAME", data_format="NLC"),
        lambda x, w: (
            images.conv(line(x.swapaxes(1, 2)), line(w), (2, 1), (0, 1, 0, 0))[..., 0]
        ).swapaxes(1, 2),
        [[(2, 8, 3), (4, 3, 3)]],
        edges=False,
        label="line",
    ),
    Case(
        "conv_transpose",
        lambda y, w: F.conv2d_transpose(y, w, output_padding=[1, 2], **STRIDED),
        lambda y, w: images.conv_transpose(y, w, (7, 11), **STRIDED),
        [[(2, 6, 3, 4), (6, 2, 2, 3)]],
        edges=False,
    ),
    Case(
        "conv_transpose_to",
        lambda y, w, b, like: F.conv2d_transpose(
            y, w, b, output_size=paddle.shape(like), **STRIDED
        ),
        lambda y, w, b, like: images.conv_transpose(y, w, like.shape, **STRIDED) + b[:, None, None],
        [[(2, 6, 3, 4), (6, 2, 2, 3), (4,), np.zeros(size, bool)] for size in ((7, 11), (6, 9))],
        edges=False,
    ),
    Case(
        "pick_maxima",
        lambda x, values: op("pick_maxima", **POOL_ATTRS)(last(x), last(values)),
        lambda x, values: last(
            np.take_along_axis(
                values.reshape(*x.shape[:2], 1, -1), images.max_places(x, *POOL), axis=3
            )
        ),
        [[(2, 3, 5, 4), (2, 3, 5, 4)]],
        edges=False,
    ),
    Case(
        "spread_maxima",
        lambda x, values: op("spread_maxima", **POOL_ATTRS)(last(x), last(values)),
        lambda x, values: last(images.spread_maxima(x, values, *POOL)),
        [[(2, 3, 5, 4), (2, 3, 3, 4)], [(1, 19, 6, 2), (1, 19, 3, 2)]],
        edges=False,
    ),
    Case("max_pool", lambda x: F.max_pool2d(x, *POOL), lambda x: images.max_pool(x, *POOL), IMAGES),
    Case(
        "max_pool",
        lambda x: F.max_pool1d(x, 3, 2, ceil_mode=True, return_mask=True)[1],
        lambda x: images.max_places(line(x), (3, 1), (2, 1), (0, 1, 0, 0))[..., 0].astype("int32"),
        [[(2, 3, 8)]],
        gradient=False,
        label="places",
    ),
    Case("avg_pool", lambda x: F.avg_pool2d(x, *POOL), lambda x: images.avg_pool(x, *POOL), IMAGES),
    Case(
        "window_means",
        op("window_means", exclusive=False, **POOL_ATTRS),
        lambda x: last(images.windows(first(x), *POOL).mean((4, 5))),
        IMAGES[:2],
    ),
    Case(
        "spread_means",
        sized("spread_means", [2, 4, 6, 3], kernel=[2, 2], strides=[2, 2]),
        lambda y: y.repeat(2, 1).repeat(2, 2) / 4,
        [[(2, 2, 3, 3)]],
    ),
    *(
        Case(
            f"adaptive_{name}_pool",
            lambda x, pool=pool: pool(x, [3, 2]),
            lambda x, fold=fold: images.adaptive_pool(x, [3, 2], fold),
            [*IMAGES, [(1, 2, 2, 1)]],
        )
        for name, pool, fold in [
            ("avg", F.adaptive_avg_pool2d, np.mean),
            ("max", F.adaptive_max_pool2d, np.max),
        ]
    ),
    Case(
        "blend",
        blended("blend"),
        lambda x: np.einsum("ij,bj...->bi...", blend_matrix(x.dtype), x),
        [[(2, 4, 3)], [(37, 4)], [(1, 4, 5, 15)], [(0, 4, 2)]],
        edges=False,
    ),
    Case(
        "spread_blend",
        blended("spread_blend", 4),
        lambda y: np.einsum("ij,bi...->bj...", blend_matrix(y.dtype), y),
        [[(2, 3, 3)], [(37, 3)], [(1, 3, 5, 15)], [(0, 3, 2)]],
        edges=False,
    ),
    Case(
        "pick_along",
        along("pick_along"),
        lambda x, values: np.where(first_maxima(x), values[:, None], 0).sum(2),
        [[shape, shape] for shape in [(2, 4, 3), (37, 4), (1, 4, 5, 15), (0, 4, 2)]],
    ),
    Case(
        "spread_along",
        along("spread_along"),
        lambda x, values: np.where(first_maxima(x), values[:, :, None], 0).sum(1),
        [[(2, 4, 3), (2, 3, 3)], [(37, 4), (37, 3)], [(1, 4, 5, 15), (1, 3, 5, 15)]],
    ),
    Case(
        "conv",
        lambda x, w: F.conv3d(x, w, stride=[2, 1, 1], padding="SAME", groups=2),
        lambda x, w: images.conv(x, w, [2, 1, 1], [0, 1, 0, 1, 0, 0], [1] * 3, 2),
        [[(2, 4, 4, 3, 2), (6, 2, 3, 2, 1)], [(0, 2, 2, 2, 2), (2, 1, 3, 2, 1)]],
        edges=False,
        label="volume",
    ),
    Case(
        "conv_transpose",
        lambda y, w: F.conv3d_transpose(
            y, w, stride=2, padding=[1, 0, 0], output_padding=[1, 0, 0]
        ),
        lambda y, w: images.conv_transpose(y, w, (6, 4, 3), [2] * 3, [1, 1, 0, 0, 0, 0], [1] * 3),
        [[(2, 3, 3, 2, 2), (3, 2, 3, 2, 1)]],
        edges=False,
        label="volume",
    ),
    *(
        Case(
            f"{name}_pool",
            lambda x, pool=pool: pool(x, [2, 3, 2], [2, 1, 2]),
            lambda x, fold=fold: fold(images.windows(x, [2, 3, 2], [2, 1, 2]), (5, 6, 7)),
            [[(2, 3, 5, 4, 4)]],
            label="volume",
        )
        for name, pool, fold in [("avg", F.avg_pool3d, np.mean), ("max", F.max_pool3d, np.max)]
    ),
    Case(
        "interpolate",
        lambda x: F.interpolate(x, scale_factor=[2, 3]),
        lambda x: x.repeat(2, 2).repeat(3, 3),
        IMAGES,
    ),
    *(
        Case(
            "interpolate",
            lambda x, c=corners: F.interpolate(x, [3, 9], mode="bilinear", align_corners=c),
            lambda x, c=corners: images.resize_linearly(x, [3, 9], c),
            IMAGES[:2],
            edges=False,
            label=f"bilinear, corners {corners}",
        )
        for corners in (False, True)
    ),
    *(
        Case(
            "pad",
            lambda x, mode=mode: F.pad(x, [1, 2, 3, 0], mode, 1.5),
            lambda x, how=how: np.pad(x, [(0, 0), (0, 0), (3, 0), (1, 2)], **how),
            IMAGES[:2],
            label=mode,
        )
        for mode, how in {
            "constant": {"constant_values": 1.5},
            "reflect": {"mode": "reflect"},
            "replicate": {"mode": "edge"},
            "circular": {"mode": "wrap"},
        }.items()
    ),
    *(
        Case(
            "pad_by",
            lambda x, like, mode=mode: F.pad(x, [-1, paddle.shape(like)[0], 3, 0], mode, 1),
            lambda x, like, how=how: np.pad(
                x[..., 1:], [(0, 0), (0, 0), (3, 0), (0, len(like))], **how
            ),
            [[(2, 3, 4, 5), np.zeros(2, bool)], [(1, 2, 2, 3), np.zeros(7, bool)]],
            label=mode,
        )
        for mode, how in {
            "constant": {"constant_values": 1},
            "reflect": {"mode": "reflect"},
            "replicate": {"mode": "edge"},
            "circular": {"mode": "wrap"},
        }.items()
    ),
    Case(
        "batch_norm",
        lambda x, scale, bias, mean, variance: F.batch_norm(x, mean, variance, scale, bias),
        lambda x, scale, bias, mean, variance: images.normalize(
            x, scale, bias, mean[:, None], variance[:, None]
        ),
        [[(2, 3, 5), (3,), (3,), (3,), (3,)]],
        domain=(0.5, 2),
    ),
    Case(
        "batch_norm_training", train_batch_norm, images.batch_norm, [*NORMED, [(9, 3), (3,), (3,)]]
    ),
    Case(
        "group_norm",
        lambda x, scale, bias: F.group_norm(x, 2, weight=scale, bias=bias),
        lambda x, scale, bias: images.group_norm(x, scale, bias, 2),
        NORMED,
    ),
    Case(
        "group_norm",
        lambda x, scale, bias: F.instance_norm(x, weight=scale, bias=bias),
        lambda x, scale, bias: images.group_norm(x, scale, bias, x.shape[1]),
        NORMED[:1],
        label="instance",
    ),
    Case("attention", F.scaled_dot_product_attention, images.attention, HEADS),
    Case(
        "attention",
        lambda *xs: F.scaled_dot_product_attention(*xs, is_causal=True),
        lambda *xs: images.attention(*xs, causal=True),
        [[*HEADS[0], (2, 1, 1, 5)], [*HEADS[1], (37, 35)], HEADS[1]],
        edges=False,
        label="masked",
    ),
    Case(
        "attention_weights",
        op("attention_weights"),
        lambda q, k, _, *mask: images.attention_weights(q, k, *mask),
        [HEADS[0], [*HEADS[1], (37, 35)]],
    ),
    Case(
        "attention_gradients",
        lambda *xs: paddle.utils.call_op("attention_gradients", *xs),
        images.attention_gradients,
        [[*HEADS[0], (2, 3, 2, 3)], [*HEADS[1], (1, 37, 1, 17)]],
        edges=False,
    ),
    Case(
        "attention_grad",
        op("attention_grad"),
        lambda *xs: np.concatenate([dx.ravel() for dx in images.attention_gradients(*xs)]),
        [[*HEADS[0], (2, 3, 2, 3)], [*HEADS[1], (1, 37, 1, 17)]],
        edges=False,
    ),
]
