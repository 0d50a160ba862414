"""The raw_data of initializers is skipped by the parser, and read straight into its tensor."""

import numpy as np
import pytest

from fuzz.wire import rewritten, values
from measuring.serving.paddle_files import message
from oarlock import inference
from operators.interchange.onnx.importing.graphs import in_onnxruntime, parse, write
from support import assert_same_bytes, noise, python

GRAPH, INITIALIZER, RAW_DATA = 7, 5, 9
# They are larger than the blocks in which protobuf reads a stream.
A, B = noise(5000), noise(5000, seed=1)
SUB = "g (float[5000] x) => (float[5000] y) { d = Sub(a, b) y = Mul(d, x) }"
WHOLE = parse(SUB, a=A, b=B).SerializeToString()
X = np.ones(5000, "float32")


@pytest.fixture(params=["file", "memory"])
def serve(request, tmp_path):
    def make(contents):
        config = inference.Config(tmp_path / "model.onnx")
        if request.param == "file":
            (tmp_path / "model.onnx").write_bytes(contents)
        else:
            config.set_model_buffer(contents)
        return inference.create_predictor(config)

    return make


def with_initializers(change):
    return rewritten(WHOLE, [GRAPH, INITIALIZER], change)


def without(encoded, *path):
    return rewritten(encoded, path, lambda _: None)


def raw_data_first(tensor):
    return message((RAW_DATA, *values(tensor, RAW_DATA))) + without(tensor, RAW_DATA)


def in_three_graphs():
    tensors = values(values(WHOLE, GRAPH)[0], INITIALIZER)
    graphs = [(GRAPH, message((INITIALIZER, tensor))) for tensor in tensors]
    return without(WHOLE, GRAPH, INITIALIZER) + message(*graphs)


# Field 15 of a tensor in each wire type: a varint, 8 bytes, a length and 4 bytes.
UNKNOWN = b"\x78\xff\x01" + b"\x79" + bytes(8) + b"\x7a\x02ab" + b"\x7d" + bytes(4)
ENCODINGS = {
    "plain": WHOLE,
    "raw data first": with_initializers(raw_data_first),
    "raw data twice": with_initializers(lambda tensor: message((RAW_DATA, b"old")) + tensor),
    "unknown fields": with_initializers(lambda tensor: UNKNOWN + tensor + UNKNOWN),
    "raw data as a number": with_initializers(lambda tensor: tensor + message((RAW_DATA, 3))),
    "three graphs": in_three_graphs(),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_of_a_model_means_what_it_does_to_protobuf(serve, encoding, tmp_path):
    results = serve(ENCODINGS[encoding]).run([X])
    (tmp_path / "theirs.onnx").write_bytes(ENCODINGS[encoding])
    assert_same_bytes(results, [A - B])
    assert_same_bytes(results, in_onnxruntime(tmp_path / "theirs.onnx", {"x": X}))


@pytest.mark.parametrize(
    "tail",
    [
        b"\x4a\x05",
        b"\x4a\xff\xff\xff\xff\x07",
        b"\x4a" + b"\xff" * 9 + b"\x01",
        b"\x4a\x80",
        b"\x4a",
        b"\x79\0",
        b"\x7f",
        b"\0\0",
    ],
    ids=lambda tail: tail.hex(),
)
def test_a_field_cannot_reach_past_its_tensor(serve, tail):
    with pytest.raises(ValueError, match="damaged or was cut short"):
        serve(with_initializers(lambda tensor: tensor + tail))


@pytest.mark.parametrize("size", [0, 19996, 20004])
def test_raw_data_must_have_the_size_of_its_shape(serve, size):
    with pytest.raises(ValueError, match=f"'a': it needs 20000 bytes, but has {size}"):
        serve(rewritten(WHOLE, [GRAPH, INITIALIZER, RAW_DATA], lambda _: bytes(size)))


def test_a_file_that_is_cut_inside_its_weights(serve):
    for length in range(100, 40000, 997):
        with pytest.raises(ValueError, match="damaged or was cut short"):
            serve(WHOLE[:length])


def test_importing_holds_the_weights_once(tmp_path):
    weights = {f"w{i}": np.full((2048, 1024), i, "float32") for i in range(8)}
    text = f"g (float[1024] x) => (float[2048, 1024] y) {{ y = Sum(x, {', '.join(weights)}) }}"
    script = """
        import re, sys
        from oarlock._cli import inspection

        def peak():
            return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])

        before = peak()
        _, loaded = inspection.read(sys.argv[1])
        print(loaded.size, peak() - before)
    """
    size, growth = map(int, python(script, write(tmp_path, parse(text, **weights))).split())
    assert size == 64 << 20
    assert growth < 1.3 * size
