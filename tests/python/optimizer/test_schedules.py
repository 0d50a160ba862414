"""Rate schedules: their values, and how they reach runs and checkpoints."""

import numpy as np
import pytest

import oarlock as paddle
from oarlock import static
from oarlock.optimizer import lr
from support import Runner, parameter


class Halving(lr.LRScheduler):
    """A user's schedule, with a number of its own."""

    def __init__(self):
        self.divisor = 1
        super().__init__(2.0)

    def state_keys(self):
        self.keys = ["last_epoch", "last_lr", "divisor"]

    def get_lr(self):
        self.divisor *= 2
        return self.base_lr / self.divisor


SCHEDULES = [
    (lambda: lr.StepDecay(8, 2, 0.5), [8, 8, 4, 4, 2, 2]),
    (lambda: lr.StepDecay(8, 2, 0.5, last_epoch=2), [4, 2, 2, 1, 1, 0.5]),
    (lambda: lr.MultiStepDecay(8, [1, 4], 0.5), [8, 4, 4, 4, 2, 2]),
    (lambda: lr.PiecewiseDecay([2, 3], [5, 1, 7]), [5, 5, 1, 7, 7, 7]),
    (lambda: lr.ExponentialDecay(32, 0.5), [32, 16, 8, 4, 2, 1]),
    (lambda: lr.NaturalExpDecay(32, np.log(2)), [32, 16, 8, 4, 2, 1]),
    (lambda: lr.InverseTimeDecay(60, 1), [60, 30, 20, 15, 12, 10]),
    (lambda: lr.PolynomialDecay(17, 4, 1, power=2), [17, 10, 5, 2, 1, 1]),
    (lambda: lr.PolynomialDecay(12, 2, 0, cycle=True), [12, 6, 0, 3, 0, 2]),
    (lambda: lr.LinearLR(8, 3, 0.25), [2, 4, 6, 8, 8, 8]),
    (lambda: lr.NoamDecay(4, 4, 16), [0, 1, 2, 3, 4, 8 / 5**0.5]),
    (lambda: lr.LinearWarmup(7, 2, 1, 5), [1, 3, 7, 7, 7, 7]),
    (lambda: lr.LinearWarmup(Halving(), 1, 0, 1), [0, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32]),
    (lambda: lr.LinearWarmup(lr.StepDecay(4, 1, 0.5), 2, 0, 4), [0, 2, 4, 2, 1, 0.5]),
    (lambda: lr.CosineAnnealingDecay(5, 3, 1), [5, 4, 2, 1, 2, 4]),
    (lambda: lr.CosineAnnealingWarmRestarts(4, 1, 3), [4, 4, 3, 1, 4, 2 + 2 * np.cos(np.pi / 9)]),
    (lambda: lr.LambdaDecay(2, lambda t: t * t), [0, 2, 8, 18, 32, 50]),
    (lambda: lr.MultiplicativeDecay(1, lambda t: t), [1, 1, 2, 6, 24, 120]),
    (lambda: lr.OneCycleLR(8, 6, 4, 0, 0.5), [2, 5, 8, 6, 2, 0]),
    (lambda: lr.OneCycleLR(8, 6, 4, 0.5, 1 / 3, "linear", True), [2, 8, 2, 1.5, 1, 0.5]),
    (lambda: lr.CyclicLR(1, 5, 1, 2, "triangular2"), [1, 5, 3, 1, 3, 2]),
    (Halving, [1, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32]),
]


def descending(scheduler):
    """Returns a function that takes a step, and tells the rate that the run used."""
    w = parameter(0.0, "float64", "w")
    paddle.optimizer.SGD(scheduler, name="sgd").minimize(w * 1)
    Runner().startup()

    def step():
        w.set_value(0.0)
        return -Runner()([w])[0].item()

    return step


