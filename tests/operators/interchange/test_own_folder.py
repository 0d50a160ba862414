"""A model makes us read and write nothing outside its folder."""

import os

import pytest

from measuring.serving.paddle_files import weights_file
from oarlock import onnx, static
from operators.interchange.onnx.importing import test_files as in_onnx
from operators.interchange.paddle.test_files import PAIR, lay_out, program_file, serve
from support import assert_close, noise, python

X, W = noise(2, 4), noise(4, 3)
WAYS_OUT = [
    "../outside/w",
    "sub/../../outside/w",
    "ABSOLUTE",
    "link",
    "door/w",
    "door/../outside/w",
]


@pytest.fixture
def folder(tmp_path):
    """It has a link to the sound weights outside, and a link to their folder."""
    outside = lay_out(tmp_path / "outside", {"w": weights_file({"w": W})})
    (folder := tmp_path / "model" / "sub").mkdir(parents=True)
    (folder.parent / "link").symlink_to(outside / "w")
    (folder.parent / "door").symlink_to(outside)
    return folder.parent


def with_weight(folder, name):
    ops = [("mul", {"X": "x", "Y": name}, {"Out": "y"})]
    return lay_out(folder, {"__model__": program_file([-1, 4], {name: W}, ops)})


@pytest.mark.parametrize("way", WAYS_OUT)
def test_a_weight_of_paddles(folder, way):
    with_weight(folder, way.replace("ABSOLUTE", str(folder.parent / "outside/w")))
    for paths in ([folder / "__model__"], [folder / "__model__", folder]):
        with pytest.raises((ValueError, FileNotFoundError), match=r"is missing|no file in the"):
            serve(*paths)


@pytest.mark.parametrize("way", [*WAYS_OUT, "link\0"])
def test_the_external_data_of_onnx(folder, way):
    path = in_onnx.external(folder)
    in_onnx.edit(path, location=way.replace("ABSOLUTE", str(folder.parent / "outside/w")))
    with pytest.raises((ValueError, FileNotFoundError), match=r"is missing|said to be in"):
        serve(path)


def test_folders_and_links_inside_it_serve(folder):
    lay_out(folder / "sub", {"w": weights_file({"w": W})})
    (folder / "near").symlink_to("sub/w")
    for name in ("sub/w", "near", "sub/../near"):
        assert_close(serve(with_weight(folder, name) / "__model__").run([X]), [X @ W])


def test_only_the_user_can_name_a_weights_file_elsewhere(folder):
    (with_weight(folder, "w") / "link").rename(folder / "__params__")
    with pytest.raises(ValueError, match=r"__params__.* is no file in the model's folder"):
        serve(folder)
    assert_close(serve(folder / "__model__", folder / "__params__").run([X]), [X @ W])


def test_a_hub_cache_serves(tmp_path):
    blobs = lay_out(tmp_path / "blobs", {str(i): each for i, each in enumerate(PAIR.values())})
    snapshot = lay_out(tmp_path / "snapshot", {})
    for i, name in enumerate(PAIR):
        (snapshot / name).symlink_to(f"../blobs/{i}")
    assert_close(serve(snapshot).run([X]), serve(blobs / "0", blobs / "1").run([X]))


def test_a_pipe_is_not_waited_for(folder):
    os.mkfifo(with_weight(folder, "w") / "__params__")
    with pytest.raises(ValueError, match="no file in the model's folder"):
        serve(folder)
    with pytest.raises(OSError, match="not a regular file"):
        serve(folder / "__model__", folder / "__params__")


def test_names_are_no_paths_when_a_model_is_written(folder):
    with_weight(folder, "../outside/new")
    lay_out(folder, {"__params__": weights_file({"w": W})})
    (folder / "m.oarmodel").symlink_to("../outside/w")
    program, _, fetches = static.load_inference_model(folder / "__model__")
    x = program.global_block().var("x")
    static.save_inference_model(folder / "m", [x], fetches, program=program)
    onnx.export(folder / "m", folder / "link")
    assert [file.read_bytes() for file in (folder / "door").iterdir()] == [weights_file({"w": W})]
    for name in ("m", "link"):
        assert_close(serve(folder / name).run([X]), [X @ W])


def test_a_link_under_the_temporary_name_of_a_save_is_left_alone(folder):
    script = """
        import os, sys
        from oarlock import static

        os.chdir(sys.argv[1])
        os.symlink("../outside/w", f".oarlock-{os.getpid()}-0.tmp")
        static.save_to_file("saved", b"new")
    """
    python(script, folder)
    assert (folder / "link").read_bytes() == weights_file({"w": W})
    assert (folder / "saved").read_bytes() == b"new"
