"""Sizes that depend on data: what one stage has computed, the next one takes."""

import logging

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import nn, static
from support import Runner, assert_close, assert_same_bytes, noise, parameter, variable


def products_run(action):
    with paddle.profiler.Profiler() as profile:
        action()
    return sum(row.calls for row in profile.rows if row.instruction.kernel.startswith("product"))


def masked_layers(x, weights, xp):
    for w in weights:
        x = xp.tanh(x @ w)
        x = x[x[:, 0] > -0.9]
    return x


def test_no_product_runs_twice(run):
    weights = [noise(8, 8, seed=layer) / 3 for layer in range(6)]
    x = static.data("x", [-1, 8])
    y = masked_layers(x, [parameter(w) for w in weights], paddle)
    run.startup()
    for seed in (0, 1, 0):  # The last finds all of its stages in the cache.
        rows = noise(40, 8, seed=seed)
        assert_close(run([y], x=rows), [masked_layers(rows, weights, np)])
        assert products_run(lambda rows=rows: run([y], x=rows)) == len(weights)


def test_training_goes_back_through_the_stages(run):
    first = [noise(8, 8, seed=layer, dtype="float64") / 3 for layer in range(3)]
    weights = [parameter(w, "float64") for w in first]
    loss = masked_layers(static.data("x", [-1, 8], "float64"), weights, paddle).square().sum()
    gradients = static.gradients(loss, weights)
    run.startup()
    rows = noise(40, 8, dtype="float64")
    found = run(gradients, x=rows)

    def moved(step):
        return np.square(masked_layers(rows, [w + step for w in first], np)).sum()

    assert sum(each.sum() for each in found) == pytest.approx((moved(1e-7) - moved(-1e-7)) / 2e-7)
    # Three forward, three for the weights, and two for the inputs of the later layers.
    assert products_run(lambda: run(gradients, x=rows)) == 8


def test_a_size_among_the_fetches_changes_no_byte():
    image, ids = variable("image", [-1, 8, 6, 6]), static.data("ids", [-1, 30], "int64")
    features = F.relu(nn.Conv2D(8, 8, 3, padding=1)(image))
    states = nn.LSTM(8, 8)(nn.Embedding(5, 8)(ids))[0]
    selected = [features[features > 0], states[states > 0]]
    loss = (features.mean([2, 3]) * states.sum(1)).sum()
    fetches = [loss, *static.gradients(loss, static.default_main_program().all_parameters())]
    run = Runner()
    run.startup()
    feed = {"image": noise(4, 8, 6, 6), "ids": np.arange(120).reshape(4, 30) % 5}
    assert_same_bytes(run([*fetches, *selected], **feed)[:-2], run(fetches, **feed))


def test_effects_in_a_loop_that_backward_needs_again_happen_once(run, capsys):
    x, rnn = variable("x", [3, 2, 4]), static.nn.StaticRNN()
    with rnn.step():
        h = rnn.memory(paddle.zeros([2, 4]))
        new = paddle.tanh(static.Print(rnn.step_input(x), message="row", print_phase="forward") + h)
        rnn.update_memory(h, new)
    last = rnn.final(h)
    (by_mask,) = static.gradients(last[last > 0].sum(), x)
    (by_choice,) = static.gradients(paddle.where(last > 0, last, 0).sum(), x)
    found, expected = run([by_mask, by_choice], x=noise(3, 2, 4))
    assert_close([found], [expected])
    assert capsys.readouterr().out.count("row") == 3


def test_an_error_in_an_early_stage_names_its_own_op_and_changes_nothing(run):
    table, ids = parameter(noise(5, 3)), static.data("ids", [-1], "int64")
    rows = F.embedding(ids, table)
    paddle.optimizer.SGD(1).minimize(rows[rows > 0].sum())
    run.startup()
    with pytest.raises(IndexError, match=r"^embedding: index 7 is out of range"):
        run([], ids=np.array([1, 7]))
    assert_same_bytes([np.array(static.global_scope().find_var(table.name))], [noise(5, 3)])


def test_executors_share_their_plans(caplog):
    x = static.data("x", [-1])
    y = x[x > 0] * 2
    executors = [static.Executor(num_threads=1) for _ in range(2)]
    made = []
    for executor in executors:
        caplog.clear()
        with caplog.at_level(logging.DEBUG, "oarlock"):
            assert executor.run(feed={"x": [1, -1, 3]}, fetch_list=[y])[0].tolist() == [2, 6]
        made.append(caplog.text.count("made a plan"))
    assert made == [2, 0]
