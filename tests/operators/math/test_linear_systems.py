"""Linear systems at sizes that reach every part of their kernels."""

import numpy as np
import pytest

from oarlock import linalg, static
from operators.harness import FLOATS, TUNED, Function, cpu_isa
from support import Runner, assert_close, assert_same_bytes, noise, variable, walk

# (matrices, rows, right sides): across lanes, one leaf with its columns in the lanes, several
# leaves, and several blocks and strips.
SIZES = [(19, 3, 1), (17, 24, 7), (3, 8, 37), (5, 25, 1), (2, 70, 13), (1, 200, 3), (1, 301, 270)]
FORMS = [(True, False, False), (False, False, True), (True, True, True), (False, True, False)]


def systems(count, n, columns, dtype):
    """Well conditioned. The first matrices need pivoting, and the second are positive definite."""
    x = noise(count, n, n, dtype="float64")
    general = np.linalg.qr(x)[0]
    positive = x @ x.mT / n + np.eye(n)
    return [each.astype(dtype) for each in (general, positive, noise(count, n, columns))]


def solutions(a, s, b):
    triangular = [linalg.triangular_solve(s, b, *form) for form in FORMS]
    return [linalg.solve(a, b), linalg.solve(a.mT, b), linalg.cholesky(s), *triangular]


def expected_solutions(a, s, b):
    def triangular(upper, transpose, unit):
        t = np.triu(s) if upper else np.tril(s)
        t = np.where(np.eye(s.shape[-1], dtype=bool), 1, t) if unit else t
        return np.linalg.solve(t.mT if transpose else t, b)

    general = [np.linalg.solve(a, b), np.linalg.solve(a.mT, b), np.linalg.cholesky(s)]
    return general + [triangular(*form) for form in FORMS]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_values_and_the_same_bits_on_any_threads_and_vectors(size, dtype):
    a, s, b = systems(*size, dtype)
    names = {"a": a, "s": s, "b": b}
    inputs = [variable(name, x.shape, dtype) for name, x in names.items()]
    outputs = solutions(*inputs)
    # The gradient of B solves the transposed system with the same factors.
    outputs += static.gradients(outputs[0], inputs[2], inputs[2])
    expected = [*expected_solutions(a, s, b), np.linalg.solve(a.mT, b)]
    tolerance = 1000 * np.finfo(dtype).eps
    found = Runner(threads=1)(outputs, **names)
    assert_close(found, expected, tolerance)
    for isa in TUNED:
        with cpu_isa(isa):
            for threads in (2, 5):
                other = Runner(threads=threads)(outputs, **names)
                if isa == "portable":
                    assert_close(other, expected, tolerance, isa)
                else:
                    assert_same_bytes(other, found, (isa, threads))


@pytest.mark.parametrize("size", SIZES[:5], ids=str)
def test_a_matrix_and_a_column_have_the_same_bits_alone(size):
    a, s, b = systems(*size, "float32")
    function = Function(solutions, [a, s, b], known=False)
    together = function(a, s, b)
    alone = function(a[-1:], s[-1:], b[-1:, :, -1:])
    assert_same_bytes(alone, [x[-1:] if i == 2 else x[-1:, :, -1:] for i, x in enumerate(together)])


@pytest.mark.parametrize("layout", ["transposed", "stepped", "inset"])
def test_strided_operands(layout):
    arrays = systems(2, 53, 21, "float64")
    found = Function(solutions, arrays, layout=layout)(*arrays)
    assert_same_bytes(found, Function(solutions, arrays)(*arrays))


@pytest.mark.parametrize("n", [5, 60])
def test_the_other_triangle_is_not_read(n):
    _, s, b = systems(2, n, 9, "float32")
    function = Function(
        lambda s, b: [linalg.cholesky(s), linalg.triangular_solve(s, b, False)], [s, b]
    )
    assert_same_bytes(function(np.where(np.tri(n), s, np.nan), b), function(s, b))


@pytest.mark.parametrize(("count", "n"), [(3000, 4), (40, 30), (40, 110)])
def test_an_error_names_the_first_flawed_matrix(count, n):
    s = np.tile(np.eye(n, dtype="float32"), (count, 1, 1))
    s[[21, 22, count - 1], n - 2, n - 2] = 0
    for build, flaw in [
        (linalg.inv, "singular"),
        (lambda s: linalg.triangular_solve(s, s), "singular"),
        (linalg.cholesky, "not positive definite"),
    ]:
        with pytest.raises(ValueError, match=f"matrix 21 of the batch is {flaw}"):
            Function(build, [s])(s)


@pytest.mark.parametrize("n", [3, 60])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_matrix_that_is_not_finite_spoils_only_its_own_solution(n, value):
    a, _, b = systems(3, n, 2, "float32")
    function = Function(linalg.solve, [a, b])
    (clean,) = function(a, b)
    a[1, :, 1] = value
    (spoiled,) = function(a, b)
    assert np.isnan(spoiled[1]).any()
    assert_same_bytes([spoiled[::2]], [clean[::2]])


def test_a_matrix_is_factorized_once_for_all_systems_and_gradients():
    a, b = variable("a", [-1, -1]), variable("b", [-1, -1, 2])
    loss = linalg.solve(a, b).square().sum() + linalg.inv(a).sum()
    gradients = static.gradients(loss, [a, b])
    plan = Runner().explain(gradients, a=noise(30, 30), b=noise(5, 30, 2))
    assert [each.kernel for each in walk(plan.instructions)].count("lu") == 1


@pytest.mark.parametrize("known", [True, False])
def test_the_gradient_of_a_large_factor(known):
    _, s, dy = systems(2, 200, 200, "float64")
    factor, found = Function(linalg.cholesky, [s], known=known, gradient=True)(s, weights=[dy])
    p, inverse = np.tril(factor.mT @ dy), np.linalg.inv(factor)
    assert_close([found], [inverse.mT @ (p + np.tril(p, -1).mT) @ inverse / 2], 1e-12)
