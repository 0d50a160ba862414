"""Checkpoints and inference models."""

import json
import signal

import numpy as np
import pytest
import safetensors

import oarlock as paddle
from framework.language_model import LanguageModel, batch
from oarlock import static
from support import Runner, assert_same_bytes, python, state


@pytest.fixture
def model():
    model = LanguageModel().minimize()
    Runner().startup()
    model.train(Runner(), range(2))
    return model


@pytest.fixture
def checkpoint(model, tmp_path):
    """The file of an earlier state than the scope's."""
    static.save(model.program, tmp_path / "model")
    model.train(Runner(), range(1))
    return tmp_path / "model.oarckpt"


def assert_refused(program, path, kind, message=None):
    before = state()
    with pytest.raises(kind, match=message):
        static.load(program, path)
    assert_same_bytes(state(), before)


def test_t3_a_new_process_resumes_with_the_same_bytes(run, tmp_path):
    model = LanguageModel().minimize()
    paddle.seed(5)
    run.startup()
    model.train(run, range(5))
    static.save(model.program, tmp_path / "half")
    model.train(run, range(5, 10))
    expected = state()
    script = """
        from framework.language_model import LanguageModel
        from support import *

        model = LanguageModel().minimize()
        static.load(model.program, sys.argv[1] + "/half")
        model.train(Runner(sys.argv[2] == "True", threads=3), range(5, 10))
        static.save(model.program, sys.argv[1] + "/whole")
    """
    python(script, tmp_path, run.fused)
    with static.scope_guard(static.Scope()):
        static.load(model.program, tmp_path / "whole")
        assert_same_bytes(state(), expected)


@pytest.mark.parametrize("name", ["model", "new/folder/v1.5", "модель 模型/é"])
def test_a_checkpoint_is_one_safetensors_file(model, tmp_path, name):
    static.save(model.program, str(tmp_path / name))
    (path,) = (path for path in tmp_path.rglob("*") if path.is_file())
    assert path == tmp_path / f"{name}.oarckpt"
    with safetensors.safe_open(path, "numpy") as file:
        tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        metadata = file.metadata()
    program = static.Program.parse_from_string(tensors.pop("@program").tobytes())
    assert [op.type for op in program.global_block().ops] == [
        op.type for op in model.program.global_block().ops
    ]
    assert json.loads(metadata["feeds"]) == ["ids", "labels"]
    assert json.loads(metadata["fetches"]) == [model.loss.name]
    assert_same_bytes(tensors, state())
    with static.scope_guard(static.Scope()):
        static.load(model.program, tmp_path / name)
        assert_same_bytes(state(), tensors)


def test_every_type_and_empty_shapes_survive(tmp_path):
    for dtype in ("bool", "uint8", "int32", "int64", "float32", "float64"):
        for shape in ([], [0, 2], [3]):
            static.create_global_var(shape, 2**53 + 1 if dtype == "int64" else 1, dtype, True)
    Runner().startup()
    expected = state()
    static.save(static.default_main_program(), tmp_path / "all")
    with static.scope_guard(static.Scope()):
        static.load(static.default_main_program(), tmp_path / "all")
        assert_same_bytes(state(), expected)


def test_var_list_loads_only_those(model, checkpoint):
    before = state()
    static.load(model.program, checkpoint, var_list=[model.program.global_block().var("table")])
    assert [name for name, value in state().items() if np.any(value != before[name])] == ["table"]


