"""A fit that is killed resumes to the same bytes, and no fit destroys another's checkpoints."""

import random
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import oarlock as paddle
from oarlock import nn

SCRIPT = Path(__file__).with_name("killed_fit.py")
pytestmark = pytest.mark.usefixtures("values")


def run(folder, *arguments):
    folder.mkdir(exist_ok=True)
    command = [sys.executable, SCRIPT, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


def assert_same_results(first, second, rank=0):
    for name in (f"result{rank}", "run/final", "run/best_model", "run/3"):
        files = (folder / f"{name}.pdparams" for folder in (first, second))
        np.testing.assert_equal(*(paddle.load(file, return_numpy=True) for file in files))


@pytest.mark.parametrize(
    ("rate", "moments"),
    [("plateau", ["batch:5", "write:3", "eval:2", "batch:15"]), ("schedule", ["batch:12"])],
)
def test_a_killed_fit_resumes_to_the_same_bytes(tmp_path, rate, moments):
    whole = run(tmp_path / "whole", "never", rate)
    assert whole.returncode == 0, whole.stderr
    assert "Stopping early after 6 evaluations" in whole.stdout
    for moment in moments:
        done = run(tmp_path / "broken", moment, rate)
        assert done.returncode in (-signal.SIGKILL, -signal.SIGXFSZ), done.stderr
    done = run(tmp_path / "broken", "never", rate)
    assert done.returncode == 0, done.stderr
    assert "Resuming" in done.stdout
    assert "Epoch 1/" not in done.stdout
    assert_same_results(tmp_path / "whole", tmp_path / "broken")


def batches():
    x = np.random.default_rng(0).standard_normal((5, 4, 3), "float32")
    yield from zip(x, x.sum(-1, keepdims=True), strict=True)


def fitted(folder, epochs, width=3, seed=1, data=batches, **options):
    paddle.seed(seed)
    model = paddle.Model(nn.Sequential(nn.Linear(3, width), nn.Dropout(), nn.Linear(width, 1)))
    model.prepare(paddle.optimizer.Adam(0.1, parameters=model.parameters()), nn.MSELoss())
    model.fit(data, epochs=epochs, save_dir=folder, verbose=0, **options)
    return [x.numpy() for x in model.parameters()]


class Interrupt(paddle.callbacks.Callback):
    def __init__(self, step):
        self.check = lambda now: now == step

    def on_train_batch_end(self, step, logs):
        if self.check(step):
            raise KeyboardInterrupt


def test_a_generator_resumes_in_the_middle_and_a_finished_fit_goes_on(tmp_path, capsys):
    options = {"resume": True, "save_steps": 1}
    with pytest.raises(KeyboardInterrupt):
        fitted(tmp_path, 2, callbacks=Interrupt(3), **options)
    two = fitted(tmp_path, 2, seed=2, callbacks=Interrupt(None), **options)
    assert "epoch 1, step 4" in capsys.readouterr().out
    np.testing.assert_equal(two, fitted(None, 2))
    np.testing.assert_equal(two, fitted(tmp_path, 2, seed=3, callbacks=Interrupt(0), **options))
    assert "ended after 2 epochs" in capsys.readouterr().out
    three = fitted(tmp_path, 3, seed=4, callbacks=Interrupt(None), **options)
    np.testing.assert_equal(three, fitted(None, 3))


class GlobalNoise(paddle.io.Dataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        return np.random.rand(3), np.array([random.random()])


def test_a_data_set_may_draw_from_the_global_generators(tmp_path):
    def fit(folder, seed, step):
        np.random.seed(seed)
        random.seed(seed)
        options = {"resume": True, "save_steps": 1, "callbacks": Interrupt(step)}
        return fitted(tmp_path / folder, 2, data=GlobalNoise(), **options)

    with pytest.raises(KeyboardInterrupt):
        fit("broken", 1, 3)
    np.testing.assert_equal(fit("broken", 2, None), fit("whole", 1, None))


def test_a_new_fit_trains_and_keeps_the_files_of_the_last(tmp_path, capsys):
    fitted(tmp_path, 2)
    before = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    np.testing.assert_equal(fitted(tmp_path, 1, seed=2), fitted(None, 1, seed=2))
    assert "earlier_1" in capsys.readouterr().out
    assert {file.name: file.read_bytes() for file in (tmp_path / "earlier_1").iterdir()} == before
    assert (tmp_path / "final.pdparams").read_bytes() != before["final.pdparams"]


def test_what_cannot_be_resumed(tmp_path):
    with pytest.raises(ValueError, match="needs a save_dir"):
        fitted(None, 1, resume=True)
    fitted(tmp_path, 1)
    with pytest.raises(ValueError, match="differs in the weights"):
        fitted(tmp_path, 2, width=4, resume=True)
    with pytest.raises(ValueError, match="differs in accumulate_grad_batches"):
        fitted(tmp_path, 2, accumulate_grad_batches=2, resume=True)
    state = tmp_path / "fit.pdstate"
    state.write_bytes(state.read_bytes()[:100])
    with pytest.raises(ValueError, match="cannot load"):
        fitted(tmp_path, 2, resume=True)


def test_what_a_callback_has_unfrozen_stays_so(tmp_path):
    class Staged(paddle.callbacks.Callback):
        def on_epoch_end(self, epoch, logs=None):
            self.model.network.weight.trainable |= epoch == 0

    def weights_after(folder, *epochs):
        for count in epochs:
            paddle.seed(0)
            model = paddle.Model(paddle.nn.Linear(2, 2))
            model.network.weight.trainable = False
            model.prepare(
                paddle.optimizer.Adam(0.1, parameters=model.parameters()), paddle.nn.MSELoss()
            )
            data = [[np.eye(2, dtype="float32")] * 2]
            model.fit(
                data, epochs=count, verbose=0, callbacks=Staged(), save_dir=folder, resume=True
            )
        return model.network.weight.numpy().tobytes()

    assert weights_after(tmp_path / "broken", 2, 4) == weights_after(tmp_path / "whole", 4)
