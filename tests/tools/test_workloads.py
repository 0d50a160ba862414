import math

import pytest

from workloads import oarlock_side
from workloads.definitions import WORKLOADS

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
