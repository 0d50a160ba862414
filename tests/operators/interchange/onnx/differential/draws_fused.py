"""The float ops that ONNX Runtime's optimisers write, but for its attentions.

Those that it runs only on a GPU are held against their formulas.
"""

import math

import numpy as np

from operators.interchange.onnx.differential.drawing import draws
from operators.interchange.onnx.differential.draws_reductions import SUMS


def microsoft(ops):
    return draws(" ".join(f"com.microsoft.{op}" for op in ops.split()))


def noise(d, *shape):
    """Adds an input of floats. It has no ties, whose variance of 0 would amplify rounding."""
    return d.input(d.values(shape, kinds="plain"))


def maybe_noise(d, *shape):
    return noise(d, *shape) if d.chance() else d.input(None)


def gelu(x):
    return x * (1 + np.vectorize(math.erf, otypes=[x.dtype])(x / math.sqrt(2))) / 2


@microsoft("Gelu BiasGelu FastGelu QuickGelu")
def activation(d):
    width = d.input(d.finite(d.shape(1, 3, empty=False))).shape[-1]
    if d.type == "BiasGelu" or (d.type == "FastGelu" and d.chance()):
        noise(d, width)
    if d.type == "QuickGelu":
        d.maybe(alpha=[1.0, -0.5, 2.5])


@microsoft("BiasSplitGelu")
def bias_split_gelu(d):
    batch, length, half = d.ints(3, 1, 5)
    x = noise(d, batch, length, 2 * half) + noise(d, 2 * half)
    d.specified(lambda: [x[..., :half] * gelu(x[..., half:])])
    d.tolerance = SUMS


@microsoft("BiasAdd")
def bias_add(d):
    shape = d.ints(3, 1, 5)
    y = noise(d, *shape) + noise(d, shape[-1]) + noise(d, *shape)
    d.specified(lambda: [y])


@microsoft("GemmFastGelu")
def gemm_fast_gelu(d):
    batch, rows, inner, columns = d.ints(4, 1, 5)
    x = noise(d, batch, rows, inner) @ noise(d, inner, columns)
    x = x + noise(d, columns) if d.chance() else x
    d.specified(lambda: [x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2])
    d.tolerance = SUMS


@microsoft("FusedMatMul TransposeMatMul")
def fused_matmul(d):
    batch, inner = d.shape(0, 2, empty=False), d.size(empty=False)
    d.maybe(transA=[0, 1], transB=[0, 1], alpha=[1.0, -0.125])
    if batch and d.type == "FusedMatMul":
        d.maybe(transBatchA=[0, 1], transBatchB=[0, 1])
    has_late_batch = d.get("transBatchA") or d.get("transBatchB")
    for side, matrix in (("A", [d.size(), inner]), ("B", [inner, d.size()])):
        rows, columns = matrix[::-1] if d.get(f"trans{side}") else matrix
        if d.get(f"transBatch{side}"):
            noise(d, rows, *batch, columns)
        elif not has_late_batch and d.chance(0.15):
            noise(d, inner)
        else:
            noise(d, *(batch if has_late_batch else d.broadcastable(batch)), rows, columns)
    d.tolerance = SUMS


# Each with its parameters.
ACTIVATIONS = {"Relu": [], "Tanh": [], "Sigmoid": [], "LeakyRelu": [0.2], "HardSigmoid": [0.3, 0.4]}


@microsoft("FusedGemm")
def fused_gemm(d):
    rows, inner, columns = d.ints(3, 1, 5)
    d.maybe(transA=[0, 1], transB=[0, 1], alpha=[1.0, 0.5], beta=[1.0, -2.0])
    noise(d, *([inner, rows] if d.get("transA") else [rows, inner]))
    noise(d, *([columns, inner] if d.get("transB") else [inner, columns]))
    maybe_noise(d, *d.broadcastable([rows, columns]))
    others = {"Softplus": [], "Softsign": [], "Elu": [0.7], "ThresholdedRelu": [0.6]}
    name, parameters = d.pick(*(ACTIVATIONS | others | {"Selu": [1.5, 1.1]}).items())
    names = ["activation_alpha", "activation_gamma" if name == "Selu" else "activation_beta"]
    d.set(activation=name, **dict(zip(names, parameters, strict=False)))
    d.tolerance = SUMS


