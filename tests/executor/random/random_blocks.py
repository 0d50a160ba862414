"""The blocks of a random program: its root, branches, loops and transformed functions.

An inner block is a function of a seed: it is played once to build its ops, and then on the arrays
alone each time that it would run.
"""

import functools

import numpy as np

import oarlock as paddle
from executor.random.random_ops import BINARY, SMOOTH, Ops
from executor.random.random_values import Value
from oarlock import func, static

# NumPy's derivatives are central differences. With this step, two nested ones keep six digits.
DIFFERENCE_STEP = 3e-5
MOST_NESTED_TRANSFORMS = 2


class Block(Ops):
    """Writes random ops, and inner blocks of them."""

    def loop(self):
        if self.depth < 2:
            self.pool += Loop(self).run()

    def play(self, seed, states, shapes, building):
        """An inner block over more values. Returns one of each shape."""
        arrays = [value.array for value in self.pool]
        block = Block(
            self.program, seed, self.pool, building, self.depth + 1, self.batch, self.ragged
        )
        block.pool += states
        block.write(block.random.randint(0, 4))
        results = [block.apply(*SMOOTH[0], block.fitted(block.pick(), shape)) for shape in shapes]
        if not building:
            return [result.array for result in results]
        for value, array in zip(self.pool, arrays, strict=True):
            value.array = array
        return [result.var for result in results]

    def add_results(self, arrays, variables):
        self.pool += [Value(a, variables and variables[i], True) for i, a in enumerate(arrays)]

    def branch(self):
        if self.depth >= 2:
            return
        seeds = [self.random.getrandbits(40) for _ in range(self.random.choice([2, 2, 3]))]
        index = self.source([], below=len(seeds))
        shapes = [self.pick().shape for _ in range(self.random.randint(0, 2))]
        branches = [functools.partial(self.play, seed, [], shapes, True) for seed in seeds]
        variables = None
        if self.building and len(seeds) == 2:
            variables = static.nn.cond(index.var == 0, *branches)
        elif self.building:
            variables = static.nn.switch_case(index.var, branches)
        self.add_results(self.play(seeds[index.array], [], shapes, False), variables)

    def repeat(self):
        if self.depth >= 2:
            return
        seed, iterations = self.random.getrandbits(40), self.source([], below=4)
        firsts = [self.pick() for _ in range(self.random.randint(1, 2))]
        arrays, shapes = [x.array for x in firsts], [x.shape for x in firsts]

        def body(i, *variables):
            states = [Value(array, var) for array, var in zip(arrays, variables, strict=True)]
            return [i + 1, *self.play(seed, states, shapes, True)]

        variables = None
        if self.building:
            states = [0, *(x.var for x in firsts)]
            variables = static.nn.while_loop(lambda i, *_: i < iterations.var, body, states)[1:]
        for _ in range(iterations.array):
            arrays = self.play(seed, [Value(array) for array in arrays], shapes, False)
        self.add_results(arrays, variables)

    def transform(self):
        if self.program.open_transforms < MOST_NESTED_TRANSFORMS:
            self.program.open_transforms += 1
            result = self.random.choice([self.jvp, self.grad, self.grad, self.vmap])()
            self.pool.append(self.apply(*SMOOTH[0], result))  # In a loop it could grow unbounded.
            self.program.open_transforms -= 1

    def function_of(self, example):
        """A random function that keeps the shape, as one of variables and one of arrays."""
        seed = self.random.getrandbits(40)

        def play(x, building):
            # As a ragged block, it assigns to no outer variable.
            block = Block(self.program, seed, self.pool, building, self.depth, self.batch, True)
            block.pool.append(x)
            block.write(block.random.randint(0, 2))
            block.pool.append(block.apply(*BINARY[-1], x, block.fitted(block.pick(), x.shape)))
            block.random.choice([block.loop, block.branch, block.repeat, block.transform])()
            block.write(block.random.randint(0, 1))
            return block.apply(*BINARY[-2], x, block.fitted(block.pick(), x.shape))

        return (
            lambda var: play(Value(example, var), True).var,
            lambda array: play(Value(np.asarray(array)), False).array,
        )

    def differentiable(self):
        """A function of variables, NumPy's derivative of it, a point and a direction."""
        x = self.pick()
        build, compute = self.function_of(x.array)

        def slope(x, direction):
            shift = DIFFERENCE_STEP * direction
            return (compute(x + shift) - compute(x - shift)) / (2 * DIFFERENCE_STEP)

        return build, slope, x, self.like(x.shape, x)

    def jvp(self):
        build, slope, x, direction = self.differentiable()
        return self.apply(lambda x, v: func.jvp(build, [x], [v])[1], slope, x, direction)

    def grad(self):
        """Along one direction for each row, since NumPy needs two more runs for each other."""
        build, slope, x, direction = self.differentiable()
        axes = tuple(range(self.first_axis, x.rank))

        def mean(x):
            return x.mean(axes) if axes else x

        return self.apply(
            lambda x, v, w: mean(func.grad(lambda x: (build(x) * w).sum())(x) * v),
            lambda x, v, w: mean(slope(x, v) * w),
            *(x, direction, self.like(x.shape, x)),
        )

    def vmap(self):
        x = self.pick(1)
        axis = self.axis(x)
        build, compute = self.function_of(x.array.take(0, axis))
        return self.apply(
            func.vmap(build, axis, axis),
            lambda x: np.stack([compute(row) for row in np.moveaxis(x, axis, 0)], axis),
            x,
        )

    def write(self, count):
        kinds = [self.unary, self.binary, self.linear] * 3 + [self.assign, self.dropout] * 2
        kinds += [self.where, self.broadcast, self.slice, self.split, self.concat, self.stack]
        kinds += [self.transpose, self.reshape, self.reduce, self.reduce, self.matmul, self.gates]
        kinds += [self.embedding, self.softmax, self.layer_norm, self.cross_entropy]
        kinds += [self.masked, self.masked_rows]
        kinds += [self.loop] * (3 if self.depth == 0 else 1) + [self.branch, self.repeat]
        kinds += [self.transform] * (4 * self.depth * self.program.transforms)
        for _ in range(count):
            with self.program.mirroring():
                value = self.random.choice(kinds)()
            if value is not None:
                self.pool.append(value)


