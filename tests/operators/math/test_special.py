"""lgamma, digamma, erfinv, log1p and expm1: errors in ULP, edges and gradients."""

import numpy as np
import pytest
from numpy import inf, nan

import oarlock as paddle
from operators import special
from operators.harness import FLOATS, TUNED, Function, run

BOUND = 4
COUNT = 1000

pytestmark = pytest.mark.skipif(
    np.finfo(np.longdouble).nmant <= 52, reason="there is no type wider than float64"
)

# Computed with mpmath at 30 digits, where the series of the references cancel.
NEAR_ZEROS = {
    "lgamma": {
        1 - 2**-53: "6.40838121348000724263e-17",
        1 + 2**-30: "-5.37573978431104445689e-10",
        0.99: "0.00585480676470978145319",
        2 - 2**-52: "-9.38769806554311676087e-17",
        2 + 2**-20: "4.03198855044301554816e-7",
        2.01: "0.00426002290709834583381",
    },
    "digamma": {
        1.4: "-0.0613845445851162368006",
        1.4616: "-0.0000311062512303416496576",
        1.4616321449683622: "-9.2412655217294274792e-17",
        1.4616321449683625: "1.22453746220040690479e-16",
        1.47: "0.00806648901136486844233",
    },
}
TRIGAMMA = {
    0.25: 17.19732915450711,
    1: 1.6449340668482264,
    7.5: 0.1426158966967038,
    1e6: 1.0000005000001667e-06,
    -0.25: 18.541879647671607,
    -3.75: 19.504980060599575,
}
EDGES = {
    "lgamma": ([0.0, -0.0, 1, 2, -1, -2, -1e30, inf, -inf], [inf, inf, 0, 0, *[inf] * 5]),
    "digamma": ([0.0, -0.0, -1, -2, -1e30, inf, -inf], [-inf, inf, nan, nan, nan, inf, nan]),
    "erfinv": ([0.0, -0.0, 1, -1, 1.001, -2, inf, -inf], [0.0, -0.0, inf, -inf, *[nan] * 4]),
    "log1p": ([0.0, -0.0, -1, -2, inf, -inf], [0.0, -0.0, -inf, nan, inf, nan]),
    "expm1": ([0.0, -0.0, 1e3, -1e3, inf, -inf], [0.0, -0.0, inf, -1, inf, -1]),
}


def assert_accurate(name, x, exact, least_size=0):
    """The ULP is that of the exact result, or of `least_size` if that is larger."""
    info = np.finfo(x.dtype)
    exponent = np.frexp(np.maximum(np.abs(exact), least_size))[1]
    place = np.maximum(np.ldexp(special.ONE, exponent - 1 - info.nmant), info.smallest_subnormal)
    for isa in TUNED:
        errors = np.abs(run(getattr(paddle, name), x, isa=isa) - exact) / place
        assert errors.max() <= BOUND, (isa, x[errors.argmax()])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["lgamma", "digamma"])
def test_positive_arguments(name, dtype):
    rng = np.random.default_rng(0)
    span = np.finfo(dtype).maxexp - 12
    ranges = [rng.uniform(0, high, COUNT) for high in (1, 3, 12)]
    x = np.concatenate([*ranges, 2 ** rng.uniform(-span, span, COUNT), [0.5, 4, 8]]).astype(dtype)
    exact = getattr(special, name)(x.astype(np.longdouble))
    is_precise = np.abs(exact) > 0.1  # Nearer to a zero, the reference cancels.
    assert_accurate(name, x[is_precise], exact[is_precise])


@pytest.mark.parametrize("name", NEAR_ZEROS)
def test_near_the_zeros(name):
    points = NEAR_ZEROS[name]
    assert_accurate(name, np.array([*points]), np.array([*points.values()], np.longdouble))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["lgamma", "digamma"])
def test_negative_arguments(name, dtype):
    rng = np.random.default_rng(0)
    offsets = rng.choice([-1, 1], COUNT) * 2 ** rng.uniform(-45, -1, COUNT)
    sizes = [rng.uniform(0, 9, COUNT), 2 ** rng.uniform(-60, 40, COUNT)]
    x = -np.concatenate([*sizes, rng.integers(1, 25, COUNT) + offsets]).astype(dtype)
    x = x[x != np.round(x)]
    exact, wide = getattr(special, name), x.astype(np.longdouble)
    assert_accurate(name, x, exact(wide), np.maximum(exact(1 - wide), 2))


@pytest.mark.parametrize("dtype", FLOATS)
def test_erfinv(dtype):
    rng = np.random.default_rng(0)
    info = np.finfo(dtype)
    near_zero = 2 ** rng.uniform(info.minexp - info.nmant, -1, COUNT)
    near_one = 1 - 2 ** rng.uniform(info.negep, -1, COUNT)
    x = np.concatenate([rng.uniform(-1, 1, COUNT), near_zero, near_one, [info.epsneg - 1]])
    x = x.astype(dtype)
    assert_accurate("erfinv", x, special.erfinv(x.astype(np.longdouble)))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["log1p", "expm1"])
def test_log1p_and_expm1(name, dtype):
    rng = np.random.default_rng(0)
    sizes = 2 ** rng.uniform(-60, 0, COUNT)
    x = np.concatenate([sizes, -sizes, rng.uniform(-1, 2, 20 * COUNT), [-0.01562922669525533]])
    x = x.astype(dtype)
    assert_accurate(name, x, getattr(np, name)(x.astype(np.longdouble)))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", EDGES)
def test_edges(name, dtype):
    x, expected = (np.array([*values, nan], dtype) for values in EDGES[name])
    for isa in (*TUNED, "reference"):
        found = run(lambda x: getattr(x, name)(), x, isa=isa)
        np.testing.assert_array_equal(found, expected)
        np.testing.assert_array_equal(*(np.signbit(y[expected == 0]) for y in (found, expected)))


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_gradient_of_digamma(dtype):
    x = np.array([*TRIGAMMA], dtype)
    _, gradient = Function(paddle.digamma, [x], gradient=True)(x, weights=[np.ones_like(x)])
    np.testing.assert_allclose(gradient, [*TRIGAMMA.values()], BOUND * np.finfo(dtype).eps)
