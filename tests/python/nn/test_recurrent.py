"""The recurrent layers, against NumPy loops over one row at a time."""

import numpy as np
import pytest

import oarlock as paddle
from oarlock import nn, static
from support import Runner, assert_close, noise, variable, walk


@pytest.fixture(autouse=True)
def in_float64():
    paddle.set_default_dtype("float64")
    yield
    paddle.set_default_dtype("float32")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def simple_step(new, old, states, weights):
    return [np.tanh(new + old)]


def gru_step(new, old, states, weights):
    reset, update, _ = np.split(sigmoid(new + old), 3)
    candidate = np.tanh(np.split(new, 3)[2] + reset * np.split(old, 3)[2])
    return [update * states[0] + (1 - update) * candidate]


def lstm_step(new, old, states, weights):
    admit, keep, candidate, emit = np.split(new + old, 4)
    cell = sigmoid(keep) * states[1] + sigmoid(admit) * np.tanh(candidate)
    hidden = sigmoid(emit) * np.tanh(cell)
    return [hidden @ weights.get("weight_ho", np.eye(len(hidden))), cell]


def numpy_stack(layer, step, values, x, first, lengths):
    """Batch-major. Returns the outputs, and then each of the last states."""
    last = [np.copy(state) for state in first]
    for depth in range(layer.num_layers):
        y = np.zeros([*x.shape[:2], layer.num_directions, first[0].shape[2]])
        for way, row in np.ndindex(layer.num_directions, len(x)):
            suffix, cell = f"_l{depth}" + "_reverse" * way, depth * layer.num_directions + way
            weights = {name.removesuffix(suffix): value for name, value in values.items()}
            states = [state[cell, row] for state in first]
            for t in range(lengths[row])[:: -1 if way else 1]:
                new = weights["weight_ih"] @ x[row, t] + weights["bias_ih"]
                old = weights["weight_hh"] @ states[0] + weights["bias_hh"]
                states = step(new, old, states, weights)
                y[row, t, way] = states[0]
            for whole, state in zip(last, states, strict=True):
                whole[cell, row] = state
        x = y.reshape([*x.shape[:2], -1])
    return [x, *last]


KINDS = [
    (nn.SimpleRNN, simple_step, {}, [5]),
    (nn.GRU, gru_step, {}, [5]),
    (nn.LSTM, lstm_step, {}, [5, 5]),
    (nn.LSTM, lstm_step, {"proj_size": 2}, [2, 5]),
]


@pytest.mark.parametrize(("kind", "step", "options", "widths"), KINDS)
def test_stacked_both_ways_with_lengths_and_first_states(run, kind, step, options, widths):
    layer = kind(3, 5, 2, "bidirect", **options)
    x = variable("x", [-1, -1, 3], "float64")
    first = [variable(f"s{i}", [4, -1, width], "float64") for i, width in enumerate(widths)]
    y, last = layer(x, first if len(first) > 1 else first[0], static.data("n", [-1], "int64"))
    outputs = [y, *(last if len(first) > 1 else [last])]
    parameters = dict(layer.named_parameters())
    sources = {v.name: v for v in (x, *first)} | parameters
    slopes = static.gradients(sum(v.sin().sum() for v in outputs), list(sources.values()))
    run.startup()
    feed = {f"s{i}": noise(4, 3, w, seed=i, dtype="float64") for i, w in enumerate(widths)}
    feed |= {"x": noise(3, 4, 3, dtype="float64"), "n": [4, 2, 0]}
    found = run(outputs + slopes, **feed)

    def reference(values):
        return numpy_stack(
            layer, step, values, values["x"], [values[s.name] for s in first], feed["n"]
        )

    values = feed | {name: parameter.get_value() for name, parameter in parameters.items()}
    assert_close(found[: len(outputs)], reference(values), 1e-12)
    for name, slope in zip(sources, found[len(outputs) :], strict=True):
        way = noise(*slope.shape, dtype="float64")
        sides = [reference(values | {name: values[name] + h * way}) for h in (1e-6, -1e-6)]
        ahead, behind = (sum(np.sin(v).sum() for v in side) for side in sides)
        assert (slope * way).sum() == pytest.approx((ahead - behind) / 2e-6, abs=1e-6), name


