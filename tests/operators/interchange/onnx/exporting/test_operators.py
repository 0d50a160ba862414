"""Every operator's declared cases, and edges of the rules, through an exported file."""

import itertools

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import static
from oarlock.utils import call_op
from operators.harness import as_list, assert_close
from operators.interchange.onnx.exporting.exported import Exported
from operators.test_declarations import CASES, draw, edge_values, expect, over
from support import noise

# Their cases feed a key, or fetch one. test_random.py has the numbers that a program draws.
RANDOM = {"bernoulli", "fold_key", "multinomial", "normal", "randint", "uniform"}
RANDOM |= {"random_key", "random_unit"}
LINEAR_SYSTEMS = {"cholesky", "row_reduce", "solve", "triangular_solve"}
LINEAR_SYSTEMS |= {"lu", "lu_solve", "substitute"}
DECOMPOSITIONS = {"det", "eigh", "pinv", "qr", "svd"}
REFUSED = RANDOM | LINEAR_SYSTEMS | DECOMPOSITIONS | {"check_finite", "py_func"}
REFUSED |= {"convolve_weights", "masked_convolve_weights"}
# Saving puts these in test mode, so they no longer compute what their cases say.
MODAL = {"batch_norm_training", "by_mode", "dropout"}


def data(arrays, known, prefix="x"):
    """Variables for the arrays, and their feed."""
    feed = {f"{prefix}{i}": np.asarray(array) for i, array in enumerate(arrays)}
    shapes = {name: x.shape if known else [-1] * x.ndim for name, x in feed.items()}
    return [static.data(name, shapes[name], x.dtype) for name, x in feed.items()], feed


def declare(case):
    """The case on each argument list, with known and unknown sizes, in two of its types."""
    dtypes = [dtype for dtype in case.dtypes if dtype != "float64"] or case.dtypes
    variants = itertools.product(dict.fromkeys([dtypes[0], dtypes[-1]]), case.inputs, (True, False))
    inputs, outputs, feed, expected = [], [], {}, []
    for number, (dtype, specs, known) in enumerate(variants):
        arrays = draw(case, specs, dtype)
        variables, values = data(arrays, known, f"x{number}_")
        inputs += variables
        feed |= values
        outputs += as_list(case.build(*variables))
        expected += expect(case, arrays)
    return inputs, outputs, feed, expected


@over([case for case in CASES if case.op not in REFUSED | MODAL])
def test_declared_values(case, tmp_path):
    inputs, outputs, feed, expected = declare(case)
    for got, wanted in zip(Exported(tmp_path, inputs, outputs)(**feed), expected, strict=True):
        assert_close(got, wanted)


@over([case for case in CASES if case.op in REFUSED])
def test_refused_by_name(case, tmp_path):
    inputs, outputs, _, _ = declare(case)
    with pytest.raises(NotImplementedError, match=f"cannot express these ops: .*{case.op}"):
        Exported(tmp_path, inputs, outputs)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64"])
