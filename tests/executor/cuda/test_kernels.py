"""The GPU's kernels against the CPU's, at sizes that take several blocks and passes."""

import ml_dtypes  # noqa: F401 (it gives NumPy the name bfloat16)
import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from gpu import PLACE, needs_gpu
from oarlock import nn, static
from operators.harness import LAYOUTS, Function, assert_close, op
from support import assert_same_bytes, noise

pytestmark = [needs_gpu, pytest.mark.gpu]
RANDOM = np.random.default_rng(0)


def check(build, *arrays, gradient=False, layout="dense"):
    weights = [noise(*y.shape, dtype=y.dtype) for y in Function(build, arrays)(*arrays) if gradient]
    function = Function(build, arrays, layout=layout, gradient=gradient)
    expected = function(*arrays, weights=weights, isa="reference")
    for fusion in (True, False):
        for got, wanted in zip(
            function(*arrays, weights=weights, fusion=fusion), expected, strict=True
        ):
            scale = np.abs(wanted).max(initial=1) if wanted.dtype.kind == "f" else 0
            assert_close(got, wanted, fusion, atol=scale * (2e-5 if got.itemsize == 4 else 1e-12))


@pytest.mark.parametrize("shape", [(1, 1), (700, 3), (9, 300), (2, 9000), (600, 4200)])
def test_rows_of_any_width(shape):
    def build(x, scale):
        return F.softmax(F.layer_norm(x, shape[1:], scale, scale) * 3)

    check(build, noise(*shape), noise(shape[1]), gradient=True)


@pytest.mark.parametrize("shape", [(1, 70_000, 1), (3, 5000, 5), (2, 900, 70), (300, 2, 3)])
def test_folds(shape):
    check(lambda x: [x.sum(1), x.max(1), x.min(), x.argmax(1), x.cumsum(1)], noise(*shape))


@pytest.mark.parametrize("length", [255, 257, 512, 1500])
def test_sorting_is_stable(length):
    x = noise(3, length).round(1)
    x[1, ::7] = np.nan
    check(lambda x: [paddle.argsort(x), paddle.argsort(x, descending=True), x.topk(9)[1]], x)


def test_rows_of_one_index_are_added_with_one_rounding():
    table, indices, rows = noise(40, 5), RANDOM.integers(-2, 42, 1100), noise(1100, 5)
    exact = table + (indices == np.arange(40)[:, None]) @ rows.astype("float64")
    (found,) = Function(op("scatter_add"), [table, indices, rows])(table, indices, rows)
    assert_same_bytes([found], [exact.astype("float32")])


@pytest.mark.parametrize("dtype", ["int8", "int16", "float16", "bfloat16"])
def test_storage_types_are_moved_and_cast_as_on_the_cpu(dtype):
    def build(x, wide, ids):
        casts = [x.astype("float32"), x.astype("int32"), wide.astype(dtype)]
        casts += [wide.astype(step).astype(dtype) for step in ("float32", "int32")]
        moves = [x.T, x[ids], paddle.concat([x, x], 1), paddle.scatter(x, ids, x[:2])]
        return [*casts, *moves, x.abs()]

    x = np.arange(0, 2**16, 8, dtype="uint16").view(dtype).reshape(-1, 8)
    wide = noise(4000, dtype="float64") * 2.0 ** RANDOM.integers(-30, 20, 4000)
    wide[:6] = np.nan, np.inf, -1e300, 1 + 2**-11 + 2**-40, 1 + 2**-8 + 2**-40, 2049
    arrays = x, wide, np.array([5, 2])
    function = Function(build, arrays)
    assert_same_bytes(function(*arrays), function(*arrays, isa="reference"))


def test_a_long_chain_is_cut_to_fit_a_kernels_arguments():
    def build(x):
        return sum(x[i : i + 2, ::2] * (i + 2) for i in range(130))

    check(build, noise(131, 6))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_products_of_any_layout(layout, dtype):
    def build(a, b):
        return [a @ b, paddle.concat([a @ b, a], -1), a.flip(0) @ b[:1], b.mT @ a.mT]

    for batch in [(1,), (3,), (2, 3)]:
        for m, k, n in [(4, 5, 6), (1, 5, 6), (4, 1, 6), (4, 5, 1), (1, 1, 1), (2, 0, 3)]:
            check(
                build,
                noise(*batch, m, k, dtype=dtype),
                noise(*batch, k, n, dtype=dtype),
                layout=layout,
            )


@pytest.mark.parametrize("seed", range(24))
def test_random_convolutions_and_pools(seed):
    random = np.random.default_rng(seed)
    groups, channels, filters, rows, columns = map(int, random.integers(1, 4, 5))
    stride, dilation = random.integers(1, 4, 2).tolist(), random.integers(1, 3, 2).tolist()
    padding = random.integers(0, 3, 2 + seed % 2 * 2).tolist()
    dtype = "float64" if seed % 3 == 0 else "float32"

    def build(x, w):
        pooled = F.max_pool2d(x, [rows + 1, columns + 1], stride, seed % 2, ceil_mode=seed % 4 == 3)
        return [F.conv2d(x, w, None, stride, padding, dilation, groups), pooled]

    x = noise(2, groups * channels, *random.integers(5, 10, 2), dtype=dtype)
    check(build, x, noise(groups * filters, channels, rows, columns, dtype=dtype), gradient=True)


def test_max_pooling_of_minus_infinity():
    x = np.full((1, 2, 4, 4), -np.inf, "float32")
    x[0, 1, 3, 3] = 1
    function = Function(lambda x: F.max_pool2d(x, 2), [x], gradient=True)
    weights = [np.ones((1, 2, 2, 2), "float32")]
    found = function(x, weights=weights)
    assert found[0].ravel().tolist() == [-np.inf] * 7 + [1]
    assert_same_bytes(found, function(x, weights=weights, isa="reference"))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_random_numbers_are_the_cpus_bit_for_bit(dtype):
    rnn = static.nn.StaticRNN(steps=3)
    with rnn.step():
        rnn.step_output(F.dropout(paddle.ones([50], dtype), 0.3))
    weights = paddle.uniform([4, 90], dtype, 0, 1)
    fetches = [
        rnn(),
        paddle.uniform([1001], dtype, -3, 7),
        paddle.randn([20_000], dtype),
        paddle.randint(-5, 10**12, [99]),
        paddle.randperm(700),
        paddle.multinomial(weights, 20),
        paddle.bernoulli(weights),
    ]
    paddle.create_parameter(
        [3000], dtype, "w", default_initializer=nn.initializer.TruncatedNormal()
    )

    def draw(place):
        executor = static.Executor(place)
        with static.scope_guard(static.Scope()):
            paddle.seed(5)
            first = executor.run(static.default_startup_program(), fetch_list=["w"])
            return first + [y for _ in range(3) for y in executor.run(fetch_list=fetches)]

    assert_same_bytes(draw(PLACE), draw(paddle.CPUPlace()))
