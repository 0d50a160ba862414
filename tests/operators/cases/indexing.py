"""Reading and writing by index, and rearranging."""

import numpy as np

import oarlock as paddle
from operators.harness import ANY, FLOATS, Case, ints, op

# One type of each size and kind, for ops that only move elements.
MOVED = ("float32", "float64", "bool")
BLOCKS = [[(3, 4, 5)], [(0, 2, 1)]]
ROWS = ints(3, 0, -1, 1)
PLACES = ints([2, -1, 0, 2], [1, 1, 3, 0])
# A size that depends on data cannot stand in a loop, so this is a constant. test_indexing.py feeds
# masks.
MASK = np.array([[True, False, True], [False, False, True]])
UFUNCS = {"add": np.add, "multiply": np.multiply, "maximum": np.maximum, "minimum": np.minimum}


def put(x, key, values, reduce="assign", include_self=True):
    result = x.copy()
    if reduce == "assign":
        result[key] = values
    elif reduce == "mean":
        counts = put(np.ones_like(x), key, 1, "add", include_self)
        result = put(x, key, values, "add", include_self) / counts
    else:
        if not include_self:
            result[key] = {"add": 0, "multiply": 1, "maximum": -np.inf, "minimum": np.inf}[reduce]
        UFUNCS[reduce].at(result, key, values)
    return result


def along_rows(name, reduce, include_self):
    return Case(
        "put_along_axis",
        lambda x, places, values: x.put_along_axis(places, values, 1, name, include_self),
        lambda x, places, values: put(x, (ints([0], [1]), places), values, reduce, include_self),
        [[(2, 5), PLACES, (2, 4)], [(2, 5), PLACES[:1], ()]],
        label=f"{name}-{include_self}",
    )


def like_numpy(name, *arguments, inputs=BLOCKS):
    return Case(
        name,
        lambda x: getattr(paddle, name)(x, *arguments),
        lambda x: getattr(np, name)(x, *arguments),
        inputs,
        MOVED,
        label=str(arguments),
    )


CASES = [
    *(
        Case(
            "scatter",
            op("scatter", combine=combine),
            lambda table, indices, rows, combine=combine: put(table, indices, rows, combine),
            [
                [(5, 3), ints([4, 0], [2, 4]), (2, 2, 3)],
                [(5,), np.array(2), ()],
                [(2,), ints(), (0,)],
            ],
            ANY if combine == "assign" else (*FLOATS, "int32"),
            label=combine,
        )
        for combine in ("assign", "multiply", "maximum", "minimum")
    ),
    Case(
        "index",
        lambda x, rows, places: x[:, rows, places],
        lambda x, rows, places: x[:, rows, places],
        [[(3, 4, 5, 2), ROWS, PLACES], [(0, 4, 5), ROWS, PLACES], [(2, 0, 0), ints(), ints()]],
        MOVED,
    ),
    Case(
        "index", lambda x: x[:, MASK], lambda x: x[:, MASK], [[(4, 2, 3, 2)]], MOVED, label="mask"
    ),
    Case(
        "index_put",
        lambda x, rows, values: x.index_add(rows, 1, values),
        lambda x, rows, values: put(x, np.s_[:, rows], values, "add"),
        [[(3, 4, 2), ROWS, (3, 4, 2)], [(0, 4), ROWS, (0, 4)], [(2, 4), ints(), (2, 0)]],
    ),
    Case(
        "index_put",
        lambda x, rows, places, values: x.index_put([rows, places], values),
        lambda x, rows, places, values: put(x, (rows, places), values),
        [[(4, 5, 3), ROWS, PLACES, (2, 4, 3)], [(4, 5), ROWS, PLACES, ()]],
        MOVED,
        label="assign",
    ),
    Case(
        "take_along_axis",
        lambda x, places: x.take_along_axis(places, -1),
        lambda x, places: np.take_along_axis(x, places, -1),
        [[(2, 5), PLACES], [(1, 5), PLACES], [(3, 2, 4), PLACES[None]], [(0, 5), PLACES[:1]]],
        MOVED,
    ),
    Case(
        "take_in_rows",
        op("take_in_rows"),
        lambda x, places: np.take_along_axis(x, places, -1),
        [[(2, 5), PLACES], [(4,), ROWS], [(0, 5), PLACES[:0]]],
        MOVED,
    ),
    *(
        Case(
            "put_in_rows",
            op("put_in_rows", add=reduce == "add"),
            lambda x, values, places, reduce=reduce: put(
                x, (ints([0], [1]), places), values, reduce
            ),
            [[(2, 5), (2, 4), PLACES], [(2, 19), (2, 160), np.tile(PLACES, 40)]],
            dtypes,
            label=reduce,
        )
        for reduce, dtypes in [("assign", MOVED), ("add", (*FLOATS, "int32"))]
    ),
    along_rows("assign", "assign", True),
    along_rows("mean", "mean", True),
    along_rows("mean", "mean", False),
    along_rows("mul", "multiply", False),
    along_rows("amax", "maximum", False),
    along_rows("amin", "minimum", False),
    Case(
        "nonzero",
        lambda x: paddle.to_tensor(MASK, x.dtype).nonzero(),
        lambda x: np.argwhere(MASK),
        [[()]],
        MOVED,
        gradient=False,
    ),
    Case(
        "find_true",
        lambda mask: op("find_true")(mask, paddle.to_tensor([4])),
        lambda mask: np.pad(np.argwhere(mask), [(0, 4), (0, 0)])[:4],
        [[(2, 3, 4)], [(3,)], [(2, 0)]],
        ["bool"],
        gradient=False,
    ),
    like_numpy("flip", (0, -1)),
    like_numpy("roll", (-7, 1), (2, 0)),
    like_numpy("roll", 3),
    like_numpy("tile", (2, 1, 3), inputs=[*BLOCKS, [(4,)], [(2, 1, 2, 2)], [()]]),
    like_numpy("tril", -1),
    like_numpy("triu", 2),
    like_numpy("diagonal", 1, 2, 0),
    like_numpy("diagonal", -2, 0, 1),
    Case(
        "repeat_interleave",
        lambda x: x.repeat_interleave(3, 1),
        lambda x: x.repeat(3, 1),
        BLOCKS,
        MOVED,
    ),
]
