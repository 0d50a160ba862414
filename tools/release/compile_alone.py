#!/usr/bin/env python3
"""Checks that each C++ source and header compiles alone, and so includes what it needs.

The build compiles each folder as one file, in which a source also sees what the sources before it
have included. This runs clang's -fsyntax-only on single files, with the definitions and include
paths of the build. Run tools/setup --dev first.

- A `-inl.h` file of Highway is compiled once, for the compiler's default instruction set.
- A `.cuh` file is compiled as the simulated GPU does it: with no standard headers, and after the
  file that stands in for what NVRTC has built in.
- The files of a plug-in that this build lacks are skipped.
"""

import argparse
import functools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = ("framework", "operators", "executor", "python", "tools", "tests")
SUFFIXES = (".cc", ".h", ".cuh")
PLUGINS = {"cuda", "mpi"}  # Folders that are built only where their libraries are installed.

COMPILER = ["clang++-19", "-std=gnu++20", "-w"]
CUDA_BUILT_INS = ROOT / "tests/executor/cuda/simulator/on_host.cuh"

# Precompiling a list of headers takes as long as it saves on a few files.
MIN_FILES_TO_PRECOMPILE = 8


def read_flags(build: Path) -> dict[Path, list[str]]:
    """The -D, -I and -isystem flags of each source that the build compiles, in a group or alone."""
    flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        file = Path(entry["file"])
        sources = [file]
        if file.parent.name == "Unity":
            sources = list(map(Path, re.findall(r'#include "(.*)"', file.read_text())))
        for source in sources:
            flags[source] = [word for word in words if word.startswith(("-D", "-I", "-isystem"))]
    return flags


def flags_for(file: Path, known: dict[Path, list[str]]) -> list[str] | None:
    """A file that the build does not compile gets the flags of the nearest source that it does."""
    if file.suffix == ".cuh":
        return ["-nostdinc", *([] if file == CUDA_BUILT_INS else ["-include", str(CUDA_BUILT_INS)])]
    if (source := file.with_suffix(".cc")) in known:
        return known[source]
    for folder in [*file.parents, ROOT / "framework"]:
        if neighbours := [source for source in known if source.parent == folder]:
            return known[min(neighbours)]
        if folder.name in PLUGINS and folder.is_relative_to(ROOT):
            break
    return None


def standard_headers(file: Path) -> set[str]:
    """The C++ standard headers that a file includes, itself or through the project's headers."""
    headers, seen, pending = set(), {file}, [file]
    while pending:
        standard, ours = _includes(pending.pop())
        headers |= standard
        pending += ours - seen
        seen |= ours
    return headers


@functools.cache
def _includes(file: Path) -> tuple[set[str], set[Path]]:
    text = file.read_text(errors="replace")
    ours = {ROOT / name for name in re.findall(r'(?m)^#include "(.*?)"', text)}
    return set(re.findall(r"(?m)^#include <(\w+)>", text)), set(filter(Path.is_file, ours))


def choose_precompiled(included: dict[Path, set[str]]) -> dict[Path, tuple[str, ...]]:
    """Chooses the standard headers to precompile for each file, from a few shared lists.

    Parsing them takes most of a file's time. A file gets only headers that it includes anyway, so
    a missing include is still an error. Each list is a prefix of all headers, commonest first.
    """
    counts = Counter(header for headers in included.values() for header in headers)
    order = tuple(sorted(counts, key=lambda header: (-counts[header], header)))
    chosen: dict[Path, tuple[str, ...]] = {}
    for length in range(len(order), 0, -1):
        prefix = order[:length]
        users = [f for f, has in included.items() if f not in chosen and has.issuperset(prefix)]
        if len(users) >= MIN_FILES_TO_PRECOMPILE:
            chosen |= dict.fromkeys(users, prefix)
    return chosen


def _precompile(headers: tuple[str, ...], folder: Path) -> list[str]:
    """Returns the flags that use the result. If it fails, the files report why."""
    source, result = folder / f"{len(headers)}.h", folder / f"{len(headers)}.pch"
    source.write_text("".join(f"#include <{header}>\n" for header in headers))
    command = [*COMPILER, "-fpch-instantiate-templates", "-xc++-header", str(source), f"-o{result}"]
    failed = subprocess.run(command, capture_output=True).returncode
    return [] if failed else ["-include-pch", str(result)]


def _errors(file: Path, flags: list[str]) -> str:
    command = [*COMPILER, "-fsyntax-only", "-ferror-limit=3", *flags, "-xc++", str(file)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    return done.stderr or f"exit status {done.returncode}\n" if done.returncode else ""


def check(flags: dict[Path, list[str]], pool: Executor) -> Iterable[tuple[Path, str]]:
    """Yields each file that does not compile with its flags, and the compiler's errors."""
    chosen = choose_precompiled({file: standard_headers(file) for file in flags})
    with tempfile.TemporaryDirectory() as folder:
        jobs = {each: pool.submit(_precompile, each, Path(folder)) for each in {*chosen.values()}}
        extra = {file: jobs[headers].result() for file, headers in chosen.items()}
        errors = pool.map(lambda file: _errors(file, flags[file] + extra.get(file, [])), flags)
        yield from ((file, text) for file, text in zip(flags, errors, strict=True) if text)


def _source_file(text: str) -> Path:
    file = Path(text).resolve()
    if file.suffix not in SUFFIXES or not file.is_file():
        raise argparse.ArgumentTypeError(f"{text} is no {', '.join(SUFFIXES)} file")
    return file


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="*", type=_source_file, metavar="FILE", help="default: all")
    files = parser.parse_args().files or sorted(
        file for folder in FOLDERS for file in (ROOT / folder).rglob("*") if file.suffix in SUFFIXES
    )
    build = ROOT / "build/release"
    if not shutil.which(COMPILER[0]) or not (build / "compile_commands.json").exists():
        sys.exit("First run: tools/setup --dev clang-19")
    known = read_flags(build)
    flags = {file: found for file in files if (found := flags_for(file, known)) is not None}
    failed = []
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for file, errors in check(flags, pool):
            print(errors, end="", file=sys.stderr, flush=True)
            failed.append(os.path.relpath(file))
    if skipped := len(set(files)) - len(flags):
        print(f"Skipped {skipped} files of plug-ins that this build lacks.")
    if failed:
        sys.exit("These do not compile alone:\n" + "\n".join(f"  {name}" for name in failed))
    print(f"All {len(flags)} files compile alone.")


if __name__ == "__main__":
    main()
