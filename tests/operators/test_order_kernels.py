"""Sorting, searching, scans and scatters, at sizes that use every path of their tuned kernels.

Each result must have the same bytes on every instruction set and thread count.
"""

import numpy as np
import pytest

import oarlock as paddle
from gpu import KIND
from oarlock import static
from operators.cases.indexing import put
from operators.harness import ANY, FLOATS, NUMBERS, TUNED, Function, assert_close, cpu_isa, op
from support import assert_same_bytes

pytestmark = pytest.mark.skipif(bool(KIND), reason="these are the CPU's kernels")
EXECUTORS = [static.Executor(num_threads=threads) for threads in (1, 2, 5)]


def everywhere(build, *arrays, layout="dense"):
    function = Function(build, arrays, layout=layout)
    feed = {f"x{i}": x.T if layout == "transposed" else x for i, x in enumerate(arrays)}
    results = []
    for isa, executor in [*zip(TUNED, EXECUTORS, strict=False), *(("auto", e) for e in EXECUTORS)]:
        with cpu_isa(isa):
            results.append(executor.run(function.program, feed, function.outputs))
        assert_same_bytes(results[-1], results[0])
    return results[0]


def assert_exact(found, expected):
    for i, (got, wanted) in enumerate(zip(found, expected, strict=True)):
        assert_close(got, wanted, i, rtol=0, atol=0)


def awkward(rng, shape, dtype):
    """Ties, extremes, and neighbours that differ only in their last bits."""
    if dtype == "bool":
        return rng.random(shape) < 0.3
    if dtype in FLOATS:
        info = np.finfo(dtype)
        x = np.where(
            rng.random(shape) < 0.5,
            rng.normal(size=shape),
            1 + info.eps * rng.integers(0, 300, shape),
        ).astype(dtype)
        edges = [0, -0.0, info.smallest_subnormal, info.max, np.inf, -np.inf, np.nan, -np.nan]
    else:
        x = rng.integers(-300, 300, shape).astype(dtype)
        edges = [np.iinfo(dtype).min, np.iinfo(dtype).max]
    places = rng.integers(0, x.size, 3 * len(edges))
    x.flat[places] = np.array(edges * 3, dtype)
    return x


