"""What writes, later changes, Python numbers and test clones do to a transform's result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import func, nn, static
from oarlock.static.nn import while_loop

pytestmark = pytest.mark.usefixtures("values")


def test_a_write_to_an_unmapped_argument_stays_in_its_row():
    def bumped(i, z):
        z[i] = 1.0
        return z

    assert_allclose(func.vmap(bumped, (0, None))(np.arange(3), np.zeros(3)), np.eye(3))


def test_only_an_unmapped_result_may_have_no_axis():
    both = func.vmap(lambda x, w: (x * w, w.exp() + 1), (0, None), (0, None))
    assert_allclose(both(np.ones(3), np.array(0.0))[1], np.array(2.0))
    with pytest.raises(ValueError, match="depends on the mapped axis"):
        func.vmap(lambda x: x * 2, out_axes=None)(np.ones(3))


def test_a_pullback_on_values_has_the_random_numbers_of_its_evaluation():
    y, back = func.vjp(lambda x: F.dropout(x, 0.5), np.ones(64))
    assert 0 < np.count_nonzero(y) < 64
    for _ in range(2):
        assert_allclose(back(np.ones(64))[0], y)
    assert_allclose(func.vmap(back)(np.eye(64))[0], np.diag(y))


def test_a_pullback_on_values_ignores_later_changes():
    layer, x, backs = nn.Linear(2, 2), np.ones(2, "float32"), []
    weight = np.array(layer.weight.numpy())
    for k in (1.0, 2.0):
        backs.append(func.vjp(lambda x: k * layer(x * x), x)[1])  # noqa: B023
    x += 1
    layer.weight.set_value(np.zeros((2, 2), "float32"))
    for k, back in enumerate(backs, 1):
        assert_allclose(back(np.ones(2, "float32"))[0], 2 * k * weight.sum(1), 1e-5)


def test_a_pullback_on_values_does_not_repeat_a_write():
    layer, x = nn.BatchNorm1D(2), np.array([[1, 2], [3, 6]], "float32")
    back = func.vjp(layer, x)[1]
    found = back(x)[0]
    assert_allclose(layer._mean.numpy(), 0.1 * x.mean(0), 1e-5)
    assert_allclose(found, func.grad(lambda z: (layer(z) * x).sum())(x), atol=1e-5)


def test_a_write_to_the_result_of_vjp_leaves_its_pullback():
    def pulled(x):
        y, back = func.vjp(paddle.sin, x)
        y[1] = 0.0
        return back(paddle.ones_like(x))[0]

    assert_allclose(paddle.jit.to_static(pulled)(np.zeros(2)), np.ones(2))


def test_a_number_in_a_carry_takes_the_type_that_the_step_gives_it():
    def cubed(k):
        return func.scan(lambda c, _: (c * k, None), 0.1, length=3)[0]

    assert_allclose(func.grad(cubed)(np.array(2.0)), np.array(1.2), rtol=1e-14)
    assert func.scan(lambda c, x: (c + x, None), 0, np.full(3, 0.5))[0] == 1.5
    assert func.grad(lambda a, x: (a * x).sum())(0.1, x=np.ones(2)).dtype == "float64"


def scanned(x):
    return func.scan(lambda c, _: (paddle.sin(c), None), x, length=2)[0].sum()


def repeated(x):
    return while_loop(lambda i, z: i < 2, lambda i, z: (i + 1, paddle.sin(z)), [0, x])[1].sum()


@pytest.mark.parametrize("function", [scanned, repeated])
@pytest.mark.parametrize("transform", [func.grad, func.jacfwd, func.jacrev, func.hessian])
def test_a_test_clone_keeps_a_transform(function, transform):
    main, feed, executor = static.Program(), {"x": np.array([1.0, 2.0])}, static.Executor()
    with static.program_guard(main):
        result = transform(function)(static.data("x", [2], "float64"))
    expected = executor.run(main, feed, [result])[0]
    assert_allclose(executor.run(main.clone(for_test=True), feed, [result])[0], expected)
