"""Trains a small GPT on the characters of a text.

It prints the loss on the last tenth of the text, which it does not train on, and a sample.
Sampling keeps the keys and values of earlier characters in a cache, and computes only the new one.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import nn, static
from oarlock.examples._command import launch, make_parser
from oarlock.examples._text import WINDOW, Corpus, load_corpus
from oarlock.optimizer import lr
from oarlock.static import Variable

LAYERS = 2
WIDTH = 96
HEADS = 4
BATCH = 8
PEAK_RATE = 4e-3
SAMPLE_LENGTH = 400
TEMPERATURE = 0.7
KEPT = WINDOW // 2  # The characters of context with which sampling starts a new window.

# From queries, keys and values to the result. Each is [batch, time, heads, width of a head].
Attention: TypeAlias = Callable[[Variable, Variable, Variable], Variable]


def causal_attention(q: Variable, k: Variable, v: Variable) -> Variable:
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def cached_attention(position: Variable, q: Variable, k: Variable, v: Variable) -> Variable:
    """The attention of the one character at `position`, whose key and value it adds to a cache.

    The cache keeps its contents between runs. It has a row for every position, so all runs have
    the same shapes, and a mask hides the rows after `position`.
    """
    shape = [1, WINDOW, HEADS, WIDTH // HEADS]
    keys, values = (static.create_global_var(shape, 0, "float32", True) for _ in range(2))
    keys[:, position] = k[:, 0]
    values[:, position] = v[:, 0]
    return F.scaled_dot_product_attention(q, keys, values, paddle.arange(WINDOW) <= position)


class Block(nn.Layer):
    """Attention to the characters so far, then a small network on each. Both add to their input."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.mix = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH),
            nn.Linear(WIDTH, 4 * WIDTH),
            nn.GELU(approximate=True),
            nn.Linear(4 * WIDTH, WIDTH),
        )

    def forward(self, x: Variable, attention: Attention) -> Variable:
        # A size of 0 keeps that of the input: here the batch and the time.
        heads = self.qkv(self.norm(x)).reshape([0, 0, 3 * HEADS, WIDTH // HEADS])
        q, k, v = paddle.split(heads, 3, axis=2)
        x = x + self.mix(attention(q, k, v).flatten(2))
        return paddle.add(x, self.mlp(x))


class GPT(nn.Layer):
    """From [batch, time] characters, at most WINDOW long, to the logits of each next one."""

    def __init__(self, characters: int) -> None:
        super().__init__()
        self.characters = nn.Embedding(characters, WIDTH)
        self.positions = nn.Embedding(WINDOW, WIDTH)
        self.layers = nn.LayerList(
            [*(Block() for _ in range(LAYERS)), nn.LayerNorm(WIDTH), nn.Linear(WIDTH, characters)]
        )

    def forward(self, ids: Variable) -> Variable:
        return self._logits(ids, paddle.arange(paddle.shape(ids)[1]), causal_attention)

    def step(self, character: Variable, position: Variable) -> Variable:
        """The logits after one character. Earlier runs must have had the positions before it."""
        attention = partial(cached_attention, position)
        return self._logits(character.reshape([1, 1]), position, attention)[0, 0]

    def _logits(self, ids: Variable, times: Variable, attention: Attention) -> Variable:
        *blocks, norm, head = self.layers
        x = self.characters(ids) + self.positions(times)
        for block in blocks:
            x = block(x, attention)
        logits: Variable = head(norm(x))
        return logits


class Learner:
    """The model and its text, with the executor that runs them. Values live in the global scope."""

    def __init__(self, corpus: Corpus, steps: int, seed: int) -> None:
        self.corpus, self.steps, self.seed = corpus, steps, seed
        paddle.seed(seed)
        self.main, startup = static.Program(), static.Program()
        with static.program_guard(self.main, startup):
            ids = static.data("ids", [-1, -1], "int64")  # [time, batch], as the corpus has them.
            labels = static.data("labels", [-1, -1], "int64")
            model = GPT(len(corpus.alphabet))
            logits = model(ids.T)
            self.next_logits = logits[:, -1]
            self.loss = F.cross_entropy(logits, labels.T)
            self.test = self.main.clone(for_test=True)

            warm_up = 1 + steps // 10
            decay = lr.CosineAnnealingDecay(PEAK_RATE, T_max=max(steps - warm_up, 1))
            self.schedule = lr.LinearWarmup(decay, warm_up, 0.0, PEAK_RATE)
            matrices = {p.name for p in model.parameters() if p.ndim == 2}
            paddle.optimizer.AdamW(
                self.schedule,
                beta2=0.99,
                weight_decay=0.1,
                apply_decay_param_fun=lambda name: name in matrices,
                grad_clip=nn.ClipGradByGlobalNorm(1.0),
            ).minimize(self.loss)

        # A program of its own shares the weights, and keeps the cache out of checkpoints of `main`.
        self.decoder = static.Program()
        with static.program_guard(self.decoder, startup):
            character = static.data("character", [], "int64")
            self.cached_logits = model.step(character, static.data("position", [], "int64"))
        self.executor = static.Executor(paddle.CPUPlace())
        self.executor.run(startup)

    def train(self) -> None:
        for step in (bar := tqdm(range(self.steps), unit="step")):
            feed = self.corpus.batch(self.seed, step, BATCH)
            (loss,) = self.executor.run(self.main, feed, [self.loss])
            self.schedule.step()
            bar.set_postfix_str(f"loss {loss:.3f}", refresh=False)

    def held_out_loss(self) -> float:
        """In nats per character."""
        return self.corpus.held_out_loss(
            lambda feed: self.executor.run(self.test, feed, [self.loss])[0]
        )

    def step(self, character: int, position: int) -> NDArray[np.float32]:
        """Puts a character at this position of the window, and returns the logits of the next."""
        feed = {"character": character, "position": position}
        return self.executor.run(self.decoder, feed, [self.cached_logits])[0]

    def sample(self) -> str:
        """Starts as the text does, and draws each further character from the model.

        Keys and values depend on their positions, so the window cannot slide. When it is full, a
        new one starts with the last KEPT characters.
        """
        generator = np.random.default_rng(self.seed)
        ids = [int(self.corpus.train[0])]
        position = 0
        while len(ids) < SAMPLE_LENGTH:
            if position == WINDOW:
                for position, character in enumerate(ids[-KEPT - 1 : -1]):
                    self.step(character, position)
                position = KEPT
            logits = self.step(ids[-1], position)
            position += 1
            # The largest logit after Gumbel noise is a draw from the softmax.
            ids.append(int(np.argmax(logits / TEMPERATURE + generator.gumbel(size=logits.shape))))
        return self.corpus.decode(ids)


def run(args: argparse.Namespace) -> None:
    learner = Learner(load_corpus(args.text), args.steps, args.seed)
    learner.train()
    print(f"held-out loss: {learner.held_out_loss():.3f}")
    print(f"\n{learner.sample()}")


if __name__ == "__main__":
    parser = make_parser("gpt", __doc__, picture=False, steps=2000)
    parser.add_argument("--text", type=Path, metavar="FILE", help="default: the Python manual")
    launch(parser, run)
