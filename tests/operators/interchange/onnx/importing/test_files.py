"""What an ONNX file can hold, and what can be wrong with one."""

import os
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from PIL import Image

from oarlock import inference, static
from operators.interchange.onnx.importing.graphs import check, in_onnxruntime, parse, run, write
from support import assert_close, assert_same_bytes, noise

DENSE = "g (float[N, 3] x) => (float[N, 2] y) { y = MatMul(x, w) }"
X, W = noise(4, 3), noise(3, 2)


def external(folder):
    return write(
        folder, parse(DENSE, w=W), save_as_external_data=True, location="data", size_threshold=0
    )


def edit(path, **settings):
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = settings.get(entry.key, entry.value)
    path.write_bytes(model.SerializeToString())


def test_a_file_a_prefix_and_a_folder_all_serve(tmp_path):
    path = external(tmp_path)
    (tmp_path / "download").write_bytes(path.read_bytes())
    for name in (path, tmp_path / "model", tmp_path, tmp_path / "download"):
        predictor = inference.create_predictor(inference.Config(name))
        assert (predictor.get_input_names(), predictor.get_output_names()) == (["x"], ["y"])
        assert_close(predictor.run([X]), [X @ W])
    with pytest.raises(ValueError, match="takes no weights file"):
        inference.create_predictor(inference.Config(path, tmp_path / "data"))
    (tmp_path / "download").rename(tmp_path / "other.onnx")
    with pytest.raises(ValueError, match="holds several models"):
        static.load_inference_model(tmp_path)


def test_the_links_of_a_hub_cache_are_followed(tmp_path):
    for folder in ("blobs", "snapshot"):
        (tmp_path / folder).mkdir()
    external(tmp_path / "blobs")
    for name, blob in (("model.onnx", "1"), ("data", "2")):
        (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / blob)
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{blob}")
    program, _, fetches = static.load_inference_model(tmp_path / "snapshot")
    assert_close(run(fetches, program, x=X), [X @ W])


@pytest.mark.parametrize("location", ["../outside", "inner/../../outside", "link", "ABSOLUTE", "."])
def test_data_outside_the_folder_is_not_read(tmp_path, location):
    (folder := tmp_path / "model").mkdir()
    path = external(folder)
    (folder / "data").rename(tmp_path / "outside")
    (folder / "link").symlink_to(tmp_path / "outside")
    edit(path, location=location.replace("ABSOLUTE", str(tmp_path / "outside")))
    with pytest.raises(ValueError, match=r"'w'.*no file in the model's folder"):
        static.load_inference_model(path)


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"location": "gone"}, FileNotFoundError, 'gone" is missing'),
        ({"offset": "4"}, ValueError, "past the end"),
        ({"offset": str(2**63 - 1)}, ValueError, "past the end"),
        ({"offset": "-1"}, ValueError, "offset of its data cannot be"),
        ({"length": "8"}, ValueError, "needs 24 bytes"),
    ],
)
def test_external_data_is_checked(tmp_path, settings, error, message):
    edit(path := external(tmp_path), **settings)
    with pytest.raises(error, match=message):
        static.load_inference_model(path)
    assert static.global_scope().local_var_names() == []


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_narrow_float_keeps_its_bits_and_widens_exactly(tmp_path, dtype, raw):
    bits = np.arange(2**16, dtype="uint16")
    model = parse("g () => (float[65536] y) { y = Cast<to = 1>(w) }")
    tensor = model.graph.initializer.add(name="w", dims=[2**16])
    tensor.data_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    if raw:
        tensor.raw_data = bits.tobytes()
    else:
        tensor.int32_data.extend(bits.tolist())
    program, _, fetches = static.load_inference_model(write(tmp_path, model))
    assert_same_bytes([program.state_dict()["w"]], [bits.view(dtype)])
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(run(fetches, program)[0], bits.view(dtype).astype("float32"))


