"""MobileNet: Howard and others, 2017."""

from __future__ import annotations

from typing import Any

from oarlock import nn
from oarlock._graph.variable import Variable
from oarlock.vision.models._blocks import conv_norm
from oarlock.vision.models._pretrained import with_weights

__all__ = ["MobileNetV1", "mobilenet_v1"]

# The name, the channels and the stride of each block.
_BLOCKS = [
    *(("conv2_1", 64, 1), ("conv2_2", 128, 2), ("conv3_1", 128, 1), ("conv3_2", 256, 2)),
    *(("conv4_1", 256, 1), ("conv4_2", 512, 2), *((f"conv5_{i}", 512, 1) for i in range(1, 6))),
    *(("conv5_6", 1024, 2), ("conv6", 1024, 1)),
]


class MobileNetV1(nn.Layer):
    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.scale, self.num_classes, self.with_pool = scale, num_classes, with_pool
        inputs = int(32 * scale)
        self.conv1 = conv_norm(3, inputs, 3, 2, activation=nn.ReLU)
        for name, channels, stride in _BLOCKS:
            outputs = int(channels * scale)
            block = nn.Sequential(
                (
                    "_depthwise_conv",
                    conv_norm(inputs, inputs, 3, stride, inputs, activation=nn.ReLU),
                ),
                ("_pointwise_conv", conv_norm(inputs, outputs, 1, activation=nn.ReLU)),
            )
            self.add_sublayer(name, block)
            inputs = outputs
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.fc = nn.Linear(inputs, num_classes)

    def forward(self, x: Variable) -> Any:
        x = self.conv1(x)
        for name, _, _ in _BLOCKS:
            x = getattr(self, name)(x)
        if self.with_pool:
            x = self.pool2d_avg(x)
        if self.num_classes > 0:
            x = self.fc(x.flatten(1))
        return x


def mobilenet_v1(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV1:
    return with_weights(MobileNetV1(scale, **kwargs), f"mobilenetv1_{float(scale)}", pretrained)
