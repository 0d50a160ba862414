"""static.force_mirroring."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from executor.compiler.recompute.trial import (
    POLICIES,
    SETTINGS,
    SMALLEST,
    Trial,
    gradients,
    repeated,
    scan,
    tower,
    types,
    weight,
)
from oarlock import static
from support import Runner, assert_close, assert_same_bytes, noise, parameter, variable

ATTRIBUTE = "__force_mirroring__"


def forced(mirror, function):
    def guarded(*arguments):
        with static.force_mirroring(mirror):
            return function(*arguments)

    return guarded


def marks(program):
    ops = [op for block in program.blocks for op in block.ops]
    return {op.type: op.attr(ATTRIBUTE) for op in ops if op.has_attr(ATTRIBUTE)}


def test_the_innermost_guard_wins_and_an_exception_leaves_it():
    x = static.data("x", [3])
    with static.force_mirroring(True):
        paddle.sin(x)
        with pytest.raises(ValueError), static.force_mirroring(False):
            paddle.cos(x)
            x + paddle.concat([x, x])
        paddle.exp(x)
    paddle.tanh(x)
    expected = {"sin": True, "cos": False, "concat": False, "exp": True}
    assert marks(static.default_main_program()) == expected


@pytest.mark.parametrize("value", [None, 1, "True"])
def test_it_takes_a_bool(value):
    with pytest.raises(TypeError, match="True or False"), static.force_mirroring(value):
        pass


@pytest.mark.parametrize("in_a_loop", [False, True], ids=["root", "step"])
def test_both_ways_under_every_policy(either, in_a_loop):
    """Each goes against what the policies would do: `tanh` frees nothing, and `gelu` much."""
    x, (a, b, c, d) = static.data("x", [9, 64, 32]), (weight(32, 32, seed=s) for s in range(4))

    def step(h, row):
        y = forced(False, F.gelu)(h @ a + row)
        y = forced(True, lambda p, q: paddle.tanh(p + q))(y @ b, y @ c)
        return F.silu(y @ d)

    y = scan(step, x, x[0])[1] if in_a_loop else step(step(x[0], x[1]), x[2])
    trial = Trial(either, gradients((y @ a).sum()), x=noise(9, 64, 32))
    for setting in ["off", *SETTINGS]:
        plan = trial.plan(setting)
        assert "tanh" in repeated(plan) - types(plan.kept), setting
        assert "gelu" in types(plan.kept) - repeated(plan), setting
    assert repeated(trial.plan("off")) - {"recurrent"} == {"add", "tanh"}
    trial.assert_same_bytes(POLICIES)
    trial.assert_close([SMALLEST])


COSTLY = {
    "matmul": lambda x: x @ x.T,
    "conv": lambda x: F.conv2d(x.reshape([1, 4, 16, 16]), weight(4, 4, 3, 3)),
    "embedding": lambda x: F.embedding(static.data("ids", [32], "int64"), x),
    "concat": lambda x: paddle.concat([x, x]),
    "cross_entropy": lambda x: F.cross_entropy(x, static.data("ids", [32], "int64")),
}


@pytest.mark.parametrize("name", COSTLY)
def test_a_costly_op_can_be_forced(either, name):
    x = variable("x", [32, 32])
    y = paddle.sin(forced(True, COSTLY[name])(x)).sum()
    feed = {"ids": np.arange(32)[::-1]} if name in ("embedding", "cross_entropy") else {}
    trial = Trial(either, [y, *static.gradients(y, x)], x=noise(32, 32), **feed)
    for setting in ["off", *SETTINGS]:
        plan = trial.plan(setting)
        assert name in types(plan.recomputed) - types(plan.kept), setting
    trial.assert_same_bytes()


@pytest.mark.parametrize("in_a_loop", [False, True], ids=["root", "step"])
def test_forced_dropout_is_replayed_but_not_under_mirror_and_echo(run, in_a_loop):
    x, w = static.data("x", [3, 64, 32]), weight(32, 32)
    step = forced(True, lambda h, row: F.dropout(paddle.sin(h @ w + row)))
    y = scan(step, x, x[0])[1] if in_a_loop else step(step(x[0], x[1]), x[2])
    trial = Trial(run, gradients((y @ w).sum()), x=noise(3, 64, 32))
    for policy in ["off", *POLICIES]:
        again = repeated(trial.plan(policy))
        assert ("dropout" in again) == (policy in ("off", "auto")), policy
        assert "matmul" in again
    trial.assert_same_bytes(POLICIES)


def twice(run, build, **feed):
    """The plan and the outcome of `build(guard)`, with the guarded ops forced and then free."""
    outcomes = []
    for guard in (lambda function: forced(True, function), lambda function: function):
        with (
            static.program_guard(static.Program(), static.Program()),
            static.scope_guard(static.Scope()),
            paddle.utils.unique_name.guard(),
        ):
            paddle.seed(0)
            trial = Trial(run, build(guard), **feed)
            outcomes.append((trial.plan("off"), trial.outcome("off")))
    return outcomes


@pytest.mark.parametrize("shape", [(), (1,), (2, 3), (16, 24)], ids=str)
@pytest.mark.parametrize("kind", ["plain", "reversed", "nested"])
def test_in_steps_of_any_size(run, shape, kind):
    def build(guard):
        x, w = variable("x", [7, 3, *shape]), parameter(noise(*shape))
        cell = guard(lambda h, row: paddle.sin(F.silu(h * w) + row))
        if kind == "nested":
            step = guard(lambda h, rows: paddle.cos(scan(cell, rows, h, reverse=True)[1] * w))
            out, _ = scan(step, x, paddle.zeros(shape))
        else:
            out, _ = scan(cell, x[:, 0], paddle.zeros(shape), reverse=kind == "reversed")
        return [out, *static.gradients(out.square().sum(), [x, w])]

    (plan, outcome), (plain, expected) = twice(run, build, x=noise(7, 3, *shape))
    assert_same_bytes(outcome, expected)
    # The gradients of tiny steps run for all steps at once, outside both loops.
    is_tiny = run.fused and kind == "nested" and np.prod(shape) <= 32
    assert ("cos" if is_tiny else "silu") in types(plan.recomputed) & types(plain.kept)
    assert is_tiny or "silu" not in types(plan.kept)


@pytest.mark.parametrize("reverse", [False, True], ids=["forward", "reversed"])
def test_padding_stays_out_of_recomputed_steps(run, reverse):
    lengths, values = np.array([0, 1, 4, 6]), noise(6, 4, 16)
    values[np.arange(6)[:, None] >= lengths] = np.nan

    def build(guard):
        x, w, n = variable("x", [6, 4, 16]), weight(16, 16), static.data("n", [4], "int64")
        cell = guard(lambda h, row: F.gelu(h @ w + row))
        out, last = scan(cell, x, paddle.ones([4, 16]), reverse=reverse, sequence_length=n)
        return [out, *static.gradients(out.sum() + last.sum(), [x, w])]

    (plan, outcome), (_, expected) = twice(run, build, x=values, n=lengths)
    assert {"gelu", "matmul"} <= repeated(plan)
    assert all(np.isfinite(value).all() for value in outcome.values())
    assert_same_bytes(outcome, expected)


def test_an_op_is_obeyed_when_another_computes_the_same(either):
    x = static.data("x", [64, 32]) @ weight(32, 32)
    w = weight(32, 32, seed=1)
    y = paddle.sin(x) @ w + forced(True, paddle.sin)(x) @ w.T
    y = y + paddle.cos(x) @ w + forced(False, paddle.cos)(x) @ w.T
    trial = Trial(either, gradients(y.square().sum()), x=noise(64, 32))
    assert "sin" in repeated(trial.plan("off"))
    assert "cos" in types(trial.plan("mirror").kept)


def test_the_marks_survive_copies_and_files(tmp_path):
    x = static.data("x", [5, 64, 32])
    y = forced(False, paddle.sin)(tower(x, 2, forced(True, F.gelu)))
    _, last = scan(forced(True, lambda h, row: F.silu(h + row)), y, y[0])
    loss = last.sum()
    program = static.default_main_program()
    expected = marks(program)
    assert expected == {"gelu": True, "sin": False, "add": True, "silu": True}
    fetches = [value.name for value in gradients(loss)]
    run, feed = Runner(), {"x": noise(5, 64, 32)}
    run.startup()
    static.save_inference_model(tmp_path / "net", [x], [loss])
    static.save(program, tmp_path / "net")
    for forward in (program.clone(True), static.load_inference_model(tmp_path / "net.oarmodel")[0]):
        assert marks(forward) == expected
    for copy in (program.clone(), static.Program.parse_from_string(program.serialize_to_string())):
        assert marks(copy) == expected
        assert types(run.explain(fetches, copy, **feed).recomputed) == {"gelu", "add", "silu"}
        assert_close(run(fetches, copy, **feed), run(fetches, **feed), 0)
