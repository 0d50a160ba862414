"""Each fault ends in an error that names it, and in no hang: `launch` has a time limit."""

import re

import pytest

from executor.distributed import scenarios
from executor.distributed.launching import LOCAL, launch, needs_mpi, reports
from oarlock import static

pytestmark = needs_mpi


def others(done, ranks):
    assert done.returncode != 0
    return [done.reports[rank] for rank in range(ranks) if rank != 1]


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("width", r"ranks differ.* rank 1 is at broadcast from rank 0 of 'gru.*\[72, 8\]"),
        ("axis", r"ranks differ.* rank 1 is at the mean of the gradients in program"),
        *[
            (how, r"ranks \d and 1 have different weights or seeds")
            for how in ("rate", "seed", "frozen")
        ],
    ],
)
def test_ranks_that_differ(tmp_path, ranks, how, message):
    for report in others(launch(ranks, "differing", tmp_path, how), ranks):
        assert re.match(f"RuntimeError: .*{message}", report)


def assert_the_checkpoint_is_whole(folder):
    weights = static.load_program_state(folder / "checkpoint")
    trainer = scenarios.Trainer()
    trainer.main.set_state_dict(weights, trainer.scope)
    assert trainer.weights() == (folder / "saved0").read_text()


FAULTS = {
    "short": "rank 1 has ended, while .* the same number of steps",
    "short_then_barrier": "ranks differ .* but rank 1 is at barrier",
    "raise": "rank 1 has failed: it ended with status 1",
    "bad_label": "rank 1 has failed: cross_entropy: label 99 is out of range",
    "SIGSTOP": r"rank 1 did not answer within 2 s \(FLAGS_distributed_timeout\)",
}


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.parametrize("kind", FAULTS)
def test_a_rank_that_goes_wrong(tmp_path, ranks, kind):
    done = launch(ranks, "fault", tmp_path, kind)
    for report in others(done, ranks):
        assert re.match(f"RuntimeError: .*{FAULTS[kind]}", report)
    if kind == "bad_label":
        assert "rank 1 has left the others after an error: cross_entropy" in done.reports[1]
    assert_the_checkpoint_is_whole(tmp_path)


@pytest.mark.parametrize("ranks", [2, 3])
def test_a_rank_that_dies(tmp_path, ranks):
    done = launch(ranks, "fault", tmp_path, "SIGKILL")
    assert done.returncode != 0 and re.search(r"rank 1 .* on\ssignal 9", done.stderr + done.stdout)
    assert_the_checkpoint_is_whole(tmp_path)


def test_a_death_that_the_launcher_lets_pass(tmp_path):
    done = launch(2, "fault", tmp_path, "SIGKILL", options=[*LOCAL, "--enable-recovery"])
    assert "rank 1 did not answer within 2 s" in done.reports[0]


def test_a_rank_that_never_joins(tmp_path):
    (report,) = others(launch(2, "absent", tmp_path, FLAGS_distributed_timeout="2"), 2)
    assert "not all ranks have started within 2 s" in report


def test_a_rank_that_never_ends(tmp_path):
    done = launch(2, "stuck_at_the_end", tmp_path, FLAGS_distributed_timeout="3")
    assert done.returncode != 0 and "rank 1 did not answer within 3 s" in done.stderr


def test_the_children_of_a_rank_are_no_ranks(tmp_path):
    assert reports(2, "children", tmp_path) == [["1", 7]] * 2


def test_slurm_without_mpi_is_not_taken_for_a_process_alone(tmp_path):
    assert "give it --mpi=pmix" in launch(0, "plan", tmp_path, SLURM_STEP_NUM_TASKS="4").reports[0]


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"PMI_RANK": "0", "PMI_SIZE": "4"}, "as rank 0 of 4, but MPI has it as rank 0 of 1"),
        ({"PMI_RANK": "2"}, "as rank 2, but MPI has it as rank 0 of 1"),
        ({"RANK": "1", "WORLD_SIZE": "2"}, "torchrun has started 2 processes without MPI"),
        ({"PADDLE_TRAINER_ID": "0", "PADDLE_TRAINERS_NUM": "3"}, "started 3 processes without"),
    ],
)
def test_a_launcher_that_mpi_does_not_confirm(tmp_path, variables, message):
    assert message in launch(0, "plan", tmp_path, **variables).reports[0]
