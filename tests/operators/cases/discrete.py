"""Random whole numbers. Their keys are fed, so each is a plain function that NumPy can repeat."""

import numpy as np

import oarlock as paddle
from oarlock._graph import build as _build
from operators.cases.algebra import ordinary
from operators.cases.random import KEY, units
from operators.harness import Case

KEYED = [[shape, KEY] for shape in [(3, 17), (), (0, 2)]]


def weights(x):
    return abs(ordinary(x)) / 2


def multinomial(replacement):
    return lambda x, key: _build.call(
        "multinomial", key, weights(x), paddle.to_tensor(4), replacement=replacement
    )


def with_replacement(x, key):
    sums = weights(x).astype("float64").cumsum(-1)
    draws = units(key, (*x.shape[:-1], 4), "float64") * sums[..., -1:]
    return (sums[..., None, :] <= draws[..., None]).sum(-1)


def race(x, key):
    return np.argsort(weights(x) / np.log(1 - units(key, x.shape, "float64")))[..., :4]


CASES = [
    Case(
        "randint",
        lambda like, key: _build.call("randint", key, paddle.shape(like), low=-3, high=9),
        lambda like, key: (units(key, like.shape, "float64") * 12).astype("int64") - 3,
        KEYED,
        ["int64"],
        gradient=False,
    ),
    Case(
        "bernoulli",
        lambda x, key: _build.call("bernoulli", key, weights(x)),
        lambda x, key: (units(key, x.shape, "float64") < weights(x)).astype(x.dtype),
        KEYED,
        gradient=False,
    ),
    *(
        Case(
            "multinomial",
            multinomial(numpy is with_replacement),
            numpy,
            [[(3, 17), KEY], [(6,), KEY], [(0, 5), KEY]],
            gradient=False,
            label=numpy.__name__,
        )
        for numpy in (with_replacement, race)
    ),
]
