"""A fit with every kind of state. It kills itself at the moment that its first argument names.

It also runs under mpirun. At its end, each rank writes what it has to result<rank>.pdparams.
"""

import os
import signal
import sys

import numpy as np

import oarlock as paddle
from oarlock import _core, callbacks, nn
from oarlock.io._workers import sample_rng

moment, _, when = sys.argv[1].partition(":")
counts = {}


def reach(place):
    counts[place] = counts.get(place, 0) + 1
    if place == moment and counts[place] == int(when):
        os.kill(os.getpid(), signal.SIGKILL)


def replace_file(path, content, original=_core.replace_file):
    """The limit on a file's size cuts the write short, with a signal that cannot be handled."""
    counts["write"] = counts.get("write", 0) + str(path).endswith(".pdstate")
    if moment == "write" and counts["write"] == int(when):
        import resource

        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(content) // 2,) * 2)
    original(path, content)


class Noisy(paddle.io.Dataset):
    def __init__(self, size):
        self.x = np.random.default_rng(size).standard_normal((size, 6), "float32")

    def __len__(self):
        return len(self.x)

    def __getitem__(self, i):
        return self.x[i] + sample_rng().normal(0, 0.5, 6), self.x[i, :3].argmax()


class History(callbacks.Callback):
    def on_train_begin(self, logs):
        self.lines = []

    def on_epoch_begin(self, epoch, logs):
        self.lines.append([epoch, np.random.rand()])

    def on_train_batch_end(self, step, logs):
        self.lines.append([step, *logs["loss"], logs["acc"], self.model._optimizer.get_lr()])
        reach("batch")

    def on_eval_end(self, logs):
        self.lines.append([*logs["loss"], logs["acc"]])
        reach("eval")


_core.replace_file = replace_file
paddle.seed(3)
np.random.seed(3)
net = nn.Sequential(nn.Linear(6, 16), nn.BatchNorm1D(16), nn.Dropout(0.3), nn.Linear(16, 3))
has_schedule = "schedule" in sys.argv
rate = paddle.optimizer.lr.CosineAnnealingDecay(0.05, 30) if has_schedule else 0.05
optimizer = paddle.optimizer.Adam(rate, parameters=net.parameters())
model, history = paddle.Model(net), History()
model.prepare(optimizer, nn.CrossEntropyLoss(), paddle.metric.Accuracy())
chosen = [callbacks.EarlyStopping(patience=5, min_delta=10), history]
if not has_schedule:
    chosen.append(callbacks.ReduceLROnPlateau(factor=0.5, patience=2, min_delta=10))
model.fit(
    paddle.io.DataLoader(Noisy(54), batch_size=8, shuffle=True, num_workers=2),
    Noisy(20),
    batch_size=8,
    epochs=50,
    accumulate_grad_batches=2,
    callbacks=chosen,
    save_dir="run",
    save_steps=2,
    resume=True,
)
result = [{key: x.numpy() for key, x in net.state_dict().items()}, optimizer.state_dict()]
paddle.save([*result, history.lines], f"result{paddle.distributed.get_rank()}.pdparams")
