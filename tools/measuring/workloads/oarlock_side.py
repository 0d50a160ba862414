"""The workloads in Oarlock: the public API alone, and cells as one would first write them."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import oarlock as paddle
import oarlock.nn.functional as F
from measuring.workloads.definitions import (
    ADAM_RATE,
    ALL_WORKLOADS,
    GPT_LAYERS,
    PADDING,
    PENDULUMS,
    SGD_RATE,
    Array,
    Step,
    swing,
)
from measuring.workloads.resnets import resnet18_features, resnet50_features
from oarlock import static
from oarlock.nn.initializer import Assign
from oarlock.static import Variable

Weights: TypeAlias = dict[str, Variable]


def _lstm_state(gates: Variable, c: Variable) -> tuple[Variable, Variable]:
    i, f, g, o = paddle.split(gates, 4, axis=1)
    c = F.sigmoid(f) * c + F.sigmoid(i) * paddle.tanh(g)
    return F.sigmoid(o) * paddle.tanh(c), c


def _lstm_layer(
    xs: Variable, width: int, gates: Callable[[Variable, Variable], Variable]
) -> Variable:
    rnn = static.nn.StaticRNN()
    with rnn.step():
        h = rnn.memory(shape=[-1, width], batch_ref=xs)
        c = rnn.memory(shape=[-1, width], batch_ref=xs)
        next_h, next_c = _lstm_state(gates(rnn.step_input(xs), h), c)
        rnn.update_memory(h, next_h)
        rnn.update_memory(c, next_c)
        rnn.step_output(next_h)
    states: Variable = rnn()
    return states


def mlp(p: Weights, x: Variable, y: Variable) -> Variable:
    h = F.relu(x @ p["w1"] + p["b1"])
    h = F.relu(h @ p["w2"] + p["b2"])
    return F.cross_entropy(h @ p["w3"] + p["b3"], y)


def lstm(p: Weights, x: Variable, y: Variable) -> Variable:
    def layer(xs: Variable, w: Variable, b: Variable) -> Variable:
        return _lstm_layer(xs, 200, lambda xt, h: paddle.concat([xt, h], 1) @ w + b)

    h = layer(layer(F.embedding(x, p["e"]), p["w0"], p["b0"]), p["w1"], p["b1"])
    return F.cross_entropy(h @ p["wo"] + p["bo"], y)


def _normalised_gates(p: Weights, xt: Variable, h: Variable) -> Variable:
    return F.layer_norm(paddle.concat([xt, h], 1) @ p["w"], 512, p["g"], p["b"])


def cell(p: Weights, x: Variable, y: Variable) -> Variable:
    states = _lstm_layer(F.embedding(x, p["e"]), 128, lambda xt, h: _normalised_gates(p, xt, h))
    return F.cross_entropy(states @ p["wo"] + p["bo"], y)


def longseq(p: Weights, x: Variable, y: Variable) -> Variable:
    zeros = paddle.zeros([x.shape[1], 128])
    rnn = static.nn.StaticRNN()
    with rnn.step():
        h, c = rnn.memory(zeros), rnn.memory(zeros)
        xt = F.embedding(rnn.step_input(x), p["e"])
        next_h, next_c = _lstm_state(_normalised_gates(p, xt, h), c)
        rnn.update_memory(h, next_h)
        rnn.update_memory(c, next_c)
        rnn.step_output(F.cross_entropy(next_h @ p["wo"] + p["bo"], rnn.step_input(y)))
    return paddle.mean(rnn())


def tinyrnn(p: Weights, x: Variable, y: Variable) -> Variable:
    rnn = static.nn.StaticRNN()
    with rnn.step():
        h = rnn.memory(shape=[-1, 32], batch_ref=x)
        next_h = paddle.tanh(rnn.step_input(x) @ p["wx"] + h @ p["wh"] + p["b"])
        rnn.update_memory(h, next_h)
        rnn.step_output(next_h)
    return F.mse_loss(rnn() @ p["wo"], y)


def bigru(p: Weights, x: Variable, lengths: Variable, y: Variable) -> Variable:
    xs = F.embedding(x, p["e"])
    states = []
    for d in range(2):
        rnn = static.nn.StaticRNN(reverse=d == 1, sequence_length=lengths)
        with rnn.step():
            h = rnn.memory(shape=[-1, p[f"wh{d}"].shape[0]], batch_ref=xs)
            xr, xz, xn = paddle.split(rnn.step_input(xs) @ p[f"wx{d}"] + p[f"bx{d}"], 3, axis=1)
            hr, hz, hn = paddle.split(h @ p[f"wh{d}"] + p[f"bh{d}"], 3, axis=1)
            r, z = F.sigmoid(xr + hr), F.sigmoid(xz + hz)
            next_h = (1 - z) * paddle.tanh(xn + r * hn) + z * h
            rnn.update_memory(h, next_h)
            rnn.step_output(next_h)
        states.append(rnn())
    return F.cross_entropy(paddle.concat(states, 2) @ p["wo"] + p["bo"], y, ignore_index=PADDING)


def _decode(p: Weights, states: Variable, x: Variable, y: Variable) -> Variable:
    """The loss of a decoder that attends to `states`, which are [batch, source, width]."""
    keys = states @ p["wk"]

    def gates(xt: Variable, h: Variable) -> Variable:
        scores = paddle.tanh(keys + (h @ p["wq"]).unsqueeze(1)) @ p["v"]
        context = (F.softmax(scores).unsqueeze(1) @ states).squeeze(1)
        return paddle.concat([xt, context, h], 1) @ p["w"] + p["b"]

    outputs = _lstm_layer(F.embedding(x, p["e"]), states.shape[2], gates)
    return F.cross_entropy(outputs @ p["wo"] + p["bo"], y)


def decoder(p: Weights, source: Variable, x: Variable, y: Variable) -> Variable:
    return _decode(p, F.embedding(source, p["encoder"]), x, y)


def attention(p: Weights, source: Variable, x: Variable, y: Variable) -> Variable:
    def gates(xt: Variable, h: Variable) -> Variable:
        return paddle.concat([xt, h], 1) @ p["we"] + p["be"]

    states = _lstm_layer(F.embedding(source, p["encoder"]), 256, gates)
    return _decode(p, states.transpose([1, 0, 2]), x, y)


def simulator(p: Weights, x: Variable, y: Variable) -> Variable:
    rest = paddle.zeros([], "float64")
    rnn = static.nn.StaticRNN()
    with rnn.step():
        angles = [rnn.memory(rest) for _ in range(PENDULUMS)]
        speeds = [rnn.memory(rest) for _ in range(PENDULUMS)]
        next_angles, next_speeds = swing(p, angles, speeds, rnn.step_input(x), paddle.sin)
        for memory, value in zip(angles + speeds, next_angles + next_speeds, strict=True):
            rnn.update_memory(memory, value)
        rnn.step_output(next_angles[-1])
    return F.mse_loss(rnn(), y)


def cnn(p: Weights, x: Variable, y: Variable) -> Variable:
    h = F.max_pool2d(F.relu(F.conv2d(x, p["c1"], p["b1"], padding=1)), 2)
    h = F.max_pool2d(F.relu(F.conv2d(h, p["c2"], p["b2"], padding=1)), 2)
    return F.cross_entropy(F.relu(h.flatten(1) @ p["w3"] + p["b3"]) @ p["w4"] + p["b4"], y)


def gpt(p: Weights, x: Variable, y: Variable) -> Variable:
    h = F.embedding(x, p["e"]) + p["pos"]
    for i in range(GPT_LAYERS):
        qkv = F.layer_norm(h, [128], p[f"g1{i}"], p[f"h1{i}"]) @ p[f"qkv{i}"]
        q, k, v = (part.reshape([16, 128, 4, 32]) for part in paddle.split(qkv, 3, axis=2))
        h = h + F.scaled_dot_product_attention(q, k, v, is_causal=True).flatten(2) @ p[f"o{i}"]
        normal = F.layer_norm(h, [128], p[f"g2{i}"], p[f"h2{i}"])
        h = h + F.gelu(normal @ p[f"up{i}"], approximate=True) @ p[f"down{i}"]
    return F.cross_entropy(h @ p["wo"], y)


def _resnet(features: Callable[..., Variable], p: Weights, x: Variable, y: Variable) -> Variable:
    def unit(h: Variable, name: str, stride: int) -> Variable:
        w = p[f"w{name}"]
        running = [static.create_global_var(w.shape[:1], n, "float32", True) for n in (0, 1)]
        h = F.conv2d(h, w, stride=stride, padding=w.shape[2] // 2)
        return F.batch_norm(h, running[0], running[1], p[f"g{name}"], p[f"h{name}"], training=True)

    h = features(x, unit, F.relu, lambda h: F.max_pool2d(h, 3, 2, 1))
    return F.cross_entropy(F.adaptive_avg_pool2d(h, 1).flatten(1) @ p["wo"] + p["bo"], y)


def resnet18(p: Weights, x: Variable, y: Variable) -> Variable:
    return _resnet(resnet18_features, p, x, y)


def resnet50(p: Weights, x: Variable, y: Variable) -> Variable:
    return _resnet(resnet50_features, p, x, y)


_LOSSES: dict[str, Callable[..., Variable]] = {
    f.__name__: f for f in (mlp, lstm, cell, tinyrnn, bigru, decoder, simulator, cnn, gpt, resnet18)
} | {f.__name__: f for f in (attention, longseq, resnet50)}


class Training(NamedTuple):
    program: static.Program
    startup: static.Program
    feed: dict[str, Array]
    loss: Variable

    def compiled(self, strategy: dict[str, Any]) -> static.Program | static.CompiledProgram:
        """The program, with these attributes in its BuildStrategy."""
        if not strategy:
            return self.program
        build_strategy = static.BuildStrategy()
        for key, value in strategy.items():
            setattr(build_strategy, key, value)
        return static.CompiledProgram(self.program, build_strategy)


def build(name: str, wrap: Callable[[Any], Any] = lambda optimizer: optimizer) -> Training:
    """The workload, with its gradients and optimizer. Its parameters keep their short names."""
    workload = ALL_WORKLOADS[name]()
    program, startup = static.Program(), static.Program()
    with static.program_guard(program, startup), paddle.utils.unique_name.guard():
        weights = {
            key: paddle.create_parameter(w.shape, w.dtype, key, default_initializer=Assign(w))
            for key, w in workload.weights.items()
        }
        inputs = {key: static.data(key, x.shape, x.dtype) for key, x in workload.batch.items()}
        loss = _LOSSES[name](weights, **inputs)
        if workload.optimizer == "adam":
            wrap(paddle.optimizer.Adam(ADAM_RATE)).minimize(loss)
        else:
            wrap(paddle.optimizer.SGD(SGD_RATE)).minimize(loss)
    return Training(program, startup, workload.batch, loss)


class _Step:
    """The first call also runs the startup program, so that its time includes that."""

    def __init__(self, training: Training, threads: int | None, strategy: dict[str, Any]) -> None:
        self._startup: static.Program | None = training.startup
        self._arguments = training.compiled(strategy), training.feed, [training.loss]
        self._executor, self._scope = static.Executor(num_threads=threads), static.Scope()

    def __call__(self) -> float:
        if self._startup is not None:
            self._executor.run(self._startup, scope=self._scope)
            self._startup = None
        return float(self._executor.run(*self._arguments, scope=self._scope)[0])

    def release(self) -> None:
        """Frees the arena, for `resident`. `close` also drops the plan, which is made again."""
        self._executor.close()
        self._executor.explain(*self._arguments, scope=self._scope)


def make_step(
    name: str, threads: int | None = None, strategy: dict[str, Any] | None = None
) -> Step:
    return _Step(build(name), threads, strategy or {})
