"""Reading the arguments that several layers share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from oarlock._build import as_list, integer
from oarlock._errors import fail

# One number for all axes, or one for each.
Extent: TypeAlias = int | Sequence[int]
Padding: TypeAlias = str | int | Sequence[int] | Sequence[Sequence[int]]

_CHANNEL_AXES = {"NC": 1, "NCL": 1, "NCHW": 1, "NCDHW": 1, "NLC": -1, "NHWC": -1, "NDHWC": -1}


def channel_axis(function: str, data_format: str) -> int:
    """1, or -1 if the channels come last."""
    if data_format not in _CHANNEL_AXES:
        fail(
            ValueError,
            f"{function}: the data format must be one of {list(_CHANNEL_AXES)}, "
            f"not {data_format!r}",
        )
    return _CHANNEL_AXES[data_format]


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
