"""Each optimizer of operators/training/optimizer.h trains with the bytes of Python's."""

import ctypes
import subprocess
from pathlib import Path

import pytest

import oarlock as paddle
from oarlock import _core, static, utils
from support import Runner, assert_same_bytes, noise, parameter, state

# The call in C++, Python's class and arguments, and the states that a checkpoint has.
ADAM = {"learning_rate": 0.1, "beta1": 0.5, "beta2": 0.6, "epsilon": 0.01}
MOMENTS = "moment1 moment2"
OPTIMIZERS = [
    ("Sgd()", "SGD", {}, ""),
    ("Sgd(0.1)", "SGD", {"learning_rate": 0.1}, ""),
    ("Momentum()", "Momentum", {}, "velocity"),
    (
        "Momentum(0.1, 0.5, true)",
        "Momentum",
        {"learning_rate": 0.1, "momentum": 0.5, "use_nesterov": True},
        "velocity",
    ),
    ("Adam()", "Adam", {}, MOMENTS),
    ("Adam(0.1, 0.5, 0.6, 0.01, true)", "Adam", ADAM | {"amsgrad": True}, MOMENTS + " moment2_max"),
    ("AdamW()", "AdamW", {}, MOMENTS),
    (
        "AdamW(0.1, 0.5, 0.6, 0.01, 0.3, true)",
        "AdamW",
        ADAM | {"weight_decay": 0.3, "amsgrad": True},
        MOMENTS + " moment2_max",
    ),
    (
        "Adam(0.1, 0.5, 0.6, 0.01, false, true)",
        "Adam",
        ADAM | {"lazy_mode": True},
        MOMENTS,
    ),
    (
        "AdamW(0.1, 0.5, 0.6, 0.01, 0.3, false, true)",
        "AdamW",
        ADAM | {"weight_decay": 0.3, "lazy_mode": True},
        MOMENTS,
    ),
    ("Adamax()", "Adamax", {}, "moment inf_norm"),
    ("Adamax(0.1, 0.5, 0.6, 0.01)", "Adamax", ADAM, "moment inf_norm"),
    ("NAdam()", "NAdam", {}, MOMENTS),
    ("NAdam(0.1, 0.5, 0.6, 0.01, 0.3)", "NAdam", ADAM | {"momentum_decay": 0.3}, MOMENTS),
    ("RAdam()", "RAdam", {}, MOMENTS),
    ("RAdam(0.1, 0.5, 0.6, 0.01)", "RAdam", ADAM, MOMENTS),
    ("Adagrad(0.1)", "Adagrad", {"learning_rate": 0.1}, "moment"),
    (
        "Adagrad(0.1, 0.01, 2)",
        "Adagrad",
        {"learning_rate": 0.1, "epsilon": 0.01, "initial_accumulator_value": 2},
        "moment",
    ),
    ("Adadelta()", "Adadelta", {}, "avg_squared_grad avg_squared_update"),
    (
        "Adadelta(0.1, 0.01, 0.5)",
        "Adadelta",
        {"learning_rate": 0.1, "epsilon": 0.01, "rho": 0.5},
        "avg_squared_grad avg_squared_update",
    ),
    ("RmsProp(0.1)", "RMSProp", {"learning_rate": 0.1}, "momentum mean_square"),
    (
        "RmsProp(0.1, 0.5, 0.01, 0.3, true)",
        "RMSProp",
        {"learning_rate": 0.1, "rho": 0.5, "epsilon": 0.01, "momentum": 0.3, "centered": True},
        "momentum mean_square mean_grad",
    ),
    ("Lamb()", "Lamb", {}, MOMENTS),
    (
        "Lamb(0.1, 0, 0.5, 0.6, 0.01, true)",
        "Lamb",
        ADAM | {"lamb_weight_decay": 0, "always_adapt": True},
        MOMENTS,
    ),
]

SOURCE = """
#include <fstream>

#include "framework/formats/program_desc.h"
#include "operators/ops.h"
#include "operators/training/optimizer.h"

using namespace oarlock;

extern "C" void WritePrograms(int index, const char* folder) {
  Optimizer optimizer = std::vector<Optimizer>{OPTIMIZERS}.at(index);
  optimizer.name += "_0";  // Python numbers its optimizers.
  Program main, startup;
  const Value w = Parameter(main, "w", startup.Constant(Tensor::Of<float>({3, 1}, {1, -2, 3})));
  const Value ids = main.Data("ids", {2}, DType::kInt64);
  const Value rows = Call("embedding", {ids, w}, {{"sparse", true}});
  Minimize(Sum(Tanh(rows * main.Data("x", {3}))), optimizer, startup);
  std::ofstream(Str(folder, "/main"), std::ios::binary) << SerializeProgram(main);
  std::ofstream(Str(folder, "/startup"), std::ios::binary) << SerializeProgram(startup);
}
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("optimizers")
    calls = ", ".join(call for call, *_ in OPTIMIZERS)
    (folder / "programs.cc").write_text(SOURCE.replace("OPTIMIZERS", calls))
    flags = [*utils.op_library_flags(), "-O0", f"-Wl,-rpath,{Path(_core.__file__).parent}"]
    subprocess.run(["g++", "programs.cc", "-o", "programs.so", *flags], cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "programs.so"))


def trained(main, startup):
    run = Runner()
    with static.scope_guard(static.Scope()):
        run([], startup)
        for step in range(5):
            run([], main, ids=[step % 3, step // 2], x=noise(3, seed=step))
        return state()


def test_every_optimizer_of_python_is_in_the_table():
    others = {"Optimizer", "lr", "LBFGS"}  # Its line search is a loop in Python.
    assert {kind for _, kind, *_ in OPTIMIZERS} == set(paddle.optimizer.__all__) - others


@pytest.mark.parametrize("index", range(len(OPTIMIZERS)), ids=[call for call, *_ in OPTIMIZERS])
def test_the_same_persistables_with_the_same_bytes(library, index, tmp_path):
    _, kind, arguments, states = OPTIMIZERS[index]
    w = parameter([[1], [-2], [3]], name="w")
    rows = paddle.nn.functional.embedding(static.data("ids", [2], "int64"), w, sparse=True)
    loss = paddle.tanh(rows * static.data("x", [3])).sum()
    getattr(paddle.optimizer, kind)(**arguments).minimize(loss)
    in_python = trained(static.default_main_program(), static.default_startup_program())

    name = f"{kind.lower()}_0"
    names = {"w", f"{name}.learning_rate", f"{name}.step"}
    assert set(in_python) == names | {f"w.{name}.{each}" for each in states.split()}

    library.WritePrograms(index, bytes(tmp_path))
    files = [(tmp_path / file).read_bytes() for file in ("main", "startup")]
    assert_same_bytes(trained(*map(static.Program.parse_from_string, files)), in_python)
