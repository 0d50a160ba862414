"""Builds of earlier commits, each with its own environment, which are kept in build/commits."""

import fcntl
import os
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path

from measuring.common.environment import note

_STDERR = 2  # What a build prints goes there, so that it does not mix with the tables.


def _git(repository: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(["git", "-C", repository, *arguments], capture_output=True)


def resolve(repository: Path, revision: str) -> str:
    """The full hash of the commit that `revision` names."""
    found = _git(repository, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    commit = found.stdout.decode().strip()
    if found.returncode or not commit.isalnum():
        raise ValueError(f"'{revision}' names no commit in {repository}; see git log")
    return commit


def _python(tree: Path) -> str:
    return str(tree / ".venv/bin/python")


def set_up(tree: Path, variables: dict[str, str] | None = None) -> str:
    """Brings a source tree's build up to date, and returns the interpreter that has it."""
    setup = tree / "tools/setup"
    if status := subprocess.call([setup], stdout=_STDERR, env=os.environ | (variables or {})):
        raise ValueError(f"{setup} failed with status {status}")
    return _python(tree)


def _build(repository: Path, commit: str, tree: Path) -> None:
    shutil.rmtree(tree, ignore_errors=True)
    (tree / "build").mkdir(parents=True)
    archive = _git(repository, "archive", commit)
    if archive.returncode or subprocess.run(["tar", "-xC", tree], input=archive.stdout).returncode:
        raise ValueError(f"could not unpack {commit} into {tree}. {archive.stderr.decode()}")
    # With the working tree's header of ONNX Runtime, it need not be downloaded again.
    if (header := repository / "build/onnxruntime").is_dir():
        (tree / "build/onnxruntime").symlink_to(header)
    # Feeding and fetching go through NumPy, so both sides get the same version of it.
    (tree / "build/constraints.txt").write_text(f"numpy=={version('numpy')}\n")
    constraints = f"{os.environ.get('PIP_CONSTRAINT', '')} build/constraints.txt".strip()
    set_up(tree, {"PIP_CONSTRAINT": constraints})


def built(repository: Path, commit: str) -> str:
    """The interpreter that has Oarlock as it was at a commit, which is built if it is new."""
    if _git(repository, "cat-file", "-e", f"{commit}:tools/setup").returncode:
        raise ValueError(f"{commit[:7]} has no tools/setup, so it cannot be built")
    tree = repository / "build/commits" / commit
    tree.parent.mkdir(parents=True, exist_ok=True)
    with tree.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # The stamp is written last, so a build that was cut short is done again. It holds the
        # folder's path, since a virtual environment stops working when it is moved.
        stamp = tree / "build/finished"
        if not stamp.exists() or stamp.read_text() != str(tree):
            note(f"Building {commit[:7]} in {tree}, which is kept for the next time.")
            _build(repository, commit, tree)
            stamp.write_text(str(tree))
    return _python(tree)
