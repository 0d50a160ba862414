"""A regression with input specs, weight decay, and a schedule that Model.fit steps."""

import numpy as np
import paddle
from paddle import nn
from paddle.static import InputSpec

rng = np.random.default_rng(0)
features = rng.normal(size=(160, 13)).astype("float32")
prices = np.tanh(features @ rng.normal(size=(13, 1)) / 3).astype("float32")


class PrintLoss(paddle.callbacks.Callback):
    def on_train_batch_end(self, step, logs=None):
        print(*logs["loss"])


net = nn.Sequential(nn.Linear(13, 32), nn.BatchNorm1D(32), nn.GELU(), nn.Linear(32, 1))
model = paddle.Model(
    net, InputSpec([None, 13], "float32", "x"), InputSpec([None, 1], "float32", "y")
)
schedule = paddle.optimizer.lr.CosineAnnealingDecay(0.03, T_max=20)
optimizer = paddle.optimizer.Momentum(schedule, parameters=net.parameters(), weight_decay=1e-3)
model.prepare(optimizer, nn.MSELoss())
data = paddle.io.TensorDataset([paddle.to_tensor(features), paddle.to_tensor(prices)])
loader = paddle.io.DataLoader(data, batch_size=32)
model.fit(loader, loader, epochs=4, verbose=0, callbacks=PrintLoss())
