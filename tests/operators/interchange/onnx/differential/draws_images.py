"""Convolution, pooling and suppression."""

import itertools
import math

import numpy as np

from operators.interchange.onnx.differential.drawing import draws
from operators.interchange.onnx.differential.draws_reductions import SUMS


class WindowAxis:
    """A window along one axis, by the specification's formulas."""

    def __init__(self, d, axis, size, kernel):
        self.size, self.kernel = size, kernel
        self.stride, self.dilation = (
            d.get(name, [1, 1, 1])[axis] for name in ("strides", "dilations")
        )
        self.span = (kernel - 1) * self.dilation + 1
        pads, self.mode = d.get("pads", [0] * 6), d.get("auto_pad", "NOTSET")
        self.before, self.after = pads[axis], pads[len(pads) // 2 + axis]
        self.is_same = self.mode.startswith("SAME")

    def share(self, total):
        """Padding is never negative."""
        self.before = (max(total, 0) + (self.mode != "SAME_UPPER")) // 2
        self.after = total - self.before

    def slide(self, ceil):
        if self.is_same:
            self.share(
                (math.ceil(self.size / self.stride) - 1) * self.stride + self.span - self.size
            )
        self.travel = self.size + self.before + self.after - self.span
        # ONNX's shape inference rounds a negative quotient toward zero, as ONNX Runtime does.
        ceil = bool(ceil) and self.mode == "NOTSET"
        self.count = (math.ceil if ceil else math.trunc)(self.travel / self.stride) + 1
        self.count -= ceil and (self.count - 1) * self.stride >= self.size + self.before

    def taps(self, position):
        start = position * self.stride - self.before
        return range(start, start + self.span, self.dilation)


def window(d):
    """Sets a window's attributes, and returns a WindowAxis for each axis of an image."""
    axes = d.int(1, 3)
    kernel = d.ints(axes, 1, d.pick(3, 3, 6) if axes < 3 else 3)
    d.maybe(strides=[d.ints(axes, 1, 4)], dilations=[[1] * axes, d.ints(axes, 1, 3)])
    d.maybe(auto_pad=["NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"], ceil_mode=[0, 1])
    if d.get("auto_pad", "NOTSET") == "NOTSET":
        beyond = 3 * ("Conv" in d.op)  # A pool's padding must be less than its kernel.
        d.maybe(pads=[[d.int(0, size - 1 + d.pick(0, beyond)) for size in kernel * 2]])
    if "Pool" in d.op or d.chance():
        d.set(kernel_shape=kernel)
    sizes = [d.int(1, d.pick(4, 12 if axes < 3 else 6)) for _ in kernel]
    return [WindowAxis(d, axis, sizes[axis], size) for axis, size in enumerate(kernel)]


def slide(d, dims):
    for dim in dims:
        dim.slide(d.get("ceil_mode"))
        if dim.is_same and (dim.dilation > 1 or dim.after < 0):
            d.departs(
                "With auto_pad it ignores dilations, and it crops where no padding is needed."
            )
        if dim.mode != "NOTSET" and d.get("ceil_mode"):
            d.departs("It applies ceil_mode after auto_pad, whose formulas leave no room for it.")


def pairs_of_pixels(dims, counts):
    """For each tap of each window, its position, its place in the kernel and where it lies."""
    for position in np.ndindex(*counts):
        taps = [enumerate(dim.taps(i)) for dim, i in zip(dims, position, strict=True)]
        for tap in itertools.product(*taps):
            yield position, *zip(*tap, strict=True)


def is_inside(place, sizes):
    return all(0 <= at < size for at, size in zip(place, sizes, strict=True))


@draws("Conv ConvTranspose")
def convolution(d):
    dims, dtype, transposed = window(d), d.dtype(), d.op == "ConvTranspose"
    d.maybe(group=[1, 2, 3])
    groups, channels, filters = d.get("group", 1), d.pick(1, 2, 5), d.pick(1, 2, 5)
    image = [dim.size for dim in dims]
    x = d.input(d.finite([d.size(), groups * channels, *image], dtype))
    outer = [groups * channels, filters] if transposed else [groups * filters, channels]
    w = d.input(d.finite(outer + [dim.kernel for dim in dims], dtype))
    bias = d.input(d.finite([groups * filters], dtype) if d.chance() else None)
    if transposed:
        sizes = transposed_sizes(d, dims)
    else:
        slide(d, dims)
        sizes = [dim.count if dim.travel >= 0 else 0 for dim in dims]
    if min(sizes) < 1:
        d.invalid()
    d.tolerance = SUMS

    # onnx.reference fails on many of these settings.
    def formula():
        y = np.zeros([len(x), groups, filters, *sizes], dtype)
        xs, ws = x.reshape(len(x), groups, channels, *image), w.reshape(groups, -1, *w.shape[1:])
        for position, tap, place in pairs_of_pixels(dims, image if transposed else sizes):
            if transposed and is_inside(place, sizes):
                y[(..., *place)] += np.einsum("ngc,gcf->ngf", xs[(..., *position)], ws[(..., *tap)])
            elif not transposed and is_inside(place, image):
                y[(..., *position)] += np.einsum("ngc,gfc->ngf", xs[(..., *place)], ws[(..., *tap)])
        y = y.reshape(len(x), groups * filters, *sizes)
        return [y if bias is None else y + bias.reshape(-1, *[1] * len(sizes))]

    d.specified(formula)


def transposed_sizes(d, dims):
    d.maybe(output_padding=[[d.int(0, dim.stride - 1) for dim in dims]])
    if d.chance(0.3):
        d.set(output_shape=[max(dim.size * dim.stride + d.int(-3, 3), 1) for dim in dims])
    sizes = []
    for axis, dim in enumerate(dims):
        whole = (dim.size - 1) * dim.stride + dim.span + d.get("output_padding", [0] * 3)[axis]
        if d.get("output_shape"):
            dim.share(whole - d.get("output_shape")[axis])
        elif dim.is_same:
            dim.share(whole - dim.size * dim.stride)
            if dim.after < 0:
                d.departs(
                    "With auto_pad, its output can be shorter than the input times the stride."
                )
        sizes.append(whole - dim.before - dim.after)
    return sizes


@draws("MaxPool AveragePool LpPool")
def pool(d):
    dims = window(d)
    slide(d, dims)
    image, counts = [dim.size for dim in dims], [dim.count for dim in dims]
    x = d.input(d.finite([d.size(), d.pick(1, 2, 17), *image], d.dtype()))
    d.maybe(count_include_pad=[0, 1], p=[1, 2, 3], storage_order=[0, 1])
    d.output_count = d.int(1, len(d.schema.outputs))
    if d.get("count_include_pad") and any(dim.travel < 0 for dim in dims):
        d.departs("It may count taps that lie past the padding.")
    if d.output_count == 2 and any(dim.dilation > dim.size for dim in dims):
        d.departs("Where a window misses the image, it gives the index of another element.")
    if min(counts) < 0:
        d.invalid()
    d.tolerance = SUMS

    # onnx.reference fails on many of these settings.
    def formula():
        p, lowest = d.get("p", 2), 0 if x.dtype == "uint8" else np.finfo(x.dtype).min
        y = np.full([*x.shape[:2], *counts], lowest if d.op == "MaxPool" else 0, x.dtype)
        places, taps = np.full(y.shape, -1), np.zeros(counts, x.dtype)
        planes = np.arange(math.prod(x.shape[:2])).reshape(x.shape[:2]) * math.prod(image)
        padded = [dim.size + dim.after for dim in dims]
        for position, _, place in pairs_of_pixels(dims, counts):
            at, inside = (..., *position), is_inside(place, image)
            taps[position] += all(np.less(place, padded)) if d.get("count_include_pad") else inside
            if inside and d.op == "MaxPool":
                better = (x[(..., *place)] > y[at]) | (places[at] < 0)
                index = np.ravel_multi_index(place, image, order="CF"[d.get("storage_order", 0)])
                y[at] = np.where(better, x[(..., *place)], y[at])
                places[at] = np.where(better, planes + index, places[at])
            elif inside:
                y[at] += abs(x[(..., *place)]) ** p if d.op == "LpPool" else x[(..., *place)]
        if d.op == "MaxPool":
            return [y, places][: d.output_count]
        return [y ** (1 / p) if d.op == "LpPool" else y / np.maximum(taps, 1)]

    d.specified(formula)


@draws("GlobalAveragePool GlobalMaxPool GlobalLpPool")
def global_pool(d):
    x = d.input(d.finite([d.size(), *d.shape(2, 4, empty=False)], d.dtype()))
    d.maybe(p=[1, 2, 3])
    d.tolerance = SUMS
    if d.op == "GlobalMaxPool":  # onnx.reference takes only rank 4.
        d.specified(lambda: [x.max(tuple(range(2, x.ndim)), keepdims=True)])


@draws("NonMaxSuppression")
def suppression(d):
    batch, classes, count = d.int(1, 2), d.int(1, 3), d.pick(0, 1, 5, 12, 12)
    d.maybe(center_point_box=[0, 1])
    # On a coarse grid, boxes coincide, touch, have no area and overlap by just the limit.
    d.input(d.rng.integers(0, d.pick(3, 6), [batch, count, 4]).astype("float32"))
    d.input(d.finite([batch, classes, count]))
    shape = d.pick([], [1])
    d.input(np.full(shape, d.pick(0, 1, 3, 100, 2**63 - 1)) if d.chance(0.95) else None)
    d.input(np.full(shape, d.pick(0, 0.25, 0.5, 1), "float32") if d.chance(0.8) else None)
    d.input(np.full(shape, d.pick(0, -1, 0.5), "float32") if d.chance(0.6) else None)
