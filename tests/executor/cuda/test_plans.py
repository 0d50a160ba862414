"""What a plan for the GPU does where. These need no device."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from gpu import needs_plugin
from measuring.workloads import oarlock_side
from measuring.workloads.definitions import WORKLOADS
from oarlock import static
from operators import test_declarations as declared
from support import variable, walk

pytestmark = needs_plugin


def explain(fetches, program=None, **feed):
    return static.Executor(paddle.CUDAPlace(0)).explain(program, feed, fetches)


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_training_step_is_one_graph_that_never_visits_the_host(name):
    program, _, feed, loss = oarlock_side.build(name)
    plan = explain([loss], program, **feed)
    assert plan.on_gpu and plan.captured and not plan.side_by_side
    assert "as a CUDA graph" in str(plan)
    for instruction in walk(plan.instructions):
        assert not (instruction.waits or instruction.downloaded_bytes), instruction
        assert instruction.kernel not in ("pack", "product+epilogue")


def test_copies_to_the_host_are_shown():
    x = static.data("x", [3, 3], "float64")
    plan = explain([paddle.linalg.cholesky(x + 1).sum()], x=np.eye(3))
    (hosted,) = (each for each in plan.instructions if each.waits)
    assert (hosted.kernel, hosted.downloaded_bytes, hosted.uploaded_bytes) == ("cholesky", 72, 72)
    assert not plan.captured
    assert "on the host: copies 72 bytes there, waits, and copies 72 back" in str(plan)


def test_every_operator_runs_on_the_gpu_or_shows_its_copies():
    on_host = set()
    for case in declared.CASES:
        arrays = declared.draw(case, case.inputs[0], case.dtypes[0])
        function = declared.Function(case.build, arrays)
        feed = {f"x{i}": array for i, array in enumerate(arrays)}
        try:
            plan = explain(function.outputs, function.program, **feed)
        except RuntimeError as error:  # Sizes that depend on data are computed on the device.
            assert "the GPU needs" in str(error), case.name
            continue
        for each in walk(plan.instructions):
            if each.downloaded_bytes or each.uploaded_bytes:
                assert each.waits and "on the host: copies" in str(plan), case.name
                on_host.add(each.kernel)
    algebra = "cholesky eigh lu lu_solve qr substitute svd"
    others = "best_paths check_finite convolve_bytes pack_bytes print py_func stored suppress"
    assert on_host == {*algebra.split(), *others.split()}


def test_a_branch_waits_for_its_condition_and_copies_nothing():
    x = static.data("x", [4])
    plan = explain([static.nn.cond(x.sum() > 0, lambda: x + 1, lambda: x * 2)], x=np.ones(4, "f"))
    assert [each.kernel for each in walk(plan.instructions) if each.waits] == ["cond"]
    assert not any(each.downloaded_bytes for each in walk(plan.instructions))
    assert not plan.captured


def test_an_index_check_and_random_numbers_wait_for_nothing():
    ids = static.data("ids", [5], "int64")
    assert explain([F.dropout(static.nn.embedding(ids, [7, 3]))], ids=np.arange(5)).captured


def test_the_flag_turns_capture_off():
    paddle.set_flags({"FLAGS_new_executor_use_cuda_graph": False})
    assert not explain([static.data("x", []) + 1], x=np.float32(1)).captured


def test_a_library_never_writes_a_weight_since_it_would_not_stop_for_a_failure():
    x, y = variable("x", [4, 4]), static.data("y", [4, 4])
    w = static.create_global_var([4, 4], 1, "float32", persistable=True)
    paddle.assign(static.gradients([x @ y], [x], [w * 2])[0], w)
    feed = dict.fromkeys("xy", np.ones((4, 4), "f"))
    assert static.Executor().explain(None, feed).instructions[-1].kernel == "product"
    assert [each.kernel for each in explain([], **feed).instructions][-2:] == ["product", "commit"]


def test_a_budget_bounds_the_arena():
    training = oarlock_side.build("gpt")
    plain = explain([training.loss], training.program, **training.feed).peak_bytes
    program = training.compiled({"memory_budget": plain // 2})
    assert explain([training.loss], program, **training.feed).peak_bytes <= plain // 2


def test_places():
    assert static.cuda_places() == [paddle.CUDAPlace(0)] == [static.Executor("gpu").place]
    try:
        assert paddle.set_device("gpu:1") == static.Executor().place == paddle.CUDAPlace(1)
        assert paddle.get_device() == "gpu:1"
    finally:
        paddle.set_device("cpu")
    for bad in (lambda: paddle.CUDAPlace(-1), lambda: static.Executor("xpu:0")):
        with pytest.raises(ValueError, match=r"-1|xpu"):
            bad()