@pytest.mark.parametrize(("make", "expected"), SCHEDULES)
def test_runs_follow_the_schedule_across_a_checkpoint(make, expected, tmp_path):
    rates = []
    for half in range(2):
        with (
            static.program_guard(static.Program(), static.Program()),
            static.scope_guard(static.Scope()),
            paddle.utils.unique_name.guard(),
        ):
            step = descending(scheduler := make())
            if half:
                static.load(static.default_main_program(), tmp_path / "half")
                assert type(scheduler.last_epoch) is int
            for _ in range(3):
                rates.append(step())
                scheduler.step()
            static.save(static.default_main_program(), tmp_path / "half")
    assert rates == pytest.approx(expected, abs=1e-12)


def test_reduce_on_plateau_resumes_from_any_step():
    scheduler = lr.ReduceOnPlateau(8.0, factor=0.5, patience=1, cooldown=1, min_lr=3)
    step, program, states = descending(scheduler), static.default_main_program(), []
    losses, expected = [5, 4, 4, 4, 1, 4, 4, 4, 4, 4], [8, 8, 8, 4, 4, 4, 3, 3, 3, 3]

    def rate_after(loss):
        states.append(program.state_dict())
        scheduler.step(np.float32([loss]))
        return step()

    assert [rate_after(loss) for loss in losses] == expected
    for start in range(len(losses)):
        program.set_state_dict(states[start])
        assert [rate_after(loss) for loss in losses[start:]] == expected[start:]


def test_the_rate_reaches_the_scope_of_the_run_and_of_clones():
    scheduler = lr.ExponentialDecay(4, 0.5)
    w = parameter(0.0)
    optimizer = paddle.optimizer.SGD(scheduler)
    optimizer.minimize(w * 1)
    executor, scope = static.Executor(), static.Scope()
    executor.run(static.default_startup_program(), scope=scope)
    scheduler.step(2)
    executor.run(static.default_main_program().clone(), scope=scope)
    assert (w.get_value(scope), optimizer.get_lr()) == (-1, 1)
    with pytest.raises(RuntimeError, match="belongs to its LRScheduler"):
        optimizer.set_lr(0.1)


def test_only_a_load_that_holds_the_position_moves_the_scheduler(tmp_path):
    descending(scheduler := lr.ExponentialDecay(4, 0.5))
    program = static.default_main_program()
    static.save(program, tmp_path / "start")
    scheduler.step()
    static.load(program, tmp_path / "start", var_list=program.all_parameters())
    with pytest.raises(FileNotFoundError):
        static.load(program, tmp_path / "nothing")
    assert scheduler() == 2
    static.set_program_state(program, static.load_program_state(tmp_path / "start"))
    assert scheduler() == 4


def test_a_state_that_is_not_numbers_trains_but_is_not_saved(tmp_path):
    scheduler = Halving()
    scheduler.divisor = [1, 2]
    assert descending(scheduler)() == 1
    with pytest.raises(TypeError, match=r"schedule.divisor.*\[1, 2\]"):
        static.save(static.default_main_program(), tmp_path / "model")


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (lambda: lr.StepDecay(1.0, 2.5), TypeError, "step_size must be an integer"),
        (lambda: lr.StepDecay(1.0, 2, 1.0), ValueError, "gamma must be below 1"),
        (lambda: lr.MultiStepDecay(1.0, [3, 2]), ValueError, "must rise"),
        (lambda: lr.PiecewiseDecay([1], [1.0]), ValueError, "one more value"),
        (lambda: lr.OneCycleLR(1.0, 10).step(11), ValueError, "past its 10"),
        (lambda: lr.ReduceOnPlateau(1.0).step([1, 2]), TypeError, "one number"),
        (lambda: lr.LRScheduler(), NotImplementedError, "must define get_lr"),
        (lambda: Halving().set_state_dict({"last_lr": 1}), RuntimeError, "last_epoch"),
    ],
)
def test_mistakes(mistake, kind, message):
    with pytest.raises(kind, match=message):
        mistake()
