"""What is masked, padded or unread reaches no result and no gradient, and a NaN that is read does.

Most tests run a program twice, with ordinary numbers and with garbage in the masked places.
"""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import nn, static
from operators import images
from operators.harness import Function, cpu_isa
from support import assert_close, noise, parameter, variable

GARBAGE = np.float32([np.nan, np.inf, -np.inf, 3e38])


def spoiled(array, unread):
    garbage = np.random.default_rng(0).choice(GARBAGE, array.shape)
    return np.where(unread, garbage, array).astype(array.dtype)


def with_gradients(outputs, inputs):
    """The outputs, and the gradients of a loss on them for the inputs and all parameters."""
    loss = sum((y * y + y).sum() for y in outputs)
    sources = [*inputs, *static.default_main_program().all_parameters()]
    return [*outputs, *(dx for dx in static.gradients(loss, sources) if dx is not None)]


def assert_unread(run, fetches, feed, **unread):
    run.startup()
    expected = run(fetches, **feed)
    dirty = feed | {name: spoiled(feed[name], mask) for name, mask in unread.items()}
    assert_close(run(fetches, **dirty), expected)
    return expected


def padding(lengths, steps):
    return (np.arange(steps)[:, None] >= np.array(lengths))[..., None]


LENGTHS = [[3, 1, 4, 2], [2], [0], [4, 0], [0, 0, 0], [1, 2]]


@pytest.mark.parametrize("lengths", LENGTHS, ids=str)
@pytest.mark.parametrize("known", [True, False], ids=["known", "unknown"])
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_padding_before_and_in_a_recurrent_layer(run, kind, known, lengths):
    batch = len(lengths) if known else -1
    x, given = variable("x", [4, batch, 4]), static.data("lengths", [batch], "int64")
    layer = kind(4, 4, 2, "bidirect", time_major=True)
    y = layer(nn.LayerNorm(4)(nn.Linear(4, 4)(x)), sequence_length=given)[0]
    feed = {"x": noise(4, len(lengths), 4), "lengths": lengths}
    assert_unread(run, with_gradients([y], [x]), feed, x=padding(lengths, 4))


STEPS = {
    "log": lambda row, h, t, n, context: (row * row).log(),
    "root of the rest": lambda row, h, t, n, context: (n - t).sqrt() / (n - t) * row,
    "state": lambda row, h, t, n, context: (h + n - t).log(),
    "context": lambda row, h, t, n, context: (context * row).tanh() / n,
    "branch": lambda row, h, t, n, context: static.nn.cond(
        t < 9, lambda: (n - t).log() * row, lambda: row
    ),
    "convolution": lambda row, h, t, n, context: nn.Conv1D(1, 1, 3, padding=1)(
        (row / (n - t).clip(0)).unsqueeze(1)
    ).squeeze(1),
}


@pytest.mark.parametrize("reverse", [False, True], ids=["ahead", "reverse"])
@pytest.mark.parametrize("name", STEPS)
def test_padded_steps_may_leave_the_domain(run, name, reverse):
    """Against each row alone, cut to its length."""
    x, context = variable("x", [-1, -1, 3]), variable("context", [-1, 3])
    lengths, times = static.data("lengths", [-1], "int64"), static.data("times", [-1])
    w, n = parameter(noise(3, 3)), lengths.astype("float32").unsqueeze(1)
    rnn = static.nn.StaticRNN(sequence_length=lengths, reverse=reverse)
    with rnn.step():
        h = rnn.memory(shape=[-1, 3], batch_ref=x)
        y = STEPS[name](rnn.step_input(x), h, rnn.step_input(times), n, context) @ w
        rnn.update_memory(h, y.tanh() / 2)
        rnn.step_output(y)
    fetches = static.gradients(
        rnn().sum() + rnn.final(h).sum(), static.default_main_program().all_parameters()
    )
    run.startup()

    def gradients(x, context, lengths):
        times = np.arange(len(x), dtype="float32")
        return run(fetches, x=x, context=context, lengths=lengths, times=times)

    given, data, extra = [3, 0, 5, 1], noise(6, 4, 3), noise(4, 3)
    rows = [gradients(data[:n, [i]], extra[[i]], [n]) for i, n in enumerate(given) if n > 0]
    unused = np.array(given)[:, None] == 0
    together = gradients(spoiled(data, padding(given, 6)), spoiled(extra, unused), given)
    assert_close(together, [sum(terms) for terms in zip(*rows, strict=True)])


