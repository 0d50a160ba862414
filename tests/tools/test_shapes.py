"""tools/measure shapes, and the results of the programs that it times."""

import subprocess
import sys

import numpy as np
import pytest

from measuring import cli
from measuring.common.environment import TOOLS
from measuring.workloads.linear_programs import ACCESSES, LOOPS, MASKED_ROWS, PROGRAMS, WIDTH
from oarlock import static
from support import assert_close

COUNT = 5


def run(name, backward):
    job = PROGRAMS[name].build(COUNT, backward)
    return job.feed, job.run(static.Executor(num_threads=1))


def expected(access, x=None, table=None, ids=None):
    """The result of a program, and the gradient of the sum of its squares."""
    times = np.arange(COUNT)
    if access == "write":
        angles = x + times[:, None]
        return np.sin(angles), np.sin(2 * angles).sum(0)
    rows = np.eye(len(table))
    reads = {"row": rows[times], "pair": rows[times] + rows[times + 1], "embedding": rows[ids]}
    terms = np.tanh(reads[access] @ table)
    return terms.sum(0), reads[access].T @ (2 * terms.sum(0) * (1 - terms**2))


@pytest.mark.parametrize("form", LOOPS)
@pytest.mark.parametrize("access", ACCESSES)
def test_rows_are_read_and_written_as_in_numpy(access, form):
    feed, results = run(f"{access}_{form}", backward=True)
    assert_close(results, expected(access, **feed))


def test_the_onnx_loop_gives_a_row_for_each_iteration():
    feed, (rows,) = run("onnx_loop", backward=False)
    assert rows.shape == (COUNT, WIDTH)
    assert_close([rows], [np.tanh(np.vstack([feed["x"], rows[:-1]]) + feed["x"])])


def test_each_masked_layer_selects_some_of_the_rows():
    feed, (result, *gradients) = run("masked_layers", backward=True)
    h = feed["h"]
    for layer in range(COUNT):
        selected = h[h[:, layer] > 0]
        assert 0 < len(selected) < MASKED_ROWS
        h = h - 0.001 * np.tanh(selected @ feed["w"]).sum(0)
    assert_close([result], [h])
    assert [each.shape for each in gradients] == [x.shape for x in feed.values()]


def test_the_three_tables():
    options = "--rounds 1 --lengths 2 --epochs 2 --count 2 --seconds 0 --requests 20 --programs"
    command = [
        sys.executable,
        TOOLS / "measure",
        "shapes",
        *options.split(),
        "row_rnn",
        "onnx_loop",
    ]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    lines = [line for line in result.stdout.splitlines() if line.startswith("|")]
    assert [name for line in lines if "--" not in (name := line.split("|")[1].strip())] == [
        *("Model", "BiLSTM", "Transformer"),
        *("Program", "`y[t]`, in StaticRNN", "`y[t]`, in StaticRNN", "ONNX `Loop`, scan outputs"),
        *("Requests", "0", "2", "5", "10", "20"),
    ]
    assert " - |" not in result.stdout


def test_a_program_that_fails_gets_dashes_and_fails_the_command(monkeypatch, capsys):
    monkeypatch.setitem(PROGRAMS, "onnx_loop", PROGRAMS["onnx_loop"]._replace(has_gradient=True))
    options = "--only scaling --programs onnx_loop --rounds 1 --count 2 --seconds 0"
    with pytest.raises(SystemExit, match=r"did not finish: onnx_loop \(with backward\)"):
        cli.main(["shapes", *options.split()])
    assert capsys.readouterr().out.count(" - |") == 6
