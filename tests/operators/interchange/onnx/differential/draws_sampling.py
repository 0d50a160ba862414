"""Grids, regions and patches."""

import math

import numpy as np

from operators.interchange.onnx.differential.drawing import draws
from operators.interchange.onnx.differential.draws_reductions import SUMS


@draws("GridSample")
def grid_sample(d):
    prefix = "bi" if d.opset < 20 else ""
    d.maybe(mode=[f"{prefix}linear", "nearest", f"{prefix}cubic"], align_corners=[0, 1])
    d.maybe(padding_mode=["zeros", "border", "reflection"])
    axes = 2 if prefix or "cubic" in d.get("mode", "") else d.int(2, 3)
    batch, dtype = d.int(1, 2), d.dtype(1)
    d.input(d.finite([batch, d.pick(1, 2, 9), *d.ints(axes, 2, 5)], dtype))
    reach = d.pick(1, 1.5, 5)
    d.input(d.rng.uniform(-reach, reach, [batch, *d.ints(axes, 1, 3), axes]).astype(dtype))
    d.tolerance = SUMS


@draws("AffineGrid")
def affine_grid(d):
    batch, axes = d.int(1, 2), d.int(2, 3)
    d.input(d.finite([batch, axes, axes + 1], d.dtype()))
    d.input(np.array([batch, 3, *d.ints(axes, 2, 5)]), sized=True)
    d.maybe(align_corners=[0, 1])
    d.tolerance = SUMS


@draws("RoiAlign")
def roi_align(d):
    batch, count, dtype = d.int(1, 2), d.pick(0, 1, 4, 4), d.dtype()
    d.input(d.finite([batch, d.int(1, 3), *d.ints(2, 1, 8)], dtype))
    corners = d.rng.uniform(-3, 8, [count, 2])
    d.input(np.hstack([corners, corners + d.rng.uniform(0, 7, [count, 2])]).astype(dtype))
    images = d.input(d.rng.integers(0, batch + d.chance(0.1), count))
    d.maybe(mode=["avg", "max"], sampling_ratio=[0, 1, 2], spatial_scale=[0.5, 1.0])
    d.maybe(output_height=[1, 3], output_width=[2, 4])
    d.maybe(coordinate_transformation_mode=["half_pixel", "output_half_pixel"])
    d.tolerance = SUMS
    if (images >= batch).any():
        d.invalid()


def placed(d, axes):
    """Sets the attributes that place windows. Returns the sizes of a kernel, of an image and of
    the windows in it."""
    d.maybe(strides=[d.ints(axes, 1, 3)], dilations=[d.ints(axes, 1, 2)])
    d.maybe(pads=[d.ints(2 * axes, 0, 2)])
    kernel = np.array(d.ints(axes, 1, 3))
    span = (kernel - 1) * d.get("dilations", 1) + 1
    image = span + d.ints(axes, 0, 3)
    padding = np.reshape(d.get("pads", [0, 0]), [2, -1]).sum(0)
    return kernel, image, (image + padding - span) // d.get("strides", 1) + 1


@draws("Col2Im")
def col2im(d):
    kernel, image, windows = placed(d, d.int(2, 3))
    d.input(d.finite([d.int(1, 2), d.int(1, 2) * kernel.prod(), windows.prod()]))
    d.input(image, sized=True)
    d.input(kernel)
    d.tolerance = SUMS
    if len(kernel) == 3:
        d.departs("With three axes, it differs from the reference code.")


@draws("DeformConv")
def deform_conv(d):
    kernel, image, windows = placed(d, 2)
    d.maybe(group=[1, 2], offset_group=[1, 2], kernel_shape=[kernel.tolist()])
    batch, channels, filters, dtype = d.int(1, 2), d.pick(2, 4), d.pick(2, 6), d.dtype()
    taps = d.get("offset_group", 1) * kernel.prod()
    d.input(d.finite([batch, channels, *image], dtype))
    d.input(d.finite([filters, channels // d.get("group", 1), *kernel], dtype))
    d.input(d.finite([batch, 2 * taps, *windows], dtype))
    d.input(d.finite([filters], dtype) if d.chance() else None)
    d.input(d.finite([batch, taps, *windows], dtype) if d.chance() else None)
    d.tolerance = SUMS


@draws("MaxUnpool")
def max_unpool(d):
    axes = d.int(1, 3)
    kernel, shape = d.ints(axes, 3, 4), d.ints(2 + axes, 1, 3)
    d.set(kernel_shape=kernel)
    d.maybe(strides=[d.ints(axes, 1, 3)], pads=[d.ints(2 * axes, 0, 1)])
    padding = np.reshape(d.get("pads", [0, 0]), [2, -1]).sum(0)
    image = np.subtract(shape[2:], 1) * d.get("strides", 1) + kernel - padding
    count = math.prod([*shape[:2], *image])
    d.input(d.values(shape, d.dtype()))
    places = d.input(d.rng.permutation(count + d.chance(0.1))[: math.prod(shape)].reshape(shape))
    if places.max() == count:
        d.invalid()
    elif d.chance():
        d.input(np.array([*shape[:2], *image + d.int(0, 1)]))
