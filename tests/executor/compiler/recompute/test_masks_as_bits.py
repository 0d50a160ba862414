"""The masks of ReLU and dropout are kept as bits."""

import math

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from executor.compiler.recompute.trial import Trial, gradients, scan, tower, types, weight
from oarlock import static
from support import assert_same_bytes, noise, variable, walk


def as_bits(plan):
    return [activation for activation in plan.kept if activation.as_bits]


def relu_and_dropout(x):
    return F.dropout(F.relu(x), 0.3)


@pytest.mark.parametrize("shape", [(301, 37), (999, 7), (129, 64), (3, 61, 33)])
def test_masks_of_any_size(run, shape):
    y = tower(static.data("x", shape), 4, relu_and_dropout)
    trial = Trial(run, gradients(y.sum()), x=noise(*shape))
    masks = as_bits(trial.plan("echo"))
    assert types(masks) == {"relu", "dropout"}
    size = math.prod(shape)
    assert all(size / 8 <= mask.bytes < size / 4 for mask in masks)
    trial.assert_same_bytes(["echo"])


def test_the_mask_is_that_of_the_forward_pass_at_zero_and_nan(run):
    x, w = variable("x", [512, 40]), weight(40, 40)
    y = x
    for _ in range(3):
        y = F.relu(y) @ w.detach()
    values = np.resize(np.float32([0, -0.0, 1e-30, -1e-30, 1, -np.inf, 2]), (512, 40))
    values[::9, 3] = np.nan
    trial = Trial(run, static.gradients(y.sum(), x), x=values)
    assert "relu" in types(as_bits(trial.plan("echo")))
    dx = trial.outcome("echo")[0]
    assert np.all(dx[values <= 0] == 0) and np.any(dx[values > 0] != 0)
    trial.assert_same_bytes(["echo"])


def test_threads_share_a_large_mask(run):
    y = tower(static.data("x", [6007, 43]), 3, relu_and_dropout)
    trial = Trial(run, gradients(y.sum()), x=noise(6007, 43))
    plan = trial.plan("echo", threads=3)
    assert as_bits(plan) and plan.threads > 1
    assert_same_bytes(trial.outcome("echo", threads=3), trial.outcome("off", threads=1))


@pytest.mark.parametrize(("batch", "width"), [(1, 67), (13, 5), (66, 61)])
@pytest.mark.parametrize("reverse", [False, True], ids=["forward", "reversed"])
def test_masks_in_a_step(run, batch, width, reverse):
    steps = 50
    x, w = variable("x", [steps, batch, width]), weight(width, width)

    def cell(h, row):
        return relu_and_dropout(F.relu(h @ w + row) @ w.T)

    _, last = scan(cell, x, paddle.zeros([batch, width]), reverse=reverse)
    trial = Trial(run, static.gradients(last.sum(), x), x=noise(steps, batch, width))
    masks = as_bits(trial.plan("echo"))
    assert types(masks) == {"relu", "dropout"}
    assert all(mask.bytes < steps * batch * width / 4 for mask in masks)
    for threads in (1, 3):
        trial.assert_same_bytes(["echo"], threads)
    if run.fused and batch > 60:
        assert any(i.row_shares > 1 for i in walk(trial.plan("echo", threads=3).instructions))
