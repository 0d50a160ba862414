"""MobileNetV3: Howard and others, 2019."""

from __future__ import annotations

from functools import partial
from typing import Any

from oarlock import nn
from oarlock._graph.variable import Variable
from oarlock.vision.models._blocks import conv_norm, round_channels
from oarlock.vision.models._pretrained import with_weights

__all__ = ["MobileNetV3Large", "MobileNetV3Small", "mobilenet_v3_large", "mobilenet_v3_small"]

# The kernel, the hidden and output channels, whether it has a gate, the activation and the stride.
_Block = tuple[int, int, int, bool, type[nn.Layer], int]
_SMALL: list[_Block] = [
    (3, 16, 16, True, nn.ReLU, 2),
    (3, 72, 24, False, nn.ReLU, 2),
    (3, 88, 24, False, nn.ReLU, 1),
    (5, 96, 40, True, nn.Hardswish, 2),
    (5, 240, 40, True, nn.Hardswish, 1),
    (5, 240, 40, True, nn.Hardswish, 1),
    (5, 120, 48, True, nn.Hardswish, 1),
    (5, 144, 48, True, nn.Hardswish, 1),
    (5, 288, 96, True, nn.Hardswish, 2),
    (5, 576, 96, True, nn.Hardswish, 1),
    (5, 576, 96, True, nn.Hardswish, 1),
]
_LARGE: list[_Block] = [
    (3, 16, 16, False, nn.ReLU, 1),
    (3, 64, 24, False, nn.ReLU, 2),
    (3, 72, 24, False, nn.ReLU, 1),
    (5, 72, 40, True, nn.ReLU, 2),
    (5, 120, 40, True, nn.ReLU, 1),
    (5, 120, 40, True, nn.ReLU, 1),
    (3, 240, 80, False, nn.Hardswish, 2),
    (3, 200, 80, False, nn.Hardswish, 1),
    (3, 184, 80, False, nn.Hardswish, 1),
    (3, 184, 80, False, nn.Hardswish, 1),
    (3, 480, 112, True, nn.Hardswish, 1),
    (3, 672, 112, True, nn.Hardswish, 1),
    (5, 672, 160, True, nn.Hardswish, 2),
    (5, 960, 160, True, nn.Hardswish, 1),
    (5, 960, 160, True, nn.Hardswish, 1),
]

_conv = partial(conv_norm, norm=partial(nn.BatchNorm2D, momentum=0.99, epsilon=0.001))


class _SqueezeExcitation(nn.Layer):
    """Gates each channel by the means of all."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        squeezed = round_channels(channels // 4)
        self.avgpool = nn.AdaptiveAvgPool2D(1)
        self.fc1, self.fc2 = nn.Conv2D(channels, squeezed, 1), nn.Conv2D(squeezed, channels, 1)
        self.activation, self.scale_activation = nn.ReLU(), nn.Hardsigmoid()

    def forward(self, x: Variable) -> Any:
        gate = self.scale_activation(self.fc2(self.activation(self.fc1(self.avgpool(x)))))
        return gate * x


class _InvertedResidual(nn.Layer):
    def __init__(self, inputs: int, block: _Block, scale: float) -> None:
        super().__init__()
        kernel, hidden, outputs, has_gate, activation, stride = block
        hidden, self.outputs = round_channels(hidden * scale), round_channels(outputs * scale)
        self.use_res_connect = stride == 1 and inputs == self.outputs
        if hidden != inputs:
            self.expand_conv = _conv(inputs, hidden, 1, activation=activation)
        self.bottleneck_conv = _conv(hidden, hidden, kernel, stride, hidden, activation=activation)
        if has_gate:
            self.mid_se = _SqueezeExcitation(hidden)
        self.linear_conv = _conv(hidden, self.outputs, 1, activation=None)

    def forward(self, x: Variable) -> Any:
        y = x
        for layer in self.children():
            y = layer(y)
        return x + y if self.use_res_connect else y


class _MobileNetV3(nn.Layer):
    _table: list[_Block]
    _head_channels: int

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.scale, self.num_classes, self.with_pool = scale, num_classes, with_pool
        channels = round_channels(16 * scale)
        self.conv = _conv(3, channels, 3, 2, activation=nn.Hardswish)
        self.blocks = nn.Sequential()
        for row in self._table:
            self.blocks.append(block := _InvertedResidual(channels, row, scale))
            channels = block.outputs
        self.lastconv = _conv(channels, 6 * channels, 1, activation=nn.Hardswish)
        self.last_channel = round_channels(self._head_channels * scale)
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.classifier = nn.Sequential(
                nn.Linear(6 * channels, self.last_channel),
                nn.Hardswish(),
                nn.Dropout(0.2),
                nn.Linear(self.last_channel, num_classes),
            )

    def forward(self, x: Variable) -> Any:
        x = self.lastconv(self.blocks(self.conv(x)))
        if self.with_pool:
            x = self.avgpool(x)
        if self.num_classes > 0:
            x = self.classifier(x.flatten(1))
        return x


class MobileNetV3Small(_MobileNetV3):
    _table, _head_channels = _SMALL, 1024


class MobileNetV3Large(_MobileNetV3):
    _table, _head_channels = _LARGE, 1280


def mobilenet_v3_small(
    pretrained: bool = False, scale: float = 1.0, **kwargs: Any
) -> MobileNetV3Small:
    model = MobileNetV3Small(scale, **kwargs)
    return with_weights(model, f"mobilenet_v3_small_x{float(scale)}", pretrained)


def mobilenet_v3_large(
    pretrained: bool = False, scale: float = 1.0, **kwargs: Any
) -> MobileNetV3Large:
    model = MobileNetV3Large(scale, **kwargs)
    return with_weights(model, f"mobilenet_v3_large_x{float(scale)}", pretrained)
