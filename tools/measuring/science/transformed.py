"""Programs that are built from function transforms, as one text for Oarlock and for JAX.

Each takes the framework's functions, and returns a function to time with its arguments.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from measuring.science.definitions import Results, as_step

Program: TypeAlias = tuple[Callable[..., Any], tuple[Any, ...]]
TICK = 0.01
CONSTANTS = np.array([9.0, 0.3, 2.0])


class Kit(NamedTuple):
    transforms: Any  # It has `grad`, `vmap` and their kin.
    scan: Callable[..., Any]
    ops: Any  # It has `sin`, `stack` and the like.


def _noise(*shape: int) -> Any:
    return np.random.default_rng(shape).standard_normal(shape)


def _angles(kit: Kit, constants: Any, signal: Any) -> Any:
    stiffness, damping, gain = constants[0], constants[1], constants[2]

    def step(state: Any, push: Any) -> Any:
        angle, speed = state
        speed = speed + TICK * (gain * push - stiffness * kit.ops.sin(angle) - damping * speed)
        return (angle + TICK * speed, speed), angle

    return kit.scan(step, (0.1, 0.0), signal)[1]


def _misfit(kit: Kit) -> Callable[..., Any]:
    return lambda constants, signal, seen: ((_angles(kit, constants, signal) - seen) ** 2).mean()


def _rnn_loss(kit: Kit) -> Callable[..., Any]:
    def loss(weights: Any, sequence: Any, label: Any) -> Any:
        def step(h: Any, x: Any) -> Any:
            return kit.ops.tanh(x @ weights["in"] + h @ weights["on"] + weights["bias"]), None

        last = kit.scan(step, kit.ops.zeros_like(weights["bias"]), sequence)[0]
        return (((last * weights["out"]).sum() - label) ** 2).sum()

    return loss


def _rnn_weights() -> dict[str, Any]:
    shapes = {"in": (8, 32), "on": (32, 32), "bias": (32,), "out": (32,)}
    return {name: _noise(*shape) / 6 for name, shape in shapes.items()}


def hessian(kit: Kit) -> Program:
    """The Hessian of a pendulum's misfit by its 3 constants, 2,000 steps."""
    return kit.transforms.hessian(_misfit(kit)), (CONSTANTS, _noise(2000), _noise(1, 2000)[0])


def tall_jacobian(kit: Kit) -> Program:
    """The 2,000 x 3 Jacobian of that pendulum's path, by jacfwd."""
    return kit.transforms.jacfwd(lambda *args: _angles(kit, *args)), (CONSTANTS, _noise(2000))


def many_starts(kit: Kit) -> Program:
    """The misfit and its gradient from 64 starts under vmap, 2,000 steps."""
    each = kit.transforms.value_and_grad(_misfit(kit))
    starts = CONSTANTS * np.exp(_noise(64, 3) / 4)
    return kit.transforms.vmap(each, (0, None, None)), (starts, _noise(2000), _noise(1, 2000)[0])


def per_sample(kit: Kit) -> Program:
    """Each sample's gradient of a tanh RNN of 32, 100 steps, batch 32."""
    gradients = kit.transforms.vmap(kit.transforms.grad(_rnn_loss(kit)), (None, 0, 0))
    return gradients, (_rnn_weights(), _noise(32, 100, 8), _noise(32))


def hessian_product(kit: Kit) -> Program:
    """A Hessian-vector product of that RNN, as jvp of grad, 1,000 steps."""

    def product(weights: Any, sequence: Any) -> Any:
        gradient = kit.transforms.grad(lambda w: _rnn_loss(kit)(w, sequence, 1.0))
        return kit.transforms.jvp(gradient, (weights,), (weights,))[1]

    return product, (_rnn_weights(), _noise(1000, 8))


def extended_kalman(kit: Kit) -> Program:
    """The gradient of an extended Kalman filter's likelihood, with jacfwd in its 1,000 steps."""
    ops = kit.ops

    def likelihood(constants: Any, readings: Any, first: Any, identity: Any) -> Any:
        def move(x: Any) -> Any:
            speed = x[1] - TICK * (constants[0] * ops.sin(x[0]) + constants[1] * x[1])
            return ops.stack([x[0] + TICK * speed, speed])

        def step(state: Any, reading: Any) -> Any:
            slope = kit.transforms.jacfwd(move)(state[0])
            mean, spread = move(state[0]), slope @ state[1] @ slope.T + 0.01 * identity
            error, variance = reading - mean[0], spread[0, 0] + constants[2]
            gain = spread[0] / variance
            following = mean + gain * error, spread - variance * gain[:, None] * gain[None]
            return following, error * error / variance + ops.log(variance)

        return kit.scan(step, (first, identity), readings)[1].mean()

    return kit.transforms.grad(likelihood), (CONSTANTS, _noise(1000), np.ones(2), np.eye(2))


PROGRAMS: dict[str, Callable[[Kit], Program]] = {
    f.__name__: f
    for f in (hessian, tall_jacobian, many_starts, per_sample, hessian_product, extended_kalman)
}


def _named(result: Any) -> Results:
    if isinstance(result, tuple):
        result = {str(index): part for index, part in enumerate(result)}
    parts = result if isinstance(result, dict) else {"all": result}
    arrays = {name: np.asarray(part) for name, part in parts.items()}
    return arrays | {"loss": np.asarray(arrays[min(arrays)].flat[0])}


def make_step(name: str, results_file: str, side: str) -> Callable[[], float]:
    if side == "jax":
        import jax

        jax.config.update("jax_enable_x64", True)
        function, arguments = PROGRAMS[name](Kit(jax, jax.lax.scan, jax.numpy))
        compiled, arguments = jax.jit(function), jax.device_put(arguments)
    else:
        import oarlock

        function, arguments = PROGRAMS[name](Kit(oarlock.func, oarlock.func.scan, oarlock))
        compiled = oarlock.jit.to_static(function)
    return as_step(lambda: _named(compiled(*arguments)), results_file)
