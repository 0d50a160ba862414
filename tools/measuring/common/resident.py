"""A step's resident peak, by one method for every framework. It needs Linux and glibc.

The figure is meant to be what `peak_bytes` plans: all that a step needs but weights, optimizer
state and inputs. Gradients, scratch space and a library's work buffers are part of it.

1. The process starts with `ENVIRONMENT`, under which memory goes back to the system when it is
   freed. That slows a step, so times are taken in another process.
2. A first step makes the optimizer state, the compiled code and the threads.
3. What the framework holds for the next step is given back: Oarlock's arena, by `release`, and the
   free part of the heap. PyTorch's step ends by dropping its gradients, and JAX holds nothing.
4. The kernel's high-water mark, VmHWM, is reset, and one more step runs. The peak is how far the
   mark is then above the resident size before that step.

So it leaves out what a framework keeps for good, such as plans and cached kernels, and the holes
that glibc's default settings leave in the heap. It is the best case for a framework that allocates
each tensor by itself: with the defaults, checkpointed PyTorch took two to four times as much on
`gpt`, `attention` and `longseq`.
"""

import ctypes
import gc
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol, runtime_checkable

# Blocks from 16 KiB, the size of a state of `longseq`, get pages of their own. With 32 KiB, the
# holes between its states tripled checkpointed PyTorch's peak.
ENVIRONMENT = {
    "MALLOC_MMAP_THRESHOLD_": "16384",
    "MALLOC_TRIM_THRESHOLD_": "0",
    "MKL_DISABLE_FAST_MM": "1",  # Or MKL would keep the first step's work buffers.
}

# JAX's threads may free a step's buffers a moment after they deliver its loss.
_SETTLE_SECONDS = 0.1


@runtime_checkable
class KeepsMemory(Protocol):
    """A step that holds its working memory from one call to the next."""

    def release(self) -> None:
        """Gives that memory back, and stays compiled."""


def status_bytes(field: str) -> int:
    """A size of this process, as /proc/self/status names it."""
    line = re.search(rf"^{field}:\s*(\d+) kB", Path("/proc/self/status").read_text(), re.M)
    assert line is not None
    return 1024 * int(line[1])


class _MallocInfo(ctypes.Structure):
    _fields_ = (("fields", ctypes.c_size_t * 10),)


def allocated_bytes() -> int:
    """What glibc's malloc has given out and not got back."""
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = _MallocInfo
    _, _, _, _, mapped, _, _, in_heap, _, _ = mallinfo().fields
    return int(mapped + in_heap)


def peak_bytes(step: Callable[[], object]) -> int:
    """The step must have run before, and the process must have started with `ENVIRONMENT`."""
    if isinstance(step, KeepsMemory):
        step.release()
    time.sleep(_SETTLE_SECONDS)
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Sets VmHWM to VmRSS.
    before = status_bytes("VmRSS")
    step()
    return status_bytes("VmHWM") - before
