"""A user's own operators. tests/docs has the examples of their page."""

import subprocess

import numpy as np
import pytest

import oarlock as paddle
from oarlock import static, utils
from support import Runner, assert_close, noise, parameter, variable


@utils.custom_gradient
def softplus(x):
    return paddle.log(1 + paddle.exp(x)), lambda dy: dy * paddle.sigmoid(x)


def test_a_file_that_is_no_library_of_operators(tmp_path):
    source, library = tmp_path / "empty.cc", tmp_path / "empty.so"
    with pytest.raises(FileNotFoundError):
        utils.load_op_library(source)
    source.write_text("")
    with pytest.raises(OSError, match="cannot load operators"):
        utils.load_op_library(source)
    subprocess.run(["g++", "-shared", source, "-o", library], check=True)
    with pytest.raises(ValueError, match="defines no operator"):
        utils.load_op_library(library)


def test_the_rule_survives_a_file_and_has_a_gradient_itself(run, tmp_path):
    x = variable("x", [2])
    static.save_inference_model(str(tmp_path / "m"), [x], [softplus(x)], run.executor)
    program, _, (y,) = static.load_inference_model(str(tmp_path / "m"), run.executor)
    x = program.global_block().var("x")
    (first,) = static.gradients(y, x)
    # The gradient of the formula itself is NaN at 200.
    assert_close(
        run([first, *static.gradients(first, x)], program, x=[0, 200]), [[0.5, 1], [0.25, 0]]
    )


def test_it_is_fused_with_its_neighbours():
    x = variable("x", [100])
    y = softplus(x * 2) + 1
    assert len(Runner().explain([y, *static.gradients(y, x)], x=noise(100)).instructions) == 1


def test_several_outputs_in_a_loop(run):
    @utils.custom_gradient
    def swap(a, b, frozen):
        return (b * frozen, a), lambda db, da: (da * 10, db * 100, None)

    x, w, frozen = variable("x", [3]), variable("w", []), variable("frozen", [])
    rnn = static.nn.StaticRNN()
    with rnn.step():
        rnn.step_output(swap(rnn.step_input(x), w, frozen)[0])
    dx, dw, none = static.gradients(rnn(), [x, w, frozen])
    assert none is None
    assert_close(run([rnn(), dx, dw], x=noise(3), w=2, frozen=3), [[6] * 3, np.zeros(3), 300])


MISTAKES = {
    "must return its outputs and": (TypeError, lambda x: x),
    "gradient function returns 2": (ValueError, lambda x: (x, lambda dy: (dy, dy))),
    r"given for 'x' is float32\[\]": (ValueError, lambda x: (x, lambda dy: dy.sum())),
    "unless it is a positional": (ValueError, lambda x: (x * parameter(2), lambda dy: dy)),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_names_its_line(message):
    kind, function = MISTAKES[message]
    with pytest.raises(kind, match=rf"(?s){message}.*built at test_custom_operators\.py"):
        utils.custom_gradient(function)(variable("x", [2]))
