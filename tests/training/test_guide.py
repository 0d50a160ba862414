"""The code of docs/training.md."""

import re
from pathlib import Path

GUIDE = Path(__file__).parents[2] / "docs" / "training.md"


def test_the_guides_script_learns_and_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)), names)
    assert names["accuracy"] > 0.9
    assert names["resumed"] == names["straight"]
    listed = re.findall(r"`(\w+_0\.[\w.]+)`", GUIDE.read_text())
    assert listed and set(listed) <= set(names["main"].state_dict())