SHARED = {
    "added": ((4,), lambda row, p: row + p, lambda x, p: x + p[:, None]),
    "projected": ((4,), lambda row, p: row + p @ paddle.eye(4), lambda x, p: x + p[:, None]),
    "reshaped": ((4,), lambda row, p: row * p.reshape([1, 4]), lambda x, p: x * p[:, None]),
    "matrix": ((4, 4), lambda row, p: row @ p, lambda x, p: x @ p),
    "one row": ((1, 4), lambda row, p: row + p, lambda x, p: x + p),
    "summed": ((4,), lambda row, p: row * p.sum(), lambda x, p: x * p.sum(1)[:, None, None]),
}


@pytest.mark.parametrize("declared", [4, -1])
@pytest.mark.parametrize("name", SHARED)
def test_a_step_input_without_a_batch_axis(run, name, declared):
    shape, step, compute = SHARED[name]
    sizes = [declared if size == 4 else size for size in shape]
    x, shared = static.data("x", [5, declared, 4]), static.data("shared", [5, *sizes])
    rnn = static.nn.StaticRNN(sequence_length=static.data("lengths", [declared], "int64"))
    with rnn.step():
        rnn.step_output(step(rnn.step_input(x), rnn.step_input(shared)))
    lengths, data, codes = [3, 0, 4, 1], noise(5, 4, 4), noise(5, *shape, seed=1)
    expected = np.where(padding(lengths, 5), 0, compute(data, codes))
    codes[4] = np.nan
    assert_close(run([rnn()], x=data, shared=codes, lengths=lengths), [expected])


@pytest.mark.parametrize("declared", [3, -1])
def test_ids_with_and_without_a_batch_axis(run, declared):
    ids, order = (static.data(name, [2, declared], "int64") for name in ("ids", "order"))
    table = parameter(noise(5, 3))
    rnn = static.nn.StaticRNN(sequence_length=static.data("lengths", [declared], "int64"))
    with rnn.step():
        rows = F.embedding(rnn.step_input(ids).reshape([declared, 1]), table).squeeze(1)
        rnn.step_output(paddle.gather(rows, rnn.step_input(order), 1))
    run.startup()
    (found,) = run(
        [rnn()], ids=[[1, 2, -9], [4, 99, 77]], order=[[0, 1, 2], [2, 0, 1]], lengths=[2, 1, 0]
    )
    values, zeros = noise(5, 3), np.zeros(3)
    assert_close([found], [[[values[1], values[2], zeros], [values[4, [2, 0, 1]], zeros, zeros]]])


def test_a_padded_step_solves_no_padding(run):
    a = static.data("a", [2, -1, 2, 2])
    rnn = static.nn.StaticRNN(sequence_length=static.data("lengths", [-1], "int64"))
    with rnn.step():
        rnn.step_output(paddle.linalg.cholesky(rnn.step_input(a)))
    used = ~padding([0, 2, 1], 2)[..., None]
    matrices = (used * 4 * np.eye(2)).astype("float32")
    assert_close(run([rnn()], a=matrices, lengths=[0, 2, 1]), [matrices / 2])


@pytest.mark.parametrize("isa", ["auto", "reference"])
@pytest.mark.parametrize("seed", range(10))
def test_hidden_keys_and_queries_that_see_none(seed, isa):
    rng = np.random.default_rng(seed)
    length, width = rng.integers(2, [90, 40])
    q, k, v, dy = (noise(3, length, 2, width, seed=i) for i in range(4))
    visible = (rng.random((3, length)) < 0.7) & np.array([[True], [True], [False]])
    causal, flags = seed % 2 == 0, visible[:, None, None]
    mask = flags if seed % 3 else np.where(flags, noise(3, 1, 1, length), -np.inf).astype("float32")
    options = {"is_causal": causal, "dropout_p": 0.3 * (seed >= 8)}
    function = Function(
        lambda *xs: F.scaled_dot_product_attention(*xs, **options), [q, k, v, mask], gradient=True
    )

    def results(*arrays):
        paddle.seed(seed)
        return function(*arrays, mask, weights=[dy], isa=isa)

    expected, hidden = results(q, k, v), ~visible[..., None, None]
    sees = (
        visible.cumsum(1) > 0 if causal else np.broadcast_to(visible.any(1)[:, None], visible.shape)
    )
    assert not expected[0][~sees].any()
    assert_close(
        results(spoiled(q, ~sees[..., None, None]), spoiled(k, hidden), spoiled(v, hidden)),
        expected,
    )
    if seed < 8:
        added = np.where(flags, 0, -np.inf) if seed % 3 else mask
        with np.errstate(invalid="ignore"):
            assert_close(
                [expected[0][sees]], [images.attention(q, k, v, added, causal=causal)[sees]]
            )


