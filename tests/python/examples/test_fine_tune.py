import argparse
import gzip
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from measuring.common.environment import ROOT, TOOLS, installed_version
from oarlock.examples import fine_tune
from oarlock.examples.fashion_mnist import DATA, load
from operators.interchange.onnx.importing.graphs import in_onnxruntime, parse, write
from support import noise

PEERS_PYTHON = ROOT / ".venv-peers/bin/python"

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="install Debian's dataset-fashion-mnist")

SMALL = """g (float[N, 3, H, W] x) => (float[N, 4] y) {
    c = Conv<strides = [8, 8]>(x, kernel)
    r = Relu(c)
    features = Reshape(r, shape)
    y = Gemm(features, dense)
}"""


def small_model(folder):
    weights = {"kernel": noise(8, 3, 8, 8) / 10, "dense": noise(392, 4), "shape": [0, 392]}
    return write(folder, parse(SMALL, **weights))


def test_it_learns_and_writes_onnx(example, tmp_path):
    example.run(small_model(tmp_path), "--steps", 300)
    assert example.figure("test accuracy") > 60
    images, labels = load(DATA, "t10k")
    feed = {"x": fine_tune.prepared(images[:500], (-1, -1))}
    assert np.mean(in_onnxruntime("tuned.onnx", feed)[0].argmax(1) == labels[:500]) > 0.6


def test_bad_input_gets_one_line(example, tmp_path):
    assert "is the model itself" in example.refusal(small_model(tmp_path), "--output", "model.onnx")
    assert "is the model itself" in example.refusal("model", "--output", "model.onnx")
    assert "is the model itself" in example.refusal(".", "--output", "model.onnx")
    assert "is a folder" in example.refusal("model.onnx", "--output", ".")
    assert "cannot save in model.onnx" in example.refusal("model", "--output", "model.onnx/a")
    Path("packed.onnx").write_bytes(gzip.compress(b"model"))
    assert "a gzip archive" in example.refusal("packed.onnx")
    write(tmp_path, parse("g (string[2] x) => (string[2] y) { y = StringConcat(x, x) }"))
    assert "lacks: StringConcat" in example.refusal("model.onnx")


def test_an_earlier_output_stays_until_training_has_ended(tmp_path, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    output = tmp_path / "tuned.onnx"
    output.write_bytes(b"an earlier result")
    monkeypatch.setattr(fine_tune.Tuner, "step", interrupted)
    args = argparse.Namespace(
        model=small_model(tmp_path), output=output, data=DATA, steps=1, seed=0
    )
    with pytest.raises(KeyboardInterrupt):
        fine_tune.run(args)
    assert output.read_bytes() == b"an earlier result"


def test_the_first_losses_of_resnet18_are_those_of_pytorch(tmp_path):
    if not PEERS_PYTHON.exists() or not installed_version(PEERS_PYTHON, "torch"):
        pytest.skip("run tools/setup_peers first")
    batches = list(fine_tune.batches(*load(DATA, "t10k"), steps=10, seed=0))
    np.savez(
        tmp_path / "batches",
        images=[fine_tune.prepared(images, (-1, -1)) for images, _ in batches],
        labels=[labels for _, labels in batches],
        rate=fine_tune.LEARNING_RATE,
        steps=fine_tune.STEPS,
    )
    script = [PEERS_PYTHON, Path(__file__).with_name("fine_tune_in_torch.py"), tmp_path]
    environment = os.environ | {"PYTHONPATH": str(TOOLS)}
    done = subprocess.run(script, env=environment, capture_output=True, text=True, timeout=600)
    if "huggingface_hub.errors" in done.stderr:
        pytest.skip("the pretrained weights cannot be downloaded")
    assert done.returncode == 0, done.stderr

    tuner = fine_tune.Tuner(tmp_path / "resnet18.onnx", fine_tune.STEPS)
    losses, expected = [tuner.step(*batch) for batch in batches], np.load(tmp_path / "losses.npy")
    print(f"The losses differ by at most {np.abs(losses - expected).max():.1e}: {losses}")
    np.testing.assert_allclose(losses, expected, rtol=0, atol=1e-3)
    assert losses[-1] < losses[0] - 0.1
