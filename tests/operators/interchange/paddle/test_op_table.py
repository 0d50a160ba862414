"""The small models of in_paddle/small_models.py, as Paddle exports them, give what Paddle gives."""

import re
from pathlib import Path

import pytest

from operators.interchange.paddle.reference import (
    assert_agree,
    in_paddle,
    load_in_onnxruntime,
    recorded_runs,
)

SOURCE = (Path(__file__).parent / "in_paddle/small_models.py").read_text()
NAMES = re.findall(r"^@model\(.*\)\ndef (\w+)", SOURCE, re.M)
# The ops of a model whose name starts with "old" are only found in a ProgramDesc.
MODELS = {"json": [name for name in NAMES if not name.startswith("old")], "pdmodel": NAMES}
# The op that ONNX cannot express, for each model that has one.
NOT_IN_ONNX = {
    "decaying_suppression": "multiclass_nms3",
    "linear_systems": "cholesky",
    "random_numbers": "uniform",
}


@pytest.mark.parametrize(("form", "name"), [(f, name) for f in MODELS for name in MODELS[f]])
def test_a_model_agrees_with_paddle(form, name, load, made_once):
    def export(root):
        in_paddle(3 if form == "json" else 2, "export.py", root, *MODELS[form])

    folder = made_once(f"small_models_{form}", export) / name
    runs = recorded_runs(folder)
    if name in NOT_IN_ONNX and load is load_in_onnxruntime:
        with pytest.raises(NotImplementedError, match=NOT_IN_ONNX[name]):
            load(folder / f"model.{form}")
        return
    run = load(folder / f"model.{form}")
    for inputs, outputs in runs:
        assert_agree(run(inputs), outputs, (folder / "labels.txt").read_text().splitlines())


@pytest.mark.parametrize("name", ["Recurrent", "Loops"])
@pytest.mark.parametrize("release", [2, 3])
def test_a_layer_that_jit_saved(release, name, load, made_once):
    root = made_once(f"traced_{release}", lambda root: in_paddle(release, "traced_models.py", root))
    run = load(root / name)
    for inputs, outputs in recorded_runs(root / name):
        assert_agree(run(inputs), outputs)
