"""ONNX files that go to ONNX Runtime as they are."""

import logging

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from measuring.common.environment import ROOT
from oarlock import inference
from operators.interchange.onnx.exporting.exported import predictor
from operators.interchange.onnx.importing.graphs import in_onnxruntime, parse, write
from support import assert_close, assert_same_bytes, noise

OLDER_LIBRARY = ROOT / "build/onnxruntime/lib/libonnxruntime.so"
LIBRARIES = [None, OLDER_LIBRARY] if OLDER_LIBRARY.exists() else [None]
DENSE = "g (float[N, 3] x) => (float[N, 2] y) { y = MatMul(x, w) }"
X, W = noise(4, 3), noise(3, 2)


def from_memory(contents):
    config = inference.Config()
    config.set_model_buffer(contents, len(contents), b"", 0)
    config.enable_onnxruntime()
    return inference.create_predictor(config)


def classifier(labels):
    """A logistic regression, in the form that scikit-learn's exporter gives it."""
    is_text = isinstance(labels[0], str)
    kind = TensorProto.STRING if is_text else TensorProto.INT64
    linear = helper.make_node(
        "LinearClassifier",
        ["x"],
        ["label", "table"],
        domain="ai.onnx.ml",
        coefficients=W.T.ravel().tolist(),
        intercepts=[0.0, 0.0],
        post_transform="SOFTMAX",
        **{"classlabels_strings" if is_text else "classlabels_ints": labels},
    )
    keys = {"classlabels_strings" if is_text else "classlabels_int64s": labels}
    zipped = helper.make_node("ZipMap", ["table"], ["chances"], domain="ai.onnx.ml", **keys)
    row = helper.make_map_type_proto(kind, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    outputs = [
        helper.make_tensor_value_info("label", kind, [None]),
        helper.make_value_info("chances", helper.make_sequence_type_proto(row)),
    ]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, 3])
    return helper.make_model(
        helper.make_graph([linear, zipped], "g", [x], outputs),
        ir_version=9,
        opset_imports=[helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 1)],
        producer_name="maker",
    )


CHANCES = np.exp(X @ W) / np.exp(X @ W).sum(1, keepdims=True)


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_classifier_gives_its_labels_and_the_table_behind_its_maps(tmp_path, library):
    path = write(tmp_path, classifier([7, 9]))
    with pytest.raises(NotImplementedError, match=r"(?s)LinearClassifier.*enable_onnxruntime"):
        inference.create_predictor(inference.Config(path))
    for served in (predictor(path, library).clone(), from_memory(path.read_bytes())):
        assert served.get_inputs() == [("x", "float32", [-1, 3])]
        assert served.get_outputs() == [("label", "int64", [-1]), ("chances", "float32", [-1, 2])]
        assert served.get_modelmeta().producer_name == "maker"
        assert_close(served.run([X]), [np.array([7, 9])[CHANCES.argmax(1)], CHANCES])


def test_an_output_of_strings_is_left_out(tmp_path, caplog):
    model, reason = classifier(["cat", "dog"]), r"the output 'label' of .* is string\[\?\]"
    with caplog.at_level(logging.WARNING):
        served = predictor(write(tmp_path, model))
    assert "'label'" in caplog.text
    assert served.get_output_names() == ["chances"]
    assert_close(served.run([X]), [CHANCES])
    with pytest.raises(NotImplementedError, match=reason):
        served.clone().get_output_handle("label")
    del model.graph.output[1]
    with pytest.raises(NotImplementedError, match=reason):
        predictor(write(tmp_path, model))


def test_an_input_of_strings_is_refused(tmp_path):
    model = parse("g (string[N] s) => (int64[1] y) { y = Shape(s) }")
    with pytest.raises(NotImplementedError, match=r"the input 's' of .* is string\[N\]"):
        predictor(write(tmp_path, model))


def test_inputs_and_outputs_of_any_rank(tmp_path):
    served = predictor(write(tmp_path, parse("g (float[] x) => (float[] y) { y = Neg(x) }")))
    assert served.get_inputs()[0].shape == served.get_outputs()[0].shape == [-1]
    for x in (X, X[0], np.float32(2)):
        assert_close(served.run([x]), [-x])


def test_an_input_is_read_in_place_and_no_output_shares_it(tmp_path):
    text = "g (float[4, 3] x) => (float[4, 3] x, float[4, 3] y, float[3, 2] w) { y = Identity(x) }"
    served, x = predictor(write(tmp_path, parse(text, w=W))), np.zeros_like(X)
    served.get_input_handle("x").share_external_data(x)
    x[:] = X
    served.run()
    x[:] = 0
    assert_close([served.get_output_handle(name).copy_to_cpu() for name in "xyw"], [X, X, W])
    served.run([x])[2][:] = 0
    assert_close(served.run([X]), [X, X, W])


