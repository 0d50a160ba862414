"""The C functions, called through ctypes as the header declares them."""

import ctypes
import re
import threading
from pathlib import Path

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from executor.predictor.test_metadata import STATED, described_model
from gpu import count, needs_simulator
from measuring.common.environment import ROOT
from oarlock import _core, static
from support import Runner, assert_same_bytes, noise, parameter, state

HEADER = (ROOT / "executor/predictor/c/oarlock.h").read_text()
CONSTANTS = {name: int(value) for name, value in re.findall(r"OAR_([A-Z_\d]+) = (\d+)", HEADER)}
SCALARS = {
    "bool": ctypes.c_bool,
    "double": ctypes.c_double,
    "int32_t": ctypes.c_int32,
    "int64_t": ctypes.c_int64,
    "size_t": ctypes.c_size_t,
    "OAR_DataType": ctypes.c_int32,
}
# The parameters of each function that returns a status.
FUNCTIONS = {
    name: [" ".join(text.split()) for text in parameters.split(",")]
    for name, parameters in re.findall(r"^OAR_Status OAR_(\w+)\((.*?)\);", HEADER, re.M | re.S)
}
LIBRARY = ctypes.CDLL(str(Path(_core.__file__).with_name("liboarlock.so")))
LIBRARY.OAR_GetLastError.restype = ctypes.c_char_p


class Failed(Exception):
    pass


def c(name, *arguments):
    """Raises `Failed`, with the status's name and the message."""
    function = getattr(LIBRARY, f"OAR_{name}")
    function.argtypes = [SCALARS.get(text.split()[0], ctypes.c_void_p) for text in FUNCTIONS[name]]
    if status := function(*map(to_c, arguments)):
        kind = next(key for key, value in CONSTANTS.items() if value == status)
        raise Failed(f"{kind} {LIBRARY.OAR_GetLastError().decode()}")


def to_c(value):
    if isinstance(value, str | Path):
        return str(value).encode()
    if isinstance(value, list):
        return (ctypes.c_char_p * len(value))(*map(to_c, value))
    return value.ctypes if isinstance(value, np.ndarray) else value


def type_of(array):
    return CONSTANTS[array.dtype.name.upper()]


@pytest.fixture
def create():
    """Calls a function that makes an object, which is destroyed after the test."""
    made = []

    def call(name, *arguments):
        result = ctypes.c_void_p()
        c(name, *arguments, ctypes.byref(result))
        made.append((FUNCTIONS[name][-1].partition("*")[0], result))
        return result

    yield call
    for kind, pointer in made:
        getattr(LIBRARY, f"{kind}Destroy")(pointer)


class Trainer:
    def __init__(self, create, checkpoint):
        self._create, self.pointer = create, create("TrainerCreate", checkpoint)

    def __call__(self, name, *arguments):
        c(f"Trainer{name}", self.pointer, *arguments)

    def run(self, fetches=(), **feed):
        for name, value in feed.items():
            tensor = self._create("TrainerGetInputHandle", self.pointer, name)
            c("TensorReshape", tensor, np.int64(value.shape), value.ndim)
            c("TensorCopyFromCpu", tensor, type_of(value), value, value.size)
        self("Run", list(fetches), len(fetches))
        return [self.read("GetOutputHandle", name) for name in fetches]

    def read(self, function, name):
        tensor = self._create(f"Trainer{function}", self.pointer, name)
        rank, code, shape = np.zeros((), "uint64"), np.zeros((), "int32"), np.zeros(8, "int64")
        c("TensorGetRank", tensor, rank)
        c("TensorGetDataType", tensor, code)
        c("TensorGetShape", tensor, shape, len(shape))
        dtype = next(t for t in ("float32", "float64", "int64") if CONSTANTS[t.upper()] == code)
        value = np.zeros(shape[:rank], dtype)
        c("TensorCopyToCpu", tensor, int(code), value, value.size)
        return value

    def state(self):
        return {name: self.read("GetVariable", name) for name in state()}


