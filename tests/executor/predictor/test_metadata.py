"""A model's metadata, as a predictor gives it and as conversions keep it."""

import onnx
import onnxruntime
import pytest
from safetensors import safe_open

import oarlock as paddle
from fuzz.wire import rewritten
from measuring.common.environment import ROOT
from measuring.serving.paddle_files import message
from oarlock import _core, inference, static
from operators.interchange.onnx.importing.graphs import parse, write

CUSTOM = {"labels": "cat\ndog\n猫", "checksum": '"checksum":"', "empty": ""}
STATED = inference.ModelMetadata(
    "maker", "1.2", "net", "The graph.", "org.example", "The model.", 2**40, CUSTOM
)
NOTHING = inference.ModelMetadata("", "", "", "", "", "", 0, {})


def described_model():
    model = parse("net (float[N] x) => (float[N] y) { y = Relu(x) }")
    model.producer_name, model.producer_version = STATED.producer_name, STATED.producer_version
    model.domain, model.model_version = STATED.domain, STATED.version
    model.doc_string, model.graph.doc_string = STATED.description, STATED.graph_description
    onnx.helper.set_model_props(model, CUSTOM)
    return model


def metadata_of(path):
    return inference.create_predictor(inference.Config(path)).get_modelmeta()


@pytest.mark.parametrize("back_end", ["native", "onnxruntime"])
def test_it_is_what_onnxruntime_reads(tmp_path, back_end):
    path = write(tmp_path, described_model())
    config = inference.Config(path)
    if back_end == "onnxruntime":
        config.enable_onnxruntime()
    predictor = inference.create_predictor(config)
    predictor.get_modelmeta().custom_metadata_map.clear()
    assert predictor.get_modelmeta() == predictor.clone().get_modelmeta() == STATED
    theirs = onnxruntime.InferenceSession(path).get_modelmeta()
    for field in set(STATED._fields) - {"producer_version"}:
        assert getattr(theirs, field) == getattr(STATED, field)


def test_a_model_without_any(tmp_path):
    x = static.data("x", [2])
    static.save_inference_model(tmp_path / "model", [x], [-x])
    assert metadata_of(tmp_path / "model") == NOTHING
    assert "model_metadata" not in safe_open(tmp_path / "model.oarmodel", "numpy").metadata()
    assert metadata_of(ROOT / "tests/framework/version_1/tagger.oarmodel") == NOTHING


def test_conversions_keep_it(tmp_path):
    _core.convert_model(write(tmp_path, described_model()), tmp_path / "ours.oarmodel")
    assert metadata_of(tmp_path / "ours") == STATED
    paddle.onnx.export(tmp_path / "ours", tmp_path / "again.onnx")
    onnx.checker.check_model(tmp_path / "again.onnx")
    exported = STATED._replace(producer_name="oarlock", producer_version="")
    assert metadata_of(tmp_path / "again.onnx") == exported


@pytest.fixture
def not_utf8(tmp_path):
    """The path of a model with such text, and what its metadata reads as."""
    whole = rewritten(described_model().SerializeToString(), [6], lambda _: b"a\xffb")
    path = tmp_path / "model.onnx"
    path.write_bytes(whole + message((14, message((1, b"k\xfe"), (2, b"\0\x80")))))
    custom = CUSTOM | {"k\ufffd": "\0\ufffd"}
    return path, STATED._replace(description="a\ufffdb", custom_metadata_map=custom)


def test_text_that_is_not_utf8_is_read(not_utf8):
    path, expected = not_utf8
    assert metadata_of(path) == expected


def test_conversions_keep_text_that_is_not_utf8_as_it_reads(not_utf8, tmp_path):
    path, expected = not_utf8
    _core.convert_model(path, tmp_path / "ours.oarmodel")
    assert metadata_of(tmp_path / "ours") == expected
