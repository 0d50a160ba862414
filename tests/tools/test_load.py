"""Short versions of what tools/measure load measures, without its timings."""

import json

import pytest

from measuring.load import out_of_memory, small_models
from oarlock import static
from support import python


def measured(module, call):
    """In a new process, whose heap has no holes and which has no threads to lose in a fork."""
    script = f"import json; from measuring.load.{module} import *; print(json.dumps({call}))"
    return json.loads(python(script))


@pytest.mark.parametrize("sizes", ["training_sizes", "prediction_sizes"])
def test_new_shapes_keep_memory_flat(sizes):
    """The cache of plans is full at the first of the two, and 2,500 new shapes lie between."""
    _, early, late = measured("endurance", f"{sizes}(runs=5000, shapes=5000)")["allocated"]
    assert late - early < 500_000


def test_kills_during_saves_lose_no_checkpoint():
    in_saves, _, lost = measured("endurance", "kill_saves(10)")
    assert (in_saves, lost) == (10, 0)


def test_running_out_of_memory_is_an_exception_after_which_all_works():
    outcomes = measured(
        "out_of_memory", "{name: sorted(outcomes_under_limits(name, points=8)) for name in TRIALS}"
    )
    assert outcomes == {
        name: [out_of_memory.REFUSED, out_of_memory.DONE] for name in out_of_memory.TRIALS
    }


@pytest.mark.parametrize("name", ["starting threads", "making a predictor"])
def test_no_limit_ends_the_process(name):
    """Where a thread or a JSON tree gets its first bytes, only a few of the limits matter."""
    outcomes = measured("out_of_memory", f"sorted(outcomes_under_limits({name!r}, points=513))")
    assert outcomes == [out_of_memory.REFUSED, out_of_memory.DONE]


def test_idle_workers_use_no_cpu():
    workers, nanoseconds, wakeups = measured("contention", "idle_workers(threads=4, seconds=0.2)")
    assert (workers, nanoseconds, wakeups) == (3, 0, 0)


def size_of_plan(model, steps=3, rows=4):
    feed = {"x": model.batch(steps, rows)}
    plan = static.Executor(num_threads=1).explain(
        model.program, feed, [model.loss], scope=model.scope
    )
    instructions = [inner for outer in plan.instructions for inner in [outer, *outer.body]]
    return len(instructions), sum(len(each.depends_on) for each in instructions), plan.peak_bytes


@pytest.mark.parametrize(
    "size",
    [
        pytest.param(lambda n: size_of_plan(small_models.plain(8, layers=20 * n)), id="layers"),
        pytest.param(lambda n: size_of_plan(small_models.recurrent(8, 20 * n)), id="in a step"),
        pytest.param(lambda n: size_of_plan(small_models.recurrent(8, 1, 20 * n)), id="states"),
        pytest.param(lambda n: size_of_plan(small_models.recurrent(8), steps=99 * n), id="steps"),
        pytest.param(lambda n: size_of_plan(small_models.recurrent(8), rows=99 * n), id="batch"),
    ],
)
def test_instructions_edges_and_bytes_grow_no_faster_than_the_work(size):
    for small, large in zip(size(1), size(10), strict=True):
        assert large <= 11 * small
