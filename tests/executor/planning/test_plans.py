"""A plan is made for each program, fetch list and set of sizes, and the cache stays bounded."""

import numpy as np
import pytest

import oarlock as paddle
from oarlock import static
from support import assert_close, noise, parameter, python, scope_with


def test_r9_every_batch_size_gets_its_answer(run):
    w = noise(5, 3)
    y = paddle.tanh(static.data("x", [-1, 5]) @ parameter(w)).mean(0)
    run.startup()
    for batch in [*range(1, 201), 1]:
        assert_close(run([y], x=noise(batch, 5)), [np.tanh(noise(batch, 5) @ w).mean(0)])


@pytest.mark.parametrize("fused", [False, True])
def test_r9_memory_stays_flat_over_many_shapes(fused):
    script = """
        import sys
        import oarlock as paddle
        from support import *

        run = Runner(fused=sys.argv[1] == "True")
        loss = paddle.static.nn.fc(paddle.static.data("x", [-1, -1, 4]), 4, 2).tanh().mean()
        paddle.optimizer.Adam().minimize(loss)
        run.startup()
        for i in range(8000):
            run([loss], x=np.ones((1 + i % 100, 1 + i // 100, 4), "float32"))
            if i in (3999, 7999):  # The cache of plans is full by the first.
                print(Path("/proc/self/statm").read_text().split()[1])
    """
    # AddressSanitizer would otherwise hold on to what is freed.
    early, late = map(
        int, python(script, fused, ASAN_OPTIONS="quarantine_size_mb=0:detect_leaks=0").split()
    )
    assert late <= 1.1 * early


def test_a_program_may_grow_after_it_ran(run):
    y = static.data("x", []) * 2
    assert run([y], x=1) == [2]
    paddle.increment(y)
    assert run([y], x=1) == [3]


def test_a_plan_sees_each_new_weight_and_scope(run):
    w = parameter(noise(64, 64), name="w")
    y = static.data("x", [8, 64]) @ w
    x = noise(8, 64)
    for seed in range(3):
        value = noise(64, 64, seed=seed)
        w.set_value(value)
        assert_close(run([y], x=x), [x @ value])
        with static.scope_guard(scope_with({"w": -value})):
            assert_close(run([y], x=x), [x @ -value])


def test_a_closed_executor_plans_again():
    y, executor = static.data("x", []) * 2, static.Executor()
    assert executor.run(feed={"x": 1}, fetch_list=[y]) == [2]
    executor.close()
    assert executor.run(feed={"x": 2}, fetch_list=[y]) == [4]


def test_sizes_may_depend_on_fed_data(run):
    x, n = static.data("x", [-1]), static.data("n", [], "int64")
    x.stop_gradient = False
    head = x[:n]
    table = paddle.ones([head.argmax() + 1, n]) * head
    runs = static.create_global_var([], 0, "int64", True)
    paddle.increment(runs)
    fetches = [table, *static.gradients(table.sum(), x), runs]
    run.startup()
    assert_close(run(fetches, x=[1, 5, 9], n=2), [[[1, 5]] * 2, [2, 2, 0], 1], 0)
    assert_close(run(fetches, x=[5, 1, 9], n=2), [[[5, 1]], [1, 1, 0], 2], 0)
    assert_close(run(fetches, x=[1, 5, 9], n=3), [[[1, 5, 9]] * 3, [3, 3, 3], 3], 0)


def test_a_size_may_be_drawn_or_kept_in_a_persistable(run):
    size = static.create_global_var([], 0, "int64", True)
    drawn = (paddle.rand([]) * 50).astype("int64")
    fetches = [paddle.arange(paddle.increment(size)), drawn, paddle.ones([drawn])]
    run.startup()
    for count in (1, 2, 3):
        numbers, length, ones = run(fetches)
        assert (numbers.tolist(), len(ones)) == (list(range(count)), length)


@pytest.mark.parametrize("size", [-2, 2**62])
def test_an_impossible_fed_size_is_an_error(run, size):
    y = paddle.ones([static.data("n", [], "int64"), 4])
    with pytest.raises((ValueError, MemoryError)):
        run([y], n=size)
    assert run([y], n=1)[0].shape == (1, 4)


def test_a_size_from_data_inside_a_step_is_refused(run):
    sizes, rnn = static.data("sizes", [2], "int64"), static.nn.StaticRNN()
    with rnn.step():
        rnn.step_output(paddle.ones([rnn.step_input(sizes)]).sum())
    with pytest.raises(NotImplementedError, match="outside the step block"):
        run([rnn()], sizes=[1, 2])
