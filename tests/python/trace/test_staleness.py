"""A traced function gives what the function would, whatever has changed since it was traced."""

import copy
import dataclasses
import itertools
import math
import random
import types

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import nn
from oarlock.jit import to_static
from oarlock.static import InputSpec
from support import assert_close, noise

pytestmark = pytest.mark.usefixtures("values")
X = noise(4, 6)
factor = 1.0


def counted(function, **options):
    traces = []

    def traced(*args, **kwargs):
        traces.append(1)
        return function(*args, **kwargs)

    return to_static(traced, **options), traces


@pytest.mark.parametrize(
    ("function", "most_traces"),
    [
        (lambda x, a: x * a, 1),
        (lambda x, a: (1 - a) * x + a**2 / (x * x + 1), 1),
        (lambda x, a: x * np.float32(2) * -a, 1),
        (lambda x, a: x + 1 if a > 2 else x - a, 2),
        (lambda x, a: x * min(1.0, a / 4), 2),
        (lambda x, a: x * math.exp(-a), 6),
        (lambda x, a: x * np.sqrt(a), 6),
        (lambda x, a: x[:, : int(a)], 6),
        (lambda x, a: x.clip(-a, a / 2), 6),
        (lambda x, a: x * isinstance(a, float), 1),
    ],
)
@pytest.mark.parametrize("kind", [int, float, np.float32])
def test_numbers_that_are_passed_in(function, most_traces, kind):
    traced, traces = counted(function)
    for a in map(kind, (1, 2, 3, 4, 5, 6, 1, 2)):
        found = traced(X, a)
        assert found.dtype == "float32"
        assert_close([found], [function(X, a)])
    assert len(traces) <= most_traces


def test_integers_as_axes_counts_and_attributes():
    @to_static
    def function(x, axis, times, slope):
        for _ in range(times):
            x = F.leaky_relu(x, slope)
        return x.sum(axis), times + 1

    for axis, times, slope in [(0, 1, 0.1), (1, 1, 0.1), (1, 3, 0.1), (1, 3, 0.5)]:
        expected = np.where(X < 0, X * slope**times, X).sum(axis)
        assert_close(function(X, axis, times, slope=slope), [expected, times + 1])


def test_globals_closures_attributes_and_entries(monkeypatch):
    offset, options, table = 0.0, types.SimpleNamespace(scale=1.0), {"shift": 0.0}

    def helper(x):
        return x * factor + table["shift"]

    def function(x):
        return helper(x) * options.scale + offset

    traced = to_static(function)
    for change in range(5):
        if change == 1:
            offset = 2.0
        options.scale = 3.0 if change >= 2 else 1.0
        table["shift"] = 5.0 if change >= 3 else 0.0
        monkeypatch.setitem(globals(), "factor", 7.0 if change >= 4 else 1.0)
        assert_close([traced(X)], [function(X)])


def test_a_captured_tensor_is_read_at_each_call():
    mask = paddle.ones([6])
    traced = to_static(lambda x: x * mask)
    traced(X)
    mask[:3] = 0
    assert_close([traced(X)], [X * mask])
    mask = paddle.full([6], 2.0)
    assert_close([traced(X)], [X * 2])


class Scaled(nn.Layer):
    def __init__(self):
        super().__init__()
        self.scale, self.dropout = 1.0, nn.Dropout(0.5)

    def forward(self, x):
        return self.dropout(x) * self.scale


def test_modes_attributes_hooks_and_sublayers_of_a_layer():
    net = Scaled()
    traced, traces = counted(net)
    for _ in range(3):
        net.eval()
        assert_close([traced(X)], [X])
        net.train()
        assert (traced(X) == 0).any()
    assert len(traces) == 2
    net.eval().scale = 2.0
    assert_close([traced(X)], [2 * X])
    handle = net.register_forward_post_hook(lambda layer, inputs, output: output + 1)
    assert_close([traced(X)], [2 * X + 1])
    handle.remove()
    net.dropout = nn.ReLU()
    assert_close([traced(X)], [2 * X.clip(0)])