FEED = {"ids": np.arange(64) % 10, "y": noise(64, 1)}


@pytest.fixture
def loss(tmp_path):
    """The name of the loss of a program that is saved as "start"."""
    static.data("unused", [3])
    hidden = static.nn.embedding(static.data("ids", [-1], "int64"), [10, 32])
    for _ in range(3):
        hidden = F.dropout(static.nn.fc(hidden, 32, activation="tanh"), 0.2)
    loss = F.mse_loss(hidden @ parameter(noise(32, 1), name="w"), static.data("y", [-1, 1]))
    paddle.optimizer.Adam(0.01).minimize(loss)
    Runner().startup()
    Runner()([], **FEED)
    static.save(static.default_main_program(), tmp_path / "start")
    return loss.name


@pytest.fixture
def trainer(loss, create, tmp_path):
    return Trainer(create, tmp_path / "start")


def test_a_null_pointer_is_an_error_wherever_it_is_not_allowed(trainer, loss, create, tmp_path):
    trainer("SaveInferenceModel", tmp_path / "model", ["ids", "y"], 2, [loss], 1)
    config = create("ConfigCreate")
    c("ConfigSetModel", config, tmp_path / "model", None)
    objects = {"config": config, "predictor": create("PredictorCreate", config)}
    objects["trainer"] = trainer.pointer
    objects["tensor"] = create("TrainerGetInputHandle", trainer.pointer, "ids")
    c("TensorReshape", objects["tensor"], np.int64([1]), 1)
    c("TensorCopyFromCpu", objects["tensor"], CONSTANTS["INT64"], np.int64([1]), 1)

    def sound(function, text):
        name = text.split()[-1]
        if "*" not in text:
            return {"type": CONSTANTS["INT64"], "index": 0}.get(name, 1)
        if text.startswith("const char* const*"):
            return [loss]
        if text.startswith("const char* "):
            step = "adam_0.step" if "Variable" in function else "ids"
            return step if name == "name" else tmp_path / "start"
        return objects[name] if name in objects and "**" not in text else np.ones(8, "int64")

    assert len(FUNCTIONS) > 40
    for function, parameters in FUNCTIONS.items():
        for position, text in enumerate(parameters):
            if "*" in text and text.split()[-1] not in ("params", "library"):
                arguments = [sound(function, other) for other in parameters]
                arguments[position] = None
                with pytest.raises(Failed, match=f"INVALID_ARGUMENT OAR_{function}: .*null"):
                    c(function, *arguments)
    for kind in ("Config", "Predictor", "Trainer", "Tensor"):
        getattr(LIBRARY, f"OAR_{kind}Destroy")(None)


@pytest.mark.gpu
@needs_simulator
def test_choosing_a_gpu(create, tmp_path):
    x, feed = static.data("x", [2, 3]), noise(2, 3)
    y = x @ parameter(noise(3, 4), name="w")
    paddle.optimizer.SGD(0.1).minimize(y.mean())
    Runner().startup()
    static.save(static.default_main_program(), tmp_path / "start")
    moved, cpu = Trainer(create, tmp_path / "start"), Trainer(create, tmp_path / "start")

    def on_gpu():
        before = count("products")
        np.testing.assert_allclose(moved.run([y.name], x=feed), cpu.run([y.name], x=feed), 1e-4)
        return count("products") > before

    with pytest.raises(Failed, match=r"INVALID_ARGUMENT .* no GPU 3"):
        moved("EnableUseGpu", 3)
    assert not on_gpu()
    moved("EnableUseGpu", 0)
    moved("SetNumThreads", 2)
    assert on_gpu()
    moved("DisableGpu")
    assert not on_gpu()

    moved("SaveInferenceModel", tmp_path / "model", ["x"], 1, [y.name], 1)
    config = create("ConfigCreate")
    c("ConfigSetModel", config, tmp_path / "model", None)
    for call, products in [
        (("ConfigEnableUseGpu", config, 0), 1),
        (("ConfigDisableGpu", config), 0),
    ]:
        c(*call)
        predictor, before = create("PredictorCreate", config), count("products")
        tensor = create("PredictorGetInputHandle", predictor, "x")
        c("TensorShareExternalData", tensor, np.int64([2, 3]), 2, type_of(feed), feed, feed.size)
        c("PredictorRun", predictor)
        assert count("products") - before == products