def test_a_float16_model_has_float32_handles_and_takes_either_type(tmp_path):
    path = write(tmp_path, parse(DENSE.replace("float", "float16"), w=W.astype("float16")))
    served, half = predictor(path), X.astype("float16")
    expected = [y.astype("float32") for y in in_onnxruntime(path, {"x": half})]
    assert served.get_inputs()[0].dtype == served.get_outputs()[0].dtype == "float32"
    for x in (X, half):
        assert_same_bytes(served.run([x]), expected)


@pytest.mark.parametrize(("name", "opset"), [("bfloat16", 18), ("float", 6)])
def test_a_file_that_onnxruntime_refuses_is_converted(tmp_path, name, opset):
    w = W.astype(ml_dtypes.bfloat16 if name == "bfloat16" else "float32")
    text = f"g ({name}[3, 2] x) => ({name}[3, 2] y) {{ y = Mul(x, w) }}"
    path = write(tmp_path, parse(text, opset, w=w))
    assert_close(predictor(path).run([W]), [W * w.astype("float32")])


def test_a_file_that_neither_reads_gets_onnxruntimes_reason(tmp_path, capfd):
    path = write(tmp_path, parse("g (float[2] x) => (float[2] y) { y = local.Mine(x) }"))
    with pytest.raises(ValueError, match=r"ONNX Runtime cannot load .*model.onnx.*Mine"):
        predictor(path)
    assert capfd.readouterr() == ("", "")


def external_weight(*locations):
    weight = TensorProto(name="w", dims=W.shape, data_type=TensorProto.FLOAT, data_location=1)
    for location in locations:
        weight.external_data.add(key="location", value=location)
    return weight


def with_weight(place, weight):
    """A model that only ONNX Runtime runs, with the weight in one of the places for a tensor."""
    text = "g (float[N, 3] x) => (float[N, 2] z) { y = MatMul(x, w) z = ai.onnx.ml.Binarizer(y) }"
    model = parse(text)
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    sparse = helper.make_sparse_tensor(weight, numpy_helper.from_array(np.arange(6)), W.shape)
    constant = helper.make_node("Constant", [], ["w"], value=weight)
    branch = helper.make_graph([], "branch", [], [onnx.ValueInfoProto(name="w")], [weight])
    nodes = {
        "constant": constant,
        "sparse constant": helper.make_node("Constant", [], ["w"], sparse_value=sparse),
        "branch": helper.make_node("If", ["x"], ["w"], then_branch=branch, else_branch=branch),
        "list": helper.make_node("Mine", [], ["w"], domain="local", values=[weight]),
    }
    if place in nodes:
        model.graph.node.insert(0, nodes[place])
    elif place == "function":
        model.functions.append(helper.make_function("local", "F", [], ["w"], [constant], []))
    elif place == "sparse":
        model.graph.sparse_initializer.append(sparse)
    else:
        model.graph.initializer.append(weight)
    return model.SerializeToString()


@pytest.mark.parametrize("library", LIBRARIES)
def test_external_data_is_read_from_the_folder_or_a_hub_cache(tmp_path, library):
    for folder in ("blobs", "snapshot"):
        (tmp_path / folder).mkdir()
    contents = with_weight("initializer", external_weight("data"))
    for name, blob in (("model.onnx", contents), ("data", W.tobytes())):
        (tmp_path / "blobs" / name).write_bytes(blob)
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{name}")
    for folder in ("blobs", "snapshot"):
        assert_close(predictor(tmp_path / folder, library).run([X]), [X @ W > 0])
    with pytest.raises(ValueError, match="a model in memory has no folder"):
        from_memory(contents)


PLACES = ["initializer", "sparse", "constant", "sparse constant", "branch", "list", "function"]
ESCAPES = ["ABSOLUTE", "link", "away/../data", "data ../data", "*/data"]


@pytest.mark.parametrize(
    ("place", "locations"),
    [*((place, "../data") for place in PLACES), *(("initializer", each) for each in ESCAPES)],
)
def test_data_outside_the_folder_is_refused(tmp_path, place, locations):
    folder = tmp_path / "model"
    (folder / "*").mkdir(parents=True)
    (tmp_path / "other").mkdir()
    for parent in (tmp_path, folder, folder / "*"):
        (parent / "data").write_bytes(W.tobytes())
    (folder / "link").symlink_to(tmp_path / "data")
    (folder / "away").symlink_to(tmp_path / "other")
    names = [str(tmp_path / "data") if x == "ABSOLUTE" else x for x in locations.split()]
    (folder / "model.onnx").write_bytes(with_weight(place, external_weight(*names)))
    with pytest.raises(ValueError, match=r"'w'.*no file in the model's folder"):
        predictor(folder)
