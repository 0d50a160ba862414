"""Programs, variables, weights and scopes that must not be taken for each other."""

import copy
import gc
import pickle

import numpy as np
import pytest

import oarlock as paddle
from oarlock import inference, nn, static
from oarlock.incubate.optimizer import GradientMergeOptimizer
from oarlock.utils import unique_name
from support import assert_close, assert_same_bytes, noise, state

exe = static.Executor(num_threads=1)
ONE = {"x": np.ones((1, 1), "float32")}


def scaling(factor):
    """Programs for y = factor * x, whose names are the same for every factor."""
    main, startup = static.Program(), static.Program()
    with static.program_guard(main, startup), unique_name.guard():
        x = static.data("x", [1, 1])
        y = nn.Linear(1, 1, nn.initializer.Constant(factor))(x)
    return main, startup, x, y


@pytest.fixture
def saved(tmp_path):
    def save(factor):
        with static.scope_guard(static.Scope()):
            _, startup, x, y = scaling(factor)
            exe.run(startup)
            static.save_inference_model(tmp_path / str(factor), [x], [y])
        return tmp_path / str(factor)

    return save


def answer(program, fetches):
    return exe.run(program, ONE, fetches)[0].item()


@pytest.mark.parametrize("order", ["load build start", "build load start", "build start load"])
def test_a_loaded_model_and_a_built_one_keep_their_weights(saved, order):
    path = saved(3)
    for action in order.split():
        if action == "load":
            teacher, _, fetches = static.load_inference_model(path)
            clone = teacher.clone(for_test=True)
        elif action == "build":
            student, startup, _, y = scaling(5)
        else:
            exe.run(startup)
    assert (answer(teacher, fetches), answer(clone, fetches), answer(student, [y])) == (3, 3, 5)
    assert [p.name for p in student.all_parameters()] == ["linear_0.w_0", "linear_0.b_0"]
    assert max(p.get_value().item() for p in teacher.all_parameters()) == 3


@pytest.mark.parametrize("first", ["run", "set", "load"])
def test_a_program_that_was_built_under_another_scope(saved, first):
    path, other = saved(3), saved(5)
    student, startup, _, y = scaling(5)
    with static.scope_guard(static.Scope()):
        teacher, _, fetches = static.load_inference_model(path)
        if first == "set":
            student.all_parameters()[0].set_value(np.float32([[5]]))
        if first == "load":
            static.load(student, other)
        exe.run(startup)
        assert (answer(teacher, fetches), answer(student, [y])) == (3, 5)


def test_the_state_of_a_renamed_model_loads_under_either_name(saved, tmp_path):
    path = saved(3)
    models = [static.load_inference_model(each)[0] for each in (path, saved(4))]
    static.save(models[1], tmp_path / "tuned")
    state = models[1].state_dict()
    for restore in (
        lambda p: static.load(p, tmp_path / "tuned"),
        lambda p: p.set_state_dict(state),
    ):
        with static.scope_guard(static.Scope()):
            alone, _, fetches = static.load_inference_model(path)
            restore(alone)
            assert answer(alone, fetches) == 4


def test_a_rename_reaches_every_scope_that_holds_the_weight(saved):
    model, _, fetches = static.load_inference_model(saved(3))
    other = static.Scope()
    model.set_state_dict(model.state_dict(), other)
    scaling(5)
    assert exe.run(model, ONE, fetches, scope=other)[0].item() == 3


def test_a_predictor_takes_no_random_stream(saved):
    path, drawn = saved(3), paddle.rand([2])
    numbers = []
    for serves in (False, True):
        paddle.seed(1)
        if serves:
            inference.create_predictor(inference.Config(str(path)))
        numbers.append(exe.run(fetch_list=[drawn], scope=static.Scope()))
    assert_same_bytes(*numbers)


def test_names_change_only_where_they_collide(saved):
    static.global_scope().var("linear_0.b_0").set(np.float32([9]))
    first, _, fetches = static.load_inference_model(saved(3))
    assert {p.name for p in first.all_parameters()} == {"linear_0.w_0", "linear_0.b_0.loaded_1"}
    second, _, others = static.load_inference_model(saved(4))
    assert (answer(first, fetches), answer(second, others)) == (3, 4)
    static.load(second, saved(6))
    assert (answer(first, fetches), answer(second, others)) == (3, 6)
    second.set_state_dict(static.load_program_state(saved(7)))
    assert (answer(first, fetches), answer(second, others)) == (3, 7)


def test_reloading_takes_no_more_memory(saved):
    for factor in range(6):
        program, _, fetches = static.load_inference_model(saved(factor))
        gc.collect()
        assert answer(program, fetches) == factor
    assert len(state()) == 4


