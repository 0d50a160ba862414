"""Loops and branches in an exported file."""

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

import oarlock as paddle
from oarlock import nn, static
from operators.interchange.onnx.exporting.exported import Exported, native
from support import noise, parameter


def recur(xs, weight, reverse=False):
    """Every state, and the last."""
    rnn = static.nn.StaticRNN(reverse=reverse)
    with rnn.step():
        x = rnn.step_input(xs)
        state = rnn.memory(shape=[-1, 3], batch_ref=xs, init_value=0.5)
        next_state = paddle.tanh(state @ weight + x)
        rnn.update_memory(state, next_state)
        rnn.step_output(next_state)
    return rnn(), rnn.final(state)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("batch", [-1, 2])
def test_a_loop_of_any_length(reverse, batch, tmp_path):
    xs = static.data("xs", [-1, batch, 3])
    outputs = recur(xs, parameter(noise(3, 3)), reverse)
    native.startup()
    exported = Exported(tmp_path, [xs], outputs)
    assert exported.node_types.count("Loop") == 1
    for steps in (5, 1, 0):
        states, _ = exported.check(xs=noise(steps, 2, 3))
        assert states.shape == (steps, 2, 3)


def test_nested_loops(tmp_path):
    documents = static.data("documents", [-1, -1, -1, 3])
    weight = parameter(noise(3, 3))
    outer = static.nn.StaticRNN()
    with outer.step():
        words, summary = recur(outer.step_input(documents), weight, reverse=True)
        total = outer.memory(paddle.zeros([paddle.shape(documents)[2], 3]))
        outer.update_memory(total, total * 0.5 + summary)
        outer.step_output(words)
    native.startup()
    exported = Exported(tmp_path, [documents], [outer(), outer.final(total)])
    for shape in [(3, 4, 2), (2, 0, 2), (0, 4, 1)]:
        exported.check(documents=noise(*shape, 3))


def test_a_loop_without_a_sequence_whose_outputs_repeat(tmp_path):
    steps = static.data("steps", [], "int64")
    rnn = static.nn.StaticRNN(steps=steps)
    one = paddle.ones([], "int64")
    with rnn.step():
        a, b = rnn.memory(one), rnn.memory(one)
        rnn.update_memory(a, b)
        rnn.update_memory(b, a + b)
        rnn.output(b, b, one)
    exported = Exported(tmp_path, [steps], rnn())
    assert exported.check(steps=np.array(5))[1].tolist() == [1, 2, 3, 5, 8]
    exported.check(steps=np.array(0))


@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU])
def test_recurrent_layers_with_lengths(layer, tmp_path):
    x, lengths = static.data("x", [-1, -1, 4]), static.data("lengths", [-1], "int64")
    y, _ = layer(4, 5, num_layers=2, direction="bidirect")(x, sequence_length=lengths)
    native.startup()
    exported = Exported(tmp_path, [x, lengths], [y])
    exported.check(x=noise(3, 6, 4), lengths=np.array([6, 0, 2]))
    with pytest.raises(InvalidArgument, match="sequence length out of range"):
        exported(x=noise(1, 2, 4), lengths=np.array([3]))


def test_sequences_must_have_one_length(tmp_path):
    a, b = static.data("a", [-1]), static.data("b", [-1])
    rnn = static.nn.StaticRNN()
    with rnn.step():
        rnn.step_output(rnn.step_input(a) * rnn.step_input(b))
    exported = Exported(tmp_path, [a, b], [rnn()])
    exported.check(a=noise(3), b=noise(3, seed=1))
    with pytest.raises(InvalidArgument, match="another number of steps"):
        exported(a=noise(3), b=noise(4))


def test_branches_with_different_shapes(tmp_path):
    x, index = static.data("x", [-1]), static.data("index", [], "int32")
    branches = [lambda: x, lambda: paddle.concat([x, -x]), lambda: paddle.ones([2])]
    chosen = static.nn.switch_case(index, branches)
    signed = static.nn.cond(x.sum() > 0, lambda: chosen * 2, lambda: chosen)
    exported = Exported(tmp_path, [x, index], [signed])
    assert exported.node_types.count("If") == 2
    for number in (0, 1, 2, -1, 7):
        for sign in (1, -1):
            exported.check(x=abs(noise(3)) * sign, index=np.array(number, "int32"))


def test_a_while_that_grows_a_value_and_overwrites_another(tmp_path):
    first = static.data("first", [1], "int64")
    odd = paddle.zeros([], "int64")

    def collatz(path):
        last = path[-1:]
        paddle.assign(odd + last[0] % 2, odd)
        following = static.nn.cond(last % 2 == 0, lambda: last // 2, lambda: 3 * last + 1)
        return [paddle.concat([path, following])]

    (path,) = static.nn.while_loop(lambda path: path[-1] != 1, collatz, [first])
    exported = Exported(tmp_path, [first], [path, odd])
    numbers, odds = exported.check(first=np.array([6]))
    assert (numbers.tolist(), odds) == ([6, 3, 10, 5, 16, 8, 4, 2, 1], 2)
    exported.check(first=np.array([1]))
