"""The workloads in JAX: loops are `lax.scan`, and the whole step is one `jit` that donates.

The memory workloads also take `checkpointed`.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax, nn

from measuring.workloads.definitions import (
    ADAM_RATE,
    ALL_WORKLOADS,
    GPT_LAYERS,
    PENDULUMS,
    SEGMENT_STEPS,
    SGD_RATE,
    Step,
    swing,
)
from measuring.workloads.resnets import resnet18_features, resnet50_features

Weights: TypeAlias = dict[str, Array]
State: TypeAlias = tuple[Array, Array]  # An LSTM's h and c.
Gates: TypeAlias = Callable[[Array, Array], Array]

# On the CPU, XLA drops the barriers of `jax.checkpoint` before it orders the work, and outside a
# loop next to nothing is then saved. With them, JAX 0.10.2 takes a third of the memory on `gpt` and
# `resnet50`.
_KEEP_BARRIERS = {"xla_disable_hlo_passes": "cse_barrier_expander"}


def _log_likelihoods(logits: Array, y: Array) -> Array:
    return jnp.take_along_axis(nn.log_softmax(logits), y[..., None], -1)[..., 0]


def _word_loss(p: Weights, states: Array, y: Array) -> Array:
    return -_log_likelihoods(states @ p["wo"] + p["bo"], y).mean()


def _norm(x: Array, scale: Array, bias: Array, axes: int | tuple[int, ...] = -1) -> Array:
    centred = x - x.mean(axes, keepdims=True)
    return centred * lax.rsqrt(x.var(axes, keepdims=True) + 1e-5) * scale + bias


def _conv(x: Array, w: Array, stride: int = 1) -> Array:
    padding = [(w.shape[2] // 2,) * 2] * 2
    layouts = ("NHWC", "OIHW", "NHWC")
    return lax.conv_general_dilated(x, w, (stride, stride), padding, dimension_numbers=layouts)


def _lstm_step(gates: Gates, state: State, xt: Array) -> tuple[State, Array]:
    h, c = state
    i, f, g, o = jnp.split(gates(xt, h), 4, 1)
    c = nn.sigmoid(f) * c + nn.sigmoid(i) * jnp.tanh(g)
    h = nn.sigmoid(o) * jnp.tanh(c)
    return (h, c), h


def _lstm_layer(xs: Array, width: int, gates: Gates, recompute: bool = False) -> Array:
    advance = functools.partial(_lstm_step, gates)
    zeros = jnp.zeros((xs.shape[1], width))
    return lax.scan(jax.checkpoint(advance) if recompute else advance, (zeros, zeros), xs)[1]


def mlp(p: Weights, x: Array, y: Array) -> Array:
    h = nn.relu(x @ p["w1"] + p["b1"])
    h = nn.relu(h @ p["w2"] + p["b2"])
    return -_log_likelihoods(h @ p["w3"] + p["b3"], y).mean()


def lstm(p: Weights, x: Array, y: Array) -> Array:
    def layer(xs: Array, w: Array, b: Array) -> Array:
        return _lstm_layer(xs, 200, lambda xt, h: jnp.concatenate([xt, h], 1) @ w + b)

    return _word_loss(p, layer(layer(p["e"][x], p["w0"], p["b0"]), p["w1"], p["b1"]), y)


def _normalised_gates(p: Weights) -> Gates:
    return lambda xt, h: _norm(jnp.concatenate([xt, h], 1) @ p["w"], p["g"], p["b"])


def cell(p: Weights, x: Array, y: Array) -> Array:
    return _word_loss(p, _lstm_layer(p["e"][x], 128, _normalised_gates(p)), y)


def longseq(p: Weights, x: Array, y: Array, checkpointed: bool = False) -> Array:
    """The embedding and the loss are computed once for each segment."""
    advance = functools.partial(_lstm_step, _normalised_gates(p))

    def segment(state: State, ids: tuple[Array, Array]) -> tuple[State, Array]:
        state, outputs = lax.scan(advance, state, p["e"][ids[0]])
        return state, _word_loss(p, outputs, ids[1])

    zeros = jnp.zeros((x.shape[1], 128))
    ids = tuple(a.reshape(-1, SEGMENT_STEPS, a.shape[1]) for a in (x, y))
    body = jax.checkpoint(segment, prevent_cse=False) if checkpointed else segment
    return lax.scan(body, (zeros, zeros), ids)[1].mean()


def tinyrnn(p: Weights, x: Array, y: Array) -> Array:
    def advance(h: Array, xt: Array) -> tuple[Array, Array]:
        h = jnp.tanh(xt @ p["wx"] + h @ p["wh"] + p["b"])
        return h, h

    states = lax.scan(advance, jnp.zeros((x.shape[1], 32)), x)[1]
    return jnp.square(states @ p["wo"] - y).mean()


def bigru(p: Weights, x: Array, lengths: Array, y: Array) -> Array:
    """The words' share of the gates is one product ahead of each loop."""
    xs = p["e"][x]
    live = jnp.arange(len(x))[:, None] < lengths

    def direction(d: int) -> Array:
        def advance(h: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
            from_word, is_live = inputs
            xr, xz, xn = jnp.split(from_word, 3, 1)
            hr, hz, hn = jnp.split(h @ p[f"wh{d}"] + p[f"bh{d}"], 3, 1)
            r, z = nn.sigmoid(xr + hr), nn.sigmoid(xz + hz)
            h = jnp.where(is_live[:, None], (1 - z) * jnp.tanh(xn + r * hn) + z * h, h)
            return h, h

        zeros = jnp.zeros((len(lengths), len(p[f"wh{d}"])))
        return lax.scan(advance, zeros, (xs @ p[f"wx{d}"] + p[f"bx{d}"], live), reverse=d == 1)[1]

    logits = jnp.concatenate([direction(0), direction(1)], 2) @ p["wo"] + p["bo"]
    return -_log_likelihoods(logits, jnp.where(live, y, 0)).mean(where=live)


def _decode(p: Weights, states: Array, x: Array, y: Array, recompute: bool) -> Array:
    """The words' share of the gates is one product ahead of the loop."""
    width = states.shape[2]
    keys = states @ p["wk"]
    from_word, from_rest = jnp.split(p["w"], [width])

    def gates(word: Array, h: Array) -> Array:
        scores = jnp.tanh(keys + (h @ p["wq"])[:, None]) @ p["v"]
        context = jnp.einsum("bs,bsw->bw", nn.softmax(scores), states)
        return word + jnp.concatenate([context, h], 1) @ from_rest

    return _word_loss(p, _lstm_layer(p["e"][x] @ from_word + p["b"], width, gates, recompute), y)


def decoder(p: Weights, source: Array, x: Array, y: Array) -> Array:
    """Recomputing each step in backward is faster than keeping its attention."""
    return _decode(p, p["encoder"][source], x, y, recompute=True)


def attention(p: Weights, source: Array, x: Array, y: Array, checkpointed: bool = False) -> Array:
    """The encoder too multiplies its words ahead of its loop."""
    from_word, from_state = jnp.split(p["we"], 2)
    words = p["encoder"][source] @ from_word + p["be"]
    states = _lstm_layer(words, 256, lambda word, h: word + h @ from_state, checkpointed)
    return _decode(p, states.swapaxes(0, 1), x, y, checkpointed)


def simulator(p: Weights, x: Array, y: Array) -> Array:
    """With one state vector and recomputed steps: several times as fast as on eight scalars."""

    def advance(state: Array, force: Array) -> tuple[Array, Array]:
        angles, speeds = swing(p, list(state[:PENDULUMS]), list(state[PENDULUMS:]), force, jnp.sin)
        return jnp.stack(angles + speeds), angles[-1]

    path = lax.scan(jax.checkpoint(advance), jnp.zeros(2 * PENDULUMS), x)[1]
    return jnp.square(path - y).mean()


def cnn(p: Weights, x: Array, y: Array) -> Array:
    h = x.transpose(0, 2, 3, 1)
    for w, b in ((p["c1"], p["b1"]), (p["c2"], p["b2"])):
        h = nn.relu(_conv(h, w) + b)
        images, rows, columns, channels = h.shape
        h = h.reshape(images, rows // 2, 2, columns // 2, 2, channels).max((2, 4))
    h = nn.relu(h.reshape(len(h), -1) @ p["w3"] + p["b3"])
    return -_log_likelihoods(h @ p["w4"] + p["b4"], y).mean()


def gpt(p: Weights, x: Array, y: Array, checkpointed: bool = False) -> Array:
    def block(i: int, h: Array) -> Array:
        qkv = (_norm(h, p[f"g1{i}"], p[f"h1{i}"]) @ p[f"qkv{i}"]).reshape(16, 128, 3, 4, 32)
        mixed = nn.dot_product_attention(qkv[:, :, 0], qkv[:, :, 1], qkv[:, :, 2], is_causal=True)
        h = h + mixed.reshape(16, 128, 128) @ p[f"o{i}"]
        return h + nn.gelu(_norm(h, p[f"g2{i}"], p[f"h2{i}"]) @ p[f"up{i}"]) @ p[f"down{i}"]

    h = p["e"][x] + p["pos"]
    for i in range(GPT_LAYERS):
        h = (jax.checkpoint(block, static_argnums=0) if checkpointed else block)(i, h)
    return -_log_likelihoods(h @ p["wo"], y).mean()


def _resnet(features: Callable[..., Array], p: Weights, x: Array, y: Array) -> Array:
    """It keeps no running statistics."""

    def unit(h: Array, name: str, stride: int) -> Array:
        return _norm(_conv(h, p[f"w{name}"], stride), p[f"g{name}"], p[f"h{name}"], (0, 1, 2))

    def pool(h: Array) -> Array:
        padding = [(0, 0), (1, 1), (1, 1), (0, 0)]
        return lax.reduce_window(h, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)

    h = features(x.transpose(0, 2, 3, 1), unit, nn.relu, pool)
    return -_log_likelihoods(h.mean((1, 2)) @ p["wo"] + p["bo"], y).mean()


def resnet18(p: Weights, x: Array, y: Array) -> Array:
    return _resnet(resnet18_features, p, x, y)


def resnet50(p: Weights, x: Array, y: Array, checkpointed: bool = False) -> Array:
    wrap = jax.checkpoint if checkpointed else lambda block: block
    return _resnet(functools.partial(resnet50_features, wrap=wrap), p, x, y)


_LOSSES: dict[str, Callable[..., Array]] = {
    f.__name__: f for f in (mlp, lstm, cell, tinyrnn, bigru, decoder, simulator, cnn, gpt, resnet18)
} | {f.__name__: f for f in (attention, longseq, resnet50)}


def _sgd(p: Weights, gradients: Weights, state: Any) -> tuple[Weights, Any]:
    return {key: p[key] - SGD_RATE * g for key, g in gradients.items()}, state


def _adam(p: Weights, gradients: Weights, state: Any) -> tuple[Weights, Any]:
    count, first, second = state
    count += 1
    first = {key: 0.9 * first[key] + 0.1 * g for key, g in gradients.items()}
    second = {key: 0.999 * second[key] + 0.001 * g * g for key, g in gradients.items()}
    rate = ADAM_RATE * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
    p = {key: w - rate * first[key] / (jnp.sqrt(second[key]) + 1e-8) for key, w in p.items()}
    return p, (count, first, second)


def make_step(name: str, checkpointed: bool = False) -> Step:
    """Sets JAX's default precision, for the whole process, to the workload's."""
    workload = ALL_WORKLOADS[name]()
    jax.config.update("jax_enable_x64", any(w.itemsize == 8 for w in workload.weights.values()))
    if name == "cnn":  # Its images are flattened channels-last, so these rows take that order.
        w3 = workload.weights["w3"]
        workload.weights["w3"] = w3.reshape(64, 49, -1).swapaxes(0, 1).reshape(w3.shape)
    weights, batch = jax.tree.map(jnp.asarray, (workload.weights, workload.batch))
    optimize, state = _sgd, None
    if workload.optimizer == "adam":
        optimize = _adam
        state = (jnp.zeros(()), *jax.tree.map(jnp.zeros_like, (weights, weights)))
    loss = functools.partial(_LOSSES[name], checkpointed=True) if checkpointed else _LOSSES[name]

    def update(p: Weights, state: Any, batch: dict[str, Array]) -> tuple[Array, Weights, Any]:
        value, gradients = jax.value_and_grad(loss)(p, **batch)
        return value, *optimize(p, gradients, state)

    options = _KEEP_BARRIERS if checkpointed else None
    compiled = jax.jit(update, donate_argnums=(0, 1), compiler_options=options)

    def step() -> float:
        nonlocal weights, state
        value, weights, state = compiled(weights, state, batch)
        return float(value)

    return step
