"""while_loop."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import static
from oarlock.static.nn import cond, while_loop
from support import (
    Runner,
    assert_close,
    assert_same_bytes,
    noise,
    parameter,
    python,
    variable,
    walk,
)


def count(name="n"):
    return static.data(name, [], "int64")


def repeat(n, body, *states):
    return while_loop(lambda i, *_: i < n, lambda i, *s: [i + 1, *body(i, *s)], [0, *states])[1:]


def assert_gradients(run, y, inputs, **feed):
    """Holds the gradients of sum(y) for float64 data against finite differences."""
    total = y.sum()
    gradients = run(static.gradients(total, inputs), **feed)
    for x, gradient in zip(inputs, gradients, strict=True):
        step = noise(*gradient.shape, seed=9, dtype="float64") * 1e-6
        above, below = (run([total], **feed | {x.name: feed[x.name] + d})[0] for d in (step, -step))
        assert np.sum(gradient * step) == pytest.approx((above - below) / 2, rel=1e-6), x.name


def test_l5_squaring(run):
    x = variable("x", [])
    (s,) = repeat(count(), lambda i, s: [s * s], x)
    fetches = [s, *static.gradients(s, x)]
    assert run(fetches, x=2, n=3) == [256, 1024]
    assert run(fetches, x=2, n=0) == [2, 1]


def test_data_end_it_and_variables_may_be_nested(run):
    def step(n, seen):
        n = cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1)
        return n, {"steps": seen["steps"] + 1, "peak": paddle.maximum(seen["peak"], n)}

    _, seen = while_loop(lambda n, seen: n != 1, step, (count(), {"peak": 0, "steps": 0}))
    assert run([seen["steps"], seen["peak"]], n=27) == [111, 9232]
    (one,) = while_loop(lambda i: i < 3, paddle.increment, [paddle.zeros([1], "int64")])
    assert run([one]) == [3]


def test_states_may_swap(run):
    a, b = repeat(count(), lambda i, a, b: [b, a], 1.0, 2.0)
    assert [run([a, b], n=n) for n in (2, 3)] == [[1, 2], [2, 1]]


def test_a_loop_without_iterations_does_nothing(run, capsys):
    table, ids = parameter([[1.0]]), count("ids")
    (s,) = repeat(count(), lambda i, s: [s + static.Print(F.embedding(ids, table)).sum()], 0.0)
    run.startup()
    assert run([s], n=0, ids=5) == [0]
    with pytest.raises(IndexError, match="index 5 is out of range for size 1, in step 0"):
        run([s], n=1, ids=5)
    assert capsys.readouterr().out == ""


def test_it_overwrites_outer_variables(run):
    x, total = variable("x", []), static.create_global_var([], 0, "float32", True)
    y, length = x * 1, paddle.ones([], "int64")

    def step(i):
        paddle.assign(y * x, y)
        paddle.assign(total + paddle.ones([length]).sum(), total)
        paddle.increment(length)
        return []

    repeat(3, step)
    run.startup()
    assert run([y, *static.gradients(y, x), length, total], x=2) == [16, 32, 4, 6]
    assert run([total], x=2) == [12]


def test_loops_of_every_kind_nest(run):
    x, w = variable("x", [-1, 3], "float64"), variable("w", [3, 3], "float64")

    def scan(first, cell):
        rnn = static.nn.StaticRNN()
        with rnn.step():
            h = rnn.memory(first)
            rnn.update_memory(h, cell(h + rnn.step_input(x)))
        return rnn.final(h)

    def inner(i, h):
        return repeat(i, lambda j, h: [scan(h, lambda h: paddle.tanh(h @ w))], h)

    y = scan(x[0], lambda h: repeat(3, inner, h)[0] + h)
    feed = {"x": noise(2, 3, dtype="float64"), "w": noise(3, 3, dtype="float64") / 2}
    h = feed["x"][0]
    for row in feed["x"]:
        h = start = h + row
        for inner_row in [*feed["x"]] * 3:
            h = np.tanh((h + inner_row) @ feed["w"])
        h = h + start
    assert_close(run([y], **feed), [h], 1e-12)
    assert_gradients(run, y, [x, w], **feed)


def test_each_iteration_has_its_own_dropout_mask(run):
    x = variable("x", [256])
    total, _ = repeat(8, lambda i, s, bit: [s + F.dropout(x, 0.5) * bit, bit * 2], x * 0, 0.5)
    masks, gradient = run([total, *static.gradients(total, x)], x=np.ones(256, "float32"))
    assert np.array_equal(masks, gradient)
    assert len({(masks.astype(int) >> iteration & 1).tobytes() for iteration in range(8)}) == 8


def test_a_decoder_grows_its_tokens(run, capsys):
    first = static.data("first", [-1, 1], "int64")
    table = parameter(noise(7, 4))

    def step(tokens):
        logits = static.nn.fc(F.embedding(tokens, table).mean(1), 7)
        return paddle.concat([tokens, static.Print(logits.argmax(1, keepdim=True))], 1)

    n = count()
    (tokens,) = while_loop(lambda tokens: paddle.shape(tokens)[1].cast("int64") < n, step, [first])
    assert tokens.shape == (-1, -1)
    _, w, b = static.default_main_program().all_parameters()
    run.startup()
    for length in (6, 1, 3, 6):
        expected = np.array([[1], [5]])
        while expected.shape[1] < length:
            logits = noise(7, 4)[expected].mean(1) @ w.get_value() + b.get_value()
            expected = np.concatenate([expected, logits.argmax(1)[:, None]], 1)
        assert np.array_equal(run([tokens + 1], first=[[1], [5]], n=length)[0], expected + 1)
        assert capsys.readouterr().out.count("Variable") == length - 1


@pytest.mark.parametrize("iterations", [0, 4])
def test_a_gradient_passes_through_growing_states(run, iterations):
    x, w = variable("x", [2, 1], "float64"), variable("w", [], "float64")

    def step(i, s):
        return [paddle.concat([s, paddle.sin(s.sum(1, keepdim=True) * w)], 1)]

    (grown,) = repeat(count(), step, x)
    feed = {"x": noise(2, 1, dtype="float64"), "w": np.array(0.7), "n": iterations}
    assert run([grown], **feed)[0].shape == (2, iterations + 1)
    assert_gradients(run, grown * grown * w, [x, w], **feed)


def test_an_iteration_may_slice_by_its_counter(run):
    x = variable("x", [5], "float64")
    (y,) = repeat(5, lambda i, s: [s + (x[: i + 1] ** 2).sum()], x[0] * 0)
    a = noise(5, dtype="float64")
    assert_close(
        run([y, *static.gradients(y, x)], x=a), [(a * a).cumsum().sum(), a * range(10, 0, -2)]
    )


def test_changing_shapes_are_refused_inside_a_static_rnn(run):
    rnn = static.nn.StaticRNN()
    with rnn.step():
        (grown,) = repeat(
            2, lambda i, s: [paddle.concat([s, s])], rnn.step_input(variable("x", [2, 1]))
        )
        rnn.step_output(grown.sum())
    with pytest.raises(
        NotImplementedError, match="while: the shapes of its results depend on data"
    ):
        run([rnn()], x=[[1], [2]])


def model():
    x = variable("x", [-1, 96])
    w = parameter(noise(96, 96) / 10)

    def step(i, h):
        left, right = paddle.tanh(h @ w), F.dropout(paddle.sin(h @ w.T), 0.25)
        return [cond(i % 2 == 0, lambda: left + right, lambda: left * right)]

    (h,) = repeat(count(), step, x)
    return h, {"x": noise(64, 96), "n": 4}


@pytest.mark.parametrize("fused", [False, True])
def test_threads_schedulers_and_files_change_no_byte(fused):
    h, feed = model()
    fetches = [y.name for y in (h, static.append_backward(h.mean())[0][1])]
    main = static.default_main_program()
    parsed = static.Program.parse_from_string(main.serialize_to_string())
    Runner().startup()
    results = []
    for sequential, threads, program in [(1, 1, main), (0, 2, main), (0, 7, parsed), (1, 3, main)]:
        paddle.seed(1)
        results.append(Runner(fused, bool(sequential), threads)(fetches, program, **feed))
        assert_same_bytes(results[-1], results[0])


def test_an_inference_model_keeps_its_loop(run, tmp_path):
    h, feed = model()
    paddle.optimizer.SGD(0.1).minimize(h.mean())
    main = static.default_main_program()
    run.startup()
    expected = run([h], main.clone(for_test=True), **feed)
    inputs = [main.global_block().var(name) for name in feed]
    static.save_inference_model(str(tmp_path / "loop"), inputs, [h], run.executor)
    with static.scope_guard(static.Scope()):
        loaded, _, fetches = static.load_inference_model(str(tmp_path / "loop"), run.executor)
        assert_same_bytes(run(fetches, loaded, **feed), expected)
    assert "history=false" in str(loaded) and "while_grad" not in str(loaded)


def test_one_plan_serves_any_number_of_iterations(run):
    x = variable("x", [3])
    (y,) = repeat(count(), lambda i, s: [paddle.cos(s)], x)
    few, many = (run.explain([y], x=noise(3), n=n) for n in (1, 10**12))
    assert str(few) == str(many)
    assert "cos" in {op.type for i in walk(few.instructions) for op in i.ops}
    paddle.set_flags({"FLAGS_jit": False})  # Generated code makes no calls to count.
    with paddle.profiler.Profiler() as profile:
        run([y], x=noise(3), n=9)
    assert [r.calls for r in profile.rows if "cos" in {op.type for op in r.instruction.ops}] == [9]


def test_ctrl_c_stops_an_endless_loop_and_changes_nothing():
    script = """
        import signal
        import oarlock as paddle
        from oarlock import static
        from support import Runner, noise

        total = static.create_global_var([], 0, "int64", True)
        x = static.data("x", [128, 128])
        def endless(_):
            return static.nn.while_loop(
                lambda i: i >= 0, lambda i: i + paddle.increment(total) * 0, [0]
            )
        ends = static.nn.while_loop(lambda i: i >= 0, endless, [0])
        fetches = [paddle.tanh(x @ x) @ x, *ends]
        Runner().startup()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for run in (Runner(), Runner(False, True, 1)):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.1)
                run(fetches, x=noise(128, 128))
            except KeyboardInterrupt:
                print(total.get_value())
    """
    assert python(script).split() == ["0", "0"]


@pytest.mark.parametrize("n", [0, 1, 3])
def test_a_body_takes_a_gradient_and_is_differentiated_twice(run, n):
    x = variable("x", [], "float64")
    (y,) = repeat(count(), lambda i, s: static.gradients(s**3 / 3, s), x)
    (dx,) = static.gradients(y, x)
    k = 2**n  # Each iteration squares the state.
    expected = [1.5**k, k * 1.5 ** (k - 1), k * (k - 1) * 1.5 ** (k - 2)]
    assert run([y, dx, *static.gradients(dx, x)], x=1.5, n=n) == pytest.approx(expected)


def going(x):
    return x.sum() < 1


MISTAKES = {
    "loop_vars must be a list": (TypeError, lambda x: while_loop(going, abs, x)),
    "loop_vars is empty": (ValueError, lambda x: while_loop(going, abs, [])),
    "body must be callable": (TypeError, lambda x: while_loop(going, x, [x])),
    "what cond returns must be bool": (TypeError, lambda x: while_loop(paddle.sum, abs, [x])),
    "must have one element": (ValueError, lambda x: while_loop(lambda x: x > 0, abs, [x])),
    r"body returns \[value, value\]": (
        ValueError,
        lambda x: while_loop(going, lambda x: [x, x], [x]),
    ),
    r"makes it float32\[\]": (ValueError, lambda x: while_loop(going, paddle.sum, [x])),
    "makes it float64": (TypeError, lambda x: while_loop(going, lambda x: x.cast("float64"), [x])),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_names_its_line_and_leaves_the_program_usable(message):
    kind, build = MISTAKES[message]
    x = variable("x", [2])
    with pytest.raises(kind, match=rf"(?s){message}.*built at test_while_loop\.py"):
        build(x)
    assert static.Executor().run(feed={"x": [1, 2]}, fetch_list=[x.sum()]) == [3]
