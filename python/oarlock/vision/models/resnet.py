"""ResNet: He and others, 2015. With groups it is ResNeXt, and with more width Wide ResNet."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oarlock import nn
from oarlock._graph.errors import unsupported
from oarlock._graph.variable import Variable
from oarlock.vision.models._pretrained import with_weights

__all__ = [
    "ResNet",
    "resnet18",
    "resnet34",
    "resnet50",
    "resnet101",
    "resnet152",
    "resnext50_32x4d",
    "resnext50_64x4d",
    "resnext101_32x4d",
    "resnext101_64x4d",
    "resnext152_32x4d",
    "resnext152_64x4d",
    "wide_resnet50_2",
    "wide_resnet101_2",
]

# By depth, the number of blocks in each stage.
_STAGES = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}


class BasicBlock(nn.Layer):
    expansion = 1

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Layer | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Callable[[int], nn.Layer] | None = None,
    ) -> None:
        super().__init__()
        unsupported("BasicBlock", dilation=dilation != 1)
        norm = norm_layer or nn.BatchNorm2D
        self.conv1 = nn.Conv2D(inplanes, planes, 3, stride, 1, bias_attr=False)
        self.bn1, self.relu = norm(planes), nn.ReLU()
        self.conv2 = nn.Conv2D(planes, planes, 3, 1, 1, bias_attr=False)
        self.bn2 = norm(planes)
        self.downsample, self.stride = downsample, stride

    def forward(self, x: Variable) -> Any:
        y = self.relu(self.bn1(self.conv1(x)))
        y = self.bn2(self.conv2(y))
        return self.relu(y + (x if self.downsample is None else self.downsample(x)))


class BottleneckBlock(nn.Layer):
    expansion = 4

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Layer | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Callable[[int], nn.Layer] | None = None,
    ) -> None:
        super().__init__()
        norm, width = norm_layer or nn.BatchNorm2D, planes * base_width // 64 * groups
        self.conv1 = nn.Conv2D(inplanes, width, 1, bias_attr=False)
        self.bn1 = norm(width)
        self.conv2 = nn.Conv2D(width, width, 3, stride, dilation, dilation, groups, bias_attr=False)
        self.bn2 = norm(width)
        self.conv3 = nn.Conv2D(width, planes * self.expansion, 1, bias_attr=False)
        self.bn3, self.relu = norm(planes * self.expansion), nn.ReLU()
        self.downsample, self.stride = downsample, stride

    def forward(self, x: Variable) -> Any:
        y = self.relu(self.bn1(self.conv1(x)))
        y = self.relu(self.bn2(self.conv2(y)))
        y = self.bn3(self.conv3(y))
        return self.relu(y + (x if self.downsample is None else self.downsample(x)))


class ResNet(nn.Layer):
    def __init__(
        self,
        block: type[BasicBlock | BottleneckBlock],
        depth: int = 50,
        width: int = 64,
        num_classes: int = 1000,
        with_pool: bool = True,
        groups: int = 1,
    ) -> None:
        super().__init__()
        if depth not in _STAGES:
            raise ValueError(f"ResNet: depth must be one of {list(_STAGES)}, not {depth!r}")
        self.groups, self.base_width, self.inplanes = groups, width, 64
        self.num_classes, self.with_pool = num_classes, with_pool
        self.conv1 = nn.Conv2D(3, 64, 7, 2, 3, bias_attr=False)
        self.bn1, self.relu, self.maxpool = nn.BatchNorm2D(64), nn.ReLU(), nn.MaxPool2D(3, 2, 1)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            self._make_layer(block, 64 << stage, count, 2 if stage else 1)
            for stage, count in enumerate(_STAGES[depth])
        )
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.fc = nn.Linear(self.inplanes, num_classes)

    def _make_layer(
        self, block: type[BasicBlock | BottleneckBlock], planes: int, blocks: int, stride: int = 1
    ) -> nn.Sequential:
        inputs, outputs, downsample = self.inplanes, planes * block.expansion, None
        if stride != 1 or inputs != outputs:
            conv = nn.Conv2D(inputs, outputs, 1, stride, bias_attr=False)
            downsample = nn.Sequential(conv, nn.BatchNorm2D(outputs))
        self.inplanes, widths = outputs, (self.groups, self.base_width)
        return nn.Sequential(
            block(inputs, planes, stride, downsample, *widths),
            *(block(outputs, planes, 1, None, *widths) for _ in range(1, blocks)),
        )

    def forward(self, x: Variable) -> Any:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        if self.with_pool:
            x = self.avgpool(x)
        if self.num_classes > 0:
            x = self.fc(x.flatten(1))
        return x


def resnet18(pretrained: bool = False, **kwargs: Any) -> ResNet:
    return with_weights(ResNet(BasicBlock, 18, **kwargs), "resnet18", pretrained)


def resnet34(pretrained: bool = False, **kwargs: Any) -> ResNet:
    return with_weights(ResNet(BasicBlock, 34, **kwargs), "resnet34", pretrained)


def resnet50(pretrained: bool = False, **kwargs: Any) -> ResNet:
    return with_weights(ResNet(BottleneckBlock, 50, **kwargs), "resnet50", pretrained)


def resnet101(pretrained: bool = False, **kwargs: Any) -> ResNet:
    return with_weights(ResNet(BottleneckBlock, 101, **kwargs), "resnet101", pretrained)


def resnet152(pretrained: bool = False, **kwargs: Any) -> ResNet:
    return with_weights(ResNet(BottleneckBlock, 152, **kwargs), "resnet152", pretrained)


def resnext50_32x4d(pretrained: bool = False, **kwargs: Any) -> ResNet:
    model = ResNet(BottleneckBlock, 50, width=4, groups=32, **kwargs)
    return with_weights(model, "resnext50_32x4d", pretrained)


def resnext50_64x4d(pretrained: bool = False, **kwargs: Any) -> ResNet:
    model = ResNet(BottleneckBlock, 50, width=4, groups=64, **kwargs)
    return with_weights(model, "resnext50_64x4d", pretrained)


def resnext101_32x4d(pretrained: bool = False, **kwargs: Any) -> ResNet:
    model = ResNet(BottleneckBlock, 101, width=4, groups=32, **kwargs)
    return with_weights(model, "resnext101_32x4d", pretrained)


def resnext101_64x4d(pretrained: bool = False, **kwargs: Any) -> ResNet:
    model = ResNet(BottleneckBlock, 101, width=4, groups=64, **kwargs)
    return with_weights(model, "resnext101_64x4d", pretrained)


def resnext152_32x4d(pretrained: bool = False, **kwargs: Any) -> ResNet:
    model = ResNet(BottleneckBlock, 152, width=4, groups=32, **kwargs)
    return with_weights(model, "resnext152_32x4d", pretrained)


def resnext152_64x4d(pretrained: bool = False, **kwargs: Any) -> ResNet:
    model = ResNet(BottleneckBlock, 152, width=4, groups=64, **kwargs)
    return with_weights(model, "resnext152_64x4d", pretrained)


def wide_resnet50_2(pretrained: bool = False, **kwargs: Any) -> ResNet:
    model = ResNet(BottleneckBlock, 50, width=128, **kwargs)
    return with_weights(model, "wide_resnet50_2", pretrained)


def wide_resnet101_2(pretrained: bool = False, **kwargs: Any) -> ResNet:
    model = ResNet(BottleneckBlock, 101, width=128, **kwargs)
    return with_weights(model, "wide_resnet101_2", pretrained)
