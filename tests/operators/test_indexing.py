"""Indexing and assignment against NumPy, with random keys, and what they do with bad indices."""

import numpy as np
import pytest

import oarlock as paddle
from oarlock import static
from oarlock._ops.indexing import setitem
from operators.harness import Function, assert_close, ints, run
from support import Runner, assert_same_bytes, parameter, state


def random_key(rng, shape):
    """Its arrays broadcast against each other. It may have one mask, or integer arrays."""
    common = [int(size) for size in rng.integers(0, 4, rng.integers(1, 3))]
    has_mask = rng.random() < 0.3
    items, axis, has_dots = [], 0, False
    while axis < len(shape) and (has_dots or rng.random() < 0.9):
        size = shape[axis]
        kind = rng.choice(["slice", "none", "dots", "int", "array", "array"])
        if kind == "none":
            items.append(None)
        elif kind == "dots" and not has_dots:
            items.append(...)
            axis, has_dots = rng.integers(axis + 1, len(shape) + 1), True
        elif kind == "array" and has_mask:
            rank = rng.integers(0, min(len(shape) - axis, 2) + 1)
            items.append(np.asarray(rng.random(shape[axis : axis + rank]) < 0.6))
            axis, has_mask, common = axis + rank, False, [1]
        elif kind == "array" and size > 0:
            own = [s if rng.random() < 0.7 else 1 for s in common[rng.integers(len(common)) :]]
            items.append(rng.integers(-size, size, own, rng.choice(["int32", "int64"])))
            axis += 1
        elif kind == "int" and size > 0:
            items.append(np.asarray(rng.integers(-size, size)))
            axis += 1
        else:
            start, stop = (None if rng.random() < 0.5 else rng.integers(-5, 6) for _ in range(2))
            items.append(slice(start, stop, rng.choice([None, None, 2, -1, -2])))
            axis += 1
    return tuple(items)


def integers_first(array, key):
    """`array[key]` by Paddle's rule."""

    def is_integer(item):
        return isinstance(item, np.ndarray) and item.ndim == 0 and item.dtype != bool

    def whole(item):
        if item is ... or item is None:
            return [item] * (item is ...)
        is_mask = isinstance(item, np.ndarray) and item.dtype == bool
        return [slice(None)] * (item.ndim if is_mask else 1)

    first = [part for item in key for part in ([int(item)] if is_integer(item) else whole(item))]
    return np.asarray(np.asarray(array[tuple(first)])[tuple(i for i in key if not is_integer(i))])


@pytest.mark.parametrize("seed", range(300))
def test_a_random_key(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.choice([0, 1, 2, 3, 4], rng.integers(0, 5), p=[0.04, 0.16, 0.2, 0.3, 0.3]))
    key = random_key(rng, shape)
    x = rng.normal(size=shape)
    places = integers_first(np.arange(x.size).reshape(shape), key)
    value = rng.normal(size=places.shape[rng.integers(places.ndim + 1) :])
    fed = [i for i, item in enumerate(key) if isinstance(item, np.ndarray) and rng.random() < 0.7]

    def build(x, value, *arrays):
        given = dict(zip(fed, arrays, strict=True))
        own = tuple(given.get(i, item) for i, item in enumerate(key))
        return [x[own], setitem(x, own, value)]

    arrays = [x, value, *(key[i] for i in fed)]
    weights = [rng.normal(size=places.shape), rng.normal(size=shape)]
    function = Function(build, arrays, known=seed % 2 == 0, gradient=True)
    read, written, dx, dvalue = function(*arrays, weights=weights, fusion=seed % 3 > 0)

    # Each element of the result is a copy, so numbering the sources gives the gradient too.
    sources = np.arange(x.size)
    numbers = np.broadcast_to(np.arange(value.size).reshape(value.shape), places.shape)
    sources[places.ravel()] = x.size + numbers.ravel()
    both = np.concatenate([x.ravel(), value.ravel()])
    gradient = np.zeros(both.size)
    np.add.at(gradient, places, weights[0])
    np.add.at(gradient, sources, weights[1].ravel())
    assert_close(read, both[places], key)
    assert_close(written, both[sources].reshape(shape), key)
    assert_close(np.concatenate([dx.ravel(), dvalue.ravel()]), gradient, key)


def test_lists():
    x = np.arange(24.0).reshape(2, 3, 4)
    for key in [[1, 0], [], [[0], [1]], [True, False], True, np.s_[:, (0, 2), [1, -1]], range(2)]:
        assert_close(run(lambda x, key=key: x[key], x), x[key], key)
    assert_close(run(lambda x, i: x[[i, 0]], x, np.array(1, "int32")), x[[1, 0]])
    assert_close(run(lambda x: x[0, :, [1, 2]], x), x[0][:, [1, 2]])


