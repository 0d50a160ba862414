"""A causal transformer encoder with smoothed labels, the Noam schedule and Lamb."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn, static

paddle.enable_static()
rng = np.random.default_rng(0)

text = static.data("text", [None, 9], "int64")
positions = paddle.create_parameter([8, 16], "float32", attr=paddle.ParamAttr("positions"))
layer = nn.TransformerEncoderLayer(16, 4, 32, dropout=0.0, activation="gelu", normalize_before=True)
encoder = nn.TransformerEncoder(layer, 2, nn.LayerNorm(16))
future = paddle.triu(paddle.full([8, 8], -1e9), 1)
h = encoder(nn.Embedding(12, 16)(text[:, :-1]) + positions, future)
targets = F.label_smooth(F.one_hot(text[:, 1:], 12), epsilon=0.1)
loss = F.cross_entropy(nn.Linear(16, 12)(h), targets, soft_label=True)
schedule = paddle.optimizer.lr.NoamDecay(16, warmup_steps=5, learning_rate=0.3)
paddle.optimizer.Lamb(schedule, lamb_weight_decay=0.01).minimize(loss)

exe = static.Executor(paddle.CPUPlace())
exe.run(static.default_startup_program())
for _ in range(20):
    schedule.step()
    batch = (rng.integers(0, 12, (8, 1)) + 5 * np.arange(9)) % 12
    print(*exe.run(feed={"text": batch}, fetch_list=[loss]))
