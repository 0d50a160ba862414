"""Every code sample of the manual. samples.py says how a page is followed."""

import subprocess

import pytest

import oarlock as paddle
from docs.samples import PAGES, follow, samples
from executor.distributed.launching import HAS_MPI
from measuring.common.environment import ROOT
from oarlock import static
from oarlock.examples import char_rnn
from operators.interchange.onnx.importing.graphs import parse, write
from support import has_onnxruntime_back_end, noise

BUILD = ROOT / "build/release"


def classifier(path):
    image = static.data("image", [-1, 3, 224, 224])
    static.save_inference_model(path, [image], [image.mean([2, 3]) * 2])


def onnx_classifier(path):
    text = """g (float[N, 3, 224, 224] x) => (float[N, 4] y) {
        c = Conv<strides = [56, 56]>(x, kernel)
        view = Reshape(c, shape)
        y = Gemm(view, dense)
    }"""
    weights = {"kernel": noise(2, 3, 1, 1), "dense": noise(32, 4), "shape": [-1, 32]}
    write(path.parent, parse(text, **weights)).rename(path)


def checkpoint(path):
    model = char_rnn.build(characters=8)
    static.Executor().run(model.startup)
    static.save(model.train, path)


def installed(path):
    command = ["cmake", "--install", BUILD, "--component", "sdk", "--prefix", path]
    subprocess.run(command, check=True, capture_output=True)


def from_checkout(path):
    path.parent.mkdir(exist_ok=True)
    path.symlink_to(ROOT / path.name)


def built(path):
    path.parent.mkdir(exist_ok=True)
    path.symlink_to(BUILD)


# What a reader has at hand. Each is made for the pages whose samples name it.
FILES = {
    "models/classifier": classifier,
    "resnet18.onnx": onnx_classifier,
    "model.onnx": onnx_classifier,
    "char_rnn.oarckpt": checkpoint,
    "$HOME/oarlock": installed,
    "executor/": from_checkout,
    ".venv/": from_checkout,
    "build/release": built,
}

# A page that has one of these words needs an optional part of the build.
HAS = {
    "CUDAPlace": paddle._core.has_cuda(),
    "mpirun": HAS_MPI,
    "onnxruntime": has_onnxruntime_back_end(),
}

# For a page that goes on from another's script.
BEFORE = {"memory.md": samples((ROOT / "docs/guide.md").read_text())[2].code + "feed = batch"}

# What the page's words say of its script's results.
AFTER = {
    "README.md": "assert (net(points).argmax(1) == labels).mean() > 0.97",
    "guide.md": "assert value < 0.1 and model.evaluate(samples, 64)['acc'] > 0.9",
    "tracing.md": "np.testing.assert_allclose(loaded(x), net.eval()(x), atol=1e-6)",
    "training.md": f"""
import re
assert accuracy > 0.9
listed = re.findall(r"`(\\w+_0\\.[\\w.]+)`", Path({str(ROOT / "docs/training.md")!r}).read_text())
assert listed and set(listed) <= set(main.state_dict())
""",
    "walkthrough.md": f"""
import re
from pathlib import Path
printed = "\\n".join([str(main), Path("compiler.log").read_text(), str(plan)])
printed = re.sub(r" *generated code.*\\n", "", printed)
page = Path({str(ROOT / "docs/internals/walkthrough.md")!r}).read_text()
dumps = re.findall(r"(?s)```text\\n(.*?)```", page)
assert len(dumps) == 5 and all(dump in printed for dump in dumps), printed
""",
    "serving.md": "np.testing.assert_allclose(scores, images.mean((2, 3)) * 2, rtol=1e-4)",
    "onnx.md": "import onnx; onnx.checker.check_model('classifier.onnx')",
    "onnx_models.md": """
(tuned,) = inference.create_predictor(inference.Config("tuned.onnx")).run([images])
(expected,) = exe.run(program.clone(for_test=True), {feeds[0]: images}, [logits])
np.testing.assert_allclose(tuned, expected, atol=1e-4)
""",
    "custom_operators.md": """
import shutil, pytest
assert utils.load_op_library("shrink.so") == ["soft_shrink"]
with pytest.raises(ValueError, match="the name of another operator"):
    utils.load_op_library(shutil.copy("shrink.so", "twin.so"))
with pytest.raises(ValueError, match="soft_shrink: 'by' cannot be -1"):
    utils.call_op("soft_shrink", x, by=-1)
static.save_inference_model("model", [x], [y])
elsewhere = subprocess.run(["oarlock", "convert", "model", "copy.oarmodel"], capture_output=True)
assert b"there is no operator 'soft_shrink'" in elsewhere.stderr
""",
}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if samples(page.read_text())], ids=lambda page: page.name
)
def test_a_page(page, tmp_path):
    text = page.read_text()
    code = "".join(sample.code for sample in samples(text))
    if lacking := [word for word, has in HAS.items() if word in code and not has]:
        pytest.skip(f"this build has nothing for {lacking}")
    for name, make in FILES.items():
        if name in code:
            make(tmp_path / name.removeprefix("$HOME/"))
    follow(text, tmp_path, BEFORE.get(page.name, ""), AFTER.get(page.name, ""))


@pytest.mark.parametrize(
    ("language", "code", "complaint"),
    [
        ("python", "print(undefined)", "NameError"),
        ("sh", "false\ntrue", r"\+ false"),
        ("sh", "tools/absent", "there is no command"),
        ("sh", "tools/setup --absent", "--absent is no flag"),
        ("sh", "A=1 tools/measure peers --rounds 0 > table", "--rounds"),
        ("sh", "cmake --build build/plain --absent", "--absent is no flag"),
        ("sh", "build/release/tools/oarlock-bench --runs 1 --absent", "--absent is no flag"),
        ("cpp", "int unheard_of;", "nothing runs this"),
        ("cpp", "// unused.cc", "no later sample uses"),
        ("rust", "fn main() {}", "nothing runs this"),
        ("", "import oarlock", "nothing runs this"),
    ],
)
def test_a_wrong_or_idle_sample_fails_its_page(language, code, complaint, tmp_path):
    with pytest.raises(AssertionError, match=complaint):
        follow(f"Words.\n\n```{language}\n{code}\n```\n", tmp_path)
