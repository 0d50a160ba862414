"""Model and traced steps on two ranks, held against one process."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import oarlock as paddle
from executor.distributed.launching import LOCAL, MPIRUN, needs_mpi
from python.model.test_resume import SCRIPT, assert_same_results

pytestmark = needs_mpi


def launch(ranks, folder, *script):
    folder.mkdir(exist_ok=True)
    command = [*([*MPIRUN, *LOCAL, "-n", str(ranks)] if ranks > 1 else []), sys.executable, *script]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The results of one process, of rank 0 and of rank 1, and what the two jobs printed."""
    results, printed = [], []
    for ranks in (1, 2):
        folder = tmp_path_factory.mktemp("fits")
        done = launch(ranks, folder, Path(__file__).with_name("fits.py"))
        assert done.returncode == 0, done.stderr
        files = (folder / f"fits{rank}.pdparams" for rank in range(ranks))
        results += [paddle.load(file, return_numpy=True) for file in files]
        printed.append(done.stdout)
    return results, printed


@pytest.mark.parametrize(
    "name",
    [
        "passes of a set",
        "passes of a loader",
        "passes of a list",
        "weights from a set",
        "weights from a loader",
        "loaded",
        "epochs",
        "by hand",
        "distributed_model",
    ],
)
def test_each_rank_gets_the_bytes_of_one_process(runs, name):
    alone, *ranks = runs[0]
    for rank in ranks:
        np.testing.assert_equal(rank[name], alone[name])


def test_a_rank_loads_only_its_batches_and_only_the_first_prints(runs):
    (alone, first, second), printed = runs
    order = alone["read"]
    batches = [order[start : start + 8] for start in range(0, 51, 8)]
    assert first["read"] == np.concatenate(batches[::2]).tolist()
    assert second["read"] == np.concatenate([*batches[1::2], batches[0]]).tolist()
    assert len(printed[0].splitlines()) == len(printed[1].splitlines())


def test_a_stream_resumes_in_an_uneven_round(runs):
    for results in runs[0]:
        np.testing.assert_equal(*results["stream"])


def test_traces_take_a_ranks_share_of_the_cores_though_layers_came_first(runs):
    for results in runs[0]:
        assert len(set(results["threads"])) == 1


def test_a_killed_job_resumes_to_the_same_bytes(tmp_path):
    for name, moment in [("whole", "never"), ("broken", "batch:7"), ("broken", "never")]:
        done = launch(2, tmp_path / name, SCRIPT, moment)
        assert (done.returncode == 0) == (moment == "never"), done.stderr
    assert "at epoch 2, step 3" in done.stdout
    for rank in (0, 1):
        assert_same_results(tmp_path / "whole", tmp_path / "broken", rank)
