"""A GAN: two optimizers in one step, with the generator's loss from the updated critic."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn

rng = np.random.default_rng(0)
generator = nn.Sequential(nn.Linear(4, 16), nn.BatchNorm1D(16), nn.Tanh(), nn.Linear(16, 2))
critic = nn.Sequential(nn.Linear(2, 16), nn.LeakyReLU(0.2), nn.Linear(16, 1))
g_adam = paddle.optimizer.Adam(0.001, beta1=0.5, parameters=generator.parameters())
c_adam = paddle.optimizer.Adam(0.02, beta1=0.5, parameters=critic.parameters())


def loss_of(points, label):
    logits = critic(points)
    return F.binary_cross_entropy_with_logits(logits, paddle.full_like(logits, label))


@paddle.jit.to_static
def step(real, noise):
    c_adam.clear_grad()
    on_real = loss_of(real, 1.0)
    on_real.backward()
    fake = generator(noise)
    on_fake = loss_of(fake.detach(), 0.0)
    on_fake.backward()
    c_adam.step()

    g_adam.clear_grad()
    fooled = loss_of(fake, 1.0)
    fooled.backward()
    g_adam.step()
    return on_real + on_fake, fooled


for _ in range(20):
    real = paddle.to_tensor(rng.normal(2, 0.5, (32, 2)), dtype="float32")
    c_loss, g_loss = step(real, paddle.to_tensor(rng.normal(size=(32, 4)), dtype="float32"))
    print(c_loss.item(), g_loss.item())
