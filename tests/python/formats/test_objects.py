"""`paddle.save`, and `paddle.load` of what it wrote and of safetensors files."""

import collections
import io
import json
import pickle

import numpy as np
import pytest

import oarlock as paddle
from oarlock import nn, static
from support import Runner, assert_same_bytes, noise, parameter


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_a_layer_and_its_optimizer_come_back(values, tmp_path, protocol):
    net = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1D(2))
    adam = paddle.optimizer.Adam(paddle.optimizer.lr.StepDecay(0.1, 2), parameters=net.parameters())
    file = tmp_path / "new" / "веса.pdparams"
    paddle.save(net.state_dict(), file, protocol)  # Its parameters have no values yet.
    expected = {key: x.numpy() for key, x in net.state_dict().items()}
    assert_same_bytes({key: x.numpy() for key, x in paddle.load(file).items()}, expected)
    raw = pickle.loads(file.read_bytes())
    assert raw.pop("StructuredToParameterName@@")["0.bias"] == net[0].bias.name
    assert {type(x) for x in raw.values()} == {np.ndarray}
    assert {type(x) for x in paddle.load(file, return_numpy=True).values()} == {np.ndarray}

    paddle.jit.to_static(lambda x: (net(x).square().sum().backward(), adam.step()))(noise(4, 3))
    paddle.save(adam.state_dict(), tmp_path / "adam.pdopt", protocol)
    np.testing.assert_equal(paddle.load(tmp_path / "adam.pdopt"), adam.state_dict())
    adam.set_state_dict(paddle.load(tmp_path / "adam.pdopt"))


def test_nests_follow_each_other_in_a_buffer(values):
    x, pair = noise(2, 3), collections.namedtuple("pair", "a b")
    plain = [None, True, 2**70, -0.5, "größe", b"\xff", np.float32(2), np.array(3), {1: ()}]
    buffer = io.BytesIO()
    paddle.save(collections.OrderedDict(x=pair(paddle.to_tensor(x).T, 1), rest=plain), buffer)
    paddle.save([paddle.to_tensor(x).shape, np.str_("a")], buffer)
    assert b"oarlock" not in buffer.getvalue()
    buffer.seek(0)
    first = paddle.load(buffer)
    assert_same_bytes([first["x"][0].numpy()], [x.T])
    assert first["rest"] == plain
    assert type(first["rest"][6]) is np.float32
    assert paddle.load(buffer) == [(2, 3), "a"]


def test_a_static_programs_weights_load_by_their_names(tmp_path):
    w = parameter([1, 2], name="w")
    Runner().startup()
    paddle.save({"weight": w}, tmp_path / "model.pdparams")
    w.set_value(np.float32([0, 0]))
    static.load(static.default_main_program(), tmp_path / "model")
    assert w.numpy().tolist() == [1, 2]


def test_what_could_not_be_loaded_is_refused_and_the_old_file_stays(values, tmp_path):
    file, loop, net = tmp_path / "state", [], nn.Linear(1, 1)
    loop.append(loop)
    paddle.save(1, file)
    for obj, cause in [
        ({"a": [0, {1}]}, r"obj\['a'\]\[1\] is a set"),
        (net, r"Linear; save its state_dict"),
        (np.array(["text"]), "only arrays of numbers"),
        (np.array([None]), "only arrays of numbers"),
        ({(1, 2): 3}, "keys are not names"),
        (("name", net.bias), "use a list"),
        (loop, "contains itself"),
    ]:
        with pytest.raises((TypeError, ValueError), match=cause):
            paddle.save(obj, file)
    with pytest.raises(TypeError, match="a trace cannot read"):
        paddle.jit.to_static(lambda x: paddle.save(net.state_dict(), file))(noise(1))
    with pytest.raises(ValueError, match="no file name"):
        paddle.save(1, f"{tmp_path}/")
    assert paddle.load(file) == 1
    assert list(tmp_path.iterdir()) == [file]


