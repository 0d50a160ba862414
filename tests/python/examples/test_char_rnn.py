import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from oarlock import static

COMMAND = [sys.executable, "-m", "oarlock.examples.char_rnn"]
TEXT = "the quick brown fox jumps over the lazy dog — twice.\n" * 40


@pytest.fixture(autouse=True)
def in_a_folder_with_a_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("fox.txt").write_text(TEXT, "utf-8")


def attempt(*args):
    return subprocess.run([*COMMAND, *map(str, args)], capture_output=True, text=True)


def run(*args):
    result = attempt(*args)
    assert result.returncode == 0, result.stderr
    return result.stdout


def train(*args):
    return run("--text", "fox.txt", *args)


def refusal(*args):
    result = attempt(*args)
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    return line


def held_out_loss(output):
    return float(re.search(r"^held-out loss: (\d+\.\d{3})$", output, re.M)[1])


def saved(prefix):
    return [Path(prefix + extension).read_bytes() for extension in (".oarckpt", ".oarmodel")]


def test_it_learns_samples_and_saves_a_model_that_predicts():
    output = train("--steps", 50, "--save", "models/fox.v1")
    assert held_out_loss(output) < 0.3
    assert "quick brown fox" in output

    alphabet = sorted(set(TEXT))
    state = np.zeros((1, 128), "float32")
    feed = {"ids": [[alphabet.index(c)] for c in "the quic"], "h": state, "c": state}
    with static.scope_guard(static.Scope()):
        program, feeds, fetches = static.load_inference_model("models/fox.v1")
        logits, _, _ = static.Executor().run(program, feed, fetches)
    assert feeds == list(feed)
    assert alphabet[logits[-1, 0].argmax()] == "k"


def test_without_a_text_it_reads_the_python_manual():
    assert held_out_loss(run("--steps", 5)) < 4.6
    assert all(saved("char_rnn"))


def test_resuming_threads_and_scheduler_change_no_byte():
    whole = train("--steps", 5, "--seed", 7, "--threads", 2)
    expected = saved("char_rnn")
    train("--steps", 2, "--seed", 7, "--threads", 1, "--force_sequential_run", "--save", "part")
    train("--steps", 1, "--resume", "part.oarckpt", "--threads", 3)
    train("--steps", 1, "--resume", "part", "--save", "char_rnn")
    assert train("--steps", 1, "--resume") == whole
    assert saved("char_rnn") == expected
    train("--steps", 5, "--seed", 8)
    assert saved("char_rnn") != expected


def test_ctrl_c_saves_and_says_how_to_go_on():
    with subprocess.Popen(
        [*COMMAND, "--text", "fox.txt", "--steps", "100000", "--save", "my model"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        progress = b""
        while b"loss" not in progress:
            assert process.poll() is None, progress
            progress += os.read(process.stderr.fileno(), 4096)
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate(timeout=60)
    assert process.returncode == 130 and b"Traceback" not in errors
    step, options = re.fullmatch(r"Saved at step (\d+)\..*: (.*)\n", output.decode()).groups()
    *options, steps_left = shlex.split(options)
    assert int(step) + int(steps_left) == 100000
    run(*options, 1)
    train("--steps", int(step) + 1)
    assert saved("my model") == saved("char_rnn")


def test_resuming_what_does_not_fit_is_refused():
    assert "no checkpoint at char_rnn.oarckpt" in refusal("--resume")
    train("--steps", 0)
    before = saved("char_rnn")
    Path("reversed.txt").write_text(TEXT[::-1], "utf-8")
    assert "another text" in refusal("--resume")
    assert "another text" in refusal("--resume", "--text", "reversed.txt")
    assert "--seed 0, not 1" in refusal("--resume", "--text", "fox.txt", "--seed", 1)
    assert saved("char_rnn") == before
    Path("char_rnn.oarckpt").write_bytes(before[0][:-100])
    assert "char_rnn.oarckpt" in refusal("--resume", "--text", "fox.txt")


def test_bad_files_get_one_line():
    Path("short.txt").write_text(TEXT[:1009], "utf-8")
    Path("empty.txt").touch()
    Path("binary").write_bytes(bytes(range(256)) * 10)
    assert "too short: it has 1,009 characters" in refusal("--text", "short.txt")
    assert "too short" in refusal("--text", "empty.txt")
    assert "binary is not a text file" in refusal("--text", "binary")
    assert "cannot read absent.txt" in refusal("--text", "absent.txt")
    assert "Is a directory" in refusal("--text", ".")
    assert "cannot save in fox.txt" in refusal("--save", "fox.txt/model")


def test_the_shortest_text():
    Path("fox.txt").write_text(TEXT[:1010], "utf-8")
    assert held_out_loss(train("--steps", 1)) > 0


@pytest.mark.parametrize("args", [("--steps", -1), ("--threads", 0), ("--seed", 2**63)])
def test_bad_numbers(args):
    result = attempt(*args)
    assert result.returncode == 2 and f"{args[0]} must be" in result.stderr


DATA = os.environ.get("OARLOCK_TEST_DATA")
SHAKESPEARE = DATA and Path(DATA, "text/tinyshakespeare.txt").resolve()


@pytest.mark.skipif(
    not DATA, reason="set OARLOCK_TEST_DATA to the folder that holds text/tinyshakespeare.txt"
)
def test_the_defaults_learn_shakespeare():
    assert held_out_loss(run("--text", SHAKESPEARE)) <= 1.70
