"""Paddle's files as users have them: under any name, incomplete, or not what they seem."""

import gzip
import shutil
import tarfile

import numpy as np
import pytest

from measuring.serving.paddle_files import DENSE_TENSOR, message, tensor_desc, weights_file
from oarlock import inference, static
from operators.interchange.paddle.reference import data, load_in_executor
from support import assert_close, noise

FEED_LIST, FETCH_LIST = 9, 10
# A file holds them in the order of their names as text, so "w_10" comes first.
WEIGHTS = {"w_2": noise(4, 3), "w_10": noise(3, seed=1)}
OPS = [
    ("mul", {"X": "x", "Y": "w_2"}, {"Out": "h"}),
    ("elementwise_add", {"X": "h", "Y": "w_10"}, {"Out": "y"}),
]


def program_file(input_shape, weights, ops):
    """The bytes of a ProgramDesc from the input "x" to the output "y".

    An op is (type, inputs, outputs), the last two from a slot's name to a variable's.
    """

    def variable(name, kind, shape=None, persistable=True):
        tensor = [] if shape is None else [(3, message((1, tensor_desc(shape))))]
        return 3, message((1, name), (2, message((1, kind), *tensor)), (3, int(persistable)))

    def op(kind, *sides):
        slots = [
            (number, message((1, slot), (2, name)))
            for number, side in enumerate(sides, 1)
            for slot, name in side.items()
        ]
        column = [(4, message((1, "col"), (2, 0), (3, 0)))] if kind in ("feed", "fetch") else []
        return 4, message(*slots, (3, kind), *column)

    results = [name for _, _, outputs in ops for name in outputs.values()]
    block = message(
        (1, 0),
        (2, -1),
        variable("feed", FEED_LIST),
        variable("fetch", FETCH_LIST),
        variable("x", DENSE_TENSOR, input_shape, False),
        *(variable(name, DENSE_TENSOR, [], False) for name in results),
        *(variable(name, DENSE_TENSOR, array.shape) for name, array in weights.items()),
        op("feed", {"X": "feed"}, {"Out": "x"}),
        *(op(*each) for each in ops),
        op("fetch", {"X": "y"}, {"Out": "fetch"}),
    )
    return message((1, block))


PROGRAM, PARAMS = program_file([-1, 4], WEIGHTS, OPS), weights_file(WEIGHTS)
PAIR = {"m.pdmodel": PROGRAM, "m.pdiparams": PARAMS}
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12345\n"


def lay_out(folder, files):
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def serve(*paths):
    return inference.create_predictor(inference.Config(*paths))


@pytest.mark.parametrize(
    ("files", "names"),
    [
        *((PAIR, [name]) for name in ("", "m", *PAIR)),
        (PAIR, list(PAIR)),
        (PAIR | {"m.pdiparams.info": b"\x80\x02}.", "config.json": b"{}", "README": b"Hi"}, [""]),
        ({"model": PROGRAM, "params": PARAMS}, [""]),
        ({"model": PROGRAM, "params": PARAMS}, ["model"]),
        ({"图.bin": PROGRAM, "poids é.dat": PARAMS}, ["图.bin", "poids é.dat"]),
        ({"v1.2.pdmodel": PROGRAM, "v1.2.pdiparams": PARAMS}, ["v1.2"]),
        ({"__model__": PROGRAM, "__params__": PARAMS}, [""]),
        ({"__model__": PROGRAM, "__params__": PARAMS, "older": PROGRAM}, ["__model__"]),
        ({"__model__": PROGRAM} | {k: weights_file({k: v}) for k, v in WEIGHTS.items()}, [""]),
    ],
)
def test_a_model_is_found(files, names, tmp_path):
    folder = lay_out(tmp_path / "模型 ü", files)
    x = noise(2, 4, seed=2)
    (y,) = serve(*(folder / name for name in names)).run([x])
    assert_close(y, x @ WEIGHTS["w_2"] + WEIGHTS["w_10"])


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"m.pdmodel": PARAMS, "m.pdiparams": PROGRAM}, "swapped"),
        (PAIR | {"m.pdmodel": POINTER}, "m.pdmodel.*Git LFS pointer"),
        (PAIR | {"m.pdiparams": POINTER}, "m.pdiparams.*Git LFS pointer"),
        (PAIR | {"m.pdiparams": b"<!DOCTYPE html>"}, "web page"),
        (PAIR | {"m.pdiparams": gzip.compress(PARAMS)}, "gzip archive"),
        (PAIR | {"m.pdiparams": PARAMS + PARAMS}, "another model"),
        (PAIR | {"m.pdiparams": weights_file(WEIGHTS | {"w_2": noise(5, 3)})}, "another model"),
        ({"m.pdmodel": PROGRAM}, "weights file.* is missing"),
        ({"__model__": PROGRAM, "w_2": weights_file({"w_2": WEIGHTS["w_2"]})}, "w_10.* is missing"),
        (PAIR | {"n.pdmodel": PROGRAM}, "several models"),
    ],
)
def test_a_fault_is_named(files, cause, tmp_path):
    with pytest.raises((ValueError, FileNotFoundError), match=cause):
        serve(lay_out(tmp_path / "folder", files))


