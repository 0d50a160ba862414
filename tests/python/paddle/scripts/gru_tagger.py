"""A bidirectional GRU that tags rows of different lengths, with Adamax."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn, static

paddle.enable_static()
rng = np.random.default_rng(0)

words = static.data("words", [None, 10], "int64")
lengths = static.data("lengths", [None], "int64")
tags = static.data("tags", [None, 10], "int64")
gru = nn.GRU(8, 12, direction="bidirect")
states, last = gru(nn.Embedding(15, 8)(words), sequence_length=lengths)
mask = F.sequence_mask(lengths, 10, "float32")
errors = F.cross_entropy(nn.Linear(24, 3)(states), tags, reduction="none").reshape([-1, 10])
loss = paddle.sum(errors * mask) / paddle.sum(mask) + 0.1 * paddle.mean(last**2)
paddle.optimizer.Adamax(0.03, grad_clip=nn.ClipGradByNorm(0.05)).minimize(loss)

exe = static.Executor(paddle.CPUPlace())
exe.run(static.default_startup_program())
for _ in range(20):
    ids = rng.integers(0, 15, (7, 10))
    feed = {"words": ids, "lengths": rng.integers(1, 11, 7), "tags": ids % 3}
    print(*exe.run(feed=feed, fetch_list=[loss]))