@pytest.mark.parametrize("isa", ["auto", "reference"])
@pytest.mark.parametrize("broken", [1, 2], ids=["key", "value"])
def test_a_nan_reaches_just_the_queries_that_see_it(isa, broken):
    arrays = [noise(1, 70, 1, 8, seed=i) for i in range(3)]
    function = Function(lambda *xs: F.scaled_dot_product_attention(*xs, is_causal=True), arrays)
    (expected,) = function(*arrays)
    arrays[broken][0, 40, 0, 3] = np.nan
    (found,) = function(*arrays, isa=isa)
    assert_close([found[0, :40]], [expected[0, :40]])
    assert np.isnan(found[0, 40:, 0, 3]).all()


@pytest.mark.parametrize("kind", ["bool", "int64", "float32"])
@pytest.mark.parametrize("need_weights", [False, True])
def test_padded_memory_in_multi_head_attention(run, kind, need_weights):
    x, memory = variable("x", [2, 3, 8]), variable("memory", [2, 5, 8])
    layer = nn.MultiHeadAttention(8, 2, need_weights=need_weights, bias_attr=False)
    outputs = layer(x, memory, memory, static.data("mask", [2, 1, 1, 5], kind))
    visible = np.arange(5) < np.array([[3], [0]])
    mask = np.where(visible, 0, -np.inf) if kind == "float32" else visible
    feed = {"x": noise(2, 3, 8), "memory": noise(2, 5, 8), "mask": mask.astype(kind)[:, None, None]}
    outputs = list(outputs) if need_weights else [outputs]
    results = assert_unread(
        run, with_gradients(outputs, [x, memory]), feed, memory=~visible[..., None]
    )
    assert not any(y[1].any() for y in results[: len(outputs)])


@pytest.mark.parametrize("isa", ["auto", "reference"])
def test_padded_places_in_a_transformer(run, isa):
    x, visible = variable("x", [2, 6, 8]), static.data("visible", [2, 6], "bool")
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, 0, "gelu"), 2)
    y = paddle.where(visible.unsqueeze(2), encoder(x, visible.reshape([2, 1, 1, 6])), 0)
    feed = {"x": noise(2, 6, 8), "visible": np.arange(6) < np.array([[4], [1]])}
    with cpu_isa(isa):
        assert_unread(run, with_gradients([y], [x]), feed, x=~feed["visible"][..., None])


LOSSES = {
    "plain": F.cross_entropy,
    "weighted": lambda x, y, **more: F.cross_entropy(x, y, paddle.arange(1.0, 5.0), **more),
    "smoothed": lambda x, y, **more: F.cross_entropy(x, y, label_smoothing=0.1, **more),
    "probabilities": lambda x, y, **more: F.cross_entropy(x, y, use_softmax=False, **more),
    "nll": F.nll_loss,
}


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("fill", [np.nan, np.inf, -np.inf, 0])
def test_an_ignored_row_may_hold_anything(run, name, fill):
    x, labels = variable("x", [3, 4]), np.array([1, -100, 3])
    fetches = with_gradients([LOSSES[name](x, static.data("labels", [3], "int64"))], [x])
    scores = np.abs(noise(3, 4))
    expected = run(fetches, x=scores, labels=labels)
    scores[1] = fill
    assert_close(run(fetches, x=scores, labels=labels), expected)


SELECTIONS = {
    "ignore_index": lambda y, keep: F.cross_entropy(y, keep.astype("int64"), ignore_index=0),
    "computed label": lambda y, keep: F.cross_entropy(y, paddle.where(keep, 1, -100)),
    "embedding": lambda y, keep: F.embedding(paddle.nonzero(keep), y),
    "index_fill": lambda y, keep: paddle.index_fill(y, paddle.nonzero(~keep)[:, 0], 0, 0.0),
    "cumprod": lambda y, keep: paddle.where(keep.unsqueeze(1), y.cumprod(1), 0),
    "solve": lambda y, keep: paddle.where(
        keep, paddle.linalg.solve(parameter(np.eye(3) * 2), y.T), 0
    ),
    "where": lambda y, keep: paddle.where(keep.unsqueeze(1), y, 0),
    "masked_fill": lambda y, keep: y.masked_fill(~keep.unsqueeze(1), 1),
    "index": lambda y, keep: y[keep],
    "gather": lambda y, keep: paddle.gather(y, paddle.nonzero(keep)),
}


