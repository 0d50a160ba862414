"""What a model calls its variables and its source lines is never taken for anything but text."""

import html
import json
import re

import pytest
from safetensors import safe_open

from fuzz.by_hand import block, op, program, var
from gpu import needs_gpu
from oarlock import static
from oarlock.profiler import Profiler
from support import Runner, python

NAME = 'MARK"]; a -> b; */ #error \\ &lt; é名\n\0\x1b[2J\x7f\x9b\\'
SHOWN = r'MARK"]; a -> b; */ #error \ &lt; é名\x0a\x00\x1b[2J\x7f\xc2\x9b' + "\\"
# A stray byte, too long a form, a surrogate, too high a code, and a character that is cut.
NO_UTF8 = b"\xff\xc0\xaf\xed\xa0\x80\xf4\x90\x80\x80\xe5\x90"
run = Runner(fused=False)


def model(name):
    ops = [op("exp", ["x"], [name], source=name), op("tanh", [name], ["y"], source=name)]
    return program(block(var("x", [2], data=True), var(name, [2]), var("y", [2]), *ops))


@pytest.fixture(
    params=[(NAME, SHOWN), (NO_UTF8, NO_UTF8.decode(errors="backslashreplace"))],
    ids=["marks", "bytes"],
)
def named(request):
    name, shown = request.param
    return static.deserialize_program(model(name)), shown


def test_in_a_drawing(named):
    main, shown = named
    dot = run.explain(["y"], main, x=[0, 1]).to_dot()
    string = re.compile(r'"((?:[^"\\]|\\.)*)"')
    assert string.sub("TEXT", dot).splitlines() == [
        "digraph plan {",
        "node [shape=box];",
        "i_0 [label=TEXT, tooltip=TEXT];",
        "i_1 [label=TEXT, tooltip=TEXT];",
        "i_0 -> i_1;",
        "}",
    ]
    assert html.unescape(re.sub(r"\\(.)", r"\1", string.findall(dot)[1])) == shown


def test_in_a_trace_and_in_what_is_printed(named, tmp_path):
    main, shown = named
    with Profiler() as profile:
        run(["y"], main, x=[0, 1])
    profile.export(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text("utf-8"))["traceEvents"]
    assert [event["args"]["source"] for event in events if event["ph"] == "X"] == [shown] * 2
    for text in map(str, (profile, main, run.explain(["y"], main, x=[0, 1]))):
        assert shown in text and text.replace("\n", "").isprintable()


@pytest.mark.gpu
@needs_gpu
def test_the_source_of_a_kernel_has_no_names(tmp_path):
    script = """
        from support import *

        main = static.deserialize_program(bytes.fromhex(sys.argv[1]))
        for fused in (False, True):
            assert_close(Runner(fused)(["y"], main, x=[0, 1]), [np.tanh(np.exp([0, 1]))])
    """
    python(script, model(NAME).hex(), OARLOCK_CUDA_CACHE=str(tmp_path))
    sources = [safe_open(file, "numpy").metadata()["source"] for file in tmp_path.iterdir()]
    assert any("op_tanh" in source for source in sources)
    assert not any("MARK" in source for source in sources)


def test_the_one_attribute_that_reaches_a_kernels_source_is_a_fixed_choice():
    data = [var("x", [2], data=True), var("i", [2], "int64", data=True), var("y", [2])]
    desc = program(block(*data, op("scatter", ["x", "i", "x"], ["y"], combine=NAME)))
    with pytest.raises(ValueError, match="cannot combine by 'MARK"):
        static.deserialize_program(desc)
