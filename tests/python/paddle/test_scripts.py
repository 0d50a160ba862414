"""The scripts print the same losses under Paddle and under Oarlock, from the same weights."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from measuring.common.environment import ROOT, installed_version

HERE = Path(__file__).parent
PEERS_PYTHON = ROOT / ".venv-peers/bin/python"
SCRIPTS = sorted(HERE.glob("scripts/*.py"))
TODAYS_SCRIPTS = sorted(HERE.glob("todays_scripts/*.py"))
STEPS, TOLERANCE = 20, 1e-4

# Paddle 3 runs these only under FLAGS_enable_pir_api=0. Its newer kind of program has no
# static.nn.conv2d or embedding, test clones or clipping by value.
OLD_PROGRAMS = {"lenet", "resnet", "word2vec"}
# Paddle and conda's NumPy each bring an OpenMP, and the two stall on a busy machine.
ONE_THREAD = {
    "KMP_AFFINITY": "disabled",
    "MKL_THREADING_LAYER": "sequential",
    "OMP_NUM_THREADS": "1",
}


def require(distribution):
    if not (PEERS_PYTHON.exists() and installed_version(str(PEERS_PYTHON), distribution)):
        pytest.skip(f"{distribution} is not in .venv-peers: run tools/setup_peers")


def launch(*command, **environment):
    env = os.environ | ONE_THREAD | environment
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_same_losses(ours, theirs):
    for printed in (theirs, ours):
        assert "Traceback" not in printed, printed
    ours, theirs = (np.loadtxt(printed.splitlines(), ndmin=2) for printed in (ours, theirs))
    assert len(theirs) == STEPS
    assert theirs[-3:, 0].mean() < 0.9 * theirs[:3, 0].mean(), "the script does not learn"
    np.testing.assert_allclose(ours, theirs, TOLERANCE)


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    """What each script prints, by the name of the script and of the framework."""
    require("paddlepaddle")
    folder, runner = tmp_path_factory.mktemp("scripts"), HERE / "run_scripts.py"
    for old in (False, True):
        chosen = [script for script in SCRIPTS if (script.stem in OLD_PROGRAMS) == old]
        launch(PEERS_PYTHON, runner, "paddle", folder, *chosen, FLAGS_enable_pir_api="10"[old])
    launch(sys.executable, runner, "oarlock", folder, *SCRIPTS)
    return lambda name, framework: (folder / f"{name}.{framework}").read_text()


@pytest.mark.parametrize("name", [script.stem for script in SCRIPTS])
def test_a_script_prints_what_it_does_under_paddle(name, printed):
    assert_same_losses(printed(name, "oarlock"), printed(name, "paddle"))


@pytest.fixture(scope="module")
def paddles_folder(tmp_path_factory):
    require("paddlepaddle")
    folder = tmp_path_factory.mktemp("todays_scripts")
    launch(PEERS_PYTHON, HERE / "run_todays_script.py", "paddle", folder, *TODAYS_SCRIPTS)
    return folder


@pytest.mark.parametrize("script", TODAYS_SCRIPTS, ids=lambda script: script.stem)
def test_a_script_in_todays_style_prints_what_it_does_under_paddle(script, paddles_folder):
    """Each has a process of its own, which has yet to find out that it wants values."""
    launch(sys.executable, HERE / "run_todays_script.py", "oarlock", paddles_folder, script)
    files = (paddles_folder / f"{script.stem}.{side}" for side in ("oarlock", "paddle"))
    assert_same_losses(*(file.read_text() for file in files))


@pytest.mark.parametrize("name", ["static_rnn", "ctc"])
def test_what_paddle_cannot_run_agrees_with_pytorch(name):
    """Paddle 3.3 has no StaticRNN, and a static graph that trains with its ctc_loss hangs."""
    require("torch")
    script = HERE / f"against_torch/{name}.py"
    assert_same_losses(
        launch(sys.executable, script, "oarlock"), launch(PEERS_PYTHON, script, "torch")
    )
