"""WORKLOAD SECONDS ROUNDS: times its step on each rank. Rank 0 prints the milliseconds as JSON.

The modes take turns in the same processes, so that a change in the machine's speed affects them
equally.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np

import oarlock.distributed as dist
from measuring.workloads.oarlock_side import Training, build
from oarlock import static, zeros
from oarlock.distributed import fleet


def _stepper(training: Training) -> Callable[[], object]:
    executor, scope = static.Executor(num_threads=1), static.Scope()
    executor.run(training.startup, scope=scope)
    return lambda: executor.run(training.program, training.feed, [training.loss], scope=scope)


def _exchanger(count: int) -> Callable[[], object]:
    program, executor = static.Program(), static.Executor(num_threads=1)
    with static.program_guard(program):
        dist.all_reduce(zeros([count], "float32"))
    return lambda: executor.run(program)


def main(workload: str, seconds: float, rounds: int) -> None:
    plain, together = build(workload), build(workload, fleet.distributed_optimizer)
    sizes = [int(np.prod(weight.shape)) for weight in plain.program.all_parameters()]
    step, synchronise = _stepper(plain), _exchanger(1)
    modes: dict[str, Callable[[], object]] = {
        "alone": step,
        "synchronised": lambda: (step(), synchronise()),
        "together": _stepper(together),
        "exchange": _exchanger(sum(sizes)),
        "latency": synchronise,
    }
    times: dict[str, list[float]] = {name: [] for name in modes}

    def timed(call: Callable[[], object]) -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    # All ranks must take as many steps, so rank 0 decides.
    counts = {}
    for name, call in modes.items():
        call()
        count = np.array(min(int(seconds / rounds / timed(call)), 200) + 1)
        counts[name] = int(dist.broadcast(count, 0))
    for _ in range(rounds):
        for name, call in modes.items():
            dist.barrier()
            if name != "alone" or dist.get_rank() == 0:
                times[name] += [timed(call) for _ in range(counts[name])]
            else:
                time.sleep(1.2 * seconds / rounds)  # A barrier would poll.
    if dist.get_rank() == 0:
        medians = {name: 1e3 * statistics.median(some) for name, some in times.items()}
        print(json.dumps(medians | {"bytes": 4 * sum(sizes)}))


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]))
