"""Small programs whose own arithmetic is linear in a count, so that their time should be too.

`PROGRAMS[name].build(count, backward)` gives a `Job`. Most read or write one row of a table in each
of `count` iterations, and the table has as many rows. Copying the table in each iteration, or
planning again for each offset, makes such a program quadratic.
"""

import itertools
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

import oarlock as paddle
import oarlock.nn.functional as F
from measuring.workloads.definitions import Array
from oarlock import static
from oarlock.static import Variable

WIDTH = 64
MASKED_ROWS = 32

Index: TypeAlias = Variable | int
Body: TypeAlias = Callable[[Index, Variable], Variable]  # It gives an iteration's new state.
Loop: TypeAlias = Callable[[int, Body, Variable], Variable]  # It takes a count and a first state.
Access: TypeAlias = Callable[[Variable, Variable, Index, Variable], Variable]


class Job(NamedTuple):
    """It has no parameters. The fetches are a result and then, with backward, gradients."""

    program: static.Program
    feed: dict[str, Array]
    fetches: list[Variable]

    def run(self, executor: static.Executor) -> list[Array]:
        return executor.run(self.program, self.feed, self.fetches)


def _while_loop(count: int, body: Body, state: Variable) -> Variable:
    last: Variable = static.nn.while_loop(
        lambda t, _: t < count, lambda t, old: (t + 1, body(t, old)), [0, state]
    )[1]
    return last


def _static_rnn(count: int, body: Body, state: Variable) -> Variable:
    times, rnn = paddle.arange(count), static.nn.StaticRNN()
    with rnn.step():
        old = rnn.memory(state)
        rnn.update_memory(old, body(rnn.step_input(times), old))
    return rnn.final(old)


def _unrolled(count: int, body: Body, state: Variable) -> Variable:
    for t in range(count):
        state = body(t, state)
    return state


def _read_row(table: Variable, ids: Variable, t: Index, h: Variable) -> Variable:
    return h + paddle.tanh(table[t])


def _read_pair(table: Variable, ids: Variable, t: Index, h: Variable) -> Variable:
    return h + paddle.tanh(table[t : t + 2].sum(0))


def _look_up(table: Variable, ids: Variable, t: Index, h: Variable) -> Variable:
    return h + paddle.tanh(F.embedding(ids[t], table))


def _inputs(feed: dict[str, Array]) -> list[Variable]:
    variables = [static.data(name, x.shape, x.dtype) for name, x in feed.items()]
    for variable, x in zip(variables, feed.values(), strict=True):
        variable.stop_gradient = x.dtype.kind != "f"
    return variables


def _job(feed: dict[str, Array], model: Callable[..., Variable], backward: bool) -> Job:
    """`model` takes the feed's variables. The loss is the sum of its result's squares."""
    program = static.Program()
    with static.program_guard(program, static.Program()):
        inputs = _inputs(feed)
        result = model(*inputs)
        wanted = [x for x in inputs if not x.stop_gradient]
        gradients = static.gradients((result * result).sum(), wanted) if backward else []
    return Job(program, feed, [result, *(each for each in gradients if each is not None)])


def _noise(*shape: int) -> Array:
    return np.random.default_rng(shape).standard_normal(shape, "float32")


def _reading(access: Access, loop: Loop, count: int, backward: bool) -> Job:
    def model(table: Variable, ids: Variable) -> Variable:
        return loop(count, partial(access, table, ids), paddle.zeros([WIDTH]))

    # One more row than iterations makes the last pair of rows whole.
    feed = {"table": _noise(count + 1, WIDTH), "ids": np.random.default_rng(0).permutation(count)}
    return _job(feed, model, backward)


def _writing(loop: Loop, count: int, backward: bool) -> Job:
    def model(x: Variable) -> Variable:
        def body(t: Index, out: Variable) -> Variable:
            out[t] = paddle.sin(x + (t if isinstance(t, int) else t.astype("float32")))
            return out

        return loop(count, body, paddle.zeros([count, WIDTH]))

    return _job({"x": _noise(WIDTH)}, model, backward)


def _masked_layers(count: int, backward: bool) -> Job:
    """Each layer selects rows by the sign of a column, so it has a size that depends on data."""

    def model(h: Variable, w: Variable) -> Variable:
        for layer in range(count):
            selected = h[h[:, layer % WIDTH] > 0]
            h = h - 0.001 * paddle.tanh(selected @ w).sum(0)
        return h

    return _job({"h": _noise(MASKED_ROWS, WIDTH), "w": _noise(WIDTH, WIDTH) / 8}, model, backward)


_ONNX_LOOP = f"""<ir_version: 10, opset_import: ["": 18]>
g (int64 count, float[{WIDTH}] x) => (float[N, {WIDTH}] rows) {{
    last, rows = Loop(count, "", x) <body = step (int64 t, bool going, float[{WIDTH}] h)
            => (bool still_going, float[{WIDTH}] next, float[{WIDTH}] row) {{
        still_going = Identity(going)
        sum = Add(h, x)
        next = Tanh(sum)
        row = Identity(next)
    }}>
}}"""


def _onnx_loop(count: int, backward: bool) -> Job:
    import onnx  # Only this program needs it.

    if backward:
        raise ValueError("a loop of a loaded model has no gradient")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.onnx")
        onnx.save(onnx.parser.parse_model(_ONNX_LOOP), file)
        program, _, fetches = static.load_inference_model(file)
    return Job(program, {"count": np.array(count), "x": _noise(WIDTH)}, fetches)


class LinearProgram(NamedTuple):
    title: str
    build: Callable[[int, bool], Job]
    size: int  # The smaller of the two counts that `tools/measure shapes` times.
    has_gradient: bool = True


# Each has a title and a function that takes a loop, a count, and whether to add backward.
ACCESSES: dict[str, tuple[str, Callable[[Loop, int, bool], Job]]] = {
    "row": ("`y[t]`", partial(_reading, _read_row)),
    "pair": ("`p[i:i+2]`", partial(_reading, _read_pair)),
    "write": ("`out[t] = h`", _writing),
    "embedding": ("embedding", partial(_reading, _look_up)),
}
LOOPS: dict[str, tuple[str, Loop, int]] = {
    "while": ("in `while_loop`", _while_loop, 500),
    "rnn": ("in StaticRNN", _static_rnn, 500),
    "unrolled": ("unrolled", _unrolled, 200),
}
PROGRAMS = {
    f"{access}_{form}": LinearProgram(f"{what}, {how}", partial(build, loop), count)
    for (access, (what, build)), (form, (how, loop, count)) in itertools.product(
        ACCESSES.items(), LOOPS.items()
    )
} | {
    "onnx_loop": LinearProgram("ONNX `Loop`, scan outputs", _onnx_loop, 500, has_gradient=False),
    "masked_layers": LinearProgram("layers that mask rows", _masked_layers, 10),
}
