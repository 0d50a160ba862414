"""Layers and functions that are called on arrays, outside any trace."""

import copy
import gc
import pickle
import textwrap

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import io, nn, static
from oarlock.static import InputSpec
from support import assert_close, assert_same_bytes, noise, python

X = noise(4, 3)


def script(body):
    """Runs it in a new process, which has yet to show whether it wants programs or values."""
    head = """
        import numpy as np, oarlock as paddle, oarlock.nn.functional as F
        from oarlock import nn, static
        X = np.random.default_rng(0).normal(size=(4, 3)).astype("float32")
    """
    return python(textwrap.dedent(head) + textwrap.dedent(body))


def test_a_layer_gives_an_array_in_its_current_mode(values):
    net = nn.Sequential(nn.Linear(3, 50), nn.Dropout(0.5))
    expected = X @ net[0].weight.numpy()
    first, second = net(X), net(paddle.to_tensor(X))
    assert isinstance(first, np.ndarray) and isinstance(first, paddle.Tensor)
    assert (first == 0).any() and not np.array_equal(first, second)
    assert_close([net.eval()(X).numpy()], [expected])


def test_a_result_answers_numpy_and_paddle(values):
    y = paddle.to_tensor(X)
    assert y.shape == [4, 3] and y.shape == (4, 3) and y.shape[:1] + [-1] == [4, -1]  # noqa: RUF005
    assert type(y.numpy()) is np.ndarray and f"{y.sum():.3f}" == f"{X.sum():.3f}"
    found = [y.unsqueeze(0), y.sum(1, keepdim=True), y.flatten(), y.abs().flatten(0, 1), np.exp(y)]
    expected = [X[None], X.sum(1, keepdims=True), X.flatten(), abs(X).flatten(), np.exp(X)]
    assert_close(found, expected)
    assert (paddle.argmax(y, 1) == X.argmax(1)).mean().numpy() == 1
    assert paddle.add(*[paddle.to_tensor([1, 2], "int32")] * 2).dtype == "int32"
    assert_close([F.relu(X), paddle.concat([y, X])], [X.clip(0), np.concatenate([X, X])])
    paddle.assign(2 * y, y)
    assert_close([y], [2 * X])
    assert [paddle.to_tensor(v).dtype for v in (1.5, [1], X.astype("d"))] == ["f4", "i8", "f8"]


def test_a_loader_gives_tensors(values):
    class Samples(io.Dataset):
        def __len__(self):
            return 4

        def __getitem__(self, i):
            return paddle.to_tensor(X[i]).exp(), i

    ((x, label),) = io.DataLoader(Samples(), batch_size=4, num_workers=2)
    assert_close([x.numpy(), label.unsqueeze(1)], [np.exp(X), np.arange(4)[:, None]])


def test_copies_of_a_layer_are_independent(values):
    net = paddle.jit.to_static(nn.Linear(3, 2))
    before = net(X)
    twins = [copy.deepcopy(net), pickle.loads(pickle.dumps(net))]
    net.weight.set_value(np.zeros((3, 2), "float32"))
    assert_same_bytes([net(X), *(twin(X) for twin in twins)], [before * 0 + 0, before, before])


def test_a_dropped_model_leaves_the_scope(values):
    def train():
        net = nn.Linear(3, 2)
        adam = paddle.optimizer.Adam(parameters=net.parameters())
        paddle.jit.to_static(lambda x: (net(x).sum().backward(), adam.step()))(X)

    for _ in range(3):
        train()
    gc.collect()
    kept = nn.Linear(3, 2)
    names = [name for name in static.global_scope().local_var_names() if "linear" in name]
    assert sorted(names) == sorted(p.name for p in kept.parameters())


class Tagger(nn.Layer):
    def __init__(self):
        super().__init__()
        self.lstm, self.norm = nn.LSTM(3, 4), nn.BatchNorm1D(4)
        self.offset = paddle.arange(4, dtype="float32")

    def forward(self, x):
        return self.norm(self.lstm(x)[0].reshape([x.shape[0] * x.shape[1], 4])) + self.offset


def test_a_saved_layer_serves_any_size_and_trains_on(values, tmp_path):
    net = Tagger()
    net(noise(2, 5, 3))
    paddle.jit.save(net, tmp_path / "net", [InputSpec([None, None, 3], name="words")])
    assert net.training
    loaded, x = paddle.jit.load(tmp_path / "net"), noise(3, 2, 3)
    predictor = paddle.inference.create_predictor(paddle.inference.Config(str(tmp_path / "net")))
    assert_close([loaded(x), loaded(words=x), *predictor.run([x])], [net.eval()(x)] * 3)

    def trained(layer):
        sgd = paddle.optimizer.SGD(0.1, layer.parameters())
        paddle.jit.to_static(lambda x: (layer(x).square().mean().backward(), sgd.step()))(x)
        return layer(x)

    assert_close([trained(loaded)], [trained(net)])
    with pytest.raises(ValueError, match="takes"):
        loaded(X)
    with pytest.raises(ValueError, match="input_spec"):
        paddle.jit.save(net, tmp_path / "other")


