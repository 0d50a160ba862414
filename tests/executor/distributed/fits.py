"""Trains in several ways, alone or under mpirun. Each rank writes fits<rank>.pdparams."""

import contextlib
import os

import numpy as np

import oarlock as paddle
from oarlock import io, nn
from oarlock._runtime.executor import thread_executor
from oarlock.distributed import fleet
from oarlock.io._workers import sample_rng

RANK = int(os.environ.get("OMPI_COMM_WORLD_RANK", 0))  # Asking Oarlock would join the ranks.
X = np.random.default_rng(0).standard_normal((51, 5), "float32")
Y = X[:, :3].argmax(1)
results = {}


def new_network():
    paddle.seed(RANK)
    return nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 3))


def new_model(loss=paddle.nn.functional.cross_entropy):
    model = paddle.Model(new_network())
    optimizer = paddle.optimizer.Momentum(0.1, parameters=model.parameters())
    model.prepare(optimizer, loss, paddle.metric.Accuracy())
    return model


def weights(owner):
    return [x.numpy() for x in owner.parameters()]


class Noted(io.TensorDataset):
    def __init__(self, name):
        super().__init__([X, Y])
        self.read = results[name] = []

    def __getitem__(self, index):
        self.read.append(index)
        return super().__getitem__(index)


class OneRankStops(paddle.callbacks.Callback):
    def on_epoch_end(self, epoch, logs):
        results["epochs"] = epoch + 1
        self.model.stop_training = epoch == 1 and paddle.distributed.get_world_size() - 1 == RANK


# Evaluation comes first, so that the weights are rank 0's, and its last round is uneven.
model, whole = new_model(), io.TensorDataset([X, Y])
batches = [[X[start : start + 8], Y[start : start + 8]] for start in range(0, 51, 8)]
for name, data in [
    ("set", whole),
    ("loader", io.DataLoader(whole, batch_size=8)),
    ("list", batches),
]:
    results[f"passes of a {name}"] = [model.evaluate(data, 8), model.predict(data, 8)]
ranks = paddle.distributed.get_world_size()


def share(scores, labels):
    """Alone, the script adds up the two batches that two ranks take at once."""
    return paddle.nn.functional.cross_entropy(scores, labels) * ranks / 2


even = io.TensorDataset([X[:48], Y[:48]])
for name, data in [
    ("set", even),
    ("loader", io.DataLoader(even, None, batch_size=8, shuffle=True)),
]:
    model = new_model(share)
    model.fit(data, whole, 8, 2, accumulate_grad_batches=2 // ranks, save_dir=name)
    results[f"weights from a {name}"] = weights(model)
model.load("set/final")
results["loaded"] = weights(model)

new_model().fit(io.DataLoader(Noted("read"), batch_size=8, shuffle=True), verbose=0)
new_model().fit(
    lambda: iter(batches), epochs=9, accumulate_grad_batches=3, callbacks=OneRankStops()
)


class NoisyStream(io.IterableDataset):
    def __iter__(self):
        return ((x * sample_rng().random(), y) for x, y in zip(X, Y, strict=True))


class Interrupt(paddle.callbacks.Callback):
    def __init__(self, step):
        self.check = lambda now: now == step

    def on_train_batch_begin(self, step, logs):
        if self.check(step):
            raise KeyboardInterrupt

    def on_epoch_end(self, epoch, logs):
        self.on_train_batch_begin("end", logs)


results["stream"] = []
for folder, steps in [("whole", [None]), ("broken", [2, "end", None])]:
    for last in steps:
        model = new_model()
        with contextlib.suppress(KeyboardInterrupt):
            options = {"save_dir": folder, "save_steps": 1, "resume": True}
            model.fit(NoisyStream(), None, 8, 2, callbacks=Interrupt(last), **options)
    results["stream"].append(weights(model))

net = new_network()
optimizer = fleet.distributed_optimizer(paddle.optimizer.Adam(0.1, parameters=net.parameters()))


@paddle.jit.to_static
def step(x, y, update):
    share(net(x), y).backward()
    if update:
        optimizer.step()
        optimizer.clear_grad()


for index in range(RANK, 6, ranks):
    step(*batches[index], ranks == 2 or index % 2 == 1)
results["by hand"] = [weights(net), optimizer.state_dict()]
results["distributed_model"] = weights(fleet.distributed_model(new_network()))
results["threads"] = thread_executor().num_threads, paddle.static.Executor().num_threads
paddle.save(results, f"fits{RANK}.pdparams")
