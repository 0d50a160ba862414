"""Image classifiers in PyTorch, in test mode. It needs the peers' interpreter."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

from measuring.serving.stream_requests import picture

_STAGE_WIDTHS = (64, 128, 256, 512)
_BOTTLENECK_EXPANSION = 4
_MOBILENET_WIDTHS = (32, 64, 128, 128, 256, 256, *[512] * 6, 1024, 1024)
# The width, the number of blocks, the first one's stride, and their expansion.
_MOBILENET_V2_STAGES = (
    *((16, 1, 1, 1), (24, 2, 2, 6), (32, 3, 2, 6), (64, 4, 2, 6)),
    *((96, 3, 1, 6), (160, 3, 2, 6), (320, 1, 1, 6)),
)


def _convolution(inputs: int, outputs: int, size: int, stride: int, groups: int = 1) -> Any:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)


class _Block(nn.Module):  # type: ignore[misc]
    """A residual block, with timm's names for its layers."""

    def __init__(self, inputs: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        self.outputs = width * _BOTTLENECK_EXPANSION if bottleneck else width
        sizes = (
            [(inputs, width, 1, 1), (width, width, 3, stride), (width, self.outputs, 1, 1)]
            if bottleneck
            else [(inputs, width, 3, stride), (width, width, 3, 1)]
        )
        self.layers = [(_convolution(*each), nn.BatchNorm2d(each[1])) for each in sizes]
        for number, (convolution, norm) in enumerate(self.layers, 1):
            self.add_module(f"conv{number}", convolution)
            self.add_module(f"bn{number}", norm)
        self.downsample = nn.Sequential()
        if inputs != self.outputs:
            shortcut = _convolution(inputs, self.outputs, 1, stride)
            self.downsample.extend([shortcut, nn.BatchNorm2d(self.outputs)])

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for number, (convolution, norm) in enumerate(self.layers):
            y = norm(convolution(y.relu() if number else y))
        return (y + self.downsample(x)).relu()


def _resnet(name: str, depths: Sequence[int], bottleneck: bool) -> Any:
    net, channels = nn.Sequential(), _STAGE_WIDTHS[0]
    net.conv1, net.bn1 = _convolution(3, channels, 7, 2), nn.BatchNorm2d(channels)
    net.relu, net.maxpool = nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    for stage, (width, depth) in enumerate(zip(_STAGE_WIDTHS, depths, strict=True), 1):
        blocks = nn.Sequential()
        for index in range(depth):
            blocks.append(_Block(channels, width, 2 if stage > 1 and not index else 1, bottleneck))
            channels = blocks[-1].outputs
        net.add_module(f"layer{stage}", blocks)
    net.avgpool, net.flatten = nn.AdaptiveAvgPool2d(1), nn.Flatten()
    net.fc = nn.Linear(channels, 1000)
    net.load_state_dict(load_file(hf_hub_download(name, "model.safetensors")))
    return net.eval()


def resnet18() -> Any:
    """With timm's ImageNet weights."""
    return _resnet("timm/resnet18.a1_in1k", [2, 2, 2, 2], bottleneck=False)


def resnet50() -> Any:
    """With timm's ImageNet weights."""
    return _resnet("timm/resnet50.a1_in1k", [3, 4, 6, 3], bottleneck=True)


class _InvertedResidual(nn.Module):  # type: ignore[misc]
    """A block of MobileNetV2, with timm's names for its layers."""

    def __init__(self, inputs: int, outputs: int, stride: int, expansion: int) -> None:
        super().__init__()
        wide = inputs * expansion
        self.adds = stride == 1 and inputs == outputs
        sizes = [(inputs, wide, 1, 1), (wide, wide, 3, stride, wide), (wide, outputs, 1, 1)]
        names = ["conv_pw", "conv_dw", "conv_pwl"]
        if expansion == 1:
            sizes, names = sizes[1:], ["conv_dw", "conv_pw"]
        self.layers = [(_convolution(*each), nn.BatchNorm2d(each[1])) for each in sizes]
        for number, (name, (convolution, norm)) in enumerate(zip(names, self.layers, strict=True)):
            self.add_module(name, convolution)
            self.add_module(f"bn{number + 1}", norm)

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for number, (convolution, norm) in enumerate(self.layers):
            y = norm(convolution(y.clamp(0, 6) if number else y))
        return x + y if self.adds else y


def mobilenet_v2() -> Any:
    """With timm's ImageNet weights."""
    net, channels = nn.Sequential(), 32
    net.conv_stem, net.bn1 = _convolution(3, channels, 3, 2), nn.BatchNorm2d(channels)
    net.act1, net.blocks = nn.ReLU6(), nn.Sequential()
    for width, depth, stride, expansion in _MOBILENET_V2_STAGES:
        first = _InvertedResidual(channels, width, stride, expansion)
        others = (_InvertedResidual(width, width, 1, expansion) for _ in range(depth - 1))
        net.blocks.append(nn.Sequential(first, *others))
        channels = width
    net.conv_head, net.bn2 = _convolution(channels, 1280, 1, 1), nn.BatchNorm2d(1280)
    net.act2, net.pool, net.flatten = nn.ReLU6(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    net.classifier = nn.Linear(1280, 1000)
    weights = hf_hub_download("timm/mobilenetv2_100.ra_in1k", "model.safetensors")
    net.load_state_dict(load_file(weights))
    return net.eval()


def mobilenet_v1() -> Any:
    """With seeded weights, and the batch statistics that they give on seeded pictures."""

    def layer(*sizes: int) -> list[Any]:
        # Without momentum, the statistics are those of the one batch below.
        norm = nn.BatchNorm2d(sizes[1], momentum=None)
        # With a shift, fewer units are off, so that depth does not amplify rounding.
        nn.init.uniform_(norm.bias, 0.5, 1.5)
        return [_convolution(*sizes), norm, nn.ReLU()]

    torch.manual_seed(0)
    net = nn.Sequential(*layer(3, _MOBILENET_WIDTHS[0], 3, 2))
    for index, (inputs, outputs) in enumerate(pairwise(_MOBILENET_WIDTHS)):
        stride = 2 if index and outputs > inputs else 1
        net.extend([*layer(inputs, inputs, 3, stride, inputs), *layer(inputs, outputs, 1, 1)])
    net.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(_MOBILENET_WIDTHS[-1], 1000)])
    rng = np.random.default_rng(0)
    with torch.no_grad():
        net(torch.from_numpy(np.concatenate([picture(rng, 160, 160) for _ in range(8)])))
    return net.eval()
