import math

import pytest

from measuring.workloads import oarlock_side
from measuring.workloads.definitions import WORKLOADS
from oarlock import static
from operators.harness import TUNED, cpu_isa
from support import Runner, assert_same_bytes, state

# PyTorch's, which JAX confirms.
FIRST_LOSSES = {
    "mlp": 2.3105760,
    "lstm": 9.2096806,
    "cell": 4.1800733,
    "tinyrnn": 0.0033007532,
    "bigru": 2.8335595,
    "decoder": 6.9070630,
    "simulator": 0.06322149638967278,
    "cnn": 2.3137972,
    "gpt": 4.2949715,
    "resnet18": 7.6294336,
}


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_loss_starts_as_the_peers_do_and_falls(name):
    step = oarlock_side.make_step(name)
    losses = [step() for _ in range(12 if name == "cell" else 3)]
    assert losses[0] == pytest.approx(FIRST_LOSSES[name], rel=WORKLOADS[name]().tolerance)
    assert all(map(math.isfinite, losses))
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_model_has_the_shared_weights_and_no_others(name):
    parameters = oarlock_side.build(name).program.all_parameters()
    assert {p.name: p.shape for p in parameters} == {
        key: weight.shape for key, weight in WORKLOADS[name]().weights.items()
    }


@pytest.mark.parametrize("name", WORKLOADS)
def test_threads_schedulers_and_instruction_sets_change_no_byte(name):
    program, startup, feed, loss = oarlock_side.build(name)
    steps = 1 if name == "resnet18" else 2

    def train(isa, run):
        with static.scope_guard(static.Scope()), cpu_isa(isa):
            run([], startup)
            losses = [run([loss], program, **feed)[0] for _ in range(steps)]
            return state() | {"losses": losses}

    expected = train("auto", Runner(threads=2))
    assert_same_bytes(train("auto", Runner(sequential=True, threads=1)), expected)
    assert_same_bytes(train("avx2" if "avx2" in TUNED else "auto", Runner(threads=5)), expected)
