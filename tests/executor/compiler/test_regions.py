"""Branches and `while` bodies of fixed shapes are regions, which the passes see into."""

import numpy as np
import pytest

import oarlock as paddle
from oarlock import static
from oarlock.static.nn import cond, while_loop
from support import Runner, assert_close, assert_same_bytes, noise, parameter, variable, walk


def kernels(instructions):
    return [each.kernel for each in instructions]


def repeat(body, first):
    count = static.data("n", [], "int64")
    return while_loop(lambda i, h: i < count, lambda i, h: [i + 1, body(h)], [0, first])[1]


def only(instructions, kernel):
    (found,) = (each for each in walk(instructions) if each.kernel == kernel)
    return found


@pytest.mark.parametrize("count", [0, 1, 4])
def test_a_while_loop_gets_hoisting_and_packed_weights(count):
    a, b, x = noise(24, 24) / 5, noise(24, 24, seed=1) / 5, noise(8, 24)
    left, right = parameter(a), parameter(b)
    y = repeat(lambda h: (h @ (left @ right.exp())).tanh(), variable("x", [8, 24]))
    run, feed = Runner(), {"x": x, "n": count}
    run.startup()
    plan = run.explain([y], **feed).instructions
    assert kernels(plan).index("pack") < kernels(plan).index("while")
    (iteration,) = only(plan, "while").body
    assert [op.type for each in iteration.body for op in each.ops].count("matmul") == 1
    assert "exp" not in {op.type for each in iteration.body for op in each.ops}
    for _ in range(count):
        x = np.tanh(x @ (a @ np.exp(b)))
    assert_close(run([y], **feed), [x])


def test_what_can_fail_stays_in_a_loop_that_may_not_run(run):
    table, index = parameter(noise(3, 2)), static.data("index", [1], "int64")
    y = repeat(lambda h: h + paddle.gather(table, index), paddle.zeros([1, 2]))
    run.startup()
    assert not run([y], n=0, index=[7])[0].any()
    with pytest.raises((IndexError, ValueError), match="7"):
        run([y], n=1, index=[7])


def test_no_work_leaves_a_branch():
    x = variable("x", [8, 8])
    y = cond(x.sum() > 0, lambda: x @ x, lambda: x.exp())
    plan = Runner().explain([y], x=noise(8, 8)).instructions
    assert [kernels(branch.body) for branch in only(plan, "cond").body] == [["product"], ["exp"]]
    assert kernels(plan)[-1] == "cond"


def test_each_output_is_a_buffer_that_the_branch_writes(run):
    x = variable("x", [3])
    outputs = cond(x.sum() > 0, lambda: (x * 2, x.argmax(), x > 1), lambda: (x, x.argmin(), x < 1))
    feed = {"x": np.float32([1, 3, 2])}
    assert len(only(run.explain(outputs, **feed).instructions, "cond").outputs) == 3
    assert [y.tolist() for y in run(outputs, **feed)] == [[2, 6, 4], 1, [False, True, True]]


def test_a_static_rnn_inside_a_branch_gives_the_bytes_that_it_gives_outside():
    x, w = variable("x", [6, 4, 16]), parameter(noise(32, 16) / 4)

    def scan():
        rnn = static.nn.StaticRNN()
        with rnn.step():
            h = rnn.memory(shape=[-1, 16], batch_ref=x)
            following = (paddle.concat([rnn.step_input(x), h], 1) @ w).tanh()
            rnn.update_memory(h, following)
            rnn.step_output(following)
        return rnn().sum()

    losses = [scan(), cond(static.data("go", [], "bool"), scan, lambda: x.sum())]
    outside, inside = ([loss, *static.gradients(loss, [w, x])] for loss in losses)
    run, feed = Runner(), {"x": noise(6, 4, 16), "go": True}
    run.startup()
    assert_same_bytes(run(inside, **feed), run(outside, **feed))


def test_the_gradient_of_a_loop_whose_shapes_change_is_planned_in_the_run(run):
    x = variable("x", [2])
    y = repeat(lambda h: paddle.concat([h, h[-1:] * 2]), x)
    (dx,) = static.gradients(y.sum(), x)
    assert run([dx], x=[1, 1], n=3)[0].tolist() == [1, 15]
