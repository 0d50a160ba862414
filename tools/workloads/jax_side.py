"""The workloads in JAX: loops are `lax.scan`, and the whole step is one `jit` that donates."""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax, nn

from workloads.definitions import ADAM_RATE, PENDULUMS, SGD_RATE, WORKLOADS, Step, swing

Weights: TypeAlias = dict[str, Array]


def _log_likelihoods(logits: Array, y: Array) -> Array:
    return jnp.take_along_axis(nn.log_softmax(logits), y[..., None], -1)[..., 0]


def _word_loss(p: Weights, states: Array, y: Array) -> Array:
    return -_log_likelihoods(states @ p["wo"] + p["bo"], y).mean()


def _lstm_layer(
    xs: Array, width: int, gates: Callable[[Array, Array], Array], recompute: bool = False
) -> Array:
    def advance(state: tuple[Array, Array], xt: Array) -> tuple[tuple[Array, Array], Array]:
        h, c = state
        i, f, g, o = jnp.split(gates(xt, h), 4, 1)
        c = nn.sigmoid(f) * c + nn.sigmoid(i) * jnp.tanh(g)
        h = nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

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


def cell(p: Weights, x: Array, y: Array) -> Array:
    def gates(xt: Array, h: Array) -> Array:
        z = jnp.concatenate([xt, h], 1) @ p["w"]
        centred = z - z.mean(1, keepdims=True)
        return centred * lax.rsqrt(z.var(1, keepdims=True) + 1e-5) * p["g"] + p["b"]

    return _word_loss(p, _lstm_layer(p["e"][x], 128, gates), y)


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


def decoder(p: Weights, source: Array, x: Array, y: Array) -> Array:
    """The words' share of the gates is one product ahead of the loop.

    Recomputing each step in backward is faster than keeping its attention.
    """
    states = p["encoder"][source]
    keys = states @ p["wk"]
    from_word, from_rest = jnp.split(p["w"], [128])

    def gates(word: Array, h: Array) -> Array:
        scores = jnp.tanh(keys + (h @ p["wq"])[:, None]) @ p["v"]
        context = jnp.einsum("bs,bsw->bw", nn.softmax(scores), states)
        return word + jnp.concatenate([context, h], 1) @ from_rest

    return _word_loss(p, _lstm_layer(p["e"][x] @ from_word + p["b"], 128, gates, recompute=True), y)


def simulator(p: Weights, x: Array, y: Array) -> Array:
    """With one state vector and recomputed steps: several times as fast as on eight scalars."""

    def advance(state: Array, force: Array) -> tuple[Array, Array]:
        angles, speeds = swing(p, list(state[:PENDULUMS]), list(state[PENDULUMS:]), force, jnp.sin)
        return jnp.stack(angles + speeds), angles[-1]

    path = lax.scan(jax.checkpoint(advance), jnp.zeros(2 * PENDULUMS), x)[1]
    return jnp.square(path - y).mean()


_LOSSES: dict[str, Callable[..., Array]] = {
    f.__name__: f for f in (mlp, lstm, cell, tinyrnn, bigru, decoder, simulator)
}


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


def make_step(name: str) -> Step:
    """Sets JAX's default precision, for the whole process, to the workload's."""
    workload = WORKLOADS[name]()
    jax.config.update("jax_enable_x64", any(w.itemsize == 8 for w in workload.weights.values()))
    weights, batch = jax.tree.map(jnp.asarray, (workload.weights, workload.batch))
    optimize, state = _sgd, None
    if workload.optimizer == "adam":
        optimize = _adam
        state = (jnp.zeros(()), *jax.tree.map(jnp.zeros_like, (weights, weights)))

    def update(p: Weights, state: Any, batch: dict[str, Array]) -> tuple[Array, Weights, Any]:
        value, gradients = jax.value_and_grad(_LOSSES[name])(p, **batch)
        return value, *optimize(p, gradients, state)

    compiled = jax.jit(update, donate_argnums=(0, 1))

    def step() -> float:
        nonlocal weights, state
        value, weights, state = compiled(weights, state, batch)
        return float(value)

    return step
