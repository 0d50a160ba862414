"""The tuned elementary functions, in units of the last place, against a wider type."""

import numpy as np
import pytest

import oarlock as paddle
from operators.harness import FLOATS, TUNED, run

BOUND = 4
COUNT = 20_000


def exact_erf(x):
    """By a series whose terms all have one sign. From 6.5 on, erf is 1 to 19 digits."""
    near = np.abs(x) < 6.5
    term = total = a = x[near]
    for n in range(1, 130):
        term = term * (2 * a * a) / (2 * n + 1)
        total = total + term
    result = np.sign(x)
    result[near] = total * np.exp(-a * a) / np.sqrt(np.arctan(x.dtype.type(1)))
    return result


EXACT = {
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": exact_erf,
    "atan": np.arctan,
}
# These add up the errors of the primitives that they are written with.
DERIVED_BOUND = 6
DERIVED = {
    **{
        name: getattr(np, name)
        for name in ("expm1", "log1p", "log2", "log10", "tan", "sinh", "cosh")
    },
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "sinh", "cosh", "tanh")},
}

pytestmark = pytest.mark.skipif(
    np.finfo(np.longdouble).nmant <= 52, reason="there is no type wider than float64"
)


def arguments(dtype):
    rng = np.random.default_rng(0)
    info = np.finfo(dtype)
    anywhere = 2.0 ** rng.uniform(info.minexp, info.maxexp - 1e-3, COUNT)
    ranges = [rng.uniform(0, high, COUNT) for high in (2, 20, 110, 760, 50_000)]
    near_one = 1 + rng.choice([-1, 1], COUNT) * 2.0 ** rng.uniform(-info.nmant, 0, COUNT)
    # Where a result is near 0, overflows or underflows, and where a kernel changes its method.
    points = np.array(
        [*np.arange(1, 30_000) * (np.pi / 2), *np.log([info.max, 1 / info.tiny]), 1, 22], dtype
    )
    neighbours = [np.nextafter(points, 0), points, np.nextafter(points, np.inf)]
    subnormal = info.tiny * 2.0 ** rng.uniform(-info.nmant, 0, 100)
    sizes = np.concatenate(
        [anywhere, *ranges, near_one, *neighbours, subnormal, [info.tiny, info.max]]
    )
    return np.concatenate([sizes, -sizes]).astype(dtype)


def assert_accurate(actual, exact, bound, *inputs):
    info = np.finfo(actual.dtype)
    with np.errstate(all="ignore"):
        rounded = exact.astype(actual.dtype)
        place = np.ldexp(np.longdouble(1), np.frexp(exact)[1] - 1 - info.nmant)
        errors = np.abs(actual - exact) / np.maximum(place, info.smallest_subnormal)
    errors[(actual == rounded) | (np.isnan(actual) & np.isnan(exact))] = 0
    worst = np.argmax(errors)
    assert errors[worst] <= bound, ([x[worst] for x in inputs], actual[worst], exact[worst])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", EXACT)
def test_elementary_function(name, dtype):
    x = arguments(dtype)
    with np.errstate(all="ignore"):
        exact = EXACT[name](x.astype("float64" if dtype == "float32" else np.longdouble))
    results = {isa: run(getattr(paddle, name), x, isa=isa) for isa in TUNED}
    for result in results.values():
        assert_accurate(result, exact, 0.5 if name == "sqrt" else BOUND, x)
    if "avx512" in results:
        np.testing.assert_array_equal(results["avx512"], results["avx2"])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", DERIVED)
def test_derived_function(name, dtype):
    x = arguments(dtype)[::5].copy()
    with np.errstate(all="ignore"):
        exact = DERIVED[name](x.astype("float64" if dtype == "float32" else np.longdouble))
    assert_accurate(run(getattr(paddle, name), x), exact, DERIVED_BOUND, x)


@pytest.mark.parametrize("dtype", FLOATS)
def test_whole_results_are_exact(dtype):
    for function, base in [(paddle.log2, 2), (paddle.log10, 10)]:
        most = int(-np.log(np.finfo(dtype).tiny) / np.log(base))
        powers = np.arange(-most, most + 1)
        x = (np.longdouble(base) ** powers).astype(dtype)
        for isa in TUNED:
            np.testing.assert_array_equal(run(function, x, isa=isa), powers)
    assert run(paddle.erf, np.array([-7, 7], dtype)).tolist() == [-1, 1]
    halves = np.concatenate([np.arange(-9, 9) / 2, 1 / np.finfo(dtype).eps + np.arange(-4, 4) / 2])
    x = np.concatenate([np.nextafter(halves.astype(dtype), to) for to in (halves.astype(dtype), 0)])
    for name in ("floor", "ceil", "trunc", "round"):
        for isa in TUNED:
            found = run(getattr(paddle, name), x, isa=isa)
            assert found.tobytes() == getattr(np, name)(x).tobytes(), (name, isa)


@pytest.mark.parametrize("dtype", FLOATS)
def test_pow(dtype):
    rng = np.random.default_rng(0)
    span = np.log(np.finfo(dtype).max)
    logs = rng.uniform(-span, span, COUNT) * 10.0 ** rng.integers(-7, 1, COUNT)
    x = np.concatenate([np.exp(logs), rng.uniform(-9, 0, COUNT)]).astype(dtype)
    y = np.concatenate([rng.uniform(-1.1, 1.1, COUNT) * span / logs, rng.integers(-40, 40, COUNT)])
    x, y = np.where(np.abs(x) < np.finfo(dtype).tiny, 1, x), y.astype(dtype)
    exact = x.astype(np.longdouble) ** y.astype(np.longdouble)
    for isa in TUNED:
        assert_accurate(run(paddle.pow, x, y, isa=isa), exact, BOUND, x, y)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["sin", "tanh", "sqrt", "neg", "abs", "floor", "log1p", "expm1"])
def test_the_sign_of_zero(name, dtype):
    zeros = np.array([0.0, -0.0] * 20, dtype)
    expected = np.signbit(getattr(np, "negative" if name == "neg" else name)(zeros))
    for isa in (*TUNED, "reference"):
        np.testing.assert_array_equal(
            np.signbit(run(getattr(paddle, name), zeros, isa=isa)), expected
        )


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", EXACT)
def test_a_result_does_not_depend_on_its_position(name, dtype):
    x = np.random.default_rng(0).uniform(0, 9, 70).astype(dtype)
    x[40] = 1e6
    whole = run(getattr(paddle, name), x)
    for size in range(1, 70):
        np.testing.assert_array_equal(run(getattr(paddle, name), x[-size:]), whole[-size:])
