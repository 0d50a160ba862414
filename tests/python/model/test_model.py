"""What Model does beyond Paddle's behaviour, and its errors."""

import struct
import sys

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import callbacks, io, nn, static
from oarlock.io._workers import sample_rng

pytestmark = pytest.mark.usefixtures("values")
X = np.random.default_rng(0).standard_normal((22, 5), "float32")
Y = X[:, :3].argmax(1)
DATA = io.TensorDataset([X, Y])


def prepared(net=None, metrics=None, **options):
    paddle.seed(1)
    model = paddle.Model(net or nn.Linear(5, 3))
    optimizer = paddle.optimizer.Momentum(0.1, parameters=model.parameters())
    model.prepare(optimizer, nn.CrossEntropyLoss(), metrics or paddle.metric.Accuracy(), **options)
    return model


def weights(model):
    return [x.numpy() for x in model.parameters()]


def batches():
    return ((X[start : start + 8], Y[start : start + 8]) for start in range(0, len(X), 8))


class Stream(io.IterableDataset):
    def __iter__(self):
        return zip(X, Y, strict=True)


@pytest.mark.parametrize(
    "data",
    [
        DATA,
        io.TensorDataset([X.astype("float64"), Y.astype("int32")[:, None]]),
        io.DataLoader(DATA, batch_size=8),
        Stream(),
        batches,
        [{"b": y, "a": x} for x, y in batches()],
    ],
    ids=["dataset", "other types", "loader", "stream", "generator", "dicts"],
)
def test_every_kind_of_data_gives_the_steps_of_numpy(data):
    model = prepared()
    expected, speeds = weights(model), [0, 0]
    for _ in range(2):
        for group in (list(batches())[:2], list(batches())[2:]):
            gradients = [0, 0]
            for x, y in group:
                e = np.exp(x @ expected[0] + expected[1])
                d = (e / e.sum(1, keepdims=True) - np.eye(3)[y]) / len(x)
                gradients = [gradients[0] + x.T @ d, gradients[1] + d.sum(0)]
            speeds = [0.9 * v + g for v, g in zip(speeds, gradients, strict=True)]
            expected = [w - 0.1 * v for w, v in zip(expected, speeds, strict=True)]
    model.fit(data, batch_size=8, epochs=2, shuffle=False, accumulate_grad_batches=2, verbose=0)
    for ours, theirs in zip(weights(model), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    scores = X @ expected[0] + expected[1]
    assert model.evaluate(data, 8, verbose=0)["acc"] == np.mean(scores.argmax(1) == Y)
    (predicted,) = model.predict(data, 8, stack_outputs=True, verbose=0)
    np.testing.assert_allclose(predicted, scores, atol=1e-5)


class Masked(nn.Linear):
    def forward(self, x, mask=None):
        assert mask is None
        return super().forward(x)


class Margin(paddle.metric.Precision):
    def compute(self, scores, label):
        return np.asarray(scores).argmax(1) == 0, label.numpy() == 0


def test_an_optional_parameter_takes_no_label_and_a_metric_may_use_numpy():
    model = prepared(Masked(5, 3), Margin())
    model.fit(DATA, DATA, 8, epochs=5, verbose=0)
    chosen = model.predict(DATA, 8, stack_outputs=True, verbose=0)[0].argmax(1) == 0
    assert model.evaluate(DATA, 8, verbose=0)["precision"] == np.mean(Y[chosen] == 0)


def test_each_shape_and_mode_is_traced_once(capsys):
    net = nn.Sequential(nn.Linear(5, 3), nn.Dropout())
    net.register_forward_pre_hook(lambda _, inputs: print(inputs[0].shape[0], net.training))
    prepared(net).fit(DATA, DATA, 8, epochs=4, verbose=0)
    assert capsys.readouterr().out.splitlines() == ["8 True", "6 True", "8 False", "6 False"]


def test_save_and_load(tmp_path):
    model, path = prepared(), str(tmp_path / "model")
    model.fit(DATA, batch_size=8, verbose=0)
    model.save(path)
    others = [prepared(), prepared()]
    others[0].load(path + ".pdparams")
    others[1].load(path, reset_optimizer=True)
    np.testing.assert_equal(weights(others[1]), weights(model))
    for each in (model, *others):
        each.train_batch(X, Y)
    np.testing.assert_equal(weights(others[0]), weights(model))
    assert not np.array_equal(weights(others[1])[0], weights(model)[0])

    wider = prepared(nn.Linear(6, 3))
    with pytest.raises(ValueError, match=r"'weight' is \[6, 3\].*\[5, 3\]"):
        wider.load(path)
    with pytest.warns(UserWarning, match="'weight'"):
        wider.load(path, skip_mismatch=True)
    np.testing.assert_equal(weights(wider)[1], paddle.load(path + ".pdparams")["bias"])

    adam = paddle.Model(nn.Linear(5, 3))
    adam.prepare(paddle.optimizer.Adam(parameters=adam.parameters()))
    before = weights(adam)
    with pytest.raises(ValueError, match="reset_optimizer"):
        adam.load(path)
    np.testing.assert_equal(weights(adam), before)


@pytest.mark.parametrize("spec", [None, static.InputSpec([None, None, 5], name="x")])
def test_an_inference_model_has_open_axes(tmp_path, spec):
    model = paddle.Model(nn.Sequential(nn.Linear(5, 3), nn.Dropout()), spec)
    if spec is None:
        with pytest.raises(RuntimeError, match="run a batch first"):
            model.save(tmp_path / "net", training=False)
        model.predict_batch(X[:4].reshape(2, 2, 5))
        model.predict_batch(X[:6].reshape(2, 3, 5))
    model.save(tmp_path / "net", training=False)
    x = X[:20].reshape(5, 4, 5)
    np.testing.assert_allclose(paddle.jit.load(tmp_path / "net")(x), model.predict_batch(x)[0])
    assert model.summary() == {"total_params": 18, "trainable_params": 18}


def test_a_summary_has_one_row_for_a_recurrent_layer(capsys):
    assert paddle.summary(nn.Sequential(nn.Linear(5, 4), nn.GRU(4, 2, 2)), (1, 7, 5)) == {
        "total_params": 24 + 48 + 36,
        "trainable_params": 24 + 48 + 36,
    }
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if "[" in line]
    assert [(row[0], row[-1]) for row in rows] == [("linear_0", "24"), ("gru_0", "84")]


