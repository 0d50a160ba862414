"""Tracks a pendulum with an extended Kalman filter, from noisy readings of its sideways position.

The filter linearises the motion and the sensor in each step, by `jacfwd`. Its likelihood is then
differentiated through all steps, Jacobians included, to fit the pendulum's length.
"""

import argparse
from typing import Any

import numpy as np
from tqdm import tqdm

import oarlock as paddle
from oarlock import func
from oarlock.examples._command import launch, make_parser
from oarlock.examples._picture import drawing

TICK, LENGTH, GUESS = 0.02, 0.8, 1.2
TIMES = TICK * np.arange(1, 501)
KICKS, NOISE = np.array([0.001, 0.03]), 0.1  # The deviations of the motion and of a reading.
START = np.array([1.2, 0.0])


def move(state: Any, length: Any) -> Any:
    speed = state[1] - TICK * 9.81 / length * paddle.sin(state[0])
    return paddle.stack([state[0] + TICK * speed, speed])


def sense(state: Any) -> Any:
    return paddle.sin(state[0])


def track(length: Any, readings: Any) -> Any:
    """The negative log-likelihood of a reading, and the mean and variance of each angle."""

    def step(belief: Any, reading: Any) -> Any:
        slope = func.jacfwd(move)(belief[0], length)
        mean, spread = move(belief[0], length), slope @ belief[1] @ slope.T + np.diag(KICKS**2)
        sensor = func.jacfwd(sense)(mean)
        error, variance = reading - sense(mean), sensor @ spread @ sensor + NOISE**2
        gain = spread @ sensor / variance
        mean, spread = mean + gain * error, spread - variance * paddle.outer(gain, gain)
        return (mean, spread), (error**2 / variance + paddle.log(variance), mean[0], spread[0, 0])

    surprises, angles, variances = func.scan(step, (START, np.eye(2) / 100), readings)[1]
    return surprises.mean() / 2, (angles, variances)


def run(args: argparse.Namespace) -> None:
    rng = np.random.default_rng(args.seed)
    kicks = rng.normal(0, KICKS, (len(TIMES), 2))
    truth = func.scan(lambda x, kick: (move(x, LENGTH) + kick,) * 2, START, kicks)[1][:, 0].numpy()
    readings = rng.normal(np.sin(truth), NOISE)

    fit = paddle.jit.to_static(func.grad(track, has_aux=True))
    length = np.array(GUESS)
    for _ in tqdm(range(args.steps), unit="step"):
        length = np.asarray(length - 0.02 * fit(length, readings)[0].numpy().clip(-1, 1))
    angles, variances = (x.numpy() for x in fit(length, readings)[1])
    print(f"length: {length:.3f} (first guess {GUESS}, truth {LENGTH})")
    print(f"error of the angle: {np.std(angles - truth):.3f} (that of a reading is {NOISE})")

    with drawing(args.picture, 9, 4) as figure:
        axes, band = figure.add_subplot(xlabel="time (s)", ylabel="angle (rad)"), 2 * variances**0.5
        axes.plot(TIMES, truth, color="black", linewidth=0.8, label="truth")
        axes.fill_between(TIMES, angles - band, angles + band, alpha=0.5, label="filter, 95%")
        axes.legend(loc="upper right")
    print(f"Drew the true and the tracked angle in {args.picture}.")


if __name__ == "__main__":
    launch(make_parser("kalman", __doc__, steps=200), run)
