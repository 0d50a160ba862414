"""The optimizers' updates. Each rule maps (parameter, gradient, states...) to their next values."""

import math

import numpy as np

from oarlock._graph import build as _build
from operators.cases.nn import STEP, adam
from operators.harness import Case


def momentum(p, g, velocity, rate=0.125, step=3, momentum=0.9, use_nesterov=False):
    velocity = momentum * velocity + g
    return p - rate * (g + momentum * velocity if use_nesterov else velocity), velocity


def amsgrad(p, g, mean, square, peak, rate=0.125, step=3, beta1=0.9, beta2=0.999, epsilon=1e-8):
    _, mean, square = adam(p, g, mean, square, rate, step, beta1, beta2, epsilon)
    peak = np.maximum(peak, square)
    move = mean / (1 - beta1**step) / (np.sqrt(peak / (1 - beta2**step)) + epsilon)
    return p - rate * move, mean, square, peak


def adamw(p, g, mean, square, rate=0.125, step=3, weight_decay=0.01, **others):
    return adam(p * (1 - rate * weight_decay), g, mean, square, rate, step, **others)


def adamax(p, g, mean, peak, rate=0.125, step=3, beta1=0.9, beta2=0.999, epsilon=1e-8):
    mean = beta1 * mean + (1 - beta1) * g
    peak = np.maximum(np.abs(g), beta2 * peak + epsilon)
    return p - rate / (1 - beta1**step) * mean / peak, mean, peak


def nadam(p, g, mean, square, rate=0.125, step=3, beta1=0.9, epsilon=1e-8, momentum_decay=0.004):
    *past, coming = [beta1 * (1 - 0.96 ** (t * momentum_decay) / 2) for t in range(1, step + 2)]
    mean, square = beta1 * mean + (1 - beta1) * g, 0.999 * square + 0.001 * g * g
    product = math.prod(past)
    move = coming * mean / (1 - product * coming) + (1 - past[-1]) * g / (1 - product)
    return p - rate * move / (np.sqrt(square / (1 - 0.999**step)) + epsilon), mean, square


def radam(p, g, mean, square, rate=0.125, step=3, beta2=0.999, epsilon=1e-8):
    mean, square = 0.9 * mean + 0.1 * g, beta2 * square + (1 - beta2) * g * g
    most = 2 / (1 - beta2) - 1
    n = most - 2 * step * beta2**step / (1 - beta2**step)
    move = mean / (1 - 0.9**step)
    if n > 5:
        rectifier = math.sqrt((n - 4) * (n - 2) * most / ((most - 4) * (most - 2) * n))
        move = move * rectifier * math.sqrt(1 - beta2**step) / (np.sqrt(square) + epsilon)
    return p - rate * move, mean, square


def adagrad(p, g, squares, rate=0.125, step=3, epsilon=1e-6):
    squares = squares + g * g
    return p - rate * g / (np.sqrt(squares) + epsilon), squares


def adadelta(p, g, square, moves, rate=0.125, step=3, rho=0.95, epsilon=1e-6):
    square = rho * square + (1 - rho) * g * g
    move = np.sqrt((moves + epsilon) / (square + epsilon)) * g
    return p - rate * move, square, rho * moves + (1 - rho) * move * move


def rmsprop(p, g, move, square, *mean, rate=0.125, step=3, rho=0.95, epsilon=1e-6, momentum=0.0):
    square = rho * square + (1 - rho) * g * g
    mean = [rho * m + (1 - rho) * g for m in mean]
    move = momentum * move + rate * g / np.sqrt(square - sum(m * m for m in mean) + epsilon)
    return p - move, move, square, *mean


def lamb(p, g, mean, square, rate=0.125, step=3, lamb_weight_decay=0.01, always_adapt=False):
    mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g * g
    move = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-6)
    move = move + lamb_weight_decay * p
    size, length = (np.sqrt(np.sum(x * x)) for x in (p, move))
    if (lamb_weight_decay or always_adapt) and size > 0 and length > 0:
        move = move * (size / length)
    return p - rate * move, mean, square


def update(op, rule, states, label="", **attrs):
    def build(p, g, *rest):
        *kept, step = rest
        return _build.call_many(op, [p, g, step / 24, step, *kept], **attrs)

    return Case(
        op,
        build,
        lambda *arrays: rule(*arrays[:-1], **attrs),
        [[*[shape] * (2 + states), STEP] for shape in [(3, 17), (), (0,)]],
        domain=(0.2, 0.4),  # Where a mean square is above the square of a mean.
        label=label,
    )


CASES = [
    update("momentum", momentum, 1),
    update("momentum", momentum, 1, "nesterov", use_nesterov=True),
    update("adam", amsgrad, 3, "amsgrad"),
    update("adamw", adamw, 2, weight_decay=0.5),
    update("adamax", adamax, 2),
    update("adagrad", adagrad, 1),
    update("adadelta", adadelta, 2),
    update("rmsprop", rmsprop, 3, momentum=0.5),
    update("lamb", lamb, 2),
    update("nadam", nadam, 2),
    update("radam", radam, 2),
]
