"""`oarlock.inference`: handles, clones and errors."""

import gc
import os
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import oarlock as paddle
from oarlock import inference, static
from support import Runner, assert_close, assert_same_bytes, noise, parameter


@pytest.fixture(params=["native", "onnxruntime"])
def serve(request, tmp_path):
    """Saves the main program, and makes a predictor of it on each back end."""

    def make(feeds, fetches):
        Runner().startup()
        static.save_inference_model(tmp_path / "model", feeds, fetches)
        config = inference.Config(tmp_path / "model")
        if request.param == "onnxruntime":
            config.enable_onnxruntime()
        return inference.create_predictor(config)

    return make


@pytest.fixture
def difference(serve):
    """A predictor of a - b, and its three handles."""
    a, b = static.data("a", [-1, 2]), static.data("b", [-1, 2])
    predictor = serve([a, b], [a - b])
    inputs = [predictor.get_input_handle(name) for name in predictor.get_input_names()]
    return predictor, *inputs, predictor.get_output_handle(predictor.get_output_names()[0])


@pytest.fixture
def saved(tmp_path):
    x = static.data("x", [-1, 2])
    y = x @ parameter(noise(2, 3))
    Runner().startup()
    static.save_inference_model(tmp_path / "model", [x], [y])
    return tmp_path / "model"


def full(rows, value):
    return np.full((rows, 2), value, "float32")


def test_an_output_handle_shows_each_new_shape(difference):
    predictor, a, b, output = difference
    assert (a.name(), a.type(), output.shape()) == ("a", inference.DataType.FLOAT32, [-1, 2])
    for batch in (1, 4, 2):
        b.copy_from_cpu(full(batch, 2))
        a.copy_from_cpu(full(batch, 5))
        assert predictor.run()
        assert output.shape() == [batch, 2]
        assert_same_bytes([output.copy_to_cpu()], [full(batch, 3)])


@pytest.mark.parametrize(
    "arrange",
    [np.copy, np.asfortranarray, lambda x: x[::-1].copy()[::-1], lambda x: x.astype(">f4")],
    ids=["dense", "transposed", "reversed", "swapped"],
)
def test_copies_are_independent_of_their_sources(difference, arrange):
    predictor, a, b, output = difference
    source = arrange(noise(3, 2))
    a.copy_from_cpu(source)
    b.copy_from_cpu(full(3, 0))
    source[:] = 9
    predictor.run()
    output.copy_to_cpu()[:] = 9
    assert_same_bytes([output.copy_to_cpu()], [noise(3, 2)])


def test_a_shared_array_is_read_in_place_and_kept_alive(difference):
    predictor, a, b, output = difference
    shared = full(2, 1)
    a.share_external_data(shared)
    b.copy_from_cpu(full(2, 0))
    shared[:] = 7
    alive = weakref.ref(shared)
    del shared
    predictor.run()
    assert_same_bytes([output.copy_to_cpu()], [full(2, 7)])

    shared = alive()
    a.copy_from_cpu(full(2, 4))
    predictor.run()
    assert_same_bytes([output.copy_to_cpu(), shared], [full(2, 4), full(2, 7)])
    del shared
    assert alive() is None


def test_what_cannot_be_shared_is_refused(difference):
    _, a, _, _ = difference
    unaligned = np.zeros(17, "uint8")[1:].view("float32").reshape(2, 2)
    for array in (full(4, 0)[::2], np.asfortranarray(full(3, 0)), unaligned):
        with pytest.raises(ValueError, match="use copy_from_cpu"):
            a.share_external_data(array)
    with pytest.raises(TypeError, match=r"must be float32\[-1, 2\], but it was given float64"):
        a.share_external_data(np.zeros((1, 2)))


def test_later_runs_leave_results_alone(difference):
    predictor, _, _, output = difference
    first = predictor.run([full(2, 5), full(2, 1)])
    second = predictor.run([full(4, 8)[::2], full(2, 1)])
    assert_same_bytes([*first, *second, output.copy_to_cpu()], [full(2, 4), full(2, 7), full(2, 7)])


def test_a_run_takes_its_inputs_by_name(difference):
    predictor, _, _, output = difference
    for each in (predictor, predictor.clone()):
        results = each.run({"b": full(2, 1), "a": full(4, 5)[::2]})
        assert isinstance(results, list)
        assert_same_bytes([*results, output.copy_to_cpu()], [full(2, 4)] * 2)


