import gzip
import random

import pytest

from oarlock.examples._text import read_text

TEXTS = [
    "Привет, мир\n",
    "नमस्ते दुनिया\n",
    "Plain words,\n\tand more.\n",
    "Grüße, 世界 🚣\nzwei\n",
    "春眠不觉晓\n处处闻啼鸟\n",
]


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_every_saved_form_reads_the_same(tmp_path, encoding, mark, line_end, text):
    path = tmp_path / "text"
    path.write_bytes((mark + text.replace("\n", line_end)).encode(encoding))
    assert read_text(path) == text


def test_accents_are_composed(tmp_path):
    (tmp_path / "text").write_text("cafe\u0301", "utf-8")
    assert read_text(tmp_path / "text") == "caf\xe9"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("one\ncafé\n".encode("cp1252"), "not UTF-8 text at line 2; save it as UTF-8"),
        ("one\ntwo".encode("utf-16")[:-1], "not UTF-16-.E text at line 2"),
        (b"one\nthere\0\ntwo\n\n", "not a text file: line 2"),
        (bytes(5000), "not a text file"),
        (bytes(range(128)) * 20, "not a text file"),
        (random.Random(0).randbytes(5000), "is not .*text"),
        (gzip.compress(b"words " * 1000, mtime=0), "not a text file"),
    ],
    ids=["cp1252", "cut", "stray_zero", "zeros", "controls", "noise", "gzip"],
)
def test_what_is_not_such_text(tmp_path, data, message):
    path = tmp_path / "text"
    path.write_bytes(data)
    with pytest.raises(ValueError, match=message):
        read_text(path)
