"""FOLDER: exports the pretrained ResNet-18 to it, and fine-tunes that on the batches there."""

import sys
from pathlib import Path

import numpy as np
import torch

from measuring.serving import image_models, onnx_models

folder = Path(sys.argv[1])
given = np.load(folder / "batches.npz")
onnx_models.WRITERS["resnet18_with_norms"](folder / "resnet18.onnx")

net = image_models.resnet18()  # In test mode, as an imported model is.
net.fc = torch.nn.Linear(512, 10)
for weight in net.fc.parameters():
    torch.nn.init.zeros_(weight)
optimizer = torch.optim.SGD(net.parameters(), float(given["rate"]), momentum=0.9)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, int(given["steps"]))
losses = []
for images, labels in zip(given["images"], given["labels"], strict=True):
    loss = torch.nn.functional.cross_entropy(net(torch.tensor(images)), torch.tensor(labels))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    schedule.step()
    losses.append(loss.item())
np.save(folder / "losses", losses)
