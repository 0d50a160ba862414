"""One input for each kind of fault that fuzzing and reading have found."""

import numpy as np
import pytest

from fuzz.by_hand import (
    block,
    json_op,
    json_program,
    json_value,
    op,
    our_file,
    paddle_record,
    program,
    var,
)
from oarlock import inference, static
from operators.interchange.onnx.importing.graphs import parse, write
from support import Runner

STEPS = var("n", dtype="int64", data=True)
X = var("x", data=True)


def predict(path, content, *inputs):
    path.write_bytes(content)
    return inference.create_predictor(inference.Config(path)).run(list(inputs))


def fetch(number):
    return json_op("1.fetch", [number], name="y", col=0)


def test_any_byte_but_zero_is_true(tmp_path):
    raw = bytes([0, 1, 2, 255])
    constant = op("constant", [], ["c"], value=("bool", [4], raw))
    desc = program(block(var("w", [4], "bool", persistable=True), var("c", [4], "bool"), constant))
    ours = predict(tmp_path / "m.oarmodel", our_file(desc, [], ["w", "c"], w=("BOOL", [4], raw)))
    (tmp_path / "p.pdiparams").write_bytes(paddle_record("bool", [4], raw))
    weight = {"#": "p", "A": [0, 0, 0, "w"], "O": json_value(1, [4], "bool")}
    paddles = predict(tmp_path / "p.json", json_program([weight, fetch(1)]))
    assert [each.tobytes() for each in ours + paddles] == [bytes([0, 1, 1, 1])] * 3


def test_a_size_in_json_is_a_whole_number(tmp_path):
    with pytest.raises(ValueError, match="a whole number is missing"):
        predict(tmp_path / "m.oarmodel", our_file(program(block()), w=("U8", [1e300], b"")))
    for value in (json_value(1, [1e300]), json_value(1e300)):
        with pytest.raises(ValueError, match="a whole number is missing"):
            predict(tmp_path / "m.json", json_program([json_op("1.data", [], [value], name="x")]))


def test_a_type_in_json_with_too_short_a_tag(tmp_path):
    data = json_program([json_op("1.data", [], [json_value(1)], name="x"), fetch(1)])
    with pytest.raises(NotImplementedError, match="element type"):
        predict(tmp_path / "m.json", data.replace(b"0.t_f32", b"0."))


def test_more_coordinates_than_axes(tmp_path):
    ops = [
        json_op("1.data", [], [json_value(1, [2])], name="x"),
        json_op("1.full", [], [json_value(2)], shape=[2**40], value=0, dtype="int64"),
        json_op("1.gather_nd", [1, 2], [json_value(3)]),
    ]
    with pytest.raises(ValueError, match="too many coordinates"):
        predict(tmp_path / "m.json", json_program([*ops, fetch(3)]))


def loop(*bodies, kind="recurrent"):
    return op(kind, ["n"], [], bodies=bodies)


@pytest.mark.parametrize(
    ("blocks", "reason"),
    [
        (
            [
                block(STEPS, X, var("y"), op("recurrent", ["n", "x"], ["y"], bodies=[1], states=1)),
                block(params=["x"], results=["x"]),
            ],
            "'x' cannot be a param of block 1",
        ),
        ([block(STEPS, loop(1, 2)), block(), block()], "block 2 is out of place"),
        ([block(), block(), block(forward=1), block(forward=2)], "gradient of a gradient block"),
        (
            [
                block(STEPS, op("cond", ["n"], [], [1]), loop(2, kind="recurrent_grad")),
                block(),
                block(forward=1),
            ],
            "block 2 does not follow its forward block",
        ),
        ([block(var("@random_state", [1], "uint8", persistable=True))], "for a random state"),
    ],
)
def test_the_verifier(blocks, reason):
    with pytest.raises(ValueError, match=reason):
        static.deserialize_program(program(*blocks))


@pytest.mark.parametrize("fused", [False, True])
def test_pooling_spends_no_time_on_padding(tmp_path, fused):
    window = f"kernel_shape = [{2**24}, 1], pads = [{2**24 - 1}, 0, 0, 0]"
    text = f"g (float[1, 1, 512, 1] x) => (float y) {{ y = MaxPool<{window}>(x) }}"
    main, _, fetches = static.load_inference_model(write(tmp_path, parse(text)))
    x = np.sin(np.arange(512, dtype="float32") / 99).reshape(1, 1, -1, 1)
    np.testing.assert_array_equal(Runner(fused)(fetches, main, x=x)[0], np.maximum.accumulate(x, 2))


def test_a_product_of_vectors_is_no_attention(tmp_path):
    text = """g (float[2] q, float[1, 2, 2] v) => (float y) {
        s = MatMul(q, q) m = Add(s, v) p = Softmax(m) y = MatMul(p, v)
    }"""
    ones = np.ones((1, 2, 2), "float32")
    (y,) = predict(tmp_path / "m.onnx", parse(text).SerializeToString(), ones[0, 0], ones)
    np.testing.assert_allclose(y, ones)


def test_a_name_that_is_not_utf8_cannot_be_saved(tmp_path):
    main = static.deserialize_program(program(block(var(b"\xff", data=True))))
    with pytest.raises(ValueError, match="is not UTF-8"):
        static.save(main, tmp_path / "m")
