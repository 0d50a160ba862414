"""The paths and the Python interpreters that the measurements use."""

import argparse
import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

TOOLS = Path(__file__).resolve().parents[2]
ROOT = TOOLS.parent


def enter_venv() -> None:
    """Restarts the script in an up-to-date .venv, unless this interpreter has Oarlock."""
    try:
        importlib.import_module("oarlock")
    except ImportError:
        if "OARLOCK_RESTARTED" in os.environ:
            raise
        if status := subprocess.call([TOOLS / "setup"]):
            sys.exit(status)
        python = str(ROOT / ".venv" / "bin" / "python")
        os.execve(python, [python, *sys.argv], os.environ | {"OARLOCK_RESTARTED": "1"})


def python_path() -> str:
    """The PYTHONPATH with which a child process can import this package."""
    return os.pathsep.join(filter(None, [str(TOOLS), os.environ.get("PYTHONPATH")]))


def note(message: str) -> None:
    """Tells of progress on standard error, so that standard output holds only the results."""
    print(message, file=sys.stderr, flush=True)


def _interpreter(text: str) -> str:
    if not shutil.which(text):
        raise argparse.ArgumentTypeError(f"there is no interpreter at {text}")
    return text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    installed = ROOT / ".venv-peers" / "bin" / "python"
    parser.add_argument(
        "--peers-python",
        type=_interpreter,
        default=str(installed) if installed.exists() else sys.executable,
        metavar="PATH",
        help="the interpreter that has the peers; default: that of tools/setup_peers, else this",
    )


def installed_version(python: str, distribution: str) -> str | None:
    probe = f"from importlib.metadata import version; print(version({distribution!r}))"
    result = subprocess.run([python, "-c", probe], capture_output=True, text=True)
    return result.stdout.strip() if result.returncode == 0 else None
