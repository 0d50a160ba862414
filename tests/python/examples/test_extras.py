"""What the examples do where the extra "examples" is not installed."""

import subprocess
import sys

import pytest

# None in sys.modules makes an import fail.
WITHOUT_EXTRAS = """
import runpy, sys
sys.modules.update(dict.fromkeys(["charset_normalizer", "matplotlib", "PIL", "tokenizers"]))
runpy.run_module(f"oarlock.examples.{sys.argv.pop(1)}", run_name="__main__")
"""


def attempt(folder, command):
    arguments = [sys.executable, "-c", WITHOUT_EXTRAS, *command.split()]
    return subprocess.run(arguments, cwd=folder, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize(
    "command",
    [
        "char_rnn --text words.txt",
        "gpt --text words.txt",
        "fashion_mnist",
        "generate model words",
        "seq2seq",
        "simulator",
        "ocr page.png --detector d --recogniser r --alphabet words.txt",
    ],
)
def test_a_missing_extra_is_named_before_any_training(tmp_path, command):
    (tmp_path / "words.txt").write_text("words " * 1000)
    result = attempt(tmp_path, command)
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()  # So there was no progress bar.
    assert "pip install 'oarlock[examples]'" in line


def test_the_default_example_needs_no_extra(tmp_path):
    result = attempt(tmp_path, "char_rnn --steps 1")
    assert result.returncode == 0 and "held-out loss" in result.stdout, result.stderr
