"""Finds the constants of a pendulum from noisy readings of its angle, through a simulator.

The pendulum hangs at rest, and then a motor pushes it with a known signal. The simulator is a
StaticRNN with a step for each tick of time, so the gradient tells how each constant moves the whole
path. It prints the constants that it found, with error bars from the loss's Hessian, and draws the
readings and the fitted path.
"""

import argparse
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import func, nn, static
from oarlock.examples._command import launch, make_parser
from oarlock.examples._picture import drawing
from oarlock.static import Variable

Array: TypeAlias = NDArray[Any]

# In metres, per second, and in radians per second squared.
TRUTH = {"length": 0.8, "damping": 0.35, "gain": 3.0}
GUESS = {"length": 1.5, "damping": 1.5, "gain": 1.5}
GRAVITY = 9.81
TICK = 0.02
TIMES = TICK * np.arange(1, 1001)
NOISE = 0.1  # Of a reading, in radians.
LEARNING_RATE = 0.05


def simulate(signal: Variable, length: Any, damping: Any, gain: Any) -> Variable:
    """The angle after each tick, by the semi-implicit Euler method.

    The constants may be numbers or variables.
    """
    rnn = static.nn.StaticRNN()
    rest = paddle.zeros([], "float64")
    with rnn.step():
        angle, speed = rnn.memory(rest), rnn.memory(rest)
        push = gain * rnn.step_input(signal)
        next_speed = speed + TICK * (push - GRAVITY / length * paddle.sin(angle) - damping * speed)
        next_angle = angle + TICK * next_speed
        rnn.update_memory(speed, next_speed)
        rnn.update_memory(angle, next_angle)
        rnn.step_output(next_angle)
    angles: Variable = rnn()
    return angles


def positive_parameter(guess: float) -> Variable:
    """Its logarithm is trained, so it stays above zero and moves in proportion to its size."""
    first = nn.initializer.Constant(float(np.log(guess)))
    return paddle.exp(paddle.create_parameter([], "float64", default_initializer=first))


def experiment(executor: static.Executor, seed: int) -> dict[str, Array]:
    """A signal that rises in pitch and stops, and readings of the true pendulum's answer to it."""
    signal = np.sin(0.2 * TIMES**2) * (TIMES < 14)
    with static.program_guard(program := static.Program()):
        path = simulate(paddle.to_tensor(signal), **TRUTH)
    (angles,) = executor.run(program, fetch_list=[path])
    return {"signal": signal, "readings": np.random.default_rng(seed).normal(angles, NOISE)}


def standard_errors(constants: Array, feed: dict[str, Array], variance: float) -> Array:
    """Their covariance is the inverse of the Hessian of the negative log-likelihood."""

    def surprise(constants: Variable, signal: Variable, readings: Variable) -> Variable:
        return (simulate(signal, *constants) - readings).square().sum() / (2 * variance)

    hessian = func.hessian(surprise)(constants, feed["signal"], feed["readings"])
    errors: Array = paddle.linalg.inv(hessian).diagonal().sqrt().numpy()
    return errors


def draw(path: Path, readings: Array, guessed: Array, fitted: Array) -> None:
    with drawing(path, 9, 4) as figure:
        axes = figure.add_subplot(xlabel="time (s)", ylabel="angle (rad)")
        axes.plot(TIMES, readings, ".", color="grey", markersize=3, label="readings")
        axes.plot(TIMES, guessed, color="tab:red", label="first guess")
        axes.plot(TIMES, fitted, color="tab:blue", label="fit")
        axes.legend(loc="upper right")


def run(args: argparse.Namespace) -> None:
    main, startup = static.Program(), static.Program()
    with static.program_guard(main, startup):
        constants = {name: positive_parameter(guess) for name, guess in GUESS.items()}
        path = simulate(static.data("signal", [-1], "float64"), **constants)
        loss = F.mse_loss(path, static.data("readings", [-1], "float64"))
        test = main.clone(for_test=True)
        schedule = paddle.optimizer.lr.CosineAnnealingDecay(LEARNING_RATE, max(args.steps, 1))
        paddle.optimizer.Adam(schedule).minimize(loss)
    executor = static.Executor(paddle.CPUPlace())
    executor.run(startup)

    feed = experiment(executor, args.seed)
    (guessed,) = executor.run(test, feed, [path])
    for _ in (bar := tqdm(range(args.steps), unit="step")):
        (value,) = executor.run(main, feed, [loss])
        schedule.step()
        bar.set_postfix_str(f"loss {value:.4f}", refresh=False)

    fitted, value, *found = executor.run(test, feed, [path, loss, *constants.values()])
    errors = standard_errors(np.array(found), feed, float(value))
    for name, constant, error in zip(constants, found, errors, strict=True):
        print(f"{name}: {constant:.3f} +- {error:.3f}", end=" ")
        print(f"(first guess {GUESS[name]}, truth {TRUTH[name]})")
    print(f"root mean square error: {np.sqrt(value):.3f} (the noise is {NOISE})")
    draw(args.picture, feed["readings"], guessed, fitted)
    print(f"Drew the readings and the fit in {args.picture}.")


if __name__ == "__main__":
    launch(make_parser("simulator", __doc__, steps=500), run)
