"""Models that are loaded from memory."""

import gc

import numpy as np
import pytest

from oarlock import inference, static
from operators.interchange.onnx.importing import test_files as in_onnx
from operators.interchange.onnx.importing.graphs import parse
from operators.interchange.paddle.reference import data
from operators.interchange.paddle.test_files import PARAMS, POINTER, PROGRAM, WEIGHTS
from support import Runner, assert_close, noise, parameter

X, W, B = noise(2, 4, seed=2), WEIGHTS["w_2"], WEIGHTS["w_10"]
DENSE = "g (float[N, 4] x) => (float[N, 3] y) { y = Gemm(x, w, b) }"
ONNX = parse(DENSE, w=W, b=B).SerializeToString()


def serve(program, params=b""):
    config = inference.Config()
    config.set_model_buffer(program, len(program), params, len(params))
    return inference.create_predictor(config)


@pytest.fixture
def ours(tmp_path):
    x = static.data("x", [-1, 4])
    y = x @ parameter(W) + parameter(B)
    Runner().startup()
    static.save_inference_model(tmp_path / "model", [x], [y])
    return (tmp_path / "model.oarmodel").read_bytes()


@pytest.fixture(params=["ours", "onnx", "paddle"])
def buffers(request, ours):
    return {"ours": (ours, b""), "onnx": (ONNX, b""), "paddle": (PROGRAM, PARAMS)}[request.param]


@pytest.mark.parametrize("back_end", ["native", "onnxruntime"])
def test_the_caller_may_reuse_its_buffers(buffers, back_end):
    program, params = (bytearray(each + b"more") for each in buffers)
    config = inference.Config()
    config.set_model_buffer(program, len(program) - 4, memoryview(params), len(params) - 4)
    program[:], params[:] = bytes(len(program)), bytes(len(params))
    if back_end == "onnxruntime":
        config.enable_onnxruntime()
    predictors = [inference.create_predictor(config) for _ in range(2)]
    del config
    gc.collect()
    for predictor in predictors:
        assert_close(predictor.run({"x": X}), [X @ W + B])


def test_a_json_program_of_paddles():
    folder = data("paddle/pir_ifelse")
    files = [*folder.glob("*.json"), *folder.glob("*.pdiparams")]
    from_files = inference.create_predictor(inference.Config(folder))
    from_memory = serve(*(file.read_bytes() for file in files))
    assert from_memory.get_inputs() == from_files.get_inputs()
    assert from_memory.get_outputs() == from_files.get_outputs()


def test_paths_and_buffers_replace_each_other():
    config = inference.Config("absent", "absent too")
    assert not config.model_from_memory()
    config.set_model_buffer(np.frombuffer(ONNX, "uint8"))
    assert (config.model_from_memory(), config.prog_file(), config.params_file()) == (True, "", "")
    assert_close(inference.create_predictor(config).run([X]), [X @ W + B])
    config.set_model("absent")
    assert not config.model_from_memory()
    with pytest.raises(FileNotFoundError, match="absent"):
        inference.create_predictor(config)


@pytest.mark.parametrize(
    ("program", "params", "cause"),
    [
        (b"", b"", "the model in memory: it is empty"),
        (POINTER, b"", "the model in memory: it is a Git LFS pointer"),
        (ONNX, PARAMS, "is an ONNX model, .* takes no buffer of weights"),
        (PROGRAM, b"", "no buffer of weights came with it"),
        (PROGRAM, PARAMS + PARAMS, "the weights in memory: it belongs to another model"),
        (PARAMS, PROGRAM, "the two buffers are swapped"),
        (PARAMS, b"", "it holds weights, not a program"),
    ],
    ids=["empty", "pointer", "surplus", "no weights", "other weights", "swapped", "no program"],
)
def test_a_fault_is_named(program, params, cause):
    with pytest.raises(ValueError, match=cause):
        serve(program, params)


def test_a_buffer_that_is_cut_at_any_length(buffers):
    program, params = buffers
    # An ONNX model is still whole without the last opset, which it does not use.
    end = ONNX.rindex(b"\x42\x04\x0a\x00") + 6 if program == ONNX else len(program)
    cuts = [(program[:length], params) for length in range(end)]
    for cut in [*cuts, *((program, params[:length]) for length in range(len(params)))]:
        with pytest.raises(ValueError, match=r"in memory|swapped"):
            serve(*cut)


def test_a_checkpoint_is_refused(ours, tmp_path):
    static.save(static.default_main_program(), tmp_path / "state")
    with pytest.raises(ValueError, match="the model in memory is a training checkpoint"):
        serve((tmp_path / "state.oarckpt").read_bytes())


def test_external_data_is_not_looked_for_in_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=r"'w': it has external data in 'data', .* in memory"):
        serve(in_onnx.external(tmp_path).read_bytes())


def test_bad_arguments_leave_the_config_as_it_was():
    config = inference.Config("model")
    for arguments, kind, cause in [
        (("model.onnx", 10), TypeError, "prog_buffer must be bytes, not str"),
        ((ONNX, len(ONNX), None, 0), TypeError, "params_buffer must be bytes, not NoneType"),
        ((b"abc", 4), ValueError, "prog_size is 4, but the buffer has 3 bytes"),
        ((ONNX, None, b"abc", -1), ValueError, "params_size is -1"),
        ((ONNX, 1.5), TypeError, "integer"),
    ]:
        with pytest.raises(kind, match=cause):
            config.set_model_buffer(*arguments)
    assert (config.model_from_memory(), config.prog_file()) == (False, "model")
