"""Products and reductions on shapes that cross the kernels' tiles, blocks and pieces."""

import itertools

import numpy as np
import pytest

import oarlock as paddle
from operators.cases.math import logsumexp
from operators.harness import FLOATS, TUNED, Function, assert_close, run

SMALL = [1, 2, 3, 5, 6, 7, 8, 13, 15, 16, 17, 31, 33, 47, 63, 64, 65, 97, 129]
LARGE = [
    (515, 67, 300),
    (7, 1031, 259),
    (1, 2050, 513),
    (1100, 1, 770),
    (3, 5, 9001),
    (520, 1030, 258),
]


def check_product(rng, m, n, k, batches=((), ())):
    """Small integers make every sum exact, so any wrong term shows."""
    dtype = rng.choice(FLOATS)
    a = rng.integers(-4, 5, (*batches[0], m, k)).astype(dtype)
    b = rng.integers(-4, 5, (*batches[1], k, n)).astype(dtype)
    expected = a @ b
    for flips in itertools.product([False, True], repeat=2):
        arrays = [x.swapaxes(-1, -2) if flip else x for x, flip in zip((a, b), flips, strict=True)]
        layout = rng.choice(["dense", "dense", "inset", "stepped"])
        product = Function(lambda x, y, f=flips: paddle.matmul(x, y, *f), arrays, layout=layout)
        for isa in TUNED:
            context = (a.shape, b.shape, flips, layout, isa)
            assert_close(product(*arrays, isa=isa)[0], expected, context, rtol=0, atol=0)


@pytest.mark.parametrize("seed", range(10))
def test_small_products(seed):
    rng = np.random.default_rng(seed)
    batches = [((), ()), ((), ()), ((3,), ()), ((), (2,)), ((2,), (2,)), ((2, 1), (3,))]
    for _ in range(15):
        check_product(rng, *rng.choice(SMALL, 3), batches[rng.integers(len(batches))])


@pytest.mark.parametrize("sizes", LARGE, ids=str)
def test_large_products(sizes):
    check_product(np.random.default_rng(sizes), *sizes)


@pytest.mark.parametrize("fusion", [True, False])
def test_a_product_with_what_follows_it(fusion):
    rng = np.random.default_rng(0)
    for m, n, k in [*rng.choice(SMALL, (30, 3)), *LARGE[:3]]:
        arrays = [rng.integers(-4, 5, s).astype("float32") for s in [(m, k), (k, n), (n,), (m, n)]]
        a, b, bias, c = arrays
        found = run(lambda a, b, bias, c: (a @ b + bias).maximum(0) * c, *arrays, fusion=fusion)
        assert_close(found, np.maximum(a @ b + bias, 0) * c, (m, n, k), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "shape",
    [
        (3, 4, 5, 6),
        (2, 1, 33, 1),
        (70_001,),
        (9001, 3),
        (3, 9001),
        (301, 259),
        (5, 700, 17),
        (2, 3, 4099),
    ],
    ids=str,
)
def test_reductions_over_every_subset_of_axes(shape, dtype):
    x = np.random.default_rng(0).integers(-99, 100, shape).astype(dtype)
    for count in range(1, x.ndim + 1):
        for axes in itertools.combinations(range(x.ndim), count):
            expected = [fold(x, axes) for fold in (np.sum, np.max, np.min, np.mean, logsumexp)]

            def build(x, axes=axes):
                return [x.sum(axes), x.max(axes), x.min(axes), x.mean(axes), x.logsumexp(axes)]

            for layout in ("dense", "transposed", "inset"):
                function = Function(build, [x], layout=layout)
                for isa, fusion in [("auto", True), ("auto", False), ("portable", True)]:
                    found = function(x, isa=isa, fusion=fusion)
                    for i, (got, wanted) in enumerate(zip(found, expected, strict=True)):
                        exact = {"rtol": 0, "atol": 0} if i < 3 else {}
                        assert_close(got, wanted, (axes, layout, isa, fusion, i), **exact)


@pytest.mark.parametrize(
    ("shape", "axis"), [((2_000_000,), 0), ((1_000_000, 2), 0), ((1_000_000, 2), None)], ids=str
)
def test_a_long_sum_keeps_its_precision(shape, axis):
    """Added one by one, a million tenths are 1% off."""
    x = np.full(shape, 0.1, "float32")
    expected = x.sum(axis, "float64").astype("float32")
    assert_close(run(lambda x: x.sum(axis), x), expected, rtol=1e-4, atol=0)
