"""Long sums, large and small numbers, against NumPy in a wider type."""

import math

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import nn, static
from operators import images
from operators.harness import FLOATS, TUNED, Function, cpu_isa
from support import Runner, assert_close, assert_same_bytes, noise, parameter, state, variable

TINY = np.finfo("float32").tiny


def each_way(build, *arrays):
    function = Function(build, arrays)
    for options in ({}, {"fusion": False}, {"isa": "reference"}):
        yield function(*arrays, **options)[0]


@pytest.mark.parametrize("lookups", [1, 3])
@pytest.mark.parametrize("rows", [8, 50_000])
def test_gradients_of_equal_ids_are_summed_before_they_meet_a_weight(run, rows, lookups):
    table, ids = parameter(np.ones((rows, 4))), static.data("ids", [-1], "int64")
    loss = sum(F.embedding((ids + i) % 4, table).mean() for i in range(lookups))
    paddle.optimizer.SGD(16 * 2**-24 / lookups).minimize(loss)
    run.startup()
    run(ids=np.arange(8192) % 4)
    assert (table.get_value()[:4] == np.float32(1 - 2**-24)).all()
    assert (table.get_value()[4:] == 1).all()


TENTHS = np.full(500_000, 0.1, "float32")
SUMS = {
    "cumsum": lambda x: x.cumsum(0)[-1],
    "cumsum of columns": lambda x: x.reshape([-1, 2]).cumsum(0)[-1].sum(),
    "index_add": lambda x: paddle.index_add(paddle.zeros([2]), (x * 0).astype("int64"), 0, x)[0],
    "transposed rows": lambda x: paddle.index_add(
        paddle.zeros([1, 2]), paddle.zeros([250_000], "int64"), 0, x.reshape([2, -1]).T
    ).sum(),
    "put_along_axis": lambda x: paddle.put_along_axis(
        paddle.zeros([1]), (x * 0).astype("int64"), x, 0, "add", broadcast=False
    )[0],
    "bincount": lambda x: paddle.bincount((x * 0).astype("int64"), x)[0],
    "mean": lambda x: x.mean() * len(TENTHS),
    "columns": lambda x: x.reshape([-1, 2]).sum(0).sum(),
    "adaptive pooling": lambda x: (
        F.adaptive_avg_pool2d(x.reshape([1, 2, 500, 500]), 1).mean() * len(TENTHS)
    ),
    "pooling": lambda x: F.avg_pool2d(x.reshape([1, 2, 500, 500]), 250).mean() * len(TENTHS),
    "norm": lambda x: paddle.linalg.norm(x) * math.sqrt(len(TENTHS)),
}


@pytest.mark.parametrize("name", SUMS)
def test_a_long_sum_is_as_accurate_as_sum(name):
    for found in each_way(SUMS[name], TENTHS):
        assert found == pytest.approx(TENTHS.sum(dtype="float64"), rel=1e-5)


def test_a_running_sum_of_doubles():
    x = np.append(np.full(100_000, 0.1), [np.inf, 1])
    for found in each_way(paddle.cumsum, x):
        assert found[-3:].tolist() == [math.fsum(x[:-2]), np.inf, np.inf]


def batch_norm(x):
    running = [paddle.zeros([4], x.dtype), paddle.ones([4], x.dtype)]
    return F.batch_norm(x, *running, training=True)


def standardized(x, axes):
    centred = x - x.mean(axes, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(axes, keepdims=True) + 1e-5)