def test_arguments_in_the_wrong_order(tmp_path):
    lay_out(tmp_path, PAIR)
    with pytest.raises(ValueError, match="two files are swapped"):
        serve(tmp_path / "m.pdiparams", tmp_path / "m.pdmodel")


def test_an_archive(tmp_path):
    with tarfile.open(tmp_path / "download", "w") as archive:
        archive.add(lay_out(tmp_path / "folder", PAIR), "folder")
    with pytest.raises(ValueError, match="tar archive; unpack it"):
        serve(tmp_path / "download")


@pytest.mark.parametrize("name", PAIR)
def test_a_download_that_stopped_at_any_byte(name, tmp_path):
    for length in range(len(PAIR[name])):
        lay_out(tmp_path, PAIR | {name: PAIR[name][:length]})
        with pytest.raises(ValueError, match=f"{name}.*(cut short|download that stopped)"):
            serve(tmp_path / "m")


def test_a_json_program_that_was_cut(tmp_path):
    program = data("paddle/pir_ifelse/model.json").read_bytes()
    for length in range(1, len(program) - 1, 37):
        with pytest.raises(ValueError, match="cut short"):
            serve(lay_out(tmp_path, {"model.json": program[:length]}) / "model.json")


def test_unknown_ops_are_listed_together(tmp_path):
    ops = [("first_oddity", {"X": "x"}, {"Out": "h"}), ("second_oddity", {"X": "h"}, {"Out": "y"})]
    with pytest.raises(NotImplementedError, match=r"first_oddity.*second_oddity"):
        serve(lay_out(tmp_path, {"m.pdmodel": program_file([-1, 4], {}, ops)}))


def test_a_weight_is_not_read_from_another_folder(tmp_path):
    weights = {"../w": noise(4, 3)}
    program = program_file([-1, 4], weights, [("mul", {"X": "x", "Y": "../w"}, {"Out": "y"})])
    lay_out(tmp_path, {"w": weights_file(weights)})
    with pytest.raises((ValueError, FileNotFoundError), match="weight"):
        serve(lay_out(tmp_path / "folder", {"__model__": program}))


def test_an_imported_model_is_saved_in_our_format(tmp_path):
    source = shutil.copytree(data("paddle/ppocr_mobile_v2_rec_en"), tmp_path / "source")
    image = noise(1, 3, 32, 64)
    expected = load_in_executor(source)([image])
    program, feeds, fetches = static.load_inference_model(source, static.Executor())
    inputs = [program.global_block().var(name) for name in feeds]
    static.save_inference_model(str(tmp_path / "ours"), inputs, fetches, program=program)
    shutil.rmtree(source)
    np.testing.assert_array_equal(load_in_executor(tmp_path / "ours")([image]), expected)