def test_integer_arithmetic_on_its_edges(dtype, tmp_path):
    (a, b), feed = data([grid.ravel() for grid in np.meshgrid(*[edge_values(dtype)] * 2)], False)
    names = "add subtract multiply floor_divide remainder power maximum minimum less equal"
    outputs = [call_op(name, a, b) for name in names.split()] + [abs(a), -a, a // 3, a % 3, a**5]
    exported = Exported(tmp_path, [a, b], outputs)
    expected = static.Executor().run(feed=feed, fetch_list=outputs)
    for name, got, wanted in zip(itertools.count(), exported(**feed), expected):
        assert_close(got, wanted, name)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64"])
@pytest.mark.parametrize("known", [True, False])
def test_sums_and_products_of_integers_are_exact(dtype, known, tmp_path):
    values = np.random.default_rng(0).choice(edge_values(dtype), (5, 5))
    (x,), feed = data([values], known)
    outputs = [x.sum(0), x.sum(), x @ x, paddle.einsum("ij,kj->k", x, x)]
    wide = values.astype("int64")
    expected = [wide.sum(0), wide.sum(), values @ values, np.einsum("ij,kj->k", values, values)]
    for got, wanted in zip(Exported(tmp_path, [x], outputs)(**feed), expected, strict=True):
        assert_close(got, wanted)


@pytest.mark.parametrize("known", [True, False])
def test_slices_clamp_as_in_python(known, tmp_path):
    (x,), feed = data([np.arange(5)], known)
    bounds = [None, -7, -5, -1, 0, 3, 5, 2**63 - 1]
    slices = [slice(*parts) for parts in itertools.product(bounds, bounds, (2, -1))]
    outputs = Exported(tmp_path, [x], [x[part] for part in slices])(**feed)
    assert [y.tolist() for y in outputs] == [feed["x0"][part].tolist() for part in slices]


def random_window(rng):
    kernel = rng.integers(1, 4, 2).tolist()
    window = {
        "strides": rng.integers(1, 4, 2).tolist(),
        "dilations": rng.choice([1, 1, 2], 2).tolist(),
        "padding": rng.choice([0, 0, 1, 3], 4).tolist(),
        "same": bool(rng.random() < 0.3),
        "odd_first": bool(rng.random() < 0.5),
        "ceil": bool(rng.random() < 0.4),
    }
    return kernel, window


@pytest.mark.parametrize("known", [True, False])
def test_random_windows_and_their_gradients(known, tmp_path):
    rng = np.random.default_rng(0)
    (x,), feed = data([noise(2, 4, 7, 8)], known)
    x.stop_gradient = False
    outputs = []
    for _ in range(25):
        kernel, window = random_window(rng)
        weights = paddle.to_tensor(noise(4, 2, *kernel))
        layers = [
            call_op("conv", x, weights, groups=2, **window),
            call_op("max_pool", x, kernel=kernel, **window),
            call_op("max_pool", x, kernel=kernel, lowest=True, **window).clip(-9),
            call_op("avg_pool", x, kernel=kernel, exclusive=bool(rng.integers(2)), **window),
        ]
        outputs += layers + [static.gradients([paddle.tanh(y).sum()], [x])[0] for y in layers]
    Exported(tmp_path, [x], outputs).check(**feed)


def test_padding_before_a_pool_counts(tmp_path):
    (x,), feed = data([-abs(noise(1, 2, 5, 5)) - 1], True)
    outputs = [
        pool(F.pad(x, [1, 1, 1, margin]), 3, 1, padding)
        for margin, (pool, padding) in enumerate(
            itertools.product((F.max_pool2d, F.avg_pool2d), (0, 1))
        )
    ]
    Exported(tmp_path, [x], outputs).check(**feed)


@pytest.mark.parametrize("known", [True, False])
def test_interpolation(known, tmp_path):
    (x,), feed = data([noise(2, 3, 6, 7)], known)
    targets = [{"scale_factor": scale} for scale in (2, 3, 0.5, 1.7, [1, 4])]
    targets += [{"size": size} for size in ([12, 14], [1, 1], [9, 41], [4, 7])]
    ways = [{"mode": "nearest"}, {"mode": "bicubic"}]
    ways += [
        {"mode": "bilinear", **way} for way in ({}, {"align_mode": 1}, {"align_corners": True})
    ]
    outputs = [F.interpolate(x, **target, **way) for target in targets for way in ways]
    Exported(tmp_path, [x], outputs).check(**feed)


@pytest.mark.parametrize("known", [True, False])
def test_suppression(known, tmp_path):
    """With tied scores, and with limits that leave everything and nothing."""
    corners = noise(2, 40, 2) * 8
    boxes = np.concatenate([corners, corners + 10 + abs(noise(2, 40, 2, seed=1))], 2)
    inputs, feed = data([boxes, noise(2, 3, 40).round(1)], known)
    settings = [{}, {"in_pixels": True, "background": 1}, {"candidates": 9, "most": 7}]
    settings += [{"most": 0}, {"candidates": 0}, {"least_score": 9.0}, {"overlap": 1.0}]
    outputs = [call_op("suppress", *inputs, **attrs) for attrs in settings]
    Exported(tmp_path, inputs, outputs).check(**feed)
    with pytest.raises(NotImplementedError, match="these ops: suppress"):
        Exported(tmp_path, inputs, [call_op("suppress", *inputs, overlap=0.7, decay=0.9)])
