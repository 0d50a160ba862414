"""The rewrites that only large enough shapes set off, against NumPy or the unfused plan."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import static
from support import Runner, assert_close, assert_same_bytes, noise, variable


def flops(runner, fetches, **feed):
    """Those that a run really does."""
    with paddle.profiler.Profiler() as profile:
        runner(fetches, **feed)
    return sum(row.flops for row in profile.rows if "." not in row.position)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("m", "n", "k"), [(7, 33, 512), (40, 24, 1027), (260, 70, 601), (1, 9, 2050)]
)
@pytest.mark.parametrize("flipped", [False, True])
def test_a_long_sum_in_runs(m, n, k, flipped, dtype):
    a, b = noise(m, k).astype(dtype), noise(k, n, seed=1).astype(dtype)
    feed = {"a": a if flipped else a.T, "b": b}
    w = paddle.zeros([m, n], dtype)
    w.stop_gradient = False
    product = paddle.matmul(static.data("a", feed["a"].shape, dtype), w, flipped)
    # Only backward sums are split, since a forward row must not depend on its batch.
    (y,) = static.gradients(product, w, static.data("b", [k, n], dtype))
    assert len(Runner().explain([y], **feed).instructions) > 1
    (result,) = Runner(threads=1)([y], **feed)
    exact = a.astype(np.float64) @ b.astype(np.float64)
    np.testing.assert_allclose(result, exact, atol=50 * np.finfo(dtype).eps * np.sqrt(k))
    assert_same_bytes([result], Runner(threads=3)([y], **feed))


def test_a_product_that_leaves_its_loop_keeps_its_bits():
    """Whether it leaves depends on the fetch list here, so it must not be cut into runs."""
    x, w = static.data("x", [5, 3, 600]), static.data("w", [600, 8])
    rnn = static.nn.StaticRNN()
    with rnn.step():
        h, total = rnn.memory(paddle.zeros([3, 600])), rnn.memory(paddle.zeros([3, 8]))
        state = paddle.tanh(h + rnn.step_input(x))
        out = state @ w
        rnn.update_memory(h, state)
        rnn.update_memory(total, total * 0.5 + out)
        rnn.step_output(out)
    feed = {"x": noise(5, 3, 600), "w": noise(600, 8)}
    assert_same_bytes(Runner()([rnn()], **feed), Runner()([rnn(), rnn.final(total)], **feed)[:1])


def test_a_product_of_one_row_keeps_its_bits_as_a_batch_over_time():
    x, keys = static.data("x", [6, 1, 70]), static.data("keys", [6, 40, 70])
    rnn = static.nn.StaticRNN()
    with rnn.step():
        h, total = rnn.memory(paddle.zeros([1, 70])), rnn.memory(paddle.zeros([1, 40]))
        state = paddle.tanh(h + rnn.step_input(x))
        scores = paddle.matmul(state, rnn.step_input(keys), transpose_y=True)
        rnn.update_memory(h, state)
        rnn.update_memory(total, total * 0.5 + scores)
        rnn.step_output(scores)
    feed = {"x": noise(6, 1, 70), "keys": noise(6, 40, 70)}
    assert_same_bytes(Runner()([rnn()], **feed), Runner()([rnn(), rnn.final(total)], **feed)[:1])


def test_the_gradient_of_a_small_table_keeps_its_bits_if_its_product_stays_in_the_loop():
    table, w, b = variable("table", [7, 48]), variable("w", [48, 8]), variable("b", [48])
    xs = F.embedding(static.data("ids", [20, 6], "int64"), table)
    rnn = static.nn.StaticRNN()
    with rnn.step():
        h = rnn.memory(paddle.zeros([6, 8]))
        state = paddle.tanh((rnn.step_input(xs) + b) @ w + h)
        rnn.update_memory(h, state)
        rnn.step_output(state)
    gradients = static.gradients(rnn().sum(), [table, b])
    ids = np.random.default_rng(0).integers(7, size=(20, 6))
    feed = {"ids": ids, "table": noise(7, 48) / 4, "w": noise(48, 8) / 4, "b": noise(48) / 4}
    assert_same_bytes(Runner()(gradients[:1], **feed), Runner()(gradients, **feed)[:1])


def spell(words, joined, reverse):
    """A character model's loss and gradients, and its feed."""
    ids = static.data("ids", [20, 6], "int64")
    table, w = variable("table", [words, 48]), variable("w", [56, 8])
    xs = F.embedding(ids, table)
    rnn = static.nn.StaticRNN(reverse=reverse)
    with rnn.step():
        x, h = rnn.step_input(xs), rnn.memory(paddle.full([6, 8], 0.5))
        state = paddle.tanh(paddle.concat([x, h], 1) @ w if joined else x @ w[:48] + h @ w[48:])
        rnn.update_memory(h, state)
        rnn.step_output(state)
    loss = (rnn() * paddle.to_tensor(noise(20, 6, 8))).sum()
    feed = {
        "ids": np.random.default_rng(0).integers(5, size=(20, 6)),
        "table": noise(words, 48) / 4,
        "w": noise(56, 8, seed=1) / 4,
    }
    return [loss, *static.gradients(loss, [table, w])], feed


