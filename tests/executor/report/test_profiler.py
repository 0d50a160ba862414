"""oarlock.profiler."""

import json
import re
from collections import Counter

import pytest

import oarlock as paddle
from oarlock import static
from oarlock.profiler import Profiler
from support import Runner, assert_same_bytes, noise

FEED = {"x": noise(32, 64), "w": noise(64, 64)}


def model():
    x, w = static.data("x", [32, 64]), static.data("w", [64, 64])
    rnn = static.nn.StaticRNN(steps=5)
    with rnn.step():
        h = rnn.memory(x)
        rnn.update_memory(h, paddle.tanh(h @ w))
    return [rnn.final(h).sum()]


def test_rows_count_the_runs_inside_it(run):
    fetches = model()
    expected = run(fetches, **FEED)
    with Profiler() as profile:
        for _ in range(3):
            assert_same_bytes(run(fetches, **FEED), expected)
    run(fetches, **FEED)
    assert {("." in row.position, row.calls) for row in profile.rows} == {(False, 3), (True, 15)}
    assert sum(row.flops for row in profile.rows if "." in row.position) >= 15 * 2 * 32 * 64 * 64


def test_the_table_shows_instructions_and_source_lines(run, capsys):
    with Profiler() as profile:
        run(model(), **FEED)
    profile.summary()
    table = capsys.readouterr().out
    for text in ("GFLOP/s", "matmul", "rnn.update_memory(h, paddle.tanh(h @ w))"):
        assert text in table


def test_the_table_leads_with_kernels_and_counts_nothing_twice(run):
    x = static.data("x", [32, 64])
    branch = static.nn.cond(x.sum() > 0, lambda: paddle.exp(x), lambda: paddle.sin(x))
    w = static.data("w", [64, 64])
    rnn = static.nn.StaticRNN(steps=5)
    with rnn.step():
        h = rnn.memory(branch)
        rnn.update_memory(h, paddle.tanh(h @ w))
    fetches = [rnn.final(h)]
    with Profiler() as profile:
        run(fetches, **FEED)
    rows = profile.rows
    calls, times = Counter(), Counter()
    for row in rows:
        if not any(other.position.startswith(f"{row.position}.") for other in rows):
            calls[row.instruction.kernel] += row.calls
            times[row.instruction.kernel] += row.nanoseconds
    assert "cond" in {row.instruction.kernel for row in rows} - set(calls)

    header, *lines = str(profile).split("\n\n")[0].splitlines()
    assert header.split() == ["ms", "share", "GFLOP/s", "calls", "kernel"]
    cells = [line.split() for line in lines]
    assert {each[-1]: int(each[-2]) for each in cells} == dict(calls)
    shown = [float(each[0]) for each in cells]
    assert shown == sorted(shown, reverse=True)
    assert shown == pytest.approx([times[each[-1]] / 1e6 for each in cells], abs=1e-3)


@pytest.mark.parametrize("plans", [1, 3, 230])
def test_plans_are_named_and_only_the_costliest_of_many_instructions_show(plans):
    y, run = paddle.tanh(static.data("x", [-1])), Runner()
    with Profiler() as profile:
        for size in range(1, plans + 1):
            run([y], x=noise(size))
            run([y], x=noise(size))
    assert [row.calls for row in profile.rows] == [2] * plans
    table = str(profile).split("\n\n")[1]
    titles = re.findall(r"(?m)^plan (\d+): x float32\[(\d+)\]$", table)
    assert all(int(size) == int(number) + 1 for number, size in titles)
    assert len(titles) == {1: 0, 3: 3, 230: 200}[plans]
    assert table.endswith("the 200 costliest of 230 instructions.") == (plans == 230)
    if plans == 230:
        times = [row.nanoseconds for row in profile.rows]
        assert sorted(times[int(number)] for number, _ in titles) == sorted(times)[-200:]


def test_the_chrome_trace_has_a_lane_for_each_thread(run, tmp_path):
    with Profiler() as profile:
        run(model(), **FEED)
    profile.export(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert {event["tid"] for event in events if event["ph"] == "M"} == {0, 1}
    assert len(spans) == len(profile.events)
    assert {span["args"]["step"] for span in spans} == set(range(-1, 5))


def test_an_empty_profile_and_a_nested_one():
    with Profiler() as profile, pytest.raises(RuntimeError, match="already"):
        Profiler().start()
    assert (profile.rows, profile.events) == ([], [])
    assert "instruction" in str(profile)
