"""A NaN that a mask drops stays out of forward mode and of higher derivatives."""

import itertools

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import func, static
from support import Runner, assert_close


def twice(step, x):
    return func.scan(lambda h, _: (step(h), None), x, length=2)[0]


def convolved(x, data):
    return F.conv1d(data.reshape([1, 1, 3]), x.reshape([3, 1, 1])).sum([0, 1])


MASKED = {
    "product": lambda x, data, mask: paddle.where(mask, paddle.tanh(x * data), x),
    "quotient": lambda x, data, mask: paddle.where(mask, data / paddle.sqrt(x + data), x),
    "matmul": lambda x, data, mask: paddle.where(mask, (data[:, None] @ x[None]).tanh().sum(1), x),
    "convolution": lambda x, data, mask: paddle.where(mask, convolved(x, data).tanh(), x),
    "in a loop": lambda x, data, mask: twice(lambda h: paddle.where(mask, (h * data).tanh(), h), x),
    "of a loop": lambda x, data, mask: paddle.where(mask, twice(lambda h: (h * data).tanh(), x), x),
}


def forward(f):
    return lambda x: func.jvp(f, [x], [paddle.cos(x)])[1]


def reverse(f):
    return func.grad(lambda x: paddle.sin(f(x)).sum())


@pytest.mark.parametrize("name", MASKED)
def test_what_is_dropped_changes_no_derivative(name):
    x, data = (static.data(each, [3], "float64") for each in ("x", "data"))
    mask = static.data("mask", [3], "bool")
    derivatives = []
    for modes in [*itertools.product([forward, reverse], repeat=2), [reverse] * 3]:
        f = lambda x: MASKED[name](x, data, mask)  # noqa: E731
        for mode in modes:
            f = mode(f)
        derivatives.append(f(x))
    run, feed = Runner(), {"x": [0.3, 0.4, 0.5], "mask": [True, False, True]}
    expected = run(derivatives, data=[0.7, 1, 0.2], **feed)
    for dropped in (np.nan, np.inf):
        assert_close(run(derivatives, data=[0.7, dropped, 0.2], **feed), expected, 1e-12)
