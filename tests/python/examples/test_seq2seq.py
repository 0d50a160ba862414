from pathlib import Path

import numpy as np

from oarlock.examples import seq2seq


def test_it_learns_to_rewrite_dates(example):
    output = example.run("--steps", 300)
    assert example.figure("exact matches") > 90
    source, answer = output.splitlines()[0].strip().split(" -> ")
    assert "".join(text.text or " " for text in example.drawn("text")) == source + answer


def test_an_untrained_decoder_stops(example):
    example.run("--steps", 0)
    assert example.figure("exact matches") == 0


def test_an_empty_answer_is_drawn(example):
    seq2seq.draw(Path("seq2seq.svg"), "1.2.1990", "", np.full((1, seq2seq.SOURCE_LENGTH), 0.1))
    assert "".join(text.text for text in example.drawn("text")) == "1.2.1990"


def test_every_date_fits():
    sources, targets = seq2seq.write(np.arange(seq2seq.DAYS), np.random.default_rng(0))
    assert max(map(len, sources)) == seq2seq.SOURCE_LENGTH
    assert max(map(len, targets)) + 1 == seq2seq.TARGET_LENGTH
    assert set("".join(sources + targets)) <= set(seq2seq.ALPHABET[2:])
