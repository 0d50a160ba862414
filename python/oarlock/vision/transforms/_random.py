"""The transforms that draw random numbers.

They draw from the sample's own generator, so the result does not depend on a loader's workers.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from oarlock._graph.errors import number
from oarlock.io._workers import sample_rng
from oarlock.vision.transforms import functional as F
from oarlock.vision.transforms._fixed import BaseTransform, Keys
from oarlock.vision.transforms._images import Image, is_tensor, pair, pixels_of, size_of

__all__ = [
    "BrightnessTransform",
    "ColorJitter",
    "ContrastTransform",
    "HueTransform",
    "RandomAffine",
    "RandomCrop",
    "RandomErasing",
    "RandomHorizontalFlip",
    "RandomPerspective",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomVerticalFlip",
    "SaturationTransform",
]

_Range = tuple[float, float]
_Spread = float | Sequence[float]
_TINY = 1e-9  # The least scale or ratio.


def _range(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> _Range:
    if np.shape(value) != (2,) or not least <= value[0] <= value[1] <= most:
        raise ValueError(f"{name} must be (low, high) within [{least:g}, {most:g}], not {value!r}")
    return float(value[0]), float(value[1])


def _spread(
    name: str, value: Any, center: float = 0, least: float = -math.inf, most: float = math.inf
) -> _Range:
    """A range, or one number that says how far it reaches from the centre."""
    if np.ndim(value):
        return _range(name, value, least, most)
    reach = number("transform", name, value, 0, most)
    return max(center - reach, least), center + reach


def _boxes(img: Image, scale: _Range, ratio: _Range) -> Iterator[tuple[int, int]]:
    """Ten draws of the two sides of a box, by its share of the area and the ratio of its sides."""
    rng, area = sample_rng(), math.prod(size_of(img))
    low, high = map(math.log, ratio)
    for _ in range(10):
        part, aspect = rng.uniform(*scale) * area, math.exp(rng.uniform(low, high))
        yield round(math.sqrt(part * aspect)), round(math.sqrt(part / aspect))


def _place(img: Image, height: int, width: int) -> tuple[int, int, int, int]:
    """The top, left, height and width of a box of this size, anywhere in the image."""
    rng, (rows, columns) = sample_rng(), size_of(img)
    if height > rows or width > columns:
        raise ValueError(f"a crop of {height} x {width} does not fit in {rows} x {columns}")
    top, left = rng.integers(rows - height + 1), rng.integers(columns - width + 1)
    return int(top), int(left), height, width


class _Sometimes(BaseTransform):
    def __init__(self, prob: float = 0.5, keys: Keys = None) -> None:
        super().__init__(keys)
        self.prob = number(type(self).__name__, "prob", prob, 0, 1)

    def _change(self, img: Image) -> Image:
        raise NotImplementedError

    def _apply_image(self, img: Image) -> Image:
        return self._change(img) if sample_rng().random() < self.prob else img


class RandomHorizontalFlip(_Sometimes):
    def _change(self, img: Image) -> Image:
        return F.hflip(img)


class RandomVerticalFlip(_Sometimes):
    def _change(self, img: Image) -> Image:
        return F.vflip(img)


class RandomPerspective(_Sometimes):
    """Each corner moves inwards, by up to `distortion_scale` of the way to the middle."""

    def __init__(
        self,
        prob: float = 0.5,
        distortion_scale: float = 0.5,
        interpolation: str = "nearest",
        fill: Any = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(prob, keys)
        self.distortion_scale = number("transform", "distortion_scale", distortion_scale, 0, 1)
        self.interpolation, self.fill = interpolation, fill

    def _change(self, img: Image) -> Image:
        size, corners = np.array(size_of(img)[::-1]), np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
        moves = sample_rng().integers(
            (size // 2 * self.distortion_scale).astype(int) + 1, size=(4, 2)
        )
        starts = corners * (size - 1)
        ends = starts + moves * (1 - 2 * corners)
        return F.perspective(img, starts.tolist(), ends.tolist(), self.interpolation, self.fill)


class RandomErasing(_Sometimes):
    """`value` is a number, one for each channel, or "random" for Gaussian noise."""

    def __init__(
        self,
        prob: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: float | Sequence[float] | str = 0,
        inplace: bool = False,
        keys: Keys = None,
    ) -> None:
        super().__init__(prob, keys)
        if isinstance(value, str) and value != "random":
            raise ValueError(f"value must be numbers or 'random', not {value!r}")
        self.scale, self.ratio = _range("scale", scale, 0, 1), _range("ratio", ratio, _TINY)
        self.value, self.inplace = value, inplace

    def _change(self, img: Image) -> Image:
        rows, columns, *_, channels = pixels_of(img).shape
        for height, width in _boxes(img, self.scale, self.ratio):
            if height < rows and width < columns:
                if isinstance(self.value, str):
                    patch = sample_rng().normal(size=(height, width, channels))
                    patch *= 1 if is_tensor(img) else 255
                else:
                    patch = np.reshape(self.value, (1, 1, -1))
                patch = patch.transpose(2, 0, 1) if is_tensor(img) else patch
                return F.erase(img, *_place(img, height, width), patch, self.inplace)
        return img


class RandomCrop(BaseTransform):
    def __init__(
        self,
        size: int | Sequence[int],
        padding: int | Sequence[int] | None = None,
        pad_if_needed: bool = False,
        fill: Any = 0,
        padding_mode: str = "constant",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.size, self.padding, self.pad_if_needed = pair("size", size), padding, pad_if_needed
        self.fill, self.padding_mode = fill, padding_mode

    def _apply_image(self, img: Image) -> Image:
        if self.padding is not None:
            img = F.pad(img, self.padding, self.fill, self.padding_mode)
        if self.pad_if_needed:
            lacking = np.subtract(self.size, size_of(img)).clip(0)
            img = F.pad(img, lacking[::-1].tolist(), self.fill, self.padding_mode)
        return F.crop(img, *_place(img, *self.size))


class RandomResizedCrop(BaseTransform):
    """`scale` is the crop's share of the area, and `ratio` its width over its height."""

    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: str = "bilinear",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.size, self.interpolation = pair("size", size), interpolation
        self.scale, self.ratio = _range("scale", scale, 0), _range("ratio", ratio, _TINY)

    def _box(self, img: Image) -> tuple[int, int, int, int]:
        rows, columns = size_of(img)
        for width, height in _boxes(img, self.scale, self.ratio):
            if 0 < height <= rows and 0 < width <= columns:
                return _place(img, height, width)
        height = min(rows, max(1, round(columns / self.ratio[0])))
        width = min(columns, max(1, round(rows * self.ratio[1])))
        return (rows - height) // 2, (columns - width) // 2, height, width

    def _apply_image(self, img: Image) -> Image:
        return F.resize(F.crop(img, *self._box(img)), self.size, self.interpolation)