def test_a_strategy_explain_and_the_profiler_reach_it():
    strategy = static.BuildStrategy()
    strategy.enable_fusion = False
    plain, unfused = prepared(), prepared(build_strategy=strategy)
    before = weights(plain)
    plans = [str(model.explain(X, Y)) for model in (plain, unfused)]
    assert "momentum" in plans[0]
    assert int(plans[0].split()[0]) < int(plans[1].split()[0]), "the counts of instructions"
    assert str(plain.explain(X, mode="predict")).startswith("1 instruction")
    np.testing.assert_equal(weights(plain), before)
    with paddle.profiler.Profiler() as profile:
        plain.fit(DATA, batch_size=8, verbose=0)
    assert "test_model.py" in str(profile)


@pytest.mark.parametrize(("verbose", "lines"), [(0, 0), (1, 4), (2, 8)])
def test_a_log_that_is_no_terminal_gets_plain_lines(capsys, verbose, lines):
    prepared().fit(DATA, DATA, 8, epochs=2, log_freq=2, verbose=verbose)
    out, err = capsys.readouterr()
    assert (len(out.splitlines()), err) == (lines, "")
    assert ("Epoch 2/2 - step 3/3 - loss: " in out) == bool(verbose)


def test_a_terminal_gets_a_bar(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    prepared().fit(DATA, batch_size=8, verbose=1)
    bar, _, line = capsys.readouterr().out.rpartition("\r")
    assert "0/3" in bar
    assert line.startswith("Epoch 1/1 - step 3/3")


def test_tensorboard_gets_the_curves(tmp_path):
    events = pytest.importorskip("tensorboardX.proto.event_pb2")
    model = prepared()
    model.fit(DATA, DATA, 8, epochs=2, verbose=0, callbacks=callbacks.TensorBoard(tmp_path, 2))
    (file,) = tmp_path.iterdir()
    data, curves = file.read_bytes(), {}
    while data:  # A record is a length, a checksum, the event and a checksum.
        (length,) = struct.unpack_from("<Q", data)
        event, data = events.Event.FromString(data[12:][:length]), data[length + 16 :]
        for value in event.summary.value:
            curves.setdefault(value.tag, {})[event.step] = value.simple_value
    assert list(curves["train/loss"]) == list(curves["train/acc"]) == [2, 4, 6]
    assert curves["train/learning_rate"][2] == pytest.approx(0.1)
    assert curves["eval/acc"][6] == pytest.approx(model.evaluate(DATA, verbose=0)["acc"])


class Draws(io.Dataset):
    def __len__(self):
        return 7

    def __getitem__(self, index):
        return np.array([sample_rng().random(), sample_rng().random()])


def test_a_samples_numbers_depend_on_the_seed_the_pass_and_the_position():
    def passes(seed, **options):
        paddle.seed(seed)
        loader = io.DataLoader(Draws(), **options)
        return np.array([np.concatenate(list(loader)) for _ in range(2)])

    first = passes(1, batch_size=2)
    assert len(np.unique([first, passes(2)])) == 2 * first.size
    np.testing.assert_equal(passes(1, batch_size=3, num_workers=3), first)
    np.testing.assert_equal(passes(1, use_buffer_reader=False), first)
    outside = []
    for seed in (1, 2, 1):
        paddle.seed(seed)
        outside.append(Draws()[0][1])
    assert outside[0] == outside[2] != outside[1]


def test_a_loaders_state_without_draws_loads():
    loader = io.DataLoader(DATA, batch_size=8)
    loader.set_state_dict({"sampler": {}, "batches": 2})
    np.testing.assert_equal([x for x, _ in loader], [X[16:]])


def test_a_spent_generator_ends_the_fit_with_a_warning():
    with pytest.warns(UserWarning, match="no batch in epoch 2"):
        prepared().fit(batches(), epochs=3, verbose=0)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: paddle.Model(F.relu), "takes a Layer"),
        (lambda: paddle.Model(nn.ReLU(), [[1, 2]]), "InputSpec"),
        (lambda: paddle.Model(nn.ReLU()).fit(DATA), "prepare"),
        (lambda: paddle.Model(nn.ReLU()).train_batch(X, Y), "prepare"),
        (lambda: prepared(metrics=len), "Metric"),
        (lambda: prepared(amp_configs="O1"), "amp_configs"),
        (lambda: prepared().fit(), "must be a Dataset"),
        (lambda: prepared().fit([], verbose=0), "no batch"),
        (lambda: prepared().evaluate([], verbose=0), "no batch"),
        (lambda: prepared().fit(DATA, batch_size=(1, 2, 3)), "one size or two"),
        (lambda: prepared().fit(DATA, save_steps=3), "needs a save_dir"),
        (lambda: prepared().fit(DATA, callbacks=[print]), "Callback"),
        (lambda: prepared().train_batch(X, np.array(["a"])), "arrays of numbers"),
        (lambda: prepared(nn.Bilinear(5, 5, 3)).predict([[X]], verbose=0), "takes 2 inputs"),
        (lambda: type("Own", (paddle.Model,), {"eval_batch": 0})(nn.ReLU()).evaluate(DATA), "Own"),
        (lambda: prepared().save("folder/"), "prefix"),
        (lambda: callbacks.LRScheduler(by_epoch=True), "by_step=False"),
        (lambda: callbacks.ReduceLROnPlateau(factor=1), "below 1"),
        (lambda: paddle.summary(nn.ReLU()), "input_size or input"),
        (lambda: paddle.flops(nn.ReLU(), [0, 2]), "positive"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        mistake()
