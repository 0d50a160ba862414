"""The functions of `linalg` that rest on decompositions, against NumPy and finite differences."""

import hashlib
import math

import numpy as np
import pytest

import oarlock as paddle
from oarlock import linalg, static
from operators.harness import Function, as_list, assert_close, run
from operators.test_declarations import finite_difference, in_a_loop


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


SQUARE, TALL, WIDE = normal(2, 4, 4), normal(2, 5, 3), normal(2, 3, 5)
RANK_TWO = normal(2, 5, 2) @ normal(2, 2, 4)
COUNTS, SHARES = np.array([1, 3, 0, 2, 2]), np.array([0.5, 1, 2, 0.1, 3])


def each(function):
    return lambda *batches: np.array([function(*one) for one in zip(*batches, strict=True)])


def series(a):
    small = a / 1024
    terms = (np.linalg.matrix_power(small, k) / math.factorial(k) for k in range(12))
    return np.linalg.matrix_power(sum(terms), 1024)


def reflections(x, tau):
    q = np.eye(len(x))
    for v, factor in zip((np.tril(x, -1) + np.eye(*x.shape)).T, tau, strict=False):
        q = q - factor * np.outer(q @ v, v)
    return q[:, : x.shape[1]]


def eliminated(a):
    """P, L and U."""
    a, rows, k = a.copy(), np.arange(len(a)), min(a.shape)
    for j in range(k):
        pair = [j, j + abs(a[j:, j]).argmax()]
        a[pair], rows[pair] = a[pair[::-1]], rows[pair[::-1]]
        a[j + 1 :, j] /= a[j, j]
        a[j + 1 :, j + 1 :] -= np.outer(a[j + 1 :, j], a[j, j + 1 :])
    return np.eye(len(a))[:, rows], (np.tril(a, -1) + np.eye(*a.shape))[:, :k], np.triu(a)[:k]


def cofactors(a):
    """Of 3 x 3 matrices."""
    return np.cross(np.roll(a, -1, -2), np.roll(a, -2, -2))


def complement(u, k):
    return u[..., k:] @ u[..., k:].mT


def row(name, *arrays, numpy=None, **options):
    theirs = numpy or (lambda *xs: getattr(np.linalg, name)(*xs, *options.values()))
    ours = getattr(linalg, name)
    return call(f"{name}{[*options.values()]}", lambda *xs: ours(*xs, **options), theirs, *arrays)


def call(name, ours, theirs, *arrays):
    return pytest.param(ours, theirs, arrays, id=name)


