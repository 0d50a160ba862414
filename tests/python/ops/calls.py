"""Calls that Paddle and Oarlock both make. As a script, it saves what Paddle gives for them.

Each is an expression of `p`, the package, and of the tensors in `ARRAYS`.
"""

import pickle
import sys

import numpy as np

_rng = np.random.default_rng(0)
ARRAYS = {
    "x": _rng.normal(size=(2, 3, 4)),
    "y": _rng.normal(size=(2, 3, 4)),
    "m": _rng.normal(size=(3, 4)),
    "n": _rng.normal(size=(5, 4)),
    "tall": _rng.normal(size=(30, 4)),
    "v": _rng.normal(size=4),
    "s": np.array(1.5),
    "ties": _rng.integers(-1, 3, (4, 9)).astype("float64"),
    "holes": np.array([[1, np.nan, 3, 2, 7], [5, 4, np.nan, np.nan, 0.5], [2, 8, 6, -1, 3.5]]),
    "odd": np.array([-np.inf, -0.0, 2.5, np.inf]),
    "i": _rng.integers(-50, 50, (3, 4)),
    "j": _rng.integers(0, 8, (3, 4)),
    "rows": _rng.integers(0, 2, (9, 3)),
    "bytes": _rng.integers(0, 256, 4).astype("uint8"),
    "mask": _rng.random((3, 4)) < 0.5,
}

# The gradients of these are compared too.
SMOOTH = """
p.quantile(x, 0.3); p.quantile(x, [0.1, 0.75], axis=1); x.quantile([0.2, 1], [0, 2], keepdim=True)
[p.quantile(x, 0.4, -1, True, how) for how in ('lower', 'higher', 'nearest', 'midpoint')]
p.nanquantile(holes, 0.3, axis=1); p.nanmedian(holes, 1); p.nanmedian(x, [0, 1], True)
p.mode(m); p.cummax(x, 1); p.cummin(x); tall.cummax(0, 'int32'); p.cummax(ties, -1); ties.cummin(0)
p.logcumsumexp(x, 1); p.logcumsumexp(m * 500); p.trapezoid(x); p.trapezoid(x, y, axis=1)
p.trapezoid(m, v); p.cumulative_trapezoid(x, dx=0.5, axis=1)
p.cdist(m, n); p.cdist(x, n, 1.0); p.cdist(tall, n); p.cdist(m, n, p.inf); p.pdist(n)
p.dist(x, m); p.dist(x, y, 1); p.dist(x, y, p.inf)
p.kron(m, n); p.kron(v, x); p.baddbmm(y[..., :3], x, y.mT, 0.5, 2.0); p.vecdot(x, y, 1)
p.diagflat(m, 1)
p.block_diag([m, v, n]); p.heaviside(ties, ties + 5); p.hypot(x, m); p.fmax(x, m); p.fmin(x, y)
p.copysign(x, y); p.frac(x * 3); p.deg2rad(x); p.rad2deg(x); p.sinc(x); p.stanh(x); p.ldexp(m, j)
p.take(x, j - 4); x.take(i, 'wrap'); x.take(i, 'clip'); p.multiplex([m, m * m], j.int()[:, :1] % 2)
p.select_scatter(x, y[:, 0], 1, 2); p.slice_scatter(x, y[..., :2], [2], [0], [4], [2])
[p.rot90(x, k, [2, 1]) for k in range(-1, 4)]; p.crop(x, [1, -1, 2], [1, 1, 2])
p.hstack([v, s]); p.hstack([x, y]); p.vstack([v, m]); p.dstack([m, m]); p.column_stack([m.T, v])
p.row_stack([v, v]); p.atleast_1d(s); p.atleast_2d(s, v, x); p.atleast_3d(s, v, m)
p.tensor_split(tall, 4); x.tensor_split([1, 3], -1); p.hsplit(v, 2); p.hsplit(x, [1])
p.vsplit(x, 2); p.dsplit(x, 2); p.cartesian_prod([v, m[0]])
p.cat([x, y], 1); p.clamp(x, -0.5, 0.5); x.permute(2, 0, 1); p.permute(x, [1, 0, 2]); x.mul(y)
x.view([4, 6]); m.view_as(m.T); x.ravel(); p.sub(x, y, alpha=2); x.div(y); p.narrow(x, 2, -3, 2)
x.repeat(2, 1, 2); p.msort(m); p.matrix_transpose(x); x.softmax(1); p.softmax(x); p.negative(x)
x.contiguous(); x.float().double(); x.to('float32'); x.to('cpu', 'float64'); (x > 0).where(x, y)
p.combinations(m[0]); m[0].combinations(3, True); p.reduce_as(x, m[:, :1]); p.conj(x)
p.swapdims(x, 0, 2); p.true_divide(x, y); p.fft.fftshift(x); p.fft.ifftshift(m); p.ger(v, v)
p.signal.frame(tall.T, 8, 5); p.signal.frame(tall, 7, 9, 0); p.signal.frame(v, 3, 1)
p.signal.overlap_add(x, 2); p.signal.overlap_add(x, 1, 0); p.signal.overlap_add(m, 3)
p.conv1d(x, y[..., :2]); p.conv2d(x[None], y[None, :, :2]); p.conv3d(x[None, None], y[None, None])
p.layer_norm(x, 4, v, v); p.adaptive_avg_pool1d(x, 3); p.nn.functional.pdist(m)
(x * 1).add_(m); (x * 1).scale_(2.0, 1.0).clip_(0, 2); (x * 1).tanh_()
(m * 1).masked_fill_(mask, 2.0)
(x * 1).reshape_([6, 4]).unsqueeze_(0).flatten_(1); p.tril_(m * 1); (m * 1).lerp_(m * m, 0.25)
"""