def test_a_deserialized_model_has_weights_of_its_own():
    main, startup, x, y = scaling(3)
    exe.run(startup)
    program = static.deserialize_program(static.serialize_program([x], [y]))
    data = static.serialize_persistables([x], [y])
    main.all_parameters()[0].set_value(np.float32([[8]]))
    for _ in range(2):
        static.deserialize_persistables(program, data)
        assert (answer(program, [y]), answer(main, [y])) == (3, 8)


def test_a_variable_of_an_unrelated_program_is_an_error(saved, tmp_path):
    main, startup, x, y = scaling(3)
    _, _, other_x, other_y = scaling(3)
    loaded, _, _ = static.load_inference_model(saved(4))
    exe.run(startup)
    for misuse in [
        lambda: exe.run(main, ONE, [other_y]),
        lambda: exe.explain(main, ONE, [other_x]),
        lambda: exe.run(loaded, ONE, static.load_inference_model(saved(5))[2]),
        lambda: static.save_inference_model(tmp_path / "m", [other_x], [y]),
        lambda: static.normalize_program(main, [x], [other_y]),
        lambda: static.gradients(y, [other_x]),
        lambda: static.gradients([y, other_y], [x]),
        lambda: static.append_backward(y.sum(), no_grad_set=[other_y]),
        lambda: y + other_y,
    ]:
        with pytest.raises(ValueError, match="another program"):
            misuse()


def test_the_variables_of_a_clone_work_until_the_two_diverge():
    main, startup, _, y = scaling(3)
    exe.run(startup)
    clone = main.clone(for_test=True)
    for relative in (clone, clone.clone(), copy.deepcopy(main), pickle.loads(pickle.dumps(main))):
        assert answer(relative, [y]) == 3
    assert answer(main, [clone.global_block().var(y.name)]) == 3
    doubled, tripled = y * 2, clone.global_block().var(y.name) * 3
    assert doubled.name == tripled.name
    with pytest.raises(ValueError, match="another program"):
        answer(clone, [doubled])


@pytest.mark.parametrize("way", ["layer", "program", "set_value", "tensor", "load"])
def test_weights_that_are_set_survive_the_first_startup(way, saved):
    path, value = saved(7), np.float32([[7]])
    with unique_name.guard():
        layer = nn.Linear(1, 1, bias_attr=nn.initializer.Constant(2))
    main = static.default_main_program()
    {
        "layer": lambda: layer.set_state_dict({"weight": value}),
        "program": lambda: main.set_state_dict({layer.weight.name: value}),
        "set_value": lambda: layer.weight.set_value(value),
        "tensor": lambda: static.global_scope().var(layer.weight.name).get_tensor().set(value),
        "load": lambda: static.load(main, path, var_list=[layer.weight]),
    }[way]()
    exe.run(static.default_startup_program())
    assert (layer.weight.get_value(), layer.bias.get_value()) == (7, 2)
    exe.run(static.default_startup_program())
    assert layer.weight.get_value() != 7


def test_a_model_that_is_built_again_starts_afresh():
    main, startup, _, _ = scaling(3)
    exe.run(startup)
    main.all_parameters()[0].set_value(np.float32([[8]]))
    again, startup, _, y = scaling(4)
    exe.run(startup)
    assert answer(again, [y]) == 4


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1D(4), nn.Tanh())
        self.rnn, self.attention = nn.LSTM(4, 4), nn.TransformerEncoderLayer(4, 2, 8, dropout=0)
        self.tied = [nn.Linear(4, 4, "tied", False) for _ in range(2)]
        self.first, self.second = self.tied
        self.register_buffer("shift", paddle.arange(4, dtype="float32") / 2, persistable=False)

    def forward(self, x):
        h = self.attention(self.rnn(self.body(x).unsqueeze(0))[0])
        return self.tied[1](self.first(h)) + self.shift


