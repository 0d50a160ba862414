"""The layers of ResNet-18 and ResNet-50, on the images of any framework.

A unit, `unit(x, name, stride)`, is a convolution that is padded to keep the size, and a batch norm.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

Layer: TypeAlias = Callable[[Any], Any]
Unit: TypeAlias = Callable[[Any, str, int], Any]


class UnitShape(NamedTuple):
    name: str
    filters: int
    channels: int
    kernel: int
    output_size: int  # Its height and width, for images of 224 x 224.


_STEM = UnitShape("stem", 64, 3, 7, 112)
_BOTTLENECKS = (3, 4, 6, 3)  # In each stage of ResNet-50.


def resnet18_shapes() -> list[UnitShape]:
    units = [_STEM]
    for block in range(8):
        filters, size = 64 << block // 2, 56 >> block // 2
        channels = units[-1].filters
        units.append(UnitShape(f"{block}a", filters, channels, 3, size))
        if channels != filters:
            units.append(UnitShape(f"{block}s", filters, channels, 1, size))
        units.append(UnitShape(f"{block}b", filters, filters, 3, size))
    return units


def resnet18_features(x: Any, unit: Unit, relu: Layer, pool: Layer) -> Any:
    """The layers before the last pooling."""
    h = pool(relu(unit(x, "stem", 2)))
    for block in range(8):
        stride = 2 if block in (2, 4, 6) else 1
        shortcut = unit(h, f"{block}s", stride) if stride > 1 else h
        h = relu(unit(relu(unit(h, f"{block}a", stride)), f"{block}b", 1) + shortcut)
    return h


def resnet50_shapes() -> list[UnitShape]:
    units, channels, input_size = [_STEM], 64, 56
    for stage, blocks in enumerate(_BOTTLENECKS):
        width, size = 64 << stage, 56 >> stage
        units.append(UnitShape(f"{stage}0s", 4 * width, channels, 1, size))
        for block in range(blocks):
            units.append(UnitShape(f"{stage}{block}a", width, channels, 1, input_size))
            units.append(UnitShape(f"{stage}{block}b", width, width, 3, size))
            units.append(UnitShape(f"{stage}{block}c", 4 * width, width, 1, size))
            channels, input_size = 4 * width, size
    return units


def resnet50_features(
    x: Any, unit: Unit, relu: Layer, pool: Layer, wrap: Callable[[Layer], Layer] = lambda f: f
) -> Any:
    """The layers before the last pooling, strided on the 3 x 3 convolutions as in torchvision.

    The stem and each bottleneck block go through `wrap`, with which a peer checkpoints them.
    """

    def bottleneck(stage: int, block: int, h: Any) -> Any:
        name, stride = f"{stage}{block}", 2 if stage > 0 and block == 0 else 1
        shortcut = unit(h, f"{name}s", stride) if block == 0 else h
        h = relu(unit(relu(unit(h, f"{name}a", 1)), f"{name}b", stride))
        return relu(unit(h, f"{name}c", 1) + shortcut)

    h = wrap(lambda x: pool(relu(unit(x, "stem", 2))))(x)
    for stage, blocks in enumerate(_BOTTLENECKS):
        for block in range(blocks):
            h = wrap(functools.partial(bottleneck, stage, block))(h)
    return h
