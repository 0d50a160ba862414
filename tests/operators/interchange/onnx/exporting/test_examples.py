"""Every example's model exports, passes the checker, and agrees on both back ends."""

import numpy as np
import pytest

from oarlock import inference, static
from oarlock.examples import char_rnn, fashion_mnist, gpt, seq2seq, simulator
from oarlock.examples._text import Corpus
from operators.interchange.onnx.exporting.exported import Exported, native, predictor
from support import assert_close, noise

RNG = np.random.default_rng(0)

# Each of these builds a model, and returns its program, its fetches and some feeds.


def of_char_rnn():
    model = char_rnn.build(20)
    native([], model.startup)
    feeds = [
        {"ids": RNG.integers(20, size=(steps, batch))}
        | {name: noise(batch, char_rnn.WIDTH, seed=ord(name)) for name in "hc"}
        for steps, batch in [(9, 3), (1, 1)]
    ]
    return model.predict, model.outputs, feeds


def of_fashion_mnist():
    model = fashion_mnist.Classifier(noise(1, 1, 28, 28), np.array([0]), seed=0)
    return model.test, [model.logits], [{"image": noise(batch, 1, 28, 28)} for batch in (3, 1)]


def of_gpt():
    model = gpt.Learner(Corpus("a small alphabet"), steps=1, seed=0)
    feeds = [
        {name: RNG.integers(9, size=shape) for name in ("ids", "labels")}
        for shape in [(17, 2), (1, 1)]
    ]
    return model.test, [model.next_logits, model.loss], feeds


def of_seq2seq():
    model = seq2seq.Translator()
    model.read(static.data("source", [-1, seq2seq.SOURCE_LENGTH], "int64"))
    loss = model.loss(static.data("target", [-1, seq2seq.TARGET_LENGTH], "int64"))
    fetches = [loss, *model.decode()]
    native.startup()
    feeds = [
        {
            "source": seq2seq.encode(sources, seq2seq.SOURCE_LENGTH),
            "target": seq2seq.encode(targets, seq2seq.TARGET_LENGTH),
        }
        for sources, targets in (seq2seq.write(np.arange(days) * 999, RNG) for days in (3, 1))
    ]
    return static.default_main_program(), fetches, feeds


def of_simulator():
    constants = {name: simulator.positive_parameter(x) for name, x in simulator.GUESS.items()}
    path = simulator.simulate(static.data("signal", [-1], "float64"), **constants)
    native.startup()
    feeds = [{"signal": noise(ticks, dtype="float64")} for ticks in (200, 1)]
    return static.default_main_program(), [path], feeds


@pytest.mark.parametrize("build", [of_char_rnn, of_fashion_mnist, of_gpt, of_seq2seq, of_simulator])
def test_both_back_ends_agree(build, tmp_path):
    program, fetches, feeds = build()
    inputs = [program.global_block().var(name) for name in feeds[0]]
    exported = Exported(tmp_path, inputs, fetches, program)
    ours = inference.create_predictor(inference.Config(exported.saved))
    theirs = [predictor(exported.saved, optimize=optimize) for optimize in (False, True)]
    for feed in feeds:
        expected = ours.run(list(feed.values()))
        assert_close(exported(**feed), expected)
        for served in theirs:
            assert_close(served.run(list(feed.values())), expected)
