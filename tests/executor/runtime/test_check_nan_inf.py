"""FLAGS_check_nan_inf."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import static
from support import assert_same_bytes, noise, parameter, state


@pytest.fixture(autouse=True)
def checking(fresh_state):
    paddle.set_flags({"FLAGS_check_nan_inf": True})


def test_it_names_the_first_op_with_its_step_and_line(run):
    x = static.data("x", [5, 2])
    rnn = static.nn.StaticRNN()
    with rnn.step():
        h = rnn.memory(paddle.zeros([2]))
        logged = paddle.log(rnn.step_input(x))
        rnn.update_memory(h, paddle.tanh(h + logged))
    values = np.ones((5, 2), "float32")
    assert run([rnn.final(h)], x=values)[0].tolist() == [0, 0]
    values[3, 1] = -1
    with pytest.raises(
        RuntimeError, match=r"(?s)^log: .* holds NaN, in step 3.*logged = paddle.log"
    ):
        run([rnn.final(h)], x=values)
    paddle.set_flags({"FLAGS_check_nan_inf": False})
    assert np.isnan(run([rnn.final(h)], x=values)[0][1])


def test_an_infinite_gradient_changes_no_weight(run):
    root = paddle.sqrt(parameter([0.0, 1.0]))
    paddle.optimizer.SGD(0.1).minimize(root.sum())
    run.startup()
    before = state()
    with pytest.raises(RuntimeError, match=r"(?s)an infinity.*gradient of .*root = paddle.sqrt"):
        run()
    assert_same_bytes(state(), before)


def test_infinite_constants_are_no_fault(run):
    x = static.data("x", [2, 3])
    results = [paddle.clip(x, 0), paddle.logsumexp(x, 1), F.softmax(x)]
    assert all(np.isfinite(value).all() for value in run(results, x=np.ones((2, 3), "float32")))


def test_a_mask_of_minus_infinity_passes(run):
    x, visible, added = (
        parameter(noise(1, 4, 1, 4)),
        static.data("visible", [4, 4], "bool"),
        static.data("added", [4, 4]),
    )
    scores = x.reshape([4, 4])
    terms = [
        F.softmax(paddle.where(visible, scores, -np.inf) / 2),
        F.softmax(scores + added),
        paddle.logsumexp(scores.masked_fill(~visible, -np.inf), 1),
        F.cross_entropy(scores + added, paddle.zeros([4], "int64")),
        F.scaled_dot_product_attention(x, x, x, visible & (paddle.arange(4) > 0)),
    ]
    paddle.optimizer.SGD(0.1).minimize(sum((term * term).sum() for term in terms))
    run.startup()
    mask = np.tril(np.ones((4, 4), bool))
    run(visible=mask, added=np.where(mask, 0, -np.inf).astype("float32"))
    assert np.isfinite(x.get_value()).all()


def test_minus_infinity_from_finite_numbers_is_a_fault(run):
    with pytest.raises(RuntimeError, match=r"^log: .* an infinity"):
        run([static.data("x", [2]).log()], x=np.float32([1, 0]))
