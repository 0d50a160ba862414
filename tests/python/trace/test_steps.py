"""Traced training steps, held against gradients that are worked out in NumPy."""

import copy

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import nn, static
from oarlock.jit import to_static
from oarlock.optimizer import SGD, Adam, Momentum, lr
from support import assert_close, assert_same_bytes, noise

pytestmark = pytest.mark.usefixtures("values")
X, Y = noise(8, 3), noise(8, 2)


def linear():
    return nn.Linear(3, 2, bias_attr=False)


def gradient(w, x=X, y=Y):
    """Of the mean squared error of x @ w."""
    return 2 * x.T @ (x @ w - y) / y.size


def weights(net):
    return [p.numpy() for p in net.parameters()]


def training_step(net, optimizer, **options):
    @to_static(**options)
    def step(x, y):
        loss = F.mse_loss(net(x), y)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    return step


def test_a_step_is_traced_once_and_descends():
    net, calls = linear(), []
    net.register_forward_pre_hook(lambda *_: calls.append(1))
    w, step = net.weight.numpy(), training_step(net, SGD(0.1, net.parameters()))
    for _ in range(5):
        assert_close([step(X, Y).numpy()], [np.mean((X @ w - Y) ** 2)])
        w = w - 0.1 * gradient(w)
    assert_close(weights(net), [w])
    assert len(calls) == 1


def test_a_trace_gives_the_bytes_of_the_static_program():
    net = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1D(8), nn.Tanh(), nn.Linear(8, 2))
    twin = copy.deepcopy(net)
    clip = nn.ClipGradByGlobalNorm(0.1)
    step = training_step(net, Adam(0.1, parameters=net.parameters(), grad_clip=clip))
    main, startup, executor = static.Program(), static.Program(), static.Executor()
    with static.program_guard(main, startup):
        loss = F.mse_loss(twin(static.data("x", [8, 3])), static.data("y", [8, 2]))
        Adam(0.1, grad_clip=clip).minimize(loss)
    executor.run(startup)
    for _ in range(4):
        assert_same_bytes([step(X, Y)], executor.run(main, {"x": X, "y": Y}, [loss]))
    assert_same_bytes(weights(net), weights(twin))


@pytest.mark.parametrize("way", ["flag", "counter", "two functions", "step outside"])
def test_gradients_accumulate_over_calls(way):
    net = linear()
    sgd, w, total = SGD(0.1, net.parameters()), net.weight.numpy(), 0

    def update():
        sgd.step()
        sgd.clear_grad()

    @to_static
    def step(x, y, last):
        F.mse_loss(net(x), y).backward()
        if last is True or (last is not False and last % 3 == 2):
            update()

    traced_update = to_static(update)
    for i in range(9):
        x, y, is_last = noise(8, 3, seed=i), noise(8, 2, seed=i), i % 3 == 2
        step(x, y, {"flag": is_last, "counter": i}.get(way, False))
        total = total + gradient(w, x, y)
        if is_last:
            {"two functions": traced_update, "step outside": update}.get(way, lambda: None)()
            w, total = w - 0.1 * total, 0 * total
        assert_close([net.weight.grad, net.weight.numpy()], [total, w])


def test_clearing_first_leaves_the_gradient_to_be_read():
    net = linear()
    sgd, w = SGD(0.1, net.parameters()), net.weight.numpy()

    @to_static
    def step(x, y):
        sgd.clear_grad()
        F.mse_loss(net(x), y).backward()
        sgd.step()
        return net.weight.grad.square().sum()

    assert net.weight.grad is None
    for _ in range(3):
        assert_close([step(X, Y), net.weight.grad], [np.sum(gradient(w) ** 2), gradient(w)])
        w = w - 0.1 * gradient(w)


@pytest.mark.parametrize("to_zero", [True, False])
def test_a_zero_gradient_keeps_its_momentum_and_none_does_not(to_zero):
    a, b = linear(), linear()
    momentum, w = Momentum(0.1, 0.5, a.parameters() + b.parameters()), a.weight.numpy()

    @to_static
    def step(net):
        F.mse_loss(net(X), Y).backward()
        momentum.step()
        momentum.clear_grad(to_zero)

    step(b)
    assert_same_bytes(weights(a), [w])
    step(a)
    step(b)
    assert_close(weights(a), [w - 0.1 * gradient(w) * (1.5 if to_zero else 1)])


