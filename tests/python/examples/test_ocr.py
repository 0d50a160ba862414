import difflib

import pytest
from PIL import Image

from oarlock.examples.ocr import read_alphabet
from operators.interchange.paddle.reference import data

# From Moby-Dick. The recogniser's alphabet has no punctuation, which it so reads as letters.
LINES = """Men may seem detestable as joint
stock companies and nations knaves
fools and murderers there may be
men may have mean and meagre
faces but man in the ideal is so
noble and so sparkling such a grand
and glowing creature that over any
ignominious blemish in him all his
fellows should run to throw their
costliest robes""".splitlines()


@pytest.fixture
def models():
    recogniser = data("paddle/ppocr_mobile_v2_rec_en")
    return [
        *("--detector", data("paddle/ppocr_v3_det"), "--recogniser", recogniser),
        *("--alphabet", recogniser / "EN_dict.txt"),
    ]


@pytest.mark.parametrize("options", [[], ["--onnxruntime"]])
def test_it_reads_the_page(example, models, options):
    result = example.attempt(data("images/bw_text.png"), *models, *options)
    assert result.returncode == 0, result.stderr
    for read, line in zip(result.stdout.splitlines(), LINES, strict=True):
        assert difflib.SequenceMatcher(None, read, line).ratio() > 0.85, read
    assert result.stdout.splitlines()[0] == LINES[0]


def test_a_blank_page_has_no_lines(example, models):
    Image.new("L", (5, 70), "white").save("blank.png")
    result = example.attempt("blank.png", *models)
    assert (result.returncode, result.stdout) == (0, "")


def test_the_alphabet_of_another_model_is_refused(example, models, tmp_path):
    (tmp_path / "short.txt").write_text("a\nb\n")
    line = example.refusal(data("images/bw_text.png"), *models, "--alphabet", "short.txt")
    assert "tells 63 characters apart, but the alphabet has 2" in line


def test_an_alphabet_keeps_its_space_and_loses_stray_ones(tmp_path):
    (tmp_path / "alphabet.txt").write_bytes(b"a \r\n\r\n \r\nb\t\r\n  \r\n")
    assert read_alphabet(tmp_path / "alphabet.txt") == ["a", " ", "b"]