def test_a_model_in_memory_and_its_metadata(create):
    contents = np.frombuffer(described_model().SerializeToString(), "uint8").copy()
    config = create("ConfigCreate")
    with pytest.raises(Failed, match=r"INVALID_ARGUMENT .* weights is a null pointer"):
        c("ConfigSetModelBuffer", config, contents, contents.size, None, 1)
    c("ConfigSetModelBuffer", config, contents, contents.size, None, 0)
    contents[:] = 0
    predictor = create("PredictorCreate", config)

    key, text = ctypes.c_char_p(), ctypes.c_char_p()
    for field, stated in STATED._asdict().items():
        if isinstance(stated, str):
            c("PredictorGetModelText", predictor, field, ctypes.byref(text))
            assert text.value.decode() == stated
    version, count, entries = np.zeros((), "int64"), np.zeros((), "uint64"), []
    c("PredictorGetModelVersion", predictor, version)
    c("PredictorGetCustomMetadataNum", predictor, count)
    for index in range(count):
        c("PredictorGetCustomMetadata", predictor, index, ctypes.byref(key), ctypes.byref(text))
        entries.append((key.value.decode(), text.value.decode()))
    assert (version, entries) == (STATED.version, sorted(STATED.custom_metadata_map.items()))
    with pytest.raises(Failed, match=r"OUT_OF_RANGE .* index 3; the model has 3"):
        c("PredictorGetCustomMetadata", predictor, 3, ctypes.byref(key), ctypes.byref(text))
    with pytest.raises(Failed, match="no text 'author'; it has producer_name, "):
        c("PredictorGetModelText", predictor, "author", ctypes.byref(text))


def test_each_thread_has_its_own_last_error():
    with pytest.raises(Failed):
        c("PredictorRun", None)
    seen = []
    thread = threading.Thread(target=lambda: seen.append(LIBRARY.OAR_GetLastError()))
    thread.start()
    thread.join()
    assert seen == [b""]
    assert LIBRARY.OAR_GetLastError() == b"OAR_PredictorRun: 'predictor' is a null pointer"


def test_settings_change_between_steps_and_keep_pythons_bytes(trainer, loss):
    run = Runner()
    for setting, value in [
        ("SetNumThreads", 1),
        ("SetForceSequentialRun", True),
        ("SetRecompute", "mirror"),
        ("SetNumThreads", 3),
        ("SetEnableFusion", False),
        ("SetMemoryBudget", 1 << 20),
    ]:
        trainer(setting, value)
        if setting == "SetEnableFusion":
            run.strategy.enable_fusion = False
        assert_same_bytes(trainer.run([loss, "w"], **FEED), run([loss, "w"], **FEED), setting)
    assert_same_bytes(trainer.state(), state())


def test_a_step_that_fails_changes_nothing(trainer, loss):
    with pytest.raises(Failed, match="'ids' must be fed"):
        trainer.run([loss], y=FEED["y"])
    with pytest.raises(Failed, match="OUT_OF_RANGE"):
        trainer.run([loss], ids=FEED["ids"] + 5)
    with pytest.raises(Failed, match="absent"):
        trainer.run([loss, "absent"], **FEED)
    trainer("SetMemoryBudget", 100)
    with pytest.raises(Failed, match="budget"):
        trainer.run([loss])
    assert_same_bytes(trainer.state(), state())
    trainer("SetMemoryBudget", -1)
    assert_same_bytes(trainer.run([loss]), Runner()([loss], **FEED))
    trainer.run()
    with pytest.raises(Failed, match="WRONG_STATE"):
        trainer.read("GetOutputHandle", loss)