@pytest.mark.parametrize("as_constants", [False, True])
def test_a_float16_model_keeps_its_weights_and_takes_either_type(tmp_path, as_constants):
    text = """g (float16[N, 3] x) => (float16[N, 2] y) {
        twin = Identity(w) p = MatMul(x, twin) q = Gemm(x, w, p)
        y = BatchNormalization<epsilon = 0.0>(q, scale, bias, mean, variance) }"""
    weights = {"w": W, "scale": [2, 3], "bias": [1, 0], "mean": [0.5, 1], "variance": [4, 16]}
    model = parse(text, **{name: np.float16(value) for name, value in weights.items()})
    while as_constants and model.graph.initializer:
        weight = model.graph.initializer.pop()
        model.graph.node.insert(0, helper.make_node("Constant", [], [weight.name], value=weight))
    program, _, fetches = static.load_inference_model(path := write(tmp_path, model))
    assert {x.name for x in program.all_parameters()} == {"w", "twin", "scale", "bias"}
    assert {x.dtype for x in program.list_vars() if x.persistable} == {"float16"}
    predictor = inference.create_predictor(inference.Config(path))
    for x in (X, X.astype("float16")):
        product = x.astype("float32") @ W.astype("float16").astype("float32")
        for (y,) in (run(fetches, program, x=x), predictor.run([x])):
            assert y.dtype == "float32"
            assert_close([y], [(2 * product - [0.5, 1]) * [1, 0.75] + [1, 0]], 1e-6)


@pytest.mark.parametrize(
    "dtype", ["float32", "float64", "int32", "int64", "uint8", "bool", "int8", "int16"]
)
def test_elements_may_be_in_the_list_of_their_type(tmp_path, dtype):
    values = np.array([0, 1, 100]).astype(dtype)
    model = parse("g () => (double[3] y) { y = Cast<to = 11>(w) }")
    number = helper.np_dtype_to_tensor_dtype(values.dtype)
    model.graph.initializer.append(helper.make_tensor("w", number, [3], values))
    check(write(tmp_path, model), {})


def test_sizes_are_checked_before_anything_is_allocated(tmp_path):
    model = parse(DENSE)
    model.graph.initializer.add(name="w", dims=[2**20, 2**20], data_type=TensorProto.FLOAT)
    with pytest.raises(ValueError, match="needs 1099511627776 elements, but has 0"):
        static.load_inference_model(write(tmp_path, model))


def test_a_cut_file_is_an_error_at_any_length(tmp_path):
    path = write(tmp_path, parse(DENSE, w=W))
    whole = path.read_bytes()
    for length in range(1, whole.rindex(b"\x42\x04\x0a\x00") + 6):  # To the end of ONNX's opset.
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"damaged or was cut short"):
            static.load_inference_model(path)


def test_one_error_names_all_that_is_missing(tmp_path):
    text = """g (uint32[2] q, float[2, 2] x, bool c) => (float y) {
        a = local.Mine(x)
        y = If(c) <then_branch = t () => (float d) { d = BitCast(x) },
                   else_branch = e () => (float d) { d = StringConcat(q, a) }>
    }"""
    message = "lacks: BitCast, StringConcat, local.Mine; and types that Oarlock lacks: uint32"
    with pytest.raises(NotImplementedError, match=message):
        static.load_inference_model(write(tmp_path, parse(text)))


@pytest.mark.parametrize(
    ("nodes", "opset", "error", "message"),
    [
        ("y = Relu<leak = 1>(x)", 18, NotImplementedError, "Relu: .* its attribute 'leak'"),
        ("y = Elu(x, x)", 18, NotImplementedError, "Elu: .* its input 1"),
        ("y, z = Relu(x)", 18, NotImplementedError, "its output 1"),
        ("y = Add<broadcast = 1>(x, x)", 7, NotImplementedError, "'broadcast'"),
        ("y = Relu(x)", 99, NotImplementedError, "opset 99"),
        (
            "s = NonZero(x) t = ReduceMax<axes = [0], keepdims = 0>(s) u = Reshape(x, t)",
            13,
            NotImplementedError,
            "only a run can tell; declare",
        ),
        ("y = Elu<alpha = 1>(x)", 18, ValueError, "'alpha' has the wrong type"),
        ("y = Relu(z)", 18, ValueError, "'z' is read before"),
        ("y = Relu(x) y = Relu(x)", 18, ValueError, "'y' is given a value twice"),
        ("[last] y = MatMul(x, w)", 18, ValueError, "node 'last', MatMul: .*inner sizes differ"),
    ],
)
def test_a_bad_node_is_named(tmp_path, nodes, opset, error, message):
    model = parse(f"g (float[N, 2] x) => (float y) {{ {nodes} }}", opset, w=W)
    with pytest.raises(error, match=message):
        static.load_inference_model(write(tmp_path, model))


