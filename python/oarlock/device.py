"""The choice of a device."""

from oarlock import _core
from oarlock._missing import explain_missing
from oarlock._runtime.place import CUDAPlace, get_device, set_device

__all__ = ["CUDAPlace", "get_device", "is_compiled_with_cuda", "set_device"]


def is_compiled_with_cuda() -> bool:
    """Whether a GPU can be used here, since scripts choose their place by it.

    It starts NVIDIA's driver if there is one, after which a forked child cannot use the GPU.
    """
    return _core.can_use_cuda()


explain_missing(__name__)
