"""int8, int16, float16 and bfloat16, against NumPy and ml_dtypes."""

import copy

import ml_dtypes
import numpy as np
import pytest
from safetensors import safe_open

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import inference, nn, static
from support import Runner, assert_close, assert_same_bytes, noise, parameter, python, state

run = Runner(threads=1)
FLOATS = ["float16", "bfloat16"]
STORED = ["int8", "int16", *FLOATS]


def numbers(dtype, *shape, seed=0):
    return (noise(*shape, seed=seed) * 40).astype(dtype)


@pytest.mark.parametrize("dtype", STORED)
def test_feeds_in_any_layout_and_fetches(dtype):
    x, value = static.data("x", [-1, 3], getattr(paddle, dtype)), numbers(dtype, 3, 5).T
    rows = F.embedding(paddle.to_tensor([4, 0]), x) if dtype in FLOATS else x[[4, 0]]
    expected = [value.T, value[[4, 0]], value + value, np.concatenate([value, value])]
    assert_same_bytes(run([x.T, rows, x + x, paddle.concat([x, x])], x=value), expected)
    assert x.element_size() == value.itemsize


@pytest.mark.parametrize("dtype", STORED)
def test_casts_from_and_to_every_type(dtype):
    others = ["bool", "uint8", "int32", "int64", "float32", "float64", *STORED]
    x, value = static.data("x", [-1]), np.float32([0, 0.4, 1, 1.7, 99.99, 127])
    stored = value.astype(dtype)
    results = run([x.astype(dtype).astype(other) for other in others], x=value)
    assert_same_bytes(results, [stored.astype("float32").astype(other) for other in others])
    results = run([x.astype(other).astype(dtype) for other in others], x=value)
    assert_same_bytes(results, [value.astype(t).astype("float32").astype(dtype) for t in others])


@pytest.mark.parametrize("dtype", STORED)
def test_creation(dtype):
    made = [paddle.full([2], 3, dtype), paddle.arange(3, dtype=dtype), paddle.eye(2, dtype=dtype)]
    made += [paddle.to_tensor([1, -2], dtype), paddle.to_tensor(numbers(dtype, 2))]
    expected = [np.full(2, 3), np.arange(3), np.eye(2), np.array([1, -2]), numbers(dtype, 2)]
    assert_same_bytes(run(made), [each.astype(dtype) for each in expected])


@pytest.mark.parametrize(
    ("a", "b", "result"),
    [
        ("float16", 1.5, "float16"),
        ("bfloat16", 2, "bfloat16"),
        ("float16", "bfloat16", "float32"),
        ("bfloat16", "float32", "float32"),
        ("float16", "float64", "float64"),
        ("int8", 2, "int8"),
        ("int16", 0.5, "float32"),
    ],
)
def test_promotion(a, b, result):
    other = static.data("y", [2], b) if isinstance(b, str) else b
    assert (static.data("x", [2], a) * other).dtype == result


def test_a_number_that_does_not_fit_is_refused():
    x = static.data("x", [1], "int8")
    with pytest.raises(ValueError, match="int8 cannot hold 200"):
        x + 200
    with pytest.raises(ValueError, match="int8, which cannot hold"):
        run([x], x=[200])
    assert (x & static.data("y", [1], "uint8")).dtype == "int16"


@pytest.mark.parametrize("dtype", FLOATS)
def test_limits(dtype):
    ours, theirs = paddle.finfo(dtype), ml_dtypes.finfo(np.dtype(dtype))
    for name in ("min", "max", "eps", "tiny", "bits"):
        assert getattr(ours, name) == float(getattr(theirs, name))


@pytest.mark.parametrize("declared", ["float32", *FLOATS])
def test_one_float_is_taken_for_another(declared, tmp_path):
    x, weight = static.data("x", [-1], declared), parameter(np.zeros(5), declared)
    static.save_inference_model(tmp_path / "model", [x], [-x])
    served = inference.create_predictor(inference.Config(tmp_path / "model"))
    handle, output = served.get_input_handle("x"), served.get_output_names()[0]
    assert handle.type().name == declared.upper()
    for given in ("float32", *FLOATS):
        value = numbers(given, 5)
        expected = value.astype("float32").astype(declared)
        weight.set_value(value)
        assert_same_bytes(run([x, weight], x=value), [expected, expected])
        assert_same_bytes(served.run([value]), [-expected])
        for give in (handle.copy_from_cpu, handle.share_external_data):
            give(value)
            served.run()
            found = [handle.copy_to_cpu(), served.get_output_handle(output).copy_to_cpu()]
            assert_same_bytes(found, [expected, -expected])
    for wrong in ("float64", "int16", "V2"):
        with pytest.raises(TypeError, match=f"must be {declared}"):
            run([x], x=np.zeros(5, wrong))


def test_a_uint16_is_a_bfloat16_only_where_one_is_declared():
    x, y, value = static.data("x", [3], "bfloat16"), static.data("y", [3]), numbers("bfloat16", 3)
    assert_same_bytes(run([x], x=value.view("uint16")), [value])
    with pytest.raises(TypeError, match=r"must be float32.*uint16"):
        run([y], y=value.view("uint16"))


