"""Operators with blocks, and those that leave the program."""

import numpy as np

import oarlock as paddle
from oarlock import static
from oarlock.utils import call_op
from operators.harness import Case

PAIRS = [[(3, 5), (3, 5)], [(), ()], [(0, 2), (0, 2)]]


def branch(x, y, flag):
    return static.nn.cond(flag, lambda: paddle.tanh(x) * y, lambda: x - y)


def repeat(x, y, iterations):
    return static.nn.while_loop(
        lambda i, s: i < iterations, lambda i, s: [i + 1, paddle.tanh(s) * 0.5 + y], [0, x]
    )[1]


def numpy_repeat(x, y, iterations):
    for _ in range(iterations):
        x = np.tanh(x) / 2 + y
    return x


@paddle.utils.custom_gradient
def product(x, y):
    return x * y, lambda dy: (dy * y, dy * x)


def halved_in_python(x):
    # The loop that every case is put in needs known sizes.
    out = static.default_main_program().current_block().create_var(None, [3, 5], x.dtype)
    return static.py_func(lambda x: x / 2, x, out, lambda x, out, dy: dy / 2)


CASES = [
    Case("by_mode", lambda x, y: call_op("by_mode", x, y), lambda x, y: x, PAIRS),
    Case(
        "active_rows",
        lambda x, mask: paddle.where(call_op("active_rows", mask, x), x, 0),
        lambda x, mask: np.where(mask[:, None], x, 0),
        [[(3, 5), np.array([True, False, True])]],
    ),
    Case(
        "cond",
        branch,
        lambda x, y, flag: np.tanh(x) * y if flag else x - y,
        [[*pair, np.array(flag)] for pair in PAIRS for flag in (True, False)],
    ),
    Case("while", repeat, numpy_repeat, [[*pair, np.array(3)] for pair in PAIRS]),
    Case("while_grad", repeat, numpy_repeat, [[*PAIRS[0], np.array(n)] for n in (1, 0)]),
    Case("custom_gradient", product, np.multiply, PAIRS),
    Case("print", lambda x: static.Print(x, first_n=1), lambda x: x, [[(3, 5)], [()], [(0,)]]),
    Case("py_func", halved_in_python, lambda x: x / 2, [[(3, 5)]], once_differentiable=True),
]
