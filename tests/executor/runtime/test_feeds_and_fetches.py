"""What a run takes and gives, and what it leaves out."""

import numpy as np
import pytest

import oarlock as paddle
from oarlock import static
from support import assert_close, assert_same_bytes, noise, parameter, state

BAD_FEEDS = [
    (TypeError, {"x": np.ones((2, 3))}, r"'x' must be float32\[-1, 3\].*float64\[2, 3\]"),
    (TypeError, {"x": np.ones((2, 3), "uint16")}, r"'x' must be float32\[-1, 3\].*uint16"),
    (ValueError, {"x": noise(2, 4)}, r"'x' must be float32\[-1, 3\].*float32\[2, 4\]"),
    (ValueError, {"x": noise(3)}, r"'x' must be float32\[-1, 3\].*float32\[3\]"),
    (ValueError, {}, r"'x' must be fed float32\[-1, 3\].*none"),
    (ValueError, {"xx": noise(2, 3)}, r"'xx' is not an input.*'x' of float32\[-1, 3\]"),
]


@pytest.mark.parametrize(("kind", "feed", "message"), BAD_FEEDS)
def test_r4_a_bad_feed_is_named_and_changes_nothing(run, kind, feed, message):
    w = parameter([1, 2, 3])
    loss = (static.data("x", [-1, 3]) * w).sum()
    paddle.optimizer.SGD(1).minimize(loss)
    run.startup()
    before = state()
    with pytest.raises(kind, match=message):
        run([loss], **feed)
    assert_same_bytes(state(), before)
    assert_close(run([loss, w], x=[[1, 1, 1]]), [6, [0, 1, 2]], 0)


def test_r5_a_feed_may_lie_in_memory_in_any_way(run):
    x = static.data("x", [-1, -1])
    base = noise(6, 8)
    read_only = base.copy()
    read_only.flags.writeable = False
    unaligned = np.frombuffer(b"." + base.tobytes(), "float32", offset=1).reshape(6, 8)
    arrays = [base.T, np.asfortranarray(base), base[::2, 1::3], base[::-1, ::-1], read_only]
    arrays += [np.broadcast_to(base[0], (5, 8)), base.astype(">f4"), unaligned]
    fetches = [x, x * 2]
    for array in arrays:
        assert_close(run(fetches, x=array), [array, array * 2], 0)


def test_r6_feeds_and_fetches_are_never_overwritten(run):
    x = static.data("x", [3])
    a = abs(x)
    c = (a - 1) ** 2
    fed = np.array([-1, 2, -3], "float32")
    results = run([c], x=fed) + run([a, c], x=fed) + run([x, a, a], x=fed)
    run([a, c], x=fed * 10)
    assert fed.tolist() == [-1, 2, -3]
    assert_close(results, [[0, 1, 4], [1, 2, 3], [0, 1, 4], fed, [1, 2, 3], [1, 2, 3]], 0)
    arrays = [fed, *results]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])


def test_assigning_to_data_leaves_the_callers_array(run):
    x = static.data("x", [2])
    paddle.increment(x)
    fed = np.zeros(2, "float32")
    assert_close([*run([x], x=fed), fed], [[1, 1], [0, 0]], 0)


def test_fetched_constants_and_persistables_are_copies(run):
    fetches = [paddle.to_tensor([1.0, 2.0]), parameter([3, 4])]
    run.startup()
    for array in run(fetches):
        array[:] = 0
    assert_close(run(fetches), [[1, 2], [3, 4]], 0)


def test_r7_variables_without_a_value_are_listed(run):
    loss = (parameter([1.0], name="first") * parameter([2.0], name="second")).sum()
    with pytest.raises(RuntimeError, match=r"first, second.*startup program"):
        run([loss])
    run.startup()
    paddle.optimizer.Adam().minimize(loss)
    before = state()
    with pytest.raises(RuntimeError, match=r"moment1.*moment2.*startup program"):
        run([loss])
    assert_same_bytes(state(), before)
    run.startup()
    assert run([loss]) == [2]


def test_a_value_of_another_shape_in_the_scope_is_refused(run):
    y = parameter([1, 2], name="w") * 2
    static.global_scope().var("w").set(noise(3))
    with pytest.raises(ValueError, match=r"'w' is float32\[2\] in the program but float32\[3\]"):
        run([y])


def test_an_unknown_fetch_is_named(run):
    with pytest.raises(ValueError, match="'missing'"):
        run(["missing"])


def test_only_the_feeds_that_are_read_are_required(run):
    a, b, c = (static.data(name, []) for name in "abc")
    twice, total = a * 2, a + b
    assert run([twice], a=1) == run([twice], a=1, b=5) == [2]
    with pytest.raises(ValueError, match="'b' must be fed"):
        run([total], a=1)
    kept = static.create_global_var([], 0, "float32", True)
    paddle.assign(c, kept)
    with pytest.raises(ValueError, match="'c' must be fed"):
        run([twice], a=1)
    assert (run([twice], a=1, c=7), kept.get_value()) == ([2], 7)


def test_pruning_reaches_into_step_blocks(run):
    x, y, first = static.data("x", [2]), static.data("y", [2]), static.data("first", [])
    rnn = static.nn.StaticRNN()
    with rnn.step():
        h = rnn.memory(first)
        rnn.update_memory(h, h + rnn.step_input(y))
        rnn.output(rnn.step_input(x) * 2, h)
    assert_close(run([rnn()[0]], x=[1, 2]), [[2, 4]], 0)
    assert_close(run([rnn()[1]], y=[1, 2], first=3), [[3, 4]], 0)


def test_an_op_that_is_pruned_cannot_fail(run):
    x = static.data("x", [3, 2])
    paddle.nn.functional.embedding(paddle.to_tensor([99]), x)
    assert run([x.sum()], x=np.ones((3, 2), "float32")) == [6]