def test_shared_and_deep_pickles_take_no_time():
    nest = [noise(1)]
    for _ in range(80):
        nest = (nest, nest)
    loaded = paddle.load(io.BytesIO(pickle.dumps(nest)))
    assert loaded[0] is loaded[1]
    with pytest.raises(ValueError, match="nested too deeply"):
        paddle.load(io.BytesIO(b"\x80\x04N" + b"\x85" * 5000 + b"."))


def packed(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(dtype="F32", shape=(1,), offsets=(0, 4)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


def test_safetensors_of_numpys_types(tmp_path):
    writer = pytest.importorskip("safetensors.numpy")
    codes = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8"]
    arrays = {code: (np.abs(noise(2, 3)) * 50).astype(code) for code in codes}
    arrays |= {"0-d": np.array(1.5), "empty": np.zeros((0, 2), "f4")}
    writer.save_file(arrays, file := tmp_path / "model.safetensors", {"format": "pt"})
    for loaded in (paddle.load(file), paddle.load(io.BytesIO(file.read_bytes()))):
        assert_same_bytes(loaded, arrays | {"f2": arrays["f2"].astype("f4")})
        assert all(x.flags.writeable for x in loaded.values())


@pytest.mark.parametrize(
    ("dtype", "bits", "expected"),
    [
        ("BF16", np.uint16([0x3FC0, 0xFF80, 1, 0x7FC0]), [1.5, -np.inf, 2.0**-133, np.nan]),
        ("F8_E5M2", np.uint8([0x7B, 0xFC, 1, 0x7F]), [57344, -np.inf, 2.0**-16, np.nan]),
        ("F8_E4M3", np.uint8([0x7E, 0xB8, 1, 0x7F]), [448, -1, 2.0**-9, np.nan]),
        ("F8_E8M0", np.uint8([254, 127, 0, 255]), [2.0**127, 1, 2.0**-127, np.nan]),
    ],
)
def test_narrow_floats_widen_exactly(dtype, bits, expected):
    data = packed({"w": entry(dtype, [4], [0, bits.nbytes])}, bits.tobytes())
    loaded = paddle.load(io.BytesIO(data))["w"].numpy()
    np.testing.assert_array_equal(loaded, np.float32(expected), strict=True)


def test_a_damaged_safetensors_file_is_told_by_its_cause(tmp_path):
    four, file = bytes(4), tmp_path / "model.safetensors"
    for content, cause in [
        (b"\xff" * 8 + b"{}", "above the limit"),
        (packed({"w": entry()})[:-3], "inside its header"),
        (packed(b'{"w":' + b"[" * 100_000), "header is damaged"),
        (packed(b'{"\xff":1}'), "header is damaged"),
        (packed({"w": 1}), "no valid type"),
        (packed({"w": entry(shape=[-1, -1])}, four), "no valid type"),
        (packed({"w": entry(shape=[1.0])}, four), "no valid type"),
        (packed({"w": entry("F4")}, four), "unsupported type F4"),
        (packed({"w": entry(shape=[2**62, 4])}, four), "does not match its shape"),
        (packed({"w": entry(shape=[2**40], offsets=[0, 2**42])}, four), "cut short by"),
        (packed({"w": entry(shape=[2**62, 4, 0], offsets=[0, 0])}), ""),
        (packed({"a": entry(), "b": entry()}, four), "'b' is out of place"),
        (packed({"w": entry()}, bytes(5)), "1 bytes too many"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ]:
        file.write_bytes(content)
        with pytest.raises(ValueError, match=rf"cannot load .*model\.safetensors.*{cause}"):
            paddle.load(file)


def test_our_own_file_keeps_its_checksum_under_any_name(tmp_path):
    parameter([1], name="a")
    Runner().startup()
    static.save(static.default_main_program(), tmp_path / "model")
    file = (tmp_path / "model.oarckpt").rename(tmp_path / "model.safetensors")
    assert paddle.load(file)["a"] == 1
    file.write_bytes(file.read_bytes()[:-1] + b"\xfe")
    with pytest.raises(ValueError, match="checksum"):
        paddle.load(file)
