"""A classifier with every kind of training state."""

import numpy as np

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import io, static
from oarlock.incubate.optimizer import GradientMergeOptimizer
from oarlock.optimizer import lr
from support import noise


class Recipe:
    def __init__(self):
        self.program = static.default_main_program()
        x, label = static.data("x", [-1, 6]), static.data("label", [-1], "int64")
        hidden = F.dropout(static.nn.batch_norm(static.nn.fc(x, 16), act="relu"), 0.3)
        self.loss = F.cross_entropy(static.nn.fc(hidden, 3), label)
        self.early_test = self.program.clone(for_test=True)

        self.scheduler = lr.LinearWarmup(lr.CosineAnnealingDecay(0.05, 10), 3, 0.01, 0.05)
        clip = paddle.nn.ClipGradByGlobalNorm(1.0)
        adam = paddle.optimizer.Adam(self.scheduler, weight_decay=0.01, grad_clip=clip)
        GradientMergeOptimizer(adam, 2).minimize(self.loss)
        static.ExponentialMovingAverage(0.9).update()

        samples = io.TensorDataset([noise(24, 6), np.arange(24) % 3])
        self.loader = io.DataLoader(samples, [x, label], None, False, batch_size=8, shuffle=True)

    def train(self, run, steps):
        while True:
            for feed in self.loader():
                run.executor.run(run.compiled(self.program), feed)
                self.scheduler.step()
                if (steps := steps - 1) == 0:
                    return
