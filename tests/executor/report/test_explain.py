"""Executor.explain."""

import re

import pytest

import oarlock as paddle
from oarlock import static
from support import Runner, assert_same_bytes, noise, state, walk

unfused = Runner(fused=False, sequential=True, threads=1)


def test_instructions_name_their_ops_buffers_and_dependencies():
    x, w = static.data("x", [-1, 8]), static.data("w", [8, 3])
    paddle.exp(x)
    y = paddle.tanh(x @ w)
    product, tanh = unfused.explain([y], x=noise(5, 8), w=noise(8, 3)).instructions
    assert [op.type for op in product.ops + tanh.ops] == ["matmul", "tanh"]
    assert (product.inputs, tanh.inputs, tanh.outputs) == (["x", "w"], product.outputs, [y.name])
    assert (product.depends_on, tanh.depends_on) == ([], [0])
    assert product.flops == 2 * 5 * 8 * 3
    assert re.fullmatch(r"test_explain.py:\d+: y = paddle.tanh\(x @ w\)", tanh.ops[0].source)


def test_views_and_sizes_cost_no_instruction():
    x = static.data("x", [-1, 6])
    y = x.reshape([paddle.shape(x)[0] * 2, 3]).T[1:, ::2].unsqueeze(0).exp()
    assert [i.kernel for i in unfused.explain([y], x=noise(4, 6)).instructions] == ["exp"]


def test_a_chain_reuses_its_memory(run):
    y = static.data("x", [1000, 64])
    w = static.data("w", [64, 64])
    for _ in range(30):
        y = paddle.tanh(y @ w)
    plan = run.explain([y], x=noise(1000, 64), w=noise(64, 64))
    layer = 1000 * 64 * 4
    assert layer <= plan.lower_bound_bytes <= plan.peak_bytes < 8 * layer


def loop_model():
    x = static.data("x", [-1, 4, 8])
    rnn = static.nn.StaticRNN()
    with rnn.step():
        h = rnn.memory(shape=[-1, 8], batch_ref=x)
        hidden = static.nn.fc(h + rnn.step_input(x), 8, activation="tanh")
        rnn.update_memory(h, hidden)
    return rnn.final(h).sum()


def test_only_training_keeps_the_steps(run):
    loss = loop_model()

    def growth():
        short, long = (run.explain([loss], x=noise(steps, 4, 8)) for steps in (10, 1010))
        return long.peak_bytes - short.peak_bytes

    if not run.fused:
        assert growth() == 0
    paddle.optimizer.SGD().minimize(loss)
    assert growth() >= 1000 * 4 * 8 * 4


def test_it_runs_nothing_but_checks_the_feeds(run):
    loss = loop_model()
    paddle.optimizer.SGD().minimize(loss)
    run.startup()
    before = state()
    run.explain([loss], x=noise(3, 4, 8))
    assert_same_bytes(state(), before)
    with pytest.raises(ValueError, match="'x' must be fed"):
        run.explain([loss])


def test_text_and_drawing_show_every_instruction(run):
    loss = loop_model()
    paddle.optimizer.SGD().minimize(loss)
    plan = run.explain([loss], x=noise(3, 4, 8))
    text, dot, count = str(plan), plan.to_dot(), len(list(walk(plan.instructions)))
    assert f"peak {plan.peak_bytes} bytes, lower bound {plan.lower_bound_bytes}" in text
    assert "3 steps" in text and "backward of test_explain.py" in text
    assert len(re.findall(r"^ *\d+: ", text, re.MULTILINE)) == count
    assert dot.startswith("digraph") and dot.count("{") == dot.count("}")
    nodes = set(re.findall(r"^(\w+) \[label", dot, re.MULTILINE))
    assert len(nodes) == count
    assert {node for edge in re.findall(r"(\w+) -> (\w+)", dot) for node in edge} <= nodes
