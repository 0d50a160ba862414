"""The workloads in Paddle's static graph, with its built-in layers wherever they fit.

Paddle 3 has no StaticRNN, and its `while_loop` gives wrong gradients for outputs that are gathered
in an array, so a cell that it has no layer for is unrolled. FLAGS_use_onednn stays off: with it,
Paddle 3.3 crashes in `mlp` and raises in `cnn`.
"""

import os
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import static

from measuring.workloads.definitions import (
    ADAM_RATE,
    GPT_LAYERS,
    PADDING,
    SGD_RATE,
    WORKLOADS,
    Array,
    Step,
)
from measuring.workloads.resnets import resnet18_features

Value: TypeAlias = Any


class Weights(dict[str, Value]):
    """Makes a parameter when it is first asked for, so that built-in layers can make their own."""

    def __init__(self, arrays: dict[str, Array]) -> None:
        self.arrays = arrays
        # Set after the startup run: the Assign initializer takes most of a minute on ResNet-18.
        self.adopted: list[tuple[Value, Array]] = []

    def __missing__(self, key: str) -> Value:
        w = self.arrays[key]
        self[key] = paddle.create_parameter(w.shape, w.dtype.name)
        self.adopted.append((self[key], w))
        return self[key]

    def adopt(self, layer: Any, values: dict[str, Array]) -> None:
        """Notes the first values of a built-in layer."""
        self.adopted += [(getattr(layer, key), value) for key, value in values.items()]


def _word_loss(p: Weights, states: Value, y: Value) -> Value:
    return F.cross_entropy(F.linear(states.flatten(0, -2), p["wo"], p["bo"]), y.flatten())


def _lstm_state(gates: Value, c: Value) -> list[Value]:
    i, f, g, o = paddle.split(gates, 4, axis=1)
    c = F.sigmoid(f) * c + F.sigmoid(i) * paddle.tanh(g)
    return [F.sigmoid(o) * paddle.tanh(c), c]


def _scan(step: Callable[..., list[Value]], xs: Value, *shapes: list[int]) -> Value:
    """The first of the states, which start as zeros of these shapes, at every time."""
    states = [paddle.zeros(shape, xs.dtype) for shape in shapes]
    outputs = []
    for xt in paddle.unbind(xs):
        states = step(xt, *states)
        outputs.append(states[0])
    return paddle.stack(outputs)


def mlp(p: Weights, x: Value, y: Value) -> Value:
    h = F.relu(F.linear(x, p["w1"], p["b1"]))
    h = F.relu(F.linear(h, p["w2"], p["b2"]))
    return F.cross_entropy(F.linear(h, p["w3"], p["b3"]), y)


def lstm(p: Weights, x: Value, y: Value) -> Value:
    layers = paddle.nn.LSTM(200, 200, 2, time_major=True)
    for i in range(2):
        from_input, from_state = np.split(p.arrays[f"w{i}"].T, 2, axis=1)
        bias = p.arrays[f"b{i}"]
        p.adopt(layers, {f"weight_ih_l{i}": from_input, f"bias_ih_l{i}": bias})
        p.adopt(layers, {f"weight_hh_l{i}": from_state, f"bias_hh_l{i}": 0 * bias})
    return _word_loss(p, layers(F.embedding(x, p["e"]))[0], y)


def cell(p: Weights, x: Value, y: Value) -> Value:
    w, gain, bias = p["w"], p["g"], p["b"]

    def step(xt: Value, h: Value, c: Value) -> list[Value]:
        return _lstm_state(F.layer_norm(paddle.concat([xt, h], 1) @ w, 512, gain, bias), c)

    state = [x.shape[1], 128]
    return _word_loss(p, _scan(step, F.embedding(x, p["e"]), state, state), y)


def tinyrnn(p: Weights, x: Value, y: Value) -> Value:
    layer, w = paddle.nn.SimpleRNN(8, 32, time_major=True), p.arrays
    p.adopt(layer, {"weight_ih_l0": w["wx"].T, "bias_ih_l0": w["b"]})
    p.adopt(layer, {"weight_hh_l0": w["wh"].T, "bias_hh_l0": 0 * w["b"]})
    return F.mse_loss(layer(x)[0] @ p["wo"], y)


def bigru(p: Weights, x: Value, lengths: Value, y: Value) -> Value:
    w = p.arrays
    layer = paddle.nn.GRU(len(w["wx0"]), len(w["wh0"]), direction="bidirect", time_major=True)
    for d, suffix in enumerate(("l0", "l0_reverse")):
        for ours, theirs in (("x", "ih"), ("h", "hh")):
            p.adopt(layer, {f"weight_{theirs}_{suffix}": w[f"w{ours}{d}"].T})
            p.adopt(layer, {f"bias_{theirs}_{suffix}": w[f"b{ours}{d}"]})
    states, _ = layer(F.embedding(x, p["e"]), sequence_length=lengths)
    # With a negative ignore_index, Paddle's mean counts the ignored rows too.
    return _word_loss(p, states, y) / (y != PADDING).astype("float32").mean()


