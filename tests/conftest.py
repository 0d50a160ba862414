"""Fixtures for all of the Python tests."""

import pytest

import oarlock as paddle
from gpu import SHARED_TESTS
from oarlock import static
from oarlock._graph import program
from oarlock._graph.mode import mode

pytest.register_assert_rewrite(
    "support", "executor.random.random_program", "operators.interchange.paddle.reference"
)

FLAGS = [
    "FLAGS_cpu_isa",
    "FLAGS_jit",
    "FLAGS_new_executor_sequential_run",
    "FLAGS_num_threads",
    "FLAGS_check_nan_inf",
    "FLAGS_backward_do_mirror",
    "FLAGS_memory_opt",
    "FLAGS_cublas_allow_tf32",
    "FLAGS_cudnn_allow_tf32",
    "FLAGS_cudnn_deterministic",
    "FLAGS_new_executor_use_cuda_graph",
]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SHARED_TESTS.search(item.nodeid):
            item.add_marker(pytest.mark.gpu)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In a build without the ONNX Runtime back end, a test that asks for it is skipped."""
    from support import has_onnxruntime_back_end

    report = yield
    asked = report.failed and "has no ONNX Runtime back end" in report.longreprtext
    if asked and not has_onnxruntime_back_end():
        report.outcome = "skipped"
        report.longrepr = (str(item.path), None, "this build has no ONNX Runtime back end")
    return report


@pytest.fixture(autouse=True)
def fresh_state():
    """Each test has its own default programs, scope, names, seed and flags."""
    flags = paddle.get_flags(FLAGS)
    with (
        static.program_guard(static.Program(), static.Program()),
        static.scope_guard(static.Scope()),
        paddle.utils.unique_name.guard(),
    ):
        paddle.seed(0)
        yield
    paddle.set_flags(flags)


@pytest.fixture
def values(fresh_state, monkeypatch):
    """Leaves the guard, so that functions and layers give values."""
    guards = program._shared_stack[1:]
    del program._shared_stack[1:]
    monkeypatch.setattr(mode, "gives_values", True)
    monkeypatch.setattr(mode, "journal", None)
    yield
    program._shared_stack.extend(guards)


@pytest.fixture(
    params=[(True, False), (True, True), (False, False), (False, True)],
    ids=["fused", "fused-sequential", "unfused", "unfused-sequential"],
)
def run(request):
    """A Runner on two threads: the test is repeated fused and unfused, under both schedulers."""
    from support import Runner

    fused, sequential = request.param
    return Runner(fused=fused, sequential=sequential)
