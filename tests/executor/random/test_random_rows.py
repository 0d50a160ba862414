"""Random forward models, in which a row has the same bytes alone and among any others."""

import random

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from executor.random.random_case import seeds
from oarlock import inference, nn, static
from support import Runner, assert_same_bytes, noise


def dense(x, rng):
    flat = x.flatten(1)
    return nn.Linear(flat.shape[1], rng.choice([1, 7, 64, 256]))(flat)


def per_position(x, rng):
    return F.gelu(nn.Linear(x.shape[-1], rng.choice([1, 8, 48]))(x))


def norm(x, rng):
    return (
        nn.LayerNorm(x.shape[-1])(x)
        if rng.random() < 0.5
        else F.softmax(x, rng.randrange(1, x.ndim))
    )


def convolution(x, rng):
    size, filters = rng.choice([1, 3, 3]), rng.choice([8, 32])
    layer = rng.choice([nn.Conv2D, nn.Conv2D, nn.Conv2DTranspose])
    return F.relu(layer(x.shape[1], filters, size, padding=size // 2)(x))


def image_norm(x, rng):
    return (
        nn.GroupNorm(1, x.shape[1])(x) if rng.random() < 0.5 else nn.InstanceNorm2D(x.shape[1])(x)
    )


def pool(x, rng):
    return F.adaptive_avg_pool2d(x, 1) if rng.random() < 0.3 else F.avg_pool2d(x, 3, 1, 1)


def to_sequence(x, rng):
    return x.flatten(2).transpose([0, 2, 1])


def recurrent(x, rng):
    layer = rng.choice([nn.LSTM, nn.GRU, nn.SimpleRNN])
    return layer(x.shape[-1], rng.choice([4, 32]))(x)[0]


def attention(x, rng):
    heads = x.unsqueeze(2)
    mask = (x[:, :, 0] > -0.5).unsqueeze([1, 2]) if rng.random() < 0.5 else None
    return F.scaled_dot_product_attention(heads, heads, heads, mask).squeeze(2)


def one_query(x, rng):
    return F.softmax(x[:, :1] @ x.transpose([0, 2, 1])) @ x


def over_time_first(x, rng):
    """With the batch as the last axis, a batch of one leaves a single column."""
    scores = x.sum(2).transpose([1, 0])
    summary = rng.choice([scores.sum(0), scores.mean(0), scores.cumsum(0)[-1], scores.logsumexp(0)])
    return x * summary.unsqueeze([1, 2])


def reduction(x, rng):
    return rng.choice([paddle.sum, paddle.mean, paddle.logsumexp])(x, rng.randrange(1, x.ndim))


LAYERS = {
    2: [dense, dense, norm],
    3: [per_position, norm, recurrent, attention, one_query, over_time_first, reduction, dense],
    4: [convolution, convolution, image_norm, pool, to_sequence, reduction],
}
ROWS = [[784], [33], [40, 16], [300, 8], [32, 6, 6], [24, 14, 12], [3, 9, 9]]


def random_model(seed):
    """Returns the input, the outputs of all layers, and a batch."""
    rng = random.Random(seed)
    row = rng.choice(ROWS)
    outputs = [x := static.data("x", [-1, *row])]
    for _ in range(rng.randint(2, 5)):
        outputs.append(rng.choice(LAYERS[outputs[-1].ndim])(outputs[-1], rng))
    Runner().startup()
    return x, outputs[1:], noise(520 if len(row) == 1 else 19, *row, seed=seed)


def assert_rows_are_their_own(compute, batch):
    whole = compute(batch)
    for rows in (slice(0, 1), slice(7, 8), slice(3, 5), slice(2, 18), slice(len(batch) // 8)):
        assert_same_bytes(compute(batch[rows]), [each[rows] for each in whole], rows)


@pytest.mark.parametrize("seed", seeds(60))
def test_a_row_does_not_depend_on_its_batch(seed, tmp_path):
    x, outputs, batch = random_model(seed)
    for run in (Runner(fused=True), Runner(fused=False)):
        assert_rows_are_their_own(lambda rows, run=run: run(outputs, x=rows), batch)
    static.save_inference_model(tmp_path / "model", [x], outputs[-1:])
    predictor = inference.create_predictor(inference.Config(tmp_path / "model"))
    assert_rows_are_their_own(lambda rows: predictor.run([np.ascontiguousarray(rows)]), batch)


def test_a_batch_in_the_columns_of_a_product():
    x, w = static.data("x", [-1, 777]), paddle.to_tensor(noise(33, 777))
    results = [paddle.einsum("oi,bi->bo", w, x), (w[:, :33] @ (w @ x.T)).T, w[0] @ x.T]
    rows, run = noise(4, 777, seed=1), Runner()
    assert_same_bytes(run(results, x=rows[:1]), [y[:1] for y in run(results, x=rows)])
