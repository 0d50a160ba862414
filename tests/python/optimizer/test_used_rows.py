"""Updates of a large table of which a step uses a few rows."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import nn, optimizer, static
from oarlock.incubate.optimizer import GradientMergeOptimizer
from operators.cases import training as rules
from support import Runner, assert_close, assert_same_bytes, noise, parameter, state

ROWS, WIDTH = 40_000, 8
TABLE = noise(ROWS, WIDTH)
PADDING = 7
# Ids repeat within a step and between steps. The last of each step has a gradient of 0.
IDS = np.array([[3, 5, 3, PADDING, ROWS - 1, 0], [9, 9, 9, 0, 1, 5], [0, 2, 4, 3, 3, 9]])
WEIGHTS = noise(3, 6, WIDTH) * (np.arange(6) < 5)[:, None]

CLIPS = {
    "none": (None, lambda g: g),
    "global norm": (nn.ClipGradByGlobalNorm(0.5), lambda g: g * 0.5 / np.linalg.norm(g)),
    "norm": (nn.ClipGradByNorm(0.5), lambda g: g * 0.5 / np.linalg.norm(g)),
    "value": (nn.ClipGradByValue(0.5), lambda g: g.clip(-0.5, 0.5)),
}
LAZY = {
    "Adam": (optimizer.Adam, {}, rules.adam, 2),
    "AMSGrad": (optimizer.Adam, {"amsgrad": True}, rules.amsgrad, 3),
    "AdamW": (optimizer.AdamW, {}, rules.adamw, 2),
}


def lookup_loss(sparse=True, rows=ROWS):
    """Reads the table twice, so that its gradient is a sum."""
    table = parameter(TABLE[:rows], name="table")
    ids, weights = static.data("ids", [-1], "int64"), static.data("weights", [-1, WIDTH])
    parts = [F.embedding(part, table, PADDING, sparse=sparse) for part in (ids[:2], ids[2:])]
    return (paddle.concat(parts) * weights).sum()


def train(run, rows=ROWS):
    run.startup()
    for ids, weights in zip(IDS % rows, WEIGHTS, strict=True):
        run(ids=ids, weights=weights)
    return state()


def gradient_of(ids, weights, rows=ROWS):
    gradient = np.zeros((rows, WIDTH))
    np.add.at(gradient, ids, weights)
    gradient[PADDING] = 0
    return gradient


def lazily(rule, states, steps, rows=ROWS):
    """The table after `steps`, which are pairs of a gradient and the rows that change."""
    kept = [TABLE[:rows].astype("float64"), *np.zeros((states, rows, WIDTH))]
    for step, (gradient, used) in enumerate(steps, 1):
        old = [each[used] for each in kept]
        new = rule(old[0], gradient[used], *old[1:], rate=0.1, step=step)
        for each, value in zip(kept, new, strict=True):
            each[used] = value
    return kept[0]


def assert_no_table_is_built():
    plan = Runner().explain(ids=IDS[0], weights=WEIGHTS[0])
    assert plan.peak_bytes < TABLE.nbytes / 10
    return plan


def assert_only_rows_are_touched():
    for instruction in assert_no_table_is_built().instructions:
        if any(name.startswith("table") and "@" not in name for name in instruction.inputs):
            assert instruction.kernel in ("gather", "scatter", "scatter_add")


@pytest.mark.parametrize(
    ("name", "clip", "rows"),
    [
        *(("Adam", clip, ROWS) for clip in CLIPS),
        *((name, "none", 10) for name in LAZY),
        ("AMSGrad", "value", ROWS),
        ("AdamW", "norm", ROWS),
    ],
)
def test_a_lazy_step_changes_the_rows_that_it_looks_up(name, clip, rows):
    (kind, options, rule, states), (grad_clip, clipped) = LAZY[name], CLIPS[clip]
    kind(0.1, lazy_mode=True, grad_clip=grad_clip, **options).minimize(lookup_loss(rows=rows))
    steps = [
        (clipped(gradient_of(ids, weights, rows)), ids[ids != PADDING])
        for ids, weights in zip(IDS % rows, WEIGHTS, strict=True)
    ]
    found = train(Runner(), rows)
    assert_close([found["table"]], [lazily(rule, states, steps, rows)])
    assert_same_bytes(train(Runner(sequential=True, threads=1), rows), found)
    assert_close(train(Runner(fused=False), rows), found)
    if rows == ROWS:
        assert_only_rows_are_touched()


def test_lazy_mode_leaves_a_table_that_is_not_sparse_to_plain_adam():
    optimizer.Adam(0.1, lazy_mode=True).minimize(lookup_loss(sparse=False))
    steps = [(gradient_of(*step), slice(None)) for step in zip(IDS, WEIGHTS, strict=True)]
    assert_close([train(Runner())["table"]], [lazily(rules.adam, 2, steps)])


def test_merged_gradients_change_the_rows_of_all_their_runs():
    adam = optimizer.Adam(0.1, lazy_mode=True)
    GradientMergeOptimizer(adam, k_steps=3, avg=False).minimize(lookup_loss())
    run = Runner()
    train(run)
    for _ in range(3):
        run(ids=IDS[0], weights=WEIGHTS[0])
    gradients = [gradient_of(IDS, WEIGHTS), 3 * gradient_of(IDS[0], WEIGHTS[0])]
    expected = lazily(rules.adam, 2, [(each, each.any(1)) for each in gradients])
    assert_close([state()["table"]], [expected])


def test_a_lookup_in_a_loop_changes_the_rows_that_have_a_gradient():
    table = parameter(TABLE, name="table")
    ids, weights = static.data("ids", [-1], "int64"), static.data("weights", [-1, WIDTH])
    rnn = static.nn.StaticRNN()
    with rnn.step():
        row = F.embedding(rnn.step_input(ids), table, PADDING, sparse=True)
        rnn.step_output(row * rnn.step_input(weights))
    optimizer.Adam(0.1, lazy_mode=True).minimize(rnn().sum())
    gradients = [gradient_of(*step) for step in zip(IDS, WEIGHTS, strict=True)]
    expected = lazily(rules.adam, 2, [(each, each.any(1)) for each in gradients])
    assert_close([train(Runner())["table"]], [expected])


@pytest.mark.parametrize("clip", CLIPS)
@pytest.mark.parametrize("kind", [optimizer.SGD, optimizer.Adagrad])
def test_an_update_that_leaves_idle_rows_alone_never_visits_them(kind, clip):
    kind(0.1, grad_clip=CLIPS[clip][0]).minimize(lookup_loss(sparse=False))
    assert_close(train(Runner()), train(Runner(fused=False)))
    assert_only_rows_are_touched()


@pytest.mark.parametrize("name", ["Momentum", "Adam", "AdamW", "Adamax", "Adadelta", "RMSProp"])
def test_other_updates_change_every_row_without_building_the_gradient(name):
    loss = lookup_loss(sparse=False)
    getattr(optimizer, name)(0.1).minimize(loss)
    assert_same_bytes(train(Runner()), train(Runner(fused=False)))
    assert_no_table_is_built()


def test_bounds_that_exclude_zero_move_every_row():
    optimizer.SGD(1.0, grad_clip=nn.ClipGradByValue(2, 1)).minimize(lookup_loss())
    assert_close([train(Runner())["table"][100]], [TABLE[100] - 3])


def test_a_bad_id_changes_nothing_and_no_ids_change_no_row():
    optimizer.Adam(0.1, lazy_mode=True).minimize(lookup_loss())
    run = Runner()
    before = train(run)
    with pytest.raises(IndexError, match=f"{ROWS} is out of range"):
        run(ids=[1, 2, 3, ROWS], weights=noise(4, WIDTH))
    assert_same_bytes(state(), before)
    run(ids=np.zeros(0, "int64"), weights=noise(0, WIDTH))
    assert_same_bytes([state()["table"]], [before["table"]])


def test_a_checkpoint_resumes_a_lazy_run(tmp_path):
    optimizer.Adam(0.1, lazy_mode=True).minimize(lookup_loss())
    run, main = Runner(), static.default_main_program()
    train(run)
    static.save(main, str(tmp_path / "model"))
    run(ids=IDS[1], weights=WEIGHTS[1])
    expected = state()
    static.load(main, str(tmp_path / "model"))
    run(ids=IDS[1], weights=WEIGHTS[1])
    assert_same_bytes(state(), expected)