class RandomRotation(BaseTransform):
    def __init__(
        self,
        degrees: _Spread,
        interpolation: str = "nearest",
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Any = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.degrees, self.interpolation = _spread("degrees", degrees), interpolation
        self.expand, self.center, self.fill = expand, center, fill

    def _apply_image(self, img: Image) -> Image:
        angle = sample_rng().uniform(*self.degrees)
        return F.rotate(img, angle, self.interpolation, self.expand, self.center, self.fill)


class RandomAffine(BaseTransform):
    """`translate` has shares of the width and the height. Four shears are ranges for x and y."""

    def __init__(
        self,
        degrees: _Spread,
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: _Spread | None = None,
        interpolation: str = "nearest",
        fill: Any = 0,
        center: Sequence[float] | None = None,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.degrees = _spread("degrees", degrees)
        self.translate = (0, 0) if translate is None else translate
        _range("translate", sorted(self.translate), 0, 1)
        self.scale = _range("scale", (1, 1) if scale is None else scale, _TINY)
        shears = (
            (shear[:2], shear[2:])
            if isinstance(shear, Sequence) and len(shear) == 4
            else (shear, 0)
        )
        self.shear = [_spread("shear", 0 if each is None else each) for each in shears]
        self.interpolation, self.fill, self.center = interpolation, fill, center

    def _apply_image(self, img: Image) -> Image:
        uniform = sample_rng().uniform
        moves = [
            int(uniform(-most, most)) for most in np.multiply(self.translate, size_of(img)[::-1])
        ]
        angle, scale, *shear = (uniform(*each) for each in (self.degrees, self.scale, *self.shear))
        return F.affine(img, angle, moves, scale, shear, self.interpolation, self.fill, self.center)


class _Jitter(BaseTransform):
    _adjust: Callable[[Image, float], Image]
    _neutral, _least, _most = 1.0, 0.0, math.inf

    def __init__(self, value: _Spread, keys: Keys = None) -> None:
        super().__init__(keys)
        self.value = _spread("value", value, self._neutral, self._least, self._most)

    def _apply_image(self, img: Image) -> Image:
        if self.value == (self._neutral, self._neutral):
            return img
        return self._adjust(img, sample_rng().uniform(*self.value))


class BrightnessTransform(_Jitter):
    _adjust = staticmethod(F.adjust_brightness)


class ContrastTransform(_Jitter):
    _adjust = staticmethod(F.adjust_contrast)


class SaturationTransform(_Jitter):
    _adjust = staticmethod(F.adjust_saturation)


class HueTransform(_Jitter):
    _adjust = staticmethod(F.adjust_hue)
    _neutral, _least, _most = 0.0, -0.5, 0.5


class ColorJitter(BaseTransform):
    """The four changes, in a random order."""

    def __init__(
        self,
        brightness: _Spread | None = 0,
        contrast: _Spread | None = 0,
        saturation: _Spread | None = 0,
        hue: _Spread | None = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        kinds = (BrightnessTransform, ContrastTransform, SaturationTransform, HueTransform)
        given = zip(kinds, (brightness, contrast, saturation, hue), strict=True)
        self.transforms = [kind(value) for kind, value in given if value is not None]

    def _apply_image(self, img: Image) -> Image:
        for index in sample_rng().permutation(len(self.transforms)):
            img = self.transforms[index](img)
        return img
