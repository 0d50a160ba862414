"""Gradient accumulation."""

import numpy as np
import pytest

import oarlock as paddle
from framework.language_model import LanguageModel, batch
from oarlock import static
from oarlock.incubate.optimizer import GradientMergeOptimizer
from support import assert_same_bytes, parameter


def adam():
    clip = paddle.nn.ClipGradByGlobalNorm(0.1)
    return paddle.optimizer.Adam(0.01, weight_decay=0.1, grad_clip=clip)


@pytest.mark.parametrize("avg", [True, False])
def test_a_step_is_by_the_gradients_added_in_order(run, avg):
    model = LanguageModel()
    _, pairs = GradientMergeOptimizer(adam(), 3, avg).minimize(model.loss)
    run.startup()
    first = model.program.state_dict("param")

    plain, plain_startup, scope = static.Program(), static.Program(), static.Scope()
    with static.program_guard(plain, plain_startup):
        fed = [
            (parameter(first[p.name], name=p.name), static.data(g.name, p.shape)) for p, g in pairs
        ]
        adam().apply_gradients(fed)
    run.executor.run(plain_startup, scope=scope)

    gradients = []
    for step in range(9):
        gradients.append(run([g for _, g in pairs], **batch(step)))
        if step % 3 == 2:
            share = np.float32(1 / 3 if avg else 1)
            sums = [(a + b + c) * share for a, b, c in zip(*gradients[-3:], strict=True)]
            feed = {g.name: total for (_, g), total in zip(pairs, sums, strict=True)}
            run.executor.run(run.compiled(plain), feed, scope=scope)
        assert_same_bytes(model.program.state_dict("param"), plain.state_dict("param", scope), step)


def test_the_runs_between_steps_are_finite(run):
    paddle.set_flags({"FLAGS_check_nan_inf": True})
    w = parameter([1.0])
    GradientMergeOptimizer(paddle.optimizer.Adam(0.5), 2).minimize(w.sum())
    run.startup()
    values = [run([w])[0].item() for _ in range(4)]
    assert values == pytest.approx([1, 0.5, 0.5, 0], abs=1e-6)


def test_mistakes():
    with pytest.raises(ValueError, match="k_steps must be at least 1"):
        GradientMergeOptimizer(adam(), 0)
    with pytest.raises(TypeError, match="must be an Optimizer"):
        GradientMergeOptimizer(paddle.optimizer.Adam, 2)
