"""The recurrent cells. Each takes the input, the states, two weights and two biases."""

import functools

import numpy as np

from oarlock import utils
from operators.harness import Case, op


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def simple_rnn_cell(x, hidden, w_ih, w_hh, b_ih, b_hh, activation=np.tanh):
    return activation(x @ w_ih.T + b_ih + hidden @ w_hh.T + b_hh)


def lstm_cell(x, hidden, cell, w_ih, w_hh, b_ih, b_hh, projection=None):
    i, f, candidate, o = np.split(x @ w_ih.T + b_ih + hidden @ w_hh.T + b_hh, 4, -1)
    cell = sigmoid(f) * cell + sigmoid(i) * np.tanh(candidate)
    hidden = sigmoid(o) * np.tanh(cell)
    return hidden if projection is None else hidden @ projection, cell


def gru_cell(x, hidden, w_ih, w_hh, b_ih, b_hh):
    new, old = np.split(x @ w_ih.T + b_ih, 3, -1), np.split(hidden @ w_hh.T + b_hh, 3, -1)
    reset, update = sigmoid(new[0] + old[0]), sigmoid(new[1] + old[1])
    return update * hidden + (1 - update) * np.tanh(new[2] + reset * old[2])


def shapes(gates, state_widths, *more):
    """For an input of width 3, a hidden size of 5, and several batches."""
    rows = 5 * gates
    weights = [(rows, 3), (rows, state_widths[0]), (rows,), (rows,), *more]
    batches = [(4,), (1,), (0,), (2, 3)]
    return [[*((*batch, width) for width in (3, *state_widths)), *weights] for batch in batches]


lstm = functools.partial(utils.call_op, "lstm_cell")

CASES = [
    *(
        Case(
            "simple_rnn_cell",
            op("simple_rnn_cell", activation=name),
            functools.partial(simple_rnn_cell, activation=function),
            shapes(1, [5]),
            domain=(-1, 1),
            label=name,
        )
        for name, function in [
            ("tanh", np.tanh),
            ("relu", lambda x: np.maximum(x, 0)),
            ("identity", np.asarray),
        ]
    ),
    Case("lstm_cell", lstm, lstm_cell, shapes(4, [5, 5]), domain=(-1, 1)),
    Case(
        "lstm_cell", lstm, lstm_cell, shapes(4, [2, 5], (5, 2)), domain=(-1, 1), label="projected"
    ),
    Case("gru_cell", op("gru_cell"), gru_cell, shapes(3, [5]), domain=(-1, 1), edges=False),
]
