"""The predictor on ONNX Runtime."""

import ctypes.util
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from measuring.common.environment import ROOT
from oarlock import inference, nn, static
from operators.interchange.onnx.exporting.exported import native, predictor, save
from support import assert_close, noise, parameter

OLDER_LIBRARY = ROOT / "build/onnxruntime/lib/libonnxruntime.so"


@pytest.fixture
def negation(tmp_path):
    x = static.data("x", [-1])
    return save(tmp_path, [x], [-x])


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "int64", "float32", "float64"])
def test_every_type_and_size_passes_through(dtype, tmp_path):
    x = static.data("x", [-1, 2], dtype)
    served = predictor(save(tmp_path, [x], [x.T, paddle.numel(x)]))
    for rows in (3, 0, 1):
        value = np.arange(2 * rows).reshape(rows, 2).astype(dtype)
        transposed, count = served.run([value])
        np.testing.assert_array_equal(transposed, value.T, strict=True)
        np.testing.assert_array_equal(count, np.array(2 * rows), strict=True)


def test_outputs_own_their_memory(tmp_path):
    """Even one that is an input, a view of one, a weight or another output."""
    x, weight = static.data("x", [4]), parameter(np.ones(4))
    doubled = x * 2
    native.startup()
    served = predictor(save(tmp_path, [x], [x, x.reshape([2, 2]), weight, doubled]))
    value = np.full(4, 3, "float32")
    first = served.run([value])
    value[:] = 5
    for output in served.run([value]):
        output[...] = 0
    assert served.run([value])[2].tolist() == [1] * 4
    del served
    gc.collect()
    assert [output.ravel().tolist() for output in first] == [[n] * 4 for n in (3, 3, 1, 6)]


def test_clones_run_a_loop_side_by_side_and_outlive_their_parent(tmp_path):
    x = static.data("x", [-1, -1, 4])
    y, _ = nn.GRU(4, 8)(x)
    native.startup()
    parent = predictor(save(tmp_path, [x], [y]))
    requests = [noise(1 + n % 3, n % 7, 4, seed=n) for n in range(40)]
    expected = [parent.run([request])[0] for request in requests]
    assert_close(expected[:7], [native([y], x=request)[0] for request in requests[:7]])
    clones = [parent.clone() for _ in range(4)]
    del parent
    with ThreadPoolExecutor(4) as pool:
        for answers in pool.map(lambda clone: [clone.run([x])[0] for x in requests], clones):
            assert_close(answers, expected, tolerance=0)


def test_it_runs_after_shrinking(negation):
    served = predictor(negation)
    (kept,) = served.run([np.ones(1 << 20, "float32")])
    served.try_shrink_memory()
    assert served.run([np.ones(2, "float32")])[0].tolist() == [-1, -1]
    assert (kept == -1).all()


def test_a_failed_run_is_an_error_and_prints_nothing(tmp_path, capfd):
    ids = static.data("ids", [-1], "int64")
    rows = F.embedding(ids, parameter(np.eye(2)))
    native.startup()
    served = predictor(save(tmp_path, [ids], [rows]))
    with pytest.raises(ValueError, match=r"ONNX Runtime cannot run.*embedding.*out of range"):
        served.run([np.array([2])])
    assert served.run([np.array([1])])[0].tolist() == [[0, 1]]
    assert capfd.readouterr() == ("", "")


def test_an_op_that_cannot_be_converted_is_no_reason_to_run_natively(tmp_path):
    x = static.data("x", [2, 2])
    with pytest.raises(NotImplementedError, match="cannot express these ops: cholesky"):
        predictor(save(tmp_path, [x], [paddle.linalg.cholesky(x)]))


def test_a_library_that_is_missing_or_wrong(negation, tmp_path):
    (tmp_path / "text.so").write_text("not a library")
    for library, message in [
        (tmp_path / "absent.so", "cannot load ONNX Runtime: .*absent.so: cannot open"),
        (tmp_path / "text.so", "cannot load ONNX Runtime: .*text.so: file too short"),
        (ctypes.util.find_library("m"), "is not ONNX Runtime: .*OrtGetApiBase"),
    ]:
        config = inference.Config(negation)
        config.enable_onnxruntime(library)
        with pytest.raises(RuntimeError, match=message):
            inference.create_predictor(config)


@pytest.mark.skipif(not OLDER_LIBRARY.exists(), reason="tools/setup found no micromamba")
def test_another_release_from_a_given_path(tmp_path):
    """That release would wrongly merge the padding into the pool."""
    x = static.data("x", [-1, 2, -1, -1])
    y = F.max_pool2d(F.pad(nn.Conv2D(2, 3, 3)(x), [1, 1, 1, 1]), 3)
    native.startup()
    saved, image = save(tmp_path, [x], [y]), noise(2, 2, 9, 9)
    for served in (predictor(saved, OLDER_LIBRARY), predictor(saved)):
        assert_close(served.run([image]), native([y], x=image))
