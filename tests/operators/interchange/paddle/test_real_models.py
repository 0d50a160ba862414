"""Published models, and published programs with seeded weights, give what Paddle gives."""

import json
from dataclasses import dataclass

import numpy as np
import pytest

from measuring.serving.paddle_files import program_in, with_seeded_weights
from operators.interchange.paddle.reference import (
    TOLERANCE,
    assert_agree,
    data,
    difference,
    in_paddle,
    recorded_runs,
)


def noise(*shape):
    return lambda: [np.random.default_rng(shape).standard_normal(shape, "float32")]


def photos(batch, height, width, names=("chelsea", "coffee")):
    """Unlike noise, two photographs still differ after a network has averaged over them."""

    def make():
        image = pytest.importorskip("PIL.Image", reason="Pillow is missing: run tools/setup --dev")
        images = [image.open(data(f"images/{name}.png")).convert("RGB") for name in names[:batch]]
        pixels = np.stack([each.resize((width, height)) for each in images]).transpose(0, 3, 1, 2)
        return [np.ascontiguousarray(pixels / 64 - 2, "float32")]

    return make


def text(batch, height, width):
    """Parts of a printed page, each of which starts at a line."""

    def make():
        (page,) = photos(1, 333, 516, ["bw_text"])()[0] / 2
        tops = range(18, 18 + 29 * batch, 29)
        return [np.stack([page[:, top : top + height, 16 : 16 + width] for top in tops])]

    return make


def numbers(*values):
    return lambda: [np.array(value, "int64") for value in values]


@dataclass
class Case:
    inputs: list  # For each run, a function that makes its inputs.
    # For a program without weights: with this gain its outputs neither vanish nor saturate.
    gain: float | None = None


CASES = {
    "fluid_blazeface": Case([photos(1, 128, 128), photos(2, 96, 160)]),
    "fluid_fit_a_line_2018": Case([noise(1, 13), noise(5, 13)]),
    "fluid_mtcnn_rnet": Case([photos(1, 24, 24), noise(3, 3, 24, 24)]),
    "fluid_uci_housing": Case([noise(1, 13), noise(5, 13)]),
    "mtcnn_pnet": Case([photos(1, 14, 14), photos(2, 37, 50)]),
    "mtcnn_rnet": Case([photos(1, 24, 24), noise(3, 3, 24, 24)]),
    "pir_ifelse": Case([numbers(1, 1), numbers(1, 2), numbers(2, 1), numbers(0, 0)]),
    "ppocr_mobile_v2_cls": Case([text(1, 32, 100), photos(2, 48, 192)]),
    "ppocr_mobile_v2_rec_en": Case([text(1, 32, 100), text(2, 32, 171)]),
    "ppocr_v3_det": Case([text(1, 96, 128), text(2, 64, 96)]),
    "fluid_mobilenet_v1": Case([photos(1, 224, 224), photos(2, 64, 96)], gain=1.4),
    "pir_ppocr_v5_cls": Case([photos(1, 80, 160), photos(2, 48, 96)], gain=1.6),
    "pir_ppocr_v5_mobile_det": Case([photos(1, 96, 128), photos(2, 64, 32)], gain=1.5),
    "pir_ppocr_v5_mobile_rec": Case([photos(1, 48, 160), photos(2, 48, 72)], gain=1.5),
    "pir_slanet_table": Case([photos(1, 96, 128), photos(2, 64, 64)], gain=1.5),
    "pplcnet_orientation": Case([photos(1, 224, 224), photos(2, 64, 96)], gain=1.8),
    "ppocr_v3_rec_en": Case([photos(1, 48, 160), photos(2, 48, 72)], gain=1.8),
    "ppocr_v4_det": Case([photos(1, 96, 128), photos(2, 64, 32)], gain=1.5),
    "resnet50": Case([photos(1, 96, 96), photos(2, 32, 64)], gain=0.8),
    "slanet_table": Case([photos(1, 96, 128), photos(2, 64, 64)], gain=1.5),
}
REFUSED = {
    "paddle/custom_op_gap": "ops that Oarlock lacks: .*gap",
    "paddle-programs/fluid_lac_key_bilstm": "the input '(word|entity)' is a LoD tensor",
}


def prepare(name, folder):
    """Lays a case out as in_paddle/predict.py takes it, with the model in `model/`."""
    case, model = CASES[name], folder / "model"
    folder.mkdir()
    if case.gain is None:
        model.symlink_to(data(f"paddle/{name}").resolve())
        program = program_in(model)
        weights = program.with_suffix(".pdiparams")
    else:
        program, weights = with_seeded_weights(data(f"paddle-programs/{name}"), model, case.gain)
    paths = [program, weights] if program.suffix or weights.exists() else [model]
    (folder / "model.txt").write_text(json.dumps([str(path) for path in paths]))
    for run, make in enumerate(case.inputs):
        np.savez(folder / f"inputs_{run}.npz", *make())


@pytest.fixture
def folder(name, made_once):
    """The case, with Paddle's outputs. One process of Paddle runs all cases."""

    def make(root):
        for each in CASES:
            if not (root / each).exists():
                prepare(each, root / each)
        in_paddle(3, "predict.py", *(root / each for each in CASES))

    return made_once("real_models", make) / name


@pytest.mark.parametrize("name", CASES)
def test_a_model_agrees_with_paddle(name, folder, load):
    runs = recorded_runs(folder)
    if CASES[name].gain is not None:
        for output in runs[1][1]:
            assert difference(*output) > 100 * TOLERANCE, "the output hardly depends on the input"
    run = load(folder / "model")
    for inputs, outputs in runs:
        assert all(output.size > 0 for output in outputs)
        assert_agree(run(inputs), outputs)


@pytest.mark.parametrize("path", REFUSED)
def test_what_cannot_run_is_refused(path, load):
    with pytest.raises(NotImplementedError, match=REFUSED[path]):
        load(data(path))


def test_every_model_in_the_data_has_a_case():
    found = {model.name for part in ("paddle", "paddle-programs") for model in data(part).iterdir()}
    assert found == set(CASES) | {path.split("/")[1] for path in REFUSED}
