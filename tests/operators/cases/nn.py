"""Activations, norms, losses, updates and loops."""

import functools

import numpy as np

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import static
from oarlock._graph import build as _build
from operators.harness import Case, ints, op

ROWS = [[(3, 37)], [(2, 3, 16)], [(1, 1)], [(0, 5)], [(2, 0)], [(70, 9)]]
PAIRS = [[(3, 17), (3, 17)], [(2, 3, 4), (2, 3, 4)], [(5,), (5,)]]
LABELLED = [
    [(4, 37), ints(36, 0, -100, 5)],
    [(2, 2, 6), ints([5, 0], [1, 1]).astype("int32")],
    [(3, 6), ints([2], [-100], [0])],
    [(6,), np.array(3)],
    [(2, 3), ints(-100, -100)],
    [(0, 3), ints()],
]
STEP = np.array(3)


def log_softmax(x, axis=-1):
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def standardize(x, axis=-1):
    centred = x - x.mean(axis, keepdims=True)
    return centred / np.sqrt((centred**2).mean(axis, keepdims=True) + 1e-5)


def hard_entropy(logs, labels, reduction):
    column = labels.reshape([*logs.shape[:-1], 1])
    picked = np.take_along_axis(logs, np.maximum(column, 0), -1)
    losses = np.where(column == -100, 0, -picked).reshape(labels.shape)
    if reduction == "none":
        return losses
    return losses.sum() / (max(int((labels != -100).sum()), 1) if reduction == "mean" else 1)


def adam(p, g, mean, square, rate=0.125, step=3, beta1=0.9, beta2=0.999, epsilon=1e-8):
    mean = beta1 * mean + (1 - beta1) * g
    square = beta2 * square + (1 - beta2) * g * g
    move = rate * mean / (1 - beta1**step) / (np.sqrt(square / (1 - beta2**step)) + epsilon)
    return p - move, mean, square


def clip_by_global_norm(gradients, limit):
    norm = np.sqrt(sum((g * g).sum() for g in gradients))
    return [g * (limit / np.maximum(norm, limit)) for g in gradients]


def loop(xs, first, w, reverse=False):
    rnn = static.nn.StaticRNN(reverse=reverse)
    with rnn.step():
        previous = rnn.memory(first)
        hidden = paddle.tanh(rnn.step_input(xs) + previous @ w)
        rnn.update_memory(previous, hidden)
        rnn.step_output(hidden)
    return rnn(), rnn.final(previous)


def numpy_loop(xs, hidden, w, reverse=False):
    outputs = np.empty_like(xs)
    for t in range(len(xs))[:: -1 if reverse else 1]:
        outputs[t] = hidden = np.tanh(xs[t] + hidden @ w)
    return outputs, hidden


SEQUENCES = [[(steps, batch, 5), (batch, 5), (5, 5)] for steps, batch in [(4, 3), (1, 1), (0, 2)]]

CASES = [
    Case("softmax", F.softmax, lambda x: np.exp(log_softmax(x)), ROWS),
    Case(
        "softmax", lambda x: F.softmax(x, 0), lambda x: np.exp(log_softmax(x, 0)), ROWS, label="0"
    ),
    Case("softmax", F.softmax, lambda x: np.exp(x - x), [[()]], label="0-d"),
    Case("log_softmax", F.log_softmax, log_softmax, ROWS),
    Case(
        "log_softmax", lambda x: F.log_softmax(x, 0), lambda x: log_softmax(x, 0), ROWS, label="0"
    ),
    Case("standardize", op("standardize"), standardize, ROWS[:4]),
    Case(
        "layer_norm",
        lambda x, scale, bias: F.layer_norm(x, scale.shape, scale, bias),
        lambda x, scale, bias: standardize(x, tuple(range(-scale.ndim, 0))) * scale + bias,
        [[(3, 37), (37,), (37,)], [(2, 3, 5), (3, 5), (3, 5)], [(0, 4), (4,), (4,)]],
    ),
    *(
        Case(
            "mse_loss",
            functools.partial(F.mse_loss, reduction=reduction),
            lambda x, y, fold=fold: fold((x - y) ** 2),
            [*PAIRS, [(), ()], [(4, 1), (3,)]],
            label=reduction,
        )
        for reduction, fold in [("mean", np.mean), ("sum", np.sum), ("none", np.asarray)]
    ),
    *(
        Case(
            "cross_entropy",
            functools.partial(F.cross_entropy, reduction=reduction),
            lambda x, labels, r=reduction: hard_entropy(log_softmax(x), labels, r),
            LABELLED,
            label=reduction,
        )
        for reduction in ("mean", "sum", "none")
    ),
    Case(
        "cross_entropy",
        functools.partial(F.cross_entropy, use_softmax=False),
        lambda x, labels: hard_entropy(np.log(x), labels, "mean"),
        LABELLED,
        domain=(0.1, 1),
        label="probabilities",
    ),
    Case(
        "cross_entropy",
        functools.partial(F.cross_entropy, axis=1, reduction="none"),
        lambda x, labels: hard_entropy(log_softmax(x.swapaxes(1, 2)), labels, "none"),
        [[(2, 5, 3), ints([4, 0, 1], [2, 2, -100])]],
        label="axis",
    ),
    Case(
        "cross_entropy",
        functools.partial(F.cross_entropy, soft_label=True),
        lambda x, labels: -(labels * log_softmax(x)).sum(-1).mean(),
        PAIRS,
        domain=(0.1, 1),
        label="soft",
    ),
    Case(
        "sgd",
        lambda p, g, step: _build.call("sgd", p, g, step / 24, step),
        lambda p, g, step: p - g * 0.125,
        [[shape, shape, STEP] for shape in [(3, 17), (), (0,)]],
    ),
    Case(
        "adam",
        lambda p, g, mean, square, step: _build.call_many(
            "adam", [p, g, step / 24, step, mean, square]
        ),
        lambda p, g, mean, square, step: adam(p, g, mean, square),
        [[*[shape] * 4, STEP] for shape in [(3, 17), (), (0,)]],
        domain=(0.2, 2),
    ),
    Case(
        "clip_by_global_norm",
        lambda *gradients: _build.call_many("clip_by_global_norm", gradients, clip_norm=4.0),
        lambda *gradients: clip_by_global_norm(gradients, 4),
        [[(3, 17), (5,), ()], [(2,)], [(0,), (40,)]],
    ),
    Case("recurrent", loop, numpy_loop, SEQUENCES, domain=(-1, 1)),
    Case(
        "recurrent_grad",
        functools.partial(loop, reverse=True),
        functools.partial(numpy_loop, reverse=True),
        SEQUENCES,
        domain=(-1, 1),
    ),
    Case("accumulate", op("accumulate"), np.add, PAIRS),
    Case(
        "check_finite",
        lambda x: op("check_finite")(x.cast("float32")),
        lambda x: np.array(True),
        ROWS,
        ["int32"],
        gradient=False,
    ),
    Case(
        "rms_norm",
        lambda x, w: F.rms_norm(x, w.shape[-1], w),
        lambda x, w: x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * w,
        [[(3, 17), (17,)], [(2, 0, 4), (4,)]],
        edges=False,
    ),
]
