"""Parameters, initializers, names, scopes, seeds and flags."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest

import oarlock as paddle
from oarlock import static
from oarlock.nn import initializer
from oarlock.utils import unique_name
from python.building import assert_same, value_of


def names():
    return [p.name for p in static.default_main_program().all_parameters()]


def test_layers_name_and_shape_their_parameters():
    x = static.nn.embedding(static.data("ids", [-1, 2], "int64"), [7, 3])
    y = static.nn.layer_norm(static.nn.fc(static.nn.fc(x, 4, 2), 5, bias_attr=False, name="top"))
    assert y.shape == (-1, 5)
    assert {p.name: p.shape for p in static.default_main_program().all_parameters()} == {
        "embedding_0.w_0": (7, 3),
        "fc_0.w_0": (3, 4),
        "fc_0.b_0": (4,),
        "top.w_0": (8, 5),
        "layer_norm_0.w_0": (5,),
        "layer_norm_0.b_0": (5,),
    }


def test_fc_is_a_product_a_bias_and_an_activation():
    weight = np.arange(12).reshape(6, 2) - 6
    attrs = {"weight_attr": initializer.Assign(weight), "bias_attr": initializer.Constant(1)}
    y = static.nn.fc(static.data("x", [-1, 2, 3]), 2, activation="relu", **attrs)
    assert value_of(y, x=np.ones((1, 2, 3), "float32")).tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("given", "shape", "mean", "deviation", "bounded"),
    [
        (None, [100, 300], 0, math.sqrt(2 / 400), True),
        (initializer.XavierUniform(gain=2), [40, 60, 5, 5], 0, 2 * math.sqrt(2 / 2500), True),
        (initializer.XavierNormal(fan_in=1, fan_out=7), [30_000], 0, 0.5, False),
        (initializer.Uniform(1, 2), [30_000], 1.5, math.sqrt(1 / 12), True),
        (initializer.Normal(3, 2), [30_000], 3, 2, False),
    ],
)
def test_random_initializers(given, shape, mean, deviation, bounded):
    paddle.seed(0)
    values = value_of(paddle.create_parameter(shape, "float64", default_initializer=given))
    standard = (values - mean) / deviation
    assert (standard.mean(), standard.std()) == pytest.approx((0, 1), abs=0.02)
    assert (np.abs(standard).max() <= math.sqrt(3)) == bounded


def test_a_bias_starts_as_zeros():
    assert_same(value_of(paddle.create_parameter([2], "float32", is_bias=True)), np.zeros(2, "f"))


def test_equal_names_share_a_parameter_and_must_agree():
    first, second = (paddle.create_parameter([2], "float32", attr="shared") for _ in range(2))
    assert names() == ["shared"]
    assert not value_of(first - second).any()
    with pytest.raises(ValueError, match="shared"):
        paddle.create_parameter([3], "float32", attr="shared")


def test_only_trainable_and_listed_parameters_learn():
    attrs = [paddle.ParamAttr(None, initializer.Constant(1), trainable=t) for t in (1, 0, 1)]
    a, frozen, unlisted = (paddle.create_parameter([], "float32", attr=attr) for attr in attrs)
    loss = a * frozen * unlisted
    _, pairs = paddle.optimizer.SGD(0.25, parameters=[a, frozen]).minimize(loss)
    value_of(loss)
    assert [(p.name, g.name) for p, g in pairs] == [(a.name, f"{a.name}@GRAD")]
    assert [p.get_value() for p in (a, frozen, unlisted)] == [0.75, 1, 1]


def test_an_empty_parameter_list_trains_nothing():
    loss = paddle.create_parameter([], "float32") * 2
    with pytest.raises(ValueError, match="no trainable"):
        paddle.optimizer.SGD(parameters=[]).minimize(loss)


def test_unique_name_guard():
    assert [unique_name.generate(key) for key in "aab"] == ["a_0", "a_1", "b_0"]
    with unique_name.guard():
        assert unique_name.generate("a") == "a_0"
    with unique_name.guard("other/"):
        assert unique_name.generate("a") == "other/a_0"
    assert unique_name.generate("a") == "a_2"


def test_a_model_built_twice_under_guards_shares_its_weights():
    def build():
        with unique_name.guard():
            return static.nn.fc(static.data("x", [1, 3]), 2)

    feed = {"x": np.ones((1, 3), "float32")}
    first = value_of(build(), **feed)
    with static.program_guard(static.Program(), static.Program()):
        assert_same(static.Executor().run(feed=feed, fetch_list=[build()])[0], first)


def test_scopes_hold_their_own_values():
    counter = static.create_global_var([], 0, "int64", persistable=True)
    paddle.increment(counter)
    executor, other = static.Executor(), static.Scope()
    assert static.global_scope().find_var(counter.name) is None
    value_of(counter)
    with static.scope_guard(other):
        assert static.global_scope() is other
        value_of(counter)
    executor.run(scope=other)
    assert (counter.get_value(), counter.get_value(other)) == (1, 2)


def test_get_tensor_copies_both_ways():
    w = paddle.create_parameter([2, 2], "float32")
    y = static.data("x", [1, 2]) @ w
    value_of(y, x=[[1, 1]])
    tensor = static.global_scope().find_var(w.name).get_tensor()
    given = np.array([[1, 3], [2, 4]], "float32")
    tensor.set(given.T, paddle.CPUPlace())
    given[:] = 0
    np.asarray(tensor)[:] = 0
    assert (tensor.shape(), np.array(tensor).tolist()) == ([2, 2], [[1, 2], [3, 4]])
    assert static.Executor().run(feed={"x": [[1, 1]]}, fetch_list=[y])[0].tolist() == [[4, 6]]


@pytest.mark.parametrize("wrong", [np.ones(3, "float32"), np.ones(2, "float64")], ids=repr)
def test_a_value_of_the_wrong_type_is_refused(wrong):
    w = paddle.create_parameter([2], "float32", name="w")
    with pytest.raises((TypeError, ValueError), match=r"'w'.*float32\[2\]"):
        w.set_value(wrong)
    static.global_scope().var("w").get_tensor().set(wrong)
    with pytest.raises((TypeError, ValueError), match=r"'w'.*float32\[2\]"):
        static.Executor().run(fetch_list=[w * 2])


def test_seed_restarts_the_random_numbers():
    noise = paddle.create_parameter([8], "float32") + paddle.randn([8])

    def draws(seed):
        paddle.seed(seed)
        return [value_of(noise).tolist() for _ in range(2)]

    first = draws(1)
    assert first[0] != first[1]
    assert draws(2**64 - 1) != first
    assert draws(1) == first
    paddle.seed(1)
    with static.scope_guard(static.Scope()):
        assert value_of(noise).tolist() == first[0]


def test_uniform_with_a_seed_of_its_own_repeats():
    x = paddle.uniform([100], seed=5)
    assert_same(value_of(x), value_of(x))
    assert 0 <= value_of(x).min() < 0.1


def test_flags_are_set_together_or_not_at_all():
    before = paddle.get_flags(["FLAGS_num_threads", "FLAGS_cpu_isa"])
    for name, value in [("FLAGS_cpu_isa", "sse9"), ("FLAGS_misspelt", 1)]:
        with pytest.raises(ValueError, match=name):
            paddle.set_flags({"FLAGS_num_threads": 3, name: value})
        assert paddle.get_flags(list(before)) == before
    paddle.set_flags({"FLAGS_num_threads": 3})
    threads = static.Executor().num_threads
    paddle.set_flags(before)
    assert threads == 3


def test_flags_come_from_the_environment():
    script = "from oarlock import static; print(static.BuildStrategy().force_sequential_run)"
    environment = os.environ | {"FLAGS_new_executor_sequential_run": "True"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"True\n"
