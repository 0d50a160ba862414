"""Products of bytes are exact on every instruction set and thread count, with any epilogue."""

import numpy as np
import pytest

import oarlock as paddle
from operators.cases.integer_products import codes, integer_conv, integer_matmul
from operators.harness import TUNED, Function, cpu_isa, op
from support import assert_same_bytes, executor


def assert_everywhere(build, arrays, expected):
    function = Function(build, arrays)
    feed = {f"x{i}": x for i, x in enumerate(arrays)}
    for isa, threads in [*zip(TUNED, [3, 2, 1], strict=False), ("auto", 1)]:
        with cpu_isa(isa):
            found = executor(threads).run(function.program, feed, function.outputs)
        assert_same_bytes(found, expected, f"on {isa} with {threads} threads")


@pytest.mark.parametrize("seed", range(70))
def test_drawn_convolutions(seed):
    rng = np.random.default_rng(seed)
    groups, channels, filters = [
        (1, rng.integers(1, 90), rng.integers(1, 300)),
        (rng.integers(2, 300), 1, 1),
        rng.integers(1, 20 if seed % 2 else 7, 3),
    ][seed % 3]
    kernel = rng.integers(1, 5, 2) if seed < 40 else [rng.integers(1, 6), rng.choice([1, 3, 5])]
    attrs = {
        "strides": rng.integers(1, 3, 2).tolist(),
        "dilations": rng.integers(1, 3 if seed < 40 else 2, 2).tolist(),
        "padding": rng.integers(0, 4, 4).tolist(),
        "groups": int(groups),
    }
    pixels, weights = rng.choice(["uint8", "int8"], 2)
    arrays = [
        codes(pixels, rng.integers(1, 3), *rng.integers(7, 15, 2), groups * channels, rng=rng),
        codes(weights, groups * filters, channels, *kernel, rng=rng),
        codes(pixels, rng=rng),
        codes(weights, groups * filters, rng=rng),
    ]
    assert_everywhere(op("integer_conv", **attrs), arrays, [integer_conv(*arrays, **attrs)])


@pytest.mark.parametrize("sizes", [(1, 515, 700), (5, 3000, 130), (131, 2500, 113), (77, 9, 1)])
@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_an_epilogue_that_requantises(sizes, dtype):
    rows, depth, columns = sizes
    a, b, a_zero = codes(dtype, rows, depth), codes("int8", depth, columns), codes(dtype)
    residual = codes(dtype, rows, columns)

    def finish(sums, residual):
        y = (sums.astype("float32") * 2**-11 + residual.astype("float32")).astype(dtype)
        return [y, y.astype("float32") + 1]  # The cast wraps around.

    def build(a, b, a_zero, residual):
        return finish(op("integer_matmul")(a, b, a_zero, paddle.zeros([], "int8")), residual)

    sums = integer_matmul(a, b, a_zero, 0).astype("float32")
    y = (sums * 2**-11 + residual).astype("int32").astype(dtype)
    assert_everywhere(build, [a, b, a_zero, residual], [y, y.astype("float32") + 1])


@pytest.mark.parametrize("spread", [2, 6, 15, 30])
@pytest.mark.parametrize("zero", [128, 100])
def test_small_weights_whose_sums_just_fit_in_16_bits(spread, zero):
    rng = np.random.default_rng(spread)
    b = (zero + rng.laplace(0, spread, (999, 70))).clip(0, 255).astype("uint8")
    a = np.concatenate([255 * (b > zero).T, 255 * (b < zero).T]).astype("uint8")
    arrays = [a, b, np.array(3, "uint8"), np.array(zero, "uint8")]
    assert_everywhere(op("integer_matmul"), arrays, [integer_matmul(*arrays)])


@pytest.mark.parametrize("weight", [-128, 127])
def test_the_largest_products_do_not_saturate(weight):
    a, b = np.full((7, 1024), 255, "uint8"), np.full((1024, 70), weight, "int8")
    zeros = [np.array(0, "uint8"), np.array(0, "int8")]
    expected = np.full((7, 70), 1024 * 255 * weight, "int32")
    assert_everywhere(op("integer_matmul"), [a, b, *zeros], [expected])


@pytest.mark.parametrize(
    ("arrays", "error", "message"),
    [
        ([("int32", 2, 3), ("int8", 3, 4), ("int32",), ("int8",)], TypeError, "int8 or uint8"),
        ([("uint8", 2, 3), ("int8", 3, 4), ("int8",), ("int8",)], TypeError, "zero point must"),
        ([("int8", 2, 3), ("int8", 4, 4), ("int8",), ("int8",)], ValueError, "inner sizes"),
        ([("int8", 2, 3), ("int8", 3, 4), ("int8", 3), ("int8",)], ValueError, "for each row"),
        ([("int8", 2, 3), ("int8", 3, 4), ("int8",), ("int8", 3)], ValueError, "each column"),
    ],
)
def test_operands_that_do_not_fit_are_refused(arrays, error, message):
    with pytest.raises(error, match=message):
        Function(op("integer_matmul"), [codes(*each) for each in arrays])
