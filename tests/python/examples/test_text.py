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
@pytest.mark.parametrize("form", ["8", "16-le", "16-be", "32-le", "32-be"])
def test_every_saved_form_reads_the_same(tmp_path, form, mark, line_end, text):
    path, text = tmp_path / "text", text * 20
    path.write_bytes((mark + text.replace("\n", line_end)).encode(f"utf-{form}"))
    assert read_text(path) == text


@pytest.mark.parametrize(
    "text",
    [
        "Some words\n" * 200 + "café\n",
        "„Grüße“ für 5 €, bitte schön.\n" * 20,
        "¿Dónde está el niño?\n" * 200,
    ],
)
def test_windows_1252_is_read(tmp_path, text):
    path = tmp_path / "text"
    path.write_bytes(text.replace("\n", "\r\n").encode("cp1252"))
    assert read_text(path) == text


def test_utf_8_that_is_no_language_is_still_utf_8(tmp_path):
    generator, path = random.Random(0), tmp_path / "text"
    symbols = "é€→°½«»─│🚣ßµ²©§!?#ab \n"
    texts = ["", "a", "+/v8 looks like UTF-7", "# coding: cp1252\né"]
    texts += ["".join(generator.choices(symbols, k=size)) for size in [20, 100, 3000] * 30]
    for text in texts:
        path.write_bytes(text.encode())
        assert read_text(path) == text


def test_accents_are_composed(tmp_path):
    (tmp_path / "text").write_text("un cafe\u0301 noir", "utf-8")
    assert read_text(tmp_path / "text") == "un caf\xe9 noir"


NOT_TEXT = {
    "cp1251": ("Съешь же ещё этих мягких французских булок.\n" * 30).encode("cp1251"),
    "utf_16_cut_short": "one\ntwo".encode("utf-16")[:-1],
    "zeros": bytes(5000),
    "controls": bytes(range(128)) * 20,
    "noise": random.Random(0).randbytes(5000),
    "gzip": gzip.compress(b"words " * 1000, mtime=0),
}


@pytest.mark.parametrize("data", NOT_TEXT.values(), ids=NOT_TEXT)
def test_other_files_are_refused(tmp_path, data):
    path = tmp_path / "data"
    path.write_bytes(data)
    with pytest.raises(ValueError, match=r"data is not a text file"):
        read_text(path)


def test_a_stray_control_code_is_located(tmp_path):
    (tmp_path / "text").write_bytes(b"one\nthere\0\n" + b"and more\n" * 100)
    with pytest.raises(ValueError, match=r"line 2 has the control code '\\x00'"):
        read_text(tmp_path / "text")