def test_variables_and_the_rate_are_set(trainer, loss):
    w = noise(32, 1, seed=1)
    trainer.run(**FEED)
    Runner()([], **FEED)
    trainer("SetVariable", "w", type_of(w), w, w.size)
    trainer("SetLearningRate", 0.5)
    static.default_main_program().set_state_dict({"w": w, "adam_0.learning_rate": 0.5})
    w[:] = 0
    assert_same_bytes(trainer.run([loss]), Runner()([loss], **FEED))
    assert_same_bytes(trainer.state(), state())


def test_bad_settings_are_refused(trainer, loss, create, tmp_path):
    w = noise(32)
    for cause, *call in [
        ("not -1", "SetNumThreads", -1),
        ("sometimes", "SetRecompute", "sometimes"),
        ("-2 bytes", "SetMemoryBudget", -2),
        ("cannot be nan", "SetLearningRate", float("nan")),
        ("no schedule", "StepSchedule", 0.1),
        ("not 31", "SetVariable", "w", type_of(w), w, 31),
        ("WRONG_TYPE", "SetVariable", "w", CONSTANTS["INT32"], w, 32),
        ("not a weight", "SetVariable", loss, type_of(w), w, 1),
        ("FILE_", "Save", tmp_path / "start.oarckpt/below"),
    ]:
        with pytest.raises(Failed, match=cause):
            trainer(*call)
    assert_same_bytes(trainer.state(), state())
    trainer("SaveInferenceModel", tmp_path / "model", ["ids", "y"], 2, [loss], 1)
    with pytest.raises(Failed, match="is an inference model"):
        create("TrainerCreate", tmp_path / "model")
    with pytest.raises(Failed, match="FILE_NOT_FOUND"):
        create("TrainerCreate", tmp_path / "absent")


def saved_trainer(create, folder):
    Runner().startup()
    static.save(static.default_main_program(), folder / "start")
    return Trainer(create, folder / "start")


@pytest.mark.parametrize("merged", [False, True])
def test_the_optimizer_is_found_by_its_updates_and_not_by_a_name(create, tmp_path, merged):
    """The only update reads the rate times a factor, and another variable is named like a rate."""
    decoy = static.create_global_var([], 3, "float64", persistable=True, name="my.learning_rate")
    w = paddle.create_parameter([2], "float64", attr=paddle.ParamAttr("w", learning_rate=0.5))
    optimizer = paddle.optimizer.SGD(0.1, name="first.of.all")
    if merged:
        optimizer = paddle.incubate.optimizer.GradientMergeOptimizer(optimizer, 2)
    optimizer.minimize((w * decoy).sum())
    trainer = saved_trainer(create, tmp_path)
    trainer("SetLearningRate", 0.25)
    assert trainer.read("GetVariable", "first.of.all_0.learning_rate") == 0.25
    assert trainer.read("GetVariable", "my.learning_rate") == 3


@pytest.mark.parametrize(
    ("count", "message"),
    [(0, "has no optimizer"), (2, "sgd_0.learning_rate, sgd_1.learning_rate")],
)
def test_setting_the_rate_needs_exactly_one_optimizer(create, tmp_path, count, message):
    weights = [parameter(noise(2)) for _ in range(2)]
    for w in weights[:count]:
        paddle.optimizer.SGD().minimize(w.sum())
    with pytest.raises(Failed, match=message):
        saved_trainer(create, tmp_path)("SetLearningRate", 0.25)


def test_the_optimizer_is_found_in_a_checkpoint_of_format_version_1(create):
    trainer = Trainer(create, ROOT / "tests/framework/version_1/tagger.oarckpt")
    trainer("SetLearningRate", 0.25)
    assert trainer.read("GetVariable", "adam_0.learning_rate") == 0.25