def decoder(p: Weights, source: Value, x: Value, y: Value) -> Value:
    states = F.embedding(source, p["encoder"])
    keys, wq, v, w, b = states @ p["wk"], p["wq"], p["v"], p["w"], p["b"]

    def step(xt: Value, h: Value, c: Value) -> list[Value]:
        scores = paddle.tanh(keys + (h @ wq).unsqueeze(1)) @ v
        context = (F.softmax(scores).unsqueeze(1) @ states).squeeze(1)
        return _lstm_state(F.linear(paddle.concat([xt, context, h], 1), w, b), c)

    state = [x.shape[1], 128]
    return _word_loss(p, _scan(step, F.embedding(x, p["e"]), state, state), y)


def cnn(p: Weights, x: Value, y: Value) -> Value:
    h = F.max_pool2d(F.relu(F.conv2d(x, p["c1"], p["b1"], padding=1)), 2)
    h = F.max_pool2d(F.relu(F.conv2d(h, p["c2"], p["b2"], padding=1)), 2)
    h = F.relu(F.linear(h.flatten(1), p["w3"], p["b3"]))
    return F.cross_entropy(F.linear(h, p["w4"], p["b4"]), y)


def gpt(p: Weights, x: Value, y: Value) -> Value:
    h = F.embedding(x, p["e"]) + p["pos"]
    future = paddle.triu(paddle.full([128, 128], -1e30), 1)
    for i in range(GPT_LAYERS):
        qkv = F.layer_norm(h, 128, p[f"g1{i}"], p[f"h1{i}"]) @ p[f"qkv{i}"]
        q, k, v = paddle.unbind(qkv.reshape([16, 128, 3, 4, 32]).transpose([2, 0, 3, 1, 4]))
        mixed = F.softmax(paddle.matmul(q * 32**-0.5, k, transpose_y=True) + future) @ v
        h = h + mixed.transpose([0, 2, 1, 3]).flatten(2) @ p[f"o{i}"]
        normal = F.layer_norm(h, 128, p[f"g2{i}"], p[f"h2{i}"])
        h = h + F.gelu(normal @ p[f"up{i}"], approximate=True) @ p[f"down{i}"]
    return F.cross_entropy(h @ p["wo"], y)


def resnet18(p: Weights, x: Value, y: Value) -> Value:
    def unit(h: Value, name: str, stride: int) -> Value:
        w = p[f"w{name}"]
        norm = paddle.nn.BatchNorm2D(w.shape[0])
        p.adopt(norm, {"weight": p.arrays[f"g{name}"], "bias": p.arrays[f"h{name}"]})
        return norm(F.conv2d(h, w, stride=stride, padding=w.shape[2] // 2))

    h = resnet18_features(x, unit, F.relu, lambda h: F.max_pool2d(h, 3, 2, 1))
    return F.cross_entropy(F.linear(F.adaptive_avg_pool2d(h, 1).flatten(1), p["wo"], p["bo"]), y)


_LOSSES: dict[str, Callable[..., Value]] = {
    f.__name__: f for f in (mlp, lstm, cell, tinyrnn, bigru, decoder, cnn, gpt, resnet18)
}


def make_step(name: str) -> Step:
    if name not in _LOSSES:
        raise NotImplementedError("too many steps to unroll, and while_loop's gradients are wrong")
    workload = WORKLOADS[name]()
    paddle.enable_static()
    paddle.base.core.set_num_threads(len(os.sched_getaffinity(0)))
    program, startup = static.Program(), static.Program()
    weights = Weights(workload.weights)
    with static.program_guard(program, startup):
        inputs = {key: static.data(key, x.shape, x.dtype.name) for key, x in workload.batch.items()}
        loss = _LOSSES[name](weights, **inputs)
        if workload.optimizer == "adam":
            paddle.optimizer.Adam(ADAM_RATE).minimize(loss)
        else:
            paddle.optimizer.SGD(SGD_RATE).minimize(loss)
    place = paddle.CPUPlace()
    executor = static.Executor(place)
    executor.run(startup)
    for parameter, value in weights.adopted:
        tensor = static.global_scope().find_var(parameter.name).get_tensor()
        tensor.set(np.ascontiguousarray(value), place)
    return lambda: float(executor.run(program, workload.batch, [loss])[0])
