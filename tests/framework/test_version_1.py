"""Files of format version 1 must open, and mean the same, in every release. Never rewrite them."""

import json
from pathlib import Path

import numpy as np
from safetensors import safe_open

from oarlock import static
from support import assert_close

PREFIX = Path(__file__).parent / "version_1" / "tagger"
FEED = {"ids": np.array([[0, 1], [2, 3], [4, 0]]), "lengths": np.array([3, 2])}


def test_the_inference_model(run):
    program, feeds, fetches = static.load_inference_model(PREFIX)
    assert feeds == ["ids", "lengths"]
    expected = [
        [0.376632, -0.575293, -0.604459, -0.313683, 0.277983],
        [-0.036876, 0.284082, 0.002011, 0.310237, -0.211402],
    ]
    assert_close([run(fetches, program, **FEED)[0][0]], [expected])


def test_training_resumes_from_the_checkpoint(run):
    with safe_open(PREFIX.with_suffix(".oarckpt"), "numpy") as file:
        program = static.Program.parse_from_string(file.get_tensor("@program").tobytes())
        loss = json.loads(file.metadata()["fetches"])
    static.load(program, PREFIX)
    assert_close([run(loss, program, **FEED)[0] for _ in range(3)], [1.314475, 1.131862, 1.103483])
