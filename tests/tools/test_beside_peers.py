"""Oarlock shares a process with each of its peers, whichever is imported first."""

import functools
import os
import subprocess
from pathlib import Path

import pytest

import oarlock
from measuring.common.environment import installed_version

PEERS_PYTHON = Path(__file__).resolve().parents[2] / ".venv-peers/bin/python"

pytestmark = pytest.mark.skipif(not PEERS_PYTHON.exists(), reason="run tools/setup_peers first")

# An editable install keeps the Python files and the extension in different folders. Only these are
# lent to the peers' interpreter, which keeps its own NumPy.
IMPORT_OARLOCK = f"""
import importlib.util, sys
spec = importlib.util.spec_from_file_location(
    "oarlock", {oarlock.__file__!r},
    submodule_search_locations={[os.path.dirname(m.__file__) for m in (oarlock, oarlock._core)]!r})
oarlock = sys.modules["oarlock"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(oarlock)
"""
USE_OARLOCK = """
program = oarlock.static.Program()
with oarlock.static.program_guard(program):
    data = oarlock.static.data("x", x.shape, "float32")
    product = data @ data
program = oarlock.static.Program.parse_from_string(program.serialize_to_string())
check(oarlock.static.Executor(num_threads=2).run(program, {"x": x}, [product.name])[0])
"""
ONNX_MODEL = """
from onnx import TensorProto, checker, helper
x_info, y_info = (helper.make_tensor_value_info(n, TensorProto.FLOAT, x.shape) for n in "xy")
graph = helper.make_graph([helper.make_node("MatMul", ["x", "x"], ["y"])], "g", [x_info], [y_info])
model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
checker.check_model(model)
"""
USE_PEER = {
    "torch": "check((torch.tensor(x) @ torch.tensor(x)).numpy())",
    "jax": "check(jax.jit(lambda a: a @ a)(x))",
    "paddle": "check((paddle.to_tensor(x) @ paddle.to_tensor(x)).numpy())",
    "onnx": f"""{ONNX_MODEL}
from onnx.reference import ReferenceEvaluator
check(ReferenceEvaluator(model).run(None, dict(x=x))[0])""",
    "onnxruntime": f"""{ONNX_MODEL}
session = onnxruntime.InferenceSession(
    model.SerializeToString(), providers=["CPUExecutionProvider"])
check(session.run(None, dict(x=x))[0])""",
}
# NumPy is imported first: in a conda environment, its self-check can stall under `import paddle`.
DATA = """
import numpy as np
x = np.ones((256, 256), "float32")
def check(y):
    np.testing.assert_array_equal(y, 256 * x)
"""

# Paddle and conda's NumPy each bring an OpenMP. On a busy machine they stall, without Oarlock too.
ONE_OPENMP = {"KMP_AFFINITY": "disabled", "KMP_USE_YIELD": "0", "MKL_THREADING_LAYER": "sequential"}


def run(*parts):
    """What the script prints, with the digits left out, as logs hold times and process ids."""
    command = [PEERS_PYTHON, "-I", "-c", "\n".join(parts)]
    env = os.environ | (ONE_OPENMP if "import paddle" in parts else {})
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return ["".join(c for c in out if not c.isdigit()) for out in (result.stdout, result.stderr)]


@functools.cache
def printed_alone(peer):
    return run(DATA, f"import {peer}", USE_PEER[peer])


@pytest.mark.parametrize("oarlock_first", [True, False], ids=["oarlock_first", "peer_first"])
@pytest.mark.parametrize("peer", USE_PEER)
def test_both_compute_and_nothing_more_is_printed(peer, oarlock_first):
    if not installed_version(str(PEERS_PYTHON), "paddlepaddle" if peer == "paddle" else peer):
        pytest.skip(f"{peer} is not in .venv-peers")
    imports = [IMPORT_OARLOCK, f"import {peer}"][:: 1 if oarlock_first else -1]
    assert run(DATA, *imports, USE_OARLOCK, USE_PEER[peer], USE_OARLOCK) == printed_alone(peer)
