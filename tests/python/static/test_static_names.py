"""Program state, models as bytes, devices, and the names that Oarlock lacks."""

import importlib.util
import pkgutil

import numpy as np
import pytest

import oarlock as paddle
from framework.language_model import LanguageModel, batch
from oarlock import device, static
from support import Runner, assert_same_bytes, state


@pytest.fixture
def model():
    model = LanguageModel().minimize()
    Runner().startup()
    model.train(Runner(), range(2))
    return model


def test_a_programs_state_goes_through_a_file_and_a_dict(model, tmp_path):
    program, expected = model.program, state()
    weights, others = program.state_dict("param"), program.state_dict("opt")
    assert list(weights) == [p.name for p in program.all_parameters()]
    assert_same_bytes(weights | others, expected)
    static.save(program, tmp_path / "model")
    assert list(static.load_program_state(tmp_path / "model", program.all_parameters()[:1])) == [
        "table"
    ]
    with static.scope_guard(static.Scope()):
        loaded = static.load_program_state(tmp_path / "model")
        assert not state()
        with pytest.warns(UserWarning, match="stranger"):
            static.set_program_state(program, loaded | {"stranger": np.ones(1)})
        assert_same_bytes(state(), expected)


def test_a_state_that_does_not_fit_changes_nothing(model):
    before = state()
    zeros = {name: np.zeros_like(value) for name, value in before.items() if name != "table"}
    with pytest.raises(ValueError, match=r"'table' is float32\[11, 8\].*float32\[2\]"):
        model.program.set_state_dict(zeros | {"table": np.ones(2, "float32")})
    with pytest.raises(TypeError, match="float64"):
        model.program.set_state_dict(zeros | {"table": np.ones((11, 8))})
    assert_same_bytes(state(), before)


def test_a_model_as_bytes(model, tmp_path):
    run, ids = Runner(), batch(0)["ids"]
    expected = run([model.logits], model.program.clone(for_test=True), ids=ids)
    cut = static.normalize_program(model.program, [model.ids], [model.logits])
    assert_same_bytes(run([model.logits], cut, ids=ids), expected)
    static.save_to_file(tmp_path / "program", static.serialize_program(model.ids, model.logits))
    values = static.serialize_persistables(model.ids, model.logits, run.executor)
    with static.scope_guard(static.Scope()):
        program = static.deserialize_program(static.load_from_file(tmp_path / "program"))
        with pytest.raises(ValueError, match="cut short"):
            static.deserialize_persistables(program, values[:-1], run.executor)
        assert not state()
        static.deserialize_persistables(program, values, run.executor)
        assert_same_bytes(run([model.logits.name], program, ids=ids), expected)
    with pytest.raises(ValueError, match="need 'labels'"):
        static.normalize_program(model.program, model.ids, model.loss)


def test_random_seed_seeds():
    def draw(seed):
        static.default_main_program().random_seed = seed
        return Runner()([drawn])[0].tolist()

    with static.name_scope("noise"):
        drawn = paddle.rand([4])
    assert draw(1) == draw(1) != draw(2)


def test_input_spec():
    spec = static.InputSpec([None, 3], "int64", "x")
    assert spec == static.InputSpec.from_tensor(static.data(spec.name, spec.shape, spec.dtype))
    assert static.InputSpec.from_numpy(np.ones((2, 3))).unbatch().batch(5).shape == (5, 3)


def test_a_build_without_cuda_says_so(monkeypatch):
    monkeypatch.setattr(paddle._core, "has_cuda", lambda: False)
    assert device.set_device(device.get_device()) == paddle.CPUPlace()
    for ask in (device.CUDAPlace, static.cuda_places, lambda: device.set_device("gpu:0")):
        with pytest.raises(ValueError, match="no CUDA back end"):
            ask()


@pytest.mark.parametrize(
    ("owner", "name", "message"),
    [
        (static, "device_guard", "does not have 'static.device_guard'.*remove the guard"),
        (static, "amp", "arithmetic is in float32"),
        (paddle.nn.ReLU(), "to", "set_default_dtype"),
        (paddle.optimizer, "Rmsprop", "Did you mean 'RMSProp'"),
        (paddle.optimizer, "Shampoo", r"does not have 'optimizer.Shampoo'\.$"),
        (static.Program().global_block(), "append_op", "calling functions"),
    ],
)
def test_a_missing_name_is_explained(owner, name, message):
    assert not hasattr(owner, name)
    with pytest.raises(AttributeError, match=message):
        getattr(owner, name)


def test_a_missing_import_is_explained():
    with pytest.raises(ModuleNotFoundError, match=r"does not have 'sparse'.*is dense"):
        importlib.import_module("oarlock.sparse.nn")
    with pytest.raises(ImportError, match="Did you mean 'Adam'"):
        from oarlock.optimizer import Adan  # noqa: F401


def public_modules(package=paddle):
    yield package
    for found in pkgutil.iter_modules(package.__path__ if hasattr(package, "__path__") else []):
        if not found.name.startswith("_") and found.name != "examples":
            name = f"{package.__name__}.{found.name}"
            is_namespace = found.ispkg or package is paddle
            if is_namespace and importlib.util.find_spec(name).origin.endswith(".py"):
                yield from public_modules(importlib.import_module(name))


@pytest.mark.parametrize("module", list(public_modules()), ids=lambda module: module.__name__)
def test_every_namespace_says_what_it_lacks(module):
    with pytest.raises(AttributeError, match=r"Oarlock does not have '[\w.]*no_such_name'"):
        _ = module.no_such_name


def test_objects_say_what_they_lack():
    program = static.Program()
    for owner in (
        static.data("x", [2]),
        program,
        static.CompiledProgram(program),
        static.Executor(),
    ):
        with pytest.raises(
            AttributeError, match=f"does not have '{type(owner).__name__}.no_such_name'"
        ):
            _ = owner.no_such_name
