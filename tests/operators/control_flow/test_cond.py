"""cond, case and switch_case."""

import collections

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import static
from oarlock.static.nn import case, cond, switch_case
from support import assert_close, assert_same_bytes, noise, parameter, state, variable, walk


def flag(name="p"):
    return static.data(name, [], "bool")


def test_results_keep_their_structure(run):
    pair = collections.namedtuple("pair", "left right")
    x = variable("x", [2])
    result = cond(
        static.data("p", [1], "bool"),
        lambda: {"a": pair(x * 2, None), "b": [1, x.sum(), True, 1]},
        lambda: {"b": [7, 3, False, 2.5], "a": pair(x, None)},
    )
    assert result["a"].right is None
    fetches = [result["a"].left, *result["b"]]
    assert [y.dtype for y in fetches] == ["float32", "int64", "float32", "bool", "float32"]
    assert [y.tolist() for y in run(fetches, x=[1, 3], p=[True])] == [[2, 6], 1, 4, True, 1]
    assert [y.tolist() for y in run(fetches, x=[1, 3], p=[False])] == [[1, 3], 7, 3, False, 2.5]
    assert cond(flag("q")) is None


def test_the_other_branch_makes_no_nan_in_values_or_gradients(run):
    x = variable("x", [])
    y = cond(x > 0, lambda: paddle.sqrt(x), lambda: x * 3)
    fetches = [y, *static.gradients(y, x)]
    paddle.set_flags({"FLAGS_check_nan_inf": True})
    assert run(fetches, x=4) == [2, 0.25]
    assert run(fetches, x=-4) == [-12, 3]


def test_a_nan_in_the_taken_branch_is_found():
    x = variable("x", [])
    y = cond(x < 0, lambda: paddle.log(x), lambda: x)
    paddle.set_flags({"FLAGS_check_nan_inf": True})
    with pytest.raises(RuntimeError, match=r"log: .* holds NaN"):
        static.Executor().run(feed={"x": -1}, fetch_list=[y])


def test_only_the_taken_branch_can_fail(run):
    ids, x, table = static.data("ids", [], "int64"), variable("x", [-1]), parameter([[1], [2]])
    looked_up = cond(ids < 5, lambda: F.embedding(ids, table), lambda: paddle.zeros([1]))
    first = cond(flag(), lambda: x[0], lambda: -1)
    run.startup()
    assert run([looked_up], ids=9) == [0]
    with pytest.raises(IndexError, match=r"^embedding: index 3 is out of range.*\n.*looked_up ="):
        run([looked_up], ids=3)
    empty = np.zeros(0, "float32")
    assert run([first], x=empty, p=False) == [-1]
    with pytest.raises(IndexError, match="out of range for size 0"):
        run([first], x=empty, p=True)


def test_branches_may_differ_in_shape(run):
    x = variable("x", [-1, 2])
    y = cond(flag(), lambda: paddle.concat([x, x * x]), lambda: x[:1] * 3)
    fetches = [y, *static.gradients((y * y).sum(), x)]
    a = noise(3, 2)
    assert_close(run(fetches, x=a, p=True), [np.concatenate([a, a * a]), 2 * a + 4 * a**3])
    assert_close(run(fetches, x=a, p=False), [a[:1] * 3, 18 * a * [[1], [0], [0]]])


def test_a_size_may_come_from_data_inside_a_branch(run):
    n = static.data("n", [], "int64")
    y = cond(n >= 0, lambda: paddle.arange(n).sum(), lambda: n)
    assert [run([y], n=n)[0] for n in (4, -2, 5)] == [6, -2, 10]


def test_a_branch_overwrites_outer_variables(run):
    x, count = variable("x", []), static.create_global_var([], 0, "int64", True)
    y = x * 2

    def overwrite():
        paddle.assign(y * y, y)
        paddle.increment(count)

    assert cond(x > 0, overwrite) is None
    fetches = [y, *static.gradients(y, x), count]
    run.startup()
    assert [run(fetches, x=x) for x in (3, -3, 1)] == [[36, 24, 1], [-6, 2, 1], [4, 8, 2]]


def test_a_failure_after_a_branch_undoes_its_writes(run):
    count, table = static.create_global_var([], 0, "int64", True), parameter([[1]])
    cond(flag(), lambda: paddle.increment(count), lambda: count)
    y = F.embedding(static.data("ids", [], "int64"), table)
    run.startup()
    with pytest.raises(IndexError):
        run([y], p=True, ids=1)
    assert count.get_value() == 0


@pytest.mark.parametrize("whole", [False, True], ids=["update", "minimize"])
def test_an_optimizer_in_a_branch_steps_only_when_it_is_taken(run, whole):
    def train(flags, in_branch):
        main, startup = static.Program(), static.Program()
        with (
            static.program_guard(main, startup),
            static.scope_guard(static.Scope()),
            paddle.utils.unique_name.guard(),
        ):
            hidden = paddle.tanh(variable("x", [4, 3]) @ parameter(noise(3, 2)))
            adam, p = paddle.optimizer.Adam(0.1), flag()
            pairs = None if whole else static.append_backward(hidden.mean())

            def update():
                ops = adam.minimize(hidden.mean())[0] if whole else adam.apply_gradients(pairs)
                assert [op.type for op in ops] == ["adam"]

            cond(p, update) if in_branch else update()
            run.startup()
            for value in flags:
                run([], x=noise(4, 3), p=value)
            trained = state()
            run([hidden], main.clone(for_test=True), x=noise(4, 3))
            assert_same_bytes(state(), trained)
            return trained

    assert_close(train([True, False, False, True], True), train([True, True], False), 1e-6)


