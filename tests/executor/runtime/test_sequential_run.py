"""The contract of BuildStrategy.force_sequential_run."""

import itertools

import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import static
from support import Runner, executor, noise, python

FLAG = "FLAGS_new_executor_sequential_run"
FEED = {"x": noise(4, 128), "w": noise(128, 128)}


def towers(x, w):
    """Independent branches, written layer by layer across them: worth running side by side."""
    hidden = [x + i for i in range(8)]
    for _ in range(8):
        hidden = [paddle.tanh(h @ w) for h in hidden]
    return F.softmax(paddle.add_n(hidden))


def inputs():
    return static.data("x", [4, 128]), static.data("w", [128, 128])


def in_a_loop(x, w):
    rnn = static.nn.StaticRNN(steps=3, reverse=True)
    with rnn.step():
        h = rnn.memory(x)
        rnn.update_memory(h, towers(h, w))
    return rnn.final(h) * 2


@pytest.mark.parametrize("name", ["force_sequential_run", "sequential_run"])
def test_both_properties_are_one_switch(name):
    paddle.set_flags({FLAG: False})
    y, strategy = towers(*inputs()), static.BuildStrategy()
    strategy.enable_fusion = False
    program = static.CompiledProgram(static.default_main_program(), strategy)
    assert executor(2).explain(program, FEED, [y]).side_by_side
    setattr(strategy, name, True)
    assert strategy.force_sequential_run is strategy.sequential_run is True
    assert not executor(2).explain(program, FEED, [y]).side_by_side
    with pytest.raises(TypeError, match="must be a bool"):
        setattr(strategy, name, "no")


def test_a_misspelt_property_is_refused():
    with pytest.raises(AttributeError):
        static.BuildStrategy().force_sequential = True


def test_the_flag_sets_the_default():
    y = towers(*inputs())
    paddle.set_flags({FLAG: True})
    assert static.BuildStrategy().force_sequential_run
    assert not executor(2).explain(None, FEED, [y]).side_by_side
    assert Runner(fused=False, sequential=False).explain([y], **FEED).side_by_side
    paddle.set_flags({FLAG: False})
    assert not static.BuildStrategy().force_sequential_run


@pytest.mark.parametrize(("text", "expected"), [("1", "True"), ("true", "True"), ("0", "False")])
def test_the_environment_sets_the_flag(text, expected):
    script = "import oarlock; print(oarlock.static.BuildStrategy().force_sequential_run)"
    assert python(script, **{FLAG: text}) == expected


@pytest.mark.parametrize("model", [towers, in_a_loop])
def test_unfused_instructions_are_the_ops_in_the_order_written(model):
    x, w = inputs()
    w.stop_gradient = False
    y = model(x, w)
    fetches = [y, *static.gradients((y * y).sum(), w)]
    blocks = [Runner(fused=False, sequential=True).explain(fetches, **FEED).instructions]
    for block in blocks:
        assert all(len(instruction.ops) <= 1 for instruction in block)
        ids = [op.id for instruction in block for op in instruction.ops]
        assert ids == sorted(ids)
        blocks += [instruction.body for instruction in block if instruction.body]
    assert len(blocks) == (3 if model is in_a_loop else 1)


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize("fused", [False, True], ids=["unfused", "fused"])
@pytest.mark.parametrize("model", [towers, in_a_loop])
def test_a_trace_shows_program_order(model, fused, threads):
    y, run = model(*inputs()), Runner(fused, True, threads)
    plan = run.explain([y], **FEED).instructions
    with paddle.profiler.Profiler() as profile:
        run([y], **FEED)
    positions = [row.position for row in profile.rows]

    def check(events, expected):
        assert [(positions[event.row], event.step) for event in events] == expected
        assert all(a.start + a.duration <= b.start for a, b in itertools.pairwise(events))

    events = profile.events
    check(
        [e for e in events if "." not in positions[e.row]], [(str(i), -1) for i in range(len(plan))]
    )
    for index, loop in enumerate(plan):
        inner = [event for event in events if positions[event.row].startswith(f"{index}.")]
        share = [(f"{index}.{i}", step) for step in (2, 1, 0) for i in range(len(loop.body))]
        assert len(inner) == len(share) * max(loop.row_shares, 1)
        # A thread may run several shares of the rows, one after another.
        for thread in {event.thread for event in inner}:
            lane = [event for event in inner if event.thread == thread]
            check(lane, share * (len(lane) // len(share)))
