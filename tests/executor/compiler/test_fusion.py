"""What the compiler makes of whole models, by the instructions that `explain` shows."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from measuring.workloads.oarlock_side import build
from oarlock import static
from support import Runner, assert_close, assert_same_bytes, noise, parameter, state, variable, walk


def kernels(instructions):
    return [instruction.kernel for instruction in instructions]


def holding(plan, op):
    return [i for i in walk(plan.instructions) if op in (source.type for source in i.ops)]


def loops(name, threads=2):
    program, _, feed, loss = build(name)
    plan = Runner(threads=threads).explain([loss], program, **feed)
    return [instruction for instruction in plan.instructions if instruction.body]


def test_fusion_is_on_by_default_and_has_two_names():
    strategy = static.BuildStrategy()
    assert strategy.enable_fusion and strategy.build_cinn_pass
    strategy.build_cinn_pass = False
    assert not strategy.enable_fusion


def test_layer_norm_is_one_pass_forward_and_backward():
    x, scale, bias = variable("x", [70, 50]), variable("scale", [50]), variable("bias", [50])
    y = F.layer_norm(x, 50, scale, bias)
    gradients = static.gradients(y, [x, scale, bias], static.data("dy", [70, 50]))
    feed = {"x": noise(70, 50), "scale": noise(50), "bias": noise(50), "dy": noise(70, 50, seed=1)}
    assert kernels(Runner().explain([y], **feed).instructions) == ["fused"]
    assert kernels(Runner().explain([y, *gradients], **feed).instructions) == ["fused"]


def test_cross_entropy_and_its_gradient_pass_over_the_logits_once():
    logits = variable("logits", [300, 500])
    loss = F.cross_entropy(logits, static.data("labels", [300], "int64"))
    fetches = [loss, *static.gradients(loss, logits)]
    plan = Runner().explain(fetches, logits=noise(300, 500), labels=np.arange(300))
    assert sum("logits" in instruction.inputs for instruction in plan.instructions) == 1
    assert plan.peak_bytes < 1.2 * 300 * 500 * 4  # The fetched gradient, and little else.


def test_a_layer_and_its_update_are_epilogues_in_place():
    x = static.data("x", [32, 300])
    w = parameter(noise(300, 200))
    paddle.optimizer.Adam().minimize(paddle.tanh(x @ w + 1).sum())
    plan = Runner().explain(x=noise(32, 300))
    assert kernels(holding(plan, "matmul")) == ["product+epilogue"]
    assert [i.kernel for i in holding(plan, "adam") if w.name in i.inputs] == ["product+epilogue"]
    assert "commit" not in kernels(plan.instructions)


def test_grouping_changes_no_bit():
    x = static.data("x", [130, 300])
    y = F.softmax(F.layer_norm(paddle.sin(x @ parameter(noise(300, 70))) + 2, 70))[:, 3:40].sum(0)
    Runner().startup()
    feed = {"x": noise(130, 300)}
    assert len(Runner().explain([y], **feed).instructions) == 2
    assert_same_bytes(Runner()([y], **feed), Runner(fused=False)([y], **feed))


def test_a_value_that_would_be_fused_away_can_be_fetched():
    x = static.data("x", [5, 40])
    product = x @ parameter(noise(40, 30))
    inner = paddle.exp(product)
    outer = inner * 2 + 1
    run = Runner()
    run.startup()
    expected = noise(5, 40).astype("float64") @ noise(40, 30)
    fetched = run([product, inner, outer], x=noise(5, 40))
    assert_close(fetched, [expected, np.exp(expected), np.exp(expected) * 2 + 1])
    assert_same_bytes(run([outer], x=noise(5, 40)), fetched[2:])


def test_an_op_that_cannot_be_fused_is_an_instruction_of_the_same_graph():
    x = static.data("x", [5, 40])
    y = paddle.argmax(paddle.exp(x) + 1, 1) * 2 + 1
    plan = Runner().explain([y], x=noise(5, 40))
    assert kernels(plan.instructions) == ["fused", "argmax", "fused"]
    assert [op.type for op in plan.instructions[0].ops] == ["exp", "add"]
    assert plan.runtime_graph.count(b"instruction") == 3


@pytest.mark.parametrize("name", ["lstm", "cell"])
def test_a_cell_is_one_product_and_one_tile_program_each_way(name):
    for loop in loops(name):
        assert sorted(kernels(loop.body)) == ["fused", "product"]


@pytest.mark.parametrize("name", ["lstm", "cell", "bigru", "decoder"])
def test_each_thread_takes_its_own_rows_through_a_loop(name):
    assert {loop.row_shares for loop in loops(name, threads=3)} == {3}


def test_rows_that_depend_on_each_other_are_not_shared():
    x = static.data("x", [50, 16, 200])
    rnn = static.nn.StaticRNN()
    with rnn.step():
        h = rnn.memory(shape=[-1, 200], batch_ref=x)
        rnn.update_memory(h, paddle.tanh(h - h.mean(0) + rnn.step_input(x)))
    plan = Runner().explain([rnn.final(h)], x=noise(50, 16, 200))
    assert [i.row_shares for i in plan.instructions if i.body] == [1]


def test_sgd_touches_only_the_rows_of_an_embedding_that_were_used():
    table = parameter(noise(20_000, 16), name="table")
    ids, more = static.data("ids", [-1], "int64"), static.data("more", [-1], "int64")
    paddle.optimizer.SGD(0.5).minimize(
        F.embedding(ids, table).sum() + F.embedding(more, table).sum()
    )
    run = Runner()
    run.startup()
    used = np.array([3, 7, 3])
    plan = run.explain(ids=used, more=used + 1)
    assert plan.peak_bytes < 10_000
    assert "commit" not in kernels(plan.instructions)
    run(ids=used, more=used + 1)
    expected = noise(20_000, 16)
    np.subtract.at(expected, [*used, *(used + 1)], 0.5)
    assert_close([state()["table"]], [expected])


def test_a_sum_whose_only_reader_is_empty():
    x, w = static.data("x", [-1, 40]), static.data("w", [40, 30])
    y = (x @ w) / (w * w).sum(0)
    assert Runner()([y], x=noise(0, 40), w=noise(40, 30))[0].shape == (0, 30)


@pytest.mark.parametrize("cut", [1, 5])
def test_fetching_a_product_that_is_read_in_slices_changes_no_bit(cut):
    x, w = static.data("x", [6, 4, 64]), static.data("w", [64, 64 + cut])
    rnn = static.nn.StaticRNN()
    with rnn.step():
        h = rnn.memory(shape=[-1, 64], batch_ref=x)
        z = (h + rnn.step_input(x)) @ w
        rnn.update_memory(h, paddle.tanh(z[:, cut:]) * F.sigmoid(z[:, :cut]).mean(1, keepdim=True))
        rnn.step_output(z)
    feed = {"x": noise(6, 4, 64), "w": noise(64, 64 + cut)}
    assert_same_bytes(Runner()([rnn.final(h)], **feed), Runner()([rnn.final(h), rnn()], **feed)[:1])


@pytest.mark.parametrize("parts", [20, 100])
def test_a_concat_of_many_parts_with_many_readers(parts):
    x = static.data("x", [1, 6])
    joined = paddle.concat([paddle.sin(x * i) for i in range(parts)])
    columns = [paddle.exp(joined[:, j]) + joined[j].sum() for j in range(6)]
    assert_same_bytes(Runner()(columns, x=noise(1, 6)), Runner(fused=False)(columns, x=noise(1, 6)))


@pytest.mark.parametrize("depth", [20, 300])
def test_a_large_product_that_is_kept_takes_an_epilogue_too(depth):
    product = static.data("x", [701, depth]) @ parameter(noise(depth, 403))
    fetches = [product, paddle.tanh(product + 1)]
    Runner().startup()
    feed = {"x": noise(701, depth)}
    assert kernels(Runner().explain(fetches, **feed).instructions) == ["product+epilogue"]
    assert_same_bytes(Runner()(fetches, **feed), Runner(fused=False)(fetches, **feed))
