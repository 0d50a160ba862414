"""A predictor multiplies by weights of 4, 8 and 16 bits, and looks them up, as they are stored."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import inference, profiler, static
from operators.cases.quantized import round_in_blocks
from operators.harness import TUNED, cpu_isa, op
from support import assert_close, assert_same_bytes, noise

RNG = np.random.default_rng(0)


def halves(dtype):
    def make(columns, depth):
        numbers = (RNG.integers(-127, 128, (columns, depth)) / 64).astype("float32")
        return paddle.assign(numbers).astype(dtype).astype("float32"), numbers

    return make


def blocks(bits, block, zeros):
    def make(columns, depth):
        shape = (columns, -(-depth // block))
        codes = RNG.integers(0, 2**bits, (*shape, block), "uint8")
        scales = RNG.uniform(0.01, 0.02, shape).astype("float32")
        zero = np.asarray(RNG.uniform(0, 2**bits, shape if zeros else ()), zeros or "uint8")
        packed = codes[..., ::2] + 16 * codes[..., 1::2] if bits == 4 else codes
        parts = map(paddle.assign, [packed, scales, zero])
        numbers = (codes.astype("float32") - zero[..., None]) * scales[..., None]
        matrix = op("dequantize_blocks", bits=bits, depth=depth)(*parts)
        return matrix, numbers.reshape(columns, -1)[:, :depth]

    return make


FORMS = {
    "float16": halves("float16"),
    "bfloat16": halves("bfloat16"),
    "int4": blocks(4, 32, None),
    "int4 with zeros": blocks(4, 24, "uint8"),
    "int8": blocks(8, 128, "float32"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("columns", "depth"), [(333, 611), (150, 96)])
def test_products_and_lookups(form, columns, depth, tmp_path):
    x, ids = static.data("x", [-1, depth]), static.data("ids", [-1, 2], "int64")
    matrix, numbers = FORMS[form](columns, depth)
    outputs = [paddle.matmul(x, matrix.T), F.relu(paddle.matmul(x, matrix, transpose_y=True))]
    static.save_inference_model(tmp_path / "m", [x, ids], [*outputs, F.embedding(ids, matrix)])

    rows, indices = noise(300, depth), RNG.integers(columns, size=(3, 2))
    product = rows.astype("float64") @ numbers.T
    first = None
    for isa, threads in zip(
        [name for name in TUNED if name != "portable"] or TUNED, [2, 3], strict=False
    ):
        config = inference.Config(tmp_path)
        config.set_cpu_math_library_num_threads(threads)
        with cpu_isa(isa):
            predictor = inference.create_predictor(config)
            results = predictor.run([rows, indices])
            assert_close(results, [product, product.clip(0), numbers[indices]])
            assert_same_bytes(results, first := first or results)
            for count in range(6):  # A row has the same bytes alone and among others.
                few = predictor.run([rows[:count], indices])
                assert_same_bytes(few[:2], [y[:count] for y in results[:2]])


@pytest.mark.parametrize(
    ("bits", "block", "zeros"),
    [(4, 32, None), (4, 16, "uint8"), (4, 128, "float32"), (8, 64, None)],
)
def test_rounded_rows_are_multiplied_in_integers(bits, block, zeros, tmp_path):
    x = static.data("x", [-1, 300])
    matrix, numbers = blocks(bits, block, zeros)(333, 300)
    y = paddle.matmul(op("round_in_blocks", block=block)(x), matrix.T)
    static.save_inference_model(tmp_path / "m", [x], [y])

    rows = noise(101, 300)
    rows[1], rows[2] = 0, -1  # The largest sums come from equal numbers.
    product = round_in_blocks(rows, block).astype("float64") @ numbers.T
    results = {}
    for isa, threads in zip(TUNED, [2, 3, 1], strict=False):
        config = inference.Config(tmp_path)
        config.set_cpu_math_library_num_threads(threads)
        with cpu_isa(isa), profiler.Profiler() as profile:
            predictor = inference.create_predictor(config)
            (results[isa],) = predictor.run([rows])
            assert_close([results[isa]], [product])
            assert_same_bytes(predictor.run([rows[4:5]])[0], results[isa][4:5])
            assert np.isnan(predictor.run([np.where(rows[:1] > 2, np.nan, rows[:1])])).all()
        assert "round_in_blocks" not in str(profile)
    if "avx512" in results:
        np.testing.assert_array_equal(results["avx512"], results["avx2"])
