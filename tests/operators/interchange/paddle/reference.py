"""Running a model in Paddle and in Oarlock, and comparing the two."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from measuring.common.environment import ROOT, installed_version
from oarlock import inference, static

TOLERANCE = 1e-4  # Of the largest magnitude in an output.
# Paddle and conda's NumPy each bring an OpenMP, and the two stall on a busy machine.
ONE_THREAD = {
    "KMP_AFFINITY": "disabled",
    "MKL_THREADING_LAYER": "sequential",
    "OMP_NUM_THREADS": "1",
}


def data(path):
    """A path in the folder of real models and images. Without that folder the test is skipped."""
    if not (folder := os.environ.get("OARLOCK_TEST_DATA")):
        pytest.skip(f"set OARLOCK_TEST_DATA to the folder that holds {path}")
    return Path(folder, path)


def paddle_environment(release):
    """The virtual environment that has this release. Without one the test is skipped."""
    folder = ROOT / {2: ".venv-paddle2", 3: ".venv-peers"}[release]
    python = folder / "bin/python"
    if not (python.exists() and installed_version(str(python), "paddlepaddle")):
        pytest.skip(f"Paddle {release} is missing: run tools/setup_peers")
    return folder


def in_paddle(release, script, *args):
    """Runs a script of in_paddle/. Without Paddle the test is skipped."""
    python = paddle_environment(release) / "bin/python"
    command = [python, Path(__file__).parent / "in_paddle" / script, *args]
    env = os.environ | ONE_THREAD
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


def recorded_runs(folder):
    """The (inputs, outputs) of each run that Paddle made in the folder."""
    error = folder / "error.txt"
    assert not error.exists(), f"Paddle itself failed: {error.read_text()}"
    inputs, outputs = (
        [list(np.load(file).values()) for file in sorted(folder.glob(f"{side}_*.npz"))]
        for side in ("inputs", "outputs")
    )
    assert inputs
    return list(zip(inputs, outputs, strict=True))


def load_in_executor(path):
    executor, scope = static.Executor(num_threads=1), static.Scope()
    with static.scope_guard(scope):
        program, feeds, fetches = static.load_inference_model(path, executor)

    def run(inputs):
        with static.scope_guard(scope):
            return executor.run(program, dict(zip(feeds, inputs, strict=True)), fetches)

    return run


def load_natively(path):
    return inference.create_predictor(inference.Config(path)).run


def load_in_onnxruntime(path):
    config = inference.Config(path)
    config.enable_onnxruntime()
    return inference.create_predictor(config).run


# The ways to serve a model. Each takes a path, and gives a function from a list of inputs to a list
# of outputs.
LOADERS = {
    "executor": load_in_executor,
    "native": load_natively,
    "onnxruntime": load_in_onnxruntime,
}


def difference(ours, theirs):
    """As a share of the scale of `theirs`."""
    scale = np.abs(theirs.astype("float64")).max(initial=0)
    return np.abs(ours.astype("float64") - theirs).max(initial=0) / (scale or 1)


def assert_agree(ours, theirs, labels=None):
    """Names every output that differs, not only the first."""
    assert len(ours) == len(theirs)
    faults = []
    for label, mine, right in zip(labels or range(len(ours)), ours, theirs, strict=True):
        allowed = TOLERANCE if right.dtype.kind == "f" else 0
        if (mine.dtype, mine.shape) != (right.dtype, right.shape):
            faults.append(
                f"{label}: {mine.dtype}{list(mine.shape)}, not {right.dtype}{list(right.shape)}"
            )
        elif not difference(mine, right) <= allowed:
            faults.append(f"{label}: off by {difference(mine, right):.2g} of its scale")
    assert not faults, "outputs differ from Paddle's:\n" + "\n".join(faults)