def test_what_a_hook_keeps_has_the_latest_value():
    net, kept = nn.Sequential(nn.ReLU(), nn.Tanh()), {}
    net[0].register_forward_post_hook(lambda layer, inputs, output: kept.update(hidden=output))
    for call in (net, to_static(lambda x: net(x))):
        for x in (X, -X):
            call(x)
            assert_close([kept["hidden"].numpy(), kept["hidden"] * 2], [x.clip(0), 2 * x.clip(0)])


class Summing(nn.Layer):
    def __init__(self, as_buffer):
        super().__init__()
        if as_buffer:
            self.register_buffer("total", paddle.zeros([4, 6]))
        else:
            self.total = None

    def forward(self, x):
        self.total = x if self.total is None else self.total + x
        return self.total


@pytest.mark.parametrize("as_buffer", [True, False])
@pytest.mark.parametrize("wrap", [to_static, lambda net: net])
def test_a_state_is_carried_from_call_to_call(as_buffer, wrap):
    net = wrap(Summing(as_buffer))
    for calls in range(1, 5):
        assert_close([net(X)], [calls * X])
    assert list(net.state_dict()) == ["total"] * as_buffer


def test_sizes_are_numbers_unless_the_spec_leaves_them_open():
    def function(x):
        batch, width = x.shape
        return x.reshape([batch, 2, width // 2]).sum(1) * batch

    for options, count in [({}, 3), ({"input_spec": [InputSpec([None, 6])]}, 1)]:
        traced, traces = counted(function, **options)
        for rows in (4, 2, 3, 4):
            assert_close([traced(X[:rows])], [function(X[:rows])])
        assert len(traces) == count


def test_a_traced_method_belongs_to_its_object():
    class Net(nn.Layer):
        def __init__(self):
            super().__init__()
            self.linear = nn.Linear(6, 2, bias_attr=False)

        @to_static
        def forward(self, x):
            return self.linear(x)

    for net in (Net(), Net()):
        assert_close([net(X), to_static(lambda x, net=net: net(x))(X)], [X @ net.linear.weight] * 2)


@pytest.mark.parametrize("source", ["numpy", "generator", "python", "iterator", "counter"])
def test_what_python_draws_or_counts_is_new_in_each_call(source):
    rng, items, count = np.random.default_rng(0), itertools.count(), 0

    def next_count():
        nonlocal count
        count += 1
        return count

    draw = {
        "numpy": lambda: paddle.to_tensor(np.random.rand(1), "float32"),
        "generator": lambda: rng.random(),
        "python": lambda: random.random(),
        "iterator": lambda: next(items),
        "counter": next_count,
    }[source]
    traced = to_static(lambda x: x.sum() * 0 + draw())
    with pytest.warns(UserWarning, match="pass it as an argument"):
        assert len({traced(X).item() for _ in range(25)}) == 25


def test_a_count_of_calls_causes_no_trace():
    calls = 0

    @to_static
    def traced(x):
        nonlocal calls
        calls += 1
        return x + 1

    with pytest.warns(UserWarning, match="changes calls, which happens only while it is traced"):
        for rows in (1, 2, 1, 2, 1):
            assert_close([traced(X[:rows])], [X[:rows] + 1])
    assert calls == 2


def test_arrays_and_lists_that_change_in_place():
    scales, shifts = np.ones(6, "float32"), [0.0, 1.0]
    traced = to_static(lambda x: x * scales + shifts[0])
    traced(X)
    scales[:] = 3
    assert_close([traced(X)], [X * 3])
    shifts[0] = 2.0
    assert_close([traced(X)], [X * 3 + 2])


def test_tensors_that_the_function_replaces():
    class Smoother:
        def __init__(self):
            self.level, self.total, self.recent = paddle.zeros([1]), 0.0, []
            self.shadow = {"a": paddle.zeros([1])}

        @to_static
        def add(self, x):
            self.level = 0.5 * self.level + x
            self.total += x
            for key in self.shadow:
                self.shadow[key] += x
            self.recent.append(x)
            return paddle.concat(self.recent[-2:]).sum()

    smoother = Smoother()
    sums = [smoother.add(paddle.full([1], x)).item() for x in (1.0, 2.0, 4.0)]
    assert sums == [1, 3, 6]
    assert [x.item() for x in (smoother.level, smoother.total, smoother.shadow["a"])] == [
        5.25,
        7,
        7,
    ]


class Options:
    default = 1.0

    def __init__(self):
        self._hidden = 1.0

    @property
    def computed(self):
        return self._hidden

    def __call__(self, x):
        return x * self._hidden


@dataclasses.dataclass(slots=True)
class Slotted:
    value: float = 1.0


@pytest.mark.parametrize(
    ("make", "read", "change"),
    [
        (Options, lambda o: o.default, lambda o: setattr(o, "default", 3.0)),
        (Options, lambda o: o.computed, lambda o: setattr(o, "_hidden", 3.0)),
        (Options, lambda o: o(1.0), lambda o: setattr(o, "_hidden", 3.0)),
        (Options, lambda o: getattr(o, "later", 1.0), lambda o: setattr(o, "later", 3.0)),
        (Scaled, lambda o: getattr(o, "later", 1.0), lambda o: setattr(o, "later", 3.0)),
        (Slotted, lambda o: o.value, lambda o: setattr(o, "value", 3.0)),
        (dict, lambda o: o.get("w", 1.0), lambda o: o.update(w=3.0)),
        (lambda: {7: 1.0}, lambda o: sum(o.values()), lambda o: o.update({7: 3.0})),
        (set, lambda o: 3.0 if "a" in o else 1.0, lambda o: o.add("a")),
        (lambda: np.ones(2), lambda o: float(o[0] * 1), lambda o: o.fill(3)),
        (lambda: paddle.ones([2]), lambda o: o[0] * 1, lambda o: o.fill(3)),
    ],
)
@pytest.mark.parametrize("wrap", [lambda f: f, paddle.no_grad(), to_static])
def test_every_way_to_a_setting_is_watched(make, read, change, wrap):
    holder = make()
    inner = wrap(lambda x: x * read(holder))
    traced, traces = counted(inner)
    assert_close([traced(X), traced(X)], [X, X])
    change(holder)
    assert_close([traced(X), traced(X)], [3 * X, 3 * X])
    assert len(traces) <= 2


def test_a_scheduler_is_read_at_each_call():
    schedule = paddle.optimizer.lr.StepDecay(1.0, 1, 0.5)

    def function(x):
        before = x * schedule() + schedule.last_epoch
        schedule.step()
        return before, schedule.last_lr

    traced, traces = counted(function)
    for i in range(3):
        assert_close(traced(X), [X * 0.5**i + i, 0.5 ** (i + 1)])
    assert len(traces) == 1


def test_results_and_arguments_keep_their_classes_and_writes():
    class Batch(dict):
        x = property(lambda self: self["x"])

    @to_static
    def function(batch):
        batch["x"][0] = 5.0
        return types.SimpleNamespace(total=batch.x.sum(), kind=type(batch))

    first, second = paddle.zeros([2]), paddle.ones([2])
    results = [function(Batch(x=x)) for x in (first, second)]
    assert [(r.total.item(), r.kind) for r in results] == [(5, Batch), (6, Batch)]
    assert first.tolist() == [5, 0]


@pytest.mark.parametrize("copier", [copy.copy, copy.deepcopy])
def test_a_copy_of_an_object_has_traces_of_its_own(copier):
    class Scaler:
        scale = 1.0

        @to_static
        def apply(self, x):
            return x * self.scale

    original = Scaler()
    original.apply(X)
    twin = copier(original)
    twin.scale = 2.0
    assert_close([twin.apply(X), original.apply(X)], [2 * X, X])


def test_functions_that_set_the_mode_leave_it_set_and_keep_their_traces():
    net = Scaled()
    train, train_traces = counted(lambda x: net.train()(x))
    infer, infer_traces = counted(lambda x: net.eval()(x))
    for _ in range(4):
        assert (train(X) == 0).any() and net.dropout.training
        assert (infer(X) == X).all() and not net.dropout.training
    assert len(train_traces) + len(infer_traces) == 3


def test_a_list_of_numbers_is_one_input():
    traced, traces = counted(lambda returns: paddle.to_tensor(returns) * 2)
    assert [traced([a, 1.0]).tolist() for a in (0.5, 2.0)] == [[1, 2], [4, 2]]
    assert len(traces) == 1