def test_wrong_names_in_a_dict_are_named(difference):
    predictor, x = difference[0], full(1, 0)
    for inputs, fault in [
        ({"a": x}, "was not given 'b'"),
        ({}, "was not given 'a', 'b'"),
        ({"a": x, "b": x, 0: x}, "was given the unknown 0"),
        ({"a": x, "B": x}, "was not given 'b' and was given the unknown 'B'"),
    ]:
        with pytest.raises(ValueError, match=f"^the run {fault}; the model's inputs are 'a', 'b'$"):
            predictor.run(inputs)
    with pytest.raises(TypeError, match=r"'b' must be float32\[-1, 2\], but it was given float64"):
        predictor.run({"a": x, "b": np.zeros((1, 2))})
    with pytest.raises(TypeError, match="NumPy arrays, not list"):
        predictor.run({"a": x, "b": [[1.0, 2.0]]})


def test_many_inputs_of_every_type_keep_their_places_and_declarations(serve):
    types = ["float32", "float64", "int32", "int64", "uint8", "bool"]
    feed = {f"x{i}": np.full((1 + i % 2, 2), i).astype(types[i % 6]) for i in range(63)}
    inputs = [static.data(name, [-1, 2], value.dtype.name) for name, value in feed.items()]
    predictor = serve(inputs, [x.astype("float32") + 1 for x in inputs[2:]])
    expected = [value.astype("float32") + 1 for value in list(feed.values())[2:]]
    assert_same_bytes(predictor.run(dict(sorted(feed.items()))), expected)
    assert predictor.get_inputs() == [(name, x.dtype.name, [-1, 2]) for name, x in feed.items()]
    assert predictor.get_outputs() == [
        inference.TensorInfo(name, "float32", [-1, 2]) for name in predictor.get_output_names()
    ]


def test_the_profiler_sees_a_predictors_runs(saved):
    predictor = inference.create_predictor(inference.Config(saved))
    x = noise(4, 2)
    predictor.get_input_handle("x").copy_from_cpu(x)
    expected = predictor.run([x])
    with paddle.profiler.Profiler() as profile:
        assert_same_bytes(predictor.run([x]), expected)
        predictor.run({"x": x})
        predictor.run()
    predictor.run()
    del predictor
    assert {row.calls for row in profile.rows} == {3}
    assert "matmul" in str(profile)


def test_outputs_of_one_and_of_no_elements(serve):
    x = static.data("x", [-1, 2])
    predictor = serve([x], [x.sum(), x * 2])
    assert_same_bytes(predictor.run([full(1, 3)]), [np.float32(6), full(1, 6)])
    assert_same_bytes(predictor.run([full(0, 3)]), [np.float32(0), full(0, 6)])


def test_an_unused_input_a_fetched_input_and_a_fetched_weight(serve):
    x, unused, w = static.data("x", [-1, 2]), static.data("unused", [1, 2]), parameter(noise(400))
    predictor = serve([unused, x], [x, w])
    for _ in range(2):
        given = full(3, 1)
        results = predictor.run([full(1, 0), given])
        given[:] = 0
        assert_same_bytes(results, [full(3, 1), noise(400)])
        results[1][:] = 0


def test_misuse_is_named(difference):
    predictor, a, b, output = difference
    for action, kind, message in [
        (output.copy_to_cpu, RuntimeError, "no value until a run has succeeded"),
        (predictor.run, RuntimeError, "the input 'a' has no value"),
        (lambda: a.copy_from_cpu(np.zeros((1, 2))), TypeError, "given float64"),
        (lambda: a.copy_from_cpu(np.zeros((1, 2), "int8")), TypeError, "given int8"),
        (lambda: a.copy_from_cpu([[1.0, 2.0]]), TypeError, "NumPy arrays, not list"),
        (lambda: a.copy_from_cpu(noise(2, 3)), ValueError, r"must be float32\[-1, 2\]"),
        (lambda: a.reshape([-1, 2]), ValueError, "every size must be given"),
        (lambda: a.set_lod([[0, 1]]), NotImplementedError, "LoD"),
        (lambda: output.copy_from_cpu(full(1, 0)), ValueError, "is an output"),
        (lambda: predictor.get_input_handle("c"), ValueError, "no input 'c'; it has 'a', 'b'"),
        (lambda: predictor.run([full(1, 0)]), ValueError, "'a', 'b', but the run was given 1"),
        (lambda: predictor.run(full(2, 0)), TypeError, "a list of arrays"),
    ]:
        with pytest.raises(kind, match=message):
            action()

    a.copy_from_cpu(full(2, 5))
    b.copy_from_cpu(full(2, 1))
    predictor.run()
    b.copy_from_cpu(full(3, 1))
    with pytest.raises((ValueError, RuntimeError), match="broadcast"):
        predictor.run()
    with pytest.raises(RuntimeError, match="no value"):
        output.copy_to_cpu()
    a.reshape([3, 2])
    with pytest.raises(RuntimeError, match="the input 'a' has no value"):
        predictor.run()


