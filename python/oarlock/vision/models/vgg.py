"""VGG: Simonyan and Zisserman, 2014."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock import nn
from oarlock._graph.variable import Variable
from oarlock.vision.models._pretrained import with_weights

__all__ = ["VGG", "vgg11", "vgg13", "vgg16", "vgg19"]

# By depth, the number of convolutions in each stage.
_STAGES = {11: (1, 1, 2, 2, 2), 13: (2, 2, 2, 2, 2), 16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}


class VGG(nn.Layer):
    def __init__(self, features: nn.Layer, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.features, self.num_classes, self.with_pool = features, num_classes, with_pool
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D(7)
        if num_classes > 0:
            self.classifier = nn.Sequential(
                *(nn.Linear(512 * 7 * 7, 4096), nn.ReLU(), nn.Dropout()),
                *(nn.Linear(4096, 4096), nn.ReLU(), nn.Dropout()),
                nn.Linear(4096, num_classes),
            )

    def forward(self, x: Variable) -> Any:
        x = self.features(x)
        if self.with_pool:
            x = self.avgpool(x)
        if self.num_classes > 0:
            x = self.classifier(x.flatten(1))
        return x


def make_layers(cfg: Sequence[int | str], batch_norm: bool = False) -> nn.Sequential:
    """A number is a convolution with that many channels, and "M" is a max pooling."""
    layers, channels = nn.Sequential(), 3
    for item in cfg:
        if item == "M":
            layers.append(nn.MaxPool2D(2, 2))
            continue
        layers.append(nn.Conv2D(channels, int(item), 3, padding=1))
        channels = int(item)
        if batch_norm:
            layers.append(nn.BatchNorm2D(channels))
        layers.append(nn.ReLU())
    return layers


def _vgg(depth: int, pretrained: bool, batch_norm: bool, options: dict[str, Any]) -> VGG:
    cfg: list[int | str] = []
    for channels, count in zip((64, 128, 256, 512, 512), _STAGES[depth], strict=True):
        cfg += [*[channels] * count, "M"]
    name = f"vgg{depth}_bn" if batch_norm else f"vgg{depth}"
    return with_weights(VGG(make_layers(cfg, batch_norm), **options), name, pretrained)


def vgg11(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
    return _vgg(11, pretrained, batch_norm, kwargs)


def vgg13(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
    return _vgg(13, pretrained, batch_norm, kwargs)


def vgg16(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
    return _vgg(16, pretrained, batch_norm, kwargs)


def vgg19(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
    return _vgg(19, pretrained, batch_norm, kwargs)
