"""Two experts, chosen by the data with cond, and a loss that is chosen with switch_case."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn, static

paddle.enable_static()
rng = np.random.default_rng(0)

x = static.data("x", [16, 4], "float32")
y = static.data("y", [16, 1], "float32")
kind = static.data("kind", [1], "int32")
h = paddle.tanh(nn.Linear(4, 8)(x))
left, right = nn.Linear(8, 1), nn.Linear(8, 1)
guess = static.nn.cond(paddle.mean(x) > 0, lambda: left(h), lambda: right(h * h) + left(h))
loss = static.nn.switch_case(kind, {0: lambda: F.mse_loss(guess, y)}, lambda: F.l1_loss(guess, y))
paddle.optimizer.SGD(0.1).minimize(loss)

exe = static.Executor(paddle.CPUPlace())
exe.run(static.default_startup_program())
for step in range(20):
    features = rng.normal(size=(16, 4)).astype("float32")
    feed = {"x": features, "y": 2 * features[:, :1] + 1, "kind": np.array([step % 3], "int32")}
    print(*exe.run(feed=feed, fetch_list=[loss]))
