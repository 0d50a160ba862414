"""The choice of a device."""

from pathlib import Path

from oarlock import _core
from oarlock._missing import explain_missing
from oarlock._runtime.place import CUDAPlace, get_device, set_device

__all__ = [
    "CUDAPlace",
    "get_all_device_type",
    "get_cudnn_version",
    "get_device",
    "is_compiled_with_cinn",
    "is_compiled_with_cuda",
    "is_compiled_with_custom_device",
    "is_compiled_with_distribute",
    "is_compiled_with_ipu",
    "is_compiled_with_rocm",
    "is_compiled_with_xpu",
    "set_device",
    "synchronize",
]

_CUDNN = "libcudnn.so.9"


def is_compiled_with_cuda() -> bool:
    """Whether a GPU can be used here, since scripts choose their place by it.

    It starts NVIDIA's driver if there is one, after which a forked child cannot use the GPU.
    """
    return _core.can_use_cuda()


def get_all_device_type() -> list[str]:
    return ["cpu", "gpu"] if is_compiled_with_cuda() else ["cpu"]


def get_cudnn_version() -> int | None:
    """The version of the cuDNN that this process has loaded or can load. None without a GPU."""
    import ctypes  # Only this needs it, and the package should import quickly.

    if not is_compiled_with_cuda():
        return None
    try:
        return int(ctypes.CDLL(_CUDNN).cudnnGetVersion())
    except OSError:
        return None


def is_compiled_with_distribute() -> bool:
    """Whether the back end for MPI was built."""
    return any(Path(_core.__file__).parent.glob("**/liboarlock_mpi.so"))


def _has_no_such_back_end() -> bool:
    """Oarlock runs on CPUs and on NVIDIA's GPUs, with its own compiler."""
    return False


is_compiled_with_cinn = is_compiled_with_ipu = _has_no_such_back_end
is_compiled_with_rocm = is_compiled_with_xpu = _has_no_such_back_end


def is_compiled_with_custom_device(device_type: str) -> bool:
    return _has_no_such_back_end()


def synchronize(device: object = None) -> None:
    """Has nothing to wait for, since a run has finished when it returns."""


explain_missing(__name__)
