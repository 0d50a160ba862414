"""Quantised ops, of ONNX's own and of com.microsoft."""

import math

import ml_dtypes
import numpy as np

from operators.interchange.onnx.differential.drawing import draws
from operators.interchange.onnx.differential.draws_images import (
    is_inside,
    pairs_of_pixels,
    slide,
    window,
)

# Where the result is rounded to codes, another order of the float ops may give the next code.
NEXT_CODE = (0, 1)
SUMS = (1e-4, 1e-4)


def byte(d):
    return d.pick("uint8", "int8")


def codes(d, shape, dtype, bits=8):
    """`bits` narrows the range of a byte. Without VNNI, ONNX Runtime saturates unless it is 7."""
    info = ml_dtypes.iinfo(dtype)
    low, high = info.min >> (8 - bits), info.max >> (8 - bits)
    return np.asarray(d.rng.integers(low, high, shape, endpoint=True)).astype(dtype)


def scales(d, shape=(), size=0.02):
    return np.asarray(d.rng.uniform(0.5, 2, shape) * size, "float32")


def parameters(d, dtype, shape=(), size=0.02, bits=8):
    return [
        d.input(scales(d, shape, size), sized=True),
        d.input(codes(d, shape, dtype, bits), sized=True),
    ]


def quantized(d, shape, dtype):
    return [d.input(codes(d, shape, dtype)), *parameters(d, dtype)]


def granularity(d):
    """Returns a tensor's shape, and that of its scale."""
    shape = d.shape(1, 3, empty=False)
    kinds = ["tensor", "axis" * d.has("axis"), "block" * (not d.domain and d.has("block_size"))]
    kind = d.pick(*filter(None, kinds))
    if kind == "tensor":
        return shape, []
    d.set(axis=d.axis(len(shape)))
    axis = d.get("axis") % len(shape)
    if kind == "axis":
        return shape, [shape[axis]]
    d.set(block_size=d.pick(2, 3, 16))
    return shape, [*shape[:axis], math.ceil(shape[axis] / d.get("block_size")), *shape[axis + 1 :]]


@draws("QuantizeLinear com.microsoft.QuantizeLinear")
def quantize(d):
    shape, each = granularity(d)
    dtype = d.pick(byte(d), byte(d), "int16" if d.opset >= 21 else "uint8")
    d.input(d.values(shape, kinds="plain ties"))
    d.input(d.pick(scales(d, each), np.ones(each, "float32")), sized=True)
    d.input(codes(d, each, dtype) if d.chance(0.8) else None, sized=True)
    if d.get("block_size"):
        d.departs("In blocks, it multiplies by the scale's reciprocal.")


@draws("DequantizeLinear com.microsoft.DequantizeLinear")
def dequantize(d):
    shape, each = granularity(d)
    wider = ["int16", "uint16", "int4", "uint4"] if d.opset >= 21 else []
    dtype = d.pick("uint8", "int8", "int32", *wider)
    fed = False if dtype in ("uint16", "int4", "uint4") else None
    d.input(codes(d, shape, dtype), fed=fed)
    d.input(scales(d, each), sized=True)
    has_zero = dtype != "int32" and d.chance(0.8)
    d.input(codes(d, each, dtype) if has_zero else None, sized=True, fed=fed)


@draws("DynamicQuantizeLinear")
def dynamic_quantize(d):
    x = d.values(d.shape(empty=False), kinds="plain ties")
    d.input(d.pick(x, x, abs(x), -abs(x), x * 0))
    d.output_count = 3
    d.exact()


def matrices(d):
    rows, depth, columns = d.pick(1, 2, 9), d.pick(1, 3, 70), d.pick(1, 5, 33)
    batch = d.shape(0, 2, empty=False)[:2]
    return [*batch, rows, depth], [*d.pick([], d.broadcastable(batch)), depth, columns]


