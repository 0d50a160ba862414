"""Euler steps of a learned field in a while_loop, whose number of iterations is fed."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn, static

paddle.enable_static()
rng = np.random.default_rng(0)

start = static.data("start", [16, 2], "float32")
end = static.data("end", [16, 2], "float32")
trips = static.data("trips", [1], "int64")
encode, field = nn.Linear(2, 2), nn.Sequential(nn.Linear(2, 12), nn.Tanh(), nn.Linear(12, 2))
_, point = static.nn.while_loop(
    lambda i, point: i < trips,
    lambda i, point: [i + 1, point + 0.2 * field(point)],
    [paddle.zeros([1], "int64"), encode(start)],
)
loss = F.mse_loss(point, end)
paddle.optimizer.SGD(0.1).minimize(loss)

exe = static.Executor(paddle.CPUPlace())
exe.run(static.default_startup_program())
for step in range(20):
    count = 2 + step % 4
    points = rng.normal(size=(16, 2)).astype("float32")
    feed = {"start": points, "end": points * 0.9**count, "trips": np.array([count])}
    print(*exe.run(feed=feed, fetch_list=[loss]))