def test_two_steps_in_one_call_see_each_others_weights():
    net = linear()
    sgd, w = SGD(0.1, net.parameters()), net.weight.numpy()

    @to_static
    def steps(x, y):
        for _ in range(3):
            F.mse_loss(net(x), y).backward()
            sgd.step()
            sgd.clear_grad()

    steps(X, Y)
    for _ in range(3):
        w = w - 0.1 * gradient(w)
    assert_close(weights(net), [w])


def test_a_gan_steps_its_generator_through_the_new_critic():
    generator, critic = linear(), nn.Linear(2, 1, bias_attr=False)
    g_sgd, c_sgd = (SGD(0.1, net.parameters()) for net in (generator, critic))
    (g,), (c,) = weights(generator), weights(critic)

    @to_static
    def step(z, real):
        fake = generator(z)
        c_sgd.clear_grad()
        (critic(fake).square().mean() - critic(real).mean()).backward()
        c_sgd.step()
        with paddle.no_grad():
            critic.weight.set_value(critic.weight.clip(-0.5, 0.5))
        g_sgd.clear_grad()
        (-critic(fake).mean()).backward()
        g_sgd.step()

    for _ in range(3):
        step(X, Y)
        fake = X @ g
        c = np.clip(c - 0.1 * (2 * fake.T @ (fake @ c) / 8 - Y.mean(0)[:, None]), -0.5, 0.5)
        g = g + 0.1 * X.mean(0)[:, None] @ c.T
    assert_close(weights(generator) + weights(critic), [g, c])


def test_no_grad_stops_gradients_and_an_input_can_have_one():
    net = linear()
    w = net.weight.numpy()

    @to_static
    def gradients(x):
        x.stop_gradient = False
        with paddle.no_grad():
            target = net(x) * 3
        F.mse_loss(net(x), target).backward()
        return {"x": x.grad, "w": net.weight.grad}

    error = 2 * (X @ w - 3 * X @ w) / 16
    assert_close(gradients(X), {"x": error @ w.T, "w": X.T @ error})


@pytest.mark.parametrize("where", ["outside", "after", "before"])
def test_a_schedule_moves_with_each_call(where):
    net, schedule = linear(), lr.ExponentialDecay(0.1, 0.5)
    sgd, w = SGD(schedule, net.parameters()), net.weight.numpy()

    @to_static
    def step():
        if where == "before":
            schedule.step()
        F.mse_loss(net(X), Y).backward()
        sgd.step()
        sgd.clear_grad()
        if where == "after":
            schedule.step()

    for i in range(4):
        step()
        if where == "outside":
            schedule.step()
        w = w - 0.1 * 0.5 ** (i + (where == "before")) * gradient(w)
    assert_close(weights(net), [w])
    assert schedule.last_epoch == 4


def test_a_rate_may_be_passed_in():
    net = linear()
    sgd, w = SGD(1.0, net.parameters()), net.weight.numpy()

    @to_static
    def step(rate):
        sgd.set_lr(rate / 2)
        F.mse_loss(net(X), Y).backward()
        sgd.minimize(None)
        net.clear_gradients()

    for rate in (0.2, 0.1, 0.4):
        step(rate)
        w = w - rate / 2 * gradient(w)
    assert_close(weights(net), [w])


def test_freezing_a_parameter_takes_effect():
    net = nn.Linear(3, 2)
    step = training_step(net, SGD(0.1, net.parameters()))
    step(X, Y)
    net.weight.stop_gradient, (w, b) = True, weights(net)
    step(X, Y)
    assert np.array_equal(net.weight.numpy(), w) and not np.array_equal(net.bias.numpy(), b)


def test_a_failed_call_changes_nothing():
    net = linear()
    adam = Adam(0.1, parameters=net.parameters())

    @to_static
    def step(labels):
        F.cross_entropy(net(X), labels).backward()
        adam.step()

    step(np.zeros(8, "int64"))
    before = [*weights(net), net.weight.grad]
    with pytest.raises((ValueError, IndexError), match=r"test_steps\.py"):
        step(np.full(8, 7))
    assert_same_bytes([*weights(net), net.weight.grad], before)


def test_an_optimizers_state_resumes_in_another_model():
    def model():
        net = nn.Linear(3, 2)
        adam = Adam(lr.StepDecay(0.1, 2), parameters=net.parameters())
        return net, adam, training_step(net, adam)

    def train(adam, step):
        for _ in range(3):
            step(X, Y)
            adam._learning_rate.step()

    (net, adam, step), (other, other_adam, other_step) = model(), model()
    train(adam, step)
    other.set_state_dict(net.state_dict())
    other_adam.set_state_dict(adam.state_dict())
    train(adam, step)
    train(other_adam, other_step)
    assert_same_bytes(weights(other), weights(net))
    with pytest.raises(ValueError, match="fits no parameter"):
        Adam(parameters=nn.Linear(4, 2).parameters()).set_state_dict(adam.state_dict())
    with pytest.raises(ValueError, match="Momentum"):
        Momentum(parameters=net.parameters()).set_state_dict(adam.state_dict())