COPIERS = [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
each_copier = pytest.mark.parametrize("copier", COPIERS, ids=["deepcopy", "pickle"])


@each_copier
@pytest.mark.parametrize("started", [False, True])
def test_a_copied_layer_trains_alone(copier, started):
    x, net, feed = static.data("x", [5, 3]), Net(), {"x": noise(5, 3)}
    if started:
        exe.run(static.default_startup_program())
    twin = copier(net)
    assert len(twin.parameters()) == len(net.parameters())
    outputs = [net(x), twin(x)]
    paddle.optimizer.SGD(0.1, parameters=twin.parameters()).minimize((outputs[1] ** 2).mean())
    exe.run(static.default_startup_program())
    if started:  # The second run has started the original afresh.
        twin.set_state_dict(net.state_dict())
    weights = [p for p in net.parameters() if p.trainable]
    before = [p.get_value() for p in weights]
    mine, theirs = exe.run(feed=feed, fetch_list=outputs)
    assert_close([theirs], [mine])
    assert_same_bytes([p.get_value() for p in weights], before)
    assert (twin.first.weight.get_value() != net.first.weight.get_value()).any()


@each_copier
def test_a_copy_of_weights_that_are_in_another_scope_is_refused(copier):
    net, scope = Net(), static.Scope()
    exe.run(static.default_startup_program(), scope=scope)
    with pytest.raises(RuntimeError, match="another scope"):
        copier(net)


@each_copier
def test_a_copy_has_the_values_of_its_moment_and_costs_the_program_nothing(copier):
    net = Net()
    exe.run(static.default_startup_program())
    start, text = state(), str(static.default_main_program())
    best, twin = copier(net.state_dict()), copier(net.body)
    assert_same_bytes(state(), start)
    assert str(static.default_main_program()) == text
    for parameter in net.parameters():
        parameter.set_value(parameter.get_value() + 1)
    (fetched,) = exe.run(fetch_list=[twin[0].weight])
    assert_same_bytes([fetched], [start[net.body[0].weight.name]])
    net.set_state_dict(best)
    assert_same_bytes({name: state()[name] for name in start}, start)


def test_a_copy_that_is_made_before_the_startup_starts_as_its_original():
    layer = nn.Linear(3, 3)
    twin = copy.deepcopy(layer)
    exe.run(static.default_startup_program())
    assert twin.weight.name != layer.weight.name
    assert_same_bytes([twin.weight.get_value()], [layer.weight.get_value()])


def test_each_scope_has_its_own_numbers_and_a_seed_restarts_them():
    drawn = paddle.randn([4])

    def draws(order):
        paddle.seed(5)
        scopes = [static.global_scope(), *(static.Scope() for _ in range(3))]
        return {i: exe.run(fetch_list=[drawn], scope=scopes[i])[0].tobytes() for i in order}

    first = draws([0, 1, 2, 3])
    assert len(set(first.values())) == 4
    assert draws([3, 0, 2, 1]) == first


def test_every_nonzero_byte_of_a_bool_is_true(tmp_path):
    flags = np.uint8([0, 2, 255]).view(bool)
    fed, held = static.data("fed", [3], "bool"), static.create_global_var([3], 0, "bool")
    returned = static.default_main_program().global_block().create_var("r", [3], "bool")
    static.py_func(lambda _: flags, fed, returned)
    held.set_value(flags)
    ways = [fed, held, returned, paddle.to_tensor(flags)]
    fetches = [y for x in ways for y in (x.astype("float32"), (~x).astype("float32") + 1)]
    assert_close(exe.run(feed={"fed": flags}, fetch_list=fetches), [[0, 1, 1], [2, 1, 1]] * 4)

    static.save_inference_model(tmp_path / "m", [fed], [fed.sum()])
    predictor = inference.create_predictor(inference.Config(str(tmp_path / "m")))
    assert predictor.run([flags])[0] == 2
    handle = predictor.get_input_handle("fed")
    for give in (handle.copy_from_cpu, handle.share_external_data):
        give(flags)
        predictor.run()
        assert predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu() == 2
    assert flags.view("uint8").tolist() == [0, 2, 255]


@pytest.mark.parametrize(
    "wrap",
    [lambda o: o, GradientMergeOptimizer, paddle.distributed.fleet.distributed_optimizer],
    ids=["plain", "merged", "distributed"],
)
def test_a_second_minimize_raises_and_changes_nothing(wrap):
    layer = nn.Linear(1, 1)
    loss, optimizer = layer(static.data("x", [1, 1])).sum(), wrap(paddle.optimizer.SGD(0.1))
    optimizer.minimize(loss)
    before = str(static.default_main_program())
    with pytest.raises(ValueError, match="two steps in each run"):
        optimizer.minimize(loss)
    assert str(static.default_main_program()) == before


def test_one_optimizer_may_serve_other_losses_and_other_parameters():
    layer = nn.Linear(1, 1, nn.initializer.Constant(0))
    loss, optimizer = layer(static.data("x", [1, 1])).sum(), paddle.optimizer.SGD(1)
    optimizer.minimize(loss, parameters=[layer.weight])
    optimizer.minimize(loss, parameters=iter([layer.bias]))
    optimizer.minimize(loss * 2)
    exe.run(static.default_startup_program())
    exe.run(feed=ONE)
    assert (layer.weight.get_value(), layer.bias.get_value()) == (-3, -3)
