"""Uses all of Model under the framework that is named, and writes what it sees to tour.json."""

import importlib
import json
import os
import sys
from pathlib import Path

import numpy as np

paddle = importlib.import_module(sys.argv[1])
nn, F, callbacks = paddle.nn, paddle.nn.functional, paddle.callbacks
rng = np.random.default_rng(0)
seen = {}


class Pairs(paddle.io.Dataset):
    def __init__(self, size):
        self.a = rng.standard_normal((size, 6), "float32")
        self.b = rng.integers(0, 5, (size, 2))

    def __len__(self):
        return len(self.a)

    def __getitem__(self, i):
        return self.a[i], self.b[i], self.a[i, :3].argmax()[None], self.a[i, 3:4] * 2


class TwoHeads(nn.Layer):
    def __init__(self):
        super().__init__()
        self.words, self.hidden, self.norm = nn.Embedding(5, 2), nn.Linear(8, 16), nn.LayerNorm(16)
        self.classes, self.amount = nn.Linear(16, 3), nn.Linear(16, 1)

    def forward(self, a, b):
        h = self.norm(self.hidden(paddle.concat([a, self.words(b).sum(1)], 1))).tanh()
        return self.classes(h), self.amount(h)


def losses(scores, amount, label, target):
    return [F.cross_entropy(scores, label), F.mse_loss(amount, target)]


class TopTwo(paddle.metric.Accuracy):
    def compute(self, scores, amount, label, target):
        return super().compute(scores, label)


class Error(paddle.metric.Metric):
    total = count = 0

    def compute(self, scores, amount, label, target):
        return paddle.abs(amount - target)

    def update(self, errors):
        self.total += float(np.sum(errors))
        self.count += len(errors)
        return float(np.mean(errors))

    def accumulate(self):
        return self.total / self.count

    def reset(self):
        self.total = self.count = 0

    def name(self):
        return "error"


def plain(x):
    if isinstance(x, dict):
        return {key: plain(value) for key, value in x.items()}
    if isinstance(x, list | tuple):
        return [plain(each) for each in x]
    return x.tolist() if isinstance(x, np.ndarray | np.generic) else x


class Recorder(callbacks.Callback):
    def __init__(self, name):
        super().__init__()
        self.events = seen[name] = []

    def __getattribute__(self, name):
        if not name.startswith("on_"):
            return super().__getattribute__(name)

        def record(*arguments):
            # Paddle keeps one dict of logs for all passes, so some hold another pass's values.
            if name.endswith("batch_begin") or name == "on_train_end":
                arguments = arguments[:-1]
            elif name.startswith("on_predict") and name.endswith("end"):
                arguments = (*arguments[:-1], arguments[-1]["step"], arguments[-1]["batch_size"])
            self.events.append(plain([name, *arguments, self.model._optimizer.get_lr()]))

        return record

    def set_params(self, params):
        self.events.append(plain(params))


def new_model(rate):
    net = TwoHeads()
    for x in net.parameters():
        x.set_value(0.4 * rng.standard_normal(x.shape, "float32"))
    model = paddle.Model(net)
    optimizer = paddle.optimizer.Momentum(rate, parameters=model.parameters())
    model.prepare(optimizer, losses, [TopTwo((1, 2)), Error()])
    return model


train, test = Pairs(50), Pairs(11)
model = new_model(paddle.optimizer.lr.ExponentialDecay(0.05, 0.95))
model.fit(train, test, (8, 4), 3, eval_freq=2, save_dir="a", save_freq=2, callbacks=Recorder("fit"))
seen["files"] = sorted(name for name in os.listdir("a") if not name.endswith(".pdstate"))
seen["evaluate"] = model.evaluate(test, 4, callbacks=Recorder("evaluation"))
seen["predict"] = model.predict(test, 4, callbacks=Recorder("prediction"))
seen["stacked"] = model.predict(test, 4, stack_outputs=True)
batch = [np.stack(field) for field in zip(*(train[i] for i in range(5)), strict=True)]
seen["batches"] = [
    model.train_batch(batch[:2], batch[2:], update=False),
    model.train_batch(batch[:2], batch[2:]),
    model.eval_batch(batch[:2], batch[2:]),
    model.predict_batch(batch[:2]),
]

model = new_model(0.02)
model.fit(train, None, 8, 2, drop_last=True, accumulate_grad_batches=4, callbacks=Recorder("sums"))
model.fit(train, batch_size=8, shuffle=False, num_iters=9, callbacks=Recorder("num_iters"))


class ApplyRate(callbacks.Callback):
    """Paddle's ReduceLROnPlateau changes the rate that `get_lr` gives, but not the steps' rate."""

    def on_epoch_begin(self, epoch, logs):
        if paddle.__name__ == "paddle":
            self.model._optimizer.set_lr(self.model._optimizer.get_lr())


model = new_model(0.3)
watchers = [
    ApplyRate(),
    callbacks.ReduceLROnPlateau("error", 0.5, patience=1, min_delta=0.05, cooldown=1, min_lr=0.05),
    callbacks.EarlyStopping("acc_top1", patience=4),
    Recorder("plateau"),
]
model.fit(train, test, 25, epochs=40, save_dir="b", save_freq=100, callbacks=watchers, verbose=0)
model.load("b/best_model")
seen["best"] = model.evaluate(test, 11, verbose=0)

image_net = nn.Sequential(
    nn.Conv2D(4, 8, 3, groups=2),
    nn.BatchNorm2D(8),
    nn.LeakyReLU(),
    nn.Conv2DTranspose(8, 6, 2, stride=2, bias_attr=False),
    nn.Sequential(nn.AvgPool2D(2), nn.ReLU(), nn.MaxPool2D(2), nn.AdaptiveAvgPool2D(2)),
    nn.Flatten(),
    nn.Linear(24, 3),
)
image_net[0].weight.stop_gradient = True


def count_relu(layer, inputs, output):
    layer.total_ops += 3 * int(output.numel())


if paddle.__name__ == "paddle":  # Its `flops` takes int() of a vector, which NumPy now refuses.
    paddle.Tensor.__int__ = lambda x: int(x.item())
seen["sizes"] = [
    paddle.summary(image_net, (None, 4, 10, 10)),
    model.summary([(1, 6), (1, 2)], ["float32", "int64"]),
    paddle.flops(image_net, [2, 4, 10, 10]),
    paddle.flops(image_net, [1, 4, 10, 10], {nn.ReLU: count_relu}, print_detail=False),
]
Path("tour.json").write_text(json.dumps(plain(seen)))
