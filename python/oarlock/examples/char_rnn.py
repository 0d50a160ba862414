"""Trains a character language model, an LSTM written by hand in a StaticRNN.

It prints the loss on the last tenth of the text, which it does not train on, and a sample. Then it
saves a checkpoint to resume from and a model for inference.
"""

import argparse
import math
import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event

import numpy as np
from tqdm import tqdm

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import static
from oarlock.examples._command import prepare_folder, short_errors
from oarlock.examples._text import BATCH as BATCH
from oarlock.examples._text import WINDOW as WINDOW
from oarlock.examples._text import Corpus, load_corpus
from oarlock.examples._text import windows as windows
from oarlock.nn.initializer import Normal, Uniform
from oarlock.static import Variable

WIDTH = 128  # Of the embedding and of the LSTM.
LEARNING_RATE = 3e-3
TEXT_STEPS = 2000
MANUAL_STEPS = 1000
SAMPLE_LENGTH = 400
TEMPERATURE = 0.8
DEFAULT_NAME = "char_rnn"


def lstm(xs: Variable, state: list[Variable]) -> tuple[Variable, list[Variable]]:
    """Runs over [time, batch, WIDTH] from the state [h, c]. Returns every h, and the last state."""
    weight = uniform_parameter("lstm.weight", [2 * WIDTH, 4 * WIDTH])
    bias = uniform_parameter("lstm.bias", [4 * WIDTH])
    rnn = static.nn.StaticRNN()
    with rnn.step():
        x = rnn.step_input(xs)
        h, c = rnn.memory(state[0]), rnn.memory(state[1])
        i, f, g, o = paddle.split(paddle.concat([x, h], axis=1) @ weight + bias, 4, axis=1)
        next_c = F.sigmoid(f) * c + F.sigmoid(i) * paddle.tanh(g)
        next_h = F.sigmoid(o) * paddle.tanh(next_c)
        rnn.update_memory(h, next_h)
        rnn.update_memory(c, next_c)
        rnn.step_output(next_h)
    return rnn(), [rnn.final(h), rnn.final(c)]


def uniform_parameter(name: str, shape: list[int]) -> Variable:
    bound = 1 / math.sqrt(WIDTH)
    initializer = Uniform(-bound, bound)
    return paddle.create_parameter(shape, "float32", name, default_initializer=initializer)


@dataclass
class Model:
    """Three programs that share their parameters by name, and the startup program that fills them.

    `predict` takes "ids" of [time, batch] and the state "h" and "c", each [batch, WIDTH]. Its
    `outputs` are the logits of each next character, and the new state.
    """

    startup: static.Program
    train: static.Program
    test: static.Program
    loss: Variable
    predict: static.Program
    inputs: list[Variable]
    outputs: list[Variable]
    # Persistables, so that a checkpoint holds all that resuming needs.
    step: Variable
    seed: Variable
    text_digest: Variable


def network(ids: Variable, state: list[Variable], characters: int) -> list[Variable]:
    """The logits of each next character, followed by the last state."""
    table = paddle.ParamAttr("embedding", Normal())
    hs, state = lstm(static.nn.embedding(ids, [characters, WIDTH], param_attr=table), state)
    weight = uniform_parameter("output.weight", [WIDTH, characters])
    return [hs @ weight + uniform_parameter("output.bias", [characters]), *state]


def build(characters: int) -> Model:
    startup, train, predict = static.Program(), static.Program(), static.Program()
    with static.program_guard(train, startup):
        ids = static.data("ids", [-1, -1], "int64")
        labels = static.data("labels", [-1, -1], "int64")
        zeros = paddle.zeros([paddle.shape(ids)[1], WIDTH])
        loss = F.cross_entropy(network(ids, [zeros, zeros], characters)[0], labels)
        test = train.clone(for_test=True)
        paddle.optimizer.Adam(LEARNING_RATE).minimize(loss)

        step = static.create_global_var([], 0, "int64", name="step")
        seed = static.create_global_var([], 0, "int64", name="seed")
        text_digest = static.create_global_var([32], 0, "uint8", name="text_digest")
        paddle.increment(step)

    with static.program_guard(predict, static.Program()):
        ids = static.data("ids", [-1, -1], "int64")
        state = [static.data(name, [-1, WIDTH], "float32") for name in "hc"]
        outputs = network(ids, state, characters)
    return Model(
        startup, train, test, loss, predict, [ids, *state], outputs, step, seed, text_digest
    )


