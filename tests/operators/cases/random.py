"""Random operators. Their keys are fed, so each is a plain function that NumPy can repeat."""

import numpy as np

import oarlock as paddle
from oarlock._graph import build as _build
from operators.harness import Case, ints, op

WORD = 2**32 - 1


def philox(counter, key):
    """Philox 4x32-10 on 32-bit words, which may be uint64 arrays."""
    (a, b, c, d), (k0, k1) = counter, key
    for _ in range(10):
        first, second = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = (second >> 32) ^ b ^ k0, second & WORD, (first >> 32) ^ d ^ k1, first & WORD
        k0, k1 = (k0 + 0x9E3779B9) & WORD, (k1 + 0xBB67AE85) & WORD
    return a, b, c, d


def words(number):
    return int(number) & WORD, int(number) >> 32 & WORD


def derive_key(key, number, stream=0):
    low, high, _, _ = philox((*words(number), *words(~stream)), words(key))
    return np.array(high << 32 | low, "uint64").astype("int64")


def units(key, shape, dtype):
    size = int(np.prod(shape))
    counters = np.arange(size, dtype="uint64")
    bits = np.stack(philox((counters, *[counters * 0] * 3), words(key)), 1).ravel()
    if dtype == "float32":
        values = (bits >> 8) * 2.0**-24
    else:
        values = ((bits[1::2] << 32 | bits[::2]) >> 11) * 2.0**-53
    return values[:size].reshape(shape).astype(dtype)


def normal(like, key):
    radius = np.sqrt(-2 * np.log(1 - units(key, like.shape, like.dtype)))
    angle = units(derive_key(key, -1), like.shape, like.dtype) * (2 * np.pi)
    return radius * np.cos(angle) * 0.5 + 3


def drawing(name, **attrs):
    return lambda like, key: _build.call(name, key, paddle.shape(like), dtype=like.dtype, **attrs)


KEY = np.array(-0x123456789ABCDEF)
KEYED = [[shape, KEY] for shape in [(3, 37), (), (0, 2), (1,), (5,), (64,), (130, 129)]]

CASES = [
    Case(
        "random_key",
        lambda state: _build.call("random_key", state.reshape([2]), stream=7),
        lambda state: derive_key(*state, stream=7),
        [[ints(5, 2**40)], [ints(-1, 0)]],
        ["int64"],
        gradient=False,
    ),
    Case(
        "fold_key",
        op("fold_key"),
        np.vectorize(derive_key, ["int64"]),
        [[(5,), (5,)], [KEY, (3,)], [(), ()]],
        ["int64"],
        gradient=False,
        elementwise=True,
    ),
    Case(
        "random_unit",
        drawing("random_unit"),
        lambda like, key: units(key, like.shape, like.dtype),
        KEYED,
        gradient=False,
    ),
    Case(
        "random_unit",
        drawing("random_unit"),
        lambda like, keys: np.stack([units(key, like.shape, like.dtype) for key in keys]),
        [[(3, 7), ints(1, 2, 3)], [(), ints(4, 5)]],
        gradient=False,
        label="keys",
    ),
    Case(
        "uniform",
        drawing("uniform", min=-3.0, max=2.0),
        lambda like, key: units(key, like.shape, like.dtype) * 5 - 3,
        KEYED,
        gradient=False,
    ),
    Case("normal", drawing("normal", mean=3.0, std=0.5), normal, KEYED, gradient=False),
    Case(
        "dropout",
        op("dropout", p=0.25),
        lambda x, key: np.where(units(key, x.shape, "float32") >= 0.25, x / 0.75, 0),
        KEYED,
    ),
    Case(
        "dropout",
        op("dropout", p=0.5, axes=[0], upscale=False),
        lambda x, key: np.where(units(key, (len(x), 1), "float32") >= 0.5, x, 0),
        [[(9, 17), KEY]],
        label="rows",
    ),
    Case(
        "dropout",
        op("dropout", p=0.25, upscale=False),
        lambda x: x * 0.75,
        [[(3, 17)], [()]],
        label="test",
    ),
]
