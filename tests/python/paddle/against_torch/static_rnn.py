"""A gated cell that sums its inputs, as a StaticRNN or as a loop in PyTorch.

python static_rnn.py oarlock|torch
"""

import sys

import numpy as np

rng = np.random.default_rng(0)
WEIGHTS = [rng.normal(0, 0.3, shape).astype("float32") for shape in [(11, 8), (11, 8), (8, 3)]]
BATCHES = [rng.normal(size=(7, 16, 3)).astype("float32") for _ in range(20)]


def cell(framework, x, h, to_gate, to_candidate):
    both = framework.concat([x, h], 1)
    return h + framework.sigmoid(both @ to_gate) * framework.tanh(both @ to_candidate)


def in_oarlock():
    import oarlock as paddle
    from oarlock import static

    *weights, readout = (
        paddle.create_parameter(w.shape, "float32", attr=paddle.nn.initializer.Assign(w))
        for w in WEIGHTS
    )
    x = static.data("x", [7, -1, 3])
    rnn = static.nn.StaticRNN()
    with rnn.step():
        previous = rnn.memory(shape=[-1, 8], batch_ref=x)
        h = cell(paddle, rnn.step_input(x), previous, *weights)
        rnn.update_memory(previous, h)
        rnn.step_output(h)
    loss = paddle.mean((rnn() @ readout - paddle.cumsum(x, 0)) ** 2)
    paddle.optimizer.Adam(0.02).minimize(loss)
    exe = static.Executor(paddle.CPUPlace())
    exe.run(static.default_startup_program())
    for batch in BATCHES:
        print(*exe.run(feed={"x": batch}, fetch_list=[loss]))


def in_torch():
    import torch

    *weights, readout = (torch.tensor(w, requires_grad=True) for w in WEIGHTS)
    optimizer = torch.optim.Adam([*weights, readout], 0.02)
    for x in map(torch.tensor, BATCHES):
        states = [torch.zeros(16, 8)]
        for step in x:
            states.append(cell(torch, step, states[-1], *weights))
        loss = torch.mean((torch.stack(states[1:]) @ readout - torch.cumsum(x, 0)) ** 2)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(loss.item())


if __name__ == "__main__":
    {"oarlock": in_oarlock, "torch": in_torch}[sys.argv[1]]()
