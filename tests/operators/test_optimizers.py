"""Whole training steps against NumPy."""

import numpy as np
import pytest

import oarlock as paddle
from oarlock import static
from operators.cases.nn import adam, clip_by_global_norm
from operators.harness import FLOATS, assert_close

RATE = 0.05
ADAM = {"beta1": 0.8, "beta2": 0.95, "epsilon": 1e-2}


@pytest.mark.parametrize("fusion", [True, False])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("decay", "limit"), [(None, None), (0.3, None), (None, 1e3), (0.3, 0.5)])
@pytest.mark.parametrize("kind", ["SGD", "Adam"])
def test_steps(kind, decay, limit, dtype, fusion):
    rng = np.random.default_rng(0)
    values = [rng.normal(size=shape).astype(dtype) for shape in [(5, 19), (19,), ()]]
    main, startup = static.Program(), static.Program()
    with static.program_guard(main, startup):
        w, b, c = parameters = [
            paddle.create_parameter(v.shape, dtype, attr=paddle.nn.initializer.Assign(v))
            for v in values
        ]
        loss = (static.data("x", [-1, 5], dtype) @ w + b + c).square().mean()
        optimizer = getattr(paddle.optimizer, kind)(
            RATE,
            weight_decay=decay,
            grad_clip=limit and paddle.nn.ClipGradByGlobalNorm(limit),
            **(ADAM if kind == "Adam" else {}),
        )
        optimizer.minimize(loss)
    strategy = static.BuildStrategy()
    strategy.enable_fusion = fusion
    executor, moments, rate = static.Executor(), [(0, 0)] * 3, RATE

    with static.scope_guard(static.Scope()):
        executor.run(startup)
        for step in range(1, 9):
            if step == 5:
                rate /= 2
                optimizer.set_lr(rate)
            x = rng.normal(size=(step, 5)).astype(dtype)
            executor.run(static.CompiledProgram(main, strategy), {"x": x})

            dy = 2 * (x @ values[0] + values[1] + values[2]) / (step * 19)
            gradients = [x.T @ dy, dy.sum(0), dy.sum()]
            if limit:
                gradients = clip_by_global_norm(gradients, limit)
            for i, gradient in enumerate(gradients):
                gradient = gradient + (decay or 0) * values[i]
                if kind == "SGD":
                    values[i] = values[i] - rate * gradient
                else:
                    values[i], *moments[i] = adam(
                        values[i], gradient, *moments[i], rate, step, **ADAM
                    )
                assert_close(parameters[i].get_value(), values[i], (step, i))
