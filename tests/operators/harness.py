"""Declaring an operator's test, and running a function of variables on arrays.

A row such as

    Case("tanh", paddle.tanh, np.tanh, [[(3, 5)], [()]])

in one of the `cases/*.py` tables gets every check of `test_declarations.py`.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

import oarlock as paddle
from gpu import KIND, PLACE
from oarlock import static
from oarlock._graph import build as _build

FLOATS = ("float32", "float64")
NUMBERS = (*FLOATS, "int32", "int64", "uint8")
ANY = (*NUMBERS, "bool")


@dataclasses.dataclass(frozen=True)
class Case:
    op: str  # The registered operator that `build`, or its gradient, must write.
    build: Callable  # From variables to a variable, or to a list of them.
    numpy: Callable  # The same, on arrays.
    # Argument lists. A tuple is the shape of a random array of the type under test, and an array is
    # fed as it is.
    inputs: Sequence[Sequence]
    dtypes: Sequence[str] = FLOATS
    domain: tuple[float, float] = (-2, 2)  # Of the random floats.
    gradient: bool = True
    once_differentiable: bool = False  # Then forward mode and second derivatives must raise.
    elementwise: bool = False  # Then it also meets every combination of edge values.
    edges: bool = True  # Unset where the result for an infinity depends on the way of computing.
    label: str = ""  # Tells apart the cases of one operator.

    @property
    def name(self):
        return f"{self.op}:{self.label}" if self.label else self.op


def op(name, **attrs):
    """An operator that has no public function."""
    return lambda *inputs: _build.call(name, *inputs, **attrs)


def ints(*values):
    return np.array(values, "int64")


def as_list(outputs):
    return list(outputs) if isinstance(outputs, list | tuple) else [outputs]


@contextlib.contextmanager
def cpu_isa(name):
    before = paddle.get_flags("FLAGS_cpu_isa")
    paddle.set_flags({"FLAGS_cpu_isa": name})
    try:
        yield
    finally:
        paddle.set_flags(before)


def _has(name):
    try:
        with cpu_isa(name):
            return True
    except ValueError:
        return False


TUNED = [name for name in ("avx512", "avx2", "portable") if _has(name)][: 1 if KIND else None]


def _stepped(array):
    stored = np.ones([2 * size + 1 for size in array.shape], array.dtype)
    stored[(slice(-2, None, -2),) * array.ndim] = array
    return stored


# How an argument is stored in its feed, and the view that the program takes to get it back. Feeds
# are always dense, so only a view inside the program gives a kernel strides.
LAYOUTS = {
    "dense": (lambda a: a, lambda x: x),
    "transposed": (lambda a: a.T, lambda x: x.T),
    "stepped": (_stepped, lambda x: x[(slice(-2, None, -2),) * x.ndim]),
    "inset": (
        lambda a: np.pad(a, 1, constant_values=1) if a.ndim else a,
        lambda x: x[(slice(1, -1),) * x.ndim],
    ),
}

_executor = static.Executor(PLACE, num_threads=2)
_on_cpu = static.Executor(num_threads=2)  # The reference kernels are there.


class Function:
    """`build` as a program that is fed arrays like `arrays`.

    Every argument is fed, because the planner would fold an op on constants. With `gradient`, it
    takes one more argument for each output, its weight, and also returns the gradient for each
    float argument.
    """

    def __init__(self, build, arrays, *, known=True, layout="dense", gradient=False):
        self._store, view = LAYOUTS[layout]
        self.program = static.Program()
        with static.program_guard(self.program, static.Program()):
            inputs = []
            for i, array in enumerate(arrays):
                shape = self._store(np.asarray(array)).shape
                data = static.data(f"x{i}", shape if known else [-1] * len(shape), array.dtype)
                data.stop_gradient = False
                inputs.append(view(data))
            self.outputs = as_list(build(*inputs))
            if gradient:
                weights = [
                    static.data(f"w{i}", y.shape, y.dtype) for i, y in enumerate(self.outputs)
                ]
                floats = [x for x in inputs if x.dtype in FLOATS]
                found = static.gradients(self.outputs, floats, weights)
                self.outputs += [
                    paddle.zeros_like(x) if dx is None else dx
                    for x, dx in zip(floats, found, strict=True)
                ]

    def __call__(self, *arrays, weights=(), isa="auto", fusion=True, sequential=False):
        strategy = static.BuildStrategy()
        strategy.enable_fusion = fusion
        strategy.force_sequential_run = sequential
        feed = {f"x{i}": self._store(np.asarray(array)) for i, array in enumerate(arrays)}
        feed |= {f"w{i}": weight for i, weight in enumerate(weights)}
        with cpu_isa(isa):
            executor = _on_cpu if isa == "reference" else _executor
            return executor.run(static.CompiledProgram(self.program, strategy), feed, self.outputs)


def run(build, *arrays, **options):
    """The one output of `build` on the arrays."""
    (output,) = Function(build, arrays)(*arrays, **options)
    return output


def assert_close(actual, expected, context="", *, rtol=None, atol=None):
    """The same type and shape, and the same values within a few roundings of numbers near 1."""
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), context
    if actual.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, err_msg=str(context))
    elif not np.array_equal(actual, expected):
        rounding = 200 * np.finfo(actual.dtype).eps
        rtol, atol = (rounding if given is None else given for given in (rtol, atol))
        np.testing.assert_allclose(actual, expected, rtol, atol, err_msg=str(context))
