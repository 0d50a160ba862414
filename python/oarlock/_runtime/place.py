"""Where programs run."""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from oarlock import _core


class CPUPlace:
    def __repr__(self) -> str:
        return "Place(cpu)"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CPUPlace)

    def __hash__(self) -> int:
        return 0


def cpu_places(device_count: int | None = None) -> list[CPUPlace]:
    return [CPUPlace() for _ in range(device_count or 1)]


@dataclass(frozen=True, repr=False)
class CUDAPlace:
    """A GPU. Whether it exists is found out by the first run, since planning needs none."""

    device_id: int = 0

    def __post_init__(self) -> None:
        if not _core.has_cuda():
            raise ValueError(
                f"CUDAPlace({self.device_id}): this build of Oarlock has no CUDA back end; "
                "use CPUPlace()"
            )
        if not 0 <= operator.index(self.device_id) < 2**31:
            raise ValueError(f"CUDAPlace: a GPU cannot have the number {self.device_id}")

    def __repr__(self) -> str:
        return f"Place(gpu:{self.device_id})"

    def get_device_id(self) -> int:
        return self.device_id


def cuda_places(device_ids: Sequence[int] | None = None) -> list[CUDAPlace]:
    """By default those of FLAGS_selected_gpus, or else the first."""
    if device_ids is None:
        selected = os.environ.get("FLAGS_selected_gpus") or "0"  # noqa: SIM112
        device_ids = list(map(int, selected.split(",")))
    return [CUDAPlace(index) for index in device_ids]


Place: TypeAlias = CPUPlace | CUDAPlace

_default: Place = CPUPlace()


def to_place(place: Place | str | None) -> Place:
    """Converts a place or its name to a Place. None means the one that `set_device` chose."""
    if place is None:
        return _default
    if isinstance(place, Place):
        return place
    if place == "cpu":
        return CPUPlace()
    if isinstance(place, str) and (gpu := re.fullmatch(r"(?:gpu|cuda)(?::(\d+))?", place.lower())):
        return CUDAPlace(int(gpu[1] or 0))
    raise ValueError(f"a place is CPUPlace(), CUDAPlace(n), 'cpu' or 'gpu:n', not {place!r}")


def set_device(device: Place | str) -> Place:
    """Chooses the place of the executors that are given none."""
    global _default
    _default = to_place(device)
    return _default


def get_device() -> str:
    return f"gpu:{_default.device_id}" if isinstance(_default, CUDAPlace) else "cpu"
