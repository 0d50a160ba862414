"""A net that solves du/dx = -u with u(0) = 1: its loss holds a gradient."""

import numpy as np
import paddle
from paddle import nn, static

paddle.enable_static()
rng = np.random.default_rng(0)

x = static.data("x", [32, 1], "float32")
x.stop_gradient = False
net = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 1))
u = net(x)
(slope,) = static.gradients(u, x)
loss = paddle.mean((slope + u) ** 2) + paddle.mean((net(paddle.zeros([1, 1])) - 1) ** 2)
paddle.optimizer.Adam(0.01).minimize(loss)

exe = static.Executor(paddle.CPUPlace())
exe.run(static.default_startup_program())
for _ in range(20):
    print(*exe.run(feed={"x": rng.uniform(0, 2, (32, 1)).astype("float32")}, fetch_list=[loss]))