class Loop:
    """A random StaticRNN in the block `outer`."""

    def __init__(self, outer):
        self.outer = outer
        rng, program = outer.random, outer.program
        self.seed, self.reverse = rng.getrandbits(40), outer.chance(0.4)
        self.batch = outer.batch or (outer.size() if outer.chance(0.6) else None)
        # For what is made before the loop, in the terms of its steps.
        before = self.block(rng.getrandbits(40), outer.building, False)
        self.steps = rng.choice([1, 2, 3, 3, 4, 5, 9, 0][: 8 - 4 * outer.depth])
        if outer.depth == 0:
            self.steps *= program.stretch
        self.lengths = None
        if self.batch and outer.chance(0.4):
            self.lengths = outer.source([self.batch], below=self.steps + 1)
        self.sequences = [self.sequence(before) for _ in range(rng.choice([0, 1, 1, 1, 2]))]
        self.tokens = None
        if outer.chance(0.3):
            self.words = outer.size()
            shape = [self.steps, self.batch or outer.size()]
            self.tokens = outer.source(shape, below=self.words, unread=self.padding(2))
            self.sequences.append(self.tokens)
        self.firsts = [
            before.pick() if outer.chance(0.5) else before.source(before.new_shape())
            for _ in range(rng.choice([0, 1, 1, 1, 2, 3]))
        ]
        if outer.chance(0.3):
            shape, dtype = before.new_shape(), program.dtype
            self.firsts.append(
                outer.apply(lambda: paddle.zeros(shape, dtype), lambda: np.zeros(shape))
            )
        for value in self.sequences + self.firsts:
            value.used = True

    def block(self, seed, building, ragged):
        outer = self.outer
        pool = [v for v in outer.pool if self.batch is None or v.shape[:1] == (self.batch,)]
        return Block(outer.program, seed, pool, building, outer.depth + 1, self.batch, ragged)

    def sequence(self, before):
        outer = self.outer
        start = (self.steps,) if self.batch is None else (self.steps, self.batch)
        if outer.batch is None and outer.chance(0.7):
            found = outer.find(lambda v: v.shape[: len(start)] == start)
            if found is not None:
                return found
        shape = before.new_shape()
        if self.steps > 0 and outer.chance(0.3):
            rows = [before.like(shape) for _ in range(self.steps)]
            return outer.apply(lambda *xs: paddle.stack(xs), lambda *xs: np.stack(xs), *rows)
        if shape and outer.chance(0.3):
            batch_major = outer.source([shape[0], self.steps, *shape[1:]])
            return outer.transposed(batch_major, [1, 0, *range(2, batch_major.rank)])
        return outer.source([self.steps, *shape], unread=self.padding(1 + len(shape)))

    def padding(self, rank):
        """The places of a sequence that no row reads, or None."""
        if self.lengths is None:
            return None
        padded = np.arange(self.steps)[:, None] >= self.lengths.array
        return padded.reshape(padded.shape + (1,) * (rank - 2))

    def step(self, rows, states, building):
        """Returns the next states and the outputs."""
        block = self.block(self.seed, building, self.outer.ragged or self.lengths is not None)
        if self.tokens is not None:
            tokens, table = rows[-1], block.source([self.words, block.size()], "parameter")
            rows = [block.look_up(tokens, table), *rows[:-1]]
        block.pool += rows + states
        if rows and states and block.chance(0.7):
            row = block.fitted(rows[0], states[0].shape)
            if row.rank > block.first_axis and row.shape[-1] <= 200 and block.chance(0.6):
                width = row.shape[-1]
                mixed = block.product(
                    block.joined([row, states[0]], -1), block.weight(2 * width, width)
                )
            else:
                mixed = block.apply(*BINARY[0], row, states[0])
            block.pool.append(mixed)
        block.write(block.random.randint(0, 6))
        nexts = []
        for state in states:
            if block.chance(0.2):  # Perhaps itself, another state, a row or an outer value.
                nexts.append(block.random.choice([v for v in block.pool if v.shape == state.shape]))
            else:
                nexts.append(block.apply(*SMOOTH[0], block.fitted(block.pick(), state.shape)))
        block.pool += nexts
        outputs = [block.pick() for _ in range(block.random.randint(0 if states else 1, 2))]
        if block.chance(0.25):
            outputs.append(block.random.choice(block.pool or outputs))
        if self.tokens is not None and block.chance(0.6):
            logits = block.fitted(block.pick(), (*tokens.shape, self.words))
            outputs.append(block.losses(logits, tokens))
        return nexts, outputs

    def build(self):
        """Returns the variables of the finals and of the outputs."""
        arrays = [value.array for value in self.outer.pool]
        rnn = static.nn.StaticRNN(
            reverse=self.reverse,
            steps=None if self.sequences else self.steps,
            sequence_length=self.lengths and self.lengths.var,
        )
        with rnn.step():
            rows = [
                Value(np.zeros(x.shape[1:], x.array.dtype), rnn.step_input(x.var))
                for x in self.sequences
            ]
            states = [Value(x.array, rnn.memory(x.var)) for x in self.firsts]
            nexts, outputs = self.step(rows, states, True)
            for state, value in zip(states, nexts, strict=True):
                rnn.update_memory(state.var, value.var)
            rnn.output(*(value.var for value in outputs))
        for value, array in zip(self.outer.pool, arrays, strict=True):
            value.array = array
        stacked = [] if not outputs else [rnn()] if len(outputs) == 1 else rnn()
        # Only the loss takes empty values, and it may not see into a transformed function.
        if self.steps == 0 and not self.outer.program.open_transforms:
            self.outer.program.empty += stacked
        return [rnn.final(state.var) for state in states] + stacked

    def compute(self):
        def hold(time, new, old):
            if self.lengths is None:
                return new
            return np.where(
                (time < self.lengths.array).reshape(-1, *[1] * (new.ndim - 1)), new, old
            )

        sequences, states = [x.array for x in self.sequences], [x.array for x in self.firsts]
        history = [None] * self.steps
        for time in range(self.steps)[:: -1 if self.reverse else 1]:
            rows = [Value(np.asarray(x[time])) for x in sequences]
            nexts, outputs = self.step(rows, [Value(state) for state in states], False)
            states = [hold(time, new.array, old) for new, old in zip(nexts, states, strict=True)]
            history[time] = [hold(time, output.array, 0) for output in outputs]
        return states + [np.stack(rows) for rows in zip(*history, strict=True)]

    def run(self):
        outer = self.outer
        variables = self.build() if outer.building else None
        values = [
            Value(array, variables and variables[i], True) for i, array in enumerate(self.compute())
        ]
        if outer.batch is not None:
            for i in range(len(self.firsts), len(values)):
                values[i] = outer.transposed(values[i], [1, 0, *range(2, values[i].rank)])
        return values