# These have no gradient in Paddle, or another one.
OTHERS = """
p.unique(ties); p.unique(j, True, True, True); p.unique(rows, True, True, True, 0, 'int32')
p.unique(rows.T, return_counts=True, axis=1); p.unique(j[0, :0]); p.diag_embed(m)
p.diag_embed(x, -1, 0, 2); p.diag_embed(m, 2, 2, 1); p.unique(j, return_inverse=True)
p.unique_consecutive(rows, True, True); p.unique_consecutive(rows[:, :2], True, True, axis=0)
p.mode(ties); ties.mode(0, True); p.isin(j, i[0] % 8); p.isin(ties, ties[0, :2], invert=True)
p.quantile(holes, 0.5, 1); p.nanmedian(holes); p.nanmedian(holes, 1, mode='min')
p.cummax(holes, 1)[0]; p.cummin(i, 0); p.fmax(holes, holes.flip(0)); p.fmin(holes, holes.flip(0))
p.histogram(tall, 7); p.histogram(j, 4, 1, 5); p.histogram(m, 3, weight=m * m, density=True)
p.histogram(s, 3); p.histogram(m, 3, -1, 1, m * m); p.histogram_bin_edges(m, 5)
p.isposinf(odd); p.isneginf(odd); p.signbit(odd); p.masked_scatter(m, mask, n)
p.renorm(x, 2.0, 1, 2.5)
p.tril_indices(3, 4, 1); p.triu_indices(4, offset=1, dtype='int32'); p.vander(v, 3)
x.unfold(2, 2, 2)
i & j; i | j; i ^ j; ~i; i << j; i >> j; 1 << j; ~bytes; bytes >> 3; bytes << 3
mask ^ mask.flip(0); ~mask; p.bitwise_or(mask, mask.flip(1)); i.int() << j.int() * 9; i >> j * 11
p.bitwise_right_shift(i, j, False); p.bitwise_right_shift(i.int(), j.int() * 5, False)
p.div(i, j + 1, rounding_mode='trunc'); p.div(x, y, rounding_mode='floor'); p.argwhere(mask)
p.scatter_add(m, 1, j % 4, m); p.scatter_reduce(m, 0, j % 3, m, 'amax')
p.shard_index(j[:, :1], 8, 2, 1)
p.logspace(0, 2, 5); p.is_empty(x); p.is_empty(x[:0]); x.long(); x.bool(); x.type_as(i); m.ge(v)
x.new_zeros([2]); x.new_ones([2, 1], dtype='int32'); i.new_full([3], 7); p.to_tensor([s, s * 2])
(m * 1).zero_(); (m * 1).fill_(3.0); (m * 1).fill_diagonal_(9.0, 1); (m * 1).copy_(m * m)
(m * 1).t_()
(m * 1).less_than_(v); (m * 1).logical_not_(); (m * 1).cast_('int32'); (i * 1).bitwise_and_(j)
p.gcd(i, j); i.gcd(j[0] * 6); p.lcm(i, j); p.lcm(i.int(), j.int() - 3); p.bitwise_invert(i)
p.isreal(i); p.angle(m); x.as_strided([2, 3], [5, 2], 8); p.combinations(m[0], 5); p.as_tensor(m)
p.fft.fftfreq(5, 0.5); p.fft.fftfreq(6, dtype='float64'); p.fft.rfftfreq(7, 2)
[p.hann_window(6), p.hamming_window(5, False, 0.6, 0.3), p.blackman_window(7), p.hann_window(1)]
[p.bartlett_window(4, dtype='float64'), p.kaiser_window(6, True, 5.0), p.hamming_window(4)]
p.histogramdd(tall[:, :2], 3)[0]; p.histogramdd(tall[:, :3], [2, 3, 4])[1]
p.histogramdd(tall[:, :2], [3, 2], [-1.0, 1.0, 0.0, 2.0], True, tall[:, 3].abs())[0]
p.histogramdd(x[..., :2], (v.sort(), m[0].sort()))[0]
p.nn.functional.gather_tree(i.reshape([3, 2, 2]), j.reshape([3, 2, 2]) % 2)
p.nn.functional.diag_embed(v); p.group_norm(x, 3)
p.diagonal_scatter(m, v[:3], 1); x.diagonal_scatter(y[:, :, 0].T, 0, 2, 0)
p.where_(mask, m * 1, m * m)
"""