CALLS = [
    row("slogdet", SQUARE, numpy=lambda a: np.stack(np.linalg.slogdet(a))),
    row("svdvals", WIDE),
    row("qr", TALL, mode="r"),
    call(
        "eigvalsh",
        lambda a: linalg.eigvalsh(a @ a.mT),
        lambda a: np.linalg.eigvalsh(a @ a.mT),
        WIDE,
    ),
    call(
        "complete qr",
        lambda a: complement(linalg.qr(a, "complete")[0], 3),
        lambda a: complement(np.linalg.qr(a, "complete")[0], 3),
        TALL,
    ),
    call(
        "full svd",
        lambda a: complement(linalg.svd(a, True)[2].mT, 3),
        lambda a: complement(np.linalg.svd(a)[2].mT, 3),
        WIDE,
    ),
    *(
        call(
            f"lu{a.shape}",
            lambda a: linalg.lu_unpack(*linalg.lu(a)),
            lambda a: [np.stack(part) for part in zip(*map(eliminated, a), strict=True)],
            a,
        )
        for a in (TALL, WIDE)
    ),
    call(
        "lu_solve",
        lambda a: linalg.lu_solve(a * a, *linalg.lu(a)),
        lambda a: np.linalg.solve(a, a * a),
        SQUARE,
    ),
    call(
        "lu_solve T",
        lambda a: linalg.lu_solve(a * a, *linalg.lu(a), "T"),
        lambda a: np.linalg.solve(a.mT, a * a),
        SQUARE,
    ),
    row("pinv", np.eye(3)[None] * [[[1.0]], [[2.0]]]),
    call(
        "pinv of low rank",
        lambda a: linalg.pinv(a @ a.mT, 1e-10, True),
        lambda a: np.linalg.pinv(a @ a.mT, 1e-10),
        TALL,
    ),
    call(
        "lstsq",
        lambda a, b: linalg.lstsq(a, b, driver="gelsd")[:2],
        lambda a, b: [each(lambda a, b, i=i: np.linalg.lstsq(a, b)[i])(a, b) for i in (0, 1)],
        TALL,
        normal(2, 5, 2),
    ),
    row("matrix_exp", SQUARE * [[[0.1]], [[2]]], numpy=series),
    *(row("matrix_power", SQUARE, n=n) for n in (0, 5, -2)),
    *(
        row("matrix_norm", TALL, numpy=lambda a, p=p: np.linalg.matrix_norm(a, ord=p), p=p)
        for p in ("nuc", -2, 1)
    ),
    row("norm", normal(2, 3, 2, 4), p=2, axis=(3, 1), keepdim=True),
    *(row("cond", SQUARE, p=p) for p in (None, -2, "nuc", np.inf)),
    row("cov", TALL, numpy=each(lambda a: np.cov(a.T, ddof=0)), rowvar=False, ddof=False),
    call(
        "weighted cov",
        lambda a: linalg.cov(a, True, True, paddle.to_tensor(COUNTS), paddle.to_tensor(SHARES)),
        each(lambda a: np.cov(a, fweights=COUNTS, aweights=SHARES)),
        WIDE,
    ),
    row("corrcoef", WIDE, numpy=each(np.corrcoef)),
    call(
        "multi_dot",
        lambda a, b: linalg.multi_dot([a, b, a, b]),
        lambda a, b: a @ b @ a @ b,
        TALL,
        WIDE,
    ),
    row(
        "cholesky_inverse",
        SQUARE + 4 * np.eye(4),
        numpy=lambda a: np.linalg.inv(np.tril(a) @ np.tril(a).mT),
    ),
    row("householder_product", TALL, np.array([[1.2, 0], [0.3, 1.7]]), numpy=each(reflections)),
    call(
        "ormqr",
        lambda a, t: linalg.ormqr(a, t, a, transpose=True),
        lambda a, t: each(reflections)(a, t).mT @ a,
        TALL,
        normal(2, 3),
    ),
]


@pytest.mark.parametrize(("ours", "theirs", "arrays"), CALLS)
def test_values_and_gradients_for_any_batch(ours, theirs, arrays):
    arrays = [array.copy() for array in arrays]

    def numpy(*arrays):
        return as_list(theirs(*arrays))

    expected = numpy(*arrays)
    weights = [normal(*y.shape) for y in expected]
    inputs = [static.data(f"x{i}", [-1, *a.shape[1:]], "float64") for i, a in enumerate(arrays)]
    for x in inputs:
        x.stop_gradient = False
    outputs = as_list(ours(*inputs))
    total = sum((y * paddle.to_tensor(w)).sum() for y, w in zip(outputs, weights, strict=True))
    gradients = static.gradients(total + 0 * inputs[0].sum(), inputs)
    feed = {x.name: array for x, array in zip(inputs, arrays, strict=True)}
    found = static.Executor().run(feed=feed, fetch_list=outputs + gradients)
    for got, wanted in zip(found, expected, strict=False):
        assert_close(got, wanted, rtol=1e-9, atol=1e-10)
    for array, gradient in zip(arrays, found[len(outputs) :], strict=True):
        slopes = [finite_difference(numpy, arrays, weights, array, i) for i in range(array.size)]
        assert_close(gradient.ravel(), slopes, rtol=1e-4, atol=1e-6 * max(1, *np.abs(slopes)))


@pytest.mark.parametrize(("ours", "theirs", "arrays"), CALLS)
def test_inside_a_step(ours, theirs, arrays):
    loop = in_a_loop(ours, range(len(arrays)))
    sequences = [np.stack([a, a[::-1] / 2]) for a in arrays]
    steps = [as_list(theirs(*(s[t] for s in sequences))) for t in range(2)]
    for got, *wanted in zip(Function(loop, sequences)(*sequences), *steps, strict=True):
        assert_close(got, np.stack(wanted), rtol=1e-9, atol=1e-10)


HARD = {
    "large": normal(70, 50),
    "wide": normal(3, 9),
    "low rank": normal(12, 3) @ normal(3, 12),
    "zero": np.zeros((3, 4)),
    "ones": np.ones((6, 6)),
    "nilpotent": np.eye(7, k=1),
    "graded": normal(9, 9) * 1e-20 ** np.arange(9),
    "huge": normal(4, 4) * 1e300,
    "tiny": normal(4, 4) * 1e-300,
    "column": normal(5, 1),
}


