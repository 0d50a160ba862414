"""Running one step under several policies and budgets, and reading its plans."""

import re

import pytest

import oarlock as paddle
from oarlock import static
from support import assert_close, assert_same_bytes, noise, parameter, scope_with, state, walk

POLICIES = ["mirror", "echo", "auto"]
SMALLEST = "the smallest budget"
SETTINGS = [*POLICIES, SMALLEST]


class Trial:
    """A step of the main program. Every run of it starts from the state that startup leaves.

    A setting is a policy, a budget in bytes, or SMALLEST.
    """

    def __init__(self, run, fetches, **feed):
        self.run, self.fetches, self.feed = run, fetches, feed
        run.startup()
        self.start = state()
        self._smallest = None

    def smallest(self):
        """The budget that the error for too small a one names."""
        if self._smallest is None:
            with pytest.raises(ValueError, match="smallest budget") as error:
                self.plan(0)
            self._smallest = int(re.search(r"is (\d+) bytes", str(error.value))[1])
        return self._smallest

    def budgets(self, count):
        """From the smallest up to, but without, the plain plan's peak."""
        low, high = self.smallest(), self.plan("off", threads=1).peak_bytes
        return [round(low * (high / low) ** (i / count)) for i in range(count)]

    def runner(self, setting, threads=None):
        run = self.run.under(self.smallest() if setting == SMALLEST else setting)
        return run.on(threads or run.threads)

    def plan(self, setting, threads=None):
        return self.runner(setting, threads).explain(self.fetches, **self.feed)

    def outcome(self, setting, threads=None):
        """The fetches by position, and the persistables afterwards by name."""
        run = self.runner(setting, threads)
        with static.scope_guard(scope_with(self.start)):
            return dict(enumerate(run(self.fetches, **self.feed))) | state()

    def assert_same_bytes(self, settings=SETTINGS, threads=None):
        expected = self.outcome("off")
        for setting in settings:
            assert_same_bytes(self.outcome(setting, threads), expected, f"under {setting}")

    def assert_close(self, settings):
        expected = self.outcome("off")
        for setting in settings:
            assert_close(self.outcome(setting), expected, context=f"under {setting}")


def weight(*shape, seed=0):
    """Scaled so that a product with it keeps the size of its input."""
    return parameter(noise(*shape, seed=seed) / shape[0] ** 0.5)


def gradients(loss):
    """The loss, and its gradient for each parameter."""
    return [loss, *(gradient for _, gradient in static.append_backward(loss))]


def scan(cell, x, first, **options):
    """The states of `cell(state, row)` over time, and the last one."""
    rnn = static.nn.StaticRNN(**options)
    with rnn.step():
        previous = rnn.memory(first)
        new = cell(previous, rnn.step_input(x))
        rnn.update_memory(previous, new)
        rnn.step_output(new)
    return rnn(), rnn.final(previous)


def tower(x, layers, activation=paddle.tanh):
    for layer in range(layers):
        x = activation(x @ weight(x.shape[-1], x.shape[-1], seed=layer))
    return x


def types(activations):
    return {activation.op.type for activation in activations}


def repeated(plan):
    """The types of the ops that some instruction computes again."""
    return {op.type for i in walk(plan.instructions) for op in i.ops if op.role == "recompute"}


def kept_bytes(plan):
    return sum(activation.bytes for activation in plan.kept)


def flops(plan):
    return sum(instruction.flops for instruction in plan.instructions)


def is_cut(plan, steps):
    """Whether no loop runs all of these steps at once."""
    return all(instruction.steps != steps for instruction in walk(plan.instructions))


def step_named(error):
    """The step of the whole loop that a message points to."""
    found = re.search(r"in step (\d+)(?: of the segment that starts at step (\d+))?", str(error))
    return int(found[1]) + int(found[2] or 0)
