# ruff: noqa: SIM905
"""Models of many ops each, written in Paddle.

A model is a generator of outputs. Its decorator gives the inputs, by shape: a letter is a size that
is declared unknown, and differs between the two runs.
"""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn, static
from paddle.base.layer_helper import LayerHelper
from paddle.vision import ops as vision

SIZES = [dict(n=2, h=9, w=12, t=5), dict(n=3, h=14, w=7, t=8)]
IS_JSON = paddle.framework.in_pir_mode
MODELS = {}


def floats(*shape):
    return shape, "float32", lambda random, sizes: random.standard_normal(sizes)


def integers(least, most, *shape, dtype="int64"):
    return shape, dtype, lambda random, sizes: random.integers(least, most + 1, sizes)


def model(*inputs):
    def register(function):
        MODELS[function.__name__] = function, inputs

    return register


def weight(*shape, low=-1.0):
    return paddle.create_parameter(
        shape, "float32", default_initializer=nn.initializer.Uniform(low, 1.0)
    )


def affine():
    return {name: nn.initializer.Uniform() for name in ("weight_attr", "bias_attr")}


def old_op(kind, inputs, output="Out", others=(), dtype="float32", **attrs):
    """An op of a ProgramDesc that Paddle's functions no longer write in this way."""
    helper = LayerHelper(kind)
    outputs = {slot: helper.create_variable_for_type_inference(dtype) for slot in (output, *others)}
    helper.append_op(type=kind, inputs=inputs, outputs=outputs, attrs=attrs)
    return outputs[output]


@model(floats("n", 4, "w"))
def activations(x):
    for name in "abs asinh atan ceil cos cosh erf exp expm1 floor round sign sin sinh".split():
        yield getattr(paddle, name)(x), name
    for name in "acos asin atanh tan log1p".split():
        yield getattr(paddle, name)(0.9 * paddle.tanh(x)), name
    for name in "acosh log log10 log2 sqrt rsqrt reciprocal square trunc".split():
        yield getattr(paddle, name)(paddle.abs(x) + 1.1), name
    for name in "relu relu6 sigmoid silu swish mish softsign tanhshrink log_sigmoid selu".split():
        yield getattr(F, name)(4 * x), name
    for name in "celu elu hardshrink softshrink leaky_relu thresholded_relu softplus".split():
        yield getattr(F, name)(x), name
        yield getattr(F, name)(x, 0.3), f"{name} with a setting"
    yield F.hardswish(4 * x)
    yield F.hardsigmoid(4 * x)
    yield F.hardsigmoid(4 * x, 0.2, 0.4)
    yield F.hardtanh(x, -0.5, 0.7)
    yield F.softplus(x, 2, 1)
    yield F.gelu(x)
    yield F.gelu(x, approximate=True)
    yield F.prelu(x, weight(1))
    yield F.prelu(x, weight(4))
    yield F.prelu(x.transpose([0, 2, 1]), weight(4), data_format="NLC")
    yield F.softmax(x, 1)
    yield F.log_softmax(x)
    yield F.glu(x, 1)
    yield F.dropout(x, 0.3, training=False)
    yield F.dropout(x, 0.3, training=False, mode="downscale_in_infer")
    yield paddle.isnan(paddle.sqrt(x))
    yield paddle.isinf(paddle.exp(99 * x))
    yield paddle.isfinite(paddle.log(x))
    yield paddle.round(paddle.floor(4 * x) / 2)


