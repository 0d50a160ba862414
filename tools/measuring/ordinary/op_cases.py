"""The cases of `tools/measure ops`, by family.

A case is an expression in `p`, the package, `F`, its functional module, and the arrays of
op_operands.py. Where PyTorch spells it differently, its expression follows a `|`.
"""

from typing import NamedTuple

from measuring.ordinary import rarer_cases
from measuring.ordinary.op_operands import SIZES, has_sizes


def _each(template: str, names: str) -> str:
    return "".join(template.replace("#", name) + "\n" for name in names.split())


_ELEMENTWISE = (
    _each(
        "p.#(u)",
        "abs acos asin asinh atan atanh ceil cos cosh digamma erf erfinv exp expm1 floor isfinite "
        "isinf isnan lgamma log log10 log1p log2 logit nan_to_num neg reciprocal round rsqrt "
        "sigmoid sign sin sinh sqrt square tan tanh trunc",
    )
    + _each(
        "p.#(x, u)",
        "add atan2 divide floor_divide greater_equal isclose less_equal logaddexp maximum minimum "
        "multiply not_equal remainder subtract",
    )
    + _each("p.#(mask, other_mask)", "logical_and logical_or logical_xor")
    + """
p.acosh(u + 1)
p.logical_not(mask)
p.equal(x, y) | x == y
p.greater_than(x, y) | x > y
p.less_than(i, j) | i < j
p.pow(u, x)
p.pow(u, 1.7)
p.lerp(x, y, u)
p.clip(x, -1, 1)
p.scale(x, 2.0, 1.0) | x * 2.0 + 1.0
p.add_n([x, y, u]) | x + y + u
p.where(mask, x, y)
p.masked_fill(x, mask, 0.5)
p.cast(x, 'float64') | x.double()
p.cast(x, 'int64') | x.long()
p.cast(x, 'bool') | x.bool()
p.cast(i, 'float32') | i.float()
p.tanh(double) * double
x * row + column
points * w_3 + b_3
i * j + 3
i // 7
i % 7
p.abs(i - j)
p.floor_divide(double, 0.3)
p.exp(x.T) * y.T
p.sin(points) * points[:, :1]
x[:, ::2] * y[:, 1::2]
image * channel[:, None, None] + 1
states[:, :, None, :16] * states[:, None, :8, :16]
"""
)

_ACTIVATIONS = (
    _each(
        "F.#(x)",
        "celu elu gelu glu hardshrink hardswish hardtanh leaky_relu mish relu relu6 selu silu "
        "softplus softshrink softsign tanhshrink",
    )
    + """
F.hardsigmoid(x, 1 / 6) | F.hardsigmoid(x)
F.log_sigmoid(x) | F.logsigmoid(x)
F.thresholded_relu(x) | F.threshold(x, 1.0, 0.0)
F.prelu(image, channel)
F.softmax(x, 1)
F.softmax(x, 0)
F.softmax(points, 1)
F.softmax(image, 1)
F.log_softmax(x, 1)
F.log_softmax(image, 1)
"""
)

