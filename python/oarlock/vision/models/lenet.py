"""A small network for grey images of 28 x 28."""

from __future__ import annotations

from oarlock import nn
from oarlock._graph.variable import Variable

__all__ = ["LeNet"]


class LeNet(nn.Layer):
    def __init__(self, num_classes: int = 10) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.features = nn.Sequential(
            *(nn.Conv2D(1, 6, 3, padding=1), nn.ReLU(), nn.MaxPool2D(2, 2)),
            *(nn.Conv2D(6, 16, 5), nn.ReLU(), nn.MaxPool2D(2, 2)),
        )
        if num_classes > 0:
            self.fc = nn.Sequential(
                nn.Linear(400, 120), nn.Linear(120, 84), nn.Linear(84, num_classes)
            )

    def forward(self, inputs: Variable) -> Variable:
        x: Variable = self.features(inputs)
        if self.num_classes > 0:
            x = self.fc(x.flatten(1))
        return x
