"""A small U-Net with a loss of its own, trained through Model.train_batch."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn

rng = np.random.default_rng(0)


class UNet(nn.Layer):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.Conv2D(1, 4, 3, padding="same"), nn.BatchNorm2D(4), nn.Tanh())
        self.middle = nn.Conv2D(4, 8, 3, stride=2, padding=1)
        self.up = nn.PixelShuffle(2)
        self.output = nn.Conv2D(6, 1, 1)

    def forward(self, image):
        skip = self.down(image)
        return self.output(paddle.concat([skip, self.up(F.silu(self.middle(skip)))], axis=1))


class DiceAndFocal(nn.Layer):
    def forward(self, logits, mask):
        found = F.sigmoid(logits).reshape([logits.shape[0], -1])
        wanted = mask.flatten(1)
        dice = 1 - 2 * (found * wanted).sum(1) / (found + wanted).sum(1)
        return dice.mean() + F.sigmoid_focal_loss(logits, mask, reduction="mean")


model = paddle.Model(UNet())
model.prepare(paddle.optimizer.RMSProp(0.01, parameters=model.parameters()), DiceAndFocal())
for _ in range(20):
    images = rng.normal(size=(4, 1, 12, 12)).astype("float32")
    print(float(model.train_batch([images], [(images > 0.3).astype("float32")])[0]))
