"""Timing several sides in turns, so that a change in the machine's speed affects them equally."""

import argparse
import math
import statistics
import time
from collections.abc import Callable, Mapping

# Idle threads spin for a while before they sleep, and would slow the next side. Intel's OpenMP
# spins the longest, and this pause outlasts it.
PAUSE_SECONDS = 0.25


def sample(step: Callable[[], object], seconds: float) -> list[float]:
    """Calls `step` for `seconds`, and at least once. Returns the milliseconds of each call."""
    times = []
    end = time.perf_counter() + seconds
    while True:
        start = time.perf_counter()
        step()
        now = time.perf_counter()
        times.append(1e3 * (now - start))
        if now >= end:
            return times[1:] or times  # The first finds its threads asleep and its caches cold.


def interleave(
    samplers: Mapping[str, Callable[[float], list[float]]], seconds: float, rounds: int
) -> dict[str, float]:
    """Gives each sampler `seconds`, spread over the rounds, and returns its median."""
    times: dict[str, list[float]] = {name: [] for name in samplers}
    for _ in range(rounds):
        for name, sampler in samplers.items():
            time.sleep(PAUSE_SECONDS)
            times[name] += sampler(seconds / rounds)
    return {name: statistics.median(values) for name, values in times.items()}


def count(text: str) -> int:
    """An argument that is a whole number above 0."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"it must be at least 1, not {text}")
    return int(text)


def duration(text: str) -> float:
    """An argument that is a number of seconds."""
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"it cannot be {text}")
    return float(text)


def add_arguments(parser: argparse.ArgumentParser, seconds: float, rounds: int = 5) -> None:
    add = parser.add_argument
    add("--seconds", type=duration, default=seconds, help=f"for each figure; default: {seconds}")
    add(
        "--rounds",
        type=count,
        default=rounds,
        help=f"turns that share that time; default: {rounds}",
    )
