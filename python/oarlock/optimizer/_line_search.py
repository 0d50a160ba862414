"""A search for a step that meets the strong Wolfe conditions.

It follows algorithms 3.5 and 3.6 of Nocedal and Wright's Numerical Optimization. The constants and
safeguards have the values that Paddle and PyTorch use, so that all three try the same steps.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from oarlock._graph.dtypes import Array

_DECREASE, _CURVATURE = 1e-4, 0.9
_MOST_TRIALS = 26
_LEAST_MOVE = 1e-9  # A bracket over which no parameter moves by more is not narrowed further.
_MARGIN = 0.1  # The part of a bracket, at each end, in which a trial makes too little progress.


class Point(NamedTuple):
    """The objective at `step` times the direction. `slope` is its derivative by `step`."""

    step: float
    loss: float
    slope: float
    gradient: Array


def _cubic_minimum(a: Point, b: Point, least: float, most: float) -> float:
    """The minimum of the cubic through two points, within bounds. Without one, their middle."""
    a, b = sorted((a, b), key=lambda point: point.step)
    width = b.step - a.step
    bend = a.slope + b.slope - 3 * (b.loss - a.loss) / width
    square = bend * bend - a.slope * b.slope
    if 0 <= square < math.inf:
        root = math.sqrt(square)
        if divisor := b.slope - a.slope + 2 * root:
            return min(max(b.step - width * ((b.slope + root - bend) / divisor), least), most)
    return (least + most) / 2


def strong_wolfe(
    evaluate: Callable[[float], Point], start: Point, step: float, longest: float
) -> Point:
    """Returns a point that meets the conditions, or else the best that it has found.

    `step` is the first to try, and `longest` is the largest magnitude in the direction.
    """

    def is_too_high(point: Point) -> bool:
        """A loss that is NaN counts, so that the search backs out of where it is not defined."""
        return not point.loss <= start.loss + _DECREASE * point.step * start.slope

    def is_flat(point: Point) -> bool:
        return abs(point.slope) <= -_CURVATURE * start.slope

    # Lengthen the step until an acceptable one lies between the last two.
    before, point, trials = start, evaluate(step), 1
    while not (is_too_high(point) or (trials > 2 and point.loss >= before.loss)):
        if is_flat(point) or trials == _MOST_TRIALS:
            return point
        if point.slope >= 0:
            break
        least = point.step + 0.01 * (point.step - before.step)
        before, point = point, evaluate(_cubic_minimum(before, point, least, 10 * point.step))
        trials += 1

    # Narrow that bracket. `best` is always its end with the lower loss.
    best, other = (point, before) if point.loss < before.loss else (before, point)
    was_near_an_end = False
    for _ in range(trials, _MOST_TRIALS):
        least, most = sorted((best.step, other.step))
        if (most - least) * longest < _LEAST_MOVE:
            break
        step, margin = _cubic_minimum(best, other, least, most), _MARGIN * (most - least)
        inside = min(max(step, least + margin), most - margin)
        if was_near_an_end or step in (least, most):
            step = inside
        was_near_an_end = step != inside
        point = evaluate(step)
        if is_too_high(point) or point.loss >= best.loss:
            best, other = (point, best) if point.loss < best.loss else (best, point)
        elif is_flat(point):
            return point
        else:
            is_past_minimum = point.slope * (other.step - best.step) >= 0
            best, other = point, best if is_past_minimum else other
    return best
