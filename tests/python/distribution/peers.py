"""Evaluates expressions with SciPy or Paddle, in the environment that has them."""

import json

import numpy as np

from python.paddle.test_scripts import PEERS_PYTHON, launch, require

_SCRIPT = """
import json, sys, numpy as np
exec(sys.argv[1])
print(json.dumps([np.asarray(eval(each), "float64").tolist() for each in sys.argv[2:]]))
"""


def answers(package, setup, expressions):
    """The value of each expression, after the statements in `setup`."""
    require(package)
    printed = launch(PEERS_PYTHON, "-c", _SCRIPT, setup, *expressions)
    return dict(zip(expressions, map(np.array, json.loads(printed.splitlines()[-1])), strict=True))


def evaluate(setup, expression, **names):
    """The same here, with `names` in place of the peer's modules."""
    names["np"] = np
    exec(setup, names)
    return eval(expression, names)
