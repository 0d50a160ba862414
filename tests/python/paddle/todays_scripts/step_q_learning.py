"""Q-learning with a copied target network, a changing discount, and a hook for a penalty."""

import copy

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn

rng = np.random.default_rng(0)
net = nn.Sequential(nn.Linear(4, 24), nn.Tanh(), nn.Linear(24, 3))
adam = paddle.optimizer.Adam(0.03, parameters=net.parameters())
target, hidden = copy.deepcopy(net), {}
net[1].register_forward_post_hook(lambda layer, inputs, output: hidden.update(value=output))


@paddle.jit.to_static
def step(states, actions, rewards, following, discount):
    with paddle.no_grad():
        wanted = rewards + discount * target(following).max(axis=1)
    chosen = (net(states) * F.one_hot(actions, 3)).sum(axis=1)
    loss = F.smooth_l1_loss(chosen, wanted) + 0.01 * hidden["value"].square().mean()
    loss.backward()
    adam.step()
    adam.clear_grad()
    return loss


for count in range(20):
    states, following = rng.normal(size=(2, 64, 4)).astype("float32")
    actions = net(paddle.to_tensor(states)).numpy().argmax(1)
    rewards = states[np.arange(64), actions]
    tensors = [paddle.to_tensor(x) for x in (states, actions, rewards, following)]
    print(float(step(*tensors, 0.1 + 0.01 * count)))
    if count % 5 == 4:
        target.set_state_dict(net.state_dict())
