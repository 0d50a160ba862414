"""A residual net with batch norm. A test clone scores it by the running statistics."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn, static

paddle.enable_static()
rng = np.random.default_rng(0)


def unit(channels, filters, kernel, stride):
    conv = nn.Conv2D(channels, filters, kernel, stride, kernel // 2, bias_attr=False)
    return nn.Sequential(conv, nn.BatchNorm2D(filters, momentum=0.7))


class Block(nn.Layer):
    def __init__(self, channels, filters, stride):
        super().__init__()
        self.first = unit(channels, filters, 3, stride)
        self.second = unit(filters, filters, 3, 1)
        self.shortcut = unit(channels, filters, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return F.silu(self.second(F.silu(self.first(x))) + self.shortcut(x))


image = static.data("image", [None, 3, 8, 8], "float32")
label = static.data("label", [None], "int64")
body = nn.Sequential(unit(3, 8, 3, 1), Block(8, 8, 1), Block(8, 16, 2))
head = nn.Sequential(nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(16, 4))
loss = F.cross_entropy(head(body(image)), label)
test = static.default_main_program().clone(for_test=True)
schedule = paddle.optimizer.lr.MultiStepDecay(0.05, [10, 15], 0.3)
paddle.optimizer.Momentum(schedule, 0.9, weight_decay=1e-3).minimize(loss)

exe = static.Executor(paddle.CPUPlace())
exe.run(static.default_startup_program())
classes = rng.normal(size=(4, 3, 8, 8))


def batch(size):
    labels = rng.integers(0, 4, size)
    images = classes[labels] + rng.normal(size=(size, 3, 8, 8))
    return {"image": images.astype("float32"), "label": labels}


for _ in range(20):
    print(*exe.run(feed=batch(8), fetch_list=[loss]), *exe.run(test, batch(5), [loss]))
    schedule.step()
