"""The ops of a random program, each with what NumPy computes for it.

Values stay near 1 and sums well conditioned, so that results can be compared tightly.
"""

import math

import numpy as np

import oarlock as paddle
import oarlock.nn.functional as F
from executor.random.random_values import Pool, Value, both


def sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


def logsumexp(x, axis, keepdims):
    return np.logaddexp.reduce(x, axis, keepdims=keepdims)


def log_softmax(x, axis):
    return x - logsumexp(x, axis, True)


SMOOTH = [
    (paddle.tanh, np.tanh),
    (paddle.sigmoid, sigmoid),
    (paddle.sin, np.sin),
    (paddle.cos, np.cos),
    (paddle.assign, np.copy),
    (lambda x: paddle.exp(paddle.tanh(x)), lambda x: np.exp(np.tanh(x))),
    (lambda x: paddle.log(x * x + 1), lambda x: np.log(x * x + 1)),
    (lambda x: paddle.sqrt(paddle.square(x) + 1), lambda x: np.sqrt(x * x + 1)),
    both(lambda x: (x**2 + 1) ** -0.5),
    both(lambda x: -x),
    both(lambda x: 1 - x),
    both(lambda x: x * 1 + 0),
    both(lambda x: x / 3 + 0.25),
    both(lambda x: x.astype("float64").astype(x.dtype)),
]
KINKED = [
    (F.relu, lambda x: np.maximum(x, 0)),
    both(abs),
    both(lambda x: x.clip(-0.7, 0.6)),
    (lambda x: paddle.where(x > 0, x, x * 0.1), lambda x: np.where(x > 0, x, x * 0.1)),
]
BINARY = [
    both(lambda a, b: a + b),
    both(lambda a, b: a - b),
    both(lambda a, b: 0.5 * a + 0.25 * b),
    both(lambda a, b: a / (b * b + 1)),
    (lambda a, b: a * paddle.sigmoid(b), lambda a, b: a * sigmoid(b)),
    (lambda a, b: paddle.sin(a * b / 2), lambda a, b: np.sin(a * b / 2)),
]