def _split(text):
    return [call.strip() for line in text.strip().splitlines() for call in line.split(";")]


CALLS = dict.fromkeys(_split(SMOOTH), True) | dict.fromkeys(_split(OTHERS), False)


def names_in(call):
    code = compile(call, "call", "eval")
    inner = [name for each in code.co_consts for name in getattr(each, "co_names", ())]
    return [name for name in ARRAYS if name in (*code.co_names, *inner)]


def results(p, call, tensors):
    found = eval(call, {"p": p} | tensors)
    return list(found) if isinstance(found, list | tuple) else [found]


def loss(outputs):
    """Weighs each element differently, so that a gradient in the wrong place shows."""
    floats = [out.astype("float64").flatten() for out in outputs if out.is_floating_point()]
    return sum((out * (out.detach() * 0 + 1).cumsum().sin()).sum() for out in floats)


def _in_paddle(p, call):
    tensors = {name: p.to_tensor(ARRAYS[name]) for name in names_in(call)}
    sources = [x for x in tensors.values() if CALLS[call] and x.is_floating_point()]
    for x in sources:
        x.stop_gradient = False
    outputs = results(p, call, tensors)
    gradients = p.grad(loss(outputs), sources, allow_unused=True) if sources else []
    return [x.numpy() for x in outputs], [
        np.zeros(x.shape) if g is None else g.numpy()
        for x, g in zip(sources, gradients, strict=True)
    ]


if __name__ == "__main__":
    import paddle

    saved = {}
    for each in CALLS:
        try:
            saved[each] = _in_paddle(paddle, each)
        except Exception as error:  # Only the test of this call should fail.
            saved[each] = repr(error)
    with open(sys.argv[1], "wb") as file:
        pickle.dump(saved, file)
