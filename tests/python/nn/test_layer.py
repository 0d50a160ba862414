"""Layer, its containers, and the layers that only fix a function's settings."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import nn, static
from support import Runner, assert_close, assert_same_bytes, noise, state, variable

run = Runner()


class TwoHeadNet(nn.Layer):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Dropout(0.5))
        self.heads = nn.LayerList([nn.Linear(4, 2, bias_attr=False)] * 2)
        self.gain = self.create_parameter([2], default_initializer=nn.initializer.Constant(2))
        self.register_buffer("calls", static.create_global_var([], 0, "float32", name="calls"))

    def forward(self, x):
        self.calls = self.calls + 1
        return self.heads[1](self.body(x)) * self.gain


def test_parts_are_listed_once_in_order():
    net = TwoHeadNet()
    assert [(path, p.name, p.shape) for path, p in net.named_parameters()] == [
        ("gain", "two_head_net_0.w_0", (2,)),
        ("body.0.weight", "linear_0.w_0", (3, 4)),
        ("body.0.bias", "linear_0.b_0", (4,)),
        ("heads.0.weight", "linear_1.w_0", (4, 2)),
    ]
    paths = ["body", "body.0", "body.1", "body.2", "heads", "heads.0"]
    assert [path for path, _ in net.named_sublayers()] == paths
    assert list(net.children()) == [net.body, net.heads]
    assert [buffer.name for buffer in net.buffers()] == ["calls"]
    assert [p.name for p in net.parameters(include_sublayers=False)] == [net.gain.name]
    visited = []
    net.apply(visited.append)
    assert visited == [*net.body, net.body, net.heads[0], net.heads, net]


def test_repr():
    net = nn.Sequential(("in", nn.Linear(1, 2)), ("out", nn.Sequential(nn.Softmax(0))))
    assert repr(net) == (
        "Sequential(\n  (in): Linear(in_features=1, out_features=2)\n"
        "  (out): Sequential(\n    (0): Softmax(axis=0)\n  )\n)"
    )


def test_one_layer_trains_in_one_program_and_is_tested_in_another():
    net, train, test = TwoHeadNet(), static.Program(), static.Program()
    with static.program_guard(train):
        loss = net(static.data("x", [-1, 3])).square().mean()
        paddle.optimizer.SGD(0.1, parameters=net.parameters()).minimize(loss)
    with static.program_guard(test):
        x = static.data("x", [-1, 3])
    y = net.eval()(x)
    run.startup()
    before = state()
    run([], train, x=noise(5, 3))
    now = {path: part.get_value() for path, part in net.state_dict().items()}
    assert now["calls"] == 1 and (now["gain"] != before[net.gain.name]).all()
    hidden = np.tanh(noise(5, 3) @ now["body.0.weight"] + now["body.0.bias"])
    assert_close(run([y], test, x=noise(5, 3)), [hidden @ now["heads.1.weight"] * now["gain"]])


def test_set_state_dict_sets_all_or_nothing():
    source, target = nn.Linear(2, 3), nn.Linear(2, 3)
    run.startup()
    before = state()
    with pytest.raises(ValueError, match=r"'bias'.*float32\[2\]"):
        target.set_state_dict({"weight": noise(2, 3), "bias": noise(2)})
    assert_same_bytes(state(), before)
    assert target.set_state_dict({"weight": source.weight, "other": 1}) == (["bias"], ["other"])
    target.set_state_dict({"linear_1.b_0": [1, 2, 3]}, use_structured_name=False)
    assert_close([p.get_value() for p in target.parameters()], [before["linear_0.w_0"], [1, 2, 3]])


@pytest.mark.parametrize("make", [nn.LayerList, lambda layers: nn.Sequential(*layers)])
def test_containers_edit_like_lists(make):
    a, b, c, d = (nn.Identity() for _ in range(4))
    layers = make([a, b]).append(c).insert(1, d)
    del layers[0]
    layers[-1] = a
    assert list(layers.named_children()) == [("0", d), ("1", b), ("2", a)]
    assert (list(layers[1:]), layers["1"], len(layers)) == ([b, a], b, 3)


def test_layer_dict_and_parameter_list():
    layers = nn.LayerDict({"keys": nn.Linear(1, 1), "other": nn.ReLU()})
    layers["more"] = nn.ParameterList([paddle.create_parameter([1], "float32", "p")])
    assert isinstance(layers.pop("other"), nn.ReLU) and list(layers.keys()) == ["keys", "more"]
    assert list(layers.state_dict()) == ["keys.weight", "keys.bias", "more.0"]
    assert layers["more"][-1].name == "p"


@pytest.mark.parametrize(
    ("layer", "function"),
    [
        (lambda: nn.LeakyReLU(0.3), lambda x: F.leaky_relu(x, 0.3)),
        (lambda: nn.GELU(approximate=True), lambda x: F.gelu(x, True)),
        (lambda: nn.PReLU(3, 0.5), lambda x: F.leaky_relu(x, 0.5)),
        (lambda: nn.Flatten(), lambda x: x.reshape([2, -1])),
        (lambda: nn.Dropout2D().eval(), lambda x: x),
        (lambda: nn.Dropout(0.25, mode="downscale_in_infer").eval(), lambda x: x * 0.75),
        (lambda: nn.LayerNorm([4, 4], bias=False), lambda x: F.layer_norm(x, [4, 4])),
        (lambda: lambda x: nn.L1Loss("sum")(x, label=-x), lambda x: (x * 2).abs().sum()),
        (lambda: lambda x: static.nn.prelu(x, "channel"), lambda x: F.leaky_relu(x, 0.25)),
        (lambda: lambda x: static.nn.prelu(x, "element"), lambda x: F.leaky_relu(x, 0.25)),
        (
            lambda: lambda x: static.nn.layer_norm(x, act="hard_swish"),
            lambda x: F.hardswish(F.layer_norm(x, [3, 4, 4])),
        ),
    ],
)
def test_a_layer_is_its_function(layer, function):
    x = variable("x", [2, 3, 4, 4])
    fetches = [layer()(x), function(x)]
    run.startup()
    found, expected = run(fetches, x=noise(2, 3, 4, 4))
    assert_close([found], [expected])


def test_embedding_reads_zeros_for_padding():
    layer = nn.Embedding(4, 2, padding_idx=-1)
    y = layer(static.data("ids", [2], "int64"))
    run.startup()
    assert_close(run([y], ids=[3, 1]), [[[0, 0], layer.weight.get_value()[1]]])


class Forgetful(nn.Layer):
    def __init__(self):
        self.inner = nn.ReLU()


@pytest.mark.parametrize(
    ("kind", "pattern", "mistake"),
    [
        (ValueError, r"super\(\).__init__", lambda x: Forgetful()),
        (NotImplementedError, "Layer does not define forward", lambda x: nn.Layer()(x)),
        (TypeError, "ELU: .*'beta'", lambda x: nn.ELU(beta=1)),
        (TypeError, "must be a Layer", lambda x: nn.Sequential(F.relu)),
        (TypeError, "weight must be a parameter", lambda x: setattr(nn.Linear(1, 1), "weight", x)),
        (TypeError, "not a parameter", lambda x: nn.ParameterList([x])),
        (ValueError, "inner sizes differ", lambda x: nn.Linear(4, 1)(x)),
        (NotImplementedError, "'max_norm'", lambda x: nn.Embedding(2, 2, max_norm=1)),
        (ValueError, "one slope for each", lambda x: nn.PReLU(2)(x)),
        (ValueError, "not 'rellu'", lambda x: static.nn.fc(x, 1, activation="rellu")),
        (TypeError, "gelu: .*takes floats", lambda x: F.gelu(x.cast("int64"))),
        (ValueError, "shape of the input", lambda x: nn.BCELoss()(x, x[:, :1])),
        (ValueError, "'avg'", lambda x: nn.BCEWithLogitsLoss(reduction="avg")(x, x)),
        (ValueError, "embed_dim, 5, does not divide", lambda x: nn.MultiHeadAttention(5, 2)),
        (ValueError, "'backward'", lambda x: nn.GRU(3, 3, direction="backward")),
        (ValueError, "rank 3 and width 3", lambda x: nn.GRU(3, 3)(x)),
        (ValueError, "LSTM: the states must be", lambda x: nn.LSTM(3, 3)(x[None], x[:1, None])),
    ],
)
def test_a_mistake_names_its_cause_and_its_line(kind, pattern, mistake):
    with pytest.raises(kind, match=f"(?s){pattern}.*built at test_layer.py"):
        mistake(variable("x", [2, 3]))
