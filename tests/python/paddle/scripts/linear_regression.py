"""Linear regression with SGD, an L2 penalty and a rate that steps down."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import static

paddle.enable_static()
rng = np.random.default_rng(0)

x = static.data("x", [None, 13], "float32")
y = static.data("y", [None, 1], "float32")
loss = paddle.mean(F.square_error_cost(static.nn.fc(x, 1), y))
schedule = paddle.optimizer.lr.StepDecay(0.1, step_size=6, gamma=0.5)
paddle.optimizer.SGD(schedule, weight_decay=paddle.regularizer.L2Decay(0.01)).minimize(loss)

exe = static.Executor(paddle.CPUPlace())
exe.run(static.default_startup_program())
truth = rng.normal(size=(13, 1)).astype("float32")
for _ in range(20):
    features = rng.normal(size=(32, 13)).astype("float32")
    (value,) = exe.run(feed={"x": features, "y": features @ truth + 1}, fetch_list=[loss])
    schedule.step()
    print(value)