_REDUCTIONS = (
    _each("p.#(x)", "sum mean max min std argmax")
    + _each("p.#(x, 1)", "sum mean amax amin var std logsumexp argmax argmin nansum nanmean")
    + _each("p.#(x, 0)", "sum amax var logsumexp argmax")
    + _each("p.#(points, 1)", "sum amax argmax")
    + _each("p.#(points, 0)", "sum amax")
    + _each("p.#(i, 1)", "sum amax argmax count_nonzero cumsum")
    + _each("p.#(mask, 1)", "all any sum")
    + """
p.sum(i, 0)
p.sum(x.T, 1)
p.sum(double, 0)
p.amax(image, 1)
p.var(image, [0, 2, 3])
p.sum(heads, [1, 3])
p.logsumexp(points, 1)
p.any(mask)
p.mean(image, [2, 3])
p.mean(image, [0, 2, 3])
p.mean(states, 1)
p.prod(x * 0.1 + 1, 1)
p.prod(x * 0.1 + 1, 0)
p.cumsum(x, 1)
p.cumsum(x, 0)
p.cumsum(v, 0)
p.cumprod(x * 0.1 + 1, 1)
p.cumprod(x * 0.1 + 1, 0)
p.cumsum(double, 1)
p.cumsum(points, 0)
p.cumsum(points, 1)
p.cumsum(states, 1)
p.cumsum(ids, 0)
p.prod(points, 1)
p.prod(v * 0.001 + 1)
p.argmax(points, 0)
p.argmax(image, 1)
p.argmin(double, 1)
p.norm(x)
p.norm(x, 1, 1)
p.linalg.vector_norm(points, 2, 1)
p.allclose(x, x) | p.tensor(p.allclose(x, x))
p.equal_all(i, i) | (i == i).all()
"""
)

_ORDER = """
p.sort(x, 1) | p.sort(x, 1)[0]
p.sort(x, 0) | p.sort(x, 0)[0]
p.sort(v) | p.sort(v)[0]
p.argsort(x, 1) | p.argsort(x, dim=1, stable=True)
p.argsort(ids) | p.argsort(ids, stable=True)
p.argsort(points, 1)
p.topk(x, 5)[0]
p.topk(x, 100)[0]
p.topk(v, 1000)[0]
p.kthvalue(x, 100, 1)[0]
p.median(x[:, 1:], 1) | p.median(x[:, 1:], 1)[0]
p.median(v[1:])
p.searchsorted(edges, x)
p.bucketize(v, edges)
p.sort(double, 1, True) | p.sort(double, 1, True)[0]
p.argsort(i, 1) | p.argsort(i, dim=1, stable=True)
p.sort(states.reshape([-1, 16]), 1) | p.sort(states.reshape([-1, 16]), 1)[0]
p.topk(states.reshape([-1, 8]), 2)[0]
p.topk(states, 1)[0]
p.topk(x, 3, 0, False)[0]
p.topk(a_8_50000, 50)[0]
p.kthvalue(points, 2, 1)[0]
p.median(image[:, 1:], 1) | p.median(image[:, 1:], 1)[0]
"""

_INDEXING = """
p.gather(x, labels) | x.index_select(0, labels)
p.index_select(x, labels, 1) | x.index_select(1, labels)
p.gather(v, ids) | v.index_select(0, ids)
p.gather_nd(x, p.stack([i, j], 2)) | x[i, j]
p.index_sample(x, i) | x.gather(1, i)
p.take_along_axis(x, i, 1) | x.gather(1, i)
p.take_along_axis(x, i, 0) | x.gather(0, i)
p.take_along_axis(x, labels[:, None], 1) | x.gather(1, labels[:, None])
p.put_along_axis(x, order, y, 1) | x.scatter(1, order, y)
p.put_along_axis(x, i, y, 1, 'add') | x.scatter_add(1, i, y)
p.put_along_axis(x, i, y, 0, 'amax') | x.scatter_reduce(0, i, y, 'amax')
p.scatter(x, rows, y) | x.index_copy(0, rows, y)
p.scatter_nd_add(x, labels[:, None], y) | x.index_add(0, labels, y)
p.scatter_nd(ids[:, None], v, [1000]) | p.zeros(1000).index_add(0, ids, v)
p.index_add(x, labels, 0, y) | x.index_add(0, labels, y)
p.index_fill(x, labels, 1, 0.5) | x.index_fill(1, labels, 0.5)
p.index_put(x, [i, j], y, True) | x.index_put([i, j], y, True)
p.masked_select(x, mask)
p.nonzero(mask)
p.bincount(ids)
p.bincount(ids, v)
p.nonzero(image > 2)
x[x[:, 0] > 0]
p.gather(points, ids[:2000]) | points.index_select(0, ids[:2000])
p.index_select(image, labels[:16] % 32, 1) | image.index_select(1, labels[:16] % 32)
p.take_along_axis(x, i[:, :16], 1) | x.gather(1, i[:, :16])
p.take_along_axis(points, p.argsort(points, 1), 1) | points.gather(1, points.argsort(1))
p.gather(w_100000_16, (i * 700 + j)[:, :200].flatten()) \
| w_100000_16.index_select(0, (i * 700 + j)[:, :200].flatten())
p.index_add(w_1000_3, ids[: points.shape[0]], 0, points) \
| w_1000_3.index_add(0, ids[: points.shape[0]], points)
p.gather(w_1000_32, ids[:200000]) | w_1000_32.index_select(0, ids[:200000])
p.repeat_interleave(x, labels % 4, 0)
F.embedding(tokens, w_1000_128)
F.one_hot(tokens, 1000) | F.one_hot(tokens, 1000).float()
F.sequence_mask(labels, 128) | (p.arange(128) < labels[:, None]).long()
"""

