"""The scientific programs in JAX: each is a `lax.scan`, under one `jit` of `value_and_grad`."""

import math
from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax, nn
from jax.scipy.linalg import solve_triangular

from measuring.science import definitions as shared
from measuring.science.definitions import Results

Parameters: TypeAlias = dict[str, Array]
State: TypeAlias = tuple[Array, ...]


def _squared_error(predicted: Array, observed: Array) -> Array:
    return jnp.mean(jnp.square(predicted - observed))


def neuron(p: Parameters, current: Array, observed: Array) -> Array:
    def step(state: State, injected: Array) -> tuple[State, Array]:
        after = shared.neuron_step(jnp.exp, p, state, injected)
        return after, after[0]

    rest = tuple(jnp.full(current.shape[1:], value) for value in shared.NEURON_REST)
    return _squared_error(lax.scan(step, rest, current)[1], observed)


def kalman(p: Parameters, observed: Array) -> Array:
    a, h = p["transition"], p["emission"]
    q, r = jnp.diag(jnp.exp(p["log_process_noise"])), jnp.diag(jnp.exp(p["log_sensor_noise"]))

    def step(state: State, y: Array) -> tuple[State, Array]:
        mean, covariance = state
        m, c = a @ mean, a @ covariance @ a.T + q
        hc = h @ c
        factor = jnp.linalg.cholesky(hc @ h.T + r)
        w = solve_triangular(factor, hc, lower=True)
        z = solve_triangular(factor, y - h @ m, lower=True)
        loss = 0.5 * jnp.sum(z * z) + jnp.sum(jnp.log(jnp.diagonal(factor)))
        return (m + w.T @ z, c - w.T @ w), loss

    _, losses = lax.scan(step, (jnp.zeros((4, 1)), jnp.eye(4)), observed)
    return jnp.mean(losses) + math.log(2 * math.pi)


def hmm(p: Parameters, observed: Array) -> Array:
    transition, emission = nn.log_softmax(p["transition"], 1), nn.log_softmax(p["emission"], 0)

    def step(alpha: Array, symbol: Array) -> tuple[Array, None]:
        return nn.logsumexp(alpha[:, None] + transition, 0) + emission[symbol], None

    alpha, _ = lax.scan(step, nn.log_softmax(p["initial"]), observed)
    return -nn.logsumexp(alpha) / len(observed)


def ode(p: Parameters, start: Array, observed: Array) -> Array:
    def step(y: Array, _: None) -> tuple[Array, Array]:
        after = shared.ode_step(jnp.tanh, p, y)
        return after, after

    return _squared_error(lax.scan(step, start, length=len(observed))[1], observed)


def wave(p: Parameters, start: Array, observed: Array) -> Array:
    stiffness = jnp.square(shared.WAVE_COURANT * p["speed"][1:-1])

    def step(state: State, _: None) -> tuple[State, Array]:
        before, u = state
        after = u.at[1:-1].set(shared.wave_interior(stiffness, before, u))
        return (u, after), after[shared.WAVE_RECEIVER]

    return _squared_error(lax.scan(step, (start, start), length=len(observed))[1], observed)


def lookup(p: Parameters, drive: Array, observed: Array) -> Array:
    table = p["table"]

    def step(x: Array, push: Array) -> tuple[Array, Array]:
        position = (x + shared.TABLE_REACH) * ((shared.TABLE_SIZE - 1) / (2 * shared.TABLE_REACH))
        cell = jnp.clip(jnp.floor(position), 0, shared.TABLE_SIZE - 2)
        index = cell.astype(jnp.int64)
        low, high = table[index], table[index + 1]
        after = 0.6 * x + 0.3 * (low + (position - cell) * (high - low)) + push
        return after, after

    return _squared_error(lax.scan(step, jnp.zeros(()), drive)[1], observed)


def sir(p: Parameters, observed: Array) -> Array:
    def step(state: State, _: None) -> tuple[State, Array]:
        susceptible, infected = state
        contact = lax.cond(
            infected > shared.SIR_THRESHOLD,
            lambda: p["contact"] * p["reduction"],
            lambda: p["contact"],
        )
        after = shared.sir_step(contact, p["recovery"], susceptible, infected)
        return after, after[1]

    return _squared_error(lax.scan(step, shared.SIR_START, length=len(observed))[1], observed)


_LOSSES: dict[str, Callable[..., Array]] = {
    f.__name__: f for f in (neuron, kalman, hmm, ode, wave, lookup, sir)
} | {"neuron64": neuron}


def make_step(name: str, results_file: str) -> Callable[[], float]:
    jax.config.update("jax_enable_x64", True)
    parameters, data = jax.device_put(shared.PROGRAMS[name]())
    loss_and_gradients = jax.jit(jax.value_and_grad(_LOSSES[name]))

    def evaluate() -> Results:
        loss, gradients = loss_and_gradients(parameters, **data)
        return {key: np.asarray(value) for key, value in ({"loss": loss} | gradients).items()}

    return shared.as_step(evaluate, results_file)