@pytest.mark.parametrize("dtype", STORED)
def test_files_keep_every_bit(dtype, tmp_path):
    value = np.arange(2**16, dtype="uint16").view(dtype)
    stored = static.create_global_var(value.shape, 0, dtype, name="w")
    stored.set_value(value)
    main = static.default_main_program()
    static.save(main, tmp_path / "state")
    static.save_inference_model(tmp_path / "model", [], [stored[1:]])
    paddle.save({"w": stored}, tmp_path / "w.pdparams")
    with safe_open(tmp_path / "state.oarckpt", "numpy") as file:
        assert_same_bytes([file.get_tensor("w")], [value])
    for name in ("state.oarckpt", "w.pdparams"):
        with static.scope_guard(static.Scope()):
            static.load(main, tmp_path / name, var_list=[stored])
            assert_same_bytes([state()["w"]], [value])
    with static.scope_guard(static.Scope()):
        program, _, fetches = static.load_inference_model(tmp_path / "model")
        assert_same_bytes(run(fetches, program), [value[1:]])
    assert_same_bytes([copy.deepcopy(stored).get_value()], [value])


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_gradient_has_its_variables_type(dtype):
    x, w = static.data("x", [4, 3]), parameter(noise(3, 2), dtype)
    gradients = static.gradients((x @ w.astype("float32")).sum(), w)
    gradients += static.gradients(paddle.tanh(w).sum(), w)
    run.startup()
    linear, curved = run(gradients, x=noise(4, 3))
    assert_same_bytes([linear], [(noise(4, 3).T @ np.ones((4, 2), "float32")).astype(dtype)])
    slope = 1 - np.tanh(noise(3, 2).astype(dtype).astype("float32")) ** 2
    assert curved.dtype == dtype
    assert_close([curved.astype("float32")], [slope], paddle.finfo(dtype).eps)


@pytest.mark.parametrize("kind", ["SGD", "Adam"])
@pytest.mark.parametrize("dtype", FLOATS)
def test_steps_below_the_last_place_add_up(dtype, kind):
    short, wide = parameter(np.ones(2), dtype), parameter(np.ones(2))
    loss = ((short.astype("float32") + wide) * np.float32([1, 2**-12])).sum()
    getattr(paddle.optimizer, kind)(1e-4).minimize(loss)
    run.startup()
    for start in (1, -2):
        for weight in (short, wide):
            weight.set_value(np.full(2, start, "float32"))
        for _ in range(100):
            run([loss])
        assert short.get_value()[0] != start
        assert_same_bytes([short.get_value()], [wide.get_value().astype(dtype)])


SCRIPT = """
import io, sys
if sys.argv[2] == "absent":
    sys.modules["ml_dtypes"] = None
import numpy as np
import oarlock as paddle

dtype = sys.argv[1]
paddle.set_default_dtype(dtype)
net = paddle.nn.Linear(2, 1)
optimizer = paddle.optimizer.Adam(0.05, parameters=net.parameters())
x = paddle.to_tensor([[1.0, 2.0], [3.0, -1.0]])
y = (2 * x + 0.5).sum(1, keepdim=True)
assert paddle.is_floating_point(y) and y.itemsize == 2 and y.dtype == x.dtype

@paddle.jit.to_static
def step(x, y):
    loss = paddle.nn.functional.mse_loss(net(x), y)
    loss.backward()
    optimizer.step()
    optimizer.clear_grad()
    return loss

for _ in range(200):
    step(x, y)
optimizer.set_state_dict(optimizer.state_dict())
paddle.save(net.state_dict(), file := io.BytesIO())
file.seek(0)
other = paddle.nn.Linear(2, 1)
other.set_state_dict(paddle.load(file))
print(*other(x).astype("float32").ravel(), np.asarray(y).view("uint16")[0, 0])
"""


@pytest.mark.parametrize(
    ("dtype", "package"), [("float16", "absent"), ("bfloat16", "absent"), ("bfloat16", "present")]
)
def test_a_layer_trains_on_values_with_or_without_ml_dtypes(dtype, package):
    *outputs, bits = map(float, python(SCRIPT, dtype, package).split())
    assert_close([outputs], [[7, 5]], 0.01)
    assert bits == np.array(7, dtype).view("uint16")


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_network_in_16_bits_is_near_the_one_in_float32(dtype):
    def network():
        layers = nn.Conv2D(2, 4, 3), nn.BatchNorm2D(4), nn.GELU(), nn.MaxPool2D(2), nn.Flatten()
        return nn.Sequential(*layers, nn.LayerNorm(16), nn.Linear(16, 3), nn.Softmax())

    wide = network()
    paddle.set_default_dtype(dtype)
    try:
        short = network()
    finally:
        paddle.set_default_dtype("float32")
    outputs = [wide(static.data("a", [5, 2, 6, 6])), short(static.data("b", [5, 2, 6, 6], dtype))]
    run.startup()
    short.set_state_dict(wide.state_dict())
    expected, found = run(outputs, a=noise(5, 2, 6, 6), b=noise(5, 2, 6, 6))
    assert {x.dtype for x in short.parameters()} == {found.dtype.name} == {dtype}
    assert_close([found.astype("float32")], [expected], 4 * paddle.finfo(dtype).eps)


def test_a_saved_bfloat16_state_dict_loads_into_a_float32_layer(values, tmp_path):
    weight = np.float32([[0.5, -3.0], [1024.0, 0.15625]])
    paddle.save({"weight": paddle.to_tensor(weight, "bfloat16")}, tmp_path / "w.pdparams")
    layer = paddle.nn.Linear(2, 2, bias_attr=False)
    layer.set_state_dict(paddle.load(tmp_path / "w.pdparams"))
    assert_same_bytes([layer.weight.numpy()], [weight])
