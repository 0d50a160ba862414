"""A small CNN from static.nn, with both kinds of pooling, and Nesterov momentum."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import static

paddle.enable_static()
rng = np.random.default_rng(0)

image = static.data("image", [None, 1, 15, 15], "float32")
label = static.data("label", [None, 1], "int64")
h = static.nn.conv2d(image, 6, 3, padding=1, act="relu")
h = static.nn.batch_norm(F.max_pool2d(h, 2, ceil_mode=True))
h = static.nn.conv2d(h, 12, 3, padding="SAME", act="tanh")
h = F.avg_pool2d(h, 3, stride=2, padding=1)
loss = F.cross_entropy(static.nn.fc(h, 5), label)
schedule = paddle.optimizer.lr.PiecewiseDecay([8, 14], [0.01, 0.005, 0.001])
clip = paddle.nn.ClipGradByValue(0.1)
paddle.optimizer.Momentum(schedule, 0.9, use_nesterov=True, grad_clip=clip).minimize(loss)

exe = static.Executor(paddle.CPUPlace())
exe.run(static.default_startup_program())
classes = rng.normal(size=(5, 1, 15, 15))
for _ in range(20):
    labels = rng.integers(0, 5, (16, 1))
    images = (classes[labels[:, 0]] + rng.normal(size=(16, 1, 15, 15))).astype("float32")
    print(*exe.run(feed={"image": images, "label": labels}, fetch_list=[loss]))
    schedule.step()
