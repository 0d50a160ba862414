"""oarlock.profiler."""

import json

import pytest

import oarlock as paddle
from oarlock import static
from oarlock.profiler import Profiler
from support import assert_same_bytes, noise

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
