"""Loops over a few numbers, which become one kernel."""

import numpy as np
import pytest

import oarlock as paddle
from oarlock import static
from support import Runner, assert_close, assert_same_bytes, noise, variable, walk

STEPS = [
    lambda a, b: a + b,
    lambda a, b: a - b * 0.5,
    lambda a, b: paddle.tanh(a * b),
    lambda a, b: a / (2 + b * b),
    lambda a, b: -paddle.sin(a) + paddle.cos(b),
    lambda a, b: paddle.where(a < b, a, 0.5 * b),
    lambda a, b: paddle.clip(a, -1, 1) * paddle.sigmoid(b),
    lambda a, b: a[::-1] if a.ndim else b,
    lambda a, b: paddle.stack([a[0], b[-1]]) if a.ndim and b.ndim else a,
]


@pytest.mark.parametrize("seed", range(60))
def test_random_simulators_match_the_nested_executor(seed):
    rng = np.random.default_rng(seed)
    dtype = ["float32", "float64"][seed % 2]
    shapes = {"x": [2, 9], "u": [9], "k": [], "w": [2], "first": [2]}
    feed = {name: noise(*shape, seed=seed, dtype=dtype) for name, shape in shapes.items()}
    x, u, k, w, first = (variable(name, shape, dtype) for name, shape in shapes.items())
    rnn = static.nn.StaticRNN(reverse=seed % 3 == 0)
    with rnn.step():
        memories = [rnn.memory(start) for start in (first, w, k, first[1])]
        count = rnn.memory(paddle.zeros([], "int64"))
        rnn.update_memory(count, count + 1)
        values = [*memories, rnn.step_input(x.T), rnn.step_input(u), k, w, count.cast(dtype) / 9]
        for _ in range(12):
            a, b = (values[i] for i in rng.integers(len(values), size=2))
            values.append(STEPS[rng.integers(len(STEPS))](a, b))
        for memory in memories:
            fitting = [value for value in values if value.shape == memory.shape]
            rnn.update_memory(memory, fitting[rng.integers(len(fitting))])
        rnn.output(values[-1], values[-2], memories[0])
    results = [*rnn(), *map(rnn.final, memories)]
    found = static.gradients([paddle.sin(result) for result in results], [x, u, k, w, first])
    gradients = [gradient for gradient in found if gradient is not None]
    results.append(rnn.final(count))

    fused, plain = Runner(), Runner(fused=False)
    kernels = [i.kernel for i in walk(fused.explain(results, **feed).instructions)]
    assert "scalar_loop" in kernels and "recurrent" not in kernels
    assert_same_bytes(fused(results, **feed), plain(results, **feed))
    assert_close(
        fused(gradients, **feed), plain(gradients, **feed), 1e-4 if dtype == "float32" else 1e-11
    )
