"""What "mirror", "echo" and "auto" recompute, and what they leave alone."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from executor.compiler.recompute.trial import (
    POLICIES,
    SMALLEST,
    Trial,
    flops,
    gradients,
    kept_bytes,
    repeated,
    scan,
    tower,
    types,
    weight,
)
from oarlock import static
from support import assert_close, noise, variable

ROWS, WIDTH = 256, 32
LAYER_BYTES = ROWS * WIDTH * 4


def classes():
    return paddle.arange(ROWS) % WIDTH


def images(x):
    return x.reshape([4, 8, 16, 16])


NEVER_MIRRORED = {
    "matmul": lambda x: x @ weight(WIDTH, WIDTH),
    "matmul with a vector": lambda x: x @ weight(WIDTH),
    "matmul of a concat": lambda x: paddle.concat([x, x.detach() * 2], 1) @ weight(2 * WIDTH, 48),
    "batched matmul": lambda x: images(x) @ images(x),
    "conv2d": lambda x: F.conv2d(images(x), weight(8, 8, 3, 3), padding=1),
    "conv2d_transpose": lambda x: F.conv2d_transpose(images(x), weight(8, 8, 3, 3), padding=1),
    "embedding": lambda x: F.embedding(classes(), x),
    "concat": lambda x: paddle.concat([x, x], 1),
    "cross_entropy": lambda x: F.cross_entropy(x, classes(), reduction="none"),
    "dropout": F.dropout,
}


@pytest.mark.parametrize("in_a_loop", [False, True], ids=["root", "step"])
@pytest.mark.parametrize("name", NEVER_MIRRORED)
def test_costly_ops_and_dropout_are_never_mirrored(either, name, in_a_loop):
    """The op stands between two that are, and backward needs its result."""
    kinds = []

    def step(h, row):
        y = NEVER_MIRRORED[name](F.gelu(h + row))
        kinds.append(static.default_main_program().current_block().ops[-1].type)
        return row * paddle.sin(y).square().mean()

    x = variable("x", [3, ROWS, WIDTH])
    y = scan(step, x, x[0])[1] if in_a_loop else step(x[0], x[1])
    trial = Trial(either, static.gradients(y.sum(), x), x=noise(3, ROWS, WIDTH))
    mirror, echo = trial.plan("mirror"), trial.plan("echo")
    trial.assert_same_bytes(["mirror", "echo"])
    assert {"gelu", "sin"} <= types(mirror.recomputed)
    assert kinds[0] in types(mirror.kept)
    assert kinds[0] not in types(mirror.recomputed) | types(echo.recomputed)


def test_mirror_keeps_no_more_of_a_product_than_its_result(either):
    """The compiler splits this product into the part of the input and that of the state."""
    x, w = static.data("x", [20, 16, WIDTH]), weight(2 * WIDTH, WIDTH)
    _, last = scan(lambda h, row: paddle.sin(paddle.concat([row, h], 1) @ w), x, x[0])
    plan = Trial(either, gradients(last.sum()), x=noise(20, 16, WIDTH)).plan("mirror")
    assert sum(a.bytes for a in plan.kept if a.op.type == "matmul") == 20 * 16 * WIDTH * 4
    assert "matmul" not in types(plan.recomputed)


CHEAP = {
    "gelu": F.gelu,
    "silu": F.silu,
    "softmax": F.softmax,
    "layer_norm": lambda x: F.layer_norm(x, [WIDTH]),
    "max_pool2d": lambda x: F.max_pool2d(images(x), 3, 1, 1).reshape([ROWS, WIDTH]),
    "cumsum": lambda x: paddle.cumsum(x, 1),
}


@pytest.mark.parametrize("name", CHEAP)
def test_mirror_keeps_only_the_results_of_products(either, name):
    y = tower(static.data("x", [ROWS, WIDTH]), 3, CHEAP[name])
    trial = Trial(either, gradients((y @ weight(WIDTH, 8)).sum()), x=noise(ROWS, WIDTH))
    plan = trial.plan("mirror")
    assert (types(plan.kept), kept_bytes(plan)) == ({"matmul"}, 3 * LAYER_BYTES)
    assert len(plan.recomputed) >= 3
    trial.assert_same_bytes(POLICIES)


@pytest.mark.parametrize("policy", ["mirror", "echo"])
def test_a_products_gradient_reads_a_recomputed_input(run, policy):
    """Against NumPy. No product runs again for it."""
    a, weights = noise(ROWS, WIDTH), [noise(WIDTH, WIDTH, seed=s) / WIDTH**0.5 for s in range(6)]
    y = tower(static.data("x", [ROWS, WIDTH]), 6, paddle.sin)
    trial = Trial(run, gradients(y.sum()), x=a)
    off, plan = trial.plan("off"), trial.plan(policy)
    assert repeated(plan) == {"sin"} and types(plan.kept) == {"matmul"}
    assert flops(plan) - flops(off) < 2 * ROWS * WIDTH * WIDTH
    assert plan.lower_bound_bytes <= off.lower_bound_bytes - 3 * LAYER_BYTES

    inputs, expected, dy = [a.astype("float64")], [], 1
    for w in weights:
        inputs.append(np.sin(inputs[-1] @ w))
    for x, w in zip(inputs[-2::-1], weights[::-1], strict=True):
        dz = dy * np.cos(x @ w)
        expected.insert(0, x.T @ dz)
        dy = dz @ w.T
    outcome = trial.outcome(policy)
    assert_close([outcome[i] for i in range(1, 7)], expected)


def test_auto_takes_only_the_savings_that_cost_next_to_no_time(either):
    y = tower(static.data("x", [ROWS, 256]), 6, lambda z: z * z / 4)
    trial = Trial(either, gradients(y.sum()), x=noise(ROWS, 256))
    off, auto = trial.plan("off", threads=1), trial.plan("auto", threads=1)
    assert auto.peak_bytes < 0.8 * off.peak_bytes
    assert repeated(auto) <= {"multiply", "divide"} and flops(auto) < 1.05 * flops(off)


def test_a_budget_replays_products_and_dropout(run):
    y = tower(static.data("x", [ROWS, WIDTH]), 12, lambda z: F.dropout(paddle.tanh(z), 0.1))
    trial = Trial(run, gradients(y.sum()), x=noise(ROWS, WIDTH))
    plan = trial.plan(SMALLEST)
    assert {"matmul", "dropout"} <= repeated(plan)
    assert plan.peak_bytes < 0.75 * trial.plan("echo", threads=1).peak_bytes
    trial.assert_same_bytes([SMALLEST])


def test_a_budget_replays_convolutions(either):
    y = static.data("x", [4, 8, 16, 16])
    for layer in range(9):
        y = paddle.tanh(F.conv2d(y, weight(8, 8, 3, 3, seed=layer) / 3, padding=1))
    trial = Trial(either, gradients(y.sum()), x=noise(4, 8, 16, 16))
    assert "conv" in repeated(trial.plan(SMALLEST))
    trial.assert_same_bytes([SMALLEST])


def test_gradients_of_gradients(either):
    x = variable("x", [ROWS, WIDTH])
    (slope,) = static.gradients(tower(x, 3, F.gelu).sum(), x)
    trial = Trial(either, gradients(slope.square().mean()), x=noise(ROWS, WIDTH))
    assert "gelu" in repeated(trial.plan("mirror"))
    trial.assert_same_bytes()


def test_a_program_without_backward_recomputes_nothing(run):
    with static.force_mirroring(True):
        y = tower(static.data("x", [ROWS, WIDTH]), 3, F.gelu)
    trial = Trial(run, [y], x=noise(ROWS, WIDTH))
    for policy in POLICIES:
        plan = trial.plan(policy)
        assert (plan.kept, plan.recomputed) == ([], [])
        assert plan.peak_bytes == trial.plan("off").peak_bytes