def centered_product(a, b, a_zero, b_zero):
    a_zero, b_zero = (0 if zero is None else zero for zero in (a_zero, b_zero))
    return ((a.astype("int64") - a_zero) @ (b.astype("int64") - b_zero)).astype("int32")


@draws("MatMulInteger")
def matmul_integer(d):
    left, right = matrices(d)
    a, b = d.input(codes(d, left, byte(d))), d.input(codes(d, right, byte(d)))
    by_row, by_column = [*left[:-1], 1], [*right[:-2], 1, right[-1]]
    a_zero = d.input(d.pick(None, codes(d, d.pick([], [], [1], by_row), a.dtype)), sized=True)
    b_zero = d.input(d.pick(None, codes(d, d.pick([], right[-1:], by_column), b.dtype)), sized=True)
    d.departs("It saturates without VNNI, and takes no zero points for rows.")
    d.specified(lambda: [centered_product(a, b, a_zero, b_zero)])


@draws("QLinearMatMul")
def qlinear_matmul(d):
    left, right = matrices(d)
    dtype = byte(d)
    quantized(d, left, dtype)
    weights = d.pick(dtype, "int8")
    d.input(codes(d, right, weights, 7))
    parameters(d, weights, d.pick([], right[-1:]) if len(right) == 2 else [], bits=7)
    parameters(d, dtype, size=0.2)
    d.tolerance = NEXT_CODE


def convolution(d):
    """Returns the window's axes, and the shapes of the image and the weights."""
    dims = window(d)
    d.attributes.pop("ceil_mode", None)
    d.maybe(group=[1, 2, 3])
    groups, channels, filters = d.get("group", 1), d.pick(1, 2, 5), d.pick(1, 2, 5)
    for dim in dims:
        dim.size = max(dim.size, dim.span)
    slide(d, dims)
    image = [d.pick(1, 2), groups * channels, *(dim.size for dim in dims)]
    return dims, image, [groups * filters, channels, *(dim.kernel for dim in dims)]


def centered_convolution(d, dims, x, w, x_zero, w_zero):
    groups, sizes = d.get("group", 1), [dim.count for dim in dims]
    xs = (x.astype("int32") - x_zero).reshape(len(x), groups, -1, *x.shape[2:])
    ws = w.astype("int32") - w_zero.reshape(-1, *[1] * (w.ndim - 1))
    ws = ws.reshape(groups, -1, *w.shape[1:])
    y = np.zeros([len(x), *ws.shape[:2], *sizes], "int32")
    for position, tap, place in pairs_of_pixels(dims, sizes):
        if is_inside(place, x.shape[2:]):
            y[(..., *position)] += np.einsum("ngc,gfc->ngf", xs[(..., *place)], ws[(..., *tap)])
    return y.reshape(len(x), len(w), *sizes)


@draws("ConvInteger")
def conv_integer(d):
    dims, image, kernel = convolution(d)
    x, w = d.input(codes(d, image, byte(d))), d.input(codes(d, kernel, byte(d), 7))
    x_zero = d.input(codes(d, [], x.dtype))
    w_zero = d.input(codes(d, d.pick([], kernel[:1]), w.dtype, 7), sized=True)
    d.specified(lambda: [centered_convolution(d, dims, x, w, x_zero, w_zero)])


@draws("QLinearConv com.microsoft.QLinearConv")
def qlinear_conv(d):
    dims, image, kernel = convolution(d)
    dtype = byte(d)
    is_last = bool(d.domain) and d.chance()
    if is_last:
        d.set(channels_last=1)
    x = codes(d, image, dtype)
    d.input(np.moveaxis(x, 1, -1) if is_last else x)
    x_scale, x_zero = parameters(d, dtype)
    w = d.input(codes(d, kernel, d.pick(dtype, "int8"), 7))
    each = d.pick([], kernel[:1])
    w_scale = d.input(scales(d, each), sized=True)
    w_zero = d.input(np.full(each, codes(d, [], w.dtype, 7)), sized=True)
    y_scale, y_zero = parameters(d, dtype, size=0.2)
    bias = d.input(d.pick(None, codes(d, kernel[:1], "int16").astype("int32")))
    d.tolerance = NEXT_CODE

    def formula():
        sums = np.moveaxis(centered_convolution(d, dims, x, w, x_zero, w_zero), 1, -1)
        y = np.rint((sums + (0 if bias is None else bias)) * (x_scale * w_scale / y_scale)) + y_zero
        y = y.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
        return [y if is_last else np.moveaxis(y, -1, 1)]

    d.specified(formula)


