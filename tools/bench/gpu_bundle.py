"""Packs the operator tests and the workloads, with the libraries and a program that runs them.

The machine that runs it needs the NVIDIA driver, and NVRTC, cuBLAS and cuDNN from the toolkit or
from pip. There:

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
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import oarlock as paddle
import oarlock.nn.functional as F
from measuring.common.environment import ROOT, TOOLS
from measuring.workloads import oarlock_side
from measuring.workloads.definitions import WORKLOADS
from oarlock import static

Array = NDArray[Any]

BUILD = ROOT / "build/release"
MOST_BYTES = 20_000_000
# A workload's arrays of this many elements are not packed: gpu-check draws them from a seed.
LEAST_DRAWN = 10_000
# An operator's long random arrays repeat with this period, so that they compress. It is a prime, so
# that rows still differ.
PERIOD = 2039
# How far a variable's change in one step may be from the CPU's, as a share of that change. One that
# stands still is off by 1. Adam's first step follows the sign of even the smallest gradient, and in
# `resnet18` an error of 3e-7 in the weights moves the change of one bias by 3%.
CHANGE_TOLERANCE = 0.05
CHANGE_TOLERANCES = {"resnet18": 0.25}
RUN = """#!/bin/sh
# Checks the first GPU against the CPU, and times the workloads. --helpshort lists the flags.
cd "$(dirname "$0")" || exit
export OUTER_LIBRARY_PATH="$LD_LIBRARY_PATH"
export LD_LIBRARY_PATH="$PWD/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
# The back end looks for NVIDIA's pip packages on PYTHONPATH.
packages=$(python3 -c 'import sys; print(*filter(None, sys.path), sep=":")' 2>/dev/null)
export PYTHONPATH="${packages:-$PYTHONPATH}"
exec lib/gpu-check "$@"
"""


class PackedProgram(NamedTuple):
    """See Difference in gpu_check.cc for `tolerance`, `floor` and `each`."""

    name: str
    program: static.Program
    feeds: list[dict[str, Array]]  # Its runs take them in turn.
    fetches: list[static.Variable]
    tolerance: float
    floor: float = 1
    each: bool = False
    startup: static.Program | None = None  # Only a workload has one.


def pack_function(
    name: str,
    build: Callable[..., Any],
    arguments: list[list[Array]],
    gradient: bool = False,
    floor: float = 1,
    each: bool = False,
) -> Iterator[PackedProgram]:
    """`build` as a program that is run on each list of arguments, unless it needs Python."""
    harness = importlib.import_module("operators.harness")
    function = harness.Function(build, arguments[0], gradient=gradient)
    if any(op.type == "py_func" for block in function.program.blocks for op in block.ops):
        return
    feeds = [{f"x{i}": array for i, array in enumerate(arrays)} for arrays in arguments]
    if gradient:
        outputs = len(function.outputs) - sum(a.dtype in harness.FLOATS for a in arguments[0])
        for i, y in enumerate(function.outputs[:outputs]):
            weight = np.cos(np.arange(np.prod(y.shape, dtype=int)) % PERIOD).reshape(y.shape)
            for feed in feeds:
                feed[f"w{i}"] = weight.astype(y.dtype)
    tolerance = 1e-10 if " float64" in name else 1e-4
    yield PackedProgram(name, function.program, feeds, function.outputs, tolerance, floor, each)


def with_one_edge_value(arrays: list[Array]) -> Iterator[list[Array]]:
    """One at a time, since a sum of several depends on its order."""
    for i, array in enumerate(arrays):
        for value in (np.nan, np.inf, -np.inf) if array.dtype == "float32" and array.size else ():
            changed = array.copy()
            changed.flat[array.size // 2] = value
            yield [*arrays[:i], changed, *arrays[i + 1 :]]


def operator_tests(names: list[str] | None) -> Iterator[PackedProgram]:
    """Each declared case in each type and shape, with its gradients, and then on edge values."""
    declared = importlib.import_module("operators.test_declarations")
    for case in declared.CASES:
        if names is not None and case.op not in names:
            continue
        for dtype in case.dtypes:
            for specs in case.inputs:
                arrays = [
                    np.resize(array.flat[:PERIOD], spec) if isinstance(spec, tuple) else array
                    for array, spec in zip(declared.draw(case, specs, dtype), specs, strict=True)
                ]
                name = f"{case.name} {dtype} {[array.shape for array in arrays]}"
                gradient = case.gradient and dtype in declared.FLOATS
                yield from pack_function(name, case.build, [arrays], gradient)
            name = f"{case.name} {dtype} edge values"
            if case.elementwise:
                grids = np.meshgrid(*[declared.edge_values(dtype)] * len(case.inputs[0]))
                arrays = [grid.ravel() for grid in grids]
                yield from pack_function(name, case.build, [arrays], floor=1e-30, each=True)
            elif case.edges and dtype == case.dtypes[0] == "float32":
                variants = list(with_one_edge_value(declared.draw(case, case.inputs[0], dtype)))
                if variants:
                    yield from pack_function(name, case.build, variants, each=True)


# The ops that choose among elements, and whether they have a gradient.
CHOOSERS: dict[str, tuple[Callable[[static.Variable], Any], bool]] = {
    "max_pool": (lambda x: [F.max_pool2d(x, 2), F.max_pool2d(x, 3, 2, 1)], True),
    "max": (lambda x: [x.max(-1), x.min(1)], True),
    "maximum": (lambda x: [paddle.maximum(x, x.flip(0)), F.relu(x)], True),
    "argmax": (lambda x: [x.argmax(-1), x.argmin(1), x.argmax()], False),
    "argsort": (lambda x: [paddle.argsort(x.flatten()), paddle.topk(x, 3)[1]], False),
}


def ties(names: list[str] | None) -> Iterator[PackedProgram]:
    """Each of those on equal numbers, on windows of minus infinity, and among NaNs."""
    random = np.random.default_rng(0)
    choices = ([-1, 0, 1], [-np.inf] * 9 + [0, np.inf], [0, 1, np.nan])
    arguments = [[random.choice(np.array(values, "f"), (2, 4, 8, 8))] for values in choices]
    for name, (build, gradient) in CHOOSERS.items():
        if names is None or name in names:
            yield from pack_function(f"{name} ties", build, arguments, gradient, each=True)


def workloads(names: list[str]) -> Iterator[PackedProgram]:
    for name in names:
        program, startup, feed, loss = oarlock_side.build(name)
        yield PackedProgram(name, program, [feed], [loss], 1e-3, floor=0, startup=startup)


def save(packed: PackedProgram, prefix: Path) -> dict[str, Any]:
    """Writes the checkpoint, and returns its entry in the list that gpu_check.cc reads."""
    scope = static.Scope()
    drawn = {}  # The mean and deviation of each array that is saved as zeros, which compress.
    with static.scope_guard(scope), static.program_guard(packed.program, static.Program()):
        for i, feed in enumerate(packed.feeds):
            for name, array in feed.items():
                static.create_global_var(array.shape, 0, array.dtype, True, name=f"{name}@{i}")
                scope.var(f"{name}@{i}").set(array)
        if packed.startup is not None:
            static.Executor().run(packed.startup)
            if packed.name == "cell":
                # With its small embeddings it is chaotic: rounding moves its gradients by 5%.
                scope.var("e").set(20 * np.array(scope.find_var("e")))
            for name in scope.local_var_names():
                array = np.array(scope.find_var(name))
                if array.dtype == np.float32 and array.size >= LEAST_DRAWN and np.ptp(array) > 0:
                    drawn[name] = float(array.mean()), float(array.std())
                    scope.var(name).set(np.zeros_like(array))
        static.save(packed.program, str(prefix))
    return {
        "name": packed.name,
        "file": f"{prefix.name}.oarckpt",
        "feeds": len(packed.feeds),
        "fetches": [fetch.name for fetch in packed.fetches],
        "drawn": drawn,
        "tolerance": packed.tolerance,
        "change_tolerance": CHANGE_TOLERANCES.get(packed.name, CHANGE_TOLERANCE),
        "floor": packed.floor,
        "each": packed.each,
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
        everything = [
            *workloads(args.workloads),
            *ties(args.operators),
            *operator_tests(args.operators),
        ]
        listed = [save(each, folder / f"programs/{i}") for i, each in enumerate(everything)]
        (folder / "programs/programs.json").write_text(json.dumps(listed))
        with tarfile.open(args.output, "w:gz", compresslevel=4) as bundle:
            bundle.add(folder, "gpu_check")
    size = args.output.stat().st_size
    print(f"{args.output}: {len(listed)} programs, {size / 1e6:.1f} MB")
    if size > MOST_BYTES:
        sys.exit(f"That is more than the limit of {MOST_BYTES / 1e6:.0f} MB.")


if __name__ == "__main__":
    main()
