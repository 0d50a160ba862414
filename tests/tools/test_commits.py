"""tools/measure commits, in a small repository whose build only wraps this interpreter."""

import subprocess
import sys

import numpy as np
import pytest

import oarlock as paddle
from measuring import cli, commits
from measuring.common import builds, paired
from measuring.serving import paddle_comparison
from oarlock import static

# Each build adds a line to a log. Its Python first runs the tree's `change.py`.
SETUP = f"""#!/bin/sh
cd "$(dirname "$0")/.."
echo "$PWD" >>"$BUILD_LOG"
test ! -e "$BUILD_LOG.fails" || exit 3
mkdir -p .venv/bin
cp change.py .venv/sitecustomize.py
cat >.venv/bin/python <<END
#!/bin/sh
PYTHONPATH="$PWD/.venv:\\$PYTHONPATH" exec "{sys.executable}" "\\$@"
END
chmod +x .venv/bin/python
"""
WRAP_RUN = """
import time
from oarlock import static
run = static.Executor.run
static.Executor.run = lambda *args, **named: {}
"""
SLOWER = WRAP_RUN.format("time.sleep(0.1) or run(*args, **named)")
OTHER_LOSS = WRAP_RUN.format("[1.001 * each for each in run(*args, **named)]")


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """HEAD can be built, and HEAD~1 is from before there was a tools/setup."""
    root = tmp_path / "repository"
    (root / "tools").mkdir(parents=True)

    def git(*args):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *identity, *args], cwd=root, check=True, capture_output=True)

    git("init")
    git("commit", "--allow-empty", "-m", "Start")
    (root / "change.py").touch()
    (root / "tools/setup").write_text(SETUP)
    (root / "tools/setup").chmod(0o755)
    git("add", ".")
    git("commit", "-m", "Add a build")
    monkeypatch.setattr(commits, "ROOT", root)
    monkeypatch.setenv("BUILD_LOG", str(tmp_path / "builds"))
    return root


def measure(*args, rounds=1):
    cli.main(["commits", "--seconds=0", f"--rounds={rounds}", *map(str, args)])


def last_row(capsys):
    line = [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")][-1]
    return [cell.strip() for cell in line.split("|")[1:-1]]


def test_a_slower_working_tree_is_found(repository, capsys):
    (repository / "change.py").write_text(SLOWER)
    measure("HEAD", "--workloads", "mlp", rounds=2)
    name, before, after, ratio, low, high, verdict = last_row(capsys)
    assert (name, verdict) == ("mlp", "too few rounds")
    assert float(before) < 100 <= float(after)
    assert 1 < float(low) <= float(ratio) <= float(high)


def test_another_first_loss_fails_after_the_table(repository, capsys):
    (repository / "change.py").write_text(OTHER_LOSS)
    with pytest.raises(SystemExit, match="different results for mlp"):
        measure("HEAD", "--workloads", "mlp")
    assert last_row(capsys)[0] == "mlp"


def test_a_side_that_cannot_run_is_named(repository):
    (repository / "change.py").write_text(WRAP_RUN.format("1 / 0"))
    with pytest.raises(SystemExit, match=r"mlp failed \(Working tree\): ZeroDivisionError"):
        measure("HEAD", "--workloads", "mlp")


def test_a_served_model_is_timed(repository, tmp_path, monkeypatch, capsys):
    image = static.data("image", [1, 3, 48, 192])
    static.save_inference_model(tmp_path / "model", [image], [paddle.tanh(image)])
    monkeypatch.setattr(paddle_comparison, "files_of", lambda *_: [tmp_path / "model.oarmodel"])
    measure("HEAD", "--models", "classifier", "--data", tmp_path)
    name, before, after, *_ = last_row(capsys)
    assert name == "PP-OCR classifier" and float(before) > 0 and float(after) > 0


def test_the_sides_alternate_and_each_round_has_new_processes(repository, monkeypatch):
    events = []

    class Worker:
        first_loss = 1.0

        def __init__(self, python, *_, **__):
            self.side = "a" if "commits" in python.removeprefix(str(repository)) else "b"
            events.append(self.side.upper())

        def sample(self, _):
            events.append(self.side)
            return [1.0]

        def close(self):
            events.append(".")

    monkeypatch.setattr(commits, "Worker", Worker)
    measure("HEAD", "--workloads", "mlp", rounds=2)
    assert "".join(events) == "ABabbaabba..BAbaabbaab.."


def test_a_commit_is_built_once_but_again_after_a_failure(repository, tmp_path):
    commit = builds.resolve(repository, "HEAD")
    (tmp_path / "builds.fails").touch()
    with pytest.raises(ValueError, match="tools/setup failed with status 3"):
        builds.built(repository, commit)
    (tmp_path / "builds.fails").unlink()
    assert builds.built(repository, commit) == builds.built(repository, commit)
    assert (tmp_path / "builds").read_text() == 2 * f"{repository}/build/commits/{commit}\n"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["absent"], "'absent' names no commit"),
        ([""], "'' names no commit"),
        (["HEAD:tools"], "names no commit"),
        (["HEAD~1..HEAD"], "names no commit"),
        (["^HEAD"], "names no commit"),
        (["HEAD~1", "--workloads", "mlp"], "has no tools/setup"),
        (["HEAD", "--models", "detector"], "--models needs --data"),
        (["HEAD", "--models", "detector", "--data", "absent"], "there is no paddle/.* in absent"),
    ],
)
def test_bad_input_is_refused_before_any_build(repository, tmp_path, args, message):
    with pytest.raises(SystemExit, match=message):
        measure(*args)
    assert not (tmp_path / "builds").exists()


def test_the_interval_is_that_of_the_sign_test():
    """Tables of that test give the 3rd and the 10th of 12 values, and the extremes of 6."""
    assert paired.ratio([2] * 12, range(24, 0, -2)) == (6.5, 3, 10, True)
    assert paired.ratio([1] * 6, range(1, 7)) == (3.5, 1, 6, True)
    assert paired.ratio([1] * 5, [2] * 5).verdict == "too few rounds"


def test_a_small_change_is_told_from_a_drift_that_both_sides_share():
    random = np.random.default_rng(0)

    def verdicts(change):
        drift = random.uniform(1, 1.4, (200, 12))
        before, after = drift * random.normal(1, 0.01, (2, 200, 12))
        return [paired.ratio(a, change * b).verdict for a, b in zip(before, after, strict=True)]

    assert set(verdicts(1.05)) == {"slower"} and set(verdicts(0.95)) == {"faster"}
    assert verdicts(1).count("within the noise") >= 185