def test_a_lazy_step_leaves_idle_rows_alone():
    table = nn.Embedding(50000, 16, sparse=True)
    adam = Adam(0.1, parameters=table.parameters(), lazy_mode=True)

    @to_static
    def step(ids):
        table(ids).sum().backward()
        adam.step()
        adam.clear_grad()

    step(np.array([1, 2]))
    before = table.weight.numpy()
    step(np.array([2, 3]))
    assert np.flatnonzero((table.weight.numpy() != before).any(1)).tolist() == [2, 3]
    assert step.explain(np.array([2, 3])).peak_bytes < before.nbytes / 4


def test_the_strategy_explain_and_the_profiler_reach_a_step():
    net, strategy = linear(), static.BuildStrategy()
    step = training_step(net, SGD(0.1, net.parameters()), build_strategy=strategy)
    before, fused = weights(net), len(step.explain(X, Y).instructions)
    strategy.enable_fusion = False
    assert len(step.explain(X, Y).instructions) > fused
    assert_same_bytes(weights(net), before)
    with paddle.profiler.Profiler() as profile:
        step(X, Y)
    assert "test_steps.py" in str(profile)


def test_errors_show_the_remedy():
    net = linear()
    with pytest.raises(TypeError, match=r"(?s)where.*cond.*test_steps\.py"):
        to_static(lambda x: x if x.sum() > 0 else -x)(X)
    with pytest.raises(TypeError, match="return it from the function"):
        to_static(lambda x: float(x.sum()))(X)
    with pytest.raises(RuntimeError, match="to_static"):
        F.mse_loss(net(X), Y).backward()
    with pytest.raises(ValueError, match="parameters="):
        SGD(0.1).step()


def test_adam_counts_the_steps_of_each_parameter():
    """So a head that idles moves as it would with an optimizer of its own."""
    heads = [linear(), linear(), linear()]
    twins = copy.deepcopy(heads)
    shared = Adam(0.1, parameters=[head.weight for head in heads])
    alone = [training_step(twin, Adam(0.1, parameters=twin.parameters())) for twin in twins]

    @to_static
    def step(chosen):
        sum(F.mse_loss(heads[int(i)](X), Y) for i in chosen).backward()
        shared.step()
        shared.clear_grad(False)

    for count, chosen in enumerate(["01", "01", "0", "01", "2", "012", "01", "0", "012"]):
        step(chosen)
        for i in chosen:
            alone[int(i)](X, Y)
        if count == 6:
            shared.set_state_dict(shared.state_dict())
    assert_close([h.weight.numpy() for h in heads], [t.weight.numpy() for t in twins])


def test_a_gradient_that_cannot_leave_the_trace_is_an_error():
    encoder, head = nn.Linear(3, 3), linear()
    step = training_step(head, SGD(0.1, encoder.parameters() + head.parameters()))
    with pytest.raises(RuntimeError, match=r"outside the trace.*detach"):
        step(F.relu(encoder(X)) * 2, Y)
    with paddle.no_grad():
        features = encoder(X)
    only_head = training_step(head, SGD(0.1, head.parameters()))
    losses = [step(features, Y), step(encoder(X).detach(), Y), only_head(encoder(X), Y)]
    assert losses[0] > losses[1] > losses[2]


def test_an_argument_gets_its_gradient():
    x = paddle.to_tensor(X, stop_gradient=False)
    traced = to_static(lambda x: x.square().sum().backward())
    traced(x)
    traced(x)
    assert_close([x.grad], [4 * X])


def test_each_use_of_a_parameter_follows_its_flag_at_that_time():
    net, traces = linear(), []
    sgd, w = SGD(0.1, net.parameters()), net.weight.numpy()

    @to_static
    def step(x, y):
        traces.append(1)
        net.weight.trainable = False
        frozen = net(x).sum()
        net.weight.trainable = True
        loss = F.mse_loss(net(x), y)
        net.weight.trainable = False
        (frozen + loss + net(x).sum()).backward()
        net.weight.trainable = True
        sgd.step()
        sgd.clear_grad()

    for _ in range(3):
        step(X, Y)
        w = w - 0.1 * gradient(w)
    assert_close(weights(net), [w])
    assert len(traces) == 1