@draws("com.microsoft.QGemm")
def qgemm(d):
    rows, depth, columns = d.ints(3, 1, 20)
    d.maybe(transA=[0, 1], transB=[0, 1], alpha=[0.5, 2.0])
    dtype = byte(d)
    quantized(d, [rows, depth][:: -1 if d.get("transA") else 1], dtype)
    weights = d.pick(dtype, "int8")
    d.input(codes(d, [depth, columns][:: -1 if d.get("transB") else 1], weights, 7))
    parameters(d, weights, d.pick([], [columns]), bits=7)
    bias = codes(d, d.broadcastable([rows, columns]), "int16").astype("int32")
    d.input(d.pick(None, bias))
    if d.chance():
        parameters(d, dtype, size=0.2)
        d.tolerance = NEXT_CODE


@draws("com.microsoft.MatMulIntegerToFloat com.microsoft.DynamicQuantizeMatMul")
def product_to_float(d):
    left, right = matrices(d)
    is_dynamic, weights, each = "Dynamic" in d.op, byte(d), d.pick([], right[-1:])
    d.input(d.values(left, kinds="plain") if is_dynamic else codes(d, left, "uint8"))
    d.input(codes(d, right[-2:], weights, 7))
    if not is_dynamic:
        d.input(scales(d))
    d.input(scales(d, each), sized=True)
    if not is_dynamic:
        d.input(d.pick(None, codes(d, [], "uint8")))
    d.input(d.pick(None, codes(d, each, weights, 7)), sized=True)
    d.input(d.pick(None, d.finite(right[-1:])))
    d.tolerance = SUMS


@draws("com.microsoft.QAttention")
def attention(d):
    batch, length, heads, width, features = d.ints(5, 1, 4)
    d.set(num_heads=heads)
    d.maybe(unidirectional=[0, 1])
    columns, weights = 3 * heads * width, byte(d)
    each, past = d.pick([], [columns]), d.pick(None, 2)
    d.input(codes(d, [batch, length, features], "uint8"))
    d.input(codes(d, [features, columns], weights, 7))
    d.input(d.values([columns], kinds="plain"))
    d.input(scales(d))
    d.input(scales(d, each, 0.005), sized=True)
    d.input(d.pick(None, d.rng.integers(1, length + 1, batch, "int32")))
    d.input(d.pick(None, codes(d, [], "uint8")))
    d.input(d.pick(None, codes(d, each, weights, 7)), sized=True)
    if past:
        d.input(d.values([2, batch, heads, past, width], kinds="plain"))
        d.output_count = 2
    d.tolerance = (1e-3, 1e-3)


@draws("com.microsoft.DynamicQuantizeLSTM")
def lstm(d):
    steps, batch, width, hidden = d.ints(4, 1, 5)
    d.maybe(direction=["forward", "reverse", "bidirectional"])
    d.set(hidden_size=hidden)
    ways = 1 + (d.get("direction") == "bidirectional")
    dtype, each = byte(d), d.pick([ways], [ways, 4 * hidden])
    d.input(d.values([steps, batch, width], kinds="plain"))
    for depth in (width, hidden):
        d.input(codes(d, [ways, depth, 4 * hidden], dtype, 7), fed=False)
    d.input(d.pick(None, d.finite([ways, 8 * hidden])), sized=True)
    d.input(None)
    for _ in range(2):
        d.input(d.pick(None, d.values([ways, batch, hidden], kinds="plain") / 3))
    d.input(d.pick(None, d.finite([ways, 3 * hidden])), sized=True)
    for _ in range(2):
        d.input(scales(d, each, 0.005), sized=True)
        d.input(np.full(each, 0 if dtype == "int8" else 64, dtype), sized=True)
    d.output_count = 3
    d.tolerance = (0, 5e-3)  # A hidden state may round to the next code.