_LAYOUTS = """
p.transpose(x, [1, 0]) | x.T
p.transpose(points, [1, 0]) | points.T
p.transpose(image, [0, 2, 3, 1]) | image.permute(0, 2, 3, 1)
p.swapaxes(states, 0, 1)
p.moveaxis(states, 2, 1)
p.t(i)
p.t(mask)
p.transpose(heads, [0, 2, 3, 1]) | heads.permute(0, 2, 3, 1)
p.transpose(volume, [4, 3, 2, 1, 0]) | volume.permute(4, 3, 2, 1, 0)
p.concat([points, points[:, :1]], 1)
p.flip(points, [1])
x + x.T.reshape(x.shape)
p.reshape(x, [-1]) + 1
p.flip(x, [1])
p.flip(x, [0])
p.flip(image, [2, 3])
p.roll(x, 3, 1)
p.roll(image, [3, 3], [2, 3])
p.tile(x, [2, 2])
p.repeat_interleave(x, 3, 1)
p.broadcast_to(column, [column.shape[0], 1000])
p.concat([x, y], 0)
p.concat([x, y], 1)
p.stack([x, y], 2)
p.split(x, 2, 1)[1] | x.chunk(2, 1)[1]
p.unbind(points, 1)[1]
p.strided_slice(x, [1], [0], [1000], [2]) | x[:, ::2]
image[:, :, 1:-1:2, 1:-1:2]
p.static.setitem(x, (slice(None), slice(1, -1)), y[:, 2:]) | p.slice_scatter(x, y[:, 2:], 1, 1, -1)
p.diff(x)
p.tril(x)
p.triu(x, 1)
p.diag(row)
p.diagonal(x)
p.trace(x)
p.meshgrid(row, edges)[0] | p.meshgrid(row, edges, indexing='ij')[0]
F.pad(image, [2, 2, 2, 2])
F.pad(image, [2, 2, 2, 2], 'reflect')
F.pad(image, [2, 2, 2, 2], 'replicate')
F.pad(image, [2, 2, 2, 2], 'circular')
F.pad(signal, [8, 8], 'reflect', data_format='NCL') | F.pad(signal, [8, 8], 'reflect')
"""

_PRODUCTS = """
p.matmul(x, y.T)
p.mm(x.T, y)
p.bmm(states, states.mT)
p.bmm(spds, each_side)
p.mv(x, row)
p.dot(v, v)
p.inner(x, y)
p.outer(row, edges)
p.addmm(column, x, y.T)
p.tensordot(states, states, [[0, 1], [0, 1]])
p.einsum('bqhd,bkhd->bhqk', heads, heads)
p.einsum('ij,ij->i', x, y)
p.cross(points, points.flip([0]), 1)
points @ w_3_3
points.T @ points
spds @ spds
double @ double.T
p.einsum('btc,btd->bcd', states, states)
F.linear(a_64_784, w_784_256, b_256) | p.addmm(b_256, a_64_784, w_784_256)
F.linear(a_1_2048, w_2048_2048) | a_1_2048 @ w_2048_2048
F.scaled_dot_product_attention(heads, heads, heads) \
| F.scaled_dot_product_attention(*[heads.transpose(1, 2)] * 3).transpose(1, 2)
"""

