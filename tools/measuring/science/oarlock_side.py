"""The scientific programs in Oarlock: StaticRNN and the public API, as a user would write them."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import oarlock as paddle
import oarlock.nn.functional as F
from measuring.science import definitions as shared
from measuring.science.definitions import Array, Results
from oarlock import static
from oarlock.nn.initializer import Assign
from oarlock.static import Variable

Parameters: TypeAlias = dict[str, Variable]


def _squared_error(predicted: Variable, observed: Variable) -> Variable:
    return paddle.mean(paddle.square(predicted - observed))


def neuron(p: Parameters, current: Variable, observed: Variable) -> Variable:
    rest = [paddle.full(current.shape[1:], value, "float64") for value in shared.NEURON_REST]
    rnn = static.nn.StaticRNN()
    with rnn.step():
        state = tuple(rnn.memory(value) for value in rest)
        after = shared.neuron_step(paddle.exp, p, state, rnn.step_input(current))
        for memory, value in zip(state, after, strict=True):
            rnn.update_memory(memory, value)
        rnn.step_output(after[0])
    return _squared_error(rnn(), observed)


def kalman(p: Parameters, observed: Variable) -> Variable:
    a, h = p["transition"], p["emission"]
    q = paddle.diag(paddle.exp(p["log_process_noise"]))
    r = paddle.diag(paddle.exp(p["log_sensor_noise"]))
    prior = paddle.zeros([4, 1], "float64"), paddle.eye(4, dtype="float64")
    rnn = static.nn.StaticRNN()
    with rnn.step():
        y, mean, covariance = rnn.step_input(observed), rnn.memory(prior[0]), rnn.memory(prior[1])
        m, c = a @ mean, a @ covariance @ a.T + q
        hc = h @ c
        factor = paddle.linalg.cholesky(hc @ h.T + r)
        w = paddle.linalg.triangular_solve(factor, hc, upper=False)
        z = paddle.linalg.triangular_solve(factor, y - h @ m, upper=False)
        rnn.update_memory(mean, m + w.T @ z)
        rnn.update_memory(covariance, c - w.T @ w)
        rnn.step_output(0.5 * paddle.sum(z * z) + paddle.sum(paddle.log(paddle.diagonal(factor))))
    return paddle.mean(rnn()) + math.log(2 * math.pi)


def hmm(p: Parameters, observed: Variable) -> Variable:
    initial = F.log_softmax(p["initial"])
    transition, emission = F.log_softmax(p["transition"], 1), F.log_softmax(p["emission"], 0)
    rnn = static.nn.StaticRNN()
    with rnn.step():
        symbol, alpha = rnn.step_input(observed), rnn.memory(initial)
        predicted = paddle.logsumexp(alpha[:, None] + transition, 0)
        rnn.update_memory(alpha, predicted + emission[symbol])
    return -paddle.logsumexp(rnn.final(alpha)) / observed.shape[0]


def ode(p: Parameters, start: Variable, observed: Variable) -> Variable:
    rnn = static.nn.StaticRNN(steps=observed.shape[0])
    with rnn.step():
        y = rnn.memory(start)
        after = shared.ode_step(paddle.tanh, p, y)
        rnn.update_memory(y, after)
        rnn.step_output(after)
    return _squared_error(rnn(), observed)


def wave(p: Parameters, start: Variable, observed: Variable) -> Variable:
    stiffness = paddle.square(shared.WAVE_COURANT * p["speed"][1:-1])
    rnn = static.nn.StaticRNN(steps=observed.shape[0])
    with rnn.step():
        before, u = rnn.memory(start), rnn.memory(start)
        after = static.setitem(u, slice(1, -1), shared.wave_interior(stiffness, before, u))
        rnn.update_memory(before, u)
        rnn.update_memory(u, after)
        rnn.step_output(after[shared.WAVE_RECEIVER])
    return _squared_error(rnn(), observed)


def lookup(p: Parameters, drive: Variable, observed: Variable) -> Variable:
    table, start = p["table"], paddle.zeros([], "float64")
    rnn = static.nn.StaticRNN()
    with rnn.step():
        x = rnn.memory(start)
        position = (x + shared.TABLE_REACH) * ((shared.TABLE_SIZE - 1) / (2 * shared.TABLE_REACH))
        cell = paddle.clip(paddle.floor(position), 0, shared.TABLE_SIZE - 2)
        index = paddle.cast(cell, "int64")
        low, high = table[index], table[index + 1]
        after = 0.6 * x + 0.3 * (low + (position - cell) * (high - low)) + rnn.step_input(drive)
        rnn.update_memory(x, after)
        rnn.step_output(after)
    return _squared_error(rnn(), observed)


def sir(p: Parameters, observed: Variable) -> Variable:
    start = [paddle.full([], share, "float64") for share in shared.SIR_START]
    rnn = static.nn.StaticRNN(steps=observed.shape[0])
    with rnn.step():
        susceptible, infected = rnn.memory(start[0]), rnn.memory(start[1])
        contact = static.nn.cond(
            infected > shared.SIR_THRESHOLD,
            lambda: p["contact"] * p["reduction"],
            lambda: p["contact"],
        )
        after = shared.sir_step(contact, p["recovery"], susceptible, infected)
        rnn.update_memory(susceptible, after[0])
        rnn.update_memory(infected, after[1])
        rnn.step_output(after[1])
    return _squared_error(rnn(), observed)


_LOSSES: dict[str, Callable[..., Variable]] = {
    f.__name__: f for f in (neuron, kalman, hmm, ode, wave, lookup, sir)
} | {"neuron64": neuron}


class Built(NamedTuple):
    program: static.Program
    startup: static.Program
    feed: dict[str, Array]
    fetches: dict[str, Variable]  # Named as in Results.


def build(name: str) -> Built:
    """The program, with the gradient of its loss by each parameter."""
    problem = shared.PROGRAMS[name]()
    program, startup = static.Program(), static.Program()
    with static.program_guard(program, startup), paddle.utils.unique_name.guard():
        parameters = {
            key: paddle.create_parameter(w.shape, w.dtype, key, default_initializer=Assign(w))
            for key, w in problem.parameters.items()
        }
        data = {key: static.data(key, x.shape, x.dtype) for key, x in problem.data.items()}
        loss = _LOSSES[name](parameters, **data)
        gradients = static.gradients(loss, list(parameters.values()))
    fetches = {"loss": loss}
    for key, gradient in zip(parameters, gradients, strict=True):
        assert gradient is not None, f"the loss of {name} does not depend on {key}"
        fetches[key] = gradient
    return Built(program, startup, problem.data, fetches)


def make_step(name: str, results_file: str) -> Callable[[], float]:
    program, startup, feed, fetches = build(name)
    executor, scope, fetch_list = static.Executor(), static.Scope(), list(fetches.values())
    executor.run(startup, scope=scope)

    def evaluate() -> Results:
        values = executor.run(program, feed, fetch_list, scope=scope)
        return dict(zip(fetches, values, strict=True))

    return shared.as_step(evaluate, results_file)
