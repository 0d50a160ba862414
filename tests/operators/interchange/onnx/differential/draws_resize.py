"""Resize and Upsample."""

import math
from fractions import Fraction

import numpy as np

from operators.interchange.onnx.differential.drawing import draws
from operators.interchange.onnx.differential.draws_reductions import SUMS

HALF = Fraction(1, 2)
ROUNDINGS = {
    "round_prefer_floor": lambda x: math.ceil(x - HALF),
    "round_prefer_ceil": lambda x: math.floor(x + HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}


class Axis:
    """The specification along one axis, in exact fractions. onnx.reference rounds its positions,
    and lacks the older opsets."""

    def __init__(self, d, size, length, scale, start, end):
        self.d, self.size, self.length, self.scale = d, size, length, scale
        way = d.get("coordinate_transformation_mode", "half_pixel")
        self.way, self.start, self.end = way if d.opset >= 11 else "asymmetric", start, end
        self.sources = [self.source(i) for i in range(length)]

    def source(self, i):
        share = Fraction(i, self.length - 1) if self.length > 1 else None
        centre = (i + HALF) / self.scale - HALF
        return {
            "half_pixel": centre,
            "half_pixel_symmetric": centre + (self.size - self.length / self.scale) / 2,
            "pytorch_half_pixel": 0 if share is None else centre,
            "tf_half_pixel_for_nn": centre + HALF,
            "align_corners": (share or 0) * (self.size - 1),
            "asymmetric": i / self.scale,
            "tf_crop_and_resize": (self.size - 1)
            * (self.start + (self.end - self.start) * (HALF if share is None else share)),
        }[self.way]

    def is_on_a_border(self):
        """Whether a position is within float32's rounding of where the choice of a pixel flips."""
        return any(abs(2 * x - round(2 * x)) < 2e-5 for x in self.sources)

    def weight(self, distance):
        a = self.d.get("cubic_coeff_a", -0.75)
        if self.d.get("mode") == "linear":
            return max(1 - distance, 0)
        if distance <= 1:
            return (a + 2) * distance**3 - (a + 3) * distance**2 + 1
        return a * (distance**3 - 5 * distance**2 + 8 * distance - 4) if distance < 2 else 0

    def taps(self, x):
        d = self.d
        if d.get("mode", "nearest") == "nearest":
            old = "ceil" if self.scale < 1 else "floor"  # As in ONNX Runtime: ONNX does not say.
            name = d.get("nearest_mode", "round_prefer_floor") if d.opset >= 11 else old
            return {ROUNDINGS[name](x): 1}
        shrink = float(min(self.scale, 1)) if d.get("antialias") else 1
        reach = math.ceil(2 / shrink) + 1
        places = range(math.floor(x) - reach, math.floor(x) + reach + 1)
        kept = [at for at in places if 0 <= at < self.size or not d.get("exclude_outside")]
        return {at: self.weight(abs(at - float(x)) * shrink) for at in kept}

    def resize(self, x, axis):
        rows, x = [], np.moveaxis(x, axis, 0)
        for source in self.sources:
            if self.way == "tf_crop_and_resize" and not 0 <= source <= self.size - 1:
                rows.append(np.full(x.shape[1:], self.d.get("extrapolation_value", 0)))
                continue
            taps = self.taps(source)
            terms = [x[min(max(at, 0), self.size - 1)] * weight for at, weight in taps.items()]
            rows.append(sum(terms) / sum(taps.values()))
        return np.moveaxis(np.reshape(rows, [self.length, *x.shape[1:]]), 0, axis)


def choose_modes(d):
    d.maybe(mode=["nearest", "nearest", "linear"] + ["cubic"] * (d.opset >= 11))
    ways = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"]
    ways += ["half_pixel_symmetric"] * (d.opset >= 19) + ["tf_half_pixel_for_nn"] * (d.opset < 13)
    d.maybe(coordinate_transformation_mode=ways, extrapolation_value=[7.0])
    d.maybe(nearest_mode=list(ROUNDINGS))
    if d.get("mode") == "cubic":
        d.maybe(cubic_coeff_a=[-0.5], exclude_outside=[0, 1])
    if d.get("mode", "nearest") != "nearest":
        d.maybe(antialias=[0, 0, 1])


def leave_out(d):
    d.input(np.zeros(0, "float32") if d.opset < 13 or d.chance(0.2) else None, sized=True)


def choose_region(d, changes):
    """The start and the end of each axis."""
    if d.get("coordinate_transformation_mode") != "tf_crop_and_resize":
        if d.opset >= 11:
            leave_out(d)
        return [(0, 1)] * len(changes)
    starts = [d.pick(0, 0.25, 0.375, -0.5, 0.875) if change else 0 for change in changes]
    ends = [d.pick(1, 0.75, 0.625, 1.25, 0.125) if change else 1 for change in changes]
    d.input(np.float32(starts + ends))
    return [(Fraction(start), Fraction(end)) for start, end in zip(starts, ends, strict=True)]


def choose_sizes(d, old, changes):
    """The length and the scale of each axis."""
    leave_out(d)
    new = [d.int(1, 14) if change else size for size, change in zip(old, changes, strict=True)]
    d.input(new)
    scales = list(map(Fraction, new, old))
    if d.chance(0.3):
        d.maybe(keep_aspect_ratio_policy=["stretch", "not_larger", "not_smaller"])
    choose = {"not_larger": min, "not_smaller": max}.get(d.get("keep_aspect_ratio_policy"))
    if choose and min(d.get("axes", [0])) < 0:
        d.departs("With a policy for the aspect ratio, it skips axes that count from the end.")
    if choose:
        return [(math.floor(size * choose(scales) + HALF), choose(scales)) for size in old]
    return list(zip(new, scales, strict=True))


def choose_scales(d, old, changes):
    factors = [1, 2, 3, 1.5, Fraction(11, 10), Fraction(13, 5), Fraction(7, 3)]
    factors += [HALF, Fraction(7, 10), Fraction(3, 5), Fraction(1, 3)] * (d.op == "Resize")
    scales = np.float32([d.pick(*factors) if change else 1 for change in changes])
    d.set(scales=scales.tolist()) if d.has("scales") else d.input(scales)
    lengths = (np.float32(old) * scales).astype(int).tolist()
    return list(zip(lengths, map(Fraction, scales.tolist()), strict=True))


@draws("Resize Upsample")
def resize(d):
    choose_modes(d)
    nearest = d.get("mode", "nearest") == "nearest"
    shape = [d.int(1, 2), d.int(1, 3), d.int(1, 9), d.int(1, 24)][d.pick(0, 0, 0, 1, 2, 3) :]
    dtype = d.dtype() if nearest else d.pick("float32", "float32", "float64", "uint8")
    x = d.input(d.values(shape, dtype, "plain"))
    d.maybe(axes=[list(range(x.ndim))[-2:], d.axes(x.ndim, 1)])
    named = [axis % x.ndim for axis in d.get("axes", range(x.ndim))]
    old = [shape[axis] for axis in named]
    changes = [axis >= x.ndim - 2 or d.chance(0.1) for axis in named]
    regions = choose_region(d, changes)
    by_sizes = d.opset >= 11 and d.chance()
    targets = (choose_sizes if by_sizes else choose_scales)(d, old, changes)
    axes = {
        axis: Axis(d, size, *target, *region)
        for axis, size, target, region in zip(named, old, targets, regions, strict=True)
        if target[1] != 1 or region != (0, 1)
    }

    def formula():
        y = x.astype("float64")
        for axis, each in axes.items():
            y = each.resize(y, axis)
        return [(y.round().clip(0, 255) if dtype == "uint8" else y).astype(dtype)]

    d.specified(formula)
    d.tolerance = (0, 1) if dtype == "uint8" and not nearest else SUMS
    if any(each.length == each.size for each in axes.values()):
        d.departs("It may copy an axis that keeps its size, whatever the scale or the region.")
    if nearest and any(each.is_on_a_border() for each in axes.values()):
        if by_sizes or d.get("coordinate_transformation_mode") == "half_pixel_symmetric":
            d.departs("It rounds the ratio of two sizes to float32, and so misses some ties.")
        if not by_sizes and any(each.scale.denominator > 2 for each in axes.values()):
            d.undecided()  # A scale such as 0.6 is no float32, and ONNX does not say how to round.
