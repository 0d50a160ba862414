"""Learns to rewrite dates, such as "Friday 3 May 1996" as "1996-05-03", one character at a time.

A bidirectional GRU reads the date, and a decoder with attention writes it. In training the decoder
is given the right characters, in a StaticRNN. Afterwards it reads its own, in a while_loop. It
prints how many unseen dates come out exactly right, and draws where the decoder looked in one.
"""

import argparse
import string
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import nn, static
from oarlock.examples._command import launch, make_parser
from oarlock.examples._picture import drawing
from oarlock.static import Variable

ALPHABET = "^$ ,-./" + string.digits + string.ascii_letters
START, END = 0, 1  # The decoder reads "^" first, and writes "$" last.
FORMS = ["{d} {0:%B %Y}", "{0:%b} {d}, {0:%Y}", "{0:%A} {d} {0:%b %Y}", "{d}.{m}.{0:%Y}"]
FIRST_DAY, DAYS, TEST_DAYS = date(1950, 1, 1), 36500, 1000
SOURCE_LENGTH, TARGET_LENGTH = 21, 11  # The longest of each, with the target's "$".
MOST_STEPS = 16  # A decoder that has not learned to stop is cut off here.
WIDTH = 64
BATCH = 32
LEARNING_RATE = 5e-3


def write(days: NDArray[Any], generator: np.random.Generator) -> tuple[list[str], list[str]]:
    """Each day in a random form, and in ISO 8601."""
    dates = [FIRST_DAY + timedelta(int(day)) for day in days]
    sources = [FORMS[generator.integers(len(FORMS))].format(x, d=x.day, m=x.month) for x in dates]
    return sources, [x.isoformat() for x in dates]


def encode(texts: list[str], length: int) -> NDArray[Any]:
    """As [batch, length], filled up with "$"."""
    return np.array([[ALPHABET.index(c) for c in text.ljust(length, "$")] for text in texts])


class Translator(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(len(ALPHABET), WIDTH, weight_attr=nn.initializer.Normal())
        self.encoder = nn.GRU(WIDTH, WIDTH // 2, direction="bidirect")
        self.cell = nn.GRUCell(2 * WIDTH, WIDTH)
        self.query = nn.Linear(WIDTH, WIDTH)
        self.output = nn.Linear(2 * WIDTH, len(ALPHABET))

    def read(self, source: Variable) -> None:
        """Sets what the decoder attends to, and the state that it starts from."""
        present = source != END
        self.encoded, last = self.encoder(self.embedding(source), sequence_length=present.sum(1))
        self.mask = paddle.where(present, 0.0, -1e9)
        self.first_state = paddle.concat([last[0], last[1]], 1)

    def step(self, previous: Variable, state: Variable) -> tuple[Variable, Variable, Variable]:
        """The logits of the next character, the new state, and the attention over the source."""
        scores = (self.encoded * self.query(state).unsqueeze(1)).sum(2)
        attention = F.softmax(scores + self.mask)
        context = (self.encoded * attention.unsqueeze(2)).sum(1)
        _, state = self.cell(paddle.concat([self.embedding(previous), context], 1), state)
        return self.output(paddle.concat([state, context], 1)), state, attention

    def loss(self, target: Variable) -> Variable:
        """Teacher forcing: each step reads the right character before its own."""
        shifted = paddle.concat([paddle.full_like(target[:, :1], START), target[:, :-1]], 1)
        rnn = static.nn.StaticRNN()
        with rnn.step():
            state = rnn.memory(self.first_state)
            logits, next_state, _ = self.step(rnn.step_input(shifted.T), state)
            rnn.update_memory(state, next_state)
            rnn.step_output(logits)
        return F.cross_entropy(rnn(), target.T)

    def decode(self) -> list[Variable]:
        """Takes the likeliest character until each row has a "$". Also returns the attention."""

        def unfinished(ids: Variable, maps: Variable, state: Variable) -> Variable:
            ended = paddle.all(paddle.any(ids == END, axis=1))
            return paddle.logical_and(~ended, paddle.shape(ids)[1] <= MOST_STEPS)

        def append(ids: Variable, maps: Variable, state: Variable) -> list[Variable]:
            logits, state, attention = self.step(ids[:, -1], state)
            ids = paddle.concat([ids, logits.argmax(1, keepdim=True)], 1)
            return [ids, paddle.concat([maps, attention.unsqueeze(1)], 1), state]

        batch = paddle.shape(self.mask)[0]
        first = [paddle.full([batch, 1], START, "int64"), paddle.zeros([batch, 0, SOURCE_LENGTH])]
        ids, maps, _ = static.nn.while_loop(unfinished, append, [*first, self.first_state])
        return [ids[:, 1:], maps]


def draw(path: Path, source: str, answer: str, attention: NDArray[Any]) -> None:
    """Each character of the answer gets a row, which is dark where the decoder looked."""
    rows = max(len(answer), 1)  # An untrained decoder may stop at once.
    with drawing(path, 0.3 * (len(source) + 2), 0.3 * (rows + 2)) as figure:
        axes = figure.add_subplot()
        weights = attention[:rows, : len(source)]
        axes.imshow(weights, cmap="gray_r", vmin=0, vmax=1, interpolation="none")
        axes.set_xticks(range(len(source)), list(source))
        axes.set_yticks(range(len(answer)), list(answer))
        axes.xaxis.tick_top()


def run(args: argparse.Namespace) -> None:
    paddle.seed(args.seed)
    main, startup = static.Program(), static.Program()
    with static.program_guard(main, startup):
        model = Translator()
        model.read(static.data("source", [-1, SOURCE_LENGTH], "int64"))
        loss = model.loss(static.data("target", [-1, TARGET_LENGTH], "int64"))
        decoded = model.decode()  # A run that does not fetch it skips the loop.
        test = main.clone(for_test=True)
        clip = nn.ClipGradByGlobalNorm(1.0)
        paddle.optimizer.Adam(LEARNING_RATE, grad_clip=clip).minimize(loss)
    executor = static.Executor(paddle.CPUPlace())
    executor.run(startup)

    generator = np.random.default_rng(args.seed)
    test_days, train_days = np.split(generator.permutation(DAYS), [TEST_DAYS])
    for _ in (bar := tqdm(range(args.steps), unit="step")):
        sources, targets = write(generator.choice(train_days, BATCH), generator)
        feed = {"source": encode(sources, SOURCE_LENGTH), "target": encode(targets, TARGET_LENGTH)}
        (value,) = executor.run(main, feed, [loss])
        bar.set_postfix_str(f"loss {value:.3f}", refresh=False)

    sources, targets = write(test_days, generator)
    ids, maps = executor.run(test, {"source": encode(sources, SOURCE_LENGTH)}, decoded)
    answers = ["".join(ALPHABET[i] for i in row).partition("$")[0] for row in ids]
    for source, answer in zip(sources[:5], answers, strict=False):
        print(f"{source:>{SOURCE_LENGTH}} -> {answer}")
    print(f"exact matches: {np.mean(np.array(answers) == np.array(targets)):.1%}")
    draw(args.picture, sources[0], answers[0], maps[0])
    print(f"Drew the attention for the first date in {args.picture}.")


if __name__ == "__main__":
    launch(make_parser("seq2seq", __doc__, steps=1000), run)
