"""The powers, remainders and angles of the vector code, against NumPy in extended precision."""

import itertools

import numpy as np
import pytest

import oarlock as paddle
from oarlock import static
from support import Runner

pytestmark = pytest.mark.parametrize("dtype", ["float32", "float64"])

EDGES = [0.0, 1.0, 0.5, 2.0, 3.0, 2.5, 1e-40, 5e-324, 1e30, 2.0**60, np.inf, np.nan]


@pytest.fixture(params=["auto", "portable"], autouse=True)
def isa(request):
    paddle.set_flags({"FLAGS_cpu_isa": request.param})


def compute(function, *arrays):
    feed = {f"x{i}": array for i, array in enumerate(arrays)}
    with static.program_guard(static.Program()):
        y = function(*(static.data(name, [-1], x.dtype.name) for name, x in feed.items()))
        return Runner()([y], **feed)[0]


def assert_within(ulps, function, reference, *arrays):
    found = compute(function, *arrays)
    with np.errstate(all="ignore"):
        exact = reference(*(array.astype(np.longdouble) for array in arrays))
        rounded = exact.astype(found.dtype)
        errors = np.abs(found - exact) / np.spacing(np.abs(rounded))
    usual = np.isfinite(rounded) & (exact != 0)
    assert errors[usual].max() <= ulps
    np.testing.assert_array_equal(found[~usual], rounded[~usual])
    assert (np.signbit(found) == np.signbit(rounded))[~np.isnan(rounded)].all()


def edge_pairs(dtype):
    edges = [*EDGES, *(-edge for edge in EDGES)]
    return np.array(list(itertools.product(edges, edges)), dtype).T.copy()


def test_powers(dtype):
    rng, reach = np.random.default_rng(0), np.log(np.finfo(dtype).max)
    x = np.exp(rng.uniform(-1, 1, 60_000) * rng.choice([1e-4, 0.4, 3, reach], 60_000)).astype(dtype)
    y = (rng.uniform(-1.2, 1.1, x.size) * reach / np.log(x + (x == 1))).astype(dtype)
    assert_within(1, paddle.pow, np.power, x, y)
    assert_within(1, paddle.pow, np.power, *edge_pairs(dtype))
    x, y = np.array(list(itertools.product(range(-15, 16), range(7))), dtype).T.copy()
    assert_within(0, paddle.pow, np.power, x, y)
    for exponent in (4, 5, -2, 7, 0.3):
        x = rng.uniform(0, 9, 9999).astype(dtype)
        held = np.array(exponent, dtype)
        assert_within(4, lambda x, n=exponent: x**n, lambda x, n=held: x**n, x)


def test_remainders(dtype):
    rng = np.random.default_rng(0)
    x, y = (rng.standard_normal((2, 50_000)) * 10.0 ** rng.integers(-9, 9, (2, 50_000))).astype(
        dtype
    )
    multiples = (y * rng.integers(-99, 99, y.size)).astype(dtype)
    for a, b in ((x, y), (multiples, y), edge_pairs(dtype)):
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(compute(paddle.remainder, a, b), np.remainder(a, b))


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_angles_near_the_zeros(dtype, name):
    turns = np.unique(np.round(np.geomspace(1, 1e13, 100_000))).astype(np.longdouble)
    angles = (turns * np.arccos(np.longdouble(0))).astype(dtype)
    assert_within(4, getattr(paddle, name), getattr(np, name), angles)