def test_assignment_overwrites_the_variable():
    def build(x, row):
        before = x * 1
        x[0] = 7
        x[1:, ::2] += row
        table = paddle.to_tensor(np.zeros((2, 2)))
        table[1] = row[None, None]
        return [before, x, table]

    x, row = np.ones((2, 3)), np.array([2.0, 3])
    weights = [np.ones(shape) for shape in [(2, 3), (2, 3), (2, 2)]]
    found = Function(build, [x, row], gradient=True)(x, row, weights=weights)
    assert [y.tolist() for y in found] == [
        [[1, 1, 1], [1, 1, 1]],
        [[7, 7, 7], [3, 1, 4]],
        [[0, 0], [2, 3]],
        [[1, 1, 1], [2, 2, 2]],
        [2, 2],
    ]
    assert x.tolist() == [[1, 1, 1]] * 2


def test_one_program_serves_every_count_of_a_mask():
    def build(x):
        return [x[x > 0], x.masked_select(x[0] > 0), x.nonzero().astype("float64")]

    function = Function(build, [np.ones((3, 40))], known=False, gradient=True)
    for seed, share in enumerate([0.5, 0, 1, 0.5]):
        rng = np.random.default_rng(seed)
        x = rng.uniform(1, 2, (3, 40)) * (rng.random((3, 40)) < share)
        expected = [x[x > 0], x[:, x[0] > 0].ravel(), np.argwhere(x).astype("float64")]
        found = function(x, weights=[np.ones_like(y) for y in expected])
        assert_same_bytes(found, [*expected, 1.0 * (x > 0) + (x[0] > 0)])


def test_filling_by_a_mask_works_in_a_loop():
    def build(xs):
        rnn = static.nn.StaticRNN()
        with rnn.step():
            x = rnn.step_input(xs)
            rnn.step_output(setitem(x, x < 0, 0))
        return rnn()

    assert run(build, np.array([[-1.0, 2], [3, -4]])).tolist() == [[0, 2], [3, 0]]


def test_repeats_that_are_fed():
    x, counts = np.arange(8.0).reshape(2, 4), ints(0, 2, 0, 3)
    function = Function(lambda x, n: x.repeat_interleave(n, 1), [x, counts], gradient=True)
    for counts in (ints(0, 2, 0, 3), ints(1, 0, 4, 0), ints(0, 0, 0, 0)):
        expected = x.repeat(counts, 1)
        found = function(x, counts, weights=[np.ones_like(expected)])
        assert_same_bytes(found, [expected, np.ones_like(x) * counts])
    with pytest.raises(ValueError, match="count is negative"):
        run(lambda x, n: x.repeat_interleave(n, 1), x, ints(3, -1, 1, 1))


BY_INDEX = {
    "getitem": lambda w, i: w[:, i],
    "pair": lambda w, i: w[[0], i],
    "setitem": lambda w, i: setitem(w, i, 0.0),
    "sliced setitem": lambda w, i: setitem(w, np.s_[1:, i], 0.0),
    "gather": paddle.gather,
    "gather_nd": lambda w, i: w.gather_nd(paddle.stack([i * 0, i], 1)),
    "index_sample": lambda w, i: w.index_sample(i[None]),
    "index_add": lambda w, i: w.index_add(i, 0, w[:2]),
    "put_along_axis": lambda w, i: w.put_along_axis(i[None], 1.0, 1),
    "scatter": lambda w, i: w.scatter(i, w[:2]),
    "scatter_nd_add": lambda w, i: w.scatter_nd_add(i[:, None], w[:2]),
}


@pytest.mark.parametrize("name", BY_INDEX)
def test_an_index_out_of_range_changes_no_weight(name):
    with (
        static.program_guard(static.Program(), static.Program()),
        static.scope_guard(static.Scope()),
    ):
        loss = BY_INDEX[name](parameter(np.ones((3, 3))), static.data("i", [2], "int64")).sum()
        paddle.optimizer.SGD(1.0).minimize(loss)
        for runner in (Runner(), Runner(fused=False, sequential=True)):
            runner.startup()
            before = state()
            for index in (3, -4, 2**32 + 1):
                message = rf"(?s)index {index} is out of range for size 3.*test_indexing.py"
                with pytest.raises(IndexError, match=message):
                    runner([loss], i=ints(0, index))
            assert_same_bytes(state(), before)


@pytest.mark.parametrize("known", [True, False])
def test_a_mask_must_fit(known):
    x, mask = np.ones((2, 3)), np.ones((3, 2), bool)
    for build in (lambda x, mask: x[mask], lambda x, mask: setitem(x, mask, 0)):
        with pytest.raises(IndexError, match=r"mask.*does not fit"):
            Function(build, [x, mask], known=known)(x, mask)