_SYSTEMS = """
p.linalg.solve(spd, sides)
p.linalg.solve(spd, sides[:, 0])
p.linalg.inv(spd)
p.linalg.cholesky(spd)
p.linalg.triangular_solve(spd, sides) | p.linalg.solve_triangular(spd, sides, upper=True)
p.linalg.triangular_solve(spd, sides[:, :1], False) \
| p.linalg.solve_triangular(spd, sides[:, :1], upper=False)
p.linalg.cholesky_solve(sides, p.tril(spd)) | p.cholesky_solve(sides, p.tril(spd))
p.linalg.solve(spds, each_side)
p.inverse(spds)
p.linalg.cholesky(spds)
p.linalg.triangular_solve(spds, each_side) | p.linalg.solve_triangular(spds, each_side, upper=True)
p.linalg.cholesky(spd.astype("float64")) | p.linalg.cholesky(spd.double())
p.linalg.solve(spd.astype("float64"), sides[:, :5].astype("float64")) \
| p.linalg.solve(spd.double(), sides[:, :5].double())
p.linalg.cholesky(spd, upper=True)
p.linalg.solve(spd, sides.T, left=False)
p.linalg.cholesky_solve(sides[:, :1], p.linalg.cholesky(spd)) \
| p.cholesky_solve(sides[:, :1], p.linalg.cholesky(spd))
p.linalg.solve(spds[0], each_side)
p.linalg.solve(a_1024_1024 + 100 * p.eye(1024), b_1024_16)
p.linalg.solve(a_64_48_48, b_64_48_4)
p.linalg.inv(a_512_20_20)
p.linalg.inv(a_8_160_160)
p.linalg.cholesky(a_128_32_40 @ a_128_32_40.mT)
p.linalg.triangular_solve(a_16_16 + 9 * p.eye(16), b_16_50000) \
| p.linalg.solve_triangular(a_16_16 + 9 * p.eye(16), b_16_50000, upper=True)
"""

