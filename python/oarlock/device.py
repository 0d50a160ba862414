"""The choice of a device. The CPU is the only one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

from oarlock._executor import CPUPlace
from oarlock._missing import explain_missing

__all__ = ["CUDAPlace", "get_device", "is_compiled_with_cuda", "set_device"]


def _no_cuda(asked: str) -> NoReturn:
    raise ValueError(f"{asked}: this build of Oarlock has no CUDA back end; use CPUPlace()")


class CUDAPlace:
    def __init__(self, device_id: int = 0) -> None:
        _no_cuda(f"CUDAPlace({device_id})")


def cuda_places(device_ids: Sequence[int] | None = None) -> list[CUDAPlace]:
    _no_cuda("cuda_places")


def is_compiled_with_cuda() -> bool:
    return False


def get_device() -> str:
    return "cpu"


def set_device(device: str | CPUPlace) -> CPUPlace:
    if isinstance(device, str) and device.lower().startswith(("gpu", "cuda")):
        _no_cuda(f"set_device({device!r})")
    if device not in ("cpu", CPUPlace()):
        raise ValueError(f"set_device: the only device is 'cpu', not {device!r}")
    return CPUPlace()


explain_missing(__name__)
