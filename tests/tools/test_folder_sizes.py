"""A folder stays small enough to read at a glance."""

from collections import defaultdict

from measuring.common.environment import ROOT

MAX_UNITS = 22
FOLDERS = ("cmake", "framework", "operators", "executor", "python", "tests", "tools")
SUFFIXES = {".c", ".cc", ".h", ".cuh", ".proto", ".py", ".pyi", ".go", ".cmake", ""}


def test_no_folder_holds_more_than_about_twenty_units():
    """Files that differ only in their suffix, such as a source and its header, are one unit."""
    units = defaultdict(set)
    for file in (file for folder in FOLDERS for file in (ROOT / folder).rglob("*")):
        if file.is_file() and file.suffix in SUFFIXES and file.stem != "__init__":
            units[str(file.parent.relative_to(ROOT))].add(file.stem)
    assert "startup" in units["tools/bench"]
    assert {folder: len(names) for folder, names in units.items() if len(names) > MAX_UNITS} == {}