def test_handles_and_clones_outlive_their_predictor(serve):
    x = static.data("x", [-1, 2])
    predictor = serve([x], [x @ parameter(noise(2, 3))])
    handle = predictor.get_input_handle("x")
    output = predictor.get_output_handle(predictor.get_output_names()[0])
    predictor.run([noise(4, 2)])
    clone = predictor.clone()
    predictor.try_shrink_memory()
    del predictor
    gc.collect()
    handle.copy_from_cpu(full(1, 0))
    assert_close([output.copy_to_cpu(), *clone.run([noise(4, 2)])], [noise(4, 2) @ noise(2, 3)] * 2)


def test_threads_share_a_pool_or_one_predictor(saved):
    pool = inference.PredictorPool(inference.Config(saved), 3)

    def serve_rows(rows):
        predictor = pool.retrieve(rows % 3)
        predictor.get_input_handle("x").share_external_data(noise(1, 2))
        return predictor.run([noise(rows, 2)])[0]

    with ThreadPoolExecutor(6) as threads:
        results = list(threads.map(serve_rows, range(60)))
    assert_close(results, [noise(rows, 2) @ noise(2, 3) for rows in range(60)])
    with pytest.raises(IndexError, match="has 3 predictors"):
        pool.retrieve(3)


def test_clones_and_shapes_share_the_packed_weights(tmp_path):
    def resident_bytes():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    x = static.data("x", [-1, 2048])
    w = paddle.create_parameter([2048, 2048], "float32")
    Runner().startup()
    static.save_inference_model(tmp_path / "model", [x], [x @ w])
    predictor = inference.create_predictor(inference.Config(tmp_path))
    predictor.run([noise(1, 2048)])
    before = resident_bytes()
    clones = [predictor.clone() for _ in range(6)]
    for rows, clone in enumerate(clones, 1):
        clone.run([noise(rows, 2048)])
    assert resident_bytes() - before < 4 * 2048 * 2048


def test_a_config_names_its_model(saved):
    config = inference.Config()
    with pytest.raises(ValueError, match="names no model"):
        inference.create_predictor(config)
    config.set_model(saved.parent)
    assert (config.model_dir(), config.prog_file()) == (str(saved.parent), "")
    config.enable_mkldnn()
    config.enable_memory_optim()
    config.set_cpu_math_library_num_threads(2)
    assert inference.create_predictor(config).get_input_names() == ["x"]
    config.set_prog_file(saved.parent / "absent")
    with pytest.raises(FileNotFoundError, match="absent"):
        inference.create_predictor(config)


def test_a_checkpoint_is_refused(saved):
    static.save(static.default_main_program(), saved.parent / "state")
    with pytest.raises(ValueError, match=r"training checkpoint.*save_inference_model"):
        inference.create_predictor(inference.Config(saved.parent / "state"))


def test_what_is_not_supported_raises():
    config = inference.Config()
    with pytest.raises(NotImplementedError, match="only Float32"):
        config.enable_use_gpu(100, 0, inference.PrecisionType.Half)
    with pytest.raises(AttributeError, match="runs natively"):
        config.enable_tensorrt_engine()
    with pytest.raises(ValueError, match="threads"):
        config.set_cpu_math_library_num_threads(-1)


def test_a_missing_runtime_is_an_error(saved):
    config = inference.Config(saved)
    config.enable_onnxruntime(saved.parent / "libabsent.so")
    with pytest.raises((OSError, RuntimeError), match="libabsent"):
        inference.create_predictor(config)
    config.disable_onnxruntime()
    assert inference.create_predictor(config).get_input_names() == ["x"]


def test_the_wheel_is_found_without_importing_it(saved, monkeypatch):
    monkeypatch.delitem(sys.modules, "onnxruntime", raising=False)
    config = inference.Config(saved)
    config.enable_onnxruntime()
    config.enable_ort_optimization()
    results = inference.create_predictor(config).run([noise(1, 2)])
    assert_close(results, [noise(1, 2) @ noise(2, 3)])
    assert "onnxruntime" not in sys.modules