def test_an_error_in_a_run_names_the_node(tmp_path):
    model = parse("g (int64[N] i) => (float[N, 2] y) { [lookup] y = Gather(w, i) }", w=W)
    program, _, fetches = static.load_inference_model(write(tmp_path, model))
    with pytest.raises(IndexError, match=r"(?s)index 3 is out of range.*ONNX's node 'lookup'"):
        run(fetches, program, i=[0, 3])


def test_names_like_our_own_and_outputs_that_are_inputs(tmp_path):
    text = """g (float[N, 3] x) => (float[N, 2] "add.tmp_1", float[N, 3] x, float[3, 2] w) {
        "matmul.tmp_1" = MatMul(x, w)
        "add.tmp_0" = Gemm(x, w, "matmul.tmp_1")
        same = Identity("add.tmp_0")
        "add.tmp_1" = Gemm(x, w, same)
    }"""
    program = check(write(tmp_path, parse(text, w=W)), {"x": X})
    assert_close(run(["matmul.tmp_1", "same"], program, x=X), [X @ W, 2 * X @ W])


def test_damaged_models_load_or_raise(tmp_path):
    text = """g (float[N, 2, 4, 4] x) => (float[N, 3] y) {
        c = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, k)
        p = MaxPool<kernel_shape = [2, 2]>(c)
        r = Reshape(p, shape)
        s = Slice(r, zero, three, one)
        y = Softmax<axis = 1>(s)
    }"""
    numbers = {"shape": [0, -1], "zero": [0], "three": [3], "one": [1]}
    path = write(tmp_path, parse(text, k=noise(3, 2, 3, 3), **numbers))
    whole, generator, loaded = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(1500):
        damaged = np.frombuffer(whole, "uint8").copy()
        damaged[generator.integers(len(whole), size=2)] = generator.integers(256, size=2)
        path.write_bytes(damaged)
        try:
            inference.create_predictor(inference.Config(path)).run([noise(2, 2, 4, 4)])
            loaded += 1
        except (ValueError, TypeError, IndexError, NotImplementedError):
            pass
    assert 0 < loaded < 1500


@pytest.mark.skipif("OARLOCK_TEST_DATA" not in os.environ, reason="OARLOCK_TEST_DATA is not set")
@pytest.mark.parametrize(("name", "batch", "size"), [("cls", 6, 32), ("det", 1, 960)])
def test_published_models_agree_with_onnxruntime(name, batch, size):
    data = Path(os.environ["OARLOCK_TEST_DATA"])
    page = Image.open(data / "images/bw_text.png").convert("RGB").resize((960, 960))
    pixels = np.asarray(page, "float32").transpose(2, 0, 1) / 127.5 - 1
    x = np.stack([pixels[:, 50 * row :][:, :size] for row in range(batch)])
    path = data / f"onnx/ppocr_v2_{name}.onnx"
    predictor = inference.create_predictor(inference.Config(path))
    assert_close(predictor.run([x]), in_onnxruntime(path, {"x": x}), 1e-4)


def test_nodes_may_come_in_any_order(tmp_path):
    text = """g (float[N, 3] x, bool c) => (float[N, 3] y) {
        y = If(c) <then_branch = t () => (float d) { d = Neg(late) },
                   else_branch = e () => (float d) { d = Abs(x) }>
        late = Add(early, early)
        early = Exp(x)
    }"""
    predictor = inference.create_predictor(inference.Config(write(tmp_path, parse(text))))
    assert_close(predictor.run([X, np.array(True)])[0], -2 * np.exp(X))
    with pytest.raises(ValueError, match="is read before any node gives it a value"):
        static.load_inference_model(write(tmp_path, parse(text.replace("Exp(x)", "Exp(late)"))))
