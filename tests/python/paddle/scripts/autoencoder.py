"""An image autoencoder: padding, instance norm, a transposed convolution and resizing."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn, static

paddle.enable_static()
rng = np.random.default_rng(0)

image = static.data("image", [None, 1, 12, 12], "float32")
h = nn.Conv2D(1, 6, 3, stride=2, bias_attr=False)(F.pad(image, [1, 1, 1, 1], mode="reflect"))
h = F.leaky_relu(nn.InstanceNorm2D(6)(h), 0.2)
code = F.elu(nn.Conv2D(6, 4, 3, stride=2, padding=1)(h))
h = F.softplus(nn.Conv2DTranspose(4, 6, 3, stride=2, padding=1, output_padding=1)(code))
smooth = F.interpolate(h, scale_factor=2, mode="bilinear")
blocks = F.interpolate(code, size=[12, 12], mode="nearest")
logits = nn.Conv2D(10, 1, 3, padding=1)(paddle.concat([smooth, blocks], axis=1))
loss = F.binary_cross_entropy_with_logits(logits, image) + 0.1 * F.l1_loss(F.sigmoid(logits), image)
paddle.optimizer.Adam(0.01, beta1=0.5).minimize(loss)

exe = static.Executor(paddle.CPUPlace())
exe.run(static.default_startup_program())
for _ in range(20):
    rows, columns = np.sin(0.5 * np.arange(12) + rng.uniform(0, 6, (2, 8, 1, 1, 1)))
    images = (0.5 + 0.5 * rows.swapaxes(2, 3) * columns).astype("float32")
    print(*exe.run(feed={"image": images}, fetch_list=[loss]))
