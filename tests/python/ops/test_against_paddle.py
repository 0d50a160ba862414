"""The calls in calls.py give Paddle's values, types and gradients."""

import pickle

import numpy as np
import pytest

import oarlock as paddle
from oarlock import static
from python.ops import calls
from python.paddle.test_scripts import PEERS_PYTHON, launch, require


@pytest.fixture(scope="module")
def from_paddle(tmp_path_factory):
    require("paddlepaddle")
    path = tmp_path_factory.mktemp("calls") / "results.pickle"
    launch(PEERS_PYTHON, calls.__file__, path)
    return pickle.loads(path.read_bytes())


def assert_agree(ours, theirs):
    assert [(x.dtype, x.shape) for x in ours] == [(x.dtype, x.shape) for x in theirs]
    for got, wanted in zip(ours, theirs, strict=True):
        if got.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, 1e-5, 1e-6)
        else:
            np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("is_known", [True, False], ids=["known", "unknown"])
@pytest.mark.parametrize("call", calls.CALLS)
def test_a_call_gives_what_it_does_in_paddle(call, is_known, from_paddle):
    assert not isinstance(from_paddle[call], str), from_paddle[call]
    feed = {name: calls.ARRAYS[name] for name in calls.names_in(call)}
    tensors = {
        name: static.data(name, x.shape if is_known or not x.ndim else [-1, *x.shape[1:]], x.dtype)
        for name, x in feed.items()
    }
    sources = [x for x in tensors.values() if calls.CALLS[call] and x.is_floating_point()]
    for x in sources:
        x.stop_gradient = False
    outputs = calls.results(paddle, call, tensors)
    found = static.gradients(calls.loss(outputs), sources) if sources else []
    gradients = [
        paddle.zeros_like(x) if g is None else g for x, g in zip(sources, found, strict=True)
    ]
    fetched = static.Executor().run(feed=feed, fetch_list=outputs + gradients)
    assert_agree(fetched[: len(outputs)], from_paddle[call][0])
    assert_agree(fetched[len(outputs) :], from_paddle[call][1])
