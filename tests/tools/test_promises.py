"""The promise of names, and the layers of the code.

tests/framework/test_version_1.py pins files, and tests/operators/cpu/same_bits_test.cc pins bits.
"""

import re
from pathlib import Path

import list_public_names
from measuring.common.environment import ROOT


def test_every_listed_name_is_there_with_its_signature():
    """A line of the list may gain optional arguments at its end, and must not change otherwise.

    New names may wait for a release, where tools/wheel holds the list to the whole.
    """
    listed = set(Path(__file__).with_name("public_names.txt").read_text().splitlines())
    assert len(listed) > 1000
    lost = listed - set(list_public_names.listing().splitlines())
    assert not lost, "see tools/release/list_public_names.py"


def test_includes_point_one_way():
    layers = {"framework": 0, "operators": 1, "executor": 2, "python": 3, "tools": 3}
    includes = [
        (file.relative_to(ROOT), folder, included)
        for folder in layers
        for file in (ROOT / folder).rglob("*")
        if file.suffix in (".h", ".cc", ".cuh")
        for included in re.findall(r'^#\s*include "(\w+)/', file.read_text(), re.MULTILINE)
    ]
    assert len(includes) > 500
    wrong = [
        each
        for each in includes
        if each[2] != each[1] and layers.get(each[2], 9) >= layers[each[1]]
    ]
    assert wrong == []


def included_by(folder):
    """Every header of ours that the folder's files include, directly or not."""
    found, pending = set(), [file for file in (ROOT / folder).rglob("*") if file.is_file()]
    while pending:
        for name in re.findall(r'^#\s*include "(.*)"', pending.pop().read_text(), re.MULTILINE):
            if name not in found and (ROOT / name).exists():
                found.add(name)
                pending.append(ROOT / name)
    return found


def test_the_compiler_knows_no_back_end_and_no_runtime():
    included = included_by("executor/compiler")
    assert len(included) > 40
    face = {"executor/device.h", "executor/strategy.h"}
    outside = {name for name in included if re.match(r"executor/(?!compiler/)", name)}
    assert outside == face
    assert not {name for name in included if re.match(r"operators/(cpu|cuda)/", name)}


def test_the_gpu_uses_none_of_the_cpus_kernels():
    included = included_by("operators/cuda") | included_by("operators/fusion")
    assert not {name for name in included if name.startswith("operators/cpu/")}


def test_only_the_executor_reads_the_instruction_set_from_the_flags():
    readers = {
        str(file.relative_to(ROOT))
        for folder in ("framework", "operators", "executor")
        for file in (ROOT / folder).rglob("*")
        if file.suffix in (".h", ".cc") and re.search(r"\.cpu_isa\b|\.isa\(\)", file.read_text())
    }
    assert readers == {"executor/executor.cc"}