def test_calls_before_the_first_read_give_what_they_would_after_it():
    script("""
        class Net(nn.Layer):
            def __init__(self):
                super().__init__()
                self.lstm, self.norm = nn.LSTM(3, 4), nn.BatchNorm1D(4)
                self.register_buffer("count", paddle.zeros([1]))
            def forward(self, x):
                self.count = self.count + 1
                return F.dropout(self.norm(self.lstm(x.unsqueeze(0))[0][0]))

        def calls():
            paddle.seed(3)
            net, noise = Net(), paddle.randn([4, 3])
            first = net(paddle.to_tensor(X) + noise)
            net.norm.bias.set_value(np.ones(4, "float32"))
            second = net.eval()(paddle.to_tensor(X))
            paddle.seed(3)
            again = Net().lstm.weight_ih_l0
            return [noise, first, second - first, again, *net.state_dict().values()]

        early = [x.numpy() for x in calls()]
        late = [x.numpy() for x in calls()]
        assert len(early) == len(late)
        for index, (a, b) in enumerate(zip(early, late)):
            assert a.tobytes() == b.tobytes(), index
    """)


def test_a_static_script_on_constants_keeps_its_meaning():
    script("""
        net = nn.Linear(3, 1, bias_attr=False)
        y = net(paddle.to_tensor(X))
        net.weight.set_value(np.ones((3, 1), "float32"))
        loss = (y - paddle.ones([4, 1])).square().mean() + (net.weight * X[:3, :1]).sum() * 0
        paddle.optimizer.SGD(0.1).minimize(loss)
        exe = static.Executor()
        exe.run(static.default_startup_program())
        w = np.ones((3, 1))
        for _ in range(3):
            assert np.isclose(exe.run(fetch_list=[loss])[0], np.mean((X @ w - 1) ** 2))
            w -= 0.1 * X.T @ (X @ w - 1) / 2
        assert np.allclose(net.weight.numpy(), w) and isinstance(paddle.ones([1]), static.Variable)
        assert np.allclose(net(X), X @ w, atol=1e-6)
    """)


@pytest.mark.parametrize("call", ["net(x)", "F.softmax(net(paddle.to_tensor(x)))"])
def test_a_loop_of_calls_keeps_memory_flat(call):
    growth = script(f"""
        import resource
        net, peaks = nn.Linear(100, 10), []
        for _ in range(2):
            for _ in range(500):
                x = np.random.rand(64, 100).astype("float32")
                y = {call}
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        print(peaks[1] - peaks[0])
    """)
    assert int(growth) < 2000  # Kilobytes. The inputs alone are 12,800.


def test_a_variable_that_needs_a_feed_has_no_value():
    y = static.data("x", [3]) * 2
    for read in (y.numpy, lambda: np.asarray(y), lambda: float(y)):
        with pytest.raises(TypeError, match=r"Executor\.run"):
            read()
    assert (paddle.ones([2]) * 2).numpy().tolist() == [2, 2]


def test_operators_give_the_types_that_they_do_on_variables(values):
    whole, y = paddle.to_tensor([1, 2]), paddle.to_tensor(X)
    assert {(whole / 2).dtype.name, (y[0, :2] * whole).dtype.name} == {"float32"}
    assert_close([y.std(), np.std(y), y[0, 0].numpy()], [X.std(ddof=1), X.std(), X[0, 0]])
    assert [x.numpy() for x in whole] == [1, 2] and {1: "a"}[whole[0]] == "a"
    assert y.reshape([0, -1, 1]).shape == y.view([4, 3, 1]).shape == [4, 3, 1]
    found = [y.sort(descending=True), y.mean(1, True), y.transpose(perm=[1, 0]), y.squeeze(0)]
    assert_close(found, [-np.sort(-X), X.mean(1, keepdims=True), X.T, X])
    with pytest.raises(ValueError, match="read-only"):
        nn.Linear(3, 2).weight.detach()[0] = 0


def test_printing_shows_a_value_and_decides_nothing():
    shown = script(
        """
        net = nn.Linear(3, 1)
        y = net(paddle.to_tensor(X)).sum()
        print(y)
        {}
    """.format("print(np.mean(y), y.copy())")
    )
    assert len(set(shown.split())) == 1
    train = """
        net = nn.Linear(3, 1)
        loss = F.dropout(net(paddle.to_tensor(X))).square().mean()
        {}
        paddle.optimizer.SGD(0.1).minimize(loss)
        exe = static.Executor()
        exe.run(static.default_startup_program())
        print([exe.run(fetch_list=[loss]) for _ in range(3)])
    """
    assert script(train.format("str(loss)")) == script(train.format(""))


def test_a_value_does_not_take_a_term_from_a_static_loss():
    script("""
        paddle.enable_static()
        net = nn.Linear(3, 1)
        net(X)
        assert static.gradients((net.weight * net.weight).sum(), net.weight)[0] is not None
        paddle.disable_static()
        penalty = net.weight.square().sum()
        try:
            static.data("x", []) + penalty
        except ValueError as error:
            assert "enable_static" in str(error)
        else:
            raise AssertionError
    """)