class Ops(Pool):
    """A method for each kind of op, which writes one over values of the pool."""

    def unary(self):
        x = self.pick()
        return self.apply(*self.random.choice(SMOOTH + KINKED * self.may_kink(x)), x)

    def partner(self, x):
        """A value that broadcasts with `x`."""

        def fits(y):
            pairs = list(zip(x.shape[::-1], y.shape[::-1], strict=False))
            return (
                (self.batch is None or y.rank == x.rank)
                and all(a == b or 1 in (a, b) for a, b in pairs)
                and math.prod(np.broadcast_shapes(x.shape, y.shape)) <= self.program.limit
                and (y is not x or self.chance(0.2))
            )

        shape = [1 if self.chance(0.2) else n for n in x.shape][self.random.randint(0, x.rank) :]
        return (self.chance(0.8) and self.find(fits)) or self.source(shape)

    def binary(self):
        x = self.pick()
        operands = self.random.sample([x, self.partner(x)], 2)
        kinked = [(paddle.maximum, np.maximum), (paddle.minimum, np.minimum)]
        allowed = all(map(self.may_kink, operands))
        return self.apply(*self.random.choice(BINARY + kinked * allowed), *operands)

    def where(self):
        x = self.pick()
        mask = self.source(x.shape[self.random.randint(0, x.rank) :], "constant data")
        return self.apply(
            lambda m, a, b: paddle.where(m > 0, a, b),
            lambda m, a, b: np.where(m > 0, a, b),
            *(mask, x, self.partner(x)),
        )

    def masked(self):
        """Of a value that holds anything where it is dropped, some ops before the mask."""
        x = self.pick()
        mask = self.source(x.shape, "constant data")
        spoiled = self.source(x.shape, unread=mask.array <= 0)
        y = self.apply(*self.random.choice(BINARY), *self.random.sample([x, spoiled], 2))
        y = self.apply(*self.random.choice(SMOOTH), y)
        return self.apply(
            lambda m, a, b: paddle.where(m > 0, a, b),
            lambda m, a, b: np.where(m > 0, a, b),
            *(mask, y, x),
        )

    def masked_rows(self):
        x = self.pick(2 - self.first_axis)
        mask = self.source((*x.shape[:-1], 1), "constant data")
        inner = self.size(x.array.size // x.shape[-1])
        spoiled = self.source((*x.shape[:-1], inner), unread=mask.array <= 0)
        y = self.apply(*SMOOTH[0], self.product(spoiled, self.weight(inner, x.shape[-1])))
        return self.apply(
            lambda m, a, b: paddle.where(m > 0, a, b),
            lambda m, a, b: np.where(m > 0, a, b),
            *(mask, y, x),
        )

    def broadcast(self):
        x = self.pick()
        axis = self.random.randint(self.first_axis, x.rank)
        shape = [*x.shape[:axis], self.size(x.array.size), *x.shape[axis:]]
        if len(shape) > 4:
            return None
        return self.apply(
            lambda x: x.unsqueeze(axis).broadcast_to(shape),
            lambda x: np.broadcast_to(np.expand_dims(x, axis), shape),
            x,
        )

    def slice(self):
        x = self.pick(1)
        axis = self.axis(x)
        start = self.random.randrange(x.shape[axis])
        stop = self.random.randint(start + 1, x.shape[axis])
        keys = [slice(start, stop), slice(start, None, 2), slice(stop, None, -1), start, -1]
        key = (slice(None),) * axis + (self.random.choice(keys),)
        return self.apply(*both(lambda x: x[key]), x)

    def split(self):
        x = self.pick(1)
        axis = self.axis(x)
        size = x.shape[axis]
        cuts = sorted(self.random.sample(range(1, size), min(size - 1, self.random.randint(1, 3))))
        self.pool += self.parts(x, cuts, axis)

    def parts(self, x, cuts, axis):
        x.used = True
        arrays = np.split(x.array, cuts, axis)
        sections = [array.shape[axis] for array in arrays]
        variables = paddle.split(x.var, sections, axis) if self.building else [None] * len(arrays)
        return [Value(array, var, True) for array, var in zip(arrays, variables, strict=True)]

    def beside(self, x, axis):
        """A value to concatenate with `x`."""
        rest = np.delete(x.shape, axis).tolist()
        return self.find(
            lambda y: (
                y.rank == x.rank
                and np.delete(y.shape, axis).tolist() == rest
                and y.array.size <= self.program.limit
                and (y is not x or self.chance(0.3))
            )
        ) or self.source(x.shape)

    def concat(self):
        x = self.pick(1)
        axis = self.axis(x)
        others = [self.beside(x, axis) for _ in range(self.random.randint(0, 2))]
        return self.joined([x, *others], axis)

    def stack(self):
        x = self.pick()
        axis = self.random.randint(self.first_axis, x.rank)
        if x.rank > 3:
            return None
        return self.apply(
            lambda *xs: paddle.stack(xs, axis),
            lambda *xs: np.stack(xs, axis),
            *(x, self.like(x.shape, x)),
        )

    def transpose(self):
        x = self.pick(2)
        moved = range(self.first_axis, x.rank)
        return self.transposed(x, [*range(self.first_axis), *self.random.sample(moved, len(moved))])

    def reshape(self):
        x = self.pick()
        count = math.prod(x.shape[self.first_axis :])
        factor = self.random.choice([n for n in range(1, 65) if count % n == 0])
        rest = self.random.choice([[-1], [factor, -1], [count // factor, factor]])
        return self.reshaped(x, [*x.shape[: self.first_axis], *rest])

    def reduce(self):
        x = self.pick(1)
        axes = tuple({self.axis(x) for _ in range(self.random.choice([1, 1, 2, 4]))})
        keep = self.chance(0.5)
        name = self.random.choice(["sum", "mean", "logsumexp"] + ["max", "min"] * self.may_kink(x))
        if name in ("max", "min"):  # Ties have no derivative.
            x = self.apply(*both(lambda a, b: a + b), x, self.source(x.shape, "constant data"))
        compute = logsumexp if name == "logsumexp" else getattr(np, name)
        y = self.apply(
            lambda x: getattr(paddle, name)(x, axes, keepdim=keep),
            lambda x: compute(x, axes, keepdims=keep),
            x,
        )
        count = x.array.size // y.array.size
        return self.apply(*both(lambda y: y / count), y) if name == "sum" and count > 4 else y

    def linear(self):
        x = self.pick(1)
        if self.chance(0.4):
            x = self.joined(self.random.sample([x, self.beside(x, x.rank - 1)], 2), -1)
        width = self.size(max(x.array.size // x.shape[-1], x.shape[-1]))
        if self.chance(0.25):
            w = self.transposed(
                self.source([width, x.shape[-1]], scale=x.shape[-1] ** -0.5), [1, 0]
            )
        else:
            w = self.weight(x.shape[-1], width)
        y = self.product(x, w)
        if self.chance(0.6):
            y = self.apply(*both(lambda a, b: a + b), y, self.source([width], "parameter"))
        return self.apply(*self.random.choice(SMOOTH[:2]), y) if self.chance(0.5) else y

    def matmul(self):
        """Of two computed values: transposed, batched or vectors."""
        a = self.pick(2)
        flip_a, flip_b = self.chance(0.3), self.chance(0.3)
        inner = a.shape[-2 if flip_a else -1]
        outer = a.array.size // inner
        b = self.find(
            lambda b: (
                b.rank >= 2
                and (b.shape[:-2] == a.shape[:-2] or (b.rank == 2 and self.batch is None))
                and b.shape[-1 if flip_b else -2] == inner
                and outer * b.shape[-2 if flip_b else -1] <= self.program.limit
            )
        )
        if b is None and self.chance(0.2):
            return self.product(a, self.source([a.shape[-1]], scale=a.shape[-1] ** -0.5))
        if b is None:
            sizes = [inner, self.size(max(outer, a.array.size // a.shape[-1 if flip_a else -2]))]
            b = self.source([*a.shape[:-2], *(sizes[::-1] if flip_b else sizes)])
        return self.apply(
            lambda a, b: paddle.tanh(paddle.matmul(a, b, flip_a, flip_b) / inner),
            lambda a, b: np.tanh(
                (a.swapaxes(-1, -2) if flip_a else a)
                @ (b.swapaxes(-1, -2) if flip_b else b)
                / inner
            ),
            *(a, b),
        )

    def gates(self):
        x = self.pick(1)
        if x.array.size * 3 > self.program.limit or x.shape[-1] > 200:
            return None
        width = x.shape[-1]
        both_inputs = self.joined([self.beside(x, x.rank - 1), x], -1)
        z = self.product(both_inputs, self.weight(both_inputs.shape[-1], 3 * width))
        return self.apply(
            lambda i, f, g, x: F.sigmoid(i) * paddle.tanh(g) + F.sigmoid(f) * x,
            lambda i, f, g, x: sigmoid(i) * np.tanh(g) + sigmoid(f) * x,
            *(*self.parts(z, [width, 2 * width], -1), x),
        )

    def embedding(self):
        table = (
            self.find(lambda v: v.rank == 2) if self.batch is None and self.chance(0.4) else None
        )
        if table is None and self.chance(0.4):
            words = self.size()
            unread = np.arange(words + 1)[:, None] == words
            table = self.source([words + 1, self.size()], unread=unread)
            return self.look_up(
                self.source([self.batch or self.size(table.shape[1])], below=words), table
            )
        table = table or self.source([self.size(), self.size()], "parameter")
        ids = self.source([self.batch or self.size(table.shape[1])], below=table.shape[0])
        return self.look_up(ids, table)

    def look_up(self, ids, table):
        return self.apply(F.embedding, lambda ids, table: table[ids], ids, table)

    def softmax(self):
        x = self.pick(1)
        axis = self.axis(x)
        if self.chance(0.3):
            return self.apply(lambda x: F.log_softmax(x, axis), lambda x: log_softmax(x, axis), x)
        return self.apply(lambda x: F.softmax(x, axis), lambda x: np.exp(log_softmax(x, axis)), x)

    def layer_norm(self):
        x = self.pick(1)
        axes = tuple(range(self.axis(x), x.rank))
        row = x.shape[axes[0] :]

        def compute(x, w, b):
            centred = x - x.mean(axes, keepdims=True)
            return centred / np.sqrt(x.var(axes, keepdims=True) + 0.25) * w + b

        return self.apply(
            lambda x, w, b: F.layer_norm(x, row, w, b, 0.25),
            compute,
            *(x, self.source(row, scale=0.5), self.source(row)),
        )

    def cross_entropy(self):
        x = self.pick(2 - self.first_axis)
        return self.losses(x, self.source(x.shape[:-1], below=x.shape[-1]))

    def losses(self, x, labels):
        mean, shape = self.batch is None and self.chance(0.5), labels.shape

        def build(x, labels):
            losses = F.cross_entropy(x, labels, reduction="mean" if mean else "none")
            return losses.reshape([] if mean else list(shape))

        def compute(x, labels):
            losses = -np.take_along_axis(log_softmax(x, -1), labels[..., None], -1)[..., 0]
            return losses.mean() if mean else losses

        return self.apply(build, compute, x, labels)

    def dropout(self):
        if not self.program.has_dropout:
            return None
        return self.apply(lambda x: F.dropout(x, 0.25), np.copy, self.pick())

    def assign(self):
        targets = [v for v in self.pool if v.writable and v not in self.read_only]
        if not targets:
            return
        target = self.random.choice(targets)
        value = self.fitted(self.pick(), target.shape)
        if self.chance(0.6):
            value = self.apply(*both(lambda a, b: 0.5 * a + 0.5 * b), target, value)
        value.used, target.used, target.array = True, False, value.array
        if self.building:
            paddle.assign(value.var, target.var)
