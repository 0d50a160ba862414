"""MobileNetV2: Sandler and others, 2018."""

from __future__ import annotations

from typing import Any

from oarlock import nn
from oarlock._graph.variable import Variable
from oarlock.vision.models._blocks import conv_norm, round_channels
from oarlock.vision.models._pretrained import with_weights

__all__ = ["MobileNetV2", "mobilenet_v2"]

# The expansion, the channels, the number of blocks and the first stride of each stage.
_STAGES = [
    *((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2)),
    *((6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)),
]


class InvertedResidual(nn.Layer):
    def __init__(self, inp: int, oup: int, stride: int, expand_ratio: float) -> None:
        super().__init__()
        hidden = round(inp * expand_ratio)
        self.use_res_connect = stride == 1 and inp == oup
        self.conv = nn.Sequential(
            *([] if expand_ratio == 1 else [conv_norm(inp, hidden, 1, activation=nn.ReLU6)]),
            conv_norm(hidden, hidden, 3, stride, hidden, activation=nn.ReLU6),
            *conv_norm(hidden, oup, 1, activation=None),
        )

    def forward(self, x: Variable) -> Any:
        y = self.conv(x)
        return x + y if self.use_res_connect else y


class MobileNetV2(nn.Layer):
    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.num_classes, self.with_pool = num_classes, with_pool
        inputs, self.last_channel = round_channels(32 * scale), round_channels(1280 * max(1, scale))
        self.features = nn.Sequential(conv_norm(3, inputs, 3, 2, activation=nn.ReLU6))
        for expansion, channels, count, first_stride in _STAGES:
            outputs = round_channels(channels * scale)
            for stride in [first_stride] + [1] * (count - 1):
                self.features.append(InvertedResidual(inputs, outputs, stride, expansion))
                inputs = outputs
        self.features.append(conv_norm(inputs, self.last_channel, 1, activation=nn.ReLU6))
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.classifier = nn.Sequential(
                nn.Dropout(0.2), nn.Linear(self.last_channel, num_classes)
            )

    def forward(self, x: Variable) -> Any:
        x = self.features(x)
        if self.with_pool:
            x = self.pool2d_avg(x)
        if self.num_classes > 0:
            x = self.classifier(x.flatten(1))
        return x


def mobilenet_v2(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV2:
    return with_weights(MobileNetV2(scale, **kwargs), f"mobilenet_v2_x{float(scale)}", pretrained)