NORMS = {
    "layer": (lambda x: F.layer_norm(x, [7, 9]), lambda x: standardized(x, (2, 3))),
    "batch": (batch_norm, lambda x: standardized(x, (0, 2, 3))),
    "instance": (F.instance_norm, lambda x: standardized(x, (2, 3))),
    "group": (
        lambda x: F.group_norm(x, 2),
        lambda x: standardized(x.reshape(3, 2, -1), 2).reshape(x.shape),
    ),
    "std": (lambda x: x.std([0, 3]), lambda x: x.std((0, 3), ddof=1)),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", NORMS)
def test_a_constant_normalises_to_zero(name, dtype):
    for value in (0.1, -12345.678, 1e20, np.finfo(dtype).max):
        for found in each_way(NORMS[name][0], np.full((3, 4, 7, 9), value, dtype)):
            assert not found.any(), value


LENGTHS = {
    **{
        f"norm {p}": (
            lambda x, p=p: paddle.linalg.norm(x, p, 1),
            lambda x, p=p: (abs(x) ** p).sum(1) ** (1 / np.longdouble(p)),
        )
        for p in (2, 3, 0.5, -2)
    },
    "normalize": (
        lambda x: F.normalize(x, epsilon=0),
        lambda x: x / np.sqrt((x * x).sum(1, keepdims=True)),
    ),
    "cosine": (lambda x: F.cosine_similarity(x, x * 0.5, eps=0), lambda x: np.ones_like(x.sum(1))),
}


@pytest.mark.parametrize(
    ("dtype", "size"), [("float32", 1e12), ("float32", 1e36), ("float64", 1e300)]
)
@pytest.mark.parametrize("name", NORMS | LENGTHS)
def test_no_square_overflows(name, dtype, size):
    build, compute = (NORMS | LENGTHS)[name]
    x = noise(3, 4, 7, 9, dtype=dtype) * size
    expected = compute(x.astype(np.longdouble)).astype(dtype)
    for found in each_way(build, x):
        assert_close([found], [expected])


@pytest.mark.parametrize("name", [name for name in LENGTHS if name != "cosine"])
def test_no_square_underflows(name):
    build, compute = LENGTHS[name]
    x = noise(3, 4) * np.float32(1e-30)
    for found in each_way(build, x):
        np.testing.assert_allclose(found, compute(x.astype("float64")), 1e-5)


@pytest.mark.parametrize("name", ["layer", "batch", "group"])
def test_the_gradient_of_a_norm_of_large_numbers(name):
    x, dy = noise(3, 4, 7, 9) * 1024, noise(3, 4, 7, 9, seed=1)
    function = Function(NORMS[name][0], [x], gradient=True)
    expected = function(x, weights=[dy])[1] * 1024
    assert_close([function(x * 2**70, weights=[dy])[1] * 2**80], [expected])


def test_clipping_scales_gradients_whose_squares_overflow(run):
    w = parameter([0, 0])
    clip = nn.ClipGradByGlobalNorm(5)
    paddle.optimizer.SGD(1, grad_clip=clip).minimize((w * static.data("x", [2])).sum())
    run.startup()
    run(x=[3e30, 4e30])
    assert_close([w.get_value()], [[-3, -4]])


def test_the_gradient_of_a_deviation_of_zero(run):
    x = variable("x", [2, 3])
    (found,) = run(static.gradients(x.std(1), x), x=[[2, 2, 2], [1, 2, 3]])
    assert_close([found], [[[0, 0, 0], [-0.5, 0, 0.5]]])


def test_an_infinite_pixel_gives_what_the_plain_convolution_does():
    x, w = noise(2, 32, 18, 17), noise(70, 32, 3, 3)
    x[0, 5, 4, 4], x[0, 9, 5, 5], x[1, 0, 0, 16], x[1, 3, 9, 9] = np.inf, -np.inf, np.inf, np.nan
    with np.errstate(invalid="ignore"):
        expected = images.conv(x, w, padding=(1, 1, 1, 1))
    for found in each_way(lambda x, w: F.conv2d(x, w, padding=1), x, w):
        np.testing.assert_allclose(found, expected, atol=1e-3)


# Subnormal numbers.


@pytest.mark.parametrize("isa", [*TUNED, "reference"])
def test_elementwise_results_keep_subnormals(run, isa):
    x, w = static.data("x", [-1, 40]), static.data("w", [40, 40])
    rnn = static.nn.StaticRNN()
    with rnn.step():
        h = rnn.memory(paddle.full([], 1e-30))
        rnn.update_memory(h, h * rnn.step_input(paddle.full([10], 0.125)))
    fetches = [
        x * 1e-20 + x * 1e-20,
        (x @ w) * 1e-20,
        (x @ w * 0 + 1e-38).log(),
        (x * 1e-20).sum(1),
        rnn.final(h),
    ]
    small = np.full((3000, 40), 1e-20, "float32")
    with cpu_isa(isa):
        found = run(fetches, x=small, w=np.eye(40, dtype="float32"))
    for value, expected in zip(
        found, [2e-40, 1e-40, math.log(1e-38), 4e-39, 1e-30 / 8**10], strict=True
    ):
        np.testing.assert_allclose(value, expected, 1e-4)


@pytest.mark.parametrize(
    "shapes",
    [
        ((5, 7), (7, 9)),
        ((300, 200), (200, 300)),
        ((5, 1), (1, 9)),
        ((5, 7), (7, 1)),
        ((4, 1, 7), (4, 7, 3)),
    ],
    ids=str,
)
def test_products_flush_in_the_same_way_fused_and_unfused(shapes):
    for left, right in [(1e-20, 1e-20), (1e-40, 1e20), (1e-40, 1)]:
        a, b = np.full(shapes[0], left, "float32"), np.full(shapes[1], right, "float32")
        for found in each_way(lambda a, b: a @ b + 1e-39, a, b):
            assert (found == np.float32(1e-39)).all()


def has_subnormals(x):
    return ((x != 0) & (np.abs(x) < TINY)).any()


def test_the_states_of_an_optimizer_hold_no_subnormals():
    w = parameter(np.ones(50))
    paddle.optimizer.Adam(beta1=0.6).minimize((w * static.data("x", [50])).sum())
    results = []
    for run in (Runner(fused=True), Runner(fused=False)):
        run.startup()
        for step in range(30):
            run(x=np.geomspace(1e-37, 1e-15, 50, dtype="float32") * (step == 0))
            assert not any(map(has_subnormals, state().values()))
        results.append(state())
    assert_same_bytes(*results)


@pytest.mark.parametrize("shape", [(), (3, 20)], ids=str)
def test_a_gradient_that_vanishes_in_a_loop_becomes_zero(run, shape):
    """Rounding would otherwise hold it at the least subnormal, where each step is slow."""
    first = variable("first", shape)
    rnn = static.nn.StaticRNN(steps=600)
    with rnn.step():
        h = rnn.memory(first)
        rnn.update_memory(h, h * 0.75 + 1)
    assert not run(static.gradients(rnn.final(h), first), first=np.ones(shape, "float32"))[0].any()