def packed(d, rows, count, bits):
    return codes(d, [*rows, math.ceil(count * bits / 8)], "uint8")


@draws("com.microsoft.MatMulNBits")
def matmul_nbits(d):
    depth, columns = d.pick(16, 40, 64, 130), d.int(1, 40)
    bits, block = d.pick(4, 8), d.pick(16, 32, 128)
    d.set(K=depth, N=columns, bits=bits, block_size=block)
    blocks = math.ceil(depth / block)
    d.input(d.finite([*d.ints(d.int(0, 2), 1, 4), depth]))
    d.input(packed(d, [columns, blocks], block, bits), fed=False)
    each = d.pick([columns, blocks], [columns * blocks])
    level = d.pick(0, 1, 4)  # With 4, ONNX Runtime needs constants.
    d.input(scales(d, each), fed=False if level == 4 else None)
    floats = scales(d, each, 4) if bits == 4 else None
    zeros = d.pick(None, packed(d, [columns], blocks, bits), floats)
    d.input(zeros, fed=False if level == 4 else None)
    d.input(None)
    d.input(d.pick(None, d.finite([columns])))
    d.tolerance = (1e-4, 1e-3)
    if bits == 4 and zeros is not floats:  # ONNX Runtime rounds the input only for these.
        d.set(accuracy_level=level)


@draws("com.microsoft.GatherBlockQuantized")
def gather_blocks(d):
    dtype, block = d.pick("uint8", "int4", "uint4"), d.pick(16, 32)
    shape = [*d.ints(d.pick(1, 1, 2), 1, 5), d.pick(32, 40, 96)]
    is_packed = dtype == "uint8"
    axis, along = [0, len(shape) - 1] if is_packed else d.ints(2, 0, len(shape) - 1)
    bits = d.pick(4, 8) if is_packed else 4
    d.set(gather_axis=axis, quantize_axis=along, block_size=block, bits=bits)
    each = [*shape[:along], math.ceil(shape[along] / block), *shape[along + 1 :]]

    def table(sizes):
        return packed(d, sizes[:-1], sizes[-1], bits) if is_packed else codes(d, sizes, dtype)

    d.input(table(shape), fed=False)
    d.input(d.rng.integers(-shape[axis], shape[axis], d.ints(d.int(1, 2), 1, 3)))
    d.input(scales(d, each), sized=True)
    d.input(d.pick(None, table(each)), fed=False)


@draws("com.microsoft.QLinearAdd com.microsoft.QLinearMul com.microsoft.QLinearWhere")
def elementwise(d):
    shape, dtype = d.shape(1, empty=False), byte(d)
    if "Where" in d.op:
        d.input(d.values(shape, "bool"))
    quantized(d, shape, dtype)
    quantized(d, d.broadcastable(shape), dtype)
    parameters(d, dtype, size=0.04)
    d.tolerance = NEXT_CODE
    if "Where" in d.op:
        d.departs("It crashes while it loads some of these nodes.")
        mask, a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = map(d.arrays.get, d.names)
        y = np.where(mask, (a - a_zero.astype(int)) * a_scale, (b - b_zero.astype(int)) * b_scale)
        limits = np.iinfo(dtype)
        d.specified(
            lambda: [(np.rint(y / scale) + zero).clip(limits.min, limits.max).astype(dtype)]
        )


