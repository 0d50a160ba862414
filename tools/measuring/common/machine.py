"""What the machine is, and what it can do at best."""

import platform
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from oarlock import _core, static

_ROUNDS = 20_000_000  # About 40 ms, against which starting the threads is nothing.


def threads() -> int:
    return static.Executor().num_threads


def describe() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"^model name\s*: (.*)", info.read_text() if info.exists() else "", re.M)
    return f"{model[1] if model else platform.machine()}, {threads()} threads, {_core.active_isa()}"


def peak_gflops() -> float:
    """Of float32 FMAs on all threads: the best of several tries, as noise only slows one."""
    count, best = threads(), 0.0
    with ThreadPoolExecutor(count) as pool:
        for _ in range(10):
            start = time.perf_counter()
            flops = sum(pool.map(_core.spin, [_ROUNDS] * count))
            best = max(best, flops / (time.perf_counter() - start) / 1e9)
    return best
