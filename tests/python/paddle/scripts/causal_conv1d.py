"""Forecasting a wave with gated, dilated, causal convolutions, with Adadelta."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn, static

paddle.enable_static()
rng = np.random.default_rng(0)

wave = static.data("wave", [None, 1, 33], "float32")
h = nn.Conv1D(1, 8, 1)(wave[:, :, :-1])
for dilation in (1, 2, 4):
    past = F.pad(h, [dilation, 0], data_format="NCL")
    signal, gate = paddle.split(nn.Conv1D(8, 16, 2, dilation=dilation)(past), 2, axis=1)
    h = h + paddle.tanh(signal) * F.sigmoid(gate)
loss = F.smooth_l1_loss(nn.Conv1D(8, 1, 1)(h), wave[:, :, 1:], delta=0.5)
paddle.optimizer.Adadelta(1.0, epsilon=1e-5).minimize(loss)

exe = static.Executor(paddle.CPUPlace())
exe.run(static.default_startup_program())
for _ in range(20):
    waves = np.sin(0.7 * np.arange(33) + rng.uniform(0, 6, (8, 1, 1))).astype("float32")
    print(*exe.run(feed={"wave": waves}, fetch_list=[loss]))