def descending_order(x):
    return (x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable"))[..., ::-1]


@pytest.mark.parametrize("dtype", ANY)
@pytest.mark.parametrize("shape", [(3000, 3), (900, 8), (700, 9), (41, 500), (2, 20_011)], ids=str)
def test_sorting_and_selection(shape, dtype):
    x = awkward(np.random.default_rng(shape), shape, dtype)
    up, down, size = np.argsort(x, kind="stable"), descending_order(x), shape[1]
    counts, ranks = (1, size // 40 + 2, size // 3), (0, size // 2, size - 1)

    def build(x):
        best = [x.topk(k)[1] for k in counts]
        return [x.argsort(), x.argsort(-1, True), *best, *(x.kthvalue(k + 1)[1] for k in ranks)]

    expected = [up, down, *(down[:, :k] for k in counts), *(up[:, k] for k in ranks)]
    assert_exact(everywhere(build, x), expected)


@pytest.mark.parametrize("size", [1000, 30_001])
def test_selection_from_rows_that_mislead_a_sample(size):
    ramp = np.arange(size, dtype="float64")
    for x in [ramp, -ramp, ramp * 0, abs(ramp - size / 2), *(ramp % p for p in (2, 31, 62))]:
        found = everywhere(lambda x: [x.argsort(), x.topk(7)[1], x.median()], x)
        assert_exact(found, [np.argsort(x, kind="stable"), descending_order(x)[:7], np.median(x)])


@pytest.mark.parametrize("dtype", NUMBERS)
def test_searching(dtype):
    rng = np.random.default_rng(0)
    rows, values = np.sort(awkward(rng, (3, 77), dtype)), awkward(rng, (3, 3001), dtype)
    for side in ("left", "right"):

        def build(rows, values, right=side == "right"):
            return [paddle.searchsorted(r, values, right=right) for r in (rows, rows[1])]

        each = np.stack([np.searchsorted(r, v, side) for r, v in zip(rows, values, strict=True)])
        assert_exact(everywhere(build, rows, values), [each, rows[1].searchsorted(values, side)])


# All run along axis 1.
LINES = [(5001, 7), (67, 700), (2, 40_003), (3, 21, 1100), (900, 11, 3), (2, 17_000, 3)]


@pytest.mark.parametrize("dtype", ANY)
@pytest.mark.parametrize("shape", LINES, ids=str)
def test_argmax(shape, dtype):
    x = awkward(np.random.default_rng(shape), shape, dtype)
    assert_exact(everywhere(lambda x: [x.argmax(1), x.argmin(1)], x), [x.argmax(1), x.argmin(1)])


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("shape", LINES, ids=str)
def test_scans_and_products(shape, dtype):
    rng = np.random.default_rng(shape)
    x = (1 + rng.normal(size=shape) / 300).astype(dtype) if dtype in FLOATS else None
    x = (2 * rng.integers(-9, 9, shape) + 1).astype(dtype) if x is None else x

    def build(x):
        outputs = [op("scan", axis=1)(x), x.cumprod(1), x.prod(1)]
        if dtype in FLOATS:
            outputs += [static.gradients([y.sum()], [x])[0] for y in outputs]
        return outputs

    wide = x.astype("float64") if dtype in FLOATS else x
    products = wide.cumprod(1, wide.dtype)
    expected = [wide.cumsum(1, wide.dtype), products, products[:, -1]]
    if dtype in FLOATS:
        later = [y[:, ::-1].cumsum(1)[:, ::-1] for y in (np.ones(shape), products)]
        expected += [later[0], later[1] / wide, products[:, -1:] / wide]
    for got, wanted in zip(everywhere(build, x), expected, strict=True):
        assert_close(got, wanted.astype(dtype), rtol=1e-6 if dtype == "float32" else 1e-12)


@pytest.mark.parametrize("shape", [(70_001,), (301, 259), (50, 40, 3, 7), (40_000, 1)], ids=str)
@pytest.mark.parametrize("share", [0.001, 0.4, 1])
def test_nonzero(shape, share):
    mask = np.random.default_rng(shape).random(shape) < share
    assert_exact(everywhere(paddle.nonzero, mask), [np.argwhere(mask)])


def test_the_first_bad_index_of_many_is_named():
    indices = np.arange(200_000) % 7
    indices[[90_000, 150_000]] = 8, 9
    function = Function(lambda i: op("check_index", allow=[9])(i, paddle.to_tensor(7)), [indices])
    with pytest.raises(IndexError, match="index 8 is out of range for size 7"):
        function(indices)
    indices[90_000] = 9
    assert_exact(function(indices), [indices])


def scattered(rng, count, rows, pattern):
    indices = rng.integers(0, rows, count)
    if pattern == "skewed":
        indices[rng.random(count) < 0.5] = rows // 3
    return np.sort(indices) if pattern == "sorted" else indices


@pytest.mark.parametrize("pattern", ["random", "sorted", "skewed"])
@pytest.mark.parametrize(
    ("count", "rows"), [(20_000, 9), (30_000, 20_000), (9000, 150_000)], ids=str
)
def test_scattered_sums_do_not_depend_on_the_width(count, rows, pattern):
    """The columns may be a batch, and narrow and wide rows have different kernels."""
    rng = np.random.default_rng(count)
    indices = scattered(rng, count, rows, pattern)
    table, terms = (rng.standard_normal((n, 9), "float32") for n in (rows, count))
    expected = put(table.astype("float64"), indices[2:], terms[2:], "add").astype("float32")
    indices[:2] = -1, rows
    (whole,) = everywhere(op("scatter_add"), table, indices, terms)
    assert_close(whole, expected, atol=1e-3)
    for width, layout in [(1, "dense"), (3, "transposed")]:
        arrays = table[:, :width], indices, terms[:, :width]
        assert_exact(everywhere(op("scatter_add"), *arrays, layout=layout), [whole[:, :width]])


@pytest.mark.parametrize("combine", ["assign", "multiply", "maximum", "minimum", "add"])
@pytest.mark.parametrize("pattern", ["random", "sorted"])
def test_scatters_keep_the_order_of_the_rows(combine, pattern):
    rng = np.random.default_rng(0)
    build = op("scatter_add") if combine == "add" else op("scatter", combine=combine)
    for count, row, layout in [
        (40_000, (), "dense"),
        (9000, (3,), "dense"),
        (3000, (19,), "dense"),
        (3000, (4, 3), "transposed"),
    ]:
        for dtype in ["int32"] if combine == "add" else ["float32", "int64"]:
            indices = scattered(rng, count, count // 2, pattern)
            table, rows = (awkward(rng, (n, *row), dtype) for n in (count // 2, count))
            with np.errstate(all="ignore"):
                expected = put(table, indices, rows, combine)
            assert_exact(everywhere(build, table, indices, rows, layout=layout), [expected])


@pytest.mark.parametrize("shape", [(1, 30_000), (70, 600), (3, 9)], ids=str)
def test_the_last_axis_gives_the_bits_of_any_other(shape):
    """It has kernels of its own."""
    rng = np.random.default_rng(shape)
    x = rng.standard_normal(shape, "float32")
    indices = rng.integers(-shape[1], shape[1], (shape[0], max(shape[1], 20_000 // shape[0])))
    values = rng.standard_normal(indices.shape, "float32")

    def along(axis):
        def build(x, indices, values):
            outputs = [x.put_along_axis(indices, values, axis, how) for how in ("assign", "add")]
            outputs.append(x.take_along_axis(indices, axis) * values)
            for y in outputs[:]:
                outputs += static.gradients([y], [x, values], [y])
            return outputs

        return build

    expected = everywhere(along(0), x.T, indices.T, values.T)
    assert_exact(everywhere(along(1), x, indices, values), [y.T for y in expected])


def test_a_bad_index_in_a_long_row_is_named_with_its_step():
    def build(x, steps):
        rnn = static.nn.StaticRNN()
        with rnn.step():
            rnn.step_output(x.take_along_axis(rnn.step_input(steps), 1))
        return rnn()

    x, indices = np.ones((300, 40)), np.zeros((4, 300, 40), "int64")
    for bad in (40, -41, np.iinfo("int64").min):
        indices[2, 7, 9], indices[3, 0, 0] = bad, 99
        with pytest.raises(IndexError, match=f"index {bad} is out of range for size 40, in step 2"):
            Function(build, [x, indices])(x, indices)


@pytest.mark.parametrize("dtype", FLOATS)
def test_random_numbers_do_not_depend_on_where_a_task_starts(dtype):
    def build(keys):
        return op("random_unit", dtype=dtype)(keys, paddle.to_tensor([20_003]))

    keys = np.array([5, -(2**40), 2**62])
    assert_exact(everywhere(build, keys), Function(build, [keys])(keys, isa="reference"))


def test_bincount():
    ids = np.random.default_rng(0).integers(0, 700, 100_000)
    assert_exact(everywhere(paddle.bincount, ids), [np.bincount(ids)])
    ids[5] = -3
    with pytest.raises(IndexError, match="index -3 is out of range"):
        everywhere(paddle.bincount, ids)