def test_time_major_from_zeros_with_dropout_only_in_training():
    layer, run = nn.GRU(3, 5, 2, time_major=True, dropout=0.5), Runner()
    x = variable("x", [-1, -1, 3], "float64")
    fetches = [layer(x)[0], layer.eval()(x)[0]]
    run.startup()
    rows = noise(2, 4, 3, dtype="float64")
    training, testing = run(fetches, x=rows.swapaxes(0, 1))
    values = {name: parameter.get_value() for name, parameter in layer.named_parameters()}
    expected, _ = numpy_stack(layer, gru_step, values, rows, [np.zeros([2, 2, 5])], [4, 4])
    assert_close([testing.swapaxes(0, 1)], [expected], 1e-12)
    assert training.all() and not np.allclose(training, testing)


def test_names():
    paths = {path: p.name for path, p in nn.LSTM(2, 3, direction="bidirect").state_dict().items()}
    assert paths["weight_hh_l0"] == paths["0.cell_fw.weight_hh"] == "lstm_cell_0.w_1"
    assert paths["bias_ih_l0_reverse"] == paths["0.cell_bw.bias_ih"] == "lstm_cell_1.b_0"


class Tally(nn.RNNCellBase):
    @property
    def state_shape(self):
        return {"sum": [2], "more": ([-1, 1],)}

    def forward(self, inputs, states, step):
        total = states["sum"] + inputs[0] * inputs[1]
        return {"sum": total}, {"sum": total, "more": (states["more"][0] + step,)}


def test_a_cell_of_ones_own_with_nests():
    x = variable("x", [-1, 3, 2], "float64")
    outputs, states = nn.RNN(Tally(), is_reverse=True)((x, x), step=2)
    rows = noise(4, 3, 2, dtype="float64")
    found = Runner()([outputs["sum"], states["more"][0]], x=rows)
    assert_close(found, [np.cumsum(rows[:, ::-1] ** 2, 1)[:, ::-1], np.full([4, 1], 6)], 1e-12)


@pytest.mark.parametrize("kind", [nn.SimpleRNN, nn.GRU, nn.LSTM])
def test_a_step_is_one_product_and_a_few_instructions(kind):
    run = Runner()
    loss = kind(24, 32, 2)(variable("x", [-1, -1, 24], "float64"))[0].square().mean()
    paddle.optimizer.SGD().minimize(loss)
    run.startup()
    plan = run.explain([loss], x=noise(8, 20, 24, dtype="float64"))
    steps = [instruction.body for instruction in walk(plan.instructions) if instruction.body]
    assert len(steps) == 4
    for step in steps:
        assert len(step) <= 3 and sum("product" in part.kernel for part in step) == 1, plan


@pytest.mark.parametrize(
    ("kind", "count"), [(nn.SimpleRNNCell, 6), (nn.GRUCell, 16), (nn.LSTMCell, 15)]
)
def test_a_cell_appends_a_fixed_number_of_ops(kind, count):
    """Random numbers are keyed by op ids, so another count would change every later mask."""
    state = static.data("state", [2, 5], "float64")
    kind(3, 5)(
        static.data("x", [2, 3], "float64"), (state, state) if kind is nn.LSTMCell else state
    )
    assert len(static.default_main_program().global_block().ops) == count


@pytest.mark.parametrize(("weights", "cell"), [("float32", "float64"), ("float64", "float32")])
def test_the_wider_of_the_cell_state_and_the_weights_gives_the_type(weights, cell):
    paddle.set_default_dtype(weights)
    x = static.data("x", [2, 3], weights)
    _, states = nn.LSTMCell(3, 3)(x, (x, static.data("cell", [2, 3], cell)))
    assert [state.dtype for state in states] == ["float64", "float64"]
