"""A Sequential classifier fed by a DataLoader, with AdamW and a warmed-up cosine schedule."""

import numpy as np
import paddle
from paddle import io, nn, static
from paddle.optimizer import lr

paddle.enable_static()
rng = np.random.default_rng(0)


class Quadrants(io.Dataset):
    points = rng.normal(size=(150, 2)).astype("float32")

    def __getitem__(self, index):
        point = self.points[index]
        return point, np.array([2 * (point[0] > 0) + (point[1] > 0)], "int64")

    def __len__(self):
        return len(self.points)


x = static.data("x", [None, 2], "float32")
label = static.data("label", [None, 1], "int64")
model = nn.Sequential(nn.Linear(2, 32), nn.GELU(), nn.Linear(32, 16), nn.Mish(), nn.Linear(16, 4))
logits = model(x)
loss = nn.CrossEntropyLoss()(logits, label)
accuracy = static.accuracy(logits, label)
schedule = lr.LinearWarmup(lr.CosineAnnealingDecay(0.03, T_max=20), 4, 0.001, 0.03)
optimizer = paddle.optimizer.AdamW(
    schedule, weight_decay=0.1, apply_decay_param_fun=lambda name: ".b_" not in name
)
optimizer.minimize(loss)

exe = static.Executor(paddle.CPUPlace())
exe.run(static.default_startup_program())
loader = io.DataLoader(Quadrants(), [x, label], paddle.CPUPlace(), False, batch_size=32)
for _ in range(4):
    for feed in loader():
        print(*exe.run(feed=feed, fetch_list=[loss, accuracy]))
        schedule.step()
