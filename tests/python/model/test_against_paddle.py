"""One script calls back, returns and saves the same under Paddle and under Oarlock."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from python.paddle.test_scripts import ONE_THREAD, PEERS_PYTHON, require


def tour(python, framework, folder):
    folder.mkdir()
    command = [python, Path(__file__).with_name("tour.py"), framework]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | ONE_THREAD, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "tour.json").read_text())


def assert_alike(ours, theirs, *path):
    if isinstance(theirs, dict):
        assert sorted(ours) == sorted(theirs), path
        for key in theirs:
            assert_alike(ours[key], theirs[key], *path, key)
    elif isinstance(theirs, list):
        for index, pair in enumerate(zip(ours, theirs, strict=False)):
            assert_alike(*pair, *path, index)
        assert len(ours) == len(theirs), path
    else:
        close = pytest.approx(theirs, rel=1e-3, abs=1e-4) if type(theirs) is float else theirs
        assert ours == close, path


def test_a_tour_of_model(tmp_path):
    require("paddlepaddle")
    ours = tour(sys.executable, "oarlock", tmp_path / "ours")
    assert_alike(ours, tour(PEERS_PYTHON, "paddle", tmp_path / "theirs"))
    rates = [event[-1] for event in ours["plateau"][1:] if event[0] == "on_epoch_end"]
    assert len(rates) < 40, "it did not stop early"
    assert len(set(rates)) > 2, "the plateau did not lower the rate"
