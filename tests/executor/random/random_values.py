"""The values of a random program. Each is a variable and a float64 array side by side."""

import math
import random
from dataclasses import dataclass

import numpy as np

import oarlock as paddle
from oarlock import static

# In float32 a larger value may well have an element that rounding moves across a kink.
MOST_KINKED_ELEMENTS = 100


@dataclass(eq=False)
class Value:
    array: np.ndarray
    var: static.Variable | None = None
    writable: bool = False
    used: bool = False

    @property
    def shape(self):
        return self.array.shape

    @property
    def rank(self):
        return self.array.ndim


def both(function):
    return function, function


class Pool:
    """The values that a block has so far, and the means to choose from them and to make more.

    With `batch`, every value has that many rows and no op mixes them, as in a real cell.
    """

    def __init__(self, program, seed, pool, building, depth=0, batch=None, ragged=False):
        self.program, self.random, self.pool = program, random.Random(seed), list(pool)
        self.building, self.depth, self.batch, self.ragged = building, depth, batch, ragged
        self.first_axis = 0 if batch is None else 1
        # What padded steps compute is unspecified, so it must not be left in an outer variable.
        self.read_only = list(pool) if ragged else []

    def chance(self, probability):
        return self.random.random() < probability

    def size(self, beside=1):
        """The size of a new axis, for a value whose other axes hold `beside` elements."""
        return self.random.choice(
            [n for n in self.program.sizes if n == 1 or n * beside <= self.program.limit]
        )

    def new_shape(self):
        shape = [] if self.batch is None else [self.batch]
        for _ in range(self.random.choice([1, 1, 1, 2] if shape else [0, 1, 2, 2, 2, 3])):
            shape.append(self.size(math.prod(shape)))
        return tuple(shape)

    def source(self, shape, kind=None, scale=1.0, below=None, unread=None):
        """Where `unread` is set, the program is fed NaN, infinities or bad indices."""
        name = f"v{self.random.getrandbits(40):x}"
        kind = kind or ("data" if unread is not None else self.random.choice(["data", "parameter"]))
        return self.program.source(name, tuple(shape), kind, scale, below, unread)

    def weight(self, *shape):
        return self.source(shape, "parameter", shape[-2] ** -0.5)

    def find(self, fits):
        """A value of the pool, likely a recent one, or None."""
        found = [value for value in self.pool if fits(value)]
        return found[-1 - int(self.random.expovariate(0.4)) % len(found)] if found else None

    def pick(self, rank=0):
        """A value with at least `rank` axes that ops may work along."""
        rank += self.first_axis
        found = self.find(lambda v: v.rank >= rank and v.array.size <= self.program.limit)
        if found is not None:
            return found
        shape = self.new_shape()
        return self.source(shape + (2,) * (rank - len(shape)))

    def like(self, shape, other_than=None):
        found = self.find(lambda v: v.shape == shape and v is not other_than)
        return found or self.source(shape)

    def axis(self, x):
        return self.random.randrange(self.first_axis, x.rank)

    def apply(self, build, compute, *inputs):
        for value in inputs:
            value.used = True
        array = np.asarray(compute(*(value.array for value in inputs)))
        return Value(array, build(*(v.var for v in inputs)) if self.building else None, True)

    def reshaped(self, x, shape):
        return self.apply(*both(lambda x: x.reshape(list(shape))), x)

    def transposed(self, x, order):
        return self.apply(*both(lambda x: x.transpose(list(order))), x)

    def joined(self, parts, axis):
        return self.apply(
            lambda *xs: paddle.concat(xs, axis), lambda *xs: np.concatenate(xs, axis), *parts
        )

    def product(self, a, b):
        return self.apply(*both(lambda a, b: a @ b), a, b)

    def may_kink(self, x):
        if self.program.transforms:
            return False
        return self.program.dtype == "float64" or x.array.size <= MOST_KINKED_ELEMENTS

    def fitted(self, x, shape):
        """A value of this shape that depends on `x`."""
        if x.shape == shape:
            return x
        if x.rank == len(shape) > self.first_axis and x.shape[:-1] == shape[:-1]:
            return self.product(x, self.weight(x.shape[-1], shape[-1]))
        if x.rank > self.first_axis:
            axes = tuple(range(self.first_axis, x.rank))
            x = self.apply(*both(lambda x: x.mean(axes)), x)
        x = self.reshaped(x, x.shape + (1,) * (len(shape) - x.rank))
        return self.apply(*both(lambda a, b: a + b), x, self.like(shape))
