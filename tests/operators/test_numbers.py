"""Numbers that are easy to get wrong, fused and unfused, under both schedulers."""

import itertools

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import static
from operators.harness import FLOATS, Function, assert_close, ints, run

INF = np.inf


@pytest.fixture(params=list(itertools.product([True, False], repeat=2)), ids=str)
def mode(request):
    return dict(zip(["fusion", "sequential"], request.param, strict=True))


def with_gradients(build, *arrays, **mode):
    """The output, and the gradient of its sum for each float argument."""
    weights = [np.ones_like(run(build, *arrays, **mode))]
    return Function(build, arrays, known=False, gradient=True)(*arrays, weights=weights, **mode)


def soft_entropy(logits, labels):
    return F.cross_entropy(logits, labels, soft_label=True)


@pytest.mark.parametrize("dtype", FLOATS)
def test_n1_cross_entropy_of_extreme_logits(mode, dtype):
    for logits, label, loss, gradient in [
        ([-INF, 0], 1, 0, [0, 0]),
        ([1e8, 1e8], 0, np.log(2), [-0.5, 0.5]),
        ([0, -200], 1, 200, [1, -1]),
        ([3e38, 0], 0, 0, [0, 0]),
    ]:
        x = np.array([logits], dtype)
        for build, labels in [
            (F.cross_entropy, ints(label)),
            (soft_entropy, np.eye(2, dtype=dtype)[[label]]),
        ]:
            found = with_gradients(build, x, labels, **mode)
            assert_close(found[0], np.array(loss, dtype), logits)
            assert_close(found[1], np.array([gradient], dtype), logits)


def test_n1_an_ignored_row_adds_nothing_even_if_it_is_masked_out(mode):
    x = np.array([[-INF, -INF], [0, 0]])
    assert_close(run(F.cross_entropy, x, ints(-100, 1), **mode), np.log(2))


def test_n2_logsumexp_of_extremes(mode):
    x = np.array([[-INF, -INF], [1000, 1000], [INF, 0], [-INF, 3], [-1000, -1000]], "float32")
    expected = np.array([-INF, 1000.6931, INF, 3, -999.3069], "float32")
    found, gradient = with_gradients(lambda x: x.logsumexp(1), x, **mode)
    assert_close(found, expected, rtol=1e-7)
    assert_close(gradient[[1, 3]], np.array([[0.5, 0.5], [0, 1]], "float32"))


def test_n3_a_product_over_nothing_is_zeros_in_a_reused_buffer(mode):
    def arrays(inner):
        return np.ones((2, inner), "float32"), np.ones((inner, 3), "float32")

    function = Function(lambda a, b: [a @ b, (a @ b).exp().sum()], arrays(4), known=False)
    for inner in (4, 0, 4, 0):
        product, total = function(*arrays(inner), **mode)
        assert_close(product, np.full((2, 3), inner, "float32"))
        assert total == pytest.approx(6 * np.exp(inner))


def test_n3_broadcasting_against_nothing(mode):
    total, first, second = with_gradients(paddle.add, np.ones((0, 2)), np.ones((1, 2)), **mode)
    assert total.shape == first.shape == (0, 2)
    assert second.tolist() == [[0, 0]]


def test_n3_reductions_of_nothing(mode):
    nothing = np.ones((0, 2))
    for axis, shape in [(None, ()), (0, (2,)), (1, (0,))]:
        for fold, value in [(paddle.sum, 0.0), (paddle.mean, np.nan), (paddle.logsumexp, -INF)]:
            found = run(lambda x, fold=fold, axis=axis: fold(x, axis), nothing, **mode)
            assert_close(found, np.full(shape, value))
    for fold in (paddle.max, paddle.min, paddle.argmax):
        with pytest.raises(ValueError, match="empty"):
            Function(fold, [nothing], known=False)(nothing, **mode)