@pytest.mark.parametrize("joined", [False, True], ids=["apart", "joined"])
@pytest.mark.parametrize("reverse", [False, True], ids=["forward", "reverse"])
def test_products_are_taken_of_a_small_table(joined, reverse):
    fetches, feed = spell(7, joined, reverse)
    results = Runner()(fetches, **feed)
    assert_close(results, Runner(fused=False)(fetches, **feed))
    assert_same_bytes(results, Runner(threads=1)(fetches, **feed))
    for fetch, result in zip(fetches, results, strict=True):
        assert_same_bytes([result], Runner()([fetch], **feed))
    assert not results[1][5:].any()  # No index names these rows.
    one_product = 2 * 20 * 6 * 48 * 8
    assert flops(Runner(), fetches, **feed) < one_product


def test_a_large_table_is_read_first():
    fetches, feed = spell(500, joined=True, reverse=False)
    assert flops(Runner(), fetches, **feed) < 4 * 2 * 20 * 6 * 48 * 8


@pytest.mark.parametrize("reverse", [False, True], ids=["forward", "reverse"])
@pytest.mark.parametrize("shape", [[2], [4, 64]], ids=["scalars", "tiles"])
def test_the_states_before_and_after_each_step_are_one_history(shape, reverse):
    steps = 100
    x, first, w = variable("x", [steps, *shape]), variable("first", shape), variable("w", shape)
    rnn = static.nn.StaticRNN(reverse=reverse)
    with rnn.step():
        h = rnn.memory(first)
        state = paddle.tanh(h * w + rnn.step_input(x))
        rnn.update_memory(h, state)
        rnn.step_output(state)
    (gradient,) = static.gradients(rnn().sum(), [w])
    feed = {"x": noise(steps, *shape), "first": noise(*shape, seed=1), "w": noise(*shape, seed=2)}

    # The derivative by w, carried forward.
    h, slope, expected = feed["first"].astype(np.float64), 0, 0
    for row in feed["x"][:: -1 if reverse else 1]:
        state = np.tanh(h * feed["w"] + row)
        h, slope = state, (1 - state**2) * (h + feed["w"] * slope)
        expected += slope
    np.testing.assert_allclose(Runner()([gradient], **feed)[0], expected, rtol=1e-3, atol=1e-3)
    plan = Runner().explain([gradient], **feed)
    assert sum(kept.bytes for kept in plan.kept) == (steps + 1) * np.prod(shape) * 4


@pytest.mark.parametrize("width", [1, 3, 4, 7, 8, 9, 15, 16, 17, 33, 93])
def test_paired_maxima_keep_nan_and_the_sign_of_zero(width):
    edges = np.array([np.nan, -0.0, 0.0, -np.inf, np.inf, -1, 2, 7], np.float32)
    random = np.random.default_rng(width)
    feed = {"x": random.choice(edges, (40, width)), "b": random.choice(edges, width)}
    x, b = static.data("x", [40, width]), static.data("b", [width])
    fetches = [F.relu(x + b), paddle.minimum(paddle.maximum(x, b), x * 2)]
    with np.errstate(invalid="ignore"):
        expected = [
            np.maximum(feed["x"] + feed["b"], 0),
            np.minimum(np.maximum(feed["x"], feed["b"]), feed["x"] * 2),
        ]
    results = Runner()(fetches, **feed)
    paddle.set_flags({"FLAGS_cpu_isa": "reference"})
    for result, plain, value in zip(results, Runner()(fetches, **feed), expected, strict=True):
        np.testing.assert_array_equal(result, value)
        assert_same_bytes([result[value == 0]], [plain[value == 0]])
