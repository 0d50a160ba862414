"""Which model a predictor runs, and how."""

from __future__ import annotations

import enum
import importlib.util
import operator
import os
import pathlib
from numbers import Integral

from oarlock import _core
from oarlock._formats.files import Path
from oarlock._missing import explains_missing
from oarlock._runtime.place import CUDAPlace

_Buffer = bytes | bytearray | memoryview


class PlaceType(enum.Enum):
    UNK = -1
    CPU = 0
    GPU = 1
    XPU = 2


class PrecisionType(enum.Enum):
    Float32 = 0
    Int8 = 1
    Half = 2
    Bfloat16 = 3


def _wheel_library() -> str:
    """Finds ONNX Runtime's library in its wheel, if that is installed, without importing it."""
    spec = importlib.util.find_spec("onnxruntime")
    folders = spec.submodule_search_locations if spec is not None else None
    for folder in folders or ():
        if found := sorted(pathlib.Path(folder).glob("capi/libonnxruntime.so*")):
            return str(found[-1])
    return ""


def _own_bytes(name: str, buffer: _Buffer, size: int | None) -> bytes:
    """The first `size` bytes of the argument `name`_buffer, in an object that cannot change."""
    try:
        view = memoryview(buffer)
    except TypeError:
        given = type(buffer).__name__
        raise TypeError(f"set_model_buffer: {name}_buffer must be bytes, not {given}") from None
    size = view.nbytes if size is None else operator.index(size)
    if not 0 <= size <= view.nbytes:
        raise ValueError(
            f"set_model_buffer: {name}_size is {size}, but the buffer has {view.nbytes} bytes"
        )
    # A slice of all of a bytes object is that object, so the usual call copies nothing.
    return (buffer if type(buffer) is bytes else view.tobytes())[:size]


@explains_missing
class Config:
    """Takes a folder, a prefix or a file; or Paddle's program and weights files.

    Nothing is read until a predictor is made, and any number may be made from one config.
    """

    def __init__(self, model_file: Path = "", params_file: Path = "") -> None:
        self._buffers: tuple[bytes, bytes] | None = None
        self.set_model(model_file, params_file)
        self._threads = 1
        self._ir_optim = True
        self._onnxruntime = False
        self._onnxruntime_library = ""
        self._ort_optimization = False
        self._gpu: int | None = None

    def set_model(self, model_file: Path, params_file: Path = "") -> None:
        self.set_prog_file(model_file)
        self.set_params_file(params_file)

    def set_prog_file(self, path: Path) -> None:
        self._model = os.fspath(path)
        self._buffers = None

    def set_params_file(self, path: Path) -> None:
        self._params = os.fspath(path)
        self._buffers = None

    def set_model_buffer(
        self,
        prog_buffer: _Buffer,
        prog_size: int | None = None,
        params_buffer: _Buffer = b"",
        params_size: int | None = None,
    ) -> None:
        """Takes the contents of an ONNX model, of an .oarmodel, or of Paddle's two files.

        A size that is left out is that of the whole buffer. The caller may change or free the
        buffers afterwards. A config has either paths or buffers: setting one kind drops the other.
        """
        self._buffers = (
            _own_bytes("prog", prog_buffer, prog_size),
            _own_bytes("params", params_buffer, params_size),
        )
        self._model = self._params = ""

    def model_from_memory(self) -> bool:
        return self._buffers is not None

    def model_dir(self) -> str:
        return self._model if os.path.isdir(self._model) else ""

    def prog_file(self) -> str:
        return "" if os.path.isdir(self._model) else self._model

    def params_file(self) -> str:
        return self._params

    def set_cpu_math_library_num_threads(self, cpu_math_library_num_threads: int) -> None:
        """The threads of each predictor and of each clone: 1 by default, and 0 for every CPU."""
        threads: object = cpu_math_library_num_threads
        if not isinstance(threads, Integral):
            raise TypeError(f"the number of threads must be an integer, not {threads!r}")
        if not 0 <= int(threads) <= 1024:
            raise ValueError(f"the number of threads must be from 0 to 1024, not {threads}")
        self._threads = int(threads)

    def cpu_math_library_num_threads(self) -> int:
        return self._threads

    def switch_ir_optim(self, x: bool = True) -> None:
        """Off, the native back end folds and fuses nothing."""
        self._ir_optim = bool(x)

    def ir_optim(self) -> bool:
        return self._ir_optim

    def enable_onnxruntime(self, library_path: Path | None = None) -> None:
        """Runs the model in ONNX Runtime: this shared library, or the `onnxruntime` wheel's."""
        self._onnxruntime_library = "" if library_path is None else os.fspath(library_path)
        self._onnxruntime = True

    def disable_onnxruntime(self) -> None:
        self._onnxruntime = False

    def onnxruntime_enabled(self) -> bool:
        return self._onnxruntime

    def enable_ort_optimization(self) -> None:
        """Turns on all of ONNX Runtime's graph optimisations."""
        self._ort_optimization = True

    def enable_use_gpu(
        self,
        memory_pool_init_size_mb: int,
        device_id: int = 0,
        precision_mode: PrecisionType = PrecisionType.Float32,
    ) -> None:
        """Each plan takes the memory that it needs, so the size of the pool has no effect."""
        if precision_mode != PrecisionType.Float32:
            raise NotImplementedError(
                f"enable_use_gpu: only Float32 is supported, not {precision_mode}"
            )
        self._gpu = CUDAPlace(device_id).device_id

    def disable_gpu(self) -> None:
        self._gpu = None

    def use_gpu(self) -> bool:
        return self._gpu is not None

    def gpu_device_id(self) -> int:
        return self._gpu or 0

    # Hints that cannot change a result.

    def enable_mkldnn(self) -> None:
        """Has no effect."""

    def disable_mkldnn(self) -> None:
        """Has no effect."""

    def set_mkldnn_cache_capacity(self, capacity: int = 0) -> None:
        """Has no effect."""

    enable_onednn = enable_mkldnn
    disable_onednn = disable_mkldnn
    set_onednn_cache_capacity = set_mkldnn_cache_capacity

    def enable_memory_optim(self, x: bool = True) -> None:
        """Has no effect."""

    def delete_pass(self, name: str) -> None:
        """Has no effect."""

    def set_optimization_level(self, opt_level: int = 2) -> None:
        """Has no effect."""

    def enable_cinn(self) -> None:
        """Has no effect."""

    def enable_new_executor(self, x: bool = True) -> None:
        """Has no effect."""

    def enable_new_ir(self, x: bool = True) -> None:
        """Has no effect."""

    def disable_glog_info(self) -> None:
        """Has no effect."""

    def switch_use_feed_fetch_ops(self, x: bool = True) -> None:
        """Has no effect."""

    def switch_specify_input_names(self, x: bool = True) -> None:
        """Has no effect."""

    def _for_core(self) -> _core.PredictorConfig:
        config = _core.PredictorConfig(self._model, self._params)
        if self._buffers is not None:
            config.share_model_buffer(*self._buffers)
        config.set_threads(self._threads)
        config.switch_ir_optim(self._ir_optim)
        if self._onnxruntime:
            config.enable_onnxruntime(self._onnxruntime_library or _wheel_library())
        if self._gpu is not None:
            config.enable_use_gpu(0, self._gpu)
        if self._ort_optimization:
            config.enable_ort_optimization()
        return config
