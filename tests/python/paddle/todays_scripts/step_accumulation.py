"""A CNN that accumulates gradients over batches, and is evaluated outside the traced step."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn

rng = np.random.default_rng(0)
classes = rng.normal(size=(4, 2, 8, 8))
net = nn.Sequential(
    nn.Conv2D(2, 6, 3),
    nn.BatchNorm2D(6),
    nn.ReLU(),
    nn.MaxPool2D(2),
    nn.Flatten(),
    nn.Linear(54, 4),
)
momentum = paddle.optimizer.Momentum(0.02, parameters=net.parameters())


def batch():
    labels = rng.integers(0, 4, 16)
    images = (classes[labels] + rng.normal(size=(16, 2, 8, 8))).astype("float32")
    return paddle.to_tensor(images), paddle.to_tensor(labels)


@paddle.jit.to_static
def step(images, labels, count):
    (F.cross_entropy(net(images), labels) / 3).backward()
    norm = net[0].weight.grad.norm()
    if count % 3 == 2:
        momentum.step()
        momentum.clear_grad()
    return norm


for count in range(20):
    net.train()
    norm = step(*batch(), count)
    net.eval()
    with paddle.no_grad():
        images, labels = batch()
        logits = net(images)
        accuracy = paddle.metric.accuracy(logits, paddle.unsqueeze(labels, 1))
        print(float(F.cross_entropy(logits, labels)), float(norm), float(accuracy))
