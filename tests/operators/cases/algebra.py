"""Running sums, statistics, ordering, einsum, linear systems and decompositions."""

import numpy as np

import oarlock as paddle
from oarlock import linalg
from oarlock._graph import build as _build
from operators.harness import ANY, FLOATS, Case, op

SIGNED = (*FLOATS, "int32")
BLOCKS = [[(3, 6, 5)], [(1, 2, 1)], [(0, 2, 3)]]
RECTANGLES = [[(2, 4, 3)], [(2, 3)], [(0, 2, 2)]]


def ordinary(x):
    """What becomes of a huge number or a NaN in these depends on the order of the arithmetic."""
    return (np.where if isinstance(x, np.ndarray) else paddle.where)(abs(x) < 10, x, 0)


def transposed(a):
    return a.swapaxes(-1, -2)


def with_identity(x, times):
    """For a square `x` of at most six rows, with a known or an unknown size."""
    x = ordinary(x)
    if isinstance(x, np.ndarray):
        return x + times * np.eye(x.shape[-1], dtype=x.dtype)
    return x + times * paddle.eye(_build.size_of(x, -1), dtype=x.dtype)


def regular(x):
    """Its large elements lie off the diagonal, so that it needs pivoting."""
    return with_identity(x, 12)[..., ::-1, :]


def positive(x):
    return with_identity((ordinary(x) + transposed(ordinary(x))) / 2, 12)


def recurrence(terms, factors):
    y = terms.copy()
    for i in range(1, y.shape[1]):
        y[:, i] += factors[:, i] * y[:, i - 1]
    return y


def order(x, axis, descending):
    """Stable in both directions."""
    if not descending:
        return np.argsort(x, axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


def suppressed(boxes, scores):
    """Of class 1 and up: the best 6 above 0.2, apart by an overlap of 0.3, and of those 5."""

    def overlap(a, b):
        shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
        return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)

    numbers = np.full((len(scores), scores[0].size), -1)
    for image, table in enumerate(scores):
        kept = []
        for label, row in list(enumerate(table))[1:]:
            for box in [box for box in np.argsort(-row, kind="stable") if row[box] > 0.2][:6]:
                rivals = [boxes[image, other] for same, other in kept if same == label]
                if all(overlap(boxes[image, box], rival) <= 0.3 for rival in rivals):
                    kept.append((label, box))
        best = sorted(sorted(kept, key=lambda pair: -table[pair])[:5], key=lambda pair: pair[0])
        numbers[image, : len(best)] = [label * table.shape[1] + box for label, box in best]
    return numbers


def search_rows(rows, values, side):
    return np.array(
        [np.searchsorted(np.sort(r), v, side) for r, v in zip(rows, values, strict=True)]
    )


def triangular(upper, transpose, unit):
    def matrix(x):
        return with_identity(x, 0 if unit else 12) / 4

    def numpy(x, b):
        a = (np.triu if upper else np.tril)(matrix(x))
        a = np.where(np.eye(a.shape[-1], dtype=bool), 1, a) if unit else a
        return np.linalg.solve(transposed(a) if transpose else a, ordinary(b))

    return Case(
        "triangular_solve",
        lambda x, b: linalg.triangular_solve(matrix(x), ordinary(b), upper, transpose, unit),
        numpy,
        [[(2, 4, 4), (4, 3)]],
        label=str((upper, transpose, unit)),
    )


def lu(a):
    """For matrices whose pivots lie on the antidiagonal, as those of `regular` do."""
    n = a.shape[-1]
    m = a[..., ::-1, :].copy()
    for k in range(n):
        m[..., k + 1 :, k] /= m[..., k, k, None]
        m[..., k + 1 :, k + 1 :] -= m[..., k + 1 :, k, None] * m[..., None, k, k + 1 :]
    exchanged = np.maximum(np.arange(n), np.arange(n)[::-1]).astype(a.dtype)
    return np.concatenate([m, np.broadcast_to(exchanged[:, None], (*a.shape[:-1], 1))], -1)


def spread(x):
    """Far from any matrix with a repeated or a zero singular value."""
    if isinstance(x, np.ndarray):
        return ordinary(x) / 8 + np.cumsum(np.eye(*x.shape[-2:], dtype=x.dtype), -1) * np.cumsum(
            np.ones_like(x), -1
        )
    eye = paddle.eye(_build.size_of(x, -2), _build.size_of(x, -1), x.dtype)
    return ordinary(x) / 8 + eye.cumsum(-1) * paddle.ones_like(x).cumsum(-1)