def test_n3_a_0d_value_stays_0d(mode):
    for build in [
        lambda x: (x * 2 + x).tanh(),
        lambda x: x.sum(0, keepdim=True).mean(-1).max().logsumexp(),
        lambda x: F.dropout(F.softmax(x), 0.0).squeeze().T[...],
        lambda x: F.mse_loss(x, paddle.zeros([], "float64"), "none"),
    ]:
        assert [y.shape for y in with_gradients(build, np.array(0.5), **mode)] == [(), ()]


@pytest.mark.parametrize("index", [2**32 + 1, 10, -11, -(2**32)])
@pytest.mark.parametrize("known", [True, False])
def test_n4_an_index_out_of_range(mode, index, known):
    table = np.ones((10, 10), "float32")
    for build in [
        lambda table, ids: F.embedding(ids, table),
        lambda table, ids: F.cross_entropy(table[:1], ids),
        lambda table, ids: table[ids[0]],
        lambda table, ids: table[index],
    ]:
        with pytest.raises(IndexError, match=rf" {index} is out of range for .*10"):
            Function(build, [table, ints(index)], known=known)(table, ints(index), **mode)


def test_n4_a_large_integer_survives(mode, tmp_path):
    big = 2**53 + 1
    main, startup = static.Program(), static.Program()
    with static.program_guard(main, startup):
        x = static.data("x", [1], "int64")
        kept = static.create_global_var([1], big, "int64")
        outputs = [x + 0, x * 0 + big, kept + x * 0, x.sum(keepdim=True), x.clip(0, big)]
        outputs += [paddle.full([1], big, "int64"), paddle.to_tensor([big]), paddle.scale(x)]
        outputs += [paddle.arange(big, big + 1), x**1, x // 1]
    strategy = static.BuildStrategy()
    strategy.enable_fusion, strategy.force_sequential_run = mode.values()
    executor = static.Executor()
    with static.scope_guard(static.Scope()):
        executor.run(startup)
        before = executor.run(static.CompiledProgram(main, strategy), {"x": [big]}, outputs)
        static.save_inference_model(tmp_path / "model", [x], outputs, executor)
    with static.scope_guard(static.Scope()):
        loaded, _, fetches = static.load_inference_model(tmp_path / "model", executor)
        after = executor.run(static.CompiledProgram(loaded, strategy), {"x": ints(big)}, fetches)
    assert [y.tolist() for y in before + after] == [[big]] * 2 * len(outputs)


@pytest.mark.parametrize(
    ("build", "x", "expected"),
    [
        (lambda x: x.maximum(1), [0, 1, 2], [0, 0.5, 1]),
        (lambda x: x.minimum(1), [0, 1, 2], [1, 0.5, 0]),
        (lambda x: x.clip(0, 1), [-1, 0, 0.5, 1, 2], [0, 1, 1, 1, 0]),
        (lambda x: x.clip(min=0), [-1, 0, INF], [0, 1, 1]),
        (paddle.max, [1, 1, 0], [0.5, 0.5, 0]),
        (paddle.min, [1, 0, 0], [0, 0.5, 0.5]),
        (lambda x: x.max([0, 2]), [[[1, 1]], [[1, 0]]], [[[1 / 3, 1 / 3]], [[1 / 3, 0]]]),
        (paddle.abs, [-1, 0, 1], [-1, 0, 1]),
        (F.relu, [-1, 0, 1], [0, 0, 1]),
        (lambda x: x**0, [0, 2], [0, 0]),
        (lambda x: x[0] ** x[1], [[0, 0, 2], [0, 2, 0]], [[0, 0, 0], [0, 0, np.log(2)]]),
    ],
)
def test_gradients_at_ties_and_kinks_are_paddles(mode, build, x, expected):
    _, gradient = with_gradients(build, np.array(x, "float64"), **mode)
    assert_close(gradient, np.array(expected, "float64"))


def test_layer_norm_of_rows_with_a_large_mean(mode):
    x = np.array([[1e6 - 1, 1e6 + 1], [5, 5]], "float32")
    found = run(lambda x: F.layer_norm(x, 2), x, **mode)
    assert_close(found, np.array([[-1, 1], [0, 0]], "float32"))
