"""The hyperparameters of a Gaussian process, in float64, by cholesky and solve."""

import numpy as np
import paddle
from paddle import static

paddle.enable_static()
rng = np.random.default_rng(0)

x = static.data("x", [15, 1], "float64")
y = static.data("y", [15, 1], "float64")
logs = paddle.create_parameter([3], "float64", attr=paddle.ParamAttr("logs"), is_bias=True)
width, height, noise = paddle.unbind(paddle.exp(logs))
kernel = height * paddle.exp(-(((x - x.T) / width) ** 2)) + noise * paddle.eye(15, dtype="float64")
half_log_determinant = paddle.log(paddle.diagonal(paddle.linalg.cholesky(kernel))).sum()
centred = y - paddle.create_parameter([1], "float64", attr=paddle.ParamAttr("mean"), is_bias=True)
loss = 0.5 * paddle.sum(centred * paddle.linalg.solve(kernel, centred)) + half_log_determinant
paddle.optimizer.Adam(0.05).minimize(loss)

exe = static.Executor(paddle.CPUPlace())
exe.run(static.default_startup_program())
points = rng.uniform(-3, 3, (15, 1))
feed = {"x": points, "y": 3 * np.sin(points) + 0.5 * rng.normal(size=(15, 1))}
for _ in range(20):
    print(*exe.run(feed=feed, fetch_list=[loss]))
