"""The executor's own costs: the measurements and the report of tools/measure_executor.py."""

import argparse
import functools
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing

import numpy as np

import oarlock as paddle
from oarlock import static
from workloads import environment, machine, timing
from workloads.table import markdown, number
from workloads.worker import Worker, WorkerError

WIDTH = 128
BATCH = 4


def towers(count: int, depth: int) -> Callable[[int, bool], Callable[[], object]]:
    """Forward runs of so many independent stacks of layers, by thread count and `sequential`.

    All use the same weights, since where those lie in memory changes the time by several percent.
    """
    program, startup = static.Program(), static.Program()
    with static.program_guard(program, startup):
        x = static.data("x", [BATCH, WIDTH], "float32")
        tops = [x] * count
        for tower in range(count):
            for _ in range(depth):
                tops[tower] = static.nn.fc(tops[tower], WIDTH, activation="tanh")
        total = paddle.add_n(tops)
    scope = static.Scope()
    static.Executor().run(startup, scope=scope)
    feed = {"x": np.ones((BATCH, WIDTH), "float32")}

    def runner(threads: int, sequential: bool) -> Callable[[], object]:
        strategy = static.BuildStrategy()
        strategy.force_sequential_run = sequential
        compiled = static.CompiledProgram(program, strategy)
        executor = static.Executor(num_threads=threads)
        return lambda: executor.run(compiled, feed, [total], scope=scope)

    return runner


def schedulers(args: argparse.Namespace) -> str:
    modes = {
        "Dependencies, 2 threads": (2, False),
        "Sequential, 1 thread": (1, True),
        "Sequential, 2 threads": (2, True),
    }
    rows = [["Program", *modes, "vs best sequential"]]
    for count, depth in ((8, 16), (1, 128)):
        runner = towers(count, depth)
        samplers = {
            title: functools.partial(timing.sample, runner(*mode)) for title, mode in modes.items()
        }
        times = list(timing.interleave(samplers, args.seconds, args.rounds).values())
        title = f"{count} towers of {depth} layers" if count > 1 else f"a chain of {depth} layers"
        speedup = min(times[1:]) / times[0]
        rows.append([title, *(number(1e3 * ms, " us") for ms in times), number(speedup, "x")])
    return markdown(rows)


def overhead(args: argparse.Namespace) -> str:
    pythons = {"oarlock": sys.executable}
    if environment.installed_version(args.peers_python, "paddlepaddle"):
        pythons["paddle"] = args.peers_python
    else:
        print("Paddle is not installed, and is left out; see tools/setup_peers.", file=sys.stderr)
    with ExitStack() as stack:
        samplers = {
            package: stack.enter_context(closing(Worker(python, "one_op", package=package))).sample
            for package, python in pythons.items()
        }
        times = timing.interleave(samplers, args.seconds, args.rounds)
    rows = [["Executor.run of one small op", "Time", "vs Oarlock"]]
    for package, ms in times.items():
        rows.append([package.title(), number(1e3 * ms, " us"), number(ms / times["oarlock"], "x")])
    return markdown(rows)


def residual_layers(layers: int) -> tuple[static.Program, static.Program, static.Variable]:
    """The main program, the startup program and the loss of a deep, narrow model in training."""
    program, startup = static.Program(), static.Program()
    with static.program_guard(program, startup):
        h = static.data("x", [BATCH, 8], "float32")
        for _ in range(layers):
            h = h + 0.01 * static.nn.fc(h, 8, activation="tanh")
        loss = paddle.mean(h * h)
        paddle.optimizer.SGD().minimize(loss)
    return program, startup, loss


def compile_ms(program: static.Program, loss: static.Variable, scope: static.Scope) -> float:
    """How much longer a new executor's first run takes than its second."""
    executor, feed = static.Executor(), {"x": np.ones((BATCH, 8), "float32")}
    marks = [time.perf_counter()]
    for _ in range(2):
        executor.run(program, feed, [loss], scope=scope)
        marks.append(time.perf_counter())
    return 1e3 * ((marks[1] - marks[0]) - (marks[2] - marks[1]))


def compilation(args: argparse.Namespace) -> str:
    ops_per_layer = len(residual_layers(100)[0].global_block().ops) / 100
    models = []
    for ops in args.ops:
        program, startup, loss = residual_layers(max(round(ops / ops_per_layer), 1))
        scope = static.Scope()
        static.Executor().run(startup, scope=scope)
        models.append((program, loss, scope))
    rounds = [[compile_ms(*model) for model in models] for _ in range(args.rounds)]
    times = [statistics.median(column) for column in zip(*rounds, strict=True)]
    counts = [len(program.global_block().ops) for program, _, _ in models]
    rows = [["Ops of a training program", "Compile time", "Per op", "vs first row"]]
    for count, ms in zip(counts, times, strict=True):
        growth = number((ms / count) / (times[0] / counts[0]), "x")
        rows.append([f"{count:,}", number(ms, " ms"), number(1e3 * ms / count, " us"), growth])
    return markdown(rows)


MEASUREMENTS = {f.__name__: f for f in (schedulers, overhead, compilation)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Measures the schedulers, the cost of a run and the time to compile."
    )
    add = parser.add_argument
    add("--only", nargs="+", choices=MEASUREMENTS, default=list(MEASUREMENTS))
    add(
        "--ops",
        nargs="+",
        type=timing.count,
        default=[1_000, 10_000, 100_000],
        help="about how many the compiled programs have; default: 1000 10000 100000",
    )
    timing.add_arguments(parser, seconds=1)
    environment.add_arguments(parser)
    args = parser.parse_args()
    print(f"Medians on {machine.describe()}.")
    for name in args.only:
        try:
            print(f"\n{MEASUREMENTS[name](args)}", flush=True)
        except WorkerError as error:
            sys.exit(f"{name} failed: {error}")
