"""Finds the code samples of the manual, and follows a page as its reader would.

A sample is one of these, and any other fails its page:

- A file, if its first line is a comment with only a name. It is saved, and a later sample uses it.
- Python. A page's are one script, in order, which is saved as train.py and run.
- Shell. A page's run after its Python, but for the lines that commands.py only checks.
- An excerpt from the C, C++ or Go of this repository, which the other tests build and run.
- A diagram or output, whose language is `text` or none.
"""

import functools
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

from docs import commands
from measuring.common.environment import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
FENCED = re.compile(r"(?ms)^ *(```+|~~~+)([^\n]*)\n(.*?)^ *\1$")
STARTS_AS_CODE = re.compile(r"import |from |#include |python |tools/")
SUFFIXES = {"c": ".c", "cpp": ".cc", "go": ".go"}


class Sample(NamedTuple):
    language: str
    code: str

    @property
    def file(self):
        named = re.match(r"(?://|#) (\w+\.\w+)\n", self.code)
        return named and named[1]


def samples(text):
    return [Sample(kind.strip(), textwrap.dedent(code)) for _, kind, code in FENCED.findall(text)]


@functools.cache
def _sources(suffix):
    folders = [ROOT / folder for folder in ("framework", "operators", "executor")]
    files = [file for folder in folders for file in folder.rglob(f"*{suffix}")]
    return [" ".join(file.read_text().split()) for file in files]


def _is_excerpt(sample):
    words = " ".join(sample.code.split())
    suffix = SUFFIXES.get(sample.language)
    return suffix and any(words in source for source in _sources(suffix))


def _run(command, folder):
    environment = os.environ | {
        "HOME": str(folder),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        # What mpirun needs as root on a small machine. It keeps to shared memory.
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",  # The same, for Open MPI 5.
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,vader",
    }
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr


def follow(text, folder, before="", after=""):
    """In `folder`, which is also the home. `before` and `after` go around the page's Python."""
    found, python, shell = samples(text), [], []
    for position, sample in enumerate(found):
        if sample.file:
            later = "".join(other.code for other in found[position + 1 :])
            user = "cmake " if sample.file == "CMakeLists.txt" else sample.file
            assert user in later, f"no later sample uses {sample.file}"
            (folder / sample.file).write_text(sample.code)
        elif sample.language == "python":
            python.append(sample.code)
        elif sample.language == "sh":
            shell += commands.to_run(sample.code, folder)
        elif sample.language not in ("", "text") or STARTS_AS_CODE.match(sample.code):
            assert _is_excerpt(sample), f"nothing runs this; see {__file__}:\n{sample.code}"
    if python:
        (folder / "train.py").write_text("\n".join([before, *python, after]))
        _run([sys.executable, "train.py"], folder)
    if shell:
        _run(["bash", "-euxo", "pipefail", "-c", "\n".join(shell)], folder)
