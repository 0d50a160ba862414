"""Weights that Paddle saved: its own files, pickles made here, and files that must be refused."""

import collections
import gzip
import io
import os
import pickle
import pickletools
import random
import runpy
import subprocess
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

import oarlock as paddle
from measuring.common.environment import ROOT, installed_version
from oarlock import static
from support import Runner, assert_close, assert_same_bytes, noise, parameter, state

WRITER = Path(__file__).with_name("save_weights.py")
MODELS = runpy.run_path(str(WRITER))
TABLE = "StructuredToParameterName@@"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    peers = ROOT / ".venv-peers/bin/python"
    if not (peers.exists() and installed_version(str(peers), "paddlepaddle")):
        pytest.skip("paddlepaddle is not in .venv-peers: run tools/setup_peers")
    folder = tmp_path_factory.mktemp("pdparams")
    environment = os.environ | {"OMP_NUM_THREADS": "1", "KMP_AFFINITY": "disabled"}
    done = subprocess.run([peers, WRITER, folder], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder


def load(data):
    return paddle.load(io.BytesIO(data))


def check_layer(saved, give_weights):
    with static.program_guard(static.Program()), paddle.utils.unique_name.guard():
        net = MODELS["network"](paddle)
        net.eval()
        output = net(static.data("x", [-1, 3, 6, 6]))
        with static.scope_guard(static.Scope()):
            give_weights(net, static.default_main_program())
            assert_close(Runner()([output], x=MODELS["X"]), [np.load(saved / "layer_output.npy")])


# One test, so that Paddle starts in one worker only.
def test_paddles_own_files(saved):
    expected = dict(np.load(saved / "layer.npz"))
    for protocol in (2, 3, 4):
        assert_same_bytes(paddle.load(saved / f"layer_{protocol}.pdparams"), expected)
        nested = paddle.load(saved / f"nested_{protocol}.pdparams")
        assert_same_bytes(nested["model"], expected)
        assert_same_bytes(nested["inside"], [expected["4.bias"]] * 2)
        assert (nested["epoch"], nested["best"]) == (3, 0.5)
    assert paddle.load(saved / "adam.pdopt")["LR_Scheduler"]["last_lr"] == 0.1

    file = saved / "layer_4.pdparams"
    check_layer(saved, lambda net, main: net.set_state_dict(paddle.load(file)))
    check_layer(saved, lambda net, main: net.set_state_dict(static.load_program_state(file)))
    check_layer(saved, lambda net, main: static.load(main, file))
    with_table = paddle.load(file, keep_name_table=True)
    check_layer(saved, lambda net, main: main.set_state_dict(with_table))

    output, main = MODELS["classifier"](paddle), static.default_main_program()
    for path in ("static", "static/model", "static/model.pdparams"):
        with static.scope_guard(static.Scope()):
            static.load(main, saved / path)
            computed = Runner()([output], x=MODELS["X"].reshape(2, -1))
            assert_close(computed, [np.load(saved / "static_output.npy")])
    paddle.optimizer.Adam().minimize(output.mean())
    with pytest.warns(UserWarning, match=r"not the optimizer's state in model\.pdopt"):
        static.load(main, saved / "static")


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_arrays_of_every_layout(protocol):
    tied = noise(3, 2)
    arrays = {
        "tied": tied,
        "again": tied,
        "fortran": np.asfortranarray(noise(2, 3, 4)),
        "strided": noise(4, 4)[::2, 1:],
        "empty": np.zeros((0, 3), "int64"),
        "0-d": np.array(2.5),
        "größe": np.array([True, False]),
        "half": noise(5, dtype="float16"),
    }
    data = pickle.dumps(collections.OrderedDict(arrays, swapped=tied.astype(">f4")), protocol)
    loaded = load(data)
    assert_same_bytes(loaded, arrays | {"swapped": tied})
    assert all(array.flags.writeable and array.flags.c_contiguous for array in loaded.values())


def test_a_pickle_of_python_2_and_numpy_1():
    values = np.array([1.5, -0.3], "<f4")
    data = (
        b"\x80\x02}q\x01U\x01wcnumpy.core.multiarray\n_reconstruct\nq\x02cnumpy\nndarray\nq\x03"
        b"K\x00\x85U\x01b\x87Rq\x04(K\x01K\x02\x85cnumpy\ndtype\nq\x05U\x02f4K\x00K\x01\x87Rq\x06"
        b"(K\x03U\x01<NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89U\x08" + values.tobytes()
    )
    assert_same_bytes(load(data + b"tbs."), {"w": values})


def test_a_large_array_is_joined_from_its_pieces():
    whole = noise(3, 4)
    pieces = {"w@@.0": whole.ravel()[:7], "w@@.1": whole.ravel()[7:]}
    index = {"UnpackBigParamInfor@@": {"w": {"OriginShape": (3, 4), "slices": list(pieces)}}}
    assert_same_bytes(load(pickle.dumps(pieces | index, 2)), {"w": whole})
    with pytest.raises(ValueError, match="pieces of a large array"):
        load(pickle.dumps({"w@@.0": pieces["w@@.0"]} | index, 2))


class Calls:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("protocol", [2, 4])
def test_nothing_but_arrays_is_read_and_nothing_runs(protocol, tmp_path):
    mark = str(tmp_path / "ran")
    for value, cause in [
        (Calls(os.mkdir, mark), r"needs posix\.mkdir"),
        (Calls(eval, f"open({mark!r}, 'w')", {"data": noise(1)}), r"needs builtins\.eval"),
        (Calls(np.load, mark), r"needs numpy.*\.load"),
        (Calls(np.ndarray, (1,), "O", bytes(8)), "damaged"),
        (np.array([{}, None]), "array of Python objects"),
        (np.zeros(1, [("field", "O")]), "only arrays of numbers"),
        (np.ma.array([1]), "only NumPy arrays"),
        ({1, 2}, "only NumPy arrays"),
    ]:
        with pytest.raises(ValueError, match=cause):
            load(pickle.dumps({"w": value}, protocol))
    assert not os.path.exists(mark)


@pytest.mark.parametrize("protocol", [2, 4])
def test_every_cut_is_named_and_no_changed_byte_does_worse_than_an_error(protocol):
    data = pickle.dumps({"w": noise(2, 2), TABLE: {"w": "fc_0.w_0"}}, protocol)
    for size in range(1, len(data)):
        with pytest.raises(ValueError, match=f"cut short, after {size} bytes"):
            load(data[:size])
        for byte in (0, 0x7F, 0xFF, data[size] ^ 1):
            try:
                load(data[:size] + bytes([byte]) + data[size + 1 :])
            except ValueError as error:
                assert str(error).startswith("cannot load 'the buffer': it ")


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_mutated_pickles_load_or_are_refused(protocol):
    """Whole opcodes are moved, so that most files get far, and objects meet in the wrong places."""
    pieces = {"UnpackBigParamInfor@@": {"big": {"OriginShape": (2,), "slices": ["a", "b"]}}}
    saved = {"a": noise(1), "b": noise(1), "w": ("name", noise(2, 2).T), "step": np.int64(-3)}
    data = pickle.dumps(collections.OrderedDict(saved, rest=[2**70, 0.5, None], **pieces), protocol)
    starts = [start for _, _, start in pickletools.genops(data)]
    opcodes = [data[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
    generator, loaded = random.Random(protocol), 0
    for _ in range(1000):
        mutated = list(opcodes)
        for _ in range(generator.randint(1, 3)):
            place = generator.randrange(1, len(mutated))
            changed = bytearray(mutated[place])
            changed[generator.randrange(len(changed))] = generator.randrange(256)
            other = generator.choice(opcodes)
            ways = [[], [other], [other, mutated[place]], [changed]]
            mutated[place : place + 1] = generator.choice(ways)
        try:
            load(b"".join(mutated))
            loaded += 1
        except ValueError as error:
            assert str(error).startswith("cannot load 'the buffer': it ")
    assert 0 < loaded < 500


def test_other_files_are_told_by_their_cause(tmp_path):
    file = tmp_path / "веса.pdparams"

    def check(cause):
        for read in (paddle.load, static.load_program_state):
            with pytest.raises(ValueError, match=f"веса.*{cause}"):
                read(file)

    for content, cause in [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        (gzip.compress(b"weights"), "gzip archive"),
        (b"\x28\xb5\x2f\xfd\x04", "zstd archive"),
        (b"Rar!\x1a\x07", "rar archive"),
        (b"<!DOCTYPE html>", "web page"),
        (b"\x08\x09\x12\x07pytorch", "an ONNX model; open it by static.load_inference_model"),
        (bytes(16) + b"\x04\x00\x00\x00\x08\x05", "pdiparams"),
        (b"weights", "nor a pickle"),
    ]:
        file.write_bytes(content)
        check(cause)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("model.pdparams", "weights")
    check("zip archive")
    file = tmp_path / "веса.tar"
    with tarfile.open(file, "w") as archive:
        archive.add(__file__, "model.pdparams")
    check("tar archive")
    with pytest.raises(FileNotFoundError, match=r"absent\.pdparams"):
        paddle.load(tmp_path / "absent.pdparams")


def test_a_load_sets_all_that_is_asked_for_or_nothing(tmp_path):
    a, main = parameter([1, 2], name="a"), static.default_main_program()
    parameter([3], name="b")
    Runner().startup()
    before, new = state(), np.float32([5, 6])
    for values, cause in [({"a": new}, "no value for b"), ({"a": new, "b": new}, "'b' is float32")]:
        (tmp_path / "model.pdparams").write_bytes(pickle.dumps(values))
        with pytest.raises(ValueError, match=cause):
            static.load(main, tmp_path / "model")
        assert_same_bytes(state(), before)
    static.load(main, tmp_path / "model", var_list=[a])
    assert_same_bytes(state(), before | {"a": new})


def test_our_own_file_comes_before_paddles(tmp_path):
    parameter([1], name="a")
    Runner().startup()
    for name in ("model", "other"):
        (tmp_path / f"{name}.pdparams").write_bytes(pickle.dumps({"a": np.float32([2])}))
    with pytest.raises(ValueError, match=r"name one of .*model\.pdparams.*other\.pdparams"):
        paddle.load(tmp_path)
    static.save(static.default_main_program(), tmp_path / "model")
    for path, value in [("", 1), ("model", 1), ("model.pdparams", 2), ("other", 2)]:
        assert paddle.load(tmp_path / path)["a"] == value


def test_either_file_of_a_saved_pair_means_the_weights(tmp_path):
    (tmp_path / "model.pdparams").write_bytes(pickle.dumps({"a": np.float32([2])}))
    for program in ("model.pdmodel", "model.json"):
        (tmp_path / program).touch()
        assert paddle.load(tmp_path / program)["a"] == 2


def test_hidden_files_in_a_folder_do_not_count(tmp_path):
    """macOS puts one beside each file of an archive."""
    parameter([1], name="a")
    Runner().startup()
    (tmp_path / "model.pdparams").write_bytes(pickle.dumps({"a": np.float32([2])}))
    (tmp_path / "._model.pdparams").write_bytes(b"\0\5\x16\7")
    assert paddle.load(tmp_path)["a"] == 2
    static.save(static.default_main_program(), tmp_path / "model")
    (tmp_path / "._model.oarckpt").write_bytes(b"\0\5\x16\7")
    assert paddle.load(tmp_path)["a"] == 1