@pytest.mark.parametrize("a", HARD.values(), ids=HARD)
def test_factors_of_hard_matrices(a):
    k = min(a.shape)
    lower = np.tril(a[:k, :k]) + np.tril(a[:k, :k], -1).T
    function = Function(
        lambda x: [*linalg.qr(x, "complete"), *linalg.svd(x, True), *linalg.eigh(x[:k, :k].T, "U")],
        [a],
    )
    q, r, u, s, vh, w, v = function(a)
    for basis in (q, u, vh, v):
        assert_close(basis.T @ basis, np.eye(len(basis)))
    for got, wanted in [
        (q @ np.triu(r), a),
        (u[:, :k] * s @ vh[:k], a),
        (v * w @ v.T, lower),
        (s, np.linalg.svdvals(a)),
        (w, np.linalg.eigvalsh(lower)),
    ]:
        assert_close(got, wanted, atol=1e-13 * abs(a).max())


def test_the_bits_are_the_same_on_every_machine():
    a = (np.arange(64 * 40 * 30).reshape(64, 40, 30) ** 2 % 1009).astype("float64")
    function = Function(lambda x: [*linalg.qr(x), *linalg.svd(x), *linalg.eigh(x[:, :30])], [a])
    digest = hashlib.sha256(b"".join(y.tobytes() for y in function(a))).hexdigest()
    assert digest[:16] == "6fe5a0f38acfb5f7"


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_matrix_that_is_not_finite_spoils_only_its_own_results(value):
    def build(x):
        singles = (linalg.det, linalg.pinv, linalg.matrix_exp, linalg.cond)
        return [*linalg.qr(x), *linalg.svd(x), *linalg.eigh(x), *(f(x) for f in singles)]

    a = SQUARE.copy()
    function = Function(build, [a])
    clean = function(a)
    a[0, 2, 1] = value
    for got, wanted in zip(function(a), clean, strict=True):
        assert not np.isfinite(got[0]).any()
        assert_close(got[1], wanted[1])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_gradient_of_det_is_the_cofactors_at_any_rank(dtype):
    counting = np.arange(1.0, 10).reshape(3, 3)
    batch = [
        counting,
        counting[::-1],
        np.diag([2, 0, -3]),
        np.ones((3, 3)),
        np.eye(3, k=1),
        normal(3, 3),
    ]
    a = np.array(batch, dtype)
    _, found = Function(linalg.det, [a], gradient=True)(a, weights=[np.ones(len(a), dtype)])
    assert_close(found, cofactors(a), atol=300 * np.finfo(dtype).eps)


@pytest.mark.parametrize("values_of", [lambda x: linalg.svd(x)[1], lambda x: linalg.eigh(x)[0]])
def test_repeated_values_have_a_gradient(values_of):
    a = np.array([np.eye(3), np.zeros((3, 3)), np.ones((3, 3))])
    function = Function(lambda x: values_of(x).square().sum(), [a], gradient=True)
    assert_close(function(a, weights=[np.array(1.0)])[1], 2 * a)


@pytest.mark.parametrize(
    "build",
    [
        linalg.det,
        lambda x: linalg.slogdet(x)[1],
        lambda x: linalg.qr(x[:, :3])[0],
        lambda x: linalg.svd(x[:, :3])[2],
        lambda x: linalg.eigh(x + x.mT)[1],
        lambda x: linalg.pinv(x[:, :3]),
    ],
)
def test_second_derivatives(build):
    a, weights = SQUARE.copy(), [normal(2, 4, 4) ** 2]

    def slope(x):
        return static.gradients(build(x).sin().sum(), x)[0]

    _, found = Function(slope, [a], gradient=True)(a, weights=weights)
    first = Function(slope, [a])
    slopes = [finite_difference(first, [a], weights, a, i) for i in range(a.size)]
    assert_close(found.ravel(), slopes, rtol=1e-5, atol=1e-5)


def test_the_second_derivative_of_det_at_the_identity_and_at_a_singular_matrix():
    a, weights = np.array([np.eye(3), np.arange(1.0, 10).reshape(3, 3)]), [normal(2, 3, 3)]
    function = Function(lambda x: static.gradients(linalg.det(x).sum(), x), [a], gradient=True)
    slopes = [
        finite_difference(lambda a: [cofactors(a)], [a], weights, a, i) for i in range(a.size)
    ]
    assert_close(function(a, weights=weights)[1].ravel(), slopes, atol=1e-6)


