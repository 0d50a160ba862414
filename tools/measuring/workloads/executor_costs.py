"""Times the executor itself: its two schedulers, the overhead of a run, compiling a program,
and a loop whose gradients become subnormal numbers.
"""

import argparse
import functools
import itertools
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

import oarlock as paddle
from measuring.common import environment, timing
from measuring.common.table import Cell, Column, Table, columns
from measuring.common.worker import Worker
from oarlock import static

WIDTH = 128
BATCH = 4
RNN_STEPS = 5_000


def towers(count: int, depth: int) -> Callable[[int, bool], Callable[[], object]]:
    """Builds independent stacks of layers, and returns a maker of their forward runs.

    The maker takes a thread count and whether to run sequentially. All runs use the same weights,
    since their place in memory changes the time by several percent.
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


def schedulers(args: argparse.Namespace) -> Table:
    modes = {
        "By dependencies, 2 threads": (2, False),
        "Sequential, 1 thread": (1, True),
        "Sequential, 2 threads": (2, True),
    }
    rows: list[list[Cell]] = []
    for count, depth in ((8, 16), (1, 128)):
        runner = towers(count, depth)
        samplers = {
            title: functools.partial(timing.sample, runner(*mode)) for title, mode in modes.items()
        }
        times = list(timing.interleave(samplers, args.seconds, args.rounds).values())
        title = f"{count} towers of {depth} layers" if count > 1 else f"a chain of {depth} layers"
        speedup = min(times[1:]) / times[0]
        rows.append([title, *(1e3 * ms for ms in times), speedup])
    header = [Column("Program"), *columns(*modes, unit=" us"), Column("vs best sequential", "x")]
    return Table("schedulers", header, rows)


def overhead(args: argparse.Namespace) -> Table:
    pythons = {"oarlock": sys.executable}
    if environment.installed_version(args.peers_python, "paddlepaddle"):
        pythons["paddle"] = args.peers_python
    else:
        environment.note("Paddle is not installed, and is left out; see tools/setup_peers.")
    with ExitStack() as stack:
        samplers = {
            package: stack.enter_context(
                closing(Worker(python, "workloads.one_op_side", package=package))
            ).sample
            for package, python in pythons.items()
        }
        times = timing.interleave(samplers, args.seconds, args.rounds)
    header = [
        Column("Executor.run of one small op"),
        Column("Time", " us"),
        Column("vs Oarlock", "x"),
    ]
    rows: list[list[Cell]] = [
        [package.title(), 1e3 * ms, ms / times["oarlock"]] for package, ms in times.items()
    ]
    return Table("overhead", header, rows)


def tracing(args: argparse.Namespace) -> Table:
    """A training step so small that the call is most of its time, as a program and as a trace."""
    x, y = np.ones((2, 4), "float32"), np.zeros(2, "int64")
    program, startup, executor = static.Program(), static.Program(), static.Executor()
    with static.program_guard(program, startup):
        net, labels = paddle.nn.Linear(4, 3), static.data("y", [2], "int64")
        loss = paddle.nn.functional.cross_entropy(net(static.data("x", [2, 4])), labels)
        adam = paddle.optimizer.Adam(parameters=net.parameters())
        adam.minimize(loss)
    executor.run(startup)

    @paddle.jit.to_static
    def step(x: Any, y: Any) -> Any:
        loss = paddle.nn.functional.cross_entropy(net(x), y)
        loss.backward()
        adam.step()
        adam.clear_grad()
        return loss

    calls: dict[str, Callable[[], object]] = {
        "Executor.run": lambda: executor.run(program, {"x": x, "y": y}, [loss]),
        "to_static": lambda: step(x, y),
    }
    samplers = {title: functools.partial(timing.sample, call) for title, call in calls.items()}
    times = timing.interleave(samplers, args.seconds, args.rounds)
    header = [Column("A tiny training step"), Column("Time", " us")]
    return Table("tracing", header, [[f"`{title}`", 1e3 * ms] for title, ms in times.items()])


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


def compilation(args: argparse.Namespace) -> Table:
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
    per_op = [1e3 * ms / count for count, ms in zip(counts, times, strict=True)]
    header = [Column("Ops of a training program"), Column("Compile time", " ms")]
    header += [Column("For each op", " us"), Column("vs first row", "x")]
    rows = [
        [count, ms, us, us / per_op[0]] for count, ms, us in zip(counts, times, per_op, strict=True)
    ]
    return Table("compilation", header, rows)


def tanh_rnn(width: int, gain: float) -> dict[str, Callable[[], object]]:
    """Training steps of one plan, whose loss reads every state, or only the last.

    The recurrent matrix is `gain` times an orthogonal one, so a gradient shrinks by about that
    factor in each step.
    """
    program, startup = static.Program(), static.Program()
    with static.program_guard(program, startup):
        x, read = static.data("x", [RNN_STEPS, BATCH, 8]), static.data("read", [RNN_STEPS, 1, 1])
        orthogonal = paddle.nn.initializer.Orthogonal(gain)
        w = paddle.create_parameter([width, width], "float32", default_initializer=orthogonal)
        rnn = static.nn.StaticRNN()
        with rnn.step():
            previous = rnn.memory(shape=[-1, width], batch_ref=x)
            hidden = paddle.tanh(static.nn.fc(rnn.step_input(x), width) + previous @ w)
            rnn.update_memory(previous, hidden)
            rnn.step_output(hidden)
        loss = paddle.mean(rnn() ** 2 * read)
        paddle.optimizer.Adam(1e-7).minimize(loss)
    executor, scope = static.Executor(), static.Scope()
    executor.run(startup, scope=scope)
    inputs = 0.1 * np.random.default_rng(0).standard_normal(x.shape, "float32")
    last = (np.arange(RNN_STEPS) == RNN_STEPS - 1).astype("float32").reshape(read.shape)
    return {
        title: functools.partial(
            executor.run, program, {"x": inputs, "read": reads}, [loss], scope=scope
        )
        for title, reads in {"steady": np.ones_like(last), "vanishing": last}.items()
    }


def subnormals(args: argparse.Namespace) -> Table:
    rows: list[list[Cell]] = []
    for width, gain in itertools.product((32, 128), (0.5, 0.99)):
        steps = tanh_rnn(width, gain)
        samplers = {title: functools.partial(timing.sample, step) for title, step in steps.items()}
        times = list(timing.interleave(samplers, args.seconds, args.rounds).values())
        rows.append([f"{width}, {gain}", *times, times[1] / times[0]])
    header = [Column("Width and gain"), *columns("Steady gradients", "Vanishing ones", unit=" ms")]
    return Table("subnormals", [*header, Column("Vanishing over steady", "x")], rows)


MEASUREMENTS = {f.__name__: f for f in (schedulers, overhead, tracing, compilation, subnormals)}


def add_arguments(parser: argparse.ArgumentParser) -> None:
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


def run(args: argparse.Namespace) -> Iterator[Table]:
    return (MEASUREMENTS[name](args) for name in args.only)
