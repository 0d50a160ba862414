"""Depthwise and grouped convolutions, group norm and a channel gate, with RMSProp."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn, static

paddle.enable_static()
rng = np.random.default_rng(0)

image = static.data("image", [None, 4, 9, 9], "float32")
label = static.data("label", [None], "int64")
h = nn.Sequential(
    nn.Conv2D(4, 16, 1, groups=2),
    nn.Hardswish(),
    nn.Conv2D(16, 16, 3, stride=2, padding=[1, 0, 0, 1], groups=16),
    nn.GroupNorm(4, 16),
    nn.PReLU(16),
    nn.Conv2D(16, 16, 3, padding=2, dilation=2, groups=16),
)(image)
gate = F.hardsigmoid(nn.Conv2D(16, 16, 1)(F.adaptive_avg_pool2d(h, 1)))
logits = nn.Linear(16 * 9, 3)(F.adaptive_avg_pool2d(h * gate, 3).flatten(1))
loss = F.nll_loss(F.log_softmax(logits), label)
schedule = paddle.optimizer.lr.ExponentialDecay(1e-3, 0.95)
paddle.optimizer.RMSProp(schedule, momentum=0.5, centered=True).minimize(loss)

exe = static.Executor(paddle.CPUPlace())
exe.run(static.default_startup_program())
classes = rng.normal(size=(3, 4, 9, 9))
for _ in range(20):
    labels = rng.integers(0, 3, 12)
    images = (classes[labels] + rng.normal(size=(12, 4, 9, 9))).astype("float32")
    print(*exe.run(feed={"image": images, "label": labels}, fetch_list=[loss]))
    schedule.step()