def test_it_nests_with_static_rnn_both_ways(run):
    x, w = variable("x", [-1, 2], "float64"), variable("w", [2], "float64")

    def recur():
        rnn = static.nn.StaticRNN()
        with rnn.step():
            h, row = rnn.memory(w), rnn.step_input(x)
            rnn.update_memory(h, cond(row[0] > 0, lambda: h * row, lambda: h + w))
        return rnn.final(h)

    y = cond(flag(), recur, lambda: w * 5)
    fetches = [y, *static.gradients(y, [x, w])]
    feed = {"x": [[2, 3], [-1, 9], [4, 5]], "w": [1, 2]}
    # (w x0 + w) x2
    assert_close(run(fetches, p=True, **feed), [[12, 40], [[4, 10], [0, 0], [3, 8]], [12, 20]])
    assert_close(run(fetches, p=False, **feed), [[5, 10], np.zeros((3, 2)), [5, 5]])


def test_dropout_is_replayed_and_is_off_in_a_test_clone(run):
    x = variable("x", [64])
    y = cond(flag(), lambda: F.dropout(x, 0.5), lambda: x)
    (dx,) = static.gradients(y, x)
    feed = {"x": np.ones(64, "float32"), "p": True}
    mask, gradient = run([y, dx], **feed)
    assert set(mask) == {0, 2} and np.array_equal(mask, gradient)
    assert run([y], static.default_main_program().clone(True), **feed)[0].tolist() == [1] * 64


def test_an_unused_result_needs_no_feed(run):
    x, unused = variable("x", []), variable("unused", [])
    y, _ = cond(x > 0, lambda: (x + 1, unused * 2), lambda: (x, unused))
    assert run([y], x=1) == [2]


def test_case_takes_the_first_that_holds(run):
    x = variable("x", [])
    pairs = [(x < 1, lambda: 10), (x < 2, lambda: 20)]
    fetches = [case(pairs, lambda: 30), case(pairs), case(pairs[:1])]
    assert [run(fetches, x=x) for x in (0, 1, 2)] == [[10, 10, 10], [20, 20, 10], [30, 20, 10]]


def test_switch_case(run):
    i, x = static.data("i", [1], "int32"), variable("x", [])
    by_key = switch_case(i, {7: lambda: x * x, -1: lambda: x * 10})
    by_place = switch_case(i, [lambda k=k: x * k for k in range(100)], lambda: -x)
    fetches = [by_key, by_place, *static.gradients(by_key + by_place, x)]
    main = static.Program.parse_from_string(static.default_main_program().serialize_to_string())
    results = [run([y.name for y in fetches], main, i=[i], x=3) for i in (7, -1, 100)]
    assert results == [[9, 21, 13], [30, -3, 9], [9, -3, 5]]


def test_explain_and_the_profiler_show_the_branches(run):
    x = variable("x", [3])
    y = cond(flag(), lambda: paddle.exp(x), lambda: paddle.sin(x))
    plan = run.explain([y], x=noise(3), p=True)
    (call,) = [i for i in walk(plan.instructions) if i.kernel == "cond"]
    assert [[op.type for i in branch.body for op in i.ops] for branch in call.body] == [
        ["exp"],
        ["sin"],
    ]
    assert "1: branch" in str(plan) and "sin" in plan.to_dot()
    with paddle.profiler.Profiler() as profile:
        for p in (True, True, False):
            run([y], x=noise(3), p=p)
    calls = {row.position: row.calls for row in profile.rows}
    assert (calls["0"], calls["0.0.0"], calls["0.1.0"]) == (3, 2, 1)


def test_a_gradient_in_a_branch_passes_through_an_outer_rnn(run):
    x = variable("x", [3])
    rnn = static.nn.StaticRNN()
    with rnn.step():
        rnn.step_output(rnn.step_input(x) ** 3)
    y = cond(flag(), lambda: static.gradients(rnn(), x)[0], lambda: x)
    fetches, values = [y, *static.gradients(y, x)], np.array([1, 2, -3], "float32")
    assert_close(run(fetches, x=values, p=True), [3 * values**2, 6 * values])
    assert_close(run(fetches, x=values, p=False), [values, np.ones(3)])


def leak(p, x):
    made = []
    cond(p, lambda: made.append(x * 2))
    return made[0] + 1


MISTAKES = {
    "pred must be bool": (TypeError, lambda p, x: cond(x.sum())),
    "must have one element": (ValueError, lambda p, x: cond(x > 0)),
    "true_fn must be callable": (TypeError, lambda p, x: cond(p, x)),
    "returns value and another None": (ValueError, lambda p, x: cond(p, lambda: x)),
    "in one branch and bool": (TypeError, lambda p, x: cond(p, lambda: x, lambda: x > 0)),
    r"and float32\[\] in another": (ValueError, lambda p, x: cond(p, lambda: x, x.sum)),
    "a variable or a number": (TypeError, lambda p, x: cond(p, lambda: "a", lambda: "b")),
    "made inside a branch": (ValueError, leak),
    "pred_fn_pairs is empty": (ValueError, lambda p, x: case([])),
    "must hold pairs": (TypeError, lambda p, x: case([p])),
    "branch_index must be int32": (TypeError, lambda p, x: switch_case(p, [x.sum])),
    "two branches": (ValueError, lambda p, x: switch_case(x.argmax(), [(1, x.sum)] * 2)),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_names_its_line_and_leaves_the_program_usable(message):
    kind, build = MISTAKES[message]
    x = variable("x", [2])
    with pytest.raises(kind, match=rf"(?s){message}.*built at test_cond\.py"):
        build(flag(), x)
    assert static.Executor().run(feed={"x": [1, 2]}, fetch_list=[x.sum()]) == [3]
