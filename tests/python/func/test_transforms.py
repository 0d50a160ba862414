"""The transforms, alone and composed, against finite differences and closed forms."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import autograd, func, nn, static
from oarlock.static.nn import cond, while_loop
from support import Runner, assert_close, assert_same_bytes, noise, variable, walk

X, W = noise(3, dtype="float64"), noise(3, 3, dtype="float64") / 2
ROWS = noise(5, 3, dtype="float64")


def plain(x):
    return paddle.tanh(x @ W) * x.sum()


def recurrent(x):
    last, sums = func.scan(lambda h, row: (paddle.tanh(h @ W + row * x), (h * h).sum()), x, ROWS)
    return last * sums.sum()


def nested(x):
    def outer(h, row):
        return func.scan(lambda g, _: (paddle.sin(g + h * x), None), row, length=3, reverse=True)

    return func.scan(outer, x, ROWS[:2])[0]


def repeated(x):
    return while_loop(lambda i, h: i < 3, lambda i, h: (i + 1, paddle.sin(h @ W) * x), [0, x])[1]


def branching(x):
    return cond(x.sum() < 100, lambda: recurrent(x), lambda: x)


def all_inside_a_step(x):
    def step(h, _):
        return cond(h.sum() < 100, lambda: repeated(h * x + 1), lambda: h), None

    return func.scan(step, x, length=2)[0]


def gradients_inside_a_step(x):
    def step(h, _):
        return h - 0.1 * func.grad(lambda g: (recurrent(g) * x).sum())(h), None

    return func.scan(step, x, length=2)[0]


def gradients_inside_a_while(x):
    def body(i, h):
        return i + 1, h + 0.1 * func.jacfwd(plain)(h) @ x

    return while_loop(lambda i, h: i < 2, body, [0, x])[1]


def mapped(x):
    return func.vmap(lambda row: recurrent(row * x))(ROWS[:2]).sum(0)


class Cube(autograd.PyLayer):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return (x * x * x).detach()

    @staticmethod
    def backward(ctx, dy):
        (x,) = ctx.saved_tensor()
        return 3 * x * x * dy


def custom(x):
    return func.scan(lambda h, _: (paddle.sin(Cube.apply(h) + x), None), x, length=2)[0]


FUNCTIONS = [
    plain,
    recurrent,
    nested,
    repeated,
    branching,
    all_inside_a_step,
    gradients_inside_a_step,
    gradients_inside_a_while,
    mapped,
    custom,
]


def differences(function, x, step=1e-5):
    columns = [
        (function(x + step * e) - function(x - step * e)) / (2 * step) for e in np.eye(len(x))
    ]
    return np.stack(columns, -1)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_first_and_second_derivatives_in_every_order(function, values):
    first = paddle.jit.to_static(func.jacrev(function))
    expected = differences(paddle.jit.to_static(function), X)
    assert_close([first(X), func.jacfwd(function)(X)], [expected] * 2, 1e-7)
    expected = differences(first, X)
    for outer in (func.jacfwd, func.jacrev):
        for inner in (func.jacfwd, func.jacrev):
            assert_close([outer(inner(function))(X)], [expected], 1e-6, (outer, inner))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_vmap_gives_what_a_loop_does(function, values):
    for each in (function, func.grad(lambda x: function(x).sum())):
        traced = paddle.jit.to_static(each)
        assert_close([func.vmap(each)(ROWS)], [np.stack([traced(row) for row in ROWS])], 1e-12)


@pytest.mark.parametrize("function", [recurrent, repeated])
def test_a_third_derivative(function, values):
    func.check_grads(function, [X], order=3, modes=["rev"])


def test_every_strategy_agrees_on_open_sizes(run):
    starts = static.data("starts", [-1, 3], "float64")
    hessians = func.vmap(func.hessian(lambda x: recurrent(x).sum()))(starts)
    (found,) = run([hessians], starts=ROWS)
    assert_close([found], Runner(fused=False)([hessians], starts=ROWS), 1e-12)
    assert_same_bytes([found], run.on(1)([hessians], starts=ROWS))
    assert_close([found], [found.transpose(0, 2, 1)], 1e-12)
    assert run([hessians], starts=ROWS[:0])[0].shape == (0, 3, 3)


def test_a_mapped_loop_runs_once_on_the_batch():
    starts = static.data("starts", [7, 3], "float64")
    gradients = func.vmap(func.grad(lambda x: recurrent(x).sum()))(starts)
    plan = Runner().explain([gradients], starts=noise(7, 3, dtype="float64"))
    assert [each.steps for each in plan.instructions if each.steps == 5] == [5, 5]
    assert not [each for outer in plan.instructions for each in walk(outer.body) if each.body]


def test_nests_axes_and_auxiliary_results(values):
    def loss(weights, x, scale=1.0):
        y = weights["w"] @ x + weights["b"][0]
        return scale * (y * y).sum(), {"y": y}

    weights, y = {"w": W, "b": [X, None]}, W @ X + X
    (value, aux), (dw, dx) = func.value_and_grad(loss, (0, 1), True)(weights, X, scale=0.5)
    assert dw["b"][1] is None
    found = [value, aux["y"], dw["w"], dw["b"][0], dx]
    assert_close(found, [y @ y / 2, y, np.outer(y, X), y, y @ W], 1e-12)
    products = func.vmap(
        lambda a, b: {"p": a["w"] @ b, "c": 2.0}, ({"w": None}, 1), {"p": -1, "c": None}
    )
    assert_close(products({"w": W}, ROWS.T), {"p": W @ ROWS.T, "c": 2}, 1e-12)
    y, pull_back = func.vjp(lambda a, b: [a * b, a], X, 2.0)
    assert_close([*y, *pull_back([X, X])], [2 * X, X, 3 * X, X @ X], 1e-12)
    assert_close(func.jvp(paddle.sin, (X,), (2 * X,)), [np.sin(X), 2 * X * np.cos(X)], 1e-12)
    blocks = func.hessian(lambda a, b: (a * a).sum() * b, (0, 1))(X, 2.0)
    assert_close([*blocks[0], *blocks[1]], [4 * np.eye(3), 2 * X, 2 * X, 0], 1e-12)
    assert func.grad(func.grad(paddle.sin))(0.0) == 0


def test_static_gradients_pass_twice_through_a_loop_and_work_inside_one(run):
    x = variable("x", [], "float64")
    rnn = static.nn.StaticRNN(steps=3)
    with rnn.step():
        h = rnn.memory(x)
        (slope,) = static.gradients(h * h * x, h)
        rnn.update_memory(h, slope)
    y = rnn.final(h)  # 8 * x**4
    (first,) = static.gradients(y, x)
    assert run([y, first, *static.gradients(first, x)], x=2.0) == [128, 256, 384]


def test_a_penalty_on_an_input_gradient_trains_through_an_lstm(values):
    paddle.set_default_dtype("float64")
    try:
        lstm = nn.LSTM(3, 4)
    finally:
        paddle.set_default_dtype("float32")

    @paddle.jit.to_static
    def penalty(x):
        x.stop_gradient = False
        (slope,) = paddle.grad(lstm(x)[0].sum(), x, create_graph=True)
        lstm.clear_gradients()
        slope.square().sum().backward()
        return slope.square().sum()

    weight, direction = lstm.weight_hh_l0.numpy(), noise(16, 4, dtype="float64")
    sides = []
    for step in (1e-6, -1e-6, 0):
        lstm.weight_hh_l0.set_value(weight + step * direction)
        sides.append(penalty(ROWS[None]))
    assert_close([(lstm.weight_hh_l0.grad * direction).sum()], [(sides[0] - sides[1]) / 2e-6], 1e-7)


def test_paddles_jacobian_and_hessian():
    x, rows = variable("x", [3], "float64"), variable("rows", [-1, 3], "float64")
    fetches = [
        autograd.jacobian(W @ x, x)[:],
        autograd.hessian((x**3).sum(), x),
        autograd.jacobian((rows @ W) * 2, [rows], batch_axis=0)[0],
        autograd.hessian((rows**3).sum(1), rows, batch_axis=0),
    ]
    expected = [W, np.diag(6 * X), np.stack([2 * W.T] * 5), 6 * ROWS[:, None] * np.eye(3)]
    assert_close(Runner()(fetches, x=X, rows=ROWS), expected, 1e-12)
    with pytest.raises(ValueError, match="does not reach the outputs"):
        paddle.grad(x.sum(), rows)


def test_a_jacobian_sees_one_dropout_mask(values):
    jacobian, y = func.jacfwd(lambda x: (F.dropout(x),) * 2, has_aux=True)(np.ones(40))
    assert_close([jacobian], [np.diag(y)])


def test_the_check_finds_a_wrong_rule(values):
    class Wrong(Cube):
        @staticmethod
        def backward(ctx, dy):
            return 3 * ctx.saved_tensor()[0].detach() ** 2 * dy

    func.check_grads(Cube.apply, [X], order=2)
    func.check_grads(Wrong.apply, [X.astype("float32")])
    with pytest.raises(AssertionError, match="fwd then fwd"):
        func.check_grads(Wrong.apply, [X], order=2)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: func.grad(plain)(X), "one 0-d float"),
        (lambda: func.grad(lambda n: n.sum())(np.arange(3)), "not a float"),
        (lambda: func.grad(plain, 1)(X), "argnums"),
        (lambda: func.jvp(plain, (X,), (X[:2],)), "tangent"),
        (lambda: func.jvp(plain, (X,), ([X],)), "nested"),
        (lambda: func.vmap(paddle.add)(X, ROWS), "one size"),
        (lambda: func.vmap(plain, (0, 0))(ROWS), "in_axes"),
        (lambda: func.scan(lambda h, x: ([h], x), X, ROWS), "carry"),
        (lambda: func.scan(lambda h, x: (h, x), X), "give the size"),
    ],
)
def test_mistakes_are_named_with_the_line(mistake, message, values):
    with pytest.raises((TypeError, ValueError), match=rf"(?s){message}.*test_transforms\.py"):
        mistake()


@pytest.mark.parametrize(
    ("rule", "op"),
    [
        (lambda dy: paddle.clip(dy, -0.5, 0.5), "clip"),
        (lambda dy: (2 * dy) * dy, "multiply"),
        (lambda dy: 1 / dy, "divide"),
    ],
)
def test_forward_mode_refuses_a_custom_gradient_that_is_not_linear(rule, op):
    same = paddle.utils.custom_gradient(lambda x: (x * 1, rule))
    x = np.float32([1, 2])
    with pytest.raises(NotImplementedError, match=f"passes them to '{op}'"):
        func.jvp(same, [x], [x])
    with pytest.raises(NotImplementedError, match="linear in the gradients"):
        func.jacfwd(same)(x)
    expected = {"clip": 0.5, "multiply": 2, "divide": 1}[op]
    assert func.grad(lambda x: same(x).sum())(x).tolist() == [expected] * 2
