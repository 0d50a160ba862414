"""Reading the arguments that layers and their functions share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from oarlock._graph.build import as_list, integer
from oarlock._graph.errors import fail

# One number for all axes, or one for each.
Extent: TypeAlias = int | Sequence[int]
Padding: TypeAlias = str | int | Sequence[int] | Sequence[Sequence[int]]


_FIRST = ("NC", "NCL", "NCW", "NCHW", "NCDHW")
_LAST = ("NLC", "NWC", "NHWC", "NDHWC")


def is_channels_last(function: str, data_format: str | None) -> bool:
    if data_format is not None and str(data_format).upper() not in _FIRST + _LAST:
        known = ", ".join(_FIRST + _LAST)
        fail(ValueError, f"{function}: there is no data_format {data_format!r}, only {known}")
    return str(data_format).upper() in _LAST


def channel_axis(function: str, data_format: str) -> int:
    return -1 if is_channels_last(function, data_format) else 1


def per_axis(function: str, argument: str, extent: Extent, axes: int) -> list[int]:
    items = [integer(function, item) for item in as_list(extent)]
    if len(items) not in (1, axes):
        fail(ValueError, f"{function}: {argument} must be 1 or {axes} integers, not {extent!r}")
    return items * (axes // len(items))


def check_positive(function: str, **counts: int) -> None:
    for argument, count in counts.items():
        if integer(function, count) <= 0:
            fail(ValueError, f"{function}: {argument} must be above 0, not {count}")


def check_divisible(function: str, parts: int, **counts: int) -> None:
    for argument, count in counts.items():
        if count % parts != 0:
            fail(ValueError, f"{function}: {argument}, {count}, does not divide into {parts} parts")
