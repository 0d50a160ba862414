"""Statistics of paired timings, which tell a change from noise."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

CONFIDENCE = 0.95


class Ratio(NamedTuple):
    """The median of the paired ratios, and an interval that holds the true median."""

    median: float
    low: float
    high: float
    is_confident: bool  # False if the pairs are too few for CONFIDENCE, which takes six.

    @property
    def verdict(self) -> str:
        if not self.is_confident:
            return "too few rounds"
        return "slower" if self.low > 1 else "faster" if self.high < 1 else "within the noise"


def ratio(before: Sequence[float], after: Sequence[float]) -> Ratio:
    """Compares times that were taken in pairs. A ratio above 1 means that `after` is slower.

    The interval is that of the sign test, which assumes only that the pairs are independent. Each
    ratio is as likely to fall below the true median as above it, so the count below is binomial.
    The interval drops as many ratios at each end as leaves it CONFIDENCE of holding that median.
    """
    ratios = sorted(b / a for a, b in zip(before, after, strict=True))
    count = len(ratios)

    def coverage(dropped: int) -> float:
        return 1 - 2 * sum(math.comb(count, below) for below in range(dropped + 1)) / (1 << count)

    dropped = 0
    while coverage(dropped + 1) >= CONFIDENCE:
        dropped += 1
    low, high = ratios[dropped], ratios[-1 - dropped]
    return Ratio(statistics.median(ratios), low, high, coverage(dropped) >= CONFIDENCE)
