"""Sequences inside loops and branches, and those whose length the file does not decide."""

import pytest

from oarlock import static
from operators.interchange.onnx.importing.graphs import check, parse, write
from support import noise

APPENDING = """g (float[3, N] x, int64 fed) => (float[M] y, float[K] sums) {{
    rows = SplitToSequence <keepdims = 0> (x)
    length = SequenceLength(rows)
    none = SequenceEmpty()
    all, sums = Loop({count}, "", none) <body = b (int64 i, bool c, seq(float[N]) some)
            => (bool more, seq(float[N]) next, float sum) {{
        more = Identity(c)
        row = SequenceAt(rows, i)
        twice = Concat <axis = 0> (row, row)
        next = SequenceInsert(some, twice)
        sum = ReduceSum <keepdims = 0> (row)
    }}>
    y = ConcatFromSequence <axis = 0> (all)
}}"""


def test_a_loop_that_appends_is_written_out(tmp_path):
    path = write(tmp_path, parse(APPENDING.format(count="length").replace(", int64 fed", "")))
    check(path, {"x": noise(3, 2)}, {"x": noise(3, 5)})


@pytest.mark.parametrize(
    ("text", "error", "reason"),
    [
        (APPENDING.format(count="fed"), NotImplementedError, "length only a run can tell"),
        (
            "g (float[N] x) => (y) { s = SplitToSequence(x) y = SequenceLength(s) }",
            NotImplementedError,
            "length only a run can tell",
        ),
        (
            """g (float[2] x, bool c) => (y) {
                s = If(c) <then_branch = a () => (p) { p = SequenceConstruct(x) },
                           else_branch = b () => (q) { q = SequenceConstruct(x, x) }>
                y = SequenceLength(s)
            }""",
            NotImplementedError,
            "only a run can tell",
        ),
        ("g (float[2] x) => (s) { s = SplitToSequence(x) }", NotImplementedError, "the output 's'"),
        (
            "g (float[2] x) => (y) { s = SplitToSequence(x) y = Relu(s) }",
            NotImplementedError,
            "a sequence or an optional as its input 0",
        ),
        ("g (float[2] x) => (y) { y = SequenceLength(x) }", TypeError, "must be a sequence"),
        (
            "g (float[70000] x) => (y) { s = SplitToSequence(x) y = SequenceLength(s) }",
            ValueError,
            "more than 65536 parts",
        ),
        (
            """g (float[2] x, bool[1] unused) => (y) {
                always = Constant <value = bool {1}> ()
                none = SequenceEmpty()
                s = Loop("", always, none) <body = b (i, c, some) => (c, next) {
                    next = SequenceInsert(some, x)
                }>
                y = SequenceLength(s)
            }""",
            ValueError,
            "it unfolds to more than",
        ),
    ],
    ids=range(8),
)
def test_what_the_file_does_not_decide_is_refused(text, error, reason, tmp_path):
    with pytest.raises(error, match=reason):
        static.load_inference_model(write(tmp_path, parse(text)))
