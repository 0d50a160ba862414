"""Error messages for Paddle names that Oarlock does not have.

A public module ends with `explain_missing(__name__)`, and a public class is decorated with
`explains_missing`. The errors are the usual AttributeError and ModuleNotFoundError, so `hasattr`
and a guarded import work.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import NoReturn, TypeVar

_Class = TypeVar("_Class", bound=type)

_NO_AMP = "All arithmetic is in float32 or wider. For weights in 16 bits, give them that dtype"

# Each piece of advice, with the names that get it. A name stands for all that is under it, too.
_ADVICE = {
    _NO_AMP: "amp static.amp inference.convert_to_mixed_precision Config.enable_mkldnn_bfloat16",
    "Make the layer again under set_default_dtype, and copy its weights": "Layer.to Layer.astype",
    "A predictor runs natively, on the CPU or with CUDA, or on ONNX Runtime": "Config.enable_xpu "
    "Config.enable_tensorrt_engine Config.enable_custom_device",
    "A whole program runs on its executor's place: remove the guard": "static.device_guard",
    "Use vision or text, or put arrays in an io.Dataset": "audio dataset hub",
    "Use io.DataLoader": "batch reader",
    "Use Model and callbacks at the top of the package": "hapi",
    "These are Paddle's old and private interfaces: use the names under static": "fluid base "
    "pir _C_ops",
    "Every tensor is dense": "sparse",
    "There are no complex numbers": "fft signal complex complex64 complex128",
    "Use distributed.fleet.distributed_optimizer": "DataParallel",
    "Start the script with mpirun": "distributed.launch distributed.spawn",
    "Use CPUPlace()": "XPUPlace IPUPlace CustomPlace CUDAPinnedPlace static.xpu_places device.cuda",
    "Ops are built by calling functions inside static.program_guard": "Block.append_op "
    "Block.create_parameter",
}


def _message(owner: str, name: str, present: Iterable[str]) -> str:
    import difflib  # Only errors need it, and the package should import quickly.

    path = f"{owner}.{name}".removeprefix("oarlock.")
    message = f"Oarlock does not have '{path}'."
    for advice, names in _ADVICE.items():
        if any(f"{path}.".startswith(f"{area}.") for area in names.split()):
            return f"{message} {advice}."
    public = {known.lower(): known for known in present if not known.startswith("_")}
    near = difflib.get_close_matches(name.lower(), public, 1, 0.7)
    return f"{message} Did you mean '{public[near[0]]}'?" if near else message


def refuse_missing(owner: str, name: str, present: Iterable[str]) -> NoReturn:
    # Python and its tools probe for private names all the time, and read no message.
    if name.startswith("_"):
        raise AttributeError(f"'{owner}' has no attribute '{name}'", name=name)
    raise AttributeError(_message(owner, name, present), name=name)


def _names_of(module: str) -> Iterable[str]:
    names = vars(sys.modules[module])
    return list(names.get("__all__", names))


def explain_missing(module: str) -> None:
    """Makes the module explain the attributes that it lacks."""
    vars(sys.modules[module])["__getattr__"] = lambda name: refuse_missing(
        module, name, _names_of(module)
    )


def explains_missing(kind: _Class) -> _Class:
    """Makes the instances of a class explain the attributes that they lack."""

    def missing(self: object, name: str) -> object:
        if hasattr(type(self), name):  # A property that raised: let its own error be seen.
            return object.__getattribute__(self, name)
        refuse_missing(kind.__name__, name, () if name.startswith("_") else dir(self))

    kind.__getattr__ = missing  # type: ignore[attr-defined]
    return kind


class _LastFinder:
    """The last finder on `sys.meta_path`, so it sees only the modules that do not exist."""

    @staticmethod
    def find_spec(fullname: str, path: object = None, target: object = None) -> None:
        package, _, name = fullname.rpartition(".")
        if package.partition(".")[0] == "oarlock" and not name.startswith("_"):
            # With `name=` set, `from package import name` would replace this message by its own.
            raise ModuleNotFoundError(_message(package, name, _names_of(package)))


sys.meta_path.append(_LastFinder)
