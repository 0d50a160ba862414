"""A small model with all that a program can hold: a loop, dropout, gradients and Adam."""

import numpy as np

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import static


class LanguageModel:
    def __init__(self, width=8):
        self.program = static.default_main_program()
        self.ids = static.data("ids", [-1, -1], "int64")
        x = F.dropout(static.nn.embedding(self.ids, [11, width], param_attr="table"), 0.2)
        rnn = static.nn.StaticRNN()
        with rnn.step():
            h = rnn.memory(shape=[-1, width], batch_ref=x)
            joined = paddle.concat([rnn.step_input(x), h], 1)
            hidden = F.dropout(static.nn.fc(joined, width, activation="tanh", name="cell"), 0.2)
            rnn.update_memory(h, hidden)
            rnn.step_output(hidden)
        self.hidden = rnn()
        self.logits = static.nn.fc(self.hidden, 11, 2, name="head")
        self.loss = F.cross_entropy(self.logits, static.data("labels", [-1, -1], "int64"))

    def minimize(self):
        clip = paddle.nn.ClipGradByGlobalNorm(1.0)
        paddle.optimizer.Adam(0.01, grad_clip=clip).minimize(self.loss)
        return self

    def train(self, run, steps, program=None):
        """The loss of each of the steps, which is a range."""
        return [run([self.loss.name], program or self.program, **batch(step))[0] for step in steps]


def batch(step):
    ids, labels = np.random.default_rng(step).integers(0, 11, (2, 6, 4))
    return {"ids": ids, "labels": labels}
