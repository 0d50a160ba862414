from pathlib import Path

import numpy as np

from oarlock.examples._text import Corpus
from oarlock.examples.gpt import Learner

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


def test_bad_files_get_one_line(example):
    Path("short.txt").write_text(TEXT[:50], "utf-8")
    assert "gpt: short.txt is too short" in example.refusal("--text", "short.txt")
    assert "cannot read absent.txt" in example.refusal("--text", "absent.txt")
