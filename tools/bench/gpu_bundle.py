"""Packs the operator tests and the workloads, with the libraries and a program that runs them.

The machine that runs it needs the NVIDIA driver, the CUDA toolkit and cuDNN. There:

    tar xzf gpu_check.tar.gz && gpu_check/run
"""

import argparse
import importlib
import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from measuring.common.environment import ROOT, TOOLS
from measuring.workloads import oarlock_side
from measuring.workloads.definitions import WORKLOADS
from oarlock import static

BUILD = ROOT / "build/release"
RUN = """#!/bin/sh
# run [--seconds 2]: checks the first GPU against the CPU, and times each workload for that long.
cd "$(dirname "$0")" || exit
export LD_LIBRARY_PATH=$PWD/lib:${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/local/cuda/lib64
exec lib/gpu-check "$@"
"""


class PackedProgram(NamedTuple):
    name: str
    program: static.Program
    feed: dict[str, NDArray[Any]]
    fetches: list[static.Variable]
    tolerance: float
    startup: static.Program | None = None  # Only a workload has one.


def operator_tests(names: list[str] | None) -> Iterator[PackedProgram]:
    """Each declared case but `py_func`, in each type and shape, with its gradients."""
    declared = importlib.import_module("operators.test_declarations")
    for case in declared.CASES:
        if names is not None and case.op not in names:
            continue
        for dtype in case.dtypes:
            for specs in case.inputs:
                arrays = declared.draw(case, specs, dtype)
                gradient = case.gradient and dtype in declared.FLOATS
                function = declared.Function(case.build, arrays, gradient=gradient)
                ops = {op.type for block in function.program.blocks for op in block.ops}
                if "py_func" in ops:
                    continue
                feed = {f"x{i}": array for i, array in enumerate(arrays)}
                for i, y in enumerate(declared.expect(case, arrays) if gradient else ()):
                    weight = np.cos(np.arange(np.size(y))).reshape(np.shape(y))
                    feed[f"w{i}"] = weight.astype(function.outputs[i].dtype)
                name = f"{case.name} {dtype} {[array.shape for array in arrays]}"
                tolerance = 1e-10 if dtype == "float64" else 1e-4
                yield PackedProgram(name, function.program, feed, function.outputs, tolerance)


def workloads(names: list[str]) -> Iterator[PackedProgram]:
    """Adam magnifies rounding, so losses after an update agree less closely than first ones."""
    for name in names:
        program, startup, feed, loss = oarlock_side.build(name)
        yield PackedProgram(name, program, feed, [loss], 5e-3, startup)


def compressible(array: NDArray[Any]) -> NDArray[Any]:
    """Large weights and images keep only 3 significant bits, so that they compress."""
    if array.dtype != np.float32 or array.size < 100_000:
        return array
    return (np.ascontiguousarray(array).view(np.uint32) & np.uint32(0xFFE00000)).view(np.float32)


def save(packed: PackedProgram, prefix: Path) -> dict[str, Any]:
    """Writes the checkpoint, and returns its entry in the list that gpu_check.cc reads."""
    scope = static.Scope()
    with static.scope_guard(scope):
        if packed.startup is not None:
            static.Executor().run(packed.startup)
        for name in scope.local_var_names():
            scope.var(name).set(compressible(np.array(scope.find_var(name))))
        with static.program_guard(packed.program, static.Program()):
            for name, array in packed.feed.items():
                static.create_global_var(array.shape, 0, array.dtype, True, name=f"{name}@fed")
                scope.var(f"{name}@fed").set(compressible(array))
        static.save(packed.program, str(prefix))
    return {
        "name": packed.name,
        "file": f"{prefix.name}.oarckpt",
        "fetches": [fetch.name for fetch in packed.fetches],
        "tolerance": packed.tolerance,
        "workload": packed.startup is not None,
    }


def copy_libraries(folder: Path) -> None:
    """Copies our binaries, and the libraries that they need and another machine may lack."""
    needed = subprocess.check_output(["ldd", BUILD / "tools/gpu-check"], text=True)
    others = re.findall(r"lib(?:protobuf|hwy|gflags|glog|unwind)\S* => (\S+)", needed)
    for file in ("tools/gpu-check", "liboarlock.so", "liboarlock_cuda.so", *others):
        shutil.copy(BUILD / file, folder)


def main() -> None:
    parser = argparse.ArgumentParser(
        "tools/gpu_check", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("output", type=Path, nargs="?", default=Path("gpu_check.tar.gz"))
    add("--operators", nargs="*", metavar="NAME", help="default: all")
    add("--workloads", nargs="*", choices=WORKLOADS, default=list(WORKLOADS), metavar="NAME")
    args = parser.parse_args()
    if not (BUILD / "liboarlock_cuda.so").exists():
        sys.exit("This build has no CUDA back end, since the toolkit or cuDNN 9 is missing.")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name in ("lib", "programs"):
            (folder / name).mkdir()
        copy_libraries(folder / "lib")
        shutil.copytree(
            TOOLS / "measuring", folder / "measuring", ignore=lambda *_: ["__pycache__"]
        )
        (folder / "run").write_text(RUN)
        (folder / "run").chmod(0o755)
        everything = [*operator_tests(args.operators), *workloads(args.workloads)]
        listed = [save(each, folder / f"programs/{i}") for i, each in enumerate(everything)]
        (folder / "programs/programs.json").write_text(json.dumps(listed))
        with tarfile.open(args.output, "w:gz", compresslevel=4) as bundle:
            bundle.add(folder, "gpu_check")
    print(f"{args.output}: {len(listed)} programs, {args.output.stat().st_size / 2**20:.1f} MiB")


if __name__ == "__main__":
    main()
