"""A detector in the manner of SSD that ends in non-maximum suppression, for timing alone.

Its heads have seeded weights, so its boxes mean nothing, but their number depends on the image.
It needs the peers' interpreter.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from measuring.serving.stream_requests import DETECTOR_SIZE, picture

_CLASSES = 20
_ANCHOR_SIZES = (2.0, 3.0, 4.5)  # In cells of a feature map.
_MOST_PER_CLASS = 100
_OVERLAP = 0.5
_THRESHOLD = 0.5
_CANDIDATES = 100  # About this many scores of an image pass the threshold.


class _Suppression(torch.autograd.Function):  # type: ignore[misc]
    """ONNX's NonMaxSuppression, which gives rows of an image, a class and a box."""

    @staticmethod
    def forward(context: Any, *inputs: Tensor) -> Tensor:
        return torch.zeros(2, 3, dtype=torch.int64)  # Tracing needs only the type and the rank.

    @staticmethod
    def symbolic(graph: Any, *inputs: Any) -> Any:
        selected = graph.op("NonMaxSuppression", *inputs, center_point_box_i=1)
        return selected.setType(inputs[2].type().with_sizes([None, 3]))


def _anchors(cells: int) -> Tensor:
    """Rows of a centre and two sides, as shares of the image, for a square feature map."""
    centres = torch.arange(cells) + 0.5
    y, x, side = torch.cartesian_prod(centres, centres, torch.tensor(_ANCHOR_SIZES)).T
    return torch.stack([x, y, side, side], 1) / cells


class _Detector(nn.Module):  # type: ignore[misc]
    def __init__(self, resnet18: Any) -> None:
        super().__init__()
        layers = list(resnet18.children())[:-3]
        self.stages = nn.ModuleList([nn.Sequential(*layers[:-1]), layers[-1]])
        outputs = len(_ANCHOR_SIZES) * (4 + _CLASSES)
        self.heads = nn.ModuleList(nn.Conv2d(width, outputs, 3, padding=1) for width in (256, 512))
        self.anchors = torch.cat([_anchors(DETECTOR_SIZE // stride) for stride in (16, 32)])
        self.bias = 0.0

    def predict(self, x: Tensor) -> Tensor:
        """For each anchor, four offsets and then a logit for each class."""
        rows = []
        for stage, head in zip(self.stages, self.heads, strict=True):
            x = stage(x)
            rows.append(head(x).permute(0, 2, 3, 1).reshape(-1, 4 + _CLASSES))
        return torch.cat(rows)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        shifts, growths, logits = self.predict(image).split([2, 2, _CLASSES], 1)
        centres, sides = self.anchors[:, :2], self.anchors[:, 2:]
        boxes = torch.cat([centres + 0.1 * shifts * sides, sides * (0.2 * growths).exp()], 1)
        scores = (logits + self.bias).sigmoid().T
        limits = (torch.tensor([limit]) for limit in (_MOST_PER_CLASS, _OVERLAP, _THRESHOLD))
        selected = _Suppression.apply(boxes[None], scores[None], *limits)
        classes, kept = selected[:, 1], selected[:, 2]
        return boxes[kept], scores.flatten()[classes * len(self.anchors) + kept], classes


def export_detector(resnet18: Any, file: Path) -> None:
    """The model takes `image`, and gives the `boxes`, `scores` and `classes` that it keeps."""
    torch.manual_seed(0)
    net, rng = _Detector(resnet18).eval(), np.random.default_rng(1)
    images = [torch.from_numpy(picture(rng, DETECTOR_SIZE, DETECTOR_SIZE)) for _ in range(4)]
    with torch.no_grad():
        logits = torch.cat([net.predict(image)[:, 4:] for image in images]).flatten()
    net.bias = -float(logits.topk(_CANDIDATES * len(images)).values[-1])
    outputs = ["boxes", "scores", "classes"]
    torch.onnx.export(
        net,
        (images[0],),
        file,
        input_names=["image"],
        output_names=outputs,
        dynamic_axes={name: {0: "detections"} for name in outputs},
        opset_version=17,
        dynamo=False,
    )