def signs(vectors):
    """Those that make the largest element of each column positive."""
    return np.sign(np.take_along_axis(vectors, abs(vectors).argmax(-2, keepdims=True), -2))


def eigh(a):
    values, vectors = np.linalg.eigh(a)
    return [values, vectors * signs(vectors)]


def svd(a):
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    flips = signs(transposed(vh))
    return [u * flips, s, vh * transposed(flips)]


def einsum(equation, *inputs):
    return Case(
        "einsum",
        lambda *xs: paddle.einsum(equation, *map(ordinary, xs)),
        lambda *xs: np.einsum(equation, *map(ordinary, xs)),
        inputs,
        label=equation,
    )


CASES = [
    Case("scan", op("scan", axis=1), recurrence, [[shape, shape] for (shape,) in BLOCKS], SIGNED),
    Case(
        "reverse_scan",
        op("reverse_scan", axis=1),
        lambda terms, factors: recurrence(terms[:, ::-1], np.roll(factors[:, ::-1], 1, 1))[:, ::-1],
        [[shape, shape] for (shape,) in BLOCKS],
    ),
    Case("axis_product", op("axis_product", axis=1), lambda x: x.prod(1, keepdims=True), BLOCKS),
    Case(
        "other_products",
        op("other_products", axis=-1),
        lambda x: np.where(np.eye(x.shape[-1], dtype=bool), 1, x[..., None, :]).prod(-1),
        BLOCKS,
    ),
    Case(
        "cumsum",
        lambda x: x.cumsum(1),
        lambda x: x.cumsum(1, x.dtype if x.dtype.kind == "f" else "int64"),
        [*BLOCKS, [(2, 0)]],
        ANY,
    ),
    Case(
        "cumprod",
        lambda x: x.cumprod(-1),
        lambda x: x.cumprod(-1, x.dtype),
        [*BLOCKS, [(2, 0)]],
        SIGNED,
    ),
    Case("prod", lambda x: x.prod([0, 2]), lambda x: x.prod((0, 2), x.dtype), BLOCKS, SIGNED),
    Case(
        "var", lambda x: x.var(1, keepdim=True), lambda x: x.var(1, ddof=1, keepdims=True), BLOCKS
    ),
    Case("std", lambda x: x.std(1, unbiased=False), lambda x: x.std(1), BLOCKS),
    *(
        Case(
            "vector_norm",
            lambda x, p=p: x.norm(p, 1),
            lambda x, p=p: np.linalg.norm(x, p, 1),
            BLOCKS[::2],
            label=str(p),
        )
        for p in (1, 2, -1.5, np.inf)
    ),
    Case("argmin", lambda x: x.argmin(1), lambda x: x.argmin(1), BLOCKS, ANY, gradient=False),
    Case(
        "suppress",
        lambda corners, scores: _build.call(
            "suppress",
            paddle.concat([corners, corners + 2], 2),
            scores,
            least_score=0.2,
            candidates=6,
            most=5,
            background=0,
        ),
        lambda corners, scores: suppressed(np.concatenate([corners, corners + 2], 2), scores),
        [[(2, 12, 2), (2, 3, 12)], [(1, 1, 2), (1, 2, 1)]],
        gradient=False,
        edges=False,
    ),
    Case(
        "argsort",
        lambda x: _build.call("argsort", x, paddle.shape(x)[-1:]),
        lambda x: order(x, -1, False),
        [*BLOCKS, [(2, 0)], [(70,)]],
        ANY,
        gradient=False,
    ),
    Case(
        "arg_select",
        lambda x: _build.call("arg_select", x, paddle.to_tensor([2, 3]), descending=True),
        lambda x: order(x, -1, True)[..., 2:5],
        [[(3, 5)], [(2, 90)], [(0, 6)]],
        ANY,
        gradient=False,
    ),
    Case(
        "topk",
        lambda x: x.topk(2, 1)[0],
        lambda x: np.take_along_axis(x, order(x, 1, True)[:, :2], 1),
        BLOCKS,
        SIGNED,
    ),
    Case(
        "topk",
        lambda x: x.topk(9)[1],
        lambda x: order(x, -1, True)[..., :9],
        [[(2, 70)], [(9,)]],
        ANY,
        gradient=False,
        label="positions",
    ),
    Case("topk", lambda x: x.sort(0), lambda x: np.sort(x, 0), BLOCKS, label="sort"),
    *(
        Case(
            "searchsorted",
            lambda rows, values, side=side: paddle.searchsorted(
                rows.sort(), values, right=side == "right"
            ),
            lambda rows, values, side=side: search_rows(rows, values, side),
            [[(2, 11), (2, 9)], [(1, 8), (1, 3)], [(2, 0), (2, 3)]],
            SIGNED,
            gradient=False,
            label=side,
        )
        for side in ("left", "right")
    ),
    einsum("...qhd,...khd->...hqk", [(2, 3, 4, 5), (1, 6, 4, 5)], [(3, 2, 0), (4, 2, 0)]),
    einsum("bi,bj,oij->bo", [(2, 3), (2, 4), (5, 3, 4)]),
    einsum("iji,k", [(3, 2, 3), (4,)]),
    Case(
        "row_reduce",
        lambda x, b: _build.call("row_reduce", paddle.concat([regular(x), ordinary(b)], -1)),
        lambda x, b: np.linalg.solve(regular(x), np.concatenate([regular(x), ordinary(b)], -1)),
        [[(2, 4, 4), (2, 4, 3)], [(1, 1), (1, 0)]],
    ),
    Case(
        "solve",
        lambda x, b: linalg.solve(regular(x), ordinary(b)),
        lambda x, b: np.linalg.solve(regular(x), ordinary(b)),
        [[(2, 1, 5, 5), (1, 3, 5, 2)], [(3, 3), (3,)], [(0, 0), (0, 2)], [(0, 2, 2), (1, 2, 3)]],
    ),
    Case(
        "solve",
        lambda x, b: linalg.solve(regular(x), ordinary(b)),
        lambda x, b: np.linalg.solve(regular(x), ordinary(b)),
        [[(4, 4), (2, 3, 4, 2)], [(2, 2), (0, 2, 3)]],
        label="one matrix",
    ),
    Case(
        "lu",
        lambda x: _build.call("lu", regular(x)),
        lambda x: lu(regular(x)),
        [[(3, 5, 5)], [(1, 1)], [(0, 2, 2)]],
        gradient=False,
    ),
    Case(
        "lu_solve",
        lambda x, b: op("lu_solve", transpose=True)(a := regular(x), op("lu")(a), ordinary(b)),
        lambda x, b: np.linalg.solve(transposed(regular(x)), ordinary(b)),
        [[(2, 4, 4), (2, 4, 3)], [(3, 3), (3, 9)]],
    ),
    Case(
        "substitute",
        lambda x, b: op("substitute", upper=False)(with_identity(x, 12), ordinary(b)),
        lambda x, b: np.linalg.solve(np.tril(with_identity(x, 12)), ordinary(b)),
        [[(2, 4, 4), (2, 4, 3)], [(3, 3), (3, 9)]],
    ),
    triangular(True, False, False),
    triangular(True, True, True),
    triangular(False, False, False),
    Case(
        "cholesky",
        lambda x: linalg.cholesky(positive(x)),
        lambda x: np.linalg.cholesky(positive(x)),
        [[(2, 5, 5)], [(1, 1)], [(0, 3, 3)], [(0, 0)]],
    ),
    Case("qr", lambda x: linalg.qr(spread(x)), lambda x: list(np.linalg.qr(spread(x))), RECTANGLES),
    Case("svd", lambda x: linalg.svd(spread(x)), lambda x: svd(spread(x)), RECTANGLES),
    Case(
        "pinv",
        lambda x: linalg.pinv(spread(x)),
        lambda x: np.linalg.pinv(spread(x)),
        RECTANGLES[:2],
    ),
    Case(
        "eigh",
        lambda x: linalg.eigh(spread(x) + spread(x).mT),
        lambda x: eigh(spread(x) + transposed(spread(x))),
        [[(2, 4, 4)], [(1, 1)], [(0, 2, 2)]],
    ),
    Case(
        "det",
        lambda x: linalg.det(regular(x) / 12),
        lambda x: np.linalg.det(regular(x) / 12),
        [[(2, 3, 3)], [(0, 0)]],
    ),
]