@draws("com.microsoft.QLinearSigmoid com.microsoft.QLinearLeakyRelu")
def activation(d):
    dtype = byte(d)
    if "Leaky" in d.op:
        d.maybe(alpha=[0.3, -1.0])
    quantized(d, d.shape(1, empty=False), dtype)
    parameters(d, dtype, size=0.01)
    d.tolerance = NEXT_CODE


@draws("com.microsoft.QLinearSoftmax")
def softmax(d):
    shape, dtype = d.shape(1, empty=False), byte(d)
    d.set(axis=d.axis(len(shape)), opset=d.pick(11, 13))
    quantized(d, shape, dtype)
    d.input(np.float32(1 / 256))
    d.input(np.array(np.iinfo(dtype).min, dtype))
    d.tolerance = NEXT_CODE


@draws("com.microsoft.QLinearConcat")
def concat(d):
    shape, dtype = d.shape(1, empty=False), byte(d)
    d.set(axis=d.axis(len(shape)))
    parameters(d, dtype)
    for _ in range(d.int(1, 3)):
        shape[d.get("axis")] = d.int(1, 4)
        quantized(d, shape, dtype)
    d.tolerance = NEXT_CODE


@draws("com.microsoft.QLinearAveragePool com.microsoft.QLinearGlobalAveragePool")
def average_pool(d):
    axes, dtype = d.int(1, 3), byte(d)
    d.maybe(channels_last=[0, 1])
    if "Global" not in d.op:
        d.set(kernel_shape=d.ints(axes, 2, 3))
        d.maybe(strides=[d.ints(axes, 1, 2)], pads=[d.ints(2 * axes, 0, 1)])
        d.maybe(count_include_pad=[0, 1])
    quantized(d, [d.int(1, 2), *d.ints(axes + 1, 3, 6)], dtype)
    parameters(d, dtype)
    d.tolerance = NEXT_CODE


@draws("com.microsoft.QEmbedLayerNormalization")
def embed(d):
    batch, length, width, dtype = d.int(1, 3), d.int(1, 5), d.pick(4, 24), byte(d)
    has_segments = d.chance()

    def segments(array):
        return array if has_segments else None

    d.maybe(epsilon=[1e-3])
    d.input(d.rng.integers(0, 9, [batch, length], "int32"))
    d.input(segments(d.rng.integers(0, 2, [batch, length], "int32")))
    tables = [[9, width], [6, width], segments([2, width]), [width], [width]]
    for shape in tables:
        d.input(shape and codes(d, shape, dtype), fed=False)
    mask = np.arange(length) < d.rng.integers(0, length + 1, [batch, 1])
    d.input(d.pick(None, mask.astype("int32")))
    for shape in tables:
        d.input(shape and scales(d))
    for shape in tables:
        d.input(shape and codes(d, [], dtype))
    d.output_count = 2
    d.tolerance = SUMS


@draws("Pack Unpack")
def packing(d):
    if d.chance():
        d.set(bits=d.int(1, 8))
    else:
        d.set(radix=d.pick(2, 3, 10, 256), group_size=d.pick(1, 5, 7))
    radix, group = d.get("radix") or 2 ** d.get("bits"), d.get("group_size", 1)
    shape = d.shape(1, 3, empty=False)
    d.set(axis=d.axis(len(shape)))
    digits = d.rng.integers(0, radix, shape).astype("uint8")

    def pack(row):
        width, groups = (radix**group - 1).bit_length(), math.ceil(len(row) / group)
        number = sum(int(x) * radix ** (i % group) << i // group * width for i, x in enumerate(row))
        return np.frombuffer(number.to_bytes(math.ceil(groups * width / 8), "little"), "uint8")

    packed = np.apply_along_axis(pack, d.get("axis"), digits)
    d.input(digits if d.op == "Pack" else packed)
    if d.op == "Unpack":
        d.input(np.int64(shape[d.get("axis")]))
    d.departs("It has neither op.")
    d.specified(lambda: [packed if d.op == "Pack" else digits])
