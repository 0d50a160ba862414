"""Attention, layer norm and GELU as users write them by hand."""

import math

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import static
from support import Runner, assert_same_bytes, noise, variable, walk

LENGTH = 19
VISIBLE = np.tril(np.ones((LENGTH, LENGTH), bool))
BLIND = VISIBLE & (np.arange(LENGTH) % 5 != 2)[:, None]  # Some queries see no key.


def shown(x):
    return x


def hidden(x):
    """No pattern sees through this, so the ops stay as they are written."""
    return paddle.concat([x], 0)


def scores(q, k):
    return q @ k.transpose([0, 1, 3, 2]) / math.sqrt(q.shape[-1])


def filled(q, k, visible, number):
    return paddle.masked_fill(scores(q, k), paddle.to_tensor(~visible), number)


def chosen(s):
    return paddle.where(paddle.to_tensor(BLIND), s, paddle.full_like(s, -1e9))


def lowered(q, k, bias):
    return scores(q, k) - 1e4 * paddle.to_tensor(~VISIBLE).cast(q.dtype) + bias[0, 0, :, :1].T


ATTENTIONS = {
    "plain": lambda q, k, v, cut: cut(F.softmax(scores(q, k))) @ v,
    "scaled query": lambda q, k, v, cut: (
        cut(F.softmax(paddle.matmul(q * 0.3, k, transpose_y=True))) @ v
    ),
    "causal": lambda q, k, v, cut: cut(F.softmax(filled(q, k, VISIBLE, -math.inf))) @ v,
    "blind queries": lambda q, k, v, cut: cut(F.softmax(filled(q, k, BLIND, -1e9))) @ v,
    "full_like": lambda q, k, v, cut: cut(F.softmax(chosen(scores(q, k)), dtype=q.dtype)) @ v,
    "trained bias": lambda q, k, v, cut: cut(F.softmax(lowered(q, k, v))) @ v,
    "one head": lambda q, k, v, cut: cut(F.softmax(q[:, 0] @ k[:, 0].mT)) @ v[:, 0],
    "shared keys": lambda q, k, v, cut: cut(F.softmax(scores(q, k[:, :1]))) @ v[:, :1],
}


def centred(x):
    return x - x.mean(-1, keepdim=True)


def variance(x):
    return x.var(-1, unbiased=False, keepdim=True)


def cubic(x):
    return math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)


NORMS = {
    "var": lambda x, g, b, cut: cut(centred(x)) / paddle.sqrt(variance(x) + 1e-5) * g + b,
    "scale first": lambda x, g, b, cut: g * cut(centred(x)) / (variance(x) + 1e-5) ** 0.5 + b,
    "product": lambda x, g, b, cut: (
        cut(centred(x)) * ((centred(x) * centred(x)).mean(-1, True) + 1e-5).sqrt().reciprocal() * g
        + b
    ),
    "rsqrt": lambda x, g, b, cut: (
        cut(centred(x)) * paddle.rsqrt(centred(x).square().mean(-1, keepdim=True) + 1e-3) * g + b
    ),
}
GELUS = {
    "erf": lambda x, g, b, cut: x * 0.5 * cut(1 + paddle.erf(x / math.sqrt(2))) * g + b,
    "tanh": lambda x, g, b, cut: 0.5 * x * cut(1 + paddle.tanh(cubic(x))) * g + b,
}
LAYERS = [
    pytest.param(op, layer, id=f"{op}: {name}")
    for op, layers in {"attention": ATTENTIONS, "standardize": NORMS, "gelu": GELUS}.items()
    for name, layer in layers.items()
]


def operands(dtype="float64"):
    shape = [2, 3, LENGTH, 8]
    feed = {name: noise(*shape, seed=seed, dtype=dtype) for seed, name in enumerate("qkv")}
    return feed, [variable(name, [-1, *shape[1:]], dtype) for name in feed]


def with_gradients(y, inputs):
    return [y, *static.gradients(paddle.sin(y).sum(), inputs)]


def planned(fetches, feed):
    return {op.type for i in walk(Runner().explain(fetches, **feed).instructions) for op in i.ops}


