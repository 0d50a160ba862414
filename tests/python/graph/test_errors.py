"""A mistake is reported where it is made, with the op, its variables and the user's line."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import static
from python.building import value_of


def inputs():
    return static.data("x", [4, 3]), static.data("w", [5, 2]), static.data("ids", [4], "int64")


def line_of(function):
    return f"built at test_errors.py:{function.__code__.co_firstlineno}: "


def test_the_whole_message():
    x, w, _ = inputs()
    with pytest.raises(ValueError) as caught:
        _ = x @ w
    assert str(caught.value) == (
        "matmul: the inner sizes differ: 'x' is float32[4, 3] and 'w' is float32[5, 2].\n"
        f"  built at test_errors.py:{caught.tb.tb_lineno}: _ = x @ w"
    )


MISTAKES = [
    (ValueError, "add: .*'x'.*'w'", lambda x, w, ids: x + w),
    (TypeError, "multiply: .*cast.*'x'.*'ids'", lambda x, w, ids: x * ids),
    (ValueError, "reshape: .*12.*'x'", lambda x, w, ids: x.reshape([5, -1])),
    (ValueError, "reshape: only one", lambda x, w, ids: x.reshape([-1, -1])),
    (ValueError, "reshape: .*'x'", lambda x, w, ids: x.reshape([2**62, 4, 3])),
    (TypeError, "reshape: an integer", lambda x, w, ids: x.reshape([6.0, 2])),
    (ValueError, "transpose: .*'x'", lambda x, w, ids: x.transpose([0, 0])),
    (ValueError, "transpose: .*'x'", lambda x, w, ids: x.transpose([0])),
    (ValueError, "concat: .*'x'.*'w'", lambda x, w, ids: paddle.concat([x, w])),
    (ValueError, "concat", lambda x, w, ids: paddle.concat([])),
    (TypeError, "concat: .*Variable", lambda x, w, ids: paddle.concat([x, np.ones((4, 3))])),
    (ValueError, "stack: .*'x'.*'w'", lambda x, w, ids: paddle.stack([x, w])),
    (ValueError, "split: .*'x'", lambda x, w, ids: x.split(3)),
    (ValueError, "split: .*'x'", lambda x, w, ids: x.split([1, 1], 1)),
    (ValueError, "split: a section", lambda x, w, ids: x.split([2**63 - 1, 2**63 - 1, 6])),
    (TypeError, "concat: .*'axis'", lambda x, w, ids: paddle.concat([x, x], ids[0])),
    (TypeError, "64 bits", lambda x, w, ids: x.reshape([2**70])),
    (ValueError, "argmax: axis 1", lambda x, w, ids: x.sum().argmax(1)),
    (ValueError, "too wide", lambda x, w, ids: paddle.uniform([1], min=-3e38, max=3e38)),
    (ValueError, "split", lambda x, w, ids: x.split([])),
    (ValueError, "sum: .*2.*'x'", lambda x, w, ids: x.sum(2)),
    (ValueError, "sum: .*'x'", lambda x, w, ids: x.sum([0, -2])),
    (TypeError, "sum: .*axes", lambda x, w, ids: x.sum(0.5)),
    (TypeError, "mean: .*'ids'", lambda x, w, ids: ids.mean()),
    (ValueError, "softmax: .*'x'", lambda x, w, ids: F.softmax(x, 2)),
    (ValueError, "broadcast_to: .*'x'", lambda x, w, ids: x.broadcast_to([4, 1])),
    (ValueError, "slice: .*step.*'x'", lambda x, w, ids: x[::0]),
    (IndexError, "index 4 .*'x'", lambda x, w, ids: x[4]),
    (IndexError, "too many.*'x'", lambda x, w, ids: x[0, 0, 0]),
    (TypeError, "where: .*bool.*'x'", lambda x, w, ids: paddle.where(x, x, x)),
    (TypeError, "clip: .*cast", lambda x, w, ids: x.clip(ids[:1], 1)),
    (ValueError, "clip: min", lambda x, w, ids: x.clip(2, 1)),
    (TypeError, "embedding: .*'x'", lambda x, w, ids: F.embedding(x, w)),
    (ValueError, "cross_entropy: .*'w'.*'ids'", lambda x, w, ids: F.cross_entropy(w, ids)),
    (TypeError, "cross_entropy: .*soft_label", lambda x, w, ids: F.cross_entropy(x, x)),
    (ValueError, "mse_loss: .*'avg'", lambda x, w, ids: F.mse_loss(x, x, "avg")),
    (ValueError, "layer_norm: .*'x'", lambda x, w, ids: F.layer_norm(x, 4)),
    (ValueError, "dropout: .*1.5", lambda x, w, ids: F.dropout(x, 1.5)),
    (ValueError, "assign: .*'x'.*", lambda x, w, ids: paddle.assign(x, w * 2)),
    (TypeError, "exp: .*Variable", lambda x, w, ids: paddle.exp(1.0)),
    (TypeError, "numbers", lambda x, w, ids: x + "1"),
    (TypeError, "uint32", lambda x, w, ids: x.cast("uint32")),
    (ValueError, "cannot be -2", lambda x, w, ids: paddle.zeros([-2])),
    (ValueError, "uint8 cannot hold", lambda x, w, ids: paddle.full([1], 256, "uint8")),
    (
        ValueError,
        "already has .*'y'",
        lambda x, w, ids: static.data(static.create_global_var([1], 0, None, name="y").name, [1]),
    ),
    (ValueError, "known sizes", lambda x, w, ids: paddle.create_parameter([-1], "float32")),
    (ValueError, "one element.*'x'", lambda x, w, ids: static.append_backward(x)),
    (ValueError, "no trainable", lambda x, w, ids: paddle.optimizer.SGD().minimize(x.sum())),
    (ValueError, "one weight for each.*'w'", lambda x, w, ids: F.cross_entropy(x, ids, weight=w)),
    (NotImplementedError, "'max_norm'", lambda x, w, ids: F.embedding(ids, w, max_norm=1)),
    (TypeError, "index: .*0.5", lambda x, w, ids: x[[0, 0.5]]),
]


@pytest.mark.parametrize(("kind", "pattern", "mistake"), MISTAKES, ids=[m[1] for m in MISTAKES])
def test_a_mistake_is_reported_and_leaves_the_program_usable(kind, pattern, mistake):
    x, w, ids = inputs()
    with pytest.raises(kind, match=pattern) as caught:
        mistake(x, w, ids)
    assert line_of(mistake) in str(caught.value)
    assert value_of(x.sum(), x=np.ones((4, 3), "float32")) == 12


LATE_MISTAKES = [
    (ValueError, r"matmul: .*'x' is float32\[4, 3\]", lambda x: x @ x),
    (ValueError, r"add: .*'x' is float32\[4, 3\]", lambda x: x + x.T),
    (ValueError, "reshape: .*12", lambda x: x.reshape([5, -1])),
    (ValueError, "split: .*divide", lambda x: x.split(3)[0]),
    (ValueError, "squeeze: .*size 1", lambda x: x.squeeze(0)),
    (ValueError, r"end in the shape \[4\]", lambda x: F.layer_norm(x, 4)),
    (IndexError, "index -5 .*4", lambda x: x[-5]),
]


@pytest.mark.parametrize(("kind", "pattern", "mistake"), LATE_MISTAKES)
def test_a_mistake_that_only_the_feed_reveals(kind, pattern, mistake):
    y = mistake(static.data("x", [-1, -1]))
    with pytest.raises(kind, match=pattern) as caught:
        value_of(y, x=np.ones((4, 3), "float32"))
    assert line_of(mistake) in str(caught.value)


def test_variables_of_two_programs_do_not_mix():
    x = static.data("x", [1])
    with static.program_guard(static.Program()), pytest.raises(ValueError, match="another program"):
        _ = x + static.data("y", [1])


@pytest.mark.parametrize("use", [bool, np.asarray, len])
def test_a_variable_has_no_value_yet(use):
    with pytest.raises(TypeError, match=r"'x'.*until it runs"):
        use(static.data("x", [-1]))
