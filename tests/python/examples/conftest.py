import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest


class Example:
    """Runs one example as a user would, in the current folder."""

    def __init__(self, name):
        self.name = name

    def attempt(self, *args):
        command = [sys.executable, "-m", f"oarlock.examples.{self.name}", *map(str, args)]
        return subprocess.run(command, capture_output=True, text=True, timeout=300)

    def run(self, *args):
        result = self.attempt(*args)
        assert result.returncode == 0, result.stderr
        assert "step" in result.stderr  # The progress bar.
        self.output = result.stdout
        return self.output

    def figure(self, label):
        """The number that the latest run printed after the label."""
        return float(re.search(rf"^{label}: ([\d.]+)", self.output, re.M)[1])

    def refusal(self, *args):
        result = self.attempt(*args)
        assert (result.returncode, result.stdout) == (1, "")
        (line,) = result.stderr.splitlines()
        return line

    def drawn(self, tag):
        """The elements of one kind in its picture."""
        return ElementTree.parse(f"{self.name}.svg").findall(f".//{{*}}{tag}")


@pytest.fixture
def example(request, tmp_path, monkeypatch):
    """The example that the test's file is named after, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return Example(request.path.stem.removeprefix("test_"))