def test_t4_a_cut_or_lengthened_file_is_refused(model, checkpoint):
    data = checkpoint.read_bytes()
    for damaged in [data[:size] for size in (0, 7, 8, 100, len(data) // 2, -1)] + [data + b"\0"]:
        checkpoint.write_bytes(damaged)
        assert_refused(model.program, checkpoint, ValueError, "model.oarckpt")


def test_t4_a_flipped_bit_is_refused_wherever_it_is(model, checkpoint):
    data = checkpoint.read_bytes()
    header = 8 + int.from_bytes(data[:8], "little")
    for position in [*range(8), *range(8, header, 7), *range(header, len(data), 211)]:
        damaged = bytearray(data)
        damaged[position] ^= 1 << position % 8
        checkpoint.write_bytes(damaged)
        assert_refused(model.program, checkpoint, ValueError, "model.oarckpt")


def test_t4_another_models_file_is_refused(model, checkpoint):
    with static.program_guard(static.Program(), static.Program()), paddle.utils.unique_name.guard():
        wider = LanguageModel(width=9).program
    assert_refused(wider, checkpoint, ValueError, r"'table' is float32\[11, 9\].*float32\[11, 8\]")
    paddle.create_parameter([2], "float32", "added")
    assert_refused(model.program, checkpoint, ValueError, "no value for added")


def test_a_missing_file(model, tmp_path):
    assert_refused(model.program, tmp_path / "nothing", FileNotFoundError, "nothing")
    with pytest.raises(FileNotFoundError):
        static.load_inference_model(tmp_path)


@pytest.mark.parametrize("killed", [False, True], ids=["disk full", "killed"])
def test_t4_a_save_that_stops_midway_leaves_the_old_file(checkpoint, killed):
    script = """
        import resource, signal
        from framework.language_model import LanguageModel
        from support import *

        model = LanguageModel().minimize()
        Runner(threads=1).startup()
        if os.fork() == 0:
            signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
            try:
                static.save(model.program, sys.argv[1])
            except OSError:
                os._exit(3)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    old = checkpoint.read_bytes()
    ending = python(script, checkpoint, "SIG_DFL" if killed else "SIG_IGN")
    assert int(ending) == (-signal.SIGXFSZ if killed else 3)
    assert checkpoint.read_bytes() == old
    assert killed or list(checkpoint.parent.iterdir()) == [checkpoint]


def test_saving_needs_values_and_a_place(tmp_path):
    program = LanguageModel().program
    with pytest.raises(RuntimeError, match=r"no value: table.*startup"):
        static.save(program, tmp_path / "model")
    Runner().startup()
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="file"):
        static.save(program, tmp_path / "file" / "model")


@pytest.mark.parametrize("name", ["模型", "模型.oarmodel", ""], ids=["prefix", "file", "folder"])
def test_an_inference_model_is_the_test_clone_and_its_weights(run, model, tmp_path, name):
    ids = batch(0)["ids"]
    expected = run([model.logits, model.hidden], model.program.clone(for_test=True), ids=ids)
    static.save_inference_model(tmp_path / "模型", [model.ids], [model.logits, model.hidden])
    with static.scope_guard(static.Scope()):
        program, feeds, fetches = static.load_inference_model(tmp_path / name, run.executor)
        assert feeds == ["ids"]
        assert_same_bytes(run(fetches, program, ids=ids), expected)
        assert run(fetches, program, ids=ids[:2, :1])[0].shape == (2, 1, 11)
        assert state().keys() == {w.name for w in model.program.all_parameters()}


def test_an_inference_model_may_start_in_the_middle(run, model, tmp_path):
    test = model.program.clone(for_test=True)
    hidden, logits = run([model.hidden, model.logits], test, **batch(0))
    static.save_inference_model(tmp_path / "head", model.hidden, model.logits)
    with static.scope_guard(static.Scope()):
        program, (feed,), fetches = static.load_inference_model(tmp_path / "head")
        np.testing.assert_allclose(run(fetches, program, **{feed: hidden})[0], logits, atol=1e-6)
        assert all(name.startswith("head") for name in state())


def test_mistakes_with_inference_models(model, checkpoint, tmp_path):
    with pytest.raises(ValueError, match="need 'labels'"):
        static.save_inference_model(tmp_path / "loss", model.ids, model.loss)
    with pytest.raises(ValueError, match="is a checkpoint"):
        static.load_inference_model(checkpoint)
    for name in "ab":
        static.save_inference_model(tmp_path / name, model.ids, model.logits)
    with pytest.raises(ValueError, match="several models"):
        static.load_inference_model(tmp_path)
