"""What the MobileNets share."""

from __future__ import annotations

from collections.abc import Callable

from oarlock import nn


def conv_norm(
    inputs: int,
    outputs: int,
    kernel: int,
    stride: int = 1,
    groups: int = 1,
    *,
    activation: Callable[[], nn.Layer] | None,
    norm: Callable[[int], nn.Layer] = nn.BatchNorm2D,
) -> nn.Sequential:
    conv = nn.Conv2D(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias_attr=False)
    return nn.Sequential(conv, norm(outputs), *([activation()] if activation else []))


def round_channels(channels: float) -> int:
    """To the nearest multiple of 8, but never more than a tenth down."""
    nearest = max(8, int(channels + 4) // 8 * 8)
    return nearest + 8 if nearest < 0.9 * channels else nearest