def assert_close(found, expected):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(("op", "layer"), LAYERS)
def test_a_layer_is_found_and_keeps_its_values_and_gradients(op, layer):
    feed, inputs = operands()
    found, written = (with_gradients(layer(*inputs, cut), inputs) for cut in (shown, hidden))
    assert op in planned(found[:1], feed)
    assert op not in planned(written, feed)
    assert op != "attention" or "attention_gradients" in planned(found, feed)
    assert_close(Runner()(found, **feed), Runner()(written, **feed))


@pytest.mark.parametrize(("op", "layer"), LAYERS)
@pytest.mark.parametrize("stops", [False, True])
def test_a_gradient_can_start_or_stop_inside_a_layer(op, layer, stops):
    feed, inputs = operands()
    results = []
    for cut in (shown, hidden):
        inner = []
        y = layer(*inputs, lambda x, cut=cut, inner=inner: cut(inner.append(x) or x))
        inner[0].stop_gradient = stops
        results.append(with_gradients(y, inputs[2:] if stops else inputs + inner))
        if stops:
            results[-1] += [g for g in static.gradients(y.sum(), inputs) if g is not None]
    assert_close(*(Runner()(fetches, **feed) for fetches in results))


@pytest.mark.parametrize(("op", "layer"), LAYERS)
def test_an_input_that_is_overwritten_halfway_is_read_in_time(op, layer):
    feed, inputs = operands()
    results = []
    for cut in (shown, hidden):
        x = inputs[0] * 2

        def overwrite(inner, cut=cut, x=x):
            paddle.assign(x * x, x)
            return cut(inner)

        results.append(with_gradients(layer(x, *inputs[1:], overwrite), inputs))
    assert_close(*(Runner()(fetches, **feed) for fetches in results))


@pytest.mark.parametrize(("op", "layer"), LAYERS)
def test_fetching_an_inner_value_changes_no_bit(op, layer):
    feed, inputs = operands("float32")
    inner = []
    results = with_gradients(layer(*inputs, lambda x: inner.append(x) or x), inputs)
    assert_same_bytes(Runner()(results, **feed), Runner()(results + inner, **feed)[:-1])


def test_dropout_of_the_weights_draws_the_same_mask():
    feed, (q, k, v) = operands()
    weights = F.dropout(F.softmax(scores(q, k)), 0.4)
    found, written = (with_gradients(cut(weights) @ v, [q, k, v]) for cut in (shown, hidden))
    assert "softmax" not in planned(found, feed)
    values = Runner()(found + written, **feed)
    assert_close(values[:4], values[4:])


def test_a_layer_in_a_step_block_and_its_second_derivative():
    feed, (q, k, v) = operands()
    results = []
    for cut in (shown, hidden):
        rnn = static.nn.StaticRNN(steps=3)
        with rnn.step():
            h = rnn.memory(q)
            rnn.update_memory(h, NORMS["var"](ATTENTIONS["causal"](h, k, v, cut), k, v, cut))
        results.append(with_gradients(rnn.final(h), [q, k, v]))
        y = GELUS["tanh"](ATTENTIONS["causal"](q, k, v, cut), k, v, cut)
        results[-1] += with_gradients(with_gradients(y, [q])[1], [q, k, v])
    assert "attention" in planned(results[0][:1], feed)
    assert_close(*(Runner()(fetches, **feed) for fetches in results))


def test_other_functions_are_left_alone():
    feed, (x, k, v) = operands()
    others = [
        centred(x) / paddle.sqrt(x.var(-1, keepdim=True) + 1e-5),
        centred(x) / paddle.sqrt(variance(k) + 1e-5),
        0.5 * x * (1 + paddle.erf(x / 1.41421)),
        F.softmax(filled(x, k, VISIBLE, -3.0)) @ v,
        F.softmax(scores(x, k), 2) @ v,
        F.softmax(filled(x, k, VISIBLE, -1e9) - 1e9 * (k[..., :1].mT > 0).cast(x.dtype)) @ v,
    ]
    assert not any(op in planned(others, feed) for op in ("standardize", "gelu", "attention"))