_CONVOLUTIONS = """
F.conv2d(image, w_32_32_3_3, b_32, 1, 1)
F.conv2d(image, w_64_32_3_3, None, 2, 1)
F.conv2d(image, w_64_32_1_1)
F.conv2d(image, w_64_32_1_1, None, 2)
F.conv2d(image, w_32_32_3_3, None, 1, 4, 4)
F.conv2d(image, w_32_4_3_3, None, 1, 1, 1, 8)
F.conv2d(image, w_32_1_3_3, None, 1, 1, 1, 32)
F.conv2d(image, w_64_1_5_5, None, 2, 2, 1, 32)
F.conv2d(image, w_1_32_3_3, None, 1, 1)
F.conv2d(a_2_1_100_128, w_128_1_3_128)
F.conv2d(a_64_1_28_28, w_6_1_5_5)
F.conv2d(a_8_3_128_128, w_64_3_7_7, None, 2, 3)
F.conv2d(a_8_3_224_224, w_192_3_16_16, None, 16)
F.conv2d(a_32_256_4_4, w_256_256_3_3, None, 1, 1)
F.conv2d_transpose(image, w_32_16_4_4, None, 2, 1) \
| F.conv_transpose2d(image, w_32_16_4_4, None, 2, 1)
F.conv2d_transpose(image, w_32_3_2_2, None, 2) | F.conv_transpose2d(image, w_32_3_2_2, None, 2)
F.conv1d(signal, w_32_32_3, None, 1, 8, 8)
F.conv1d(signal, w_32_1_31, None, 1, 15, 1, 32)
F.conv1d(a_8_1_16000, w_256_1_400, None, 160)
F.conv1d_transpose(a_8_256_98, w_256_1_400, None, 160) \
| F.conv_transpose1d(a_8_256_98, w_256_1_400, None, 160)
F.conv2d(a_4_3_256_256, w_3_1_11_11, None, 1, 5, 1, 3)
F.conv2d(a_4_64_64_64, w_3_64_9_9, None, 1, 4)
F.conv2d(a_32_20_12_12, w_50_20_5_5)
F.conv2d(a_32_512_1_1, w_512_512_3_3, None, 1, 1)
F.conv2d(a_8_256_14_14, w_256_8_3_3, None, 2, 1, 1, 32)
F.conv2d(a_8_240_14_14, w_240_80_1_1, None, 1, 0, 1, 3)
F.conv2d(a_8_384_7_7, w_384_1_7_7, None, 1, 3, 1, 384)
F.conv2d(a_2_128_33_33, w_128_128_3_3, None, 1, 18, 18)
F.conv2d(a_32_4_84_84, w_32_4_8_8, None, 4)
F.conv2d(a_8_64_17_17, w_64_64_1_7, None, 1, [0, 3])
F.conv2d_transpose(a_64_100_1_1, w_100_256_4_4) | F.conv_transpose2d(a_64_100_1_1, w_100_256_4_4)
F.conv2d_transpose(a_2_21_16_16, w_21_1_16_16, None, 8, groups=21) \
| F.conv_transpose2d(a_2_21_16_16, w_21_1_16_16, None, 8, groups=21)
F.conv1d(a_4_1_48000, w_1_1_129, None, 3)
F.conv1d(a_4_512_200, w_512_512_3, None, 2)
F.conv3d(volume, w_16_1_3_3_3, None, 1, 1, 1, 16)
F.conv3d(a_1_3_16_56_56, w_32_3_3_7_7, None, [1, 2, 2], [1, 3, 3])
F.conv3d(volume, w_16_16_3_3_3, None, 1, 1)
F.conv3d(a_2_1_32_48_48, w_16_1_3_3_3, None, 2, 1)
F.conv3d_transpose(volume, w_16_8_2_2_2, None, 2) \
| F.conv_transpose3d(volume, w_16_8_2_2_2, None, 2)
"""

_POOLING = """
F.max_pool2d(image, 2)
F.max_pool2d(image, 3, 2, 1)
F.max_pool2d(image, 2, return_mask=True)[1] | F.max_pool2d(image, 2, return_indices=True)[1]
F.max_pool1d(signal, 4)
F.max_pool3d(volume, 2)
F.avg_pool2d(image, 2)
F.avg_pool2d(image, 3, 1, 1, exclusive=False) | F.avg_pool2d(image, 3, 1, 1)
F.avg_pool1d(signal, 4)
F.avg_pool3d(volume, 2)
F.adaptive_avg_pool2d(image, 1)
F.adaptive_avg_pool2d(image, 5)
F.adaptive_max_pool2d(image, 4)
F.adaptive_avg_pool1d(signal, 7)
F.adaptive_max_pool1d(signal, 1)
F.adaptive_max_pool3d(volume, 4)
F.max_pool2d(a_32_3_64_64, 2)
F.max_pool2d(a_4_256_20_20, 13, 1, 6)
F.max_pool3d(volume, 3, 2, 1)
F.avg_pool2d(a_8_3_128_128, 2)
F.avg_pool2d(a_8_512_7_7, 7)
F.avg_pool2d(a_4_64_65_65, 16)
F.avg_pool1d(a_32_7_720, 25, 1, 12, exclusive=False) | F.avg_pool1d(a_32_7_720, 25, 1, 12)
F.adaptive_max_pool2d(image, 5)
F.adaptive_avg_pool3d(volume, 2)
F.interpolate(a_8_3_256_256, [224, 224], mode='bilinear')
F.interpolate(signal, scale_factor=3, mode='linear')
F.interpolate(volume, scale_factor=2, mode='trilinear')
F.interpolate(image, scale_factor=2)
F.interpolate(image, scale_factor=2, mode='bilinear')
F.interpolate(image, [40, 40], mode='bicubic')
"""

