"""Seeded random programs, each with the values that NumPy computes for it."""

import contextlib
import random

import numpy as np

import oarlock as paddle
from executor.random.random_blocks import Block
from executor.random.random_values import Value, both
from oarlock import static

# The sizes of axes, and the most elements in a value. The last are enough for several threads.
SCALES = [
    ((1, 2, 3, 4, 5), 200),
    ((1, 3, 8, 16, 17, 33), 5000),
    ((1, 24, 37, 48, 64, 64, 130), 70000),
]
RATE = 0.05
ADAM_EPSILON = 0.1  # Large, so that a gradient that is only rounding noise moves nothing.


class RandomProgram:
    """A loss over random ops, its gradients, and perhaps an optimizer.

    `expected` has NumPy's values for the first run, by name; dropout makes them meaningless.
    `stretch` multiplies the steps of the outermost loops, and `forced` is the share of ops that are
    built under force_mirroring. With `transforms` it also draws `grad`, `jvp` and `vmap`, and stays
    small and free of kinks, because NumPy's values are then finite differences.
    """

    def __init__(self, seed, dtype=None, stretch=1, forced=0, transforms=False):
        rng = random.Random(seed)
        self.seed, self.stretch, self.forced = seed, stretch, forced
        self.forcing = random.Random(seed)
        self.transforms, self.open_transforms = transforms, 0
        self.sizes, self.limit = SCALES[rng.choice([0] if transforms else [0, 0, 1, 2])]
        drawn = rng.choice(["float32", "float32", "float64"])
        self.dtype = dtype or drawn
        self.has_dropout, self.unknown_sizes = rng.random() < 0.25, rng.random() < 0.3
        self.optimizer = rng.choice([None, "sgd", "adam"])
        self.main, self.startup = static.Program(), static.Program()
        self.feed, self.first_values, self.sources, self.empty = {}, {}, {}, []
        with static.program_guard(self.main, self.startup), paddle.utils.unique_name.guard():
            self.write_forward(Block(self, rng.getrandbits(40), [], True))
            self.write_backward()

    def source(self, name, shape, kind, scale, below, unread=None):
        if name in self.sources:
            return self.sources[name]
        rng = np.random.default_rng(int(name[1:], 16))
        if below is not None:
            kind, array = "constant data", np.asarray(rng.integers(0, below, shape, "int64"))
        else:
            array = np.asarray(rng.standard_normal(shape) * scale, self.dtype)
        if kind == "parameter":
            var = paddle.create_parameter(shape, self.dtype, name, is_bias=True)
        elif kind == "persistable":
            var = static.create_global_var(shape, 0, self.dtype, True, name=name)
            paddle.assign(var)  # A gradient is for the first value that the program mentions.
        else:
            var = static.data(name, [-1] * len(shape) if self.unknown_sizes else shape, array.dtype)
        var.stop_gradient = kind == "constant data"
        given = array
        if unread is not None:  # NumPy keeps the ordinary numbers.
            garbage = [-7, 10**9] if below is not None else [np.nan, np.inf, -np.inf]
            given = np.where(unread, rng.choice(garbage, shape), array).astype(array.dtype)
        (self.first_values if var.persistable else self.feed)[name] = given
        wide = array if below is not None else array.astype("float64")
        self.sources[name] = Value(wide, var, writable=kind == "persistable")
        return self.sources[name]

    def mirroring(self):
        if self.forcing.random() >= self.forced:
            return contextlib.nullcontext()
        return static.force_mirroring(self.forcing.random() < 0.7)

    def write_forward(self, block):
        for kind in ["persistable"] * block.random.randint(0, 2) + ["parameter", "data"]:
            block.pool.append(block.source(block.new_shape(), kind))
        block.write(block.random.randint(2, 4 if self.transforms else 14))
        if self.transforms:
            block.transform()
        if block.chance(0.5):
            block.loop()
            block.write(block.random.randint(0, 4))
        terms = []
        for value in block.pool:
            if not value.used or value is block.pool[-1]:
                weights = block.source(value.shape, "constant data", value.array.size**-0.5)
                terms.append(block.apply(*both(lambda x, w: (x * w).sum()), value, weights))
        nothing = [x.sum() for x in self.empty]
        loss = block.apply(lambda *xs: paddle.add_n([*xs, *nothing]), lambda *xs: sum(xs), *terms)
        self.loss = loss.var.name
        self.expected = {v.var.name: v.array for v in [*block.pool, loss] if v.writable}

    def write_backward(self):
        inputs = [v.var for v in self.sources.values() if not v.var.stop_gradient]
        found = static.gradients(self.main.global_block().var(self.loss), inputs)
        pairs = [(x, dx) for x, dx in zip(inputs, found, strict=True) if dx is not None]
        self.inputs = [x.name for x in inputs]
        self.gradients = {x.name: dx.name for x, dx in pairs}
        trained = [(x, dx) for x, dx in pairs if x.is_parameter]
        self.trained = [x.name for x, _ in trained] if self.optimizer else []
        if self.trained and self.optimizer == "sgd":
            paddle.optimizer.SGD(RATE).apply_gradients(trained)
        elif self.trained:
            paddle.optimizer.Adam(RATE, epsilon=ADAM_EPSILON).apply_gradients(trained)

    def __repr__(self):
        return f"seed {self.seed} in {self.dtype}"
