"""The machine's description, and its peak arithmetic rate."""

import platform
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from oarlock import _core, static

_ROUNDS = 20_000_000  # About 40 ms, so that the time to start the threads is negligible.


def threads() -> int:
    return static.Executor().num_threads


def describe() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"^model name\s*: (.*)", info.read_text() if info.exists() else "", re.M)
    return f"{model[1] if model else platform.machine()}, {threads()} threads, {_core.active_isa()}"


def peak_gflops() -> float:
    """The rate of float32 FMAs on all threads. Noise only slows a try, so the best one counts."""
    count, best = threads(), 0.0
    with ThreadPoolExecutor(count) as pool:
        for _ in range(10):
            start = time.perf_counter()
            flops = sum(pool.map(_core.spin, [_ROUNDS] * count))
            best = max(best, flops / (time.perf_counter() - start) / 1e9)
    return best
