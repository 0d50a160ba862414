"""FOLDER: saves layers with jit.save, as most users do, and runs each as predict.py does."""

import sys
from pathlib import Path

import numpy as np
import paddle
from paddle import nn
from predict import predict


class Recurrent(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.LSTM(8, 6), nn.GRU(6, 4, direction="bidirect")

    def forward(self, x):
        return self.second(self.first(x)[0])[0]


class Loops(nn.Layer):
    """Paddle 2 gives `t`, `doubled` and the assignment's result placeholders of other types."""

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 8)

    def forward(self, x):
        total, steps = paddle.zeros_like(x[:, 0]), paddle.zeros_like(x)
        for t in range(paddle.shape(x)[1]):
            doubled = x[:, t] * 2
            total = self.linear(total) + doubled
            steps[:, t] = total
        return total, steps


if __name__ == "__main__":
    for kind in (Recurrent, Loops):
        folder, layer = Path(sys.argv[1], kind.__name__), kind()
        layer.eval()
        paddle.jit.save(layer, str(folder / "model"), [paddle.static.InputSpec([None, None, 8])])
        for run, shape in enumerate([(2, 5, 8), (1, 3, 8)]):
            np.savez(folder / f"inputs_{run}.npz", np.random.default_rng(run).random(shape, "f"))
        (program,) = (*folder.glob("*.json"), *folder.glob("*.pdmodel"))
        predict(folder, program, folder / "model.pdiparams")
