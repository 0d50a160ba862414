from pathlib import Path

import numpy as np

from oarlock.examples import gpt
from oarlock.examples._text import WINDOW, Corpus
from oarlock.examples.gpt import Learner
from support import assert_close

TEXT = "the quick brown fox jumps over the lazy dog — twice.\n" * 40


def test_it_learns_and_samples(example):
    Path("fox.txt").write_text(TEXT, "utf-8")
    output = example.run("--text", "fox.txt", "--steps", 150)
    # Knowing only the character before would give 0.73.
    assert example.figure("held-out loss") < 0.3
    assert "quick brown fox" in output


def test_it_cannot_see_the_next_character():
    """The loss of a window is the mean of what its prefixes predict, each by itself."""
    learner = Learner(Corpus(TEXT), steps=0, seed=0)
    ids, losses = learner.corpus.train[:5, None], []
    for end in range(1, len(ids)):
        (logits,) = learner.executor.run(learner.test, {"ids": ids[:end]}, [learner.next_logits])
        losses.append(np.log(np.exp(logits).sum()) - logits[0, ids[end, 0]])
    feed = {"ids": ids[:-1], "labels": ids[1:]}
    (loss,) = learner.executor.run(learner.test, feed, [learner.loss])
    np.testing.assert_allclose(loss, np.mean(losses), 1e-5)


def test_cached_and_uncached_logits_agree():
    """The second window is written over the first, whose later rows must then stay hidden."""
    learner = Learner(Corpus(TEXT), steps=5, seed=0)
    learner.train()
    for ids in (learner.corpus.train[:WINDOW], learner.corpus.train[7:17]):
        cached = [learner.step(character, position) for position, character in enumerate(ids)]
        for end in (1, 2, len(ids) // 2, len(ids)):
            feed = {"ids": ids[:end, None]}
            (logits,) = learner.executor.run(learner.test, feed, [learner.next_logits])
            assert_close([cached[end - 1]], logits)


def test_a_full_window_starts_again_with_the_latest_characters(monkeypatch):
    learner, window, contexts = Learner(Corpus(TEXT), steps=0, seed=0), [], []

    def step(character, position):
        assert position <= len(window) and position < WINDOW
        window[position:] = [character]
        contexts.append(learner.corpus.decode(window))
        return np.zeros(len(learner.corpus.alphabet))

    monkeypatch.setattr(learner, "step", step)
    text = learner.sample()
    assert len(text) == gpt.SAMPLE_LENGTH
    assert all(context in text for context in contexts)
    assert text[:-1].endswith(contexts[-1]) and len(contexts[-1]) > gpt.KEPT


def test_the_cache_is_no_part_of_a_checkpoint():
    learner = Learner(Corpus(TEXT), steps=0, seed=0)
    cache = learner.decoder.state_dict().keys() - learner.main.state_dict().keys()
    assert len(cache) == 2 * gpt.LAYERS


def test_bad_files_get_one_line(example):
    Path("short.txt").write_text(TEXT[:50], "utf-8")
    assert "gpt: short.txt is too short" in example.refusal("--text", "short.txt")
    assert "cannot read absent.txt" in example.refusal("--text", "absent.txt")
