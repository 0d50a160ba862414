"""The recipe of the Fashion-MNIST example in PyTorch, for tools/measure learning.

`python -m measuring.peers.torch_learning FILE` prints the test accuracy. FILE is an .npz of the
data, the recipe, each epoch's order of samples, and the initial weights by layer.
"""

import sys

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn


def accuracy_after_training(task: dict[str, Tensor]) -> float:
    network = nn.Sequential(
        *(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(64 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)),
    )
    # Oarlock's matrices are [in, out].
    network.load_state_dict(
        {key: task[key].T if task[key].dim() == 2 else task[key] for key in network.state_dict()}
    )
    network.to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(network.parameters(), float(task["rate"]), fused=True)
    batch = int(task["batch"])
    for epoch, order in enumerate(task["orders"], 1):
        print(f"PyTorch: epoch {epoch} of {len(task['orders'])}", file=sys.stderr)
        for rows in order.split(batch):
            optimizer.zero_grad()
            F.cross_entropy(network(task["images"][rows]), task["labels"][rows]).backward()
            optimizer.step()
    with torch.no_grad():
        logits = torch.cat([network(x) for x in task["test_images"].split(batch)])
    return float((logits.argmax(1) == task["test_labels"]).double().mean())


if __name__ == "__main__":
    with np.load(sys.argv[1]) as arrays:
        print(accuracy_after_training({key: torch.from_numpy(arrays[key]) for key in arrays}))