@microsoft("FusedConv")
def fused_conv(d):
    batch, groups, channels, filters, stride = d.ints(5, 1, 2)
    image, kernel = d.ints(d.int(1, 2), 3, 6), d.pick(1, 3)
    noise(d, batch, groups * channels, *image)
    noise(d, groups * filters, channels, *[kernel] * len(image))
    maybe_noise(d, groups * filters)
    maybe_noise(d, batch, groups * filters, *(math.ceil(size / stride) for size in image))
    d.set(group=groups, strides=[stride] * len(image), pads=[kernel // 2] * 2 * len(image))
    name, parameters = d.pick(*(ACTIVATIONS | {"Clip": [-1.0, 6.0], "HardSwish": []}).items())
    d.set(activation=name, **({"activation_params": parameters} if parameters else {}))
    d.tolerance = SUMS


@draws("SimplifiedLayerNormalization")
def simplified_layer_normalization(d):
    shape = d.shape(1, 3, empty=False)
    d.maybe(axis=[d.axis(len(shape))], epsilon=[1e-6, 0.5], stash_type=[1])
    noise(d, *shape)
    noise(d, *shape[d.get("axis", -1) :])
    d.output_count = d.int(1, 2)
    d.tolerance = SUMS


@microsoft("SkipLayerNormalization SkipSimplifiedLayerNormalization")
def skip_layer_normalization(d):
    shape = [*d.ints(d.int(1, 2), 1, 3), d.int(4, 20)]
    noise(d, *shape)
    noise(d, *(d.pick(shape, shape[1:], [1, *shape[1:]]) if len(shape) == 3 else shape))
    noise(d, shape[-1])
    for _ in range(2 if d.type == "SkipLayerNormalization" else 1):
        maybe_noise(d, shape[-1])
    d.maybe(epsilon=[1e-5, 0.5])
    d.output_count = d.pick(1, 4)
    d.tolerance = SUMS


@microsoft("EmbedLayerNormalization")
def embed_layer_normalization(d):
    batch, length, words, width = *d.ints(3, 1, 4), d.int(4, 20)
    has_segments = d.chance()

    def ids(count, rows=batch):
        return d.rng.integers(0, count, [rows, length], "int32")

    d.input(ids(words))
    d.input(ids(2) if has_segments else None)
    for rows in (words, length + 1):
        d.input(d.values([rows, width], kinds="plain"), sized=True)
    d.input(d.values([2, width], kinds="plain") if has_segments else None, sized=True)
    for _ in range(2):
        d.input(d.finite([width]), sized=True)
    d.input(d.pick(None, (np.arange(length) < ids(length + 1)[:, :1]).astype("int32")))
    d.input(d.pick(None, ids(length + 1, d.pick(1, batch))))
    d.maybe(epsilon=[1e-5, 0.5], mask_index_type=[1])
    d.output_count = d.int(2, 3)
    if d.chance(0.1):
        d.arrays["x0"][0, 0] = d.pick(-1, words)
        d.invalid()
    d.tolerance = SUMS


@microsoft("GroupNorm SkipGroupNorm")
def group_norm(d):
    batch, groups, members, height, width = *d.ints(3, 1, 3), *d.ints(2, 2, 3)
    channels = groups * members
    d.set(groups=groups, activation=d.int(0, 1))
    d.maybe(epsilon=[1e-3, 0.5], channels_last=[0, 1])
    order = (0, 1, 2, 3) if d.get("channels_last", 1) else (0, 3, 1, 2)

    def image(*pixels):
        x = d.values([batch, *pixels, channels], kinds="plain")
        d.input(x.transpose(order).copy())
        return x

    x, scale, shift = image(height, width), noise(d, channels), noise(d, channels)
    if d.type == "SkipGroupNorm":
        pixels = d.pick((height, width), (1, 1), None)
        x = x + (image(*pixels) if pixels else noise(d, batch, channels)[:, None, None])
        x = x + noise(d, channels) if d.chance() else x
        d.output_count = d.int(1, 2)

    def formula():
        sets = x.reshape(batch, -1, groups, members)
        mean, variance = (moment(sets, (1, 3), keepdims=True) for moment in (np.mean, np.var))
        y = ((sets - mean) / np.sqrt(variance + d.get("epsilon", 1e-5))).reshape(x.shape)
        y = y * scale + shift
        y = y / (1 + np.exp(-y)) if d.get("activation") else y
        return [y.transpose(order), x.transpose(order)][: d.output_count]

    d.specified(formula)
    d.tolerance = SUMS
