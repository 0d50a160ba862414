"""CACHE: compiles with NVRTC, for sm_80 and sm_90, every kernel in that cache of the plug-in's.

Many go into one program, since starting one takes longer than most kernels do. They are not
optimised, which would take twice as long again.
"""

import ctypes
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from safetensors import safe_open

ROOT = Path(__file__).resolve().parents[3]
BATCH = 100
# An elementary function, of which each kernel that needs it has a copy.
FUNCTION = re.compile(r"^template <>.*?^}\n", re.MULTILINE | re.DOTALL)


def compile_together(job):
    """NVRTC's log if it fails or warns."""
    sources, options = job
    settings = (ROOT / "build/release/CMakeCache.txt").read_text()
    nvrtc = ctypes.CDLL(settings.split("NVRTC_LIBRARY:FILEPATH=")[1].splitlines()[0])
    text = "".join(source.replace("\nrun(", f"\nrun{i}(") for i, source in enumerate(sources))
    functions = "".join(sorted(set(FUNCTION.findall(text))))
    text = '#include "windows.cuh"\n' + functions + FUNCTION.sub("", text)
    options = [*options, "--Ofast-compile=max", f"-I{ROOT}/operators/cuda/device"]
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), text.encode(), None, 0, None, None) == 0
    encoded = (ctypes.c_char_p * len(options))(*map(str.encode, options))
    status = nvrtc.nvrtcCompileProgram(program, len(options), encoded)
    assert nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size)) == 0
    log = ctypes.create_string_buffer(size.value)
    assert nvrtc.nvrtcGetProgramLog(program, log) == 0
    assert nvrtc.nvrtcGetCUBINSize(program, ctypes.byref(size)) == 0
    assert nvrtc.nvrtcDestroyProgram(ctypes.byref(program)) == 0
    return log.value.decode() or ("" if status == 0 and size.value else f"status {status}")


def main(cache):
    entries = [safe_open(file, "numpy").metadata() for file in cache.glob("*.safetensors")]
    assert entries, f"{cache} holds no kernel"
    sources = sorted({entry["source"] for entry in entries})
    _, *options = entries[0]["options"].split(", ")
    jobs = [
        (sources[start : start + BATCH], [f"--gpu-architecture={architecture}", *options])
        for start in range(0, len(sources), BATCH)
        for architecture in ("sm_80", "sm_90")
    ]
    with ProcessPoolExecutor() as pool:  # Threads would wait for a lock in NVRTC.
        if logs := "".join(pool.map(compile_together, jobs)):
            sys.exit(logs)
    print(f"NVRTC compiled {len(sources)} kernels for sm_80 and sm_90.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