class Learner:
    """The model and its text, with the executor that runs them. Values live in the global scope."""

    def __init__(self, corpus: Corpus, threads: int | None, strategy: static.BuildStrategy) -> None:
        self.corpus = corpus
        self.model = build(len(corpus.alphabet))
        self.executor = static.Executor(paddle.CPUPlace(), num_threads=threads)
        self.strategy = strategy

    @property
    def step(self) -> int:
        return int(self.model.step.get_value())

    @property
    def seed(self) -> int:
        return int(self.model.seed.get_value())

    def start(self, seed: int) -> None:
        paddle.seed(seed)
        self.executor.run(self.model.startup)
        self.model.seed.set_value(np.array(seed))
        self.model.text_digest.set_value(self.corpus.digest)

    def resume(self, prefix: Path) -> None:
        checkpoint = f"{prefix}.oarckpt"
        if not Path(checkpoint).is_file():
            raise ValueError(f"there is no checkpoint at {checkpoint} to resume from")
        # The digest comes first: with another alphabet, the weights would not even fit.
        static.load(self.model.train, checkpoint, var_list=[self.model.text_digest])
        if not np.array_equal(self.model.text_digest.get_value(), self.corpus.digest):
            raise ValueError(
                f"{checkpoint} was trained on another text; give the same --text, or drop --resume"
            )
        static.load(self.model.train, checkpoint)

    def save(self, prefix: Path) -> None:
        static.save(self.model.train, f"{prefix}.oarckpt")
        static.save_inference_model(f"{prefix}.oarmodel", self.model.inputs, self.model.outputs)

    def train(self, last_step: int, stop: Event) -> None:
        program = static.CompiledProgram(self.model.train, self.strategy)
        with tqdm(initial=self.step, total=last_step, unit="step") as bar:
            while self.step < last_step and not stop.is_set():
                feed = self.corpus.batch(self.seed, self.step)
                (loss,) = self.executor.run(program, feed, [self.model.loss])
                bar.set_postfix_str(f"loss {loss:.3f}", refresh=False)
                bar.update()

    def held_out_loss(self) -> float:
        """In nats per character, over consecutive windows that each start from a zero state."""
        program = static.CompiledProgram(self.model.test, self.strategy)
        return self.corpus.held_out_loss(
            lambda feed: self.executor.run(program, feed, [self.model.loss])[0]
        )

    def sample(self) -> str:
        """Starts as the text does, and draws each further character from the model."""
        program = static.CompiledProgram(self.model.predict, self.strategy)
        generator = np.random.default_rng(self.seed)
        ids = [int(self.corpus.train[0])]
        h = c = np.zeros((1, WIDTH), "float32")
        while len(ids) < SAMPLE_LENGTH:
            feed = {"ids": [ids[-1:]], "h": h, "c": c}
            logits, h, c = self.executor.run(program, feed, self.model.outputs)
            # The largest logit after Gumbel noise is a draw from the softmax.
            ids.append(int(np.argmax(logits / TEMPERATURE + generator.gumbel(size=logits.shape))))
        return self.corpus.decode(ids)


@contextmanager
def deferred_interrupt() -> Iterator[Event]:
    """Inside it, Ctrl-C only sets the event, so that it never falls in the middle of saving."""
    pressed = Event()
    previous = signal.signal(signal.SIGINT, lambda *_: pressed.set())
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, previous)


def model_prefix(text: str) -> Path:
    """The model's path without an extension, from that, one of its files, or a folder."""
    path = Path(text)
    if path.is_dir() or text.endswith("/"):
        return path / DEFAULT_NAME
    return path.with_suffix("") if path.suffix in (".oarckpt", ".oarmodel") else path


def parse_arguments() -> argparse.Namespace:
    """Afterwards `save` is a prefix, and `resume` a prefix or None."""
    parser = argparse.ArgumentParser(prog="char_rnn", description=__doc__)
    add = parser.add_argument
    add("--text", type=Path, metavar="FILE", help="default: the Python manual")
    add(
        "--steps",
        type=int,
        help=f"how many more to take; default: {TEXT_STEPS} with --text, else {MANUAL_STEPS}",
    )
    add("--seed", type=int, help="of the first weights, the batches and the sample; default: 0")
    add("--threads", type=int, help="default: all; the results are the same with any number")
    add("--force_sequential_run", action="store_true", help="run one op at a time, in order")
    add(
        "--save",
        type=model_prefix,
        metavar="PATH",
        help=f"write PATH.oarckpt and .oarmodel; default: that of --resume, else {DEFAULT_NAME}",
    )
    add(
        "--resume",
        type=model_prefix,
        nargs="?",
        const=...,
        metavar="PATH",
        help="go on exactly where this checkpoint stopped; default: that of --save",
    )
    args = parser.parse_args()
    for name, least in (("steps", 0), ("seed", 0), ("threads", 1)):
        if (value := getattr(args, name)) is not None and not least <= value < 2**63:
            parser.error(f"--{name} must be from {least} to 2**63 - 1, not {value}")
    if args.steps is None:
        args.steps = TEXT_STEPS if args.text else MANUAL_STEPS
    if args.resume is ...:
        args.resume = args.save or Path(DEFAULT_NAME)
    args.save = args.save or args.resume or Path(DEFAULT_NAME)
    return args


def run(args: argparse.Namespace) -> int:
    """Returns the exit status."""
    strategy = static.BuildStrategy()
    if args.force_sequential_run:
        strategy.force_sequential_run = True
    learner = Learner(load_corpus(args.text), args.threads, strategy)
    if args.resume:
        learner.resume(args.resume)
        if args.seed not in (None, learner.seed):
            raise ValueError(f"the checkpoint has --seed {learner.seed}, not {args.seed}")
    else:
        learner.start(args.seed or 0)
    prepare_folder(args.save.parent)

    last_step = learner.step + args.steps
    with deferred_interrupt() as interrupted:
        learner.train(last_step, interrupted)
        learner.save(args.save)
    if interrupted.is_set():
        options = ["--text", str(args.text)] if args.text else []
        options += ["--resume", str(args.save), "--steps", str(last_step - learner.step)]
        print(f"Saved at step {learner.step}. To go on, run again with: {shlex.join(options)}")
        return 128 + signal.SIGINT

    print(f"held-out loss: {learner.held_out_loss():.3f}")
    print(f"\n{learner.sample()}\n")
    print(f"Saved {args.save}.oarckpt for --resume, and {args.save}.oarmodel for inference.")
    return 0


def main() -> None:
    with short_errors("char_rnn"):
        sys.exit(run(parse_arguments()))


if __name__ == "__main__":
    main()
