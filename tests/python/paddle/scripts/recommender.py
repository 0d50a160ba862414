"""A factorisation model made of indexing, gathers, einsum and the hardest errors."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import static

paddle.enable_static()
rng = np.random.default_rng(0)

pairs = static.data("pairs", [24, 2], "int64")
ratings = static.data("ratings", [10, 12], "float32")
users = paddle.create_parameter([10, 4], "float32", attr=paddle.ParamAttr("users"))
items = paddle.create_parameter([12, 4], "float32", attr=paddle.ParamAttr("items"))
mixing = paddle.create_parameter([4, 4], "float32", attr=paddle.ParamAttr("mixing"))
chosen = paddle.gather(users, pairs[:, 0])
scores = paddle.einsum("bi,ij,bj->b", chosen, mixing, F.normalize(items[pairs[:, 1]]))
errors = paddle.square(scores - paddle.gather_nd(ratings, pairs))
hardest, _ = paddle.topk(errors, 6)
spread = paddle.cumsum(items[::2, 1:], axis=0)
loss = errors.mean() + 0.1 * hardest.mean() + 0.01 * paddle.where(spread > 0, spread, -spread).sum()
paddle.optimizer.Adam(0.05).minimize(loss)

exe = static.Executor(paddle.CPUPlace())
exe.run(static.default_startup_program())
truth = (rng.normal(size=(10, 1)) @ rng.normal(size=(1, 12))).astype("float32")
for _ in range(20):
    feed = {"pairs": rng.integers(0, [10, 12], (24, 2)), "ratings": truth}
    print(*exe.run(feed=feed, fetch_list=[loss]))
