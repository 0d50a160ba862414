"""The tiled kernel of attention, against its lowering."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import static
from operators import images
from operators.harness import Function, assert_close, run
from support import Runner, noise, variable


@pytest.mark.parametrize("seed", range(16))
def test_random_shapes_masks_and_dropout(seed):
    rng = np.random.default_rng(seed)
    batch, heads, width, value_width = rng.integers(1, [4, 4, 40, 40])
    queries, keys = rng.integers(1, 300 if seed % 4 == 0 else 80, 2)
    shapes = [(queries, heads, width), (keys, heads, width), (keys, heads, value_width)]
    arrays = [rng.normal(size=(batch, *shape)).astype("float32") for shape in shapes]
    if seed % 3 == 0:
        arrays.append((rng.random((batch, 1, 1, keys)) < 0.7) | (np.arange(keys) == 0))
    dy = rng.normal(size=(batch, queries, heads, value_width)).astype("float32")
    options = {"dropout_p": rng.choice([0, 0.3]), "is_causal": seed % 2 == 0}
    function = Function(
        lambda *xs: F.scaled_dot_product_attention(*xs, **options), arrays, gradient=True
    )

    def results(**how):
        paddle.seed(seed)
        return function(*arrays, weights=[dy], **how)

    tuned = results()
    for got, wanted in zip(tuned, results(isa="reference"), strict=True):
        assert_close(got, wanted, (shapes, options))
    feed = {f"x{i}": a for i, a in enumerate(arrays)} | {"w0": dy}
    for threads in (1, 5):
        paddle.seed(seed)
        found = static.Executor(num_threads=threads).run(function.program, feed, function.outputs)
        assert [a.tobytes() for a in found] == [a.tobytes() for a in tuned]


def test_the_scores_are_never_held_whole():
    length = 4096
    x = static.data("x", [1, length, 2, 16])
    x.stop_gradient = False
    y = F.scaled_dot_product_attention(x, x, x, dropout_p=0.1, is_causal=True)
    feed = {"x": np.zeros(x.shape, "float32")}
    executor = static.Executor(num_threads=2)
    plan = executor.explain(static.default_main_program(), feed, static.gradients(y, x))
    assert plan.peak_bytes < length * length * 4 / 6


def test_a_test_clone_drops_nothing():
    array = np.random.default_rng(0).normal(size=(1, 6, 2, 4)).astype("float32")
    x = static.data("x", array.shape)
    y = F.scaled_dot_product_attention(x, x, x, dropout_p=0.5)
    clone = static.default_main_program().clone(for_test=True)
    (found,) = static.Executor().run(clone, {"x": array}, [y])
    assert_close(found, images.attention(array, array, array))


def test_heads_of_the_key_serve_groups_of_the_querys():
    rng = np.random.default_rng(0)
    q, k, v = (rng.normal(size=(2, 5, heads, 4)) for heads in (6, 2, 2))
    found = run(lambda *xs: F.scaled_dot_product_attention(*xs, scale=1.5), q, k, v)
    assert_close(found, images.attention(3 * q, k.repeat(3, 2), v.repeat(3, 2)))


@pytest.mark.parametrize("valid", [3, 17, 20, 31, 40, 49, 63])
def test_a_causal_mask_hides_nan_from_every_earlier_query(valid):
    names, shape = "qkv", (1, 64, 2, 8)
    inputs = [variable(name, shape) for name in names]
    y = F.scaled_dot_product_attention(*inputs, is_causal=True)[:, :valid]
    fetches = [y, *(g[:, :valid] for g in static.gradients(y * y, inputs))]
    clean = {name: noise(*shape, seed=seed) for seed, name in enumerate(names)}
    for name in names:
        padded = clean[name].copy()
        padded[:, valid:] = np.nan
        found = Runner()(fetches, **clean | {name: padded})
        for a, b in zip(found, Runner()(fetches, **clean), strict=True):
            np.testing.assert_array_equal(a, b)
