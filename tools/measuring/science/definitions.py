"""The data and parameters of the scientific programs, and the equations that both sides share.

This file needs NumPy alone. Sequences are time-major. An equation that takes `Any` works on the
values of either framework.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Results: TypeAlias = dict[str, Array]  # "loss", and each parameter's gradient under its name.

NEURON_DT = 0.01  # In ms. Euler's method is unstable during a spike from about 0.07.
NEURON_REST = (-65.0, 0.053, 0.596, 0.318)  # The voltage in mV, and the gates m, h and n.
ODE_DT = 0.01
WAVE_COURANT = 0.5  # dt / dx. The scheme is stable while this times each speed is below 1.
WAVE_RECEIVER = 160
TABLE_SIZE = 64
TABLE_REACH = 4.0  # The table covers the states from minus this to this.
SIR_DT = 0.04  # In days.
SIR_START = (0.999, 0.001)  # The susceptible and infected shares. The rest have recovered.
SIR_THRESHOLD = 0.05  # The infected share above which the intervention holds.


class Problem(NamedTuple):
    parameters: dict[str, Array]
    data: dict[str, Array]


def _neurons(batch: int) -> Problem:
    rng, steps = np.random.default_rng(0), 5000
    channels = {"g_na": 120, "g_k": 36, "g_leak": 0.3, "e_na": 50, "e_k": -77, "e_leak": -54.4}
    return Problem(
        {key: np.array([value], np.float64) for key, value in channels.items()},
        {
            "current": rng.uniform(8, 14, batch) + rng.normal(size=(steps, batch)),
            "observed": rng.normal(-60, 5, (steps, batch)),
        },
    )


def neuron() -> Problem:
    """A Hodgkin-Huxley neuron, 5,000 steps."""
    return _neurons(1)


def neuron64() -> Problem:
    """A batch of 64 Hodgkin-Huxley neurons, 5,000 steps."""
    return _neurons(64)


def kalman() -> Problem:
    """A Kalman filter's log-likelihood, 4 states and 2 observations, 2,000 steps."""
    rng = np.random.default_rng(0)
    parameters = {
        "transition": 0.9 * np.linalg.qr(rng.normal(size=(4, 4)))[0],
        "emission": rng.normal(size=(2, 4)),
        "log_process_noise": np.full(4, -2.0),
        "log_sensor_noise": np.full(2, -1.0),
    }
    return Problem(parameters, {"observed": rng.normal(size=(2000, 2, 1))})


def hmm() -> Problem:
    """A hidden Markov model's forward algorithm in log space, 8 states, 5,000 steps."""
    rng, states, symbols = np.random.default_rng(0), 8, 16
    logits = {
        "initial": rng.normal(size=states),
        "transition": rng.normal(size=(states, states)),
        "emission": rng.normal(size=(symbols, states)),
    }
    return Problem(logits, {"observed": rng.integers(symbols, size=5000)})


def ode() -> Problem:
    """A neural ODE by Runge-Kutta 4, state 2, 32 hidden units, 1,000 steps."""
    rng, times = np.random.default_rng(0), ODE_DT * np.arange(1, 1001)
    parameters = {
        "w1": rng.normal(0, 0.5, (2, 32)),
        "b1": rng.normal(0, 0.1, 32),
        "w2": rng.normal(0, 0.1, (32, 2)),
        "b2": rng.normal(0, 0.1, 2),
    }
    circle = np.stack([np.cos(times), np.sin(times)], 1)
    return Problem(parameters, {"start": np.array([[1.0, 0.0]]), "observed": circle[:, None]})


def wave() -> Problem:
    """A 1-D wave equation on 256 points with slice updates, 1,000 steps."""
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 256)
    data = {"start": np.exp(-(((x - 0.3) / 0.04) ** 2)), "observed": rng.normal(0, 0.1, 1000)}
    return Problem({"speed": 1 + 0.2 * np.sin(7 * x)}, data)


def lookup() -> Problem:
    """A loop that interpolates in a learned table of 64 entries, 10,000 steps."""
    rng, steps = np.random.default_rng(0), 10_000
    # The table's slope is at most 1, so a step contracts and the gradients stay bounded.
    table = np.sin(np.linspace(-TABLE_REACH, TABLE_REACH, TABLE_SIZE))
    data = {"drive": rng.normal(0, 0.7, steps), "observed": rng.normal(size=steps)}
    return Problem({"table": table}, data)


def sir() -> Problem:
    """A SIR epidemic with a cond on the infected share, 5,000 steps."""
    rates = {"contact": 0.3, "recovery": 0.1, "reduction": 0.6}
    days = SIR_DT * np.arange(5000)
    return Problem(
        {key: np.array(value) for key, value in rates.items()},
        {"observed": 0.1 * np.exp(-(((days - 50) / 25) ** 2))},
    )


PROGRAMS: dict[str, Callable[[], Problem]] = {
    f.__name__: f for f in (neuron, neuron64, kalman, hmm, ode, wave, lookup, sir)
}


def neuron_step(
    exp: Callable[[Any], Any], p: Mapping[str, Any], state: tuple[Any, ...], current: Any
) -> tuple[Any, ...]:
    """One Euler step of the voltage and the three gates."""
    v, m, h, n = state

    def gate(x: Any, opening: Any, closing: Any) -> Any:
        return x + NEURON_DT * (opening * (1 - x) - closing * x)

    sodium = p["g_na"] * m**3 * h * (v - p["e_na"])
    potassium = p["g_k"] * n**4 * (v - p["e_k"])
    leak = p["g_leak"] * (v - p["e_leak"])
    return (
        v + NEURON_DT * (current - sodium - potassium - leak),
        gate(m, 0.1 * (v + 40) / (1 - exp(-(v + 40) / 10)), 4 * exp(-(v + 65) / 18)),
        gate(h, 0.07 * exp(-(v + 65) / 20), 1 / (1 + exp(-(v + 35) / 10))),
        gate(n, 0.01 * (v + 55) / (1 - exp(-(v + 55) / 10)), 0.125 * exp(-(v + 65) / 80)),
    )


def ode_step(tanh: Callable[[Any], Any], p: Mapping[str, Any], y: Any) -> Any:
    """One Runge-Kutta 4 step."""

    def slope(y: Any) -> Any:
        return tanh(y @ p["w1"] + p["b1"]) @ p["w2"] + p["b2"]

    k1 = slope(y)
    k2 = slope(y + ODE_DT / 2 * k1)
    k3 = slope(y + ODE_DT / 2 * k2)
    k4 = slope(y + ODE_DT * k3)
    return y + ODE_DT / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


def wave_interior(stiffness: Any, before: Any, u: Any) -> Any:
    """The next values of all points but the two ends, by the leapfrog scheme."""
    return 2 * u[1:-1] - before[1:-1] + stiffness * (u[2:] - 2 * u[1:-1] + u[:-2])


def sir_step(contact: Any, recovery: Any, susceptible: Any, infected: Any) -> tuple[Any, Any]:
    """One Euler step."""
    infections = SIR_DT * contact * susceptible * infected
    return susceptible - infections, infected + infections - SIR_DT * recovery * infected


def as_step(evaluate: Callable[[], Results], results_file: str) -> Callable[[], float]:
    """The step that a worker times. Its first call saves the results, for the comparison."""
    is_saved = False

    def step() -> float:
        nonlocal is_saved
        results: dict[str, Any] = evaluate()
        if not is_saved:
            np.savez(results_file, **results)
            is_saved = True
        return float(results["loss"])

    return step
