"""The models that tools/measure load puts under load. Each has a scope of its own."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

import oarlock as paddle
from measuring.workloads.definitions import Array
from oarlock import inference, static
from oarlock.static import Variable


class Model:
    """`network` maps `x`, of [steps, batch, width], to the output. Adam makes that small."""

    def __init__(self, network: Callable[[Variable], Variable], width: int) -> None:
        self.width = width
        self.program, startup = static.Program(), static.Program()
        with static.program_guard(self.program, startup), paddle.utils.unique_name.guard():
            self.x = static.data("x", [-1, -1, width])
            self.output = network(self.x)
            self.loss = paddle.mean(self.output * self.output)
            paddle.optimizer.Adam().minimize(self.loss)
        self.scope = static.Scope()
        static.Executor(num_threads=1).run(startup, scope=self.scope)

    def batch(self, steps: int, rows: int) -> Array:
        return np.full((steps, rows, self.width), 0.5, "float32")

    def train(self, executor: static.Executor, batch: Array) -> Array:
        return executor.run(self.program, {"x": batch}, [self.loss], scope=self.scope)[0]

    def values(self) -> dict[str, bytes]:
        names = self.scope.local_var_names()
        return {name: np.array(self.scope.find_var(name)).tobytes() for name in names}

    def export(self, folder: Path) -> inference.Config:
        with static.scope_guard(self.scope):
            static.save_inference_model(folder / "model", [self.x], [self.output])
        return inference.Config(str(folder / "model"))


def _residual(h: Variable, layers: int) -> Variable:
    for _ in range(layers):
        h = h + 0.01 * static.nn.fc(h, h.shape[-1], len(h.shape) - 1, activation="tanh")
    return h


def plain(width: int, layers: int = 1) -> Model:
    """Residual layers, with no loop."""
    return Model(lambda x: _residual(x, layers), width)


def recurrent(width: int, layers: int = 1, states: int = 1) -> Model:
    """A loop whose step has residual layers, and then passes through each state in turn."""

    def network(x: Variable) -> Variable:
        rnn = static.nn.StaticRNN()
        with rnn.step():
            memories = [rnn.memory(shape=[-1, width], batch_ref=x) for _ in range(states)]
            h = _residual(rnn.step_input(x) + memories[-1], layers)
            for memory in memories:
                h = paddle.tanh(h + 0.5 * memory)
                rnn.update_memory(memory, h)
            rnn.step_output(h)
        outputs: Variable = rnn()
        return outputs

    return Model(network, width)
