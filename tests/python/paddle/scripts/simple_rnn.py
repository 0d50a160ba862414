"""A time-major SimpleRNN and an unrolled LSTM cell learn the mean of a sequence."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn, static

paddle.enable_static()
rng = np.random.default_rng(0)

x = static.data("x", [6, 16, 2], "float32")
states, _ = nn.SimpleRNN(2, 10, time_major=True)(x)
cell, state = nn.LSTMCell(10, 8), None
for step in paddle.unstack(states):
    h, state = cell(step, state)
loss = F.mse_loss(nn.Linear(8, 2)(h), paddle.mean(x, axis=0))
schedule = paddle.optimizer.lr.PolynomialDecay(0.03, 15, end_lr=0.005, power=2.0)
paddle.optimizer.Adam(schedule).minimize(loss)

exe = static.Executor(paddle.CPUPlace())
exe.run(static.default_startup_program())
for _ in range(20):
    sequences = rng.normal(size=(6, 16, 2)) + rng.normal(size=(16, 2))
    print(*exe.run(feed={"x": sequences.astype("float32")}, fetch_list=[loss]))
    schedule.step()
