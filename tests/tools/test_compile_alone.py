"""The check that each C++ file compiles alone. tools/lint runs it on all of them."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import compile_alone
from compile_alone import MIN_FILES_TO_PRECOMPILE, ROOT, choose_precompiled, flags_for

needs_clang = pytest.mark.skipif(
    not shutil.which(compile_alone.COMPILER[0]), reason="run tools/setup --dev clang-19 first"
)


def check(*files):
    command = [sys.executable, compile_alone.__file__, *files]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


@needs_clang
def test_files_that_lack_an_include_are_named(tmp_path):
    """There are enough good files for <map> to be precompiled, which must not help the bad one."""
    for i in range(MIN_FILES_TO_PRECOMPILE):
        (tmp_path / f"good{i}.h").write_text("#include <map>\nstd::map<int, int> table;\n")
    (tmp_path / "no_map.h").write_text("std::map<int, int> table;\n")
    (tmp_path / "no_shape.cc").write_text("#include <map>\noarlock::Shape shape;\n")
    (tmp_path / "no_prelude.cuh").write_text("i64 count;\n")
    result = check(*tmp_path.iterdir())
    assert result.returncode == 1
    named = result.stderr.split("do not compile alone:")[1].split()
    assert sorted(Path(name).name for name in named) == [
        "no_map.h",
        "no_prelude.cuh",
        "no_shape.cc",
    ]


@needs_clang
def test_one_file_of_each_kind_passes():
    patterns = ["tools/bench/startup.cc", "operators/**/lanes-inl.h", "operators/**/windows.cuh"]
    result = check(*(next(ROOT.glob(pattern)) for pattern in patterns))
    assert result.stdout == "All 3 files compile alone.\n", result.stderr


def test_a_wrong_file_name_is_refused():
    for name in ("absent.cc", ROOT / "README.md"):
        result = check(name)
        assert result.returncode == 2 and f"{name} is no" in result.stderr


def test_a_file_gets_only_precompiled_headers_that_it_includes():
    included = {Path(f"{i}.cc"): {"vector", "map"} for i in range(MIN_FILES_TO_PRECOMPILE)}
    expected = dict.fromkeys(included, ("map", "vector"))
    assert choose_precompiled(included | {Path("few.cc"): {"map"}}) == expected


def test_flags_come_from_the_nearest_source_but_not_for_a_missing_plugin():
    known = {ROOT / "executor/a.cc": ["-DA"], ROOT / "executor/b.cc": ["-DB"]}
    assert flags_for(ROOT / "executor/b.h", known) == ["-DB"]
    assert flags_for(ROOT / "executor/only_headers/c.h", known) == ["-DA"]
    assert flags_for(ROOT / "executor/cuda/stream.cc", known) is None
