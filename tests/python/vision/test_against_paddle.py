"""The transforms, models, data sets and `paddle.save`, held against one run of Paddle."""

import os
import pickle
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest

import oarlock as paddle
from measuring.common.environment import ROOT, installed_version
from support import assert_close

pytest.importorskip("PIL")
SCRIPT = Path(__file__).with_name("cases.py")
CASES = runpy.run_path(str(SCRIPT))
FILES = runpy.run_path(str(SCRIPT.with_name("data_files.py")))


def check_same(ours, theirs, tolerance, context):
    assert (ours[0], ours[1].dtype) == (theirs[0], theirs[1].dtype), context
    np.testing.assert_allclose(ours[1], theirs[1], 0, tolerance, err_msg=context, strict=True)


def check_transforms(results):
    for index, (name, arguments, kinds) in enumerate(CASES["TRANSFORMS"]):
        for kind in kinds.split():
            if kind == "array" and (index, kind) not in results:
                continue
            # OpenCV computes in fixed point, and has only 256 hues.
            levels = 12 if name in ("HueTransform", "ColorJitter") else 1
            tolerance = {"tensor": 1e-5, "array": levels}.get(kind, 0)
            ours = CASES["transform"](paddle, name, arguments, kind)
            check_same(ours, results[index, kind], tolerance, f"{name} {arguments} of {kind}")


def check_models(results, folder):
    for name, arguments, shape in CASES["MODELS"]:
        model = getattr(paddle.vision, name)(**arguments)
        assert model.set_state_dict(paddle.load(folder / f"{name}.pdparams")) == ([], [])
        model.eval()
        assert np.abs(results[name][0] - results[name][1]).max() > 0.05, name
        assert_close([model(CASES["images"](shape))], [results[name]], 1e-3, name)
        (folder / f"{name}.pdparams").unlink()
    for name in CASES["LARGE_MODELS"]:
        assert CASES["shapes"](paddle, name) == results[name], name


# One test, so that Paddle starts in one worker only.
def test_paddle_agrees(values, tmp_path):
    peers = ROOT / ".venv-peers/bin/python"
    if not (peers.exists() and installed_version(str(peers), "paddlepaddle")):
        pytest.skip("paddlepaddle is not in .venv-peers: run tools/setup_peers")
    FILES["write_all"](tmp_path)
    lenet, x = paddle.vision.LeNet(), CASES["images"]((1, 28, 28))
    adam = paddle.optimizer.Adam(
        paddle.optimizer.lr.StepDecay(0.01, 2), parameters=lenet.parameters()
    )
    paddle.jit.to_static(lambda x: (lenet(x).sum().backward(), adam.step()))(x)
    paddle.save(lenet.state_dict(), tmp_path / "ours.pdparams")
    paddle.save(adam.state_dict(), tmp_path / "ours.pdopt")

    environment = os.environ | {"OMP_NUM_THREADS": "1", "KMP_AFFINITY": "disabled"}
    done = subprocess.run(
        [peers, SCRIPT, tmp_path], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    results = pickle.loads((tmp_path / "results.pickle").read_bytes())

    assert_close([lenet(x)], [results["ours"]])
    np.testing.assert_equal(results["nest"], adam.state_dict())
    pairs = zip(CASES["samples"](paddle, tmp_path), results["samples"], strict=True)
    for index, (ours, theirs) in enumerate(pairs):
        check_same(ours, theirs, 0, f"field {index}")
    check_transforms(results)
    check_models(results, tmp_path)