def test_a_singular_matrix_has_factors_and_a_logarithm():
    a = np.array([[1.0, 2, 3], [2, 4, 6], [1, 2, 5]])
    function = Function(lambda x: [*linalg.lu(x, get_infos=True), linalg.slogdet(x)], [a])
    factors, pivots, info, logarithm = function(a)
    assert_close(factors, [[2, 4, 6], [0.5, 0, 0], [0.5, 0, 2]])
    assert (pivots.tolist(), info, logarithm.tolist()) == ([2, 2, 3], 2, [0, -np.inf])


@pytest.mark.parametrize(
    ("options", "rank"),
    [({}, 3), ({"hermitian": True}, 3), ({"tol": 0.5}, 2), ({"atol": 2}, 1), ({"rtol": 0.01}, 2)],
)
def test_matrix_rank(options, rank):
    q = np.linalg.qr(SQUARE)[0]
    found = run(lambda x: linalg.matrix_rank(x, **options), q * [-4, 1, 1e-3, 0] @ q.mT)
    assert_close(found, [rank, rank])


def test_lstsq_gives_the_solution_of_least_norm():
    a, b = RANK_TWO[0], TALL[0]
    solution, _, rank, _ = Function(linalg.lstsq, [a, b])(a, b)
    assert_close(solution, np.linalg.lstsq(a, b)[0])
    assert rank == 2


def test_multi_dot_takes_vectors_and_makes_no_large_product():
    arrays = [normal(30), normal(30, 2), normal(2, 40), normal(40, 50), normal(50)]
    function = Function(lambda *xs: linalg.multi_dot(xs), arrays)
    assert_close(function(*arrays)[0], np.linalg.multi_dot(arrays), atol=1e-10)
    assert (30, 40) not in {x.shape for x in function.program.list_vars()}


@pytest.mark.parametrize("center", [False, True])
def test_the_low_rank_decomposition_of_a_matrix_of_low_rank_is_exact(center):
    u, s, v = Function(lambda x: linalg.pca_lowrank(x, 2, center), [RANK_TWO])(RANK_TWO)
    a = RANK_TWO - center * RANK_TWO.mean(-2, keepdims=True)
    assert_close(s, np.linalg.svdvals(a)[:, :2])
    assert_close(u * s[:, None] @ v.mT, a)


@pytest.mark.parametrize("fusion", [True, False])
@pytest.mark.parametrize(
    ("build", "flaw"),
    [
        (lambda a: linalg.cholesky(a), "not positive definite"),
        (lambda a: linalg.inv(a), "singular"),
        (lambda a: linalg.triangular_solve(a, a), "singular"),
    ],
)
def test_an_error_names_the_step_and_the_line(build, flaw, fusion):
    """With fusion, the compiler runs the op once for all steps."""
    a = np.tile(np.eye(2), (500, 3, 1, 1))
    a[412, 1] = 0
    message = (
        rf"(?s)matrix 1 of the batch is {flaw}, in step 412\b.*test_decompositions.py.*lambda a"
    )
    with pytest.raises(ValueError, match=message):
        Function(in_a_loop(build, [0]), [a])(a, fusion=fusion)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (linalg.det, "det: .*square"),
        (linalg.eigvalsh, "eigvalsh: .*square"),
        (lambda x: linalg.svd(x[0]), "svd: it takes matrices"),
        (lambda x: linalg.qr(x, "raw"), "qr: mode must be one of"),
        (lambda x: linalg.norm(x, 3, [0, 1]), "norm: a matrix norm must be one of"),
        (lambda x: linalg.vector_norm(x, float("nan")), "p must be a number"),
        (lambda x: linalg.lstsq(x, x.T), "lstsq: .* a row for each row"),
        (lambda x: linalg.svd_lowrank(x, 4), "svd_lowrank: q is 4"),
        (lambda x: linalg.cov(x, fweights=x[0]), "fweights of cov must be whole numbers"),
        (lambda x: linalg.lu_unpack(x, linalg.lu(x)[1] + 5), "a pivot is not the number of a row"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises((ValueError, IndexError), match=message):
        Function(build, [TALL[0]])(TALL[0])
