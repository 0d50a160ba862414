import itertools
import os
import subprocess
import sys

import numpy as np
import pytest

from executor.distributed.launching import LOCAL, MPIRUN, needs_mpi, reports
from executor.distributed.scenarios import accumulated, lazy_rows
from gpu import needs_gpu
from support import TESTS

pytestmark = needs_mpi


@pytest.mark.parametrize("ranks", [0, 2, 3])
def test_ranks_give_the_bytes_of_one_process_that_accumulates(tmp_path, ranks):
    expected = accumulated(max(ranks, 1))
    for report in reports(ranks, "same_bytes", tmp_path):
        assert report == [expected] * 6


def test_a_lazy_step_changes_the_rows_that_any_rank_has_used(tmp_path):
    assert reports(2, "lazy_rows", tmp_path) == [lazy_rows(2)] * 2


@pytest.mark.gpu
@needs_gpu
def test_ranks_on_gpus_exchange_through_the_host(tmp_path):
    assert reports(2, "on_gpus", tmp_path) == [accumulated(2, width=8)] * 2


def test_buckets_start_during_backward_and_end_after_it(tmp_path):
    kernels, others = reports(2, "plan", tmp_path)
    assert kernels == others
    starts = [index for index, kernel in enumerate(kernels) if kernel == "start_exchange"]
    assert 3 <= len(starts) == kernels.count("finish_exchange") < 10  # Ten weights are trained.
    assert (
        starts[1] < kernels.index("recurrent_grad") < starts[-1] < kernels.index("finish_exchange")
    )
    (alone,) = reports(0, "plan", tmp_path)
    assert not any("exchange" in kernel for kernel in alone)


def test_each_bucket_starts_before_the_next_layers_products(tmp_path):
    kernels, _ = reports(2, "plan_without_a_loop", tmp_path)
    starts = [index for index, kernel in enumerate(kernels) if kernel == "start_exchange"]
    assert len(starts) >= 6
    assert all("product" in kernels[a:b] for a, b in itertools.pairwise(starts[:6]))


@pytest.mark.parametrize("ranks", [0, 3])
def test_collectives(tmp_path, ranks):
    found = reports(ranks, "collectives", tmp_path, FLAGS_num_threads="")
    size = len(found)
    x = np.array([[[1 + rank, 2 - rank]] for rank in range(size)], "float32")
    weight = size * (size + 1) / 2
    for rank, report in enumerate(found):
        assert report.pop("threads") <= max(len(os.sched_getaffinity(0)) // size, 1)
        assert report == {
            "SUM": x.sum(0).tolist(),
            "MAX": x.max(0).tolist(),
            "MIN": x.min(0).tolist(),
            "PROD": x.prod(0).tolist(),
            "AVG": (x.sum(0) * np.float32(1 / size)).tolist(),
            "broadcast": x[-1].tolist(),
            "gather": x.transpose(0, 2, 1).tolist(),
            "gradient": [[weight * (1 + (rank == size - 1) + (rank == 0))] * 2],
            "chosen": x.sum(0)[x.sum(0) > 3].tolist(),
            "flags": [other == 1 for other in range(size)],
            "empty": [0, 3],
            "long": weight,
            "device": rank,
        }


def test_a_checkpoint_resumes_exactly_and_loads_on_other_numbers_of_ranks(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    whole = reports(2, "epochs", tmp_path, "9")
    assert whole[0]["weights"] == whole[1]["weights"] and whole[0]["masks"] != whole[1]["masks"]
    saved = reports(2, "epochs", tmp_path, "6")[0]["weights"]
    assert os.listdir(tmp_path / "elsewhere") == ["position"]  # Rank 1 wrote no checkpoint.
    for report in reports(2, "epochs", tmp_path, "9", "resume"):
        assert (report["loaded"], report["weights"]) == (saved, whole[0]["weights"])

    saved = whole[0]["weights"]
    for ranks, last in ((3, "11"), (0, "12")):
        found = reports(ranks, "epochs", tmp_path, last, "resume")
        assert {report["loaded"] for report in found} == {saved}
        (saved,) = {report["weights"] for report in found} - {saved}


def test_all_ranks_learn_that_there_is_no_checkpoint_and_can_go_on(tmp_path):
    (error, weights), other = reports(2, "no_checkpoint", tmp_path)
    assert other == [f"rank 0: {error}", weights]


@pytest.mark.parametrize("launcher", [[], [*MPIRUN, *LOCAL, "-n", "2"]], ids=["alone", "mpirun"])
def test_the_script_of_the_manual(tmp_path, launcher):
    page = (TESTS.parent / "docs/distributed.md").read_text()
    script = page.partition("```python\n")[2].partition("```")[0]
    command = [*launcher, sys.executable, "-c", script]
    lines = subprocess.check_output(command, cwd=tmp_path, text=True, timeout=60).splitlines()
    assert len(lines) == 5 and float(lines[-1].split()[-1]) < 1e-3
    assert os.listdir(tmp_path) == ["checkpoint.oarckpt"]
