"""Layers inside branches and loops, and the arguments that they share."""

import math

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import nn, static
from support import assert_close, assert_same_bytes, noise, state, variable


def in_branches(step, x):
    for _ in range(2):
        x = static.nn.cond((x * x).sum() >= 0, lambda x=x: step(x), lambda x=x: x)
    return x


def in_while_loop(step, x):
    return static.nn.while_loop(lambda i, h: i < 2, lambda i, h: (i + 1, step(h)), [0, x])[1]


def in_static_rnn(step, x):
    rnn = static.nn.StaticRNN(steps=2)
    with rnn.step():
        h = rnn.memory(x)
        rnn.update_memory(h, step(h))
    return rnn.final(h)


@pytest.mark.parametrize("twice", [in_branches, in_while_loop, in_static_rnn])
def test_layers_in_a_block_train_and_test_as_they_do_unrolled(run, twice):
    def outcome(repeat):
        main, startup = static.Program(), static.Program()
        with (
            static.program_guard(main, startup),
            static.scope_guard(static.Scope()),
            paddle.utils.unique_name.guard(),
        ):
            image = nn.Sequential(
                nn.Conv2D(4, 4, 3, 1, 1), nn.BatchNorm2D(4), nn.AvgPool2D(3, 1, 1)
            )
            lstm = nn.LSTM(3, 3)

            def step(h):
                h = image(h)
                h = F.scaled_dot_product_attention(h, h, h, is_causal=True)
                return h[:, ::-1] + lstm(paddle.topk(h, 1, axis=1)[0][:, 0])[0].unsqueeze(1)

            y = repeat(step, variable("x", [-1, 4, 3, 3]))
            paddle.optimizer.SGD(0.1).minimize(paddle.sin(y).mean())
            paddle.seed(1)
            run.startup()
            (in_training,) = run([y], x=noise(2, 4, 3, 3))
            trained = state()
            (in_test,) = run([y], main.clone(for_test=True), x=noise(1, 4, 3, 3))
            assert_same_bytes(state(), trained)
            assert not np.all(trained["batch_norm2d_0.w_1"] == 0)
            return trained | {"training": in_training, "test": in_test}

    assert_close(outcome(twice), outcome(lambda step, x: step(step(x))), 1e-4)


@pytest.mark.parametrize("bad", [-1, math.nan])
@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("momentum", lambda x, bad: nn.BatchNorm2D(2, momentum=1 - bad)(x)),
        ("epsilon", lambda x, bad: nn.BatchNorm2D(2, epsilon=bad)(x)),
        ("epsilon", lambda x, bad: static.nn.batch_norm(x, epsilon=bad)),
        ("epsilon", lambda x, bad: nn.LayerNorm(2, epsilon=bad)(x)),
        ("epsilon", lambda x, bad: static.nn.layer_norm(x, epsilon=bad)),
        ("epsilon", lambda x, bad: nn.GroupNorm(1, 2, epsilon=bad)(x)),
        ("eps", lambda x, bad: nn.InstanceNorm2D(2, epsilon=bad)(x)),
        ("dropout", lambda x, bad: nn.GRU(2, 2, dropout=bad)),
    ],
)
def test_a_number_out_of_range_is_refused_by_name(name, build, bad):
    with pytest.raises(ValueError, match=f"{name} must be finite and in"):
        build(static.data("x", [2, 2, 2, 2]), bad)


def once(step, x):
    return step(x)


@pytest.mark.parametrize("repeat", [once, in_branches, in_while_loop, in_static_rnn])
def test_gradients_in_a_test_clone_are_those_of_the_layers_in_test_mode(run, repeat):
    norm = nn.BatchNorm2D(2)
    x = variable("x", [3, 2, 2, 4])

    def penalties(training):
        def step(h):
            h = paddle.tanh(norm.train(training)(h))
            return F.scaled_dot_product_attention(h, h, h, dropout_p=0.3, training=training)

        found = [repeat(step, x)]
        for _ in range(2 if repeat in (once, in_branches) else 1):
            found += static.gradients((found[-1] * found[-1]).sum(), x)
        return [value * 1 for value in found]

    expected, trained = penalties(False), penalties(True)
    run.startup()
    feed = {"x": noise(3, 2, 2, 4)}
    run(trained, **feed)
    test, before = static.default_main_program().clone(for_test=True), state()
    assert_close(run(trained, test, **feed), run(expected, test, **feed))
    assert_same_bytes(state(), before)


def test_a_saved_gradient_uses_the_running_statistics(run, tmp_path):
    x = variable("x", [2, 1])
    gradients = static.gradients(nn.BatchNorm1D(1, epsilon=3)(x), x)
    run.startup()
    static.save_inference_model(tmp_path / "model", [x], gradients)
    program, _, fetches = static.load_inference_model(tmp_path / "model")
    assert run(fetches, program, x=[[1.0], [3.0]])[0].tolist() == [[0.5], [0.5]]


def test_a_penalty_on_an_empty_batch_has_zero_gradients(run):
    x, norm = variable("x", [-1, 3]), nn.BatchNorm1D(3)
    (slope,) = static.gradients(paddle.tanh(norm(x)), x)
    gradients = static.gradients((slope * slope).sum(), norm.weight)
    run.startup()
    assert run(gradients, x=noise(0, 3))[0].tolist() == [0, 0, 0]


def test_a_step_scales_an_image_of_unknown_size(run):
    def step(h):
        return F.avg_pool2d(F.interpolate(h, scale_factor=2), 2) + 1

    y = in_static_rnn(step, static.data("x", [1, 1, -1, -1]))
    assert_close(run([y], x=noise(1, 1, 3, 5)), [noise(1, 1, 3, 5) + 2])


def test_one_length_does_not_serve_a_batch(run):
    lengths = static.data("lengths", [-1], "int64")
    y, _ = nn.LSTM(3, 2)(static.data("x", [-1, 4, 3]), sequence_length=lengths)
    run.startup()
    with pytest.raises(ValueError, match="one length for each row"):
        run([y], x=noise(2, 4, 3), lengths=[2])
