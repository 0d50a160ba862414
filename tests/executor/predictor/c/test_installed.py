"""C, C++ and Go programs, built against the installed library after it has been moved."""

import importlib.metadata
import importlib.util
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import oarlock as paddle
from executor.predictor.test_metadata import described_model
from measuring.common.environment import ROOT
from oarlock import static
from support import Runner, assert_close, assert_same_bytes

DEMO, GO = ROOT / "executor/predictor/demo", ROOT / "executor/predictor/go"
C_FLAGS = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
BACK_ENDS = ["native", "onnxruntime"]


def call(*command, cwd=None, **environment):
    env = os.environ | {name: str(value) for name, value in environment.items()}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def library_argument(back_end):
    if back_end == "native":
        return []
    package = Path(importlib.util.find_spec("onnxruntime").origin).parent
    return [next(package.glob("capi/libonnxruntime.so.*"))]


class Installed:
    def __init__(self, folder):
        self.folder, self.prefix = folder, folder / "moved"
        first = folder / "first"
        call("cmake", "--install", ROOT / "build/release", "--component", "sdk", "--prefix", first)
        first.rename(self.prefix)
        self.pkg_config = {"PKG_CONFIG_PATH": next(self.prefix.rglob("oarlock.pc")).parent}

    def cmake(self, source, build):
        call("cmake", "-S", source, "-B", build, "-GNinja", f"-DCMAKE_PREFIX_PATH={self.prefix}")
        call("cmake", "--build", build)

    def compile(self, source, program):
        flags = call("pkg-config", "--cflags", "--libs", "oarlock", **self.pkg_config).split()
        call("cc", *C_FLAGS, source, "-o", program, *flags)

    def go(self, *arguments, **environment):
        # A cache of its own, since Go's does not notice that pkg-config's answer has changed.
        environment |= self.pkg_config | {"GOCACHE": self.folder / "go", "GOPROXY": "off"}
        version = re.search(r"go1\.(\d+)", call("go", "version"))
        strict = {"GODEBUG": "cgocheck=2"}
        if int(version[1]) >= 21:
            strict = {"GOEXPERIMENT": "cgocheck2"}
        return call("go", *arguments, cwd=GO, GOFLAGS="-buildvcs=false", **environment, **strict)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return Installed(tmp_path_factory.mktemp("installed"))


def train_in_python(checkpoint):
    """What the demos do. Returns the losses, and the predictions of the trained model."""
    prediction, loss, scheduler = runpy.run_path(str(DEMO / "model.py"))["build"]()
    main, run, losses = static.default_main_program(), Runner(), []
    run.startup()
    for step in range(10):
        x = np.float32(np.arange(step * 64, step * 64 + 64) * 37 % 101 - 50).reshape(16, 4) / 50
        losses += run([loss], x=x, y=x[:, :1] - x[:, 1:2])
        scheduler.step()
    static.save(main, checkpoint)
    rows = np.float32([[0.5, 0.25, 0, 1], [-0.5, 0.75, 1, 0]])
    return np.array(losses), run([prediction], main.clone(for_test=True), x=rows)[0].ravel()


@pytest.mark.parametrize("way", ["find_package", "pkg-config", "go"])
def test_the_demos_train_to_pythons_bytes_and_serve_on_both_back_ends(way, installed, tmp_path):
    if way == "find_package":
        installed.cmake(DEMO, tmp_path)
    elif way == "pkg-config":
        for demo in ("train", "infer"):
            installed.compile(DEMO / f"{demo}.c", tmp_path / demo)
    else:
        installed.go("build", "-o", tmp_path, "./demo/...")

    def numbers(demo, *arguments):
        return np.float32(call(tmp_path / demo, *arguments, cwd=tmp_path).split())

    losses, predictions = train_in_python(tmp_path / "python")
    assert losses[-3:].mean() < losses[:3].mean() / 2
    name = call(sys.executable, DEMO / "model.py", tmp_path / "start").strip()
    assert_same_bytes([numbers("train", "start", name, "trained")], [losses])
    assert (tmp_path / "trained.oarckpt").read_bytes() == (tmp_path / "python.oarckpt").read_bytes()
    for back_end in BACK_ENDS:
        assert_close([numbers("infer", "trained", *library_argument(back_end))], [predictions])


def save_difference(path):
    a, b = static.data("a", [-1, 2]), static.data("b", [-1, 2])
    static.save_inference_model(path, [a, b], [a - b, a.sum()])


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_handles_from_c(back_end, installed, tmp_path):
    save_difference(tmp_path / "difference")
    installed.compile(Path(__file__).with_name("handles.c"), tmp_path / "handles")
    printed = call(tmp_path / "handles", "difference", *library_argument(back_end), cwd=tmp_path)
    assert printed == "done\n"


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_the_go_package(back_end, installed, tmp_path):
    (tmp_path / "described.onnx").write_bytes(described_model().SerializeToString())
    save_difference(tmp_path / "difference")
    with static.program_guard(static.Program(), static.Program()):
        types = ["float32", "float64", "int32", "int64", "uint8", "bool"]
        types += ["int8", "int16", "float16", "bfloat16"]
        inputs = [static.data(dtype, [-1], dtype) for dtype in types]
        static.save_inference_model(tmp_path / "reverse", inputs, [x.flip(0) for x in inputs])
    call(sys.executable, DEMO / "model.py", tmp_path / "start")
    library = "".join(map(str, library_argument(back_end)))
    printed = installed.go(
        "test", "-v", "-vet=off", "-count=1", OARLOCK_TEST_MODELS=tmp_path, OARLOCK_TEST_ORT=library
    )
    assert "--- PASS: TestRunsUnderCollection" in printed
    assert "SKIP" not in printed


def test_the_supported_headers_serve_a_cxx_project(installed, tmp_path):
    guide = (ROOT / "docs/guide.md").read_text()
    listed = guide.partition("The supported C++ headers")[2].partition("\n\n")[0]
    headers = []
    for before, choices, after in re.findall(r"`([\w/]+)\{?([\w,]*)\}?(\.h)`", listed):
        headers += [before + choice + after for choice in choices.split(",")]
    assert "executor/predictor/predictor.h" in headers
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(user CXX)\nfind_package(oarlock REQUIRED)\n"
        "add_executable(user main.cc)\ntarget_link_libraries(user oarlock::oarlock)\n"
    )
    (tmp_path / "main.cc").write_text(
        "".join(f"#include <{header}>\n" for header in ["cstdio", "oarlock.h", *headers])
        + """int main(int, char** argv) {
          const auto predictor = CreatePredictor(oarlock::inference::Config(argv[1]));
          std::printf("%s %s", OAR_GetVersion(), predictor->GetInputNames()[1].c_str());
        }"""
    )
    installed.cmake(tmp_path, tmp_path / "build")
    save_difference(tmp_path / "difference")
    assert call(tmp_path / "build/user", tmp_path / "difference") == f"{paddle.__version__} b"


def test_the_package_names_no_folder_of_the_build_and_stays_out_of_the_wheel(installed):
    for file in [*installed.prefix.rglob("*.cmake"), *installed.prefix.rglob("*.pc")]:
        assert str(ROOT) not in file.read_text(), file
    assert str(ROOT) not in call("readelf", "-d", next(installed.prefix.rglob("liboarlock.so")))
    wheel = {file.name for file in importlib.metadata.files("oarlock")}
    assert "liboarlock.so" in wheel
    assert not wheel & {"oarlock.pc", "oarlock-config.cmake"}