_NORMS = """
F.layer_norm(x, [x.shape[1]], row, row)
F.layer_norm(image, image.shape[1:])
F.batch_norm(image, statistic, statistic, channel, channel)
F.group_norm(image, 8, weight=channel, bias=channel)
F.group_norm(signal, 1, weight=channel, bias=channel, data_format='NCL') \
| F.group_norm(signal, 1, channel, channel)
F.instance_norm(image, weight=channel, bias=channel)
F.normalize(x)
F.normalize(points)
F.layer_norm(points, [3])
F.normalize(image)
F.cosine_similarity(x, y)
"""

_LOSSES = _each("F.#(x, target)", "mse_loss l1_loss smooth_l1_loss") + (
    """
F.square_error_cost(x, y) | (x - y) ** 2
F.cross_entropy(x, labels)
F.cross_entropy(x, labels, label_smoothing=0.1)
F.cross_entropy(x, target, soft_label=True) | F.cross_entropy(x, target)
F.softmax_with_cross_entropy(x, labels[:, None]) | F.cross_entropy(x, labels, reduction='none')
F.nll_loss(x, labels)
F.ctc_loss(F.log_softmax(a_100_16_30, 2), labels[:320].reshape([16, -1]) % 29 + 1, \
p.full([16], 100, 'int64'), p.full([16], 8, 'int64'), reduction='sum') \
| F.ctc_loss(F.log_softmax(a_100_16_30, 2), labels[:320].reshape([16, -1]) % 29 + 1, \
[100] * 16, [8] * 16, reduction='sum')
F.kl_div(x, target, 'sum') | F.kl_div(x, target, reduction='sum')
F.binary_cross_entropy(u, target)
F.binary_cross_entropy_with_logits(x, target)
F.label_smooth(u) | u * 0.9 + 0.1 / u.shape[1]
"""
)

# The two sides draw different numbers, so their results are not compared.
RANDOM = "random"
_RANDOM = """
F.dropout(x, 0.1)
F.dropout2d(image, 0.1)
F.dropout3d(volume, 0.1)
p.rand(target.shape)
p.randn(target.shape)
p.randint(0, 100, target.shape)
p.randperm(ids.shape[0])
p.bernoulli(target)
p.multinomial(target, 1)
p.multinomial(target, 16, True)
"""

FAMILIES = {
    "elementwise": _ELEMENTWISE,
    "activations": _ACTIVATIONS,
    "reductions": _REDUCTIONS,
    "order": _ORDER,
    "indexing": _INDEXING,
    "layouts": _LAYOUTS,
    "products": _PRODUCTS,
    "systems": _SYSTEMS,
    "convolutions": _CONVOLUTIONS,
    "pooling": _POOLING,
    "norms": _NORMS,
    "losses": _LOSSES,
    "rarer math": rarer_cases.MATH,
    "rarer layouts": rarer_cases.LAYOUTS,
    "rarer layers": rarer_cases.LAYERS,
    RANDOM: _RANDOM + rarer_cases.DRAWS,
}


class Case(NamedTuple):
    family: str
    oarlock: str
    torch: str
    size: str

    @property
    def name(self) -> str:
        return f"`{self.oarlock}`" + (f", {self.size}" if has_sizes(self.oarlock) else "")


CASES = [
    Case(family, line.partition("|")[0].strip(), line.rpartition("|")[2].strip(), size)
    for family, lines in FAMILIES.items()
    for line in filter(None, lines.splitlines())
    for size in (SIZES if has_sizes(line) else SIZES[:1])
]
