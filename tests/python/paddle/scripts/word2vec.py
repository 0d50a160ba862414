"""An n-gram word model with a shared embedding and a padding word, with Adagrad."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import static

paddle.enable_static()
rng = np.random.default_rng(0)

words = static.data("words", [None, 5], "int64")
table = static.nn.embedding(words[:, :4], [30, 16], padding_idx=0)
slow = paddle.ParamAttr(learning_rate=0.5, regularizer=paddle.regularizer.L1Decay(1e-3))
hidden = static.nn.fc(table, 32, weight_attr=slow, activation="tanh")
loss = F.softmax_with_cross_entropy(static.nn.fc(hidden, 30), words[:, 4:]).mean()
paddle.optimizer.Adagrad(0.1, initial_accumulator_value=0.01).minimize(loss)

exe = static.Executor(paddle.CPUPlace())
exe.run(static.default_startup_program())
for _ in range(20):
    batch = (rng.integers(0, 30, (48, 1)) + 7 * np.arange(5)) % 30
    print(*exe.run(feed={"words": batch}, fetch_list=[loss]))
