"""A causal transformer on changing lengths, with a buffer, warm-up and clipping."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn

rng = np.random.default_rng(0)


class Block(nn.Layer):
    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.norm = heads, nn.LayerNorm(width)
        self.qkv, self.output = (
            nn.Linear(width, 3 * width, bias_attr=False),
            nn.Linear(width, width),
        )
        self.register_buffer("visible", paddle.tril(paddle.ones([12, 12])))

    def forward(self, x):
        batch, time, width = x.shape
        parts = self.qkv(self.norm(x)).reshape([batch, time, 3, self.heads, -1])
        q, k, v = parts.transpose([2, 0, 3, 1, 4]).unbind(0)
        scores = paddle.matmul(q, k, transpose_y=True) * q.shape[-1] ** -0.5
        weights = F.softmax(scores.masked_fill(self.visible[:time, :time] == 0, -1e9))
        return x + self.output((weights @ v).transpose([0, 2, 1, 3]).reshape([batch, time, width]))


net = nn.Sequential(nn.Embedding(11, 16), Block(16, 2), Block(16, 2), nn.Linear(16, 11))
schedule = paddle.optimizer.lr.LinearWarmup(0.02, 5, 0.001, 0.02)
clip = nn.ClipGradByGlobalNorm(1.0)
adamw = paddle.optimizer.AdamW(schedule, parameters=net.parameters(), grad_clip=clip)


@paddle.jit.to_static
def step(text):
    loss = F.cross_entropy(net(text[:, :-1]).reshape([-1, 11]), text[:, 1:].flatten())
    loss.backward()
    adamw.step()
    schedule.step()
    adamw.clear_grad()
    return loss


for _ in range(20):
    text = (rng.integers(0, 11, (8, 1)) + 3 * np.arange(rng.integers(9, 13))) % 11
    print(step(paddle.to_tensor(text)).numpy(), adamw.get_lr())
