"""Mistakes with StaticRNN are reported, as early as can be, and leave the program usable."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import static
from support import noise


def no_update(rnn, x):
    rnn.step_input(x)
    rnn.memory(paddle.zeros([2]))


def updated_twice(rnn, x):
    h = rnn.memory(x[0])
    rnn.update_memory(h, h)
    rnn.update_memory(h, h)


MISTAKES = {
    "needs an update_memory": (ValueError, no_update),
    "updated twice": (ValueError, updated_twice),
    "number of steps is not known": (ValueError, lambda rnn, x: rnn.step_output(x)),
    r"float32\[2\] but is updated with float32\[3, 2\]": (
        ValueError,
        lambda rnn, x: rnn.update_memory(rnn.memory(x[0]), x),
    ),
    r"float32\[3, 2\] but is updated with float64": (
        TypeError,
        lambda rnn, x: rnn.update_memory(rnn.memory(x), x.astype("float64")),
    ),
    "not one of its memories": (ValueError, lambda rnn, x: rnn.update_memory(x, x)),
    "3 steps, but a step input has 4": (
        ValueError,
        lambda rnn, x: (rnn.step_input(x), rnn.step_input(static.data("y", [4]))),
    ),
    "needs a first axis": (ValueError, lambda rnn, x: rnn.step_input(static.data("y", []))),
    "a step input depends on": (ValueError, lambda rnn, x: rnn.step_input(rnn.step_input(x))),
    "changes from step to step": (ValueError, lambda rnn, x: rnn.memory(rnn.step_input(x) * 2)),
    "needs init, or both": (ValueError, lambda rnn, x: rnn.memory(shape=[-1, 2])),
    "only the batch size": (ValueError, lambda rnn, x: rnn.memory(shape=[-1, -1], batch_ref=x)),
    "takes a Variable": (TypeError, lambda rnn, x: rnn.step_input(np.ones(3))),
    "only after its step block": (RuntimeError, lambda rnn, x: rnn()),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_in_the_step(message):
    kind, mistake = MISTAKES[message]
    x = static.data("x", [3, 2])
    rnn = static.nn.StaticRNN()
    with pytest.raises(kind, match=message), rnn.step():
        mistake(rnn, x)
    program = static.default_main_program()
    assert program.current_block().idx == 0
    total = x.sum()
    for copy in (program, static.Program.parse_from_string(program.serialize_to_string())):
        assert static.Executor().run(copy, {"x": np.ones((3, 2), "float32")}, [total]) == [6]


def test_an_error_shows_the_users_line():
    x = static.data("x", [3, 2])
    rnn = static.nn.StaticRNN()
    with pytest.raises(ValueError, match=r"errors.py:\d+: rnn.update_memory\(h, x\)"), rnn.step():
        h = rnn.memory(x[0])
        rnn.update_memory(h, x)


def test_each_method_has_its_time():
    x = static.data("x", [3, 2])
    rnn = static.nn.StaticRNN()
    with pytest.raises(RuntimeError, match="only inside its step block"):
        rnn.step_input(x)
    with rnn.step():
        rnn.step_input(x)
    with pytest.raises(RuntimeError, match="only inside its step block"):
        rnn.step_output(x)
    with pytest.raises(RuntimeError, match="only once"), rnn.step():
        pass
    with pytest.raises(ValueError, match="no step_output"):
        rnn()


def test_a_steps_value_stays_in_its_block(run):
    rnn = static.nn.StaticRNN(steps=2)
    with rnn.step():
        inner = paddle.ones([2]) * 2
        rnn.step_output(inner)
    with pytest.raises(ValueError, match="step block"):
        inner + 1
    with pytest.raises(ValueError, match="make it a step output"):
        run([inner])


def test_bad_options():
    with (
        pytest.raises(ValueError, match="steps cannot be -1"),
        static.nn.StaticRNN(steps=-1).step(),
    ):
        pass
    with pytest.raises(TypeError, match="an integer is needed"):
        static.nn.StaticRNN(steps=2.5)
    with pytest.raises(TypeError, match="must hold integers"):
        static.nn.StaticRNN(sequence_length=paddle.ones([2]))
    with pytest.raises(ValueError, match="must be a vector"):
        static.nn.StaticRNN(sequence_length=paddle.ones([2, 1], "int64"))


def test_with_lengths_a_memory_needs_the_batch_axis():
    rnn = static.nn.StaticRNN(steps=2, sequence_length=paddle.ones([4], "int64"))
    with pytest.raises(ValueError, match="batch as its first axis"), rnn.step():
        h = rnn.memory(paddle.zeros([3]))
        rnn.update_memory(h, h)


def test_sizes_that_disagree_only_in_a_run(run):
    x, y, first = static.data("x", [-1, -1]), static.data("y", [-1]), static.data("first", [-1])
    rnn = static.nn.StaticRNN()
    with rnn.step():
        h = rnn.memory(first)
        rnn.update_memory(h, h + rnn.step_input(x) * rnn.step_input(y))
    with pytest.raises(ValueError, match="3 steps, but a step input has 4"):
        run([rnn.final(h)], x=noise(3, 2), y=noise(4), first=noise(2))
    with pytest.raises(ValueError, match=r"float32\[1\] but is updated with float32\[2\]"):
        run([rnn.final(h)], x=noise(3, 2), y=noise(3), first=noise(1))
    assert run([rnn.final(h)], x=[[2], [3]], y=[4, 5], first=[1]) == [[24]]


@pytest.mark.parametrize("length", [-1, 4])
def test_a_length_out_of_range(run, length):
    rnn = static.nn.StaticRNN(sequence_length=static.data("lengths", [-1], "int64"))
    x = static.data("x", [-1, -1])
    with rnn.step():
        rnn.step_output(rnn.step_input(x))
    with pytest.raises(IndexError, match=f"sequence length {length}"):
        run([rnn()], x=noise(3, 2), lengths=[3, length])


def test_a_negative_fed_step_count(run):
    rnn = static.nn.StaticRNN(steps=static.data("n", [], "int64"))
    with rnn.step():
        rnn.step_output(paddle.ones([]))
    with pytest.raises(ValueError, match="-1"):
        run([rnn()], n=-1)


def test_a_failure_in_a_step_names_the_step(run):
    table = static.data("table", [5, 2])
    rnn = static.nn.StaticRNN()
    first = paddle.zeros([1], "int64")
    ids = static.data("ids", [4, 1], "int64")
    with rnn.step():
        position = rnn.memory(first)
        rnn.step_output(F.embedding(position, table))
        rnn.update_memory(position, position + rnn.step_input(ids))
    with pytest.raises(IndexError, match=r"(?s)embedding.*7.*in step 2.*F.embedding\(position"):
        run([rnn()], table=noise(5, 2), ids=[[3], [4], [0], [0]])
