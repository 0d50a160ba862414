"""Fractional max pooling: Graham, 2015."""

from __future__ import annotations

from typing import Any

from oarlock._graph.build import as_list, call, constant, convert, program_of, variable
from oarlock._graph.errors import count, fail, number
from oarlock._graph.program import program_guard
from oarlock._graph.variable import Variable
from oarlock._ops.random import uniform
from oarlock.nn._arguments import Extent, per_axis

__all__ = ["fractional_max_pool2d", "fractional_max_pool3d"]


def _windows(size: int, outputs: int, kernel: int, u: Variable) -> Variable:
    """The positions in each window along one axis. A short window repeats its last position.

    `u` shifts where the starts are rounded. Without a kernel, a window ends where the next starts.
    """
    stride = (size - kernel) / max(outputs - (kernel > 0), 1)
    if not kernel:  # This range of shifts keeps the first and the last window within their sizes.
        whole = size // outputs
        u = u * min((whole + 2) / stride - 1, (size + 1 - whole) / stride - (outputs - 1))
    numbers = constant([[i] for i in range(outputs + 1)], "float32", [u])
    edges = convert((numbers + u) * stride, "int64") - convert(u * stride, "int64")
    places = edges[:-1] + constant(list(range(kernel or size // outputs + 2)), "int64", [u])
    return (places if kernel else places.minimum(edges[1:] - 1)).clip(0, size - 1)


def _pool(
    rank: int,
    x: Variable,
    output_size: Any,
    kernel_size: Extent | None,
    random_u: float | None,
    return_mask: bool,
) -> Any:
    function = f"fractional_max_pool{rank}d"
    sizes = variable(function, x).shape[2:]
    if len(sizes) != rank or -1 in sizes:
        fail(ValueError, f"{function}: it takes a batch, channels and {rank} known sizes, not {x}")
    wanted = as_list(output_size) * (rank if isinstance(output_size, int) else 1)
    if len(wanted) != rank:
        fail(ValueError, f"{function}: output_size needs {rank} sizes, not {output_size}")
    kernels = (
        [0] * rank if kernel_size is None else per_axis(function, "kernel_size", kernel_size, rank)
    )
    if random_u is None:
        with program_guard(program_of([x])):
            u = uniform([], "float32", 0, 1)
    elif 0 < number(function, "random_u", random_u) < 1:
        u = constant(random_u, "float32", [x])
    else:
        fail(ValueError, f"{function}: random_u must be between 0 and 1, not {random_u}")

    places = constant(0, "int64", [x])  # In a flat image: the outputs' axes, then the windows'.
    for axis, (size, given, kernel) in enumerate(zip(sizes, wanted, kernels, strict=True)):
        outputs = size if given is None else count(function, "output_size", given)
        if outputs + max(kernel, 1) - 1 > size:
            fail(ValueError, f"{function}: {outputs} windows do not fit in a size of {size}")
        shape = [1] * (2 * rank)
        shape[axis], shape[rank + axis] = outputs, -1
        places = places * size + _windows(size, outputs, kernel, u).reshape(shape)
    places = places.flatten(rank)
    windows = call("index", x.flatten(2), places, axis=2)
    best = windows.argmax(-1, keepdim=True)
    pooled = windows.take_along_axis(best, -1, broadcast=False).squeeze(-1)
    if not return_mask:
        return pooled
    mask = places.expand_as(windows).take_along_axis(best, -1, broadcast=False).squeeze(-1)
    return pooled, convert(mask, "int32")


def fractional_max_pool2d(
    x: Variable,
    output_size: Any,
    kernel_size: Extent | None = None,
    random_u: float | None = None,
    return_mask: bool = False,
    name: str | None = None,
) -> Any:
    """Pools over unevenly spaced windows. Without `random_u`, each run draws their spacing."""
    return _pool(2, x, output_size, kernel_size, random_u, return_mask)


def fractional_max_pool3d(
    x: Variable,
    output_size: Any,
    kernel_size: Extent | None = None,
    random_u: float | None = None,
    return_mask: bool = False,
    name: str | None = None,
) -> Any:
    return _pool(3, x, output_size, kernel_size, random_u, return_mask)
