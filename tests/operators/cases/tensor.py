"""Views, joins, constants and indexed rows."""

import numpy as np

import oarlock as paddle
from oarlock._graph import build as _build
from operators.harness import ANY, NUMBERS, Case, ints, op

BLOCKS = [[(3, 6, 17)], [(1, 6, 1)], [(0, 6, 2)]]
SHAPES = [*BLOCKS, [()]]
SLICES = {
    "middle": np.s_[1:4],
    "stepped": np.s_[1::2],
    "backward": np.s_[-2::-3],
    "clamped": np.s_[-99:99],
    "empty": np.s_[4:2],
}
IDS = ints([4, 0, 4], [2, 4, 1])
LOOKUPS = [[(5, 17), IDS], [(5, 1), np.array(3)], [(5, 3), ints()], [(5, 0), IDS]]


def same(name, function, inputs, **options):
    """For a function that reads the same on variables and on arrays."""
    return Case(name, function, function, inputs, ANY, **options)


def unslice(part, start, stop, step):
    whole = np.zeros((len(part), 9), part.dtype)
    whole[:, start:stop:step] = part
    return whole


def scatter_add(table, indices, rows):
    result = table.copy()
    np.add.at(result, indices, rows)
    return result


def padded_lookup(table, ids):
    return np.where((ids == 4)[..., None], 0, table[ids])


CASES = [
    same("reshape", lambda x: x.reshape([-1, 3]), BLOCKS),
    same("reshape", lambda x: x.reshape([]), [[(1, 1)], [()]], label="0-d"),
    same("transpose", lambda x: x.transpose([2, 0, 1]), BLOCKS),
    same("squeeze", lambda x: x.squeeze(-2), [[(3, 1, 17)], [(1, 1)], [(1, 0)]]),
    Case("unsqueeze", lambda x: x.unsqueeze([0, -1]), lambda x: x[None, ..., None], SHAPES, ANY),
    same("select", lambda x: x[:, 4], BLOCKS),
    same("select", lambda x: x[-1], [[(3, 17)], [(1,)], [(2, 0)]], label="last"),
    *(
        same("slice", lambda x, part=part: x[:, part], BLOCKS, label=label)
        for label, part in SLICES.items()
    ),
    *(
        Case(
            "unslice",
            lambda x, s=s: _build.call(
                "unslice", x, paddle.to_tensor([*s[:2], 9]), axis=1, step=s[2]
            ),
            lambda x, s=s: unslice(x, *s),
            [[(4, 3)], [(0, 3)]],
            NUMBERS,
            label=str(s[2]),
        )
        for s in [(2, 5, 1), (1, 9, 3), (7, 2, -2)]
    ),
    Case("split", lambda x: x.split(3, 1), lambda x: np.split(x, 3, 1), BLOCKS, ANY, label="equal"),
    Case(
        "split",
        lambda x: x.split([1, 0, -1, 2], -2)[1:],
        lambda x: np.split(x, [1, 1, 4], -2)[1:],
        BLOCKS,
        ANY,
        label="sections",
    ),
    Case(
        "concat",
        lambda a, b: paddle.concat([a, b, a], -1),
        lambda a, b: np.concatenate([a, b, a], -1),
        [[(3, 17), (3, 5)], [(2,), (0,)], [(0, 2), (0, 1)], [(2, 3, 1), (2, 3, 33)]],
        ANY,
    ),
    Case(
        "stack",
        lambda a, b: paddle.stack([a, b, a], -1),
        lambda a, b: np.stack([a, b, a], -1),
        [[(3, 17), (3, 17)], [(), ()], [(0,), (0,)]],
        ANY,
    ),
    Case(
        "broadcast_to",
        lambda x: x.broadcast_to([2, 3, 17]),
        lambda x: np.broadcast_to(x, [2, 3, 17]),
        [[(3, 1)], [()], [(17,)], [(2, 3, 17)]],
        ANY,
    ),
    Case(
        "expand_as",
        op("expand_as"),
        lambda x, like: np.broadcast_to(x, like.shape),
        [[(3, 1), np.ones((2, 3, 17), bool)], [(), np.array(True)], [(1,), np.ones(0, bool)]],
        ANY,
    ),
    Case(
        "broadcast_with",
        lambda x, like: _build.call("broadcast_with", x, paddle.shape(like)),
        lambda x, like: np.broadcast_arrays(x, like)[0],
        [[(3, 1), (2, 1, 17)], [(4,), ()], [(1, 2), (0, 1)]],
        ANY,
    ),
    Case(
        "expand",
        lambda x, like: x.expand([paddle.shape(like)[0], -1, 5 - 3 * paddle.shape(like)[0]]),
        lambda x, like: np.broadcast_to(x, (len(like), *x.shape[:1], x.shape[1] * (3 - len(like)))),
        [[(3, 1), np.zeros(1, bool)], [(3, 4), np.zeros(2, bool)]],
        ANY,
    ),
    Case("assign", paddle.assign, np.copy, SHAPES, ANY),
    Case("stop_gradient", lambda x: x.detach(), np.copy, SHAPES, ANY, gradient=False),
    Case("zeros_like", op("zeros_like"), np.zeros_like, SHAPES, ANY, gradient=False),
    Case("ones_like", op("ones_like"), np.ones_like, SHAPES, ANY, gradient=False),
    Case("shape", paddle.shape, lambda x: ints(*x.shape), SHAPES, ANY, gradient=False),
    Case(
        "constant",
        lambda x: paddle.to_tensor([[0, 1, 7]], x.dtype),
        lambda x: np.array([[0, 1, 7]], x.dtype),
        [[()]],
        ANY,
        gradient=False,
    ),
    Case(
        "iota",
        lambda x: _build.call("iota", paddle.shape(x), dtype=x.dtype),
        lambda x: np.arange(len(x), dtype=x.dtype),
        [[(33,)], [(0,)]],
        NUMBERS,
        gradient=False,
    ),
    Case(
        "check_index",
        op("check_index", allow=[-7]),
        lambda indices, size: indices,
        [[IDS, np.array(5)], [ints(-7, 0), np.array(1)], [ints(), np.array(0)]],
        ["int64"],
        gradient=False,
    ),
    Case(
        "check_size",
        op("check_size"),
        lambda size, valid: size,
        [[np.array(5), np.array(True)]],
        ["int64"],
        gradient=False,
    ),
    Case("gather", op("gather"), lambda t, i: t[i], [*LOOKUPS, [(5,), IDS], [(5, 2, 3), IDS]], ANY),
    Case(
        "scatter_add",
        op("scatter_add"),
        scatter_add,
        [[(5, 17), IDS, (2, 3, 17)], [(5,), np.array(2), ()], [(5, 3), ints(), (0, 3)]],
        NUMBERS,
    ),
    Case(
        "embedding",
        lambda table, ids: paddle.nn.functional.embedding(ids, table),
        lambda table, ids: table[ids],
        [*LOOKUPS, [(5, 3), IDS.astype("int32")]],
    ),
    Case(
        "embedding",
        lambda table, ids: paddle.nn.functional.embedding(ids, table, padding_idx=4),
        padded_lookup,
        LOOKUPS,
        label="padding",
    ),
]
