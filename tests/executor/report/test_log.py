"""The library's log, as Python's `logging` gets it."""

import logging

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import static
from support import python


@pytest.fixture
def lines(caplog):
    """Calls a function, and gives the lines that it has logged."""

    def during(action, level=logging.DEBUG):
        caplog.clear()
        with caplog.at_level(level, "oarlock"):
            action()
        return [record.getMessage() for record in caplog.records if record.name == "oarlock"]

    return during


def test_each_plan_has_a_line_with_its_reason(lines):
    x = static.data("x", [-1])
    y, z = x * 2, x[x > 0]
    exe, unfused = static.Executor(), static.BuildStrategy()
    unfused.enable_fusion = False

    def reasons(fetch, size, program=None, fill=1):
        feed = {"x": np.full(size, fill, "float32")}
        found = lines(lambda: exe.run(program, feed, [fetch]))
        return [line.partition(", since ")[2] for line in found if line.startswith("made a plan")]

    assert reasons(y, 3) == ["the program is new or has changed"]
    assert reasons(y, 3) == []
    assert reasons(y, 4) == ["the feed 'x' has the new shape [4]"]
    compiled = static.CompiledProgram(static.default_main_program(), unfused)
    assert reasons(y, 4, compiled) == ["the strategy is new"]
    assert reasons(z, 4)[0] == "the fetch list is new"
    assert reasons(z, 4, fill=0) == ["a size that depends on data is new"]
    paddle.set_flags({"FLAGS_cpu_isa": "portable"})
    assert reasons(z, 4, fill=0)[0] == "a flag has changed"


def test_each_pass_has_its_time_at_the_debug_level(lines):
    y = static.data("x", [2]).exp()

    def run():
        static.Executor().run(feed={"x": [1, 2]}, fetch_list=[y])

    timed = [line.split()[1] for line in lines(run, logging.DEBUG) if line.startswith("pass ")]
    assert timed[0] == "Lower"
    assert {"RemoveDeadCode", "AssignBuffers", "Fuse", "PlanRoot"} < set(timed)
    assert lines(run, logging.INFO) == []


def test_a_slow_kernel_is_named_with_its_line(lines):
    # No tuned kernel takes a convolution without channels.
    y = F.conv2d(static.data("x", [1, 0, 4, 4]), static.data("w", [2, 0, 3, 3]))
    feed = {"x": np.zeros((1, 0, 4, 4), "float32"), "w": np.zeros((2, 0, 3, 3), "float32")}
    found = lines(lambda: static.Executor().run(feed=feed, fetch_list=[y]))
    (line,) = (line for line in found if "falls back" in line)
    assert " falls back to the reference kernel, for test_log.py:" in line


def test_a_script_that_sets_up_no_log_prints_nothing():
    script = """
        import sys, oarlock as paddle
        sys.stderr = sys.stdout
        paddle.static.Executor().run(fetch_list=[paddle.rand([3]) // 3])
    """
    assert python(script) == ""
