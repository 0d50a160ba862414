"""Transcribing frames of different lengths with CTC.

python ctc.py oarlock|torch
"""

import sys

import numpy as np

rng = np.random.default_rng(0)
WEIGHT = rng.normal(0, 0.3, (6, 6)).astype("float32")
FRAME_COUNTS, LABEL_COUNTS = np.array([12, 12, 8, 10]), np.array([3, 3, 2, 3])


def batches():
    for _ in range(20):
        labels = rng.integers(1, 6, (4, 3))
        frames = np.eye(6)[labels.T.repeat(4, axis=0)] + 0.1 * rng.normal(size=(12, 4, 6))
        yield frames.astype("float32"), labels.astype("int32")


def in_oarlock():
    import oarlock as paddle
    from oarlock import nn, static

    frames, labels = static.data("frames", [12, 4, 6]), static.data("labels", [4, 3], "int32")
    logits = nn.Linear(6, 6, nn.initializer.Assign(WEIGHT), bias_attr=False)(frames)
    counts = map(paddle.to_tensor, (FRAME_COUNTS, LABEL_COUNTS))
    loss = nn.functional.ctc_loss(logits, labels, *counts)
    paddle.optimizer.Adam(0.05).minimize(loss)
    exe = static.Executor(paddle.CPUPlace())
    exe.run(static.default_startup_program())
    for x, y in batches():
        print(*exe.run(feed={"frames": x, "labels": y}, fetch_list=[loss]))


def in_torch():
    import torch

    weight = torch.tensor(WEIGHT, requires_grad=True)
    optimizer = torch.optim.Adam([weight], 0.05)
    for batch in batches():
        frames, *rest = map(torch.tensor, (*batch, FRAME_COUNTS, LABEL_COUNTS))
        loss = torch.nn.functional.ctc_loss((frames @ weight).log_softmax(2), *rest)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(loss.item())


if __name__ == "__main__":
    {"oarlock": in_oarlock, "torch": in_torch}[sys.argv[1]]()
