"""Checks the lines of a shell sample that cannot run in a test: their commands and flags exist."""

import itertools
import os
import re
import shlex
import subprocess
import sys

from measuring.common.environment import ROOT, TOOLS

# The project's own scripts and programs build, test and measure for minutes.
SCRIPT = re.compile(r"(?:\./)?(?:tools/[\w./]+|\.ci/run)")
PROGRAM = re.compile(r"build/\w+/(tools|tests)/([\w-]+)")
PEERS_MODULE = re.compile(r"\.venv-peers/bin/python -m ([\w.]+) (\S+)")  # It downloads a model.

# Other lines, with the command whose output describes their flags.
NOT_RUN = {
    # Whole builds, which tools/release/check_install runs.
    r"^pip install ": [sys.executable, "-m", "pip", "install", "--help"],
    r"^cmake .*build/plain": ["sh", "-c", "cmake --help; cmake --build; cmake --install"],
    # It needs other machines.
    r"^mpirun .*--host ": ["sh", "-c", "mpirun --version; mpirun --allow-run-as-root --help all"],
    r"^srun ": None,  # It needs Slurm.
    r"gpu_check/run": None,  # It needs a GPU.
}
LISTS_NO_FLAGS = re.compile(r"\(Open MPI\) 5\.")  # Its help only points to a manual page.

# Runs a script as far as the end of its own reading of its arguments.
PARSE_ONLY = """
import argparse, runpy, sys
parse = argparse.ArgumentParser.parse_args
argparse.ArgumentParser.parse_args = lambda *given: sys.exit(not parse(*given))
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def _words(line):
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    return list(lexer)


def _output(command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    return done.stdout + done.stderr


def _require_flags(words, description):
    for word in words:
        if flag := re.match(r"--[\w-]+|-[A-Za-z]", word):
            described = re.search(rf"(?<![\w-]){flag[0]}(?![\w-])", description)
            assert described, f"{flag[0]} is no flag of: {shlex.join(words)}"


def _check_script(name, arguments, folder):
    script = ROOT / name
    assert os.access(script, os.X_OK), f"there is no command {name}"
    text = script.read_text()
    if "python" not in text.partition("\n")[0]:
        passes_on = "PYTEST_ARGUMENT" in text and any(word.startswith("-") for word in arguments)
        more = _output([sys.executable, "-m", "pytest", "--help"]) if passes_on else ""
        _require_flags([name, *arguments], text + more)
        return
    done = subprocess.run(
        [sys.executable, "-c", PARSE_ONLY, script, *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(script.parent)},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 0, done.stderr


def _check_program(folder, target, arguments):
    """Its build may not be there, so the sources stand for it."""
    targets = "".join(file.read_text() for file in (ROOT / folder).rglob("CMakeLists.txt"))
    assert f"add_executable({target} " in targets, f"there is no command {target}"
    sources = "".join(file.read_text() for file in (ROOT / folder).rglob("*.cc"))
    _require_flags([target, *arguments], re.sub(r"DEFINE_\w+\(\s*", "--", sources))


def _is_only_checked(line, folder):
    words, is_ours = _words(line), False
    for position, word in enumerate(words):
        arguments = list(
            itertools.takewhile(lambda w: w[:1] not in ";&|<>)", words[position + 1 :])
        )
        if SCRIPT.fullmatch(word):
            _check_script(word, arguments, folder)
            is_ours = True
        elif program := PROGRAM.fullmatch(word):
            _check_program(*program.groups(), arguments)
            is_ours = True
    if module := PEERS_MODULE.search(line):
        source = (TOOLS / f"{module[1].replace('.', '/')}.py").read_text()
        assert f'"{module[2]}"' in source, f"{module[1]} does not know {module[2]}"
        return True
    for pattern, describe in NOT_RUN.items():
        if re.search(pattern, line):
            if describe and not LISTS_NO_FLAGS.search(description := _output(describe)):
                _require_flags(words, description)
            return True
    return is_ours


def to_run(code, folder):
    """The lines that a test can run. It checks the others."""
    lines = code.replace("\\\n", " ").splitlines()
    return [line for line in lines if not _is_only_checked(line.strip(), folder)]
