"""Layers, functions, initializers and optimizers give what Paddle's give, with their gradients."""

import pickle

import numpy as np
import pytest

import oarlock as paddle
from oarlock import nn, static
from oarlock.nn import _spellings
from python.nn import calls
from python.paddle.test_scripts import PEERS_PYTHON, launch, require


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    require("paddlepaddle")
    path = tmp_path_factory.mktemp("paddle") / "results"
    launch(PEERS_PYTHON, calls.__file__, path)
    return pickle.loads(path.read_bytes())


def numbered(rows):
    return pytest.mark.parametrize("i", range(len(rows)), ids=[row[0] for row in rows])


def assert_close(ours, expected, what=""):
    assert np.shape(ours) == np.shape(expected), what
    np.testing.assert_allclose(ours, expected, 1e-4, 5e-5, equal_nan=False, err_msg=str(what))


@numbered(calls.CALLS)
def test_a_call_in_a_program_with_any_batch_size(theirs, i):
    (name, arrays, *arguments), expected = calls.CALLS[i], theirs["calls"][i]
    function = calls.callable_for(paddle, name, arguments)
    state = function.state_dict() if isinstance(function, nn.Layer) else {}
    assert set(state) == set(expected["state"])
    assert {key: getattr(function, key) for key in expected["attributes"]} == expected["attributes"]

    inputs = [static.data(f"x{k}", [-1, *x.shape[1:]], x.dtype) for k, x in enumerate(arrays)]
    for x in inputs:
        x.stop_gradient = x.dtype != "float32"
    y = calls.first(function(*inputs))
    loss = (y * paddle.to_tensor(calls.weights_for(expected["result"]))).sum()
    sources = [inputs[key] if isinstance(key, int) else state[key] for key in expected["gradients"]]
    gradients = [
        paddle.zeros_like(x) if gradient is None else gradient
        for x, gradient in zip(
            sources, static.gradients(loss, sources) if sources else [], strict=True
        )
    ]
    executor = static.Executor()
    executor.run(static.default_startup_program())
    if state:
        function.set_state_dict(expected["state"])
    feed = {x.name: array for x, array in zip(inputs, arrays, strict=True)}
    result, *found = executor.run(feed=feed, fetch_list=[y, *gradients])
    assert_close(result, expected["result"])
    for ours, (key, gradient) in zip(found, expected["gradients"].items(), strict=True):
        assert_close(ours, gradient, key)


@numbered(calls.CALLS)
def test_a_call_on_arrays(values, theirs, i):
    (name, arrays, *arguments), expected = calls.CALLS[i], theirs["calls"][i]
    function = calls.callable_for(paddle, name, arguments)
    if expected["state"]:
        function.set_state_dict(expected["state"])
    assert_close(calls.first(function(*arrays)), expected["result"])


@numbered(calls.FILTERS)
def test_an_initializer(values, theirs, i):
    assert_close(calls.filled(paddle, *calls.FILTERS[i]), theirs["filters"][i])


@numbered(calls.OPTIMIZERS)
def test_twenty_steps(values, theirs, i):
    state, steps, parameters = theirs["trained"][i]
    traces = []

    def compile_step(step):
        return paddle.jit.to_static(lambda x, y: traces.append(1) or step(x, y))

    _, our_steps, ours = calls.trained(paddle, *calls.OPTIMIZERS[i], compile_step, state)
    assert_close(our_steps, steps)
    assert_close(ours, parameters)
    assert len(traces) <= 3


@numbered(calls.SEARCHES)
def test_lbfgs(values, theirs, i):
    ours = calls.searched(paddle, *calls.SEARCHES[i])
    np.testing.assert_allclose(ours, theirs["searched"][i], 1e-6, 1e-8)


def test_beam_search(values, theirs):
    state, expected = theirs["decoded"]
    _, decode = calls.beam_search(paddle, state)
    assert len({tokens.shape for tokens, *_ in expected}) > 1, "no search ends early"
    for end_token, results in enumerate(expected):
        for ours, result in zip(decode(calls.X, calls.Y, end_token, 7), results, strict=True):
            assert_close(ours, result, end_token)


def test_beam_search_in_a_program_with_any_batch_size(theirs):
    state, expected = theirs["decoded"]
    _, decode = calls.beam_search(paddle, state)
    fetches = decode(static.data("h", [-1, 5]), static.data("c", [-1, 5]), 1, 7)
    found = static.Executor().run(feed={"h": calls.X, "c": calls.Y}, fetch_list=fetches)
    for ours, result in zip(found, expected[1], strict=True):
        assert_close(ours, result)


def test_second_names_are_of_the_same_layers(theirs):
    for name in set(_spellings.__all__) - {"Module", "ModuleDict", "ModuleList"}:
        assert getattr(nn, name) is getattr(nn, theirs["names"][name])
    assert (nn.Module, nn.ModuleDict, nn.ModuleList) == (nn.Layer, nn.LayerDict, nn.LayerList)
