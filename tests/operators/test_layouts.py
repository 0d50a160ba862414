"""Transpositions, strided copies and integer work, at sizes that reach their tuned kernels."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import static
from support import Runner, assert_close, assert_same_bytes, noise, variable, walk

TYPES = ["float32", "float64", "int32", "int64", "uint8", "bool"]


def assert_exact(fetches, expected, **feed):
    for runner in (Runner(threads=1), Runner(threads=3), Runner(fused=False)):
        assert_same_bytes(runner(fetches, **feed), expected, runner)


@pytest.mark.parametrize("seed", range(36))
def test_random_views_of_large_tensors(seed):
    rng = np.random.default_rng(seed)
    rank = int(rng.integers(2, 5))
    shape = rng.choice([1, 2, 3, 4, 5, 8, 17, 33], rank)
    shape[rng.integers(rank)] *= max(1, 60_000 // shape.prod())
    array = rng.integers(0, 2 if seed % 6 == 5 else 100, shape).astype(TYPES[seed % 6])
    x = static.data("x", array.shape, array.dtype)
    order = rng.permutation(rank).tolist()
    steps = tuple(slice(None, None, int(step)) for step in rng.choice([1, 1, -1, 2, 3, -2], rank))

    def views(x, package):
        moved = x.transpose(order)
        stacked = package.stack([moved, moved], int(order[0]))
        return [
            moved,
            moved[steps],
            x[steps].transpose(order),
            stacked,
            moved.astype("float64") + 1,
        ]

    assert_exact(views(x, paddle), views(array, np), x=array)


@pytest.mark.parametrize("step", [-9, -3, -2, -1, 2, 3, 8, 9])
@pytest.mark.parametrize("axis", [0, 1])
def test_the_gradient_of_a_strided_slice(step, axis):
    x, array = variable("x", [23, 20]), noise(23, 20)
    fetches, expected = [], []
    for start, stop in [(None, None), (1, -1), (-2, 1), (4, 5), (5, 4), (7, 7), (19, None)]:
        index = (slice(None),) * axis + (slice(start, stop, step),)
        fetches += static.gradients(x[index] * x[index], x)
        expected.append(np.zeros_like(array))
        expected[-1][index] = 2 * array[index]
    assert_exact(fetches, expected, x=array)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("shape", [(300, 301), (20_000, 3), (2, 50_000)], ids=str)
def test_integer_reductions_and_division(dtype, shape):
    rng = np.random.default_rng(0)
    array = rng.integers(-(2**30), 2**30, shape).astype(dtype)
    divisors = rng.choice([-1000, -7, -1, 1, 2, 9], shape).astype(dtype)
    x, d = static.data("x", shape, dtype), static.data("d", shape, dtype)

    def results(x, d):
        reduced = [f(axis) for axis in (0, 1) for f in (x.sum, (-abs(x)).max, abs(x).min)]
        return [*reduced, x // d, x % d, x.astype("bool"), x.astype("uint8")]

    assert_exact(results(x, d), results(array, divisors), x=array, d=divisors)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_floored_quotient_next_to_a_whole_number(dtype):
    rng = np.random.default_rng(0)
    b = (rng.standard_normal(6000) * 10.0 ** rng.integers(-3, 3, 6000)).astype(dtype)
    whole = rng.integers(-1000, 1000, 6000).astype(dtype) * b
    a = np.nextafter(whole, whole * rng.integers(0, 3, 6000).astype(dtype))
    x, y = static.data("a", a.shape, dtype), static.data("b", b.shape, dtype)
    np.testing.assert_array_equal(Runner()([x // y], a=a, b=b)[0], a // b)


@pytest.mark.parametrize("after_convolution", [False, True])
def test_a_norm_or_a_softmax_over_channels_adds_no_transposition(after_convolution):
    feed = {"x": noise(4, 16, 20, 20), "w": noise(16, 16, 3, 3), "g": noise(16)}
    x, w, g = (variable(name, value.shape) for name, value in feed.items())

    def between(layer):
        y = F.conv2d(layer(F.conv2d(x, w)), w) if after_convolution else layer(x)
        return [y, *static.gradients(y * y, x)]

    def copies(fetches):
        return sum(i.kernel == "copy" for i in walk(Runner().explain(fetches, **feed).instructions))

    for layer in (
        lambda h: F.group_norm(h, 4, weight=g, bias=g),
        lambda h: F.instance_norm(h, weight=g, bias=g),
        lambda h: F.batch_norm(h, g, g * g, g, g),
        lambda h: F.softmax(h, 1),
    ):
        fetches = between(layer)
        assert copies(fetches) <= copies(between(paddle.tanh))
        assert_close(Runner()(fetches, **feed), Runner(fused=False)(fetches, **feed), 1e-4)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: paddle.flip(x, [1]),
        lambda x: paddle.roll(x, 3, 1),
        lambda x: F.pad(x, [0, 0, 2, 1]),
        lambda x: F.pad(x[:, None], [2, 1], "reflect", data_format="NCL"),
        lambda x: static.setitem(x, (slice(None), slice(1, -1)), x[:, 2:]),
    ],
    ids=["flip", "roll", "pad", "reflect", "update"],
)
def test_a_rearrangement_of_each_row_fuses_with_the_work_around_it(view):
    x, array = variable("x", [256, 100]), noise(256, 100)
    y = paddle.tanh(view(paddle.exp(x)))
    fetches = [y, *static.gradients(y * y, x)]
    large = [i for i in Runner().explain(fetches, x=array).instructions if "fused" in i.kernel]
    assert len(large) == 1, str(Runner().explain(fetches, x=array))
    assert_close(Runner()(fetches, x=array), Runner(fused=False)(fetches, x=array))


@pytest.mark.parametrize(
    ("mode", "in_numpy"), [("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")]
)
def test_long_axes_are_padded_in_parts(mode, in_numpy):
    x, amounts = noise(2, 1, 50, 67), [(0, 0), (0, 0), (1, 2), (3, 0)]
    sources = np.pad(np.arange(x.size).reshape(x.shape), amounts, in_numpy)
    dy = noise(*sources.shape)
    image = variable("x", x.shape)
    padded = F.pad(image, [3, 0, 1, 2], mode)
    gradients = static.gradients(padded, image, paddle.to_tensor(dy))
    y, dx = Runner()([padded, *gradients], x=x)
    np.testing.assert_array_equal(y, x.ravel()[sources])
    np.testing.assert_allclose(dx.ravel(), np.bincount(sources.ravel(), dy.ravel()), atol=1e-5)
