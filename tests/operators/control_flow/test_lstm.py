"""An LSTM language model against NumPy, with the backward pass written by hand."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import static
from support import assert_close, noise, parameter


def build(table, w, b, out, reverse):
    ids, labels = (static.data(name, [-1, -1], "int64") for name in ("ids", "labels"))
    x = F.embedding(ids, table)
    rnn = static.nn.StaticRNN(reverse=reverse)
    with rnn.step():
        h, c = (rnn.memory(shape=[-1, out.shape[0]], batch_ref=x) for _ in range(2))
        i, f, g, o = paddle.split(paddle.concat([rnn.step_input(x), h], 1) @ w + b, 4, 1)
        cell = F.sigmoid(f) * c + F.sigmoid(i) * paddle.tanh(g)
        hidden = F.sigmoid(o) * paddle.tanh(cell)
        rnn.update_memory(h, hidden)
        rnn.update_memory(c, cell)
        rnn.step_output(hidden)
    return F.cross_entropy(rnn() @ out, labels)


def loss_and_gradients(table, w, b, out, reverse, ids, labels):
    steps, batch = ids.shape
    h = c = np.zeros((batch, len(out)))
    loss, tape = 0, []
    for t in range(steps)[:: -1 if reverse else 1]:
        joined = np.hstack([table[ids[t]], h])
        i, f, g, o = np.split(joined @ w + b, 4, 1)
        i, f, o = (1 / (1 + np.exp(-gate)) for gate in (i, f, o))
        g, before = np.tanh(g), c
        c = f * before + i * g
        h = o * np.tanh(c)
        p = np.exp(h @ out)
        p /= p.sum(1, keepdims=True)
        loss -= np.log(p[range(batch), labels[t]]).sum() / ids.size
        tape.append((t, joined, i, f, g, o, before, np.tanh(c), h, p))

    dtable, dw, db, dout = (np.zeros(x.shape) for x in (table, w, b, out))
    dh = dc = 0
    for t, joined, i, f, g, o, before, squashed, h, p in reversed(tape):
        dlogits = (p - np.eye(len(table))[labels[t]]) / ids.size
        dout += h.T @ dlogits
        dh = dh + dlogits @ out.T
        dc = dc + dh * o * (1 - squashed**2)
        di, df, do = dc * g * i * (1 - i), dc * before * f * (1 - f), dh * squashed * o * (1 - o)
        dgates = np.hstack([di, df, dc * i * (1 - g**2), do])
        dw += joined.T @ dgates
        db += dgates.sum(0)
        dx, dh = np.split(dgates @ w.T, [table.shape[1]], 1)
        np.add.at(dtable, ids[t], dx)
        dc = dc * f
    return [loss, dtable, dw, db, dout]


@pytest.mark.parametrize("reverse", [False, True], ids=["forward", "reversed"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-6), ("float64", 1e-13)])
@pytest.mark.parametrize(("width", "hidden"), [(3, 5), (48, 72)])
def test_loss_and_gradients(run, reverse, dtype, tolerance, width, hidden):
    words = 11
    shapes = [(words, width), (width + hidden, 4 * hidden), (4 * hidden,), (hidden, words)]
    values = [noise(*shape).astype("float64") / 4 for shape in shapes]
    loss = build(*(parameter(value, dtype) for value in values), reverse)
    gradients = [gradient for _, gradient in static.append_backward(loss)]
    run.startup()
    for shape in [(7, 3), (1, 1), (12, 33)]:
        ids, labels = np.random.default_rng(0).integers(0, words, (2, *shape))
        expected = loss_and_gradients(*values, reverse, ids, labels)
        assert_close(run([loss, *gradients], ids=ids, labels=labels), expected, tolerance)