@model(floats("n", 4, "w"), floats(4, 1), integers(-9, 9, "n", 4))
def arithmetic(x, y, k):
    for name in "add subtract multiply divide maximum minimum remainder".split():
        yield getattr(paddle, name)(x, y), name
    other = 2 * k.flip(1) + 1
    for name in "floor_divide remainder maximum multiply".split():
        yield getattr(paddle, name)(k, other), f"{name} of integers"
    for name in "equal not_equal less_than less_equal greater_than greater_equal".split():
        yield getattr(paddle, name)(k // 4, other // 8), name
    for name in "logical_and logical_or logical_xor bitwise_and bitwise_or".split():
        yield getattr(paddle, name)(x > 0, y > 0), name
    yield paddle.logical_not(x > 0)
    yield ~(x > 0)
    yield k / other
    yield k**2
    yield x**3
    yield paddle.pow(x.abs() + 0.1, y)
    yield 2 - x
    yield paddle.scale(x, 2.0, 0.5, bias_after_scale=False)
    yield paddle.scale(x, y[0], 0.5)
    yield paddle.scale(k, 3, 1)
    yield paddle.clip(x, -0.5, 0.25)
    yield paddle.clip(x, min=0.1)
    yield paddle.clip(x, max=y[0])
    yield paddle.clip(k, min=0)
    yield paddle.where(x > y, x, y)
    yield paddle.masked_fill(x, y > 0, -3.0)
    yield paddle.atan2(x, x.flip(1))
    yield paddle.eye(3)
    yield paddle.eye(2, 4, "int64")
    yield F.sequence_mask(k.abs())
    yield F.sequence_mask(k.abs(), 5, "float32")
    yield paddle.add_n([x, x * x, x.abs()])
    yield (3 * x).cast("int32")
    yield k.cast("bool")
    yield x.cast("float64") * 0.1
    yield paddle.matmul(x, x, transpose_y=True)
    yield paddle.matmul(x, y, transpose_x=True)
    yield paddle.matmul(y[:, 0], x)
    yield paddle.bmm(x, x.transpose([0, 2, 1]))
    yield paddle.dot(x[:, 0], x[:, 1])
    yield paddle.einsum("ncw,cd->nwd", x, y)


@model(floats("n", 4, "w"))
def reductions(x):
    for name in "sum mean max min amax amin prod logsumexp".split():
        reduce = getattr(paddle, name)
        yield reduce(x), name
        yield reduce(x, -1), f"{name} of the last axis"
        yield reduce(x, [0, 2], keepdim=True), f"{name} of two axes"
    yield paddle.sum(x > 0, 1)
    yield paddle.sum((3 * x).cast("int32"), 1)
    yield paddle.any(x > 1, 1)
    yield paddle.all(x > -1, 1, keepdim=True)
    yield paddle.linalg.norm(x, 2, axis=1)
    yield paddle.linalg.norm(x, 1, axis=-1, keepdim=True)
    yield F.normalize(x)
    yield paddle.var(x, 1)
    yield paddle.cumsum(x, 1)
    yield paddle.cumsum(x)
    yield paddle.cumsum((x > 0).cast("int64"), -1)
    yield paddle.argmax(x, 1)
    yield paddle.argmax(x)
    yield paddle.argmin(x, -1, keepdim=True, dtype="int32")
    yield from paddle.topk(x, 3)
    yield from paddle.topk(x, 2, axis=1, largest=False)
    yield paddle.argsort(x, descending=True)
    yield paddle.sort(x, 1)


@model(floats("n", 6, "w"))
def shapes(x):
    n, w = paddle.shape(x)[0], paddle.shape(x)[2]
    yield paddle.shape(x)
    yield paddle.numel(x)
    yield x.reshape([0, 2, 3, -1])
    yield x.reshape([n * 2, 3, w])
    yield x.reshape(paddle.shape(x).flip(0))
    yield x.flatten(1)
    yield x.flatten(0, 1)
    yield x.unsqueeze([0, -1])
    yield x[:, :1].squeeze(1)
    yield x[:, :1].squeeze()
    yield x.squeeze(1)
    yield x.transpose([2, 0, 1])
    yield paddle.concat([x, 2 * x], -1)
    yield paddle.stack([x, 2 * x], -2)
    yield from paddle.split(x, 3, 1)
    yield from paddle.split(x, [1, -1, 2], 2)
    yield from paddle.unstack(x[:, :2], 1)
    yield from paddle.unbind(x[:, :2], 1)
    yield x[:, :1].expand([2, -1, 3, -1])
    yield weight(1, 1, 3).expand([n, -1, -1])
    yield x[:, :1].expand_as(x)
    yield x.tile([2, 1, 3])
    yield weight(2).tile([n, 2])
    yield x.flip([0, 2])
    yield x.roll([1, -2], [1, 2])
    yield x.roll(5)
    yield paddle.tril(x, 1)
    yield paddle.triu(x, -1)
    yield paddle.full([n, 2], 1.5)
    yield paddle.full([n], 2**40 + 1, "int64")
    yield paddle.full([2, w], x.max())
    yield paddle.full_like(x, 7, "int32")
    yield paddle.ones_like(x, "bool")
    yield paddle.assign(np.array([[1.5, -2], [3, 4]], "float32"))
    yield paddle.assign(np.array([3, -4], "int64"))
    yield paddle.assign(np.array([True, False]))
    yield paddle.arange(w)
    yield paddle.arange(w, 0, -3, dtype="int32")
    yield paddle.arange(0.5, 3, 0.4, dtype="float32")
    yield paddle.linspace(-1, 1, w.cast("int32"))
    yield from paddle.meshgrid(x[:, 0, 0], x[0, 0])


@model(floats("n", 6, "w"), integers(0, 5, "t"))
def indexing(x, k):
    w = paddle.shape(x)[2]
    yield x[:, 1:-1, 2:100]
    yield x[-1, :, -2]
    yield x[0, 0, 0]
    yield x[:, ::2, 1::3]
    yield x[:, ::-1, 5:1:-2]
    yield x[..., None, 1]
    yield x[:, :, : w // 2]
    yield x[:, :, w - 1]
    yield x[:, k[0]]
    yield x[:, k[0] :]
    if IS_JSON():
        yield x[:, 4:2]
    yield paddle.gather(x, k, 1)
    yield paddle.gather(x, k[0], 1)
    yield paddle.index_select(x, k, 2)
    yield paddle.gather_nd(x, paddle.stack([k % 2, k], 1))
    yield paddle.take_along_axis(x, paddle.argsort(x, 1)[:, :2], 1, broadcast=False)
    yield paddle.index_sample(x[:, 0], paddle.argsort(x[:, 1])[:, :3])
    yield paddle.nonzero(x > 1)
    yield paddle.masked_select(x, x > 0.5)
    yield F.one_hot(k, 7)
    yield F.embedding(k, weight(6, 3))
    yield F.embedding(k, weight(6, 3), padding_idx=-2)
    rows = F.embedding(k, weight(6, 3))
    yield paddle.scatter(weight(6, 3), k, rows)
    yield paddle.scatter(weight(6, 3), k, rows, overwrite=False)
    yield paddle.scatter_nd_add(weight(6, 3), k.unsqueeze(1), rows)
    yield static.setitem(x + 1, np.s_[:, 1:3], 7.0)
    yield static.setitem(x + 1, np.s_[0, ::2, -1], -7.0)
    yield static.setitem(x + 1, np.s_[:, 2], x[:, 0])
    yield static.setitem(x + 1, np.s_[:, k[0], :], x[:, 0])
    yield static.setitem(x + 1, np.s_[:, :, w - 2 :], weight(2))
    yield static.setitem(x + 1, np.s_[:, None, 4:1:-1], x[:, None, :3])


@model(floats("n", 4, "h", "w"))
def convolutions(x):
    last = x.transpose([0, 2, 3, 1])
    yield F.conv2d(x, weight(5, 4, 3, 3), weight(5), padding=1)
    yield F.conv2d(x, weight(5, 4, 3, 2), stride=[2, 1], padding=[2, 1])
    yield F.conv2d(x, weight(5, 4, 3, 3), padding=[0, 1, 2, 3])
    yield F.conv2d(x, weight(5, 4, 3, 4), stride=2, padding="SAME")
    yield F.conv2d(x, weight(5, 4, 3, 3), dilation=2, padding="SAME")
    yield F.conv2d(x, weight(6, 2, 3, 3), dilation=2, padding="VALID", groups=2)
    yield F.conv2d(x, weight(8, 1, 3, 3), stride=2, padding=1, groups=4)
    yield F.conv2d(last, weight(5, 4, 3, 3), weight(5), padding=[1, 0], data_format="NHWC")
    yield F.conv1d(x[:, :, 0], weight(5, 4, 3), weight(5), padding=1)
    yield F.conv2d_transpose(x, weight(4, 3, 2, 2), weight(3), stride=2)
    yield F.conv2d_transpose(x, weight(4, 3, 3, 3), stride=2, padding=1, output_padding=1)
    yield F.conv2d_transpose(x, weight(4, 1, 4, 4), stride=2, padding=[0, 1, 2, 1], groups=4)
    yield F.conv2d_transpose(x[:, :, :5, :5], weight(4, 3, 3, 3), stride=2, output_size=[12, 11])
    yield F.conv2d_transpose(last, weight(4, 3, 3, 3), dilation=2, data_format="NHWC")


@model(floats("n", 4, "h", "w"))
def pooling(x):
    last = x.transpose([0, 2, 3, 1])
    for name in ("max_pool2d", "avg_pool2d"):
        for settings in (
            dict(kernel_size=2),
            dict(kernel_size=[3, 2], stride=[2, 1], padding=[1, 0]),
            dict(kernel_size=3, stride=2, padding=[0, 1, 1, 0]),
            dict(kernel_size=3, stride=2, padding="SAME"),
            dict(kernel_size=3, stride=2, padding="VALID"),
            dict(kernel_size=3, stride=2, ceil_mode=True),
            dict(kernel_size=3, stride=2, padding=1, ceil_mode=True),
        ):
            yield getattr(F, name)(x, **settings), f"{name} {settings}"
            if name == "avg_pool2d":
                yield F.avg_pool2d(x, exclusive=False, **settings), f"not exclusive {settings}"
    yield F.max_pool2d(last, 3, 2, 1, data_format="NHWC")
    yield from F.max_pool2d(x, 3, 2, 1, return_mask=True)
    yield F.max_pool2d(x, 1, 5, ceil_mode=True).clip(min=-9.0), "a window past the image"
    yield F.max_pool2d(x, 2, 2, 2, return_mask=True)[1], "a window in the padding"
    yield F.max_pool1d(x[:, :, 0], 2)
    yield F.adaptive_avg_pool2d(x, 1)
    yield F.adaptive_avg_pool2d(x, [4, 5])
    yield F.adaptive_avg_pool2d(last, [2, 3], data_format="NHWC")
    yield F.adaptive_avg_pool1d(x[:, :, 0], 1)
    yield F.adaptive_max_pool2d(x, [4, 5])
    yield F.adaptive_max_pool2d(x, 1)


@model(floats("n", 4, "h", "w"))
def norms_and_padding(x):
    last = x.transpose([0, 2, 3, 1])
    statistics = [weight(4), weight(4, low=0.2), weight(4), weight(4)]
    yield F.batch_norm(x, *statistics, epsilon=0.001)
    yield F.batch_norm(last, *statistics, data_format="NHWC")
    yield F.batch_norm(x[:, :, 0, 0], *statistics, data_format="NC")
    yield nn.GroupNorm(2, 4, **affine())(x)
    yield nn.GroupNorm(2, 4, **affine(), data_format="NHWC")(last)
    yield F.instance_norm(x, weight=weight(4), bias=weight(4))
    yield F.instance_norm(x)
    yield F.layer_norm(last, [4], weight(4), weight(4), 0.001)
    yield F.layer_norm(last.reshape([0, -1, 2, 2]), [2, 2], weight(4))
    for mode in ("constant", "reflect", "replicate", "circular"):
        yield F.pad(x, [1, 2, 3, 0], mode, 0.5), f"{mode} padding"
    yield F.pad(last, [1, 2, 3, 0], data_format="NHWC")
    yield F.pad(x, [0, 1, 1, 0, 2, 0, 0, 3], value=-1.0)
    yield F.pad(x[:, :, 0], [1, 2], "reflect", data_format="NCL")
    yield F.pixel_shuffle(x, 2)
    yield F.pixel_shuffle(last, 2, "NHWC")
    yield F.channel_shuffle(paddle.concat([x, 2 * x], 1), 2)


@model(floats("n", 3, "h", "w"))
def interpolation(x):
    sizes = {
        "a size": dict(size=[5, 17]),
        "a size of 1": dict(size=[1, 4]),
        "a whole scale": dict(scale_factor=2),
        "two scales": dict(scale_factor=[1.7, 0.6]),
        "a tensor of sizes": dict(size=paddle.shape(x)[2:].cast("int32") + 3),
        "a list of sizes": dict(size=[paddle.shape(x)[3].cast("int32"), 6]),
    }
    for name, size in sizes.items():
        for mode in (
            dict(mode="nearest"),
            dict(mode="bilinear"),
            dict(mode="bilinear", align_mode=1),
            dict(mode="bilinear", align_corners=True),
            dict(mode="bicubic"),
            dict(mode="bicubic", align_corners=True),
        ):
            yield F.interpolate(x, **size, **mode), f"{mode} with {name}"
    yield F.interpolate(x.transpose([0, 2, 3, 1]), [5, 17], mode="bilinear", data_format="NHWC")
    yield F.interpolate(x[:, :, 0], [17], mode="linear", data_format="NCW")


@model(floats("n", "t", 3), integers(1, 5, "n", dtype="int32"))
def recurrent(x, lengths):
    states = []

    def layer(kind, **settings):
        """Paddle 3 cannot load its own file if two layers have a dropout state each."""
        made = kind(3, 4, **settings)
        states.append(made._dropout_state)
        object.__setattr__(made, "_dropout_state", states[0])
        return made

    for kind in (nn.LSTM, nn.GRU, nn.SimpleRNN):
        deep = layer(kind, num_layers=2, direction="bidirect")
        for name, results in {
            "plain": layer(kind)(x),
            "deep": deep(x),
            "with lengths": deep(x, sequence_length=lengths),
        }.items():
            for index, result in enumerate(paddle.utils.flatten(results)):
                yield result, f"{kind.__name__}, {name}, result {index}"
    yield layer(nn.GRU, time_major=True)(
        x.transpose([1, 0, 2]), x[:, :1, :1].reshape([1, -1, 1]).tile([1, 1, 4])
    )[0]
    yield nn.LSTMCell(3, 4)(x[:, 0])[0]
    yield nn.GRUCell(3, 4)(x[:, 0])[0]


@model(floats("n", "t", 3))
def control_flow(x):
    n, t = paddle.shape(x)[0], paddle.shape(x)[1]
    w, zero = weight(3, 3), paddle.zeros([], t.dtype)
    cond, loop = static.nn.cond, static.nn.while_loop
    yield cond(n > 2, lambda: x @ w, lambda: x - 1)
    yield from cond(x.sum() > 0, lambda: (x + 1, x.max()), lambda: (x * 2, x.min()))
    yield cond(n > 2, lambda: x[:, :2], lambda: x[:, 1:])
    yield cond(n > 2, lambda: cond(t > 9, lambda: x + 1, lambda: x + 2), lambda: x + 3)
    yield static.nn.switch_case(n, {1: lambda: x + 1, 2: lambda: x + 2}, lambda: x * 3)
    yield from loop(
        lambda i, h: i < t, lambda i, h: (i + 1, F.tanh(h @ w + x[:, i])), [zero + 0, x[:, 0]]
    )
    yield from loop(lambda y: y.abs().max() < 100, lambda y: [y * 1.5], [x + 0])
    yield from loop(lambda i, y: i > t, lambda i, y: (i + 1, y * 2), [zero + 0, x + 0])
    yield from loop(
        lambda i, y: i < 4,
        lambda i, y: (paddle.increment(i + 0), cond(i % 2 == 0, lambda: y @ w, lambda: y + 1)),
        [zero + 0, x + 0],
    )


@model(floats("n", 16, "h", "w"), integers(60, 200, "n", 2, dtype="int32"))
def boxes(x, image_size):
    image, anchors = x.tile([1, 1, 8, 8]), [10, 13, 33, 23]
    yield from vision.yolo_box(x, image_size, anchors, 3, 0.4, 8)
    yield from vision.yolo_box(x, image_size, anchors, 3, 0.1, 8, False, scale_x_y=1.2)
    yield from vision.yolo_box(x, image_size, anchors, 2, 0.4, 8, iou_aware=True)
    yield from vision.prior_box(x, image, [8.0, 20.0], [16.0, 30.0], [2.0], flip=True, clip=True)
    priors, variances = vision.prior_box(
        x, image, [8.0], [16.0], [1.0, 3.0], steps=[6.0, 7.0], min_max_aspect_ratios_order=True
    )
    yield priors
    priors, variances = priors.reshape([-1, 4]), variances.reshape([-1, 4])
    moves, decode = x[:, :12].reshape([0, -1, 4]), "decode_center_size"
    yield vision.box_coder(priors, variances, moves, decode)
    yield vision.box_coder(priors, [0.1, 0.1, 0.2, 0.2], moves, decode, box_normalized=False)
    yield vision.box_coder(priors, variances, moves.transpose([1, 0, 2]), decode, axis=1)


def multiclass_nms(corners, scores, **changes):
    """As PaddleDetection writes it. Paddle has no function for it."""
    settings = dict(
        score_threshold=0.5,
        nms_top_k=20,
        keep_top_k=12,
        nms_threshold=0.3,
        normalized=True,
        nms_eta=1.0,
        background_label=-1,
    )
    settings |= changes
    if IS_JSON():
        return paddle._C_ops.multiclass_nms3(corners, scores, None, *settings.values())
    helper = LayerHelper("multiclass_nms3")
    outputs = {
        slot: helper.create_variable_for_type_inference(dtype)
        for slot, dtype in dict(Out="float32", Index="int32", NmsRoisNum="int32").items()
    }
    inputs = dict(BBoxes=corners, Scores=scores)
    helper.append_op(type="multiclass_nms3", inputs=inputs, outputs=outputs, attrs=settings)
    return outputs.values()


@model(floats("n", 40, 4), floats("n", 3, 40))
def suppression(x, scores):
    corners = paddle.concat([x[..., :2], x[..., :2] + x[..., 2:].abs() + 1], 2)
    for changes in (
        {},
        dict(background_label=0, keep_top_k=-1, nms_top_k=-1),
        dict(normalized=False, nms_top_k=5),
        dict(score_threshold=100.0),
    ):
        for index, result in enumerate(multiclass_nms(corners, scores, **changes)):
            yield result, f"result {index} with {changes}"


@model(floats("n", 40, 4), floats("n", 3, 40))
def decaying_suppression(x, scores):
    corners = paddle.concat([x[..., :2], x[..., :2] + x[..., 2:].abs() + 1], 2)
    yield from multiclass_nms(corners, scores, nms_threshold=0.7, nms_eta=0.8, keep_top_k=100)


@model(integers(0, 9, "n", "t"), integers(0, 1, "n", "t"))
def ernie(ids, segments):
    ones = paddle.ones_like(ids)
    positions = paddle.cumsum(ones, 1) - ones
    mask = paddle.unsqueeze((ids == 0).astype("float32") * -1e4, [1, 2])
    x = nn.Embedding(10, 16, padding_idx=0)(ids) + nn.Embedding(16, 16)(positions)
    x = nn.LayerNorm(16)(x + nn.Embedding(2, 16)(segments))
    layer = nn.TransformerEncoderLayer(16, 4, 32, activation="gelu")
    encoder = nn.TransformerEncoder(layer, 2)
    encoder.eval()
    x = encoder(x, mask)
    yield x
    yield F.softmax(nn.Linear(16, 3)(paddle.tanh(nn.Linear(16, 16)(x[:, 0]))))


@model(floats("n", 3, "h", "w"))
def segmentation(x):
    def block(*args, **settings):
        layers = nn.Sequential(nn.Conv2D(*args, **settings), nn.BatchNorm2D(args[1]), nn.ReLU())
        layers.eval()
        return layers

    def resized(y, like):
        return F.interpolate(y, paddle.shape(like)[2:], mode="bilinear")

    y = block(3, 8, 3, stride=2, padding=1)(x)
    pyramid = [resized(block(8, 4, 1)(F.adaptive_avg_pool2d(y, size)), y) for size in (1, 2, 3)]
    y = paddle.concat([block(8, 4, 3, dilation=2, padding=2)(y), *pyramid], 1)
    y = y * F.sigmoid(y.mean(1, keepdim=True) + y.max(1, keepdim=True))
    logits = resized(nn.Conv2D(16, 5, 1)(F.dropout2d(y, training=False)), x)
    yield F.softmax(logits, 1)
    yield paddle.argmax(logits, 1, dtype="int32")


@model(floats("n", 4, "h", "w"), integers(0, 1, 4, dtype="int32"))
def fed_sizes(x, bits):
    keep = bits[:1] * 0 - 1
    yield paddle.expand(x[:, :1], paddle.concat([keep, bits[:1] + 2, keep, keep])), "expand"
    yield F.pad(x, bits + 1, "reflect"), "pad"
    size = paddle.shape(x)[2:].cast("int32") * 2 + 1 + bits[:2]
    yield F.conv2d_transpose(x, weight(4, 2, 3, 3), stride=2, output_size=size), "conv2d_transpose"


@model(floats("n", "t", 5), integers(0, 4, "n"))
def tagging(x, lengths):
    for ends in (True, False):
        for each in (lengths + 1, lengths.clip(max=1) * 0 + 1, (lengths + 1).cumsum() % 3 * 2):
            yield from paddle.text.viterbi_decode(x, weight(5, 5), each, ends)


@model(floats("n", 4, "t", "h", 6))
def volumes(x):
    last = x.transpose([0, 2, 3, 4, 1])
    yield F.conv3d(x, weight(3, 4, 2, 3, 2), weight(3), stride=[1, 2, 1], padding=[1, 0, 2])
    yield F.conv3d(x, weight(4, 1, 2, 2, 2), groups=4, dilation=2, padding=[1, 0, 2, 1, 0, 1])
    yield F.conv3d(last, weight(2, 2, 3, 3, 3), None, 2, "SAME", groups=2, data_format="NDHWC")
    yield F.conv3d_transpose(x, weight(4, 2, 2, 3, 2), weight(2), [2, 1, 2], 1)
    yield F.conv3d_transpose(last, weight(4, 2, 2, 3, 2), None, 2, 0, 1, data_format="NDHWC")
    yield F.conv3d_transpose(x, weight(4, 2, 2, 3, 4), None, [1, 2, 3], "SAME")
    yield F.conv2d_transpose(last[:, 0], weight(4, 2, 3, 4), None, 2, "SAME", data_format="NHWC")
    yield F.max_pool3d(x, 3, 2, 1)
    yield F.max_pool3d(last, 2, ceil_mode=True, data_format="NDHWC")
    yield from F.max_pool3d(x, [2, 3, 2], 2, return_mask=True)
    yield F.avg_pool3d(x, 3, 2, 1)
    yield F.avg_pool3d(x, 3, 2, 1, exclusive=False)
    yield F.avg_pool3d(x, 2, padding="SAME")
    yield F.adaptive_avg_pool3d(x, 1)
    yield F.adaptive_avg_pool3d(last, [2, 3, 4], "NDHWC")
    yield F.adaptive_max_pool3d(x, [2, 3, 4])
    for mode in ("nearest", "trilinear"):
        yield F.interpolate(x, [4, 7, 9], mode=mode, data_format="NCDHW"), mode
        yield F.interpolate(last, None, [2, 1.5, 0.5], mode, data_format="NDHWC"), mode
    norm = nn.BatchNorm3D(4, **affine())
    norm.eval()
    yield norm(x)
    yield nn.InstanceNorm3D(4, **affine())(x)


@model(floats("n", 4, "h", "w"), floats("n", 3, 5, 2), floats(2, 4, 6, 4, 4))
def patches_and_sampling(x, grid, volume):
    for padding in ("zeros", "border", "reflection"):
        yield F.grid_sample(x, grid, padding_mode=padding), padding
        yield F.grid_sample(x, grid, "nearest", padding, align_corners=False), padding
    theta = grid[:, :2, :3, 0]
    yield F.grid_sample(x, F.affine_grid(theta, paddle.shape(x).cast("int32")))
    yield F.affine_grid(theta[:2], [2, 4, 3, 5], align_corners=False)
    yield F.grid_sample(volume, F.affine_grid(volume[:, 0, :3, 0], [2, 4, 2, 3, 2]))
    yield F.pixel_unshuffle(x[:, :, :6, :4].reshape([-1, 4, 6, 4]), 2)
    yield F.pixel_unshuffle(volume[:, 0], 2, "NHWC")
    yield F.unfold(x, [2, 3], [2, 1], [1, 0, 2, 1], [1, 2])
    yield F.fold(F.unfold(volume[:, 0], 2, paddings=1), [4, 4], 2, paddings=1)
    yield F.max_unpool2d(*F.max_pool2d(volume[:, 0], 2, return_mask=True), 2)
    yield F.max_unpool2d(*F.max_pool2d(volume[:, 0], 3, 1, return_mask=True), 3, 1)
    yield F.max_unpool1d(*F.max_pool1d(volume[:, 0, 0], 2, return_mask=True), 2)
    yield F.max_unpool3d(*F.max_pool3d(volume, 2, return_mask=True), 2)


@model(floats("n", 3, 4), floats(4, 4))
def matrices(x, y):
    yield paddle.addmm(y[:1], x[:, 0], y, beta=0.5, alpha=2.0)
    yield paddle.mv(x[:, 0], y[0])
    yield paddle.cross(x[:2], x[:2].flip(2), 1)
    yield paddle.cross(y[:, :3], y[:, 1:])
    yield paddle.diagonal(x, 1, 1, 2)
    yield paddle.trace(x, -1, 1, 2)
    yield paddle.diag(y, 1)
    yield paddle.diag(y[0], -2, 0.5)
    yield paddle.diag(y[0], 1)
    yield paddle.diag_embed(x, 1, 2, 0)
    yield paddle.tril_indices(3, 4, 1)
    yield paddle.triu_indices(3, 4, -1, "int32")
    yield paddle.kron(y, x)
    yield F.bilinear(x[:, 0], x[:, 1], weight(2, 4, 4), weight(1, 2))
    yield nn.SpectralNorm([4, 4], 1, 2)(y)
    yield paddle.dist(x, y[0], 3)
    yield paddle.cdist(y, y + 1)
    yield paddle.renorm(x, 2, 1, 2.5)
    if IS_JSON():
        yield paddle.baddbmm(x[:, :, :3], x, x.transpose([0, 2, 1]), beta=0.5, alpha=2.0)
        yield paddle.vecdot(y, y)
        # A build with CUDA saves this op for a Linear layer.
        yield paddle._C_ops.linear_v2(x, weight(4, 2), weight(2), False)
        yield paddle._C_ops.linear_v2(x, weight(2, 4), weight(2), True)
    yield paddle.inner(x, y)
    yield paddle.outer(y[0], y[1])
    yield paddle.tensordot(y, y, 1)
    yield paddle.norm(y)
    yield paddle.norm(x, "fro", [1, 2], keepdim=True)
    yield paddle.norm(x, np.inf, 1)


@model(floats("n", 4, 4), floats("n", 4, 2))
def linear_systems(x, y):
    system = paddle.matmul(x, x, transpose_y=True) + paddle.eye(4)
    yield paddle.inverse(system + 0.1 * x)
    yield paddle.linalg.solve(system + 0.1 * x, y)
    yield paddle.linalg.solve(system[0], y[0, :, 0])
    for upper in (False, True):
        factor = paddle.linalg.cholesky(system, upper)
        yield factor
        yield paddle.linalg.cholesky_solve(y, factor, upper)
        yield paddle.linalg.triangular_solve(system, y, upper, transpose=upper)
        yield paddle.linalg.triangular_solve(x, y, upper, unitriangular=True)


@model(floats("n", 4, "w"), integers(0, 6, "t"), floats(4, 5))
def statistics(x, k, y):
    holes = paddle.sqrt(1 - x)
    yield from paddle.kthvalue(x, 2)
    yield from paddle.kthvalue(x, 3, 1, keepdim=True)
    yield paddle.median(y)
    yield paddle.median(y, 1, keepdim=True)
    yield paddle.isnan(paddle.median(paddle.sqrt(1 - y), 0))
    # Each of these two is saved by both releases, but only one can run the file.
    yield paddle.nanmedian(holes, [0, 2]) if IS_JSON() else paddle.nan_to_num(holes, 3.0)
    yield paddle.nanmean(holes, 2)
    yield paddle.nansum(holes, 1)
    yield paddle.std(x, 1)
    yield paddle.var(x, [0, 2], unbiased=False)
    if IS_JSON():  # A build with CUDA saves these ops for the functions.
        yield paddle._C_ops.var(x, [0, 2], True, False, 0.0)
        yield paddle._C_ops.std(x, [], False, True, 1.0)
        yield paddle._C_ops.nansum(holes, [1], paddle.float64, False)
    yield paddle.count_nonzero(k)
    yield paddle.cumprod(x, 1)
    yield paddle.diff(x)
    yield paddle.searchsorted(paddle.sort(y), x[0], right=True)
    yield paddle.bucketize(x, paddle.sort(y[0]), out_int32=True)
    yield paddle.bincount(k)
    yield paddle.bincount(k, k.cast("float32") / 3, 9)
    yield paddle.lerp(x, x.flip(1), 0.3)
    yield paddle.logit(F.sigmoid(x))
    yield paddle.logit(x, 0.1)
    yield paddle.logaddexp(x, x.flip(1))
    yield paddle.isclose(holes, holes.flip(1), 0.3, 0.2, equal_nan=True)
    for other in (x + 1e-3, x + 1):
        yield paddle.allclose(x, other, atol=1e-2)
    for other in (x + 0, x + 1, x[:1], x[0]):
        yield paddle.equal_all(x, other)


@model(floats("n", 4, "w"), integers(0, 3, "t", 2), integers(0, 2, "n", 9))
def counting(x, k, rows):
    yield from paddle.unique(k, True, True, True)
    yield from paddle.unique(k, True, True, True, axis=0)
    yield paddle.unique(x.round())
    yield from paddle.unique_consecutive(k, True, True)
    yield from paddle.unique_consecutive(k // 2, True, True, axis=0)
    yield from paddle.mode(rows)
    yield paddle.histogram(x, 5)
    yield paddle.histogram(k, 3, 1, 3)
    yield paddle.quantile(x[:2, :, :5].reshape([8, 5]), 0.3, 1)
    yield from paddle.cummax(x, 2)
    yield from paddle.cummin(rows, 1)
    yield paddle.logcumsumexp(30 * x, 1)
    yield paddle.logcumsumexp(x)
    if IS_JSON():
        yield paddle.histogram(x, 4, -1, 1, x.abs(), density=True)


@model(floats("n", 4, "h", "w"), integers(0, 9, "n", 1))
def small_functions(x, k):
    holes = paddle.sqrt(x)
    yield paddle.fmax(holes, x.flip(1))
    yield paddle.fmin(x.flip(1), holes)
    yield paddle.heaviside(x.round(), x)
    yield paddle.hypot(x, x + 1)
    yield paddle.frac(3 * x)
    yield paddle.stanh(x, 0.5, 2.0)
    yield paddle.logspace(0, 2, 5, 3)
    yield paddle.is_empty(x)
    yield paddle.crop(x, [1, 2, 3, 4], [1, 0, 2, 1])
    yield paddle.multiplex([x[:, :, 0, 0], x[:, :, 1, 1]], (k % 2).cast("int32"))
    yield paddle.shard_index(k, 10, 3, 1)
    yield F.maxout(x, 2)
    yield F.local_response_norm(x[:2, :, :5, :5].reshape([2, 4, 5, 5]), 3)
    yield F.temporal_shift(paddle.concat([x, 2 * x, 3 * x]), 3)
    yield F.temporal_shift(paddle.concat([x, -x]), 2, 0.3, data_format="NHWC")
    if IS_JSON():
        yield paddle.copysign(x, x.flip(1).round())
        yield paddle.div(5 * x, x.flip(1), rounding_mode="trunc")
        yield F.rrelu(x, training=False)
        yield F.swiglu(x, x + 1)
        yield F.swiglu(x.transpose([0, 2, 3, 1]))
        yield F.lp_pool2d(x, 2, 3, 2, 1)


@model(floats("n", 4, "w"), integers(0, 3, 3), integers(-99, 99, "n", 4))
def updates(x, k, bits):
    order = paddle.argsort(x, 1)[:, :2]
    for reduce in ("assign", "add", "mul"):
        yield paddle.put_along_axis(x, order, x[:, :2] * 2, 1, reduce, broadcast=False), reduce
    yield paddle.put_along_axis(x, order, x[:, 2:], 1, "amax", False, broadcast=False)
    yield paddle.index_add(x, k, 1, x[:, :3])
    yield paddle.index_put(x, (k % 2, k), x[0, :3], accumulate=True)
    yield paddle.index_put(x, (x > 0,), paddle.full([1], 2.0))
    yield paddle.index_fill(x, k, 1, 5.0)
    yield paddle.scatter_nd(k.unsqueeze(1), x[0, :3, 0], [5])
    yield paddle.repeat_interleave(x, 2, 2)
    yield paddle.repeat_interleave(x[:, :3], k + 1, 1)
    yield from paddle.broadcast_tensors([x[0, :, :1].reshape([4, 1]), weight(2, 1, 3)])
    yield paddle.shape(paddle.empty_like(x))
    yield static.Print(x, first_n=1, summarize=1)
    for name in "bitwise_and bitwise_or bitwise_xor".split():
        yield getattr(paddle, name)(bits, bits.flip(1)), name
    yield paddle.bitwise_xor(x > 0, x > 1)
    yield paddle.bitwise_not(bits)
    if IS_JSON():
        small = bits.cast("int32")
        yield paddle.bitwise_left_shift(bits, bits.abs() % 9)
        yield paddle.bitwise_right_shift(bits, bits.abs() % 9)
        yield paddle.bitwise_right_shift(small, small.abs() % 9 + 1, is_arithmetic=False)


@model(floats("n", 5), floats("n", 5), integers(0, 4, "n"))
def losses(x, y, labels):
    p, q, weights = F.sigmoid(x), F.softmax(y), weight(5, low=0.2)
    for reduction in ("mean", "sum", "none"):
        yield F.cross_entropy(x, labels, reduction=reduction, ignore_index=1)
        yield F.nll_loss(x, labels, weights, 2, reduction)
        yield F.binary_cross_entropy(p, q, weights, reduction)
        yield F.binary_cross_entropy_with_logits(x, q, None, reduction)
        yield F.kl_div(x, q, reduction)
        yield F.smooth_l1_loss(x, y, reduction, 0.7)
    yield F.cross_entropy(x, labels, weights)
    yield F.cross_entropy(x, q, soft_label=True, label_smoothing=0.1)
    yield F.cross_entropy(q, labels, use_softmax=False)
    yield from F.softmax_with_cross_entropy(x, labels.unsqueeze(1), return_softmax=True)
    if IS_JSON():  # Paddle 2 weights only a part of the positive term.
        yield F.binary_cross_entropy_with_logits(x, q, pos_weight=weights)
    yield F.kl_div(x, q, "batchmean")
    yield F.label_smooth(q, weights.unsqueeze(0), 0.2)
    yield F.log_loss(p[:, :1], q[:, :1], 0.01)
    yield F.mse_loss(x, y)
    yield F.l1_loss(x, y)
    yield F.cosine_similarity(x, y)
    yield F.gaussian_nll_loss(x, y, p)
    yield F.margin_ranking_loss(x, y, paddle.sign(y))
    yield F.triplet_margin_loss(x, y, p)
    yield F.sigmoid_focal_loss(x, q)
    yield static.accuracy(x, labels.unsqueeze(1), 3)


@model(floats(2, 3, 4, 4), floats(3, 3, 3), floats(3, 3), integers(0, 2, 3, 3))
def compositions(x, y, m, k):
    """Functions that Paddle writes with other ops, and rarer settings."""
    f, v = m[0], k[0]
    yield paddle.cumsum(k, 1, "float64")
    yield paddle.diff(x > 0)
    yield paddle.median(k, 1)
    yield paddle.norm(x, 1, [1, 2])
    yield paddle.put_along_axis(m, k[:1], m[:1], 0, "add")
    yield paddle.put_along_axis(m, k, m, 0, "mean")
    yield paddle.unflatten(m, 0, [1, 3])
    yield from paddle.nonzero(m > 0, True)
    yield F.adaptive_max_pool1d(y, 2)
    yield F.adaptive_avg_pool1d(y, 2)
    yield F.interpolate(x, [2, 2], mode="area")
    yield F.normalize(m)
    yield F.scaled_dot_product_attention(x, x, x, training=False)
    # Paddle 3 overwrites the first argument, so each has its own.
    yield static.setitem(m + 2, (v,), m)
    yield static.setitem(m + 3, m > 0, 1.0)
    yield static.setitem(m + 4, (slice(None), v[:1]), 2.0)
    yield m[v, v]
    yield m[m > 0]
    yield m[:, v]
    yield F.hinge_embedding_loss(m, m.sign())
    yield F.cosine_embedding_loss(m, m + 1, v * 0 + 1)
    yield F.soft_margin_loss(m, m.sign())
    yield F.multi_label_soft_margin_loss(m, m)
    yield F.multi_margin_loss(m, v)
    yield F.poisson_nll_loss(m, m.abs() + 0.1, full=True)
    yield F.dice_loss(m, k[:, :1])
    yield F.npair_loss(m, m, f)
    yield F.pairwise_distance(m, m + 1)
    yield F.zeropad2d(x, [1] * 4)
    yield F.pad(x, [1] * 4, "circular")
    yield paddle.deg2rad(m)
    yield paddle.rot90(m)
    yield paddle.diagflat(f)
    yield paddle.take(m, v)
    yield paddle.take(m, v + 9, "wrap")
    yield paddle.rank(m)
    yield paddle.trapezoid(m)
    yield paddle.vander(f)
    yield paddle.atleast_3d(m)
    yield paddle.select_scatter(m, f, 0, 0)
    yield paddle.ldexp(m, k)
    yield paddle.cumulative_trapezoid(m)
    yield paddle.sgn(m)
    yield paddle.take_along_axis(m, k[:1], 0)
    yield paddle.cdist(m, m + 1, 1)
    yield paddle.cdist(m, m + 1, compute_mode="use_mm_for_euclid_dist")
    yield from paddle.kthvalue(k, 2, 0)
    yield from paddle.mode(m, 0, True)
    yield from paddle.cummax(m)
    yield from paddle.cummax(k, 0, "int32")
    yield paddle.trace(k)
    yield paddle.repeat_interleave(m, 2)
    yield paddle.unique(m, axis=1)
    yield paddle.histogram(m * 0, 3)
    yield paddle.bincount(v.cast("int32"))
    yield paddle.addmm(f, m, m)
    yield paddle.lerp(m, m.T, f)
    yield paddle.norm(m, 1, keepdim=True)
    yield F.conv1d_transpose(y, y)
    yield F.avg_pool2d(x, 2, divisor_override=3)
    yield F.cross_entropy(y, k, axis=1)
    yield F.nll_loss(y, k)
    yield F.embedding(k, m, padding_idx=-1)
    yield paddle.diag(k)
    yield paddle.triu_indices(3)
    yield paddle.crop(m, [-1, 2], [1, 0])
    yield paddle.digamma(m.abs() + 1)
    yield paddle.erfinv(m.tanh() * 0.9)
    if not IS_JSON():
        return
    yield paddle.round(x * 9, 1)
    yield paddle.cumprod(x)
    yield from paddle.median(k.cast("float32"), 1, mode="min")
    yield paddle.linalg.vector_norm(x, 3, [1, 2])
    yield paddle.linalg.vector_norm(x, 0)
    yield paddle.put_along_axis(m, k, 1.0, 0)
    yield F.scaled_dot_product_attention(x, x, x, is_causal=True, training=False)
    yield F.multi_label_margin_loss(m, k)
    yield paddle.nanquantile(m, 0.3, 1)
    yield paddle.quantile(m, [0.3, 0.5], 1, interpolation="nearest")
    yield paddle.masked_scatter(m, m > 0, m)
    yield paddle.isin(k, v)
    yield paddle.signbit(m)
    yield paddle.sinc(m)
    yield paddle.hstack([m, m])
    yield from paddle.tensor_split(m, 2)
    yield paddle.slice_scatter(m, m[:1] * 2, [0], [0], [1], [1])
    yield nn.utils.weight_norm(nn.Linear(3, 3))(m)
    yield paddle.block_diag([m, m])
    yield paddle.cartesian_prod([f, f])
    yield paddle.isneginf(m)
    yield paddle.pdist(m)
    yield F.lp_pool1d(y, 2, 2)
    yield paddle.scatter_add(m, 0, k, m)
    yield paddle.scatter_reduce(m, 0, k, m, "amax")
    yield paddle.argwhere(m > 0)
    yield paddle.sub(m, m.T, alpha=2)
    yield paddle.div(m, m.T, rounding_mode="floor")
    yield paddle.take_along_dim(m, k, 0)
    yield F.kl_div(m, m.T, log_target=True)
    yield F.smooth_l1_loss(m, m.T, is_huber=False, delta=0.5)
    yield paddle.round(x * 99, -1)


@model(floats("n", 4))
def random_numbers(x):
    """The numbers differ from Paddle's, so each output is a moment, rounded, or a property."""

    def moments(drawn):
        drawn = drawn.cast("float32")
        return paddle.round(4 * paddle.stack([drawn.mean(), drawn.std()]))

    many = [100, 200]
    yield moments(paddle.uniform(many, min=1.0, max=4.5))
    yield moments(paddle.uniform(many, "float64", 1.0, 4.5, seed=3))
    yield moments(paddle.normal(1.0, 2.0, many))
    yield moments(paddle.randint(2, 8, many))
    yield moments(paddle.bernoulli(paddle.full(many, 0.25)))
    yield moments(paddle.multinomial(paddle.assign(np.float32([0, 3, 1])), 20000, True))
    yield paddle.sort(paddle.multinomial(x.abs() + 1, 4))
    logits = paddle.assign(np.log(np.float32([1, 3]))).expand([20000, 2])
    yield moments(F.gumbel_softmax(logits, hard=True)[:, 0])
    yield moments(F.gumbel_softmax(logits, 0.01)[:, 1])
    yield paddle.sort(paddle.randperm(9, "int32"))
    yield (paddle.randperm(99) == paddle.arange(99)).all()
    yield (paddle.rand([9]) == paddle.rand([9])).all()
    yield paddle.shape(paddle.randn(paddle.shape(x)))


@model(floats("n", 4, "h", "w"), integers(0, 5, "n", 1))
def old_spellings(x, ids):
    rows, shaped = x[:, :, :3, 0].reshape([-1, 4, 3]), dict(others=["XShape"])
    for kind in "add sub mul div max min".split():
        yield old_op(f"elementwise_{kind}", dict(X=x, Y=weight(4, low=0.5)), axis=1), kind
    yield old_op("elementwise_add", dict(X=x, Y=x[:, :, 0, 0]), axis=0)
    yield old_op("elementwise_sub", dict(X=weight(4), Y=x), axis=1)
    yield old_op("elementwise_mul", dict(X=x, Y=weight(4, 1, 1)), axis=1)
    yield old_op("mul", dict(X=rows, Y=weight(12, 5)), x_num_col_dims=1)
    yield old_op("mul", dict(X=rows, Y=weight(3, 5)), x_num_col_dims=2)
    yield old_op("matmul", dict(X=rows, Y=rows), transpose_Y=True, alpha=0.5)
    yield old_op("lookup_table", dict(Ids=ids, W=weight(6, 3)))
    yield old_op("flatten2", dict(X=x), axis=2, **shaped)
    yield old_op("top_k", dict(X=x), others=["Indices"], k=2)
    yield old_op("affine_channel", dict(X=x, Scale=weight(4), Bias=weight(4)), data_layout="NCHW")
    yield old_op("shuffle_channel", dict(X=x), group=2)
    yield old_op("norm", dict(X=x), others=["Norm"], axis=1)
    yield old_op("cumsum", dict(X=x), axis=1, exclusive=True, reverse=True)
    yield old_op("prelu", dict(X=rows, Alpha=weight(1, 4, 3)), mode="element")
    yield old_op("pool2d", dict(X=x), pooling_type="max", ksize=[2, 2], global_pooling=True)
    yield old_op("fill_constant_batch_size_like", dict(Input=x), shape=[-1, 3], value=2.0)
    for kind in ("nearest_interp_v2", "bilinear_interp_v2"):
        settings = dict(interp_method=kind.split("_")[0], out_h=13, out_w=5, align_corners=True)
        yield old_op(kind, dict(X=x), **settings), kind
