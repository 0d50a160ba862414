"""Print and py_func."""

import re

import numpy as np
import pytest

import oarlock as paddle
from oarlock import static
from oarlock.static.nn import cond, while_loop
from support import assert_close, assert_same_bytes, noise, parameter, python, state, variable


def output(shape, dtype="float32"):
    return static.default_main_program().current_block().create_var(None, shape, dtype)


def messages(capsys):
    return re.findall("message: (.*)", capsys.readouterr().out)


def test_print_shows_a_value_and_its_gradient(run, capsys):
    x = variable("x", [-1])
    y = static.Print(x, message="here", summarize=2) * 3
    assert run([*static.gradients(y, x)], x=[1.5, 2, 3])[0].tolist() == [3, 3, 3]
    middle = "  - message: here\n  - shape: [3]\n  - dtype: float32\n"
    assert capsys.readouterr().out == (
        f"Variable: x\n{middle}  - data: [1.5 2]\nVariable: x@GRAD\n{middle}  - data: [3 3]\n"
    )


def test_print_options(run, capsys):
    x = variable("x", [])
    bare = {f"print_tensor_{what}": False for what in ("name", "type", "shape")}
    y = static.Print(x, first_n=2, print_phase="backward", **bare)
    static.gradients(y * 7, x)
    for _ in range(3):
        run([], x=1)
    assert capsys.readouterr().out == "  - data: [7]\n" * 2
    with pytest.raises(ValueError, match="print_phase"):
        static.Print(x, print_phase="never")


def test_effects_happen_once_and_in_order(run, capsys):
    """Through side-by-side work, blocks, stages, and the gradients that repeat all of them."""
    x, n = variable("x", [96, 96]), static.data("n", [], "int64")

    def note(text, y):
        return static.Print(y, message=text, summarize=0, print_phase="forward")

    slow, quick = note("slow", paddle.tanh(x @ x) @ x), note("quick", x)
    static.py_func(lambda: print("message: python"), None, None)
    rnn = static.nn.StaticRNN(steps=2)
    with rnn.step():
        rnn.step_output(note("step", quick))
    y = cond(n > 0, lambda: note("taken", slow * slow), lambda: note("other", slow))
    y = y + rnn().sum() + paddle.ones([n]).sum()
    _, y = while_loop(
        lambda i, y: i < n, lambda i, y: [i + 1, note("iteration", y[i:] * 2)], [0, y]
    )
    run(static.gradients(note("end", y), x), x=noise(96, 96), n=2)
    expected = ["slow", "quick", "python", "step", "step", "taken", "iteration", "iteration", "end"]
    assert messages(capsys) == expected


def test_a_block_without_used_results_still_has_its_effects(run, capsys):
    n = static.data("n", [], "int64")

    def report(i):
        cond(i % 2 == 1, lambda: static.Print(i, message="odd"), lambda: i)
        return i + 1

    while_loop(lambda i: i < n, report, [0])
    run([], n=5)
    assert messages(capsys) == ["odd", "odd"]


def test_py_func_decides_unknown_sizes(run):
    x = variable("x", [-1])
    values, counts = static.py_func(
        lambda x: np.unique(x, return_counts=True), x, [output([-1]), output([-1], "int32")]
    )
    assert_close(run([values * 2, counts], x=[3, 1, 3]), [[2, 6], [1, 2]])
    assert_close(run([values * 2, counts], x=[5]), [[10], [1]])


def test_backward_func_gets_what_is_not_skipped(run):
    x, scale = variable("x", [-1, 3]), variable("scale", [])
    y = static.py_func(
        lambda x, scale: np.tanh(x),
        [x, scale],
        output([-1, 3]),
        lambda scale, y, dy: (dy * (1 - y * y), None),
        x,
    )
    a = noise(2, 3)
    gradients = run(static.gradients(y * 2, [x, scale]), x=a, scale=1)
    assert_close(gradients, [2 / np.cosh(a) ** 2, 0])
    assert static.gradients(static.py_func(np.sin, scale, output([])), scale) == [None]


def test_a_gradient_sees_what_the_function_returned_in_each_iteration(run):
    factors = iter(range(2, 100))
    x = variable("x", [])

    def scaled(s):
        return s * static.py_func(lambda: next(factors), None, output([]))

    def iteration(i, s):
        return i + 1, cond(i > 0, lambda: scaled(s), lambda: s)

    _, y = while_loop(lambda i, s: i < 4, iteration, [0, x])
    fetches = [y, *static.gradients(y, x)]
    assert run(fetches, x=10) == [240, 24]
    assert run(fetches, x=10) == [2100, 210]


class Refusal(Exception):
    pass


def refuse(*_):
    raise Refusal


FAULTS = {
    "raises": (refuse, Refusal, None),
    "shape": (lambda x: x[:1], ValueError, r"must be float32\[2\], but it is float32\[1\]"),
    "type": (lambda x: x * 1j, TypeError, "returned complex64"),
    "nothing": (lambda x: None, TypeError, "returned None"),
    "count": (lambda x: (x, x), ValueError, "must return 1 arrays, not 2"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_of_the_function_changes_no_weight(run, fault):
    function, kind, message = FAULTS[fault]
    w = parameter([1, 2])
    paddle.optimizer.SGD(1).minimize(w.sum())
    y = static.py_func(function, w, output([2]))
    run.startup()
    before = state()
    with pytest.raises(kind, match=message and rf"(?s){message}.*built at test_host_ops\.py"):
        run([y])
    assert_same_bytes(state(), before)


def test_the_function_may_run_and_raise_beside_other_work(run):
    x = variable("x", [20, 20])
    y = static.py_func(lambda x: refuse() if x[0, 0] < 0 else -x, x, output([20, 20]))
    chain = x
    for _ in range(400):  # About as costly as a plan takes the call to be.
        chain = paddle.tanh(chain @ chain)
    ones = np.ones((20, 20), "float32")
    for _ in range(20):
        assert_close(run([chain, y], x=ones), [ones, -ones])
        with pytest.raises(Refusal):
            run([chain, y], x=-ones)


def test_the_function_cannot_use_the_running_executor(run):
    static.py_func(lambda: run([], static.Program()), None, None)
    with pytest.raises(RuntimeError, match="give it one of its own"):
        run([])


def test_another_process_loads_it_but_cannot_call_it(run, tmp_path):
    x = variable("x", [])
    y = static.py_func(np.exp, x, output([]))
    static.save_inference_model(str(tmp_path / "m"), [x], [y], run.executor)
    program, _, fetches = static.load_inference_model(str(tmp_path / "m"), run.executor)
    assert run(fetches, program, x=0) == [1]
    script = """
        import sys
        from oarlock import static
        exe = static.Executor()
        program, _, fetches = static.load_inference_model(sys.argv[1], exe)
        try:
            exe.run(program, {"x": 0}, fetches)
        except RuntimeError as error:
            print(error)
    """
    if run.fused and run.sequential:
        assert "only in the process that built it" in python(script, tmp_path / "m")


def test_an_inference_model_drops_effects_that_its_fetches_do_not_need(run, tmp_path, capsys):
    x, label = variable("x", []), variable("label", [])
    y = static.Print(x * 2, message="kept")
    static.gradients(static.Print(y - label, message="dropped"), x)
    static.save_inference_model(str(tmp_path / "m"), [x], [y], run.executor)
    program, _, fetches = static.load_inference_model(str(tmp_path / "m"), run.executor)
    assert run(fetches, program, x=1) == [2]
    assert messages(capsys) == ["kept"]
