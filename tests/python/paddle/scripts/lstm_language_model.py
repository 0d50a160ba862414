"""A two-layer LSTM language model that carries its state from batch to batch."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn, static

paddle.enable_static()
rng = np.random.default_rng(0)

text = static.data("text", [6, 9], "int64")
h0 = static.data("h0", [2, 6, 24], "float32")
c0 = static.data("c0", [2, 6, 24], "float32")
states, (h, c) = nn.LSTM(12, 24, num_layers=2)(nn.Embedding(20, 12)(text[:, :-1]), (h0, c0))
loss = F.cross_entropy(nn.Linear(24, 20)(states), text[:, 1:])
paddle.optimizer.Adam(0.02, grad_clip=nn.ClipGradByGlobalNorm(0.1)).minimize(loss)

exe = static.Executor(paddle.CPUPlace())
exe.run(static.default_startup_program())
corpus = (rng.integers(0, 20, (6, 1)) + 3 * np.arange(161)) % 20
last_h = last_c = np.zeros((2, 6, 24), "float32")
for start in range(0, 160, 8):
    feed = {"text": corpus[:, start : start + 9], "h0": last_h, "c0": last_c}
    value, last_h, last_c = exe.run(feed=feed, fetch_list=[loss, h, c])
    print(value)