@pytest.mark.parametrize("name", SELECTIONS)
def test_rows_that_are_dropped_reach_no_weight_before_the_mask(run, name):
    x, keep = variable("x", [6, 5]), np.arange(6) % 3 > 0
    y = nn.Sequential(nn.Linear(5, 7), nn.GELU(), nn.LayerNorm(7), nn.Linear(7, 3), nn.Softplus())(
        x
    )
    fetches = with_gradients([SELECTIONS[name](y, static.data("keep", [6], "bool"))], [x])
    assert_unread(run, fetches, {"x": noise(6, 5), "keep": keep}, x=~keep[:, None])


@pytest.mark.parametrize("saved", [False, True], ids=["built", "parsed"])
@pytest.mark.parametrize("loss", [F.cross_entropy, F.nll_loss])
def test_the_default_ignored_label_guards_only_the_runs_that_meet_it(loss, saved):
    x, labels = variable("x", [6, 5]), static.data("labels", [6], "int64")
    y = nn.Linear(7, 3)(F.normalize(nn.Linear(5, 7)(x)))
    fetches = [v.name for v in with_gradients([loss(y, labels)], [x])]
    program = static.default_main_program()
    if saved:
        program = static.Program.parse_from_string(program.serialize_to_string())
    exe, ignored = static.Executor(), np.arange(6) % 3 == 0
    exe.run(static.default_startup_program())
    clean = {"x": noise(6, 5), "labels": np.where(ignored, -100, 2)}
    dirty = clean | {"x": spoiled(clean["x"], ignored[:, None])}
    assert_close(exe.run(program, dirty, fetches), exe.run(program, clean, fetches))
    unfused = static.BuildStrategy()
    unfused.enable_fusion = False
    for feed, guarded in ((clean, True), (clean | {"labels": np.full(6, 2)}, False)):
        plan = exe.explain(static.CompiledProgram(program, unfused), feed, fetches)
        assert any("masked_" in each.kernel for each in plan.instructions) == guarded


@pytest.mark.parametrize("groups", [1, 2, 4])
@pytest.mark.parametrize("kind", [nn.Conv1D, nn.Conv1DTranspose])
def test_the_padded_end_of_a_causal_convolution(run, kind, groups):
    x, valid = variable("x", [2, 4, 9]), np.arange(9) < np.array([6, 3])[:, None, None]
    padding = [2, 0] if kind is nn.Conv1D else 0
    y = kind(4, 4, 3, padding=padding, groups=groups)(x)[:, :, :9]
    fetches = with_gradients([paddle.where(paddle.to_tensor(valid), y, 0)], [x])
    assert_unread(run, fetches, {"x": noise(2, 4, 9)}, x=~valid)


def test_first_and_second_derivatives_outside_a_masked_domain(run):
    x = variable("x", [4])
    (first,) = static.gradients(paddle.where(x > 0, x * x.log(), 0), x)
    (second,) = static.gradients(first, x)
    found = run([first, second], x=[-1, 0, 1, 2])
    assert_close(found, [[0, 0, 1, 1 + np.log(2)], [0, 0, 1, 0.5]])


def test_a_table_row_that_nothing_reads(run):
    table, ids = variable("table", [5, 4]), static.data("ids", [40], "int64")
    y = F.embedding(ids, table) @ parameter(noise(4, 3))
    feed = {"table": noise(5, 4), "ids": np.arange(40) % 4}
    assert_unread(run, with_gradients([y], [table]), feed, table=np.arange(5)[:, None] == 4)


def test_a_term_of_minus_infinity_has_the_gradient_zero(run):
    x = variable("x", [3, 2])
    values = np.float32([[-np.inf, -np.inf], [-np.inf, 2], [1, 1]])
    for y in (x.logsumexp(1), paddle.logaddexp(x[:, 0], x[:, 1])):
        total, gradient = run([y, *static.gradients(y, x)], x=values)
        np.testing.assert_allclose(total, [-np.inf, 2, 1 + np.log(2)], 1e-6)
        assert_close([gradient], [[[0, 0], [0, 1], [0.5, 0.5]]])


def test_a_nan_that_is_read_reaches_the_loss_and_the_weights(run):
    x, lengths = variable("x", [4, 2, 3]), static.data("lengths", [2], "int64")
    head = nn.Linear(3, 3)
    loss = F.ctc_loss(head(x), paddle.ones([2, 1], "int64"), lengths, paddle.ones([2], "int64"))
    fetches = [loss, *static.gradients(loss, head.weight)]
    feed = {"x": noise(4, 2, 3), "lengths": [4, 2]}
    assert_unread(run, fetches, feed, x=padding([4, 2], 4))
    feed["x"][1, 1, 0] = np.nan
    assert all(np.isnan(value).any() for value in run(fetches, **feed))
